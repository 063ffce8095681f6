"""Views and markers, kept in the order in which sessions are cut: by visitor, then by time.

A tiny part of a window changes between two models. Merging that in is far quicker than sorting all.
"""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from visitprofiles.arrays import Ints

_MOST_WAITING_ROWS = 500_000
"""Or half of those merged, if that is more. It bounds the memory that sorting them takes."""
_MOST_WAITING_PARTS = 64


class SortedRows:
    """Changes wait until the rows are next read.

    By then the last window, which shares their memory, has gone. So each column is freed as its
    successor is made, and the rows are never held twice.
    """

    def __init__(self, rows: pl.DataFrame) -> None:
        self._empty = rows.clear()
        self._columns = _columns_of(self._empty)
        self._zero_columns = set(self._columns)
        """Most sites have a few. They are never written, and so take no memory."""
        self._arrived, self._is_kept = rows, np.ones(0, bool)

    def add(self, rows: pl.DataFrame) -> None:
        self._arrived = pl.concat([self._arrived, rows])
        if len(self._arrived) > max(_MOST_WAITING_ROWS, len(self._is_kept) // 2):
            self._merge()
        elif self._arrived.n_chunks() > _MOST_WAITING_PARTS:
            self._arrived = self._arrived.rechunk()

    def remove(self, condition: pl.Expr) -> pl.DataFrame:
        """Remove the rows that meet a condition, and return them."""
        rows = self.frame()
        is_removed = rows.select(condition).to_series()
        self._is_kept = ~is_removed.to_numpy()
        return rows.filter(is_removed)

    def frame(self) -> pl.DataFrame:
        if len(self._arrived) or not self._is_kept.all():
            self._merge()
        page = pl.col("page").cat.to(self._empty.schema["page"])
        return pl.DataFrame(self._columns).with_columns(page)

    def _merge(self) -> None:
        columns, new = self._columns, _columns_of(self._arrived.sort("visitor", "time_ms"))
        places = _places(columns, new)
        is_kept, size = self._is_kept, np.count_nonzero(self._is_kept) + len(places)
        is_old = np.ones(size, bool)
        places += np.arange(len(places)) - np.searchsorted(np.flatnonzero(~is_kept), places)
        is_old[places] = False
        self._zero_columns -= {name for name, values in new.items() if values.any()}
        for name in columns:
            merged = np.zeros(size, columns[name].dtype)
            if name not in self._zero_columns:
                merged[is_old], merged[places] = columns[name][is_kept], new[name]
            columns[name] = merged
        self._arrived, self._is_kept = self._empty, np.ones(size, bool)


def _columns_of(rows: pl.DataFrame) -> dict[str, NDArray[Any]]:
    return {column.name: column.to_physical().to_numpy() for column in rows}


def _places(old: dict[str, NDArray[Any]], new: dict[str, NDArray[Any]]) -> Ints:
    """Return how many old rows come before each new one, by a binary search in its visitor's."""
    low, high = (np.searchsorted(old["visitor"], new["visitor"], it) for it in ("left", "right"))
    while len(unsure := np.flatnonzero(low < high)):
        middle = (low[unsure] + high[unsure]) // 2
        is_later = new["time_ms"][unsure] >= old["time_ms"][middle]
        low[unsure[is_later]], high[unsure[~is_later]] = middle[is_later] + 1, middle[~is_later]
    return low
