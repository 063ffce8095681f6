"""Which sessions some running sums hold, so that late ones are added and none is added twice.

It keeps no visitor: only how many sessions ended in each few minutes, for each of a few classes of
visitors. A replay of the past fills no cell further. Late lines do, and so do the visitors whom
sampling had left out, since the classes follow the same bits. Cells that no window will reach again
are merged into hours, which only backfills meet.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from visitprofiles.arrays import Bools, Floats, Ints
from visitprofiles.clock import HOUR_MS
from visitprofiles.sessions.table import Sessions
from visitprofiles.sessions.window import Window
from visitprofiles.settings import WindowSettings

NEVER_MS = -(2**62)
LATE_LINES_MS = 15 * 60_000
"""A session counts as closed this long after its timeout, to wait for a slow shipper."""
CELL_MS, _CLASS_BITS = 5 * 60_000, 4
"""Cells are stored, so these are fixed. A week has 32,256 of them."""
_HOUR_ZERO = -(2**50)
"""The number of the cell of the first hour of 1970. Hours sort before all other cells."""
_HISTORY_MS = 90 * 24 * HOUR_MS
"""How far back sessions can still be added: as far as the daily history goes."""


@dataclass(frozen=True)
class CountedSessions:
    cells: Ints
    """Sorted and distinct."""
    sizes: Ints
    since_ms: int
    """All sessions that had ended by then are taken to be counted."""

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), NEVER_MS)

    def uncounted_shares(self, sessions: Sessions, among: Bools) -> Floats:
        """Return how much of each session is yet to be counted: 0 for those not marked.

        The sessions of a cell share its shortfall, as they can't be told apart.
        """
        among = among & (sessions.ends_ms > self.since_ms)
        of_session = self._cells_of(sessions, among)
        cells, sizes = np.unique(of_session, return_counts=True)
        places = np.searchsorted(self.cells, cells)
        counted = np.append(self.sizes, 0)[places] * (np.append(self.cells, 0)[places] == cells)
        shortfalls, shares = np.maximum(1 - counted / sizes, 0), np.zeros(len(sessions), np.float32)
        if shortfalls.any():  # As a rule, only the last few cells have one.
            later = np.flatnonzero(of_session >= cells[shortfalls > 0][0])
            owners = np.searchsorted(cells, of_session[later])
            shares[np.flatnonzero(among)[later]] = shortfalls[owners]
        return shares

    def plus(self, sessions: Sessions, among: Bools) -> Self:
        """Note that the marked sessions are now counted."""
        added, sizes = np.unique(self._cells_of(sessions, among), return_counts=True)
        cells, places = np.unique(np.append(self.cells, added), return_inverse=True)
        largest = np.zeros(len(cells), np.int64)
        np.maximum.at(largest, places, np.append(self.sizes, sizes))
        return type(self)(cells, largest, self.since_ms)

    def aged(self, end_ms: int, settings: WindowSettings) -> Self:
        """Merge the cells that no window will reach again, and forget the oldest hours."""
        since_ms = max(self.since_ms, oldest_counted_ms(end_ms, settings))
        is_hour = self.cells < _HOUR_ZERO // 2
        hours = np.where(is_hour, self.cells - _HOUR_ZERO, cell_starts_ms(self.cells) // HOUR_MS)
        is_old = is_hour | (hours < (end_ms - settings.max_window_ms) // HOUR_MS)
        kept = hours >= since_ms // HOUR_MS
        merged = np.where(is_old, hours + _HOUR_ZERO, self.cells)[kept]
        cells, places = np.unique(merged, return_inverse=True)
        return type(self)(cells, np.bincount(places, self.sizes[kept]).astype(np.int64), since_ms)

    def _cells_of(self, sessions: Sessions, among: Bools) -> Ints:
        """Up to the last hour that was merged, a session's cell is its hour."""
        last_hour = self.cells[self.cells < _HOUR_ZERO // 2].max(initial=2 * _HOUR_ZERO)
        cells, until_ms = cells_of(sessions, among), (int(last_hour) - _HOUR_ZERO + 1) * HOUR_MS
        merged = np.flatnonzero(cells < until_ms // CELL_MS << _CLASS_BITS)
        cells[merged] = cell_starts_ms(cells[merged]) // HOUR_MS + _HOUR_ZERO
        return cells


def history_span_ms(settings: WindowSettings) -> int:
    """Return how old a line can be and still be used."""
    return max(_HISTORY_MS, settings.max_window_ms)


def oldest_counted_ms(end_ms: int, settings: WindowSettings) -> int:
    """Return how far before a window's end sessions can be added."""
    return (end_ms - history_span_ms(settings) - 1) // HOUR_MS * HOUR_MS


def cells_of(sessions: Sessions, among: Bools) -> Ints:
    cells = sessions.ends_ms // CELL_MS
    cells <<= _CLASS_BITS
    cells |= (sessions.visitors.astype(np.uint64, copy=False) >> 64 - _CLASS_BITS).view(np.int64)
    return cells[among]


def cell_starts_ms(cells: Ints) -> Ints:
    return (cells >> _CLASS_BITS) * CELL_MS


@dataclass(frozen=True)
class Uncounted:
    """What running sums lack of a window, as a share of each session."""

    closed: Floats
    """To be added for good."""
    open: Floats
    """These may yet grow, so they are added anew for each reading."""
    counted: CountedSessions
    """What the sums hold once `closed` is added."""

    @classmethod
    def of(
        cls, window: Window, among: Bools, before: CountedSessions, settings: WindowSettings
    ) -> Self:
        sessions, start_ms, end_ms = window.sessions, window.start_ms, window.end_ms
        if start_ms is None or end_ms is None:
            return cls(np.zeros(0), np.zeros(0), before)
        # In a short window, waiting any longer would let sessions leave before they are added.
        most_ms = max(end_ms - start_ms, settings.window_ms) // 4
        wait_ms = min(settings.timeout_ms + LATE_LINES_MS, most_ms)
        # Whole cells close together, so that each session counts in full unless lines are late.
        is_closed = sessions.ends_ms // CELL_MS < (end_ms - wait_ms) // CELL_MS
        shares = before.uncounted_shares(sessions, among)
        counted = before.plus(sessions, is_closed & among)
        return cls(shares * is_closed, shares * ~is_closed, counted.aged(end_ms, settings))
