"""Sessions as sets of pages, which is all that the dissimilarity looks at."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from visitprofiles.arrays import Bools, Floats, Ints
from visitprofiles.kernels import byte_kernel
from visitprofiles.sessions.table import Sessions, gather_rows


@dataclass(frozen=True)
class PageSets:
    """Set `i` is `pages[offsets[i]:offsets[i + 1]]`, sorted. A page that repeats counts again."""

    offsets: Ints
    pages: Ints

    @classmethod
    def from_lists(cls, sets: Sequence[Sequence[int]]) -> Self:
        offsets = np.cumsum([0, *map(len, sets)])
        return cls(offsets, np.fromiter(chain.from_iterable(map(sorted, sets)), np.int32))

    @classmethod
    def of(cls, sessions: Sessions, *, repeats: bool = False) -> "PageSets":
        distinct = distinct_sessions(sessions, repeats=repeats)
        return distinct.sets.take(distinct.of_session)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Ints:
        return self.pages[self.offsets[index] : self.offsets[index + 1]]

    def __add__(self, other: Self) -> Self:
        offsets = np.concatenate([self.offsets, other.offsets[1:] + self.offsets[-1]])
        return type(self)(offsets, np.concatenate([self.pages, other.pages]))

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def owners(self) -> Ints:
        """The set of each item in `pages`."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.sizes)

    @cached_property
    def firsts(self) -> Bools:
        """Marks the items that are no repeat of the one before."""
        firsts = np.ones(len(self.pages), bool)
        np.not_equal(self.pages[1:], self.pages[:-1], out=firsts[1:])
        firsts[self.offsets[:-1]] = True
        return firsts

    @cached_property
    def norms(self) -> Floats:
        """The Euclidean length of each set's vector of counts."""
        squares: Floats = self.sizes.astype(np.float32)
        if not self.firsts.all():
            counts = np.diff(np.flatnonzero(self.firsts), append=len(self.pages))
            squares = np.bincount(self.owners[self.firsts], counts**2).astype(np.float32)
        return np.sqrt(squares)

    def take(self, chosen: Ints | Bools) -> Self:
        offsets, items = gather_rows(self.offsets, chosen)
        return type(self)(offsets, self.pages[items])


@dataclass(frozen=True)
class Distinct:
    """Each different set of pages once, to be clustered with its count as a weight."""

    sets: PageSets
    of_session: Ints
    """Each session's position in `sets`."""

    @property
    def counts(self) -> Ints:
        return np.bincount(self.of_session)


def distinct_sessions(
    sessions: Sessions, *, repeats: bool = False, counted: Bools | None = None
) -> Distinct:
    """Collapse sessions with the same pages, and with `repeats` the same count of each.

    Only the `counted` views take part, of which each session must have one. The sets are in the
    order in which they first occur.
    """
    size, views = len(sessions), len(sessions.pages)
    offsets, pages = np.zeros(size + 1, np.int64), np.empty(views, np.int32)
    of_session = np.empty(size, np.int64)
    # Sums of random 64-bit keys tell sets apart: a million sets collide once in 30 million tries.
    keys = np.random.default_rng(0).integers(2**64, size=len(sessions.urls), dtype=np.uint64)
    sums = np.empty(size, np.uint64)
    _fill_sets(
        *sessions.plain_arrays,
        np.ones(views, bool) if counted is None else counted,
        repeats,
        keys,
        np.full(len(keys), -1, np.int32),
        offsets,
        pages,
        sums,
    )
    table = np.full(2 << size.bit_length(), -1, np.int32)
    count = _keep_distinct(offsets, pages, sums, table, of_session)
    return Distinct(PageSets(offsets[: count + 1], pages[: offsets[count]]), of_session)


@byte_kernel
def _fill_sets(
    view_offsets: Ints,
    viewed: Ints,
    counted: Bools,
    repeats: bool,
    keys: Ints,
    last_session: Ints,  # scratch, for each page
    offsets: Ints,
    pages: Ints,
    sums: Ints,
) -> None:
    """List the pages of each session, in any order, and sum their keys."""
    stop = 0
    for session in range(len(sums)):
        total = np.uint64(0)
        for view in range(view_offsets[session], view_offsets[session + 1]):
            page = pages[stop] = viewed[view]
            if counted[view] and (repeats or last_session[page] != session):
                last_session[page] = session
                total += keys[page]
                stop += 1
        offsets[session + 1], sums[session] = stop, total


@byte_kernel
def _keep_distinct(offsets: Ints, pages: Ints, sums: Ints, table: Ints, of_session: Ints) -> int:
    """Move the first set of each sum to the front, sorted. Return how many there are."""
    count, mask = 0, len(table) - 1
    for session in range(len(sums)):
        slot = np.intp(sums[session] >> np.uint64(32)) & mask
        while table[slot] >= 0 and sums[table[slot]] != sums[session]:
            slot = (slot + 1) & mask
        if table[slot] < 0:
            table[slot], sums[count] = count, sums[session]
            count += 1
        of_session[session] = table[slot]

    kept = stop = 0
    for session in range(len(sums)):
        start, stop = stop, offsets[session + 1]
        if of_session[session] == kept:
            first, size = offsets[kept], stop - start
            for item in range(size):
                pages[first + item] = pages[start + item]
            kept += 1
            offsets[kept] = first + size
            # Shell sort: as quick as any on a few pages, and not quadratic on very many.
            gap = size
            while gap > 1:
                gap = max(gap // 5, 1)
                for item in range(first + gap, first + size):
                    page, place = pages[item], item
                    while place - gap >= first and pages[place - gap] > page:
                        pages[place] = pages[place - gap]
                        place -= gap
                    pages[place] = page
    return count
