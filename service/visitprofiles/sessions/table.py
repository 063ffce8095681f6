"""Sessions as flat arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Ints, offsets_of


@dataclass(frozen=True)
class Sessions:
    """Session `i` is `pages[offsets[i]:offsets[i + 1]]`, in order. None is empty."""

    urls: pl.Series
    """Distinct pages, sorted. `pages` holds positions in it."""
    offsets: Ints
    pages: Ints
    times_ms: Ints
    visitors: Ints
    """One for each session."""

    def __len__(self) -> int:
        return len(self.visitors)

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def starts_ms(self) -> Ints:
        return self.times_ms[self.offsets[:-1]]

    @cached_property
    def ends_ms(self) -> Ints:
        return self.times_ms[self.offsets[1:] - 1]

    @cached_property
    def owners(self) -> Ints:
        """The session of each view."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    @cached_property
    def visitor_numbers(self) -> Ints:
        """Each session's visitor, numbered from 0."""
        return np.unique(self.visitors, return_inverse=True)[1]

    @cached_property
    def visitor_sessions(self) -> Ints:
        """How many sessions each numbered visitor has."""
        return np.bincount(self.visitor_numbers)

    @cached_property
    def page_visitors(self) -> Ints:
        """How many distinct visitors viewed each of `urls`."""
        pairs = np.sort(np.repeat(self.visitor_numbers << 32, self.lengths) | self.pages)
        pages = pairs[np.diff(pairs, prepend=-1) != 0] & 0xFFFFFFFF
        return np.bincount(pages, minlength=len(self.urls))

    def take(self, chosen: Ints | Bools) -> Self:
        """Return the chosen sessions, with the same `urls`."""
        offsets, views = gather_rows(self.offsets, chosen)
        pages, times_ms = self.pages[views], self.times_ms[views]
        return type(self)(self.urls, offsets, pages, times_ms, self.visitors[chosen])

    def keep_views(self, kept: Bools) -> Self:
        """Return the same sessions with only the marked views, of which each must have one."""
        offsets = offsets_of(kept)[self.offsets]
        return type(self)(self.urls, offsets, self.pages[kept], self.times_ms[kept], self.visitors)

    def without_unused_urls(self) -> Self:
        used, pages = renumber(self.pages, len(self.urls))
        return type(self)(self.urls.gather(used), self.offsets, pages, self.times_ms, self.visitors)


def renumber(items: Ints, size: int) -> tuple[Ints, Ints]:
    """Return which of `range(size)` occur in `items`, and the items' positions among those."""
    occurs = np.zeros(size, bool)
    occurs[items] = True
    return np.flatnonzero(occurs), (np.cumsum(occurs, dtype=np.int32) - 1)[items]


def gather_rows(offsets: Ints, chosen: Ints | Bools) -> tuple[Ints, Ints]:
    """Return the offsets of the chosen rows of a ragged array, and where their items were."""
    starts = offsets[:-1][chosen]
    lengths = offsets[1:][chosen] - starts
    gathered = offsets_of(lengths)
    return gathered, np.repeat(starts - gathered[:-1], lengths) + np.arange(gathered[-1])
