"""The table of page views and markers that every later stage reads.

A row holds the facts of one line. `sessions` decides what they amount to, from a whole window.
Column names and the numbers of the enums below are stored, so they never change.
"""

from collections.abc import Mapping
from enum import IntEnum, IntFlag
from typing import Any

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Ints, mixed
from visitprofiles.kernels import byte_kernel

VIEWS_SCHEMA = pl.Schema(
    {
        "visitor": pl.UInt64,  # Keyed hash of the visitor's id, or of the address and agent
        "time_ms": pl.Int64,
        "page": pl.String,  # `/path?query`, or `host/path?query` where the log names a host
        "kind": pl.UInt8,  # A `Kind`
        "address": pl.UInt32,  # Keyed hash of the client's address. An IPv6 /64 is one address
        "network": pl.UInt32,  # Keyed hash of its /24, or IPv6 /48
        "agent": pl.UInt32,  # Keyed hash of the user agent
        "source": pl.UInt8,  # A `TrafficSource`
        "referrer": pl.UInt32,  # The `page_hash` of the referring page
        "referrer_host": pl.UInt16,  # Keyed hash of that page's host
        "flags": pl.UInt16,  # `Flag`s
        "channel": pl.UInt8,  # A `Channel`
        "device": pl.UInt8,  # A `Device`
        "goal": pl.UInt32,  # The `GoalRule.number` of the narrowest rule that the line met
        "lot": pl.UInt8,  # Of an arm: the widget's random bucket for the browser
        "browser": pl.UInt32,  # Of a row with an id: the high half of its `visitor` without the id
    }
)
"""The parser, the stored chunks and `Sessions.column` all follow this by name.

Zero means not known. So a new column is zero wherever nothing fills it, as in older chunks.
"""
NUMBER_COLUMNS: dict[str, np.dtype[Any]] = {
    name: pl.Series(dtype=dtype).to_numpy().dtype
    for name, dtype in VIEWS_SCHEMA.items()
    if dtype.is_integer()
}
MARKER_MS = 60_000
"""A marker of what a client did is dated by the start of its minute, so that repeats collapse.

One that meets a goal keeps its time, which tells the views before it from those after.
"""


class Kind(IntEnum):
    """What a row records. Rows other than views are markers."""

    VIEW = 0
    ROBOTS_TXT = 1
    """The visitor asked for robots.txt."""
    GONE = 2
    """The page answered that it is gone, moved or forbidden."""
    ASSET = 3
    """The visitor loaded an image, style, script or font of the referring page."""
    PROBE = 4
    """The visitor asked for what only a scanner wants, such as /.env."""
    LOGIN = 5
    """The visitor tried a login or comment form that robots attack on every site."""
    ICON = 6
    """The visitor loaded the site's icon, which stays on a server whose assets have moved."""
    ASSETS_LOST = 7
    """The service cut markers of assets or icons of this minute, past their cap."""
    GOAL = 8
    """The visitor reached a goal by a line that is no other kind of row."""
    ERROR = 9
    """The same for a 5xx."""
    FAILED_PAGE = 10
    """The visitor asked for the page, and got a 5xx."""
    ARM = 11
    """The widget had the visitor in an experiment: treated, unless `Flag.HOLDOUT` is set."""
    IMPRESSION = 12
    """A list of recommendations came into view on the page."""
    CLICK = 13
    """The visitor followed a link of such a list, to the page."""


class TrafficSource(IntEnum):
    UNKNOWN = 0
    """The format has no referrer."""
    DIRECT = 1
    SEARCH = 2
    LINK = 3
    """Any other page, of this site or another."""


class Channel(IntEnum):
    """What brought a visitor, as the message's `sources` tell it. It decides nothing on robots."""

    UNKNOWN = 0
    DIRECT = 1
    SEARCH = 2
    REFERRAL = 3
    SOCIAL = 4
    EMAIL = 5
    AI = 6
    CAMPAIGN = 7


class Device(IntEnum):
    UNKNOWN = 0
    DESKTOP = 1
    MOBILE = 2
    TABLET = 3


class Flag(IntFlag):
    HAS_ID = 1
    """The visitor is known by a cookie or user id."""
    KNOWN_PERSON = 2
    """An application reported the view, or the human_agents setting names the agent."""
    PREFETCHING_BROWSER = 4
    """The browser fetches a page's `<link rel="next">` unasked."""
    KNOWN_PAGE = 8
    """The browser, the application or the real_pages setting says that this is a page."""
    SCRIPTED = 16
    """The browser says that a script asked for it."""
    RANGE = 32
    """Only a range of its bytes was sent."""
    DROPPED_QUERY = 64
    """The URL had a query, and the page has none."""
    FAILED = 128
    """An asset was not there, or a gone page was not redirected."""
    SERVER_ERROR = 256
    """The answer was a 5xx."""
    REPORTED = 512
    """A beacon says so, which any client can send."""
    HOLDOUT = 1024


IS_VIEW = pl.col("kind") == Kind.VIEW.value
HAS_ID = pl.col("flags") & Flag.HAS_ID.value > 0
IS_REPORTED = pl.col("flags") & Flag.REPORTED.value > 0
REPORTED_SUFFIX = " "
"""Ends a reported page in an open session, which keeps no flags. No page has a space."""
LIST_KINDS = (Kind.ARM, Kind.IMPRESSION, Kind.CLICK)
_TIMED = [Kind.VIEW, Kind.GONE, Kind.FAILED_PAGE, *LIST_KINDS]
IS_UNPAGED = np.array([kind not in _TIMED for kind in range(256)])
"""By kind: the markers that say what a client did in a minute. Their page is empty."""
_COLUMN_KEYS = mixed(np.arange(1, len(NUMBER_COLUMNS) + 1, dtype=np.uint64))


def distinct_rows(columns: Mapping[str, Any] | pl.DataFrame) -> Bools:
    """Mark all rows but the markers that repeat an earlier one."""
    is_kept = ~IS_UNPAGED.take(np.asarray(columns["kind"]))
    markers = np.flatnonzero(~is_kept)
    digests = np.zeros(len(markers), np.uint64)
    for name, key in zip(NUMBER_COLUMNS, _COLUMN_KEYS, strict=True):
        if name in columns and (values := np.asarray(columns[name])).any():
            digests += values.take(markers).astype(np.uint64) * (key | 1)
    _mark_firsts(digests, markers, np.zeros(2 << len(markers).bit_length(), np.uint64), is_kept)
    return is_kept


@byte_kernel
def _mark_firsts(digests: Ints, rows: Ints, table: Ints, marked: Bools) -> None:
    """Mark the row of each digest that is new to the hash table. polars takes far longer."""
    mask = len(table) - 1
    for place in range(len(digests)):
        digest = digests[place] | np.uint64(1)
        slot = np.intp(digest >> np.uint64(32)) & mask
        while table[slot] and table[slot] != digest:
            slot = (slot + 1) & mask
        marked[rows[place]], table[slot] = not table[slot], digest


def views_frame(columns: Mapping[str, Any]) -> pl.DataFrame:
    """Return the table with these columns, and with zeros in all others."""
    page = columns["page"]
    if not isinstance(page, pl.Series):
        page = pl.Series(page.tolist() if isinstance(page, np.ndarray) else page, dtype=pl.String)
    series = {"page": page.alias("page")}
    for name, dtype in NUMBER_COLUMNS.items():
        values = columns[name] if name in columns else np.zeros(len(page), dtype)
        series[name] = pl.Series(name, np.ascontiguousarray(values, dtype))
    return pl.DataFrame([series[name] for name in VIEWS_SCHEMA])  # A dict takes 4 times as long.
