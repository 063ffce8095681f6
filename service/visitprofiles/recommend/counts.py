"""How often each page follows each context, as one sorted list of keys and counts."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from visitprofiles.arrays import Bools, Floats, Ints
from visitprofiles.recommend.pages import FORGOTTEN, NO_PAGE, PAGE_BITS
from visitprofiles.recommend.steps import DEPTH, Steps, recent_pages
from visitprofiles.recommend.voters import Voters

START = NO_PAGE - 1
"""Stands for the page before a session's first."""
MAX_COUNTS = 600_000
_VOTE_BITS = 9
_FULL_VOTE = 2**_VOTE_BITS - 1


class Table(IntEnum):
    """What a row of pages is conditioned on. The numbers are stored."""

    NEXT = 0
    """The next new page after a page."""
    PATH = 1
    """The next new page after a page and the one before it."""
    CONTEXT = 2
    """The next new page after a page and one from further back."""
    LATER = 3
    """New pages some way after a page, the nearer the more."""
    SEEN = 4
    """Pages that could not be next after a page, since the session had seen them."""
    EARLIER = 5
    """`LATER` the other way round. It and those below are derived, not counted."""
    SECTION = 6
    PROFILE = 7
    POPULAR = 8
    TRENDING = 9


def row_keys(table: Ints | int, first: Ints | int = 0, second: Ints | int = 0) -> Ints:
    keys: Ints = (np.asarray(table, np.int64) << PAGE_BITS | first) << PAGE_BITS | second
    return keys


def split_keys(keys: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """Return the table, the two pages of the row, and the counted page of each key."""
    first, second, page = ((keys >> PAGE_BITS * place) & NO_PAGE for place in (2, 1, 0))
    return keys >> 3 * PAGE_BITS, first, second, page


@dataclass(frozen=True)
class Counts:
    keys: Ints
    """A row's key and then a page. Sorted and distinct."""
    values: Floats

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros(0, np.float32))

    @classmethod
    def of(cls, voters: Voters, steps: Steps) -> Self:
        recent = np.append(voters.numbers, START)[recent_pages(voters.sessions)]
        votes = voters.votes * _FULL_VOTE
        ballots = np.concatenate(
            _next_ballots(steps, recent, votes) + _later_ballots(steps, recent, votes)
        )
        ballots.sort()
        return cls._summed(ballots >> _VOTE_BITS, (ballots & _FULL_VOTE) / np.float32(_FULL_VOTE))

    def __add__(self, other: Self) -> Self:
        keys = np.concatenate([self.keys, other.keys])
        order = np.argsort(keys, kind="stable")  # Merges the two sorted runs in linear time.
        return self._summed(keys[order], np.concatenate([self.values, other.values])[order])

    def take(self, chosen: Bools | slice) -> Self:
        return type(self)(self.keys[chosen], self.values[chosen])

    def table(self, table: Table) -> Self:
        return self.take(
            slice(*np.searchsorted(self.keys, row_keys(np.array([table, table + 1])) << PAGE_BITS))
        )

    def pruned(self) -> Self:
        """Return at most `MAX_COUNTS` of the largest counts, and none that is all but nothing."""
        kept = self.take(self.values >= FORGOTTEN)
        if len(kept.keys) <= MAX_COUNTS:
            return kept
        # Ties fall by a hash of the key, so that no table or page loses all of them.
        ranks = kept.values * (1 + (kept.keys * 0x5851F42D4C957F2D >> 40) / 2**34)
        return kept.take(ranks > np.partition(ranks, -MAX_COUNTS - 1)[-MAX_COUNTS - 1])

    def renumbered(self, numbers: Ints) -> Self:
        """Give page `i` the number `numbers[i]`, which must keep the pages in order."""
        new = np.full(NO_PAGE + 1, START, np.int64)
        new[: len(numbers)] = numbers
        table, *pages = split_keys(self.keys)
        first, second, page = (new[part] for part in pages)
        keys = row_keys(table, first, second) << PAGE_BITS | page
        return type(self)(keys, self.values).take(_listed(first, second, page))

    @classmethod
    def _summed(cls, keys: Ints, values: Floats) -> Self:
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        return cls(keys[starts], np.add.reduceat(values, starts).astype(np.float32))


def _next_ballots(steps: Steps, recent: Ints, votes: Floats) -> list[Ints]:
    targets = steps.targets[steps.counts]
    target, votes = recent[targets, 0], votes[targets]
    last, *before = recent[steps.counts].T
    ballots = [
        _ballots(Table.NEXT, last, START, target, votes),
        _ballots(Table.PATH, last, before[0], target, votes),
    ]
    for place, page in enumerate(before):
        held = page != START
        ballots.append(_ballots(Table.SEEN, last[held], START, page[held], votes[held]))
        if place < 4:
            ballots.append(
                _ballots(Table.CONTEXT, last[held], page[held], target[held], votes[held])
            )
    return ballots


def _later_ballots(steps: Steps, recent: Ints, votes: Floats) -> list[Ints]:
    ballots = []
    views = np.flatnonzero(steps.is_new)
    for place in range(1, DEPTH):
        views = views[recent[views, place] != START]
        source, page = recent[views, place], recent[views, 0]
        ballots.append(_ballots(Table.LATER, source, START, page, votes[views] / place))
    return ballots


def _ballots(table: Table, first: Ints, second: Ints | int, page: Ints, votes: Floats) -> Ints:
    """Return keys with their votes in the low bits: a plain sort is far quicker than by index."""
    keys = row_keys(table, first, second) << PAGE_BITS | page
    ballots: Ints = keys << _VOTE_BITS | np.rint(votes).astype(np.int64)
    return ballots[_listed(first, second, page)]


def _listed(first: Ints, second: Ints | int, page: Ints) -> Bools:
    listed: Bools = (first != NO_PAGE) & (second != NO_PAGE) & (page != NO_PAGE)
    return listed
