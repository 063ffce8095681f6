"""Rewrites visit-profiles.schema.json from the code. Run it after changing the model message."""

import json
from pathlib import Path

from visitprofiles.profiles.message import ModelMessage

FILE = Path(__file__).with_name("visit-profiles.schema.json")


def model_schema() -> dict[str, object]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | ModelMessage.model_json_schema(mode="serialization")


if __name__ == "__main__":
    FILE.write_text(json.dumps(model_schema(), indent=2, ensure_ascii=False) + "\n", "utf-8")
