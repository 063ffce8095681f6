"""The gap rule: page views to sessions."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Ints, offsets_of
from visitprofiles.logs.views import Kind
from visitprofiles.sessions.robots import robot_sessions
from visitprofiles.sessions.table import Sessions
from visitprofiles.settings import SessionSettings

_MARKER = -1
"""Stands in for the page of a robots.txt read."""


def cut_sessions(views: pl.DataFrame, settings: SessionSettings) -> tuple[Sessions, dict[str, int]]:
    """Return people's sessions, ordered by start, and how many each robot rule dropped.

    The order of `views` does not matter, and neither do repeated rows.
    """
    is_view = pl.col("kind") == Kind.VIEW
    is_marker = (pl.col("kind") == Kind.ROBOTS_TXT) & settings.robots_txt_rule
    rows = views.filter(is_view | is_marker)
    urls, pages = _number_pages(rows.select(pl.when(is_view).then("page")).to_series())
    visitors, times_ms = rows["visitor"].to_numpy(), rows["time_ms"].to_numpy()

    order = _order(visitors, times_ms, pages)
    visitors, times_ms, pages = visitors[order], times_ms[order], pages[order]
    begins = _differs(visitors)
    fresh = begins | _differs(times_ms) | _differs(pages)
    begins[1:] |= np.diff(times_ms) > settings.timeout_ms
    offsets = np.append(np.flatnonzero(begins[fresh]), np.count_nonzero(fresh))
    sessions = Sessions(urls, offsets, pages[fresh], times_ms[fresh], visitors[begins])

    robots, dropped = robot_sessions(sessions, sessions.pages == _MARKER, settings)
    people = np.flatnonzero(~robots)
    by_start = people[np.argsort(sessions.starts_ms[people], kind="stable")]
    return sessions.take(by_start).without_unused_urls(), dropped


def untimed_sessions(pages: pl.Series, lengths: Ints) -> Sessions:
    """Return the sessions that take `lengths` of `pages` in turn, each by a visitor of its own."""
    urls, numbers = _number_pages(pages)
    offsets = offsets_of(lengths)
    visitors = np.arange(len(lengths), dtype=np.uint64)
    return Sessions(urls, offsets, numbers, np.zeros(len(numbers), np.int64), visitors)


def open_session(
    views: Iterable[tuple[int, str]], settings: SessionSettings, now_ms: int
) -> list[str]:
    """Return the pages, in order, of the session that one visitor has open at `now_ms`."""
    pages = []
    later_ms = now_ms
    for time_ms, page in sorted(set(views), reverse=True):
        if later_ms - time_ms > settings.timeout_ms:
            break
        pages.append(page)
        later_ms = time_ms
    return pages[::-1]


def _number_pages(pages: pl.Series) -> tuple[pl.Series, Ints]:
    """Return the distinct pages in sorted order, and each row's position among them."""
    if pages.dtype == pl.String:
        pages = pages.cast(pl.Categorical(pl.Categories.random()))
    distinct = pages.drop_nulls().unique()
    urls = distinct.cast(pl.String)
    order = urls.arg_sort()
    codes = distinct.gather(order).to_physical().to_numpy()
    null_code = int(codes.max(initial=0)) + 1
    positions = np.full(null_code + 1, _MARKER, np.int32)
    positions[codes] = np.arange(len(codes))
    row_codes = pages.to_physical().cast(pl.UInt32).fill_null(null_code).to_numpy()
    return urls.gather(order), positions[row_codes]


def _order(visitors: Ints, times_ms: Ints, pages: Ints) -> Ints:
    rows = pl.DataFrame({"visitor": visitors, "time": times_ms, "page": pages})
    return rows.select(pl.arg_sort_by(rows.columns)).to_series().to_numpy()


def _differs(values: Ints) -> Bools:
    """Mark the values that differ from the one before, and the first."""
    differs = np.ones(len(values), bool)
    differs[1:] = values[1:] != values[:-1]
    return differs
