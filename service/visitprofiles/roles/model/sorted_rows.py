"""Views and markers, kept in the order in which sessions are cut: by visitor, then by time.

A tiny part of a window changes between two models. Merging that in is far quicker than sorting all.
"""

from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from visitprofiles.arrays import Ints, stable_order

_Columns: TypeAlias = dict[str, NDArray[Any]]

_MOST_WAITING_ROWS = 500_000
"""Or a quarter of those merged, if that is more. It bounds the memory that sorting them takes."""
_MOST_WAITING_PARTS = 64


class SortedRows:
    """Changes wait until the rows are next read.

    By then the last window, which shares their memory, has gone. So each column is freed as its
    successor is made, and the rows are never held twice.
    """

    def __init__(self, rows: pl.DataFrame) -> None:
        self._empty = self._frame = rows.clear()
        self._columns = _columns_of(self._empty)
        self._zero_columns = set(self._columns)
        """Those with only zeros, as most sites have a few. They share one block of memory."""
        self._is_kept = np.ones(0, bool)
        self._arrived: list[_Columns] = []
        for part in rows.iter_slices(_MOST_WAITING_ROWS):
            self.add(part)

    def add(self, rows: pl.DataFrame) -> None:
        self._arrived.append(_columns_of(rows))
        waiting = sum(len(part["visitor"]) for part in self._arrived)
        if waiting > max(_MOST_WAITING_ROWS, len(self._is_kept) // 4):
            self._merge()
        elif len(self._arrived) > _MOST_WAITING_PARTS:
            self._arrived = [_joined(self._arrived)]

    def remove(self, condition: pl.Expr) -> pl.DataFrame:
        """Remove the rows that meet a condition, and return them."""
        rows = self.frame()
        # As bytes, since polars keeps the interpreter lock while it unpacks bits.
        self._is_kept = rows.select(condition.cast(pl.UInt8)).to_series().to_numpy() == 0
        return rows[np.flatnonzero(~self._is_kept)]

    def frame(self) -> pl.DataFrame:
        if self._arrived or not self._is_kept.all():
            self._merge()
        return self._frame

    def _merge(self) -> None:
        columns, is_kept, self._frame = self._columns, self._is_kept, self._empty
        new, self._arrived = _joined([_columns_of(self._empty), *self._arrived]), []
        order = stable_order(new["time_ms"])
        order = order.take(stable_order(new["visitor"].take(order)))
        places = _places(columns, new["visitor"].take(order), new["time_ms"].take(order))
        places += np.arange(len(places)) - np.searchsorted(np.flatnonzero(~is_kept), places)

        size = np.count_nonzero(is_kept) + len(places)
        is_old = np.ones(size, bool)
        is_old[places] = False
        self._zero_columns -= {name for name, values in new.items() if values.any()}
        width = max((columns[name].itemsize for name in self._zero_columns), default=0)
        zeros = np.zeros(size * width, np.uint8)
        for name, old in columns.items():
            if name in self._zero_columns:
                columns[name] = zeros[: size * old.itemsize].view(old.dtype)
            else:
                columns[name] = merged = np.empty(size, old.dtype)
                merged[is_old], merged[places] = old[is_kept], new.pop(name).take(order)
        self._is_kept = np.ones(size, bool)
        page = pl.Series(columns["page"]).cat.to(self._empty.schema["page"])
        self._frame = pl.DataFrame(columns | {"page": page})


def _columns_of(rows: pl.DataFrame) -> _Columns:
    return {column.name: column.to_physical().to_numpy() for column in rows}


def _joined(parts: list[_Columns]) -> _Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _places(old: _Columns, visitors: Ints, times_ms: Ints) -> Ints:
    """Return how many old rows come before each new one, by a binary search in its visitor's."""
    low, high = (np.searchsorted(old["visitor"], visitors, it) for it in ("left", "right"))
    while len(unsure := np.flatnonzero(low < high)):
        middle = (low[unsure] + high[unsure]) // 2
        is_later = times_ms[unsure] >= old["time_ms"][middle]
        low[unsure[is_later]], high[unsure[~is_later]] = middle[is_later] + 1, middle[~is_later]
    return low
