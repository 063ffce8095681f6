"""Reads settings from variables and from a folder of secret files."""

import json
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, EnvSettingsSource, SecretsSettingsSource

from visitprofiles.settings import Settings


class _SettingsSchema(Settings, BaseSettings):  # type: ignore[misc]
    """The shape that pydantic-settings needs in order to look settings up."""


class _Variables(EnvSettingsSource):
    def decode_complex_value(self, field_name: str, field: FieldInfo, value: Any) -> Any:
        """Read a list as JSON, or as items between commas."""
        try:
            decoded = json.loads(value)
        except ValueError:
            decoded = None
        return decoded if isinstance(decoded, list) else [item.strip() for item in value.split(",")]


def read_environment(prefix: str, secrets_dir: Path | None) -> dict[str, Any]:
    secrets = SecretsSettingsSource(_SettingsSchema, secrets_dir)()
    return secrets | _Variables(_SettingsSchema, env_prefix=prefix, env_ignore_empty=True)()
