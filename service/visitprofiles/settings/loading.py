"""Merges settings from flags, variables, secret files and a TOML file. The first of these wins."""

import os
import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from visitprofiles.errors import UserError
from visitprofiles.settings import Settings

_PREFIX = "VISITPROFILES_"


def load_settings(flags: dict[str, Any], config: Path | None, secrets_dir: Path | None) -> Settings:
    """Raises `UserError` that names each wrong setting but not its value, which may be secret."""
    values = _read_toml(config) if config else {}
    variables = {(_PREFIX + name).upper() for name in Settings.model_fields}
    if secrets_dir or not variables.isdisjoint(map(str.upper, os.environ)):
        from visitprofiles.settings.environment import read_environment  # It is slow to import.

        values |= read_environment(_PREFIX, secrets_dir)
    try:
        return Settings(**values | flags)
    except ValidationError as error:
        problems = [_describe(problem["loc"], problem["msg"]) for problem in error.errors()]
        raise UserError(" ".join(problems)) from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise UserError(f"{path} is not TOML in UTF-8: {error}.") from None
    return {name.replace("-", "_"): value for name, value in values.items()}


def _describe(location: tuple[int | str, ...], message: str) -> str:
    message = message.removeprefix("Value error, ").rstrip(".")
    if location and location[0] not in Settings.model_fields:
        near = get_close_matches(str(location[0]), Settings.model_fields, 1, 0.75)
        return f"There is no setting named {location[0]}." + (f" Try {near[0]}." if near else "")
    if not location:
        return f"{message}."
    flag = f"--{location[0]}".replace("_", "-")
    # pydantic says "Input should be...", and the settings' own validators say "must be...".
    message = re.sub(r"^\w+ should\b", "must", message).replace("a valid tuple", "a list")
    return f"{flag} {message}." if message.startswith("must") else f"{flag}: {message}."
