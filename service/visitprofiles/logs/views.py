"""The table of page views that every later stage reads."""

from enum import IntEnum

import polars as pl


class Kind(IntEnum):
    """What a row records. Rows other than views are markers. The numbers are stored."""

    VIEW = 0
    ROBOTS_TXT = 1
    """The visitor asked for robots.txt."""
    GONE = 2
    """The page answered that it is gone, moved or forbidden."""


VIEWS_SCHEMA = pl.Schema(
    {"visitor": pl.UInt64, "time_ms": pl.Int64, "page": pl.String, "kind": pl.UInt8}
)
"""A page is `/path?query`, or `host/path?query` where the log names a host."""
