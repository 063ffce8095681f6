"""Sessions ready to be counted: weights that cap each visitor, and each view's next new page."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from visitprofiles.arrays import Bools, Floats, Ints, cap_weights, offsets_of, stable_order
from visitprofiles.kernels import byte_kernel
from visitprofiles.recommend import tuning
from visitprofiles.sessions import Sessions
from visitprofiles.sessions.hash_join import positions_in
from visitprofiles.sessions.table import differs, gather_rows


@dataclass(frozen=True)
class WeightedSessions:
    sessions: Sessions
    numbers: Ints
    """The number in the counts of each of `sessions.urls`."""
    weights: Floats
    """For each session, so that all of a client's count as two at most."""
    votes: Floats
    """For each view, so that a client has at most two votes for any page in any context.

    That costs less than `weights` would: a client that does new things each time counts in full.
    """
    is_linked: Bools
    """For each view, whether a link of the site or a search led to it."""

    @classmethod
    def of(cls, sessions: Sessions, numbers: Ints, is_linked: Bools) -> Self:
        """A client is a visitor, and also an address, since anyone can make up agents."""
        visitors, votes = sessions.visitor_numbers, np.ones(len(sessions.pages), np.float32)
        weights = _cap_clients(sessions, visitors, tuning.VOTES_PER_VISITOR, votes)
        if (addresses := sessions.at_entry("address")).any():
            clients = sessions.visitors.astype(np.uint64) * (addresses == 0) + addresses
            clients = positions_in(clients, clients).astype(np.int64)
            # Behind a proxy that hides its clients, every address stands for many people.
            pairs = np.sort(clients << 32 | visitors)
            people = np.bincount(pairs.compress(differs(pairs)) >> 32)
            cap = tuning.VOTES_PER_VISITOR * float(np.median(people.compress(people > 0)))
            weights = np.minimum(weights, _cap_clients(sessions, clients, cap, votes))
        return cls(sessions, numbers, weights, votes, is_linked)

    def take(self, chosen: Ints) -> Self:
        views = gather_rows(self.sessions.offsets, chosen)[1]
        return type(self)(
            self.sessions.take(chosen),
            self.numbers,
            self.weights[chosen],
            self.votes[views],
            self.is_linked[views],
        )

    def scaled(self, shares: Floats) -> Self:
        """Count each session for its share."""
        return replace(self, votes=self.votes * shares[self.sessions.owners])

    @property
    def pages(self) -> Ints:
        """The number of each view's page."""
        return self.numbers[self.sessions.pages]


@dataclass(frozen=True)
class Steps:
    """Each field has an item for each view."""

    is_new: Bools
    """Whether it is the session's first view of the page."""
    targets: Ints
    """The position of the session's next view of a new page, or -1."""
    is_counted: Bools
    """Whether it has a target, and is the last view of its page before that target.

    So a session votes once for any pair of pages, however often it reloads or goes back.
    """

    @classmethod
    def of(cls, sessions: Sessions) -> Self:
        size = len(sessions.pages)
        steps = cls(np.empty(size, bool), np.empty(size, np.int64), np.empty(size, bool))
        marks = np.full((2, len(sessions.urls)), -1)
        _find_steps(*sessions.plain_arrays, marks, steps.is_new, steps.targets, steps.is_counted)
        return steps


@byte_kernel
def _find_steps(
    offsets: Ints, pages: Ints, marks: Ints, is_new: Bools, targets: Ints, is_counted: Bools
) -> None:
    last_sessions, last_targets = marks[0], marks[1]  # by page
    for session in range(len(offsets) - 1):
        for view in range(offsets[session], offsets[session + 1]):
            is_new[view] = last_sessions[pages[view]] != session
            last_sessions[pages[view]] = session
        target = -1
        for view in range(offsets[session + 1] - 1, offsets[session] - 1, -1):
            targets[view] = target
            is_counted[view] = target >= 0 and last_targets[pages[view]] != target
            last_targets[pages[view]] = target
            if is_new[view]:
                target = view


def _cap_clients(sessions: Sessions, clients: Ints, cap: float, votes: Floats) -> Floats:
    """Return the weights under `cap`, given each session's client, and lower `votes` to it."""
    sizes = np.bincount(clients)
    over = np.flatnonzero(sizes.take(clients) > cap)
    by_client, bounds = over[stable_order(clients[over])], offsets_of(sizes.compress(sizes > cap))
    marks = np.full((3, len(sessions.urls)), -1)
    _lower_votes(*sessions.plain_arrays, by_client, bounds, float(cap), marks, votes)
    return cap_weights(sizes.take(clients), cap).astype(np.float32)


@byte_kernel
def _lower_votes(
    offsets: Ints,
    pages: Ints,
    by_client: Ints,  # sessions
    bounds: Ints,  # where each client's begin
    cap: float,
    marks: Ints,
    votes: Floats,
) -> None:
    last_clients, last_sessions, viewers = marks[0], marks[1], marks[2]  # by page
    for client in range(len(bounds) - 1):
        for at in range(bounds[client], bounds[client + 1]):
            for view in range(offsets[by_client[at]], offsets[by_client[at] + 1]):
                page = pages[view]
                if last_clients[page] != client:
                    viewers[page] = 0
                viewers[page] += last_sessions[page] != at
                last_clients[page], last_sessions[page] = client, at
        for at in range(bounds[client], bounds[client + 1]):
            for view in range(offsets[by_client[at]], offsets[by_client[at] + 1]):
                if cap < votes[view] * viewers[pages[view]]:
                    votes[view] = cap / viewers[pages[view]]
