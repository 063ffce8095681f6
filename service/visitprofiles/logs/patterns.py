"""Compiles the regular expressions that users give in settings."""

import re
from collections.abc import Iterable

from visitprofiles.errors import UserError


class Patterns:
    """Those of one setting."""

    def __init__(self, setting: str, patterns: Iterable[str], flags: int = 0) -> None:
        try:
            self.compiled = [re.compile(pattern, flags) for pattern in patterns]
        except re.error as error:
            raise UserError(
                f"{setting} has {error.pattern!r}, which is no regular expression: {error}."
            ) from None

    def found_in(self, *texts: str) -> bool:
        patterns = self.compiled
        return bool(patterns) and any(each.search(text) for each in patterns for text in texts)
