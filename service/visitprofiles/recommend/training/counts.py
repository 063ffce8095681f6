"""How often each page follows each context, as one sorted list of keys and counts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from visitprofiles.arrays import Bools, Floats, Ints, stable_order
from visitprofiles.kernels import byte_kernel, inlined
from visitprofiles.recommend import tuning
from visitprofiles.recommend.tables import NO_PAGE, PAGE_BITS, START, Context, row_keys
from visitprofiles.recommend.training.weighted_sessions import Steps, WeightedSessions
from visitprofiles.recommend.tuning import DEPTH, FURTHER_BACK_PAGES

_VOTE_BITS = 9
"""What a key's table and three pages leave of 63 bits. A vote is from 0 to 1."""
_FULL_VOTE = 2**_VOTE_BITS - 1
_VOTES_PER_VIEW = 2 + 2 * (DEPTH - 1) + FURTHER_BACK_PAGES
_NEXT, _PATH, _FURTHER_BACK, _LATER, _SEEN = map(
    int, (Context.NEXT, Context.PATH, Context.FURTHER_BACK, Context.LATER, Context.SEEN)
)


@dataclass(frozen=True)
class Counts:
    keys: Ints
    """A row's key and then a page. Sorted and distinct."""
    values: Floats

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros(0, np.float32))

    @classmethod
    def of(cls, weighted: WeightedSessions, steps: Steps) -> Self:
        """Votes go in the low bits of their keys, as a plain sort is far quicker than by index."""
        packed = np.empty(_VOTES_PER_VIEW * len(weighted.votes), np.int64)
        size = _cast_votes(
            *weighted.sessions.plain_arrays,
            weighted.numbers.astype(np.int64),
            weighted.votes.astype(np.float32) * _FULL_VOTE,
            (steps.is_new, steps.targets, steps.is_counted),
            np.zeros(DEPTH, np.int32),
            packed,
        )
        packed = packed[:size]
        packed.sort()
        votes = (packed & _FULL_VOTE).astype(np.float32)
        summed = cls.empty() + cls(packed >> _VOTE_BITS, votes)
        return cls(summed.keys, summed.values / _FULL_VOTE)

    def __len__(self) -> int:
        return len(self.keys)

    def __add__(self, other: Self) -> Self:
        """Keys that repeat in either are summed too."""
        size = len(self) + len(other)
        keys, values = np.empty(size, np.int64), np.empty(size, np.float32)
        size = _merge(*self.plain_arrays(), *other.plain_arrays(), keys, values)
        return type(self)(keys[:size], values[:size])

    def plain_arrays(self) -> tuple[Ints, Floats]:
        """Return the fields in the one form that kernels are compiled for."""
        keys = np.require(self.keys, np.int64, ["C", "W"])
        return keys, np.require(self.values, np.float32, ["C", "W"])

    def take(self, chosen: Ints | slice) -> Self:
        return type(self)(self.keys[chosen], self.values[chosen])

    def table(self, table: Context) -> Self:
        return self.take(
            slice(*np.searchsorted(self.keys, row_keys(np.array([table, table + 1])) << PAGE_BITS))
        )

    def pruned(self) -> Self:
        """Return the largest counts up to their cap, without those that have decayed away."""
        if len(self) <= tuning.MAX_COUNTS and self.values.min(initial=1) >= tuning.MIN_COUNT:
            return self
        is_kept = self.values >= tuning.MIN_COUNT
        if np.count_nonzero(is_kept) > tuning.MAX_COUNTS:
            # Ties fall by a hash of the key, so that no table or page loses all of them.
            ranks = self.values * (1 + (self.keys * 0x5851F42D4C957F2D >> 40) / 2**34)
            is_kept &= ranks > np.partition(ranks, -tuning.MAX_COUNTS - 1)[-tuning.MAX_COUNTS - 1]
        return self.take(np.flatnonzero(is_kept))

    def renumbered(self, numbers: Ints) -> Self:
        """Give page `i` the number `numbers[i]`. Steps between pages that become one are lost."""
        if (numbers == np.arange(len(numbers))).all():
            return self
        new = np.full(NO_PAGE + 1, START, np.int64)
        new[: len(numbers)] = numbers
        keys, values = self.keys.astype(np.int64), self.values.astype(np.float32)
        counts = type(self)(keys, values).take(slice(_renumber(keys, values, new)))
        if (counts.keys[1:] > counts.keys[:-1]).all():
            return counts
        return counts.take(stable_order(counts.keys)) + self.empty()


@byte_kernel
def _cast_votes(
    offsets: Ints,
    pages: Ints,
    numbers: Ints,
    votes: Floats,
    steps: tuple[Bools, Ints, Bools],
    recent: Ints,  # the session's latest distinct pages, from the view in hand backwards
    packed: Ints,
) -> int:
    is_new, targets, is_counted = steps
    size = 0
    for session in range(len(offsets) - 1):
        depth = 0
        for view in range(offsets[session], offsets[session + 1]):
            depth = _move_to_front(recent, depth, pages[view])
            last = numbers[pages[view]]
            if is_new[view]:
                for place in range(1, depth):
                    vote = votes[view] / place
                    size = _cast(packed, size, _LATER, numbers[recent[place]], START, last, vote)
            if is_counted[view]:
                target, vote = numbers[pages[targets[view]]], votes[targets[view]]
                before = numbers[recent[1]] if depth > 1 else START
                size = _cast(packed, size, _NEXT, last, START, target, vote)
                size = _cast(packed, size, _PATH, last, before, target, vote)
                for place in range(1, depth):
                    page = numbers[recent[place]]
                    size = _cast(packed, size, _SEEN, last, START, page, vote)
                    if place <= FURTHER_BACK_PAGES:
                        size = _cast(packed, size, _FURTHER_BACK, last, page, target, vote)
    return size


@inlined
def _move_to_front(recent: Ints, depth: int, page: int) -> int:
    """Return how many pages `recent` then holds."""
    carried = page
    for place in range(depth):
        recent[place], carried = carried, recent[place]
        if carried == page:
            return depth
    if depth < DEPTH:
        recent[depth] = carried
    return depth + (depth < DEPTH)


@inlined
def _cast(
    packed: Ints, size: int, table: int, first: int, second: int, page: int, vote: float
) -> int:
    """Append a vote, unless a page of it has no number, and return the new size."""
    packed[size] = _key(table, first, second, page) << _VOTE_BITS | np.int64(np.rint(vote))
    return size + _are_listed(first, second, page)


@inlined
def _key(table: int, first: int, second: int, page: int) -> int:
    return ((table << PAGE_BITS | first) << PAGE_BITS | second) << PAGE_BITS | page


@inlined
def _are_listed(first: int, second: int, page: int) -> bool:
    return (first != NO_PAGE) & (second != NO_PAGE) & (page != NO_PAGE)


@byte_kernel
def _merge(
    left: Ints, left_values: Floats, right: Ints, right_values: Floats, keys: Ints, values: Floats
) -> int:
    size = at = other = 0
    total = 0.0  # Wider than `values`, to which the last of many votes would add nothing.
    while at < len(left) or other < len(right):
        if other == len(right) or (at < len(left) and left[at] <= right[other]):
            key, value = left[at], left_values[at]
            at += 1
        else:
            key, value = right[other], right_values[other]
            other += 1
        if not size or keys[size - 1] != key:
            size, total = size + 1, 0.0
        total += value
        keys[size - 1], values[size - 1] = key, total
    return size


@byte_kernel
def _renumber(keys: Ints, values: Floats, new: Ints) -> int:
    """Move the counts that are left to the front, and return how many they are."""
    size = 0
    for at in range(len(keys)):
        key = keys[at]
        first, second = new[key >> 2 * PAGE_BITS & NO_PAGE], new[key >> PAGE_BITS & NO_PAGE]
        page = new[key & NO_PAGE]
        keys[size], values[size] = _key(key >> 3 * PAGE_BITS, first, second, page), values[at]
        is_step = (page != first) & (page != second) & (first != second)
        size += is_step & _are_listed(first, second, page)
    return size
