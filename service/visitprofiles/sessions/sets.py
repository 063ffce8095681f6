"""Sessions as sets of pages, which is all that the dissimilarity looks at."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from visitprofiles.arrays import Bools, Floats, Ints, offsets_of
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
    def of(cls, sessions: Sessions, *, repeats: bool = False) -> Self:
        pairs = np.sort(sessions.owners.astype(np.int64) << 32 | sessions.pages)
        if not repeats:
            pairs = pairs[np.diff(pairs, prepend=-1) != 0]
        sizes = np.bincount(pairs >> 32, minlength=len(sessions))
        return cls(offsets_of(sizes), pairs.astype(np.int32))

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
        firsts: Bools = np.diff(self.pages, prepend=-1) != 0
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
    counts: Ints


def distinct_sessions(sessions: Sessions, *, repeats: bool = False) -> Distinct:
    """Collapse sessions with the same pages, and with `repeats` the same count of each."""
    sets = PageSets.of(sessions, repeats=repeats)
    # Sums of random 64-bit keys tell sets apart: a million sets collide once in 30 million tries.
    keys = np.random.default_rng(0).integers(2**64, size=len(sessions.urls), dtype=np.uint64)
    sums = np.add.reduceat(keys[sets.pages], sets.offsets[:-1])
    _, of_session, counts = np.unique(sums, return_inverse=True, return_counts=True)
    examples = np.empty(len(counts), np.int64)
    examples[of_session] = np.arange(len(sessions))
    return Distinct(sets.take(examples), of_session, counts)
