"""The table that lookups read: for each context, its likeliest pages that may be shown."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from visitprofiles.arrays import Bools, Floats, Ints, offsets_of
from visitprofiles.recommend.counts import START, Counts, Table, row_keys, split_keys
from visitprofiles.recommend.pages import NO_PAGE, PAGE_BITS

ROW_LENGTH = 40
_DOUBT = 3
"""Added to every row's total, so that a row of few votes leaves room for the others."""
_MAX_PAIR_COUNTS = 200_000


class Rows(NamedTuple):
    """Row `i` is `pages[starts[i]:starts[i + 1]]`, with the chance of each."""

    keys: Ints
    totals: Floats
    """The votes behind each row."""
    starts: Ints
    pages: Ints
    chances: Floats


class Entries(NamedTuple):
    """Rows at full length, in any order."""

    rows: Ints
    pages: Ints
    chances: Floats
    totals: Floats

    def take(self, kept: Bools) -> "Entries":
        return Entries(self.rows[kept], self.pages[kept], self.chances[kept], self.totals[kept])


def counted_entries(counts: Counts) -> list[Entries]:
    later = counts.table(Table.LATER)
    _, source, _, page = split_keys(later.keys)
    return [
        _next_entries(counts.table(Table.NEXT), counts.table(Table.SEEN)),
        _strongest(_shares(counts.table(Table.PATH))),
        _strongest(_shares(counts.table(Table.CONTEXT))),
        _shares(later),
        entries_of(Table.EARLIER, page, source, later.values),
    ]


def entries_of(table: Table, groups: Ints, pages: Ints, votes: Floats) -> Entries:
    """Return a row for each group, of its pages' shares of the votes."""
    totals = np.bincount(groups, votes).astype(np.float32)[groups]
    return Entries(row_keys(table, groups, START), pages, votes / (totals + _DOUBT), totals)


def build_rows(tables: Iterable[Entries], showable: Bools) -> Rows:
    """Join tables, given in the order of their numbers, and cut each row short."""
    parts = [_cut(table.take(showable[table.pages])) for table in tables]
    keys, totals, lengths, pages, chances = map(np.concatenate, zip(*parts, strict=True))
    starts = offsets_of(lengths).astype(np.int32)
    return Rows(keys, totals.astype(np.float32), starts, pages.astype(np.int32), chances)


def _shares(counts: Counts) -> Entries:
    rows = counts.keys >> PAGE_BITS
    groups = np.cumsum(np.diff(rows, prepend=rows[:1]) != 0)
    totals = np.bincount(groups, counts.values).astype(np.float32)[groups]
    return Entries(rows, counts.keys & NO_PAGE, counts.values / (totals + _DOUBT), totals)


def _next_entries(following: Counts, seen: Counts) -> Entries:
    """Judge each page only by the steps at which it had not been seen, and so could be next."""
    entries = _shares(following)
    keys = following.keys + (row_keys(Table.SEEN - Table.NEXT) << PAGE_BITS)
    places = np.searchsorted(seen.keys, keys)
    barred = np.append(seen.values, 0)[places] * (np.append(seen.keys, 0)[places] == keys)
    chances = np.maximum(entries.totals - barred, following.values) + _DOUBT
    return entries._replace(chances=following.values / chances)


def _strongest(entries: Entries) -> Entries:
    """Drop the rows of fewest votes when there are too many."""
    if len(entries.rows) <= _MAX_PAIR_COUNTS:
        return entries
    kept = entries.totals > np.partition(entries.totals, -_MAX_PAIR_COUNTS)[-_MAX_PAIR_COUNTS]
    return entries.take(kept)


def _cut(entries: Entries) -> tuple[Ints, Floats, Ints, Ints, Floats]:
    keys, firsts, groups, lengths = np.unique(entries.rows, True, True, True)
    # The bits of a positive float sort as it does, so one sort orders rows and their chances.
    bits = entries.chances.astype(np.float32).view(np.int32).astype(np.int64) >> 8
    packed = np.sort((groups << 23 | (2**23 - 1 - bits)) << PAGE_BITS | entries.pages)
    places = np.arange(len(packed)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    packed = packed[places < ROW_LENGTH]
    chances = ((~packed >> PAGE_BITS & 2**23 - 1) << 8).astype(np.int32).view(np.float32)
    return keys, entries.totals[firsts], np.minimum(lengths, ROW_LENGTH), packed & NO_PAGE, chances
