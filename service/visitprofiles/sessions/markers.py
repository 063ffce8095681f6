"""Which session a marker belongs to."""

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Ints, stable_order
from visitprofiles.logs.views import MARKER_MS
from visitprofiles.sessions.hash_join import is_among, positions_in
from visitprofiles.sessions.table import Sessions

NO_SESSION = -1


def sessions_at(sessions: Sessions, markers: pl.DataFrame, timeout_ms: int) -> Ints:
    """Return for each `visitor` and `time_ms` the session within a timeout of it, or NO_SESSION.

    One that had begun is preferred to one that was about to.
    """
    found = np.full(len(markers), NO_SESSION)
    if markers.is_empty() or not len(sessions):
        return found
    visitors, times_ms = markers["visitor"].to_numpy(), markers["time_ms"].to_numpy()
    theirs = np.flatnonzero(is_among(sessions.visitors, visitors))
    if not len(theirs):
        return found
    theirs = theirs[stable_order(sessions.starts_ms[theirs])]
    theirs = theirs[stable_order(sessions.visitors[theirs])]
    hashes, starts_ms = sessions.visitors[theirs], sessions.starts_ms[theirs]
    owners, numbers = positions_in(hashes, hashes), positions_in(hashes, visitors)
    last = _last_begun(owners, starts_ms, numbers, times_ms)
    for near in (np.minimum(last + 1, len(theirs) - 1), np.maximum(last, 0)):
        fits = (owners[near] == numbers) & (times_ms >= starts_ms[near] - timeout_ms)
        fits &= times_ms <= sessions.ends_ms[theirs[near]] + timeout_ms
        found[fits] = theirs[near[fits]]
    return found


def sessions_near(sessions: Sessions, numbers: Ints, minutes_ms: Ints, timeout_ms: int) -> Bools:
    """Mark every session within a timeout of a marker, given the start of each one's minute.

    `sessions` are in order of visitor, and `numbers` are the markers' `visitor_numbers`.
    """
    found = np.zeros(len(sessions), bool)
    if not len(numbers):
        return found
    owners = sessions.visitor_numbers
    near = _last_begun(owners, sessions.starts_ms, numbers, minutes_ms + MARKER_MS - 1 + timeout_ms)
    while len(near):
        fits = (near >= 0) & (owners[near] == numbers)
        fits &= minutes_ms <= sessions.ends_ms[near] + timeout_ms
        near, numbers, minutes_ms = (each.compress(fits) for each in (near, numbers, minutes_ms))
        found[near] = True
        near -= 1
    return found


def _last_begun(owners: Ints, starts_ms: Ints, numbers: Ints, times_ms: Ints) -> Ints:
    """Search sessions by visitor and then by start, which is how numpy orders complex numbers."""
    return np.searchsorted(owners + 1j * starts_ms, numbers + 1j * times_ms, "right") - 1
