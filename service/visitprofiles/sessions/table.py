"""Sessions as flat arrays."""

import secrets
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from visitprofiles.arrays import Bools, Ints, offsets_of, owners_of, stable_order
from visitprofiles.kernels import byte_kernel, in_ranges
from visitprofiles.logs.views import NUMBER_COLUMNS
from visitprofiles.sessions.hash_join import numbered

_SESSIONS_PER_THREAD = 50_000
_HASH_SEED = secrets.randbits(64)
"""Pages are told apart by 64-bit hashes, which no client can then make collide."""


class Columns:
    """Some rows of a table of views. A column is copied only once it is asked for."""

    def __init__(self, table: pl.DataFrame, rows: Ints) -> None:
        self._table, self.rows = table, rows.astype(np.int32)
        self._copied: dict[str, NDArray[Any]] = {}

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._copied:
            values, size = self._table[name].to_numpy(), len(self.rows)
            is_shared = values.itemsize <= 4 and _is_zero(values)
            self[name] = self._zeros.view(values.dtype)[:size] if is_shared else values[self.rows]
        return self._copied[name]

    @cached_property
    def _zeros(self) -> Ints:
        """Many formats lack whole columns. They all share these, which must stay zero."""
        return np.zeros(len(self.rows), np.uint32)

    def __setitem__(self, name: str, values: NDArray[Any]) -> None:
        self._copied[name] = values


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
    table: Columns | None = None
    """The views' other columns, if there are any. Sessions that are taken from these share it."""
    rows: Ints | None = None
    """Each view's row in `table`. None if they are all its rows, in order."""

    @classmethod
    def empty(cls) -> Self:
        none, nobody = np.zeros(0, np.int64), np.zeros(0, np.uint64)
        return cls(pl.Series(dtype=pl.String), np.zeros(1, np.int64), none, none, nobody)

    def __len__(self) -> int:
        return len(self.visitors)

    def column(self, name: str) -> NDArray[Any]:
        """Return a column of `VIEWS_SCHEMA` for each view: zeros if the sessions came with none."""
        if not self.table:
            return np.zeros(len(self.pages), NUMBER_COLUMNS[name])
        return self.of_views(self.table[name])

    def of_views(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return each view's item of `values`, which has one for each row of `table`."""
        if self.rows is None:
            return values
        is_shared = len(self.rows) <= len(values) and _is_zero(values)
        return values[: len(self.rows)] if is_shared else values[self.rows]

    def at_entry(self, name: str) -> NDArray[Any]:
        """Return the same for the first view of each session."""
        if not self.table:
            return np.zeros(len(self), NUMBER_COLUMNS[name])
        return self.table[name].take(self.rows_of(self.offsets[:-1]))

    def rows_of(self, views: Ints) -> Ints:
        return views if self.rows is None else self.rows.take(views)

    @property
    def plain_arrays(self) -> tuple[Ints, Ints]:
        """`offsets` and `pages`, in the one form that kernels are compiled for."""
        return _plain(self.offsets, np.int64), _plain(self.pages, np.int32)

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
        return owners_of(self.offsets)

    @cached_property
    def _by_visitor(self) -> Ints:
        return stable_order(self.visitors)

    @cached_property
    def visitor_numbers(self) -> Ints:
        """Each session's visitor, numbered from 0 in the order of their hashes."""
        order, numbers = self._by_visitor, np.empty(len(self), np.int64)
        numbers[order] = np.cumsum(differs(self.visitors.take(order))) - 1
        return numbers

    @cached_property
    def visitor_sessions(self) -> Ints:
        """How many sessions each numbered visitor has."""
        return np.bincount(self.visitor_numbers)

    @cached_property
    def page_visitors(self) -> Ints:
        """How many people viewed each of `urls`: distinct visitors, on distinct addresses."""
        (offsets, pages), order = self.plain_arrays, self._by_visitor
        starts, stops = offsets[:-1].take(order), offsets[1:].take(order)
        last_visitors, counts = np.zeros((2, len(self.urls)), np.int32)
        is_new = differs(self.visitors.take(order))
        _count_visitors(starts, stops, is_new, pages, last_visitors, counts)
        return np.minimum(counts, self.page_clients()) if self.column("address").any() else counts

    @cached_property
    def clients(self) -> Ints:
        """Each view's address, or its visitor where that is not known."""
        addresses = self.column("address")
        if addresses.all():
            return addresses.astype(np.uint64)
        visitors = self.visitors.astype(np.uint64).take(self.owners)
        clients: Ints = visitors * (addresses == 0) + addresses
        return clients

    def page_clients(self, views: Bools | None = None) -> Ints:
        """Return how many distinct `clients` made the marked views of each of `urls`."""
        clients, pages = self.clients, self.pages
        if views is not None:
            clients, pages = clients.compress(views), pages.compress(views)
        return _distinct_per_page(
            (clients ^ clients >> 32).astype(np.uint32), pages, len(self.urls)
        )

    def take(self, chosen: Ints | Bools) -> Self:
        """Return the chosen sessions, with the same `urls`."""
        chosen, (offsets, pages) = _positions(chosen), self.plain_arrays
        starts = offsets[:-1].take(chosen)
        offsets = offsets_of(offsets[1:].take(chosen) - starts)
        rows = np.arange(len(pages), dtype=np.int32) if self.rows is None else self.rows
        old = pages, _plain(self.times_ms, np.int64), _plain(rows, np.int32)
        pages, times_ms, rows = new = [np.empty(offsets[-1], values.dtype) for values in old]

        def copy(first: int, stop: int) -> None:
            _copy_views(starts[first:stop], offsets[first : stop + 1], *old, *new)

        in_ranges(copy, len(chosen), _SESSIONS_PER_THREAD)
        visitors, kept_rows = self.visitors.take(chosen), rows if self.table else None
        return type(self)(self.urls, offsets, pages, times_ms, visitors, self.table, kept_rows)

    def keep_views(self, kept: Bools) -> Self:
        """Return the same sessions with only the marked views, of which each must have one."""
        return self.regroup(kept, offsets_of(kept)[self.offsets], self.visitors)

    def regroup(self, views: Ints | Bools, offsets: Ints, visitors: Ints) -> Self:
        """Return the chosen views as the sessions that `offsets` divide them into."""
        views = _positions(views)
        pages, times_ms = self.pages.take(views), self.times_ms.take(views)
        rows = self.rows_of(views).astype(np.int32, copy=False) if self.table else None
        return type(self)(self.urls, offsets, pages, times_ms, visitors, self.table, rows)

    def without_unused_urls(self) -> Self:
        used, pages = renumber(self.pages, len(self.urls))
        return replace(self, urls=self.urls.gather(used), pages=pages)

    def renamed(self, urls: pl.Series) -> Self:
        """Give each of `self.urls` the name in `urls`. Pages that get one name become one page."""
        distinct, positions = number_pages(urls)
        return replace(self, urls=distinct, pages=positions.take(self.pages))

    def count(self, marked: Bools) -> Ints:
        """Return how many of each session's views are marked."""
        return count_in_rows(self.offsets, marked)


@byte_kernel
def _copy_views(
    starts: Ints,
    offsets: Ints,
    pages: Ints,
    times_ms: Ints,
    rows: Ints,
    new_pages: Ints,
    new_times_ms: Ints,
    new_rows: Ints,
) -> None:
    for session in range(len(starts)):
        shift = starts[session] - offsets[session]
        for view in range(offsets[session], offsets[session + 1]):
            new_pages[view] = pages[view + shift]
            new_times_ms[view] = times_ms[view + shift]
            new_rows[view] = rows[view + shift]


@byte_kernel
def _count_visitors(
    starts: Ints, stops: Ints, is_new: Bools, pages: Ints, last_visitor: Ints, counts: Ints
) -> None:
    """The sessions come in order of visitor, and `is_new` marks the first of each."""
    visitor = 0
    for session in range(len(starts)):
        visitor += is_new[session]
        for view in range(starts[session], stops[session]):
            counts[pages[view]] += last_visitor[pages[view]] != visitor
            last_visitor[pages[view]] = visitor


def _plain(values: Ints, dtype: type[np.integer[Any]]) -> Ints:
    return np.require(values, dtype, ["C", "W"])


def _is_zero(values: NDArray[Any]) -> bool:
    return not (values[:1000].any() or values.max(initial=0) or values.min(initial=0))


def _positions(chosen: Ints | Bools) -> Ints:
    """numpy takes by positions six times as fast as by a mask."""
    given: NDArray[Any] = np.asarray(chosen)
    return np.flatnonzero(given) if given.dtype == bool else given.astype(np.intp, copy=False)


def _distinct_per_page(values: Ints, pages: Ints, size: int) -> Ints:
    """`values` have 32 bits at most."""
    pairs = np.left_shift(pages, 32, dtype=np.int64)
    pairs |= values
    pairs.sort()
    return count_in_rows(np.searchsorted(pairs, np.arange(size + 1) << 32), differs(pairs))


def differs(values: Ints) -> Bools:
    """Mark the values that differ from the one before, and the first."""
    marked = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=marked[1:])
    return marked


def count_in_rows(offsets: Ints, marked: Bools) -> Ints:
    """Return how many items are marked in each row of a ragged array."""
    if not marked.any():
        return np.zeros(len(offsets) - 1, np.int32)
    before = np.zeros(len(marked) + 1, np.int32)
    np.cumsum(marked, dtype=np.int32, out=before[1:])
    return np.diff(before.take(offsets))


def page_codes(pages: pl.Series, rows: Ints | None = None) -> Ints:
    """Return a small number for each of `rows` that tells their pages apart."""
    is_text = pages.dtype == pl.String
    keys = (pages.hash(_HASH_SEED) if is_text else pages.to_physical()).to_numpy()
    keys = keys if rows is None else keys.take(rows)
    return numbered(keys) if is_text else keys


def distinct_pages(pages: pl.Series, rows: Ints | None = None) -> tuple[pl.Series, Ints]:
    """Return the distinct pages of `rows` in any order, and each row's position among them."""
    codes = page_codes(pages, rows)
    examples = np.full(int(codes.max(initial=0)) + 1, -1)
    examples[codes] = np.arange(len(codes)) if rows is None else rows
    is_used = examples >= 0
    positions = np.cumsum(is_used, dtype=np.int32) - 1
    return _packed(pages.gather(examples[is_used]).cast(pl.String)), positions[codes]


def number_pages(pages: pl.Series, rows: Ints | None = None) -> tuple[pl.Series, Ints]:
    """The same, with the distinct pages sorted."""
    urls, positions = distinct_pages(pages, rows)
    order, ranks = urls.arg_sort(), np.empty(len(urls), np.int32)
    ranks[order.to_numpy()] = np.arange(len(urls))
    return _packed(urls.gather(order)), ranks[positions]


def _packed(urls: pl.Series) -> pl.Series:
    """Copy gathered texts side by side. Left scattered, each pass over them takes twice as long."""
    return urls + ""


def renumber(items: Ints, size: int) -> tuple[Ints, Ints]:
    """Return which of `range(size)` occur in `items`, and the items' positions among those."""
    occurs = np.zeros(size, bool)
    occurs[items] = True
    if occurs.all():
        return np.arange(size), items.astype(np.int32, copy=False)
    return np.flatnonzero(occurs), (np.cumsum(occurs, dtype=np.int32) - 1).take(items)


def gather_rows(offsets: Ints, chosen: Ints | Bools) -> tuple[Ints, Ints]:
    """Return the offsets of the chosen rows of a ragged array, and where their items were."""
    chosen = _positions(chosen)
    starts = offsets[:-1].take(chosen)
    lengths = offsets[1:].take(chosen) - starts
    gathered = offsets_of(lengths)
    # Each item's position is one more than the last one's, except where a row begins.
    steps = np.ones(gathered[-1] + 1, np.int64)
    np.add.at(steps, gathered[:-1], np.diff(starts - gathered[:-1], prepend=1))
    return gathered, np.cumsum(steps, out=steps)[:-1]
