"""The gap rule: page views to sessions."""

from dataclasses import replace

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Ints, offsets_of, stable_order
from visitprofiles.logs.views import NUMBER_COLUMNS
from visitprofiles.sessions.table import Columns, Sessions, differs, number_pages

_TIE_BREAKERS = [name for name in NUMBER_COLUMNS if name not in ("visitor", "time_ms")]


def histories_of(table: pl.DataFrame, chosen: Bools) -> Sessions:
    """Return all the chosen rows of each visitor as one session, in order of visitor.

    The order of the rows does not matter, though it is quickest if they come by visitor and time.
    Rows that agree in visitor, time and page count once.
    """
    rows = np.flatnonzero(chosen)
    visitors, times_ms = (table[name].to_numpy().take(rows) for name in ("visitor", "time_ms"))
    is_first = differs(visitors)
    if (visitors[1:] < visitors[:-1]).any() or (
        ~is_first[1:] & (times_ms[1:] < times_ms[:-1])
    ).any():
        order = stable_order(times_ms)
        order = order.take(stable_order(visitors.take(order)))
        rows, visitors, times_ms = rows.take(order), visitors.take(order), times_ms.take(order)
        is_first = differs(visitors)
    starts = np.flatnonzero(is_first)
    visitors = visitors.take(starts)
    urls, pages = number_pages(table["page"], rows)

    repeats = _order_ties(table, rows, pages, is_first | differs(times_ms))
    if len(repeats):
        rows, pages, times_ms = (np.delete(each, repeats) for each in (rows, pages, times_ms))
        starts -= np.searchsorted(repeats, starts)
    columns = Columns(table, rows)
    return Sessions(urls, np.append(starts, len(rows)), pages, times_ms, visitors, columns)


def _order_ties(table: pl.DataFrame, rows: Ints, pages: Ints, begins: Bools) -> Ints:
    """Sort by page, in place, each run of rows with one visitor and time. Return the repeats.

    Of rows that agree in the page too, their other columns decide which is no repeat.
    """
    tied = _in_long_runs(begins)
    keys = np.cumsum(begins[tied]) << 32 | pages[tied]
    order = stable_order(keys)
    is_new = differs(keys[order])
    if len(alike := _in_long_runs(is_new)):
        others = table.select(_TIE_BREAKERS)[rows[tied[order[alike]]]]
        by = pl.arg_sort_by(pl.Series(keys[order[alike]]), "source", *_TIE_BREAKERS)
        order[alike] = order[alike[others.select(by).to_series().to_numpy()]]
    rows[tied], pages[tied] = rows[tied[order]], pages[tied[order]]
    return tied[~is_new]


def _in_long_runs(begins: Bools) -> Ints:
    """Return the items in runs of two or more, given where each run begins."""
    is_alone = begins.copy()
    is_alone[:-1] &= begins[1:]
    return np.flatnonzero(~is_alone)


def cut_at_gaps(histories: Sessions, timeout_ms: int, kept: Bools | None = None) -> Sessions:
    """Return the sessions that the kept views of each visitor's history fall into."""
    if kept is not None and not kept.all():
        offsets = offsets_of(kept).take(histories.offsets)
        left = np.flatnonzero(np.diff(offsets))
        offsets = np.append(offsets[left], offsets[-1])
        histories = histories.regroup(kept, offsets, histories.visitors[left])
    begins = np.ones(len(histories.pages) + 1, bool)
    begins[1:-1] = np.diff(histories.times_ms) > timeout_ms
    begins[histories.offsets] = True
    offsets = np.flatnonzero(begins)
    visitors = histories.visitors.take(histories.owners.take(offsets[:-1]))
    return replace(histories, offsets=offsets, visitors=visitors)


def untimed_sessions(pages: pl.Series, lengths: Ints) -> Sessions:
    """Return the sessions that take `lengths` of `pages` in turn, each by a visitor of its own."""
    urls, numbers = number_pages(pages)
    visitors = np.arange(len(lengths), dtype=np.uint64)
    return Sessions(urls, offsets_of(lengths), numbers, np.zeros(len(numbers), np.int64), visitors)
