"""Quotes logged text for the operator's own terminal. The service never does."""

import re

import numpy as np

from visitprofiles.logs.outcomes import Outcome
from visitprofiles.logs.scanning.lines import Lines

_UNPRINTABLE = re.compile(rb"[^ -~]")


def printable(text: bytes, most: int = 300) -> str:
    """Return the start of `text`, with all but printable ASCII as escapes."""
    shown = _UNPRINTABLE.sub(lambda byte: b"\\x%02x" % byte[0][0], text[:most]).decode()
    return shown if len(text) <= most else f"{shown}..."


def quoted_line(lines: Lines, row: int) -> str:
    start, end, _ = lines.places[row]
    return printable(lines.text[start:end].tobytes())


def first_unread(lines: Lines) -> str | None:
    """Return the first line that is neither blank nor in a known format."""
    rows = np.flatnonzero(lines.formats < -Outcome.BLANK)
    return quoted_line(lines, rows[0]) if len(rows) else None
