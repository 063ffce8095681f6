"""The modeller's copy of the stored window. Each chunk is read once."""

import asyncio
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from visitprofiles.archive import NewerFormatError
from visitprofiles.clock import MINUTE_MS
from visitprofiles.logs.views import IS_VIEW, MARKER_MS
from visitprofiles.model.backfill import PastWindow, past_windows
from visitprofiles.roles.erasures import Erasures
from visitprofiles.roles.model.sorted_rows import SortedRows
from visitprofiles.roles.row_caps import bucket_counts, cap_of, cut_buckets, excuse_lost_assets
from visitprofiles.roles.visitor_sampling import is_sampled
from visitprofiles.sessions import Window, recent_window, whole_window
from visitprofiles.settings import Settings
from visitprofiles.store import (
    SPACER_CHUNK,
    Chunk,
    ChunkId,
    Entry,
    ReadingRules,
    Store,
    decode_chunks,
    encode_chunk,
)

_DECODE_BYTES = 1 << 20
"""Decoding takes some thirty times as much memory."""
_CHUNK_ROWS = 100_000
_REGROWTH = 1.5
"""A bucket is cut again once it has grown so much, which keeps the cost of cutting linear."""
_SURPLUS_SHARE = 0.25
"""The store is compacted once it holds this share of a bucket's cap in rows that were cut here."""
_FORGOTTEN_ROWS = 1000
"""It is also compacted when at least so many, and that share of all, are forgotten at once."""


class _Run(NamedTuple):
    """Successive chunks whose newest views fall in the same minute."""

    first: ChunkId
    minute: int


class WindowCache:
    """Holds about 50 bytes a view or marker, and each page's text once.

    Rows that were read under earlier rules are kept apart, until `settle` takes in those needed.
    """

    def __init__(
        self,
        settings: Settings,
        rules: ReadingRules | None = None,
        erasures: Erasures | None = None,
        in_thread: Callable[..., Awaitable[Any]] = asyncio.to_thread,
    ) -> None:
        self._erasures, self._in_thread = erasures, in_thread
        self._settings, self.rules = settings, rules or ReadingRules("{}")
        self.damaged_chunks = 0
        """How many it has skipped, ever."""
        self.clear()

    def clear(self) -> None:
        self._categories = pl.Categories.random()
        self._used_pages = 0
        """How many of the categories were in use when that was last counted."""
        self._runs: deque[_Run] = deque()
        self._last: ChunkId | None = None
        self._earlier: tuple[pl.DataFrame, dict[int, int]] | None = None
        """Rows and levels."""
        self._has_outdated_chunks = False
        self.erased_rows = 0
        """How many rows of erased visitors it has left out, which the store still has."""
        self._oldest_arrival_ms: int | None = None
        self._is_reread = True
        self._drop_rows()

    def _drop_rows(self) -> None:
        self._rows = SortedRows(decode_chunks([], self._categories)[0])
        self._size = 0
        self._levels: dict[int, int] = {}
        """For each level of sampling, the newest event time written at it."""
        self.start_ms: int | None = None
        """That of the last window. A level that had ended by then matters only to history."""
        self._buckets: Counter[int] = Counter()
        self._after_cut: dict[int, int] = {}
        self._surplus: Counter[int] = Counter()
        """By bucket: the rows held, those held after its last cut, and those cut in all."""

    def __len__(self) -> int:
        """Return how many page views it holds."""
        return self._size

    @property
    def is_settled(self) -> bool:
        return self._earlier is None

    async def read_new(self, store: Store, now_ms: int) -> None:
        """Catch up with the store. If that has lost or expired any chunk, start again."""
        if self._runs and self._runs[0].first[0] < now_ms - self._settings.max_window_ms:
            await store.trim((now_ms - self._settings.max_window_ms, 0))
            self.clear()
        unread: list[tuple[ChunkId, bytes]] = []
        size = 0
        while (chunks := await store.chunks_after(unread[-1][0] if unread else self._last)) != []:
            if chunks is None:
                self.clear()
                unread, size = [], 0
                continue
            for chunk in chunks:
                unread.append(chunk)
                size += len(chunk[1])
                if size > _DECODE_BYTES:
                    await self._in_thread(self._add, unread)
                    unread, size = [], 0
        if unread:
            await self._in_thread(self._add, unread)

    def window(self, not_after_ms: int | None) -> Window:
        """Return the window, at the lowest sampling rate in it. Takes a while."""
        cut = partial(recent_window, settings=self._settings, not_after_ms=not_after_ms)
        window = self._sampled(cut, self._rows.frame(), self.start_ms)
        self.start_ms = window.start_ms
        return window

    def past_windows(self, since_ms: int, until_ms: int, span_ms: int) -> list[PastWindow]:
        """Return the sessions that ended in a time, each span at its own sampling rate."""

        def cut(rows: pl.DataFrame) -> Window:
            first_ms = rows.select(pl.col("time_ms").min()).item()
            return self._sampled(partial(whole_window, settings=self._settings), rows, first_ms)

        return list(
            past_windows(self._rows.frame(), since_ms, until_ms, span_ms, self._settings, cut)
        )

    def count_between(self, since_ms: int, until_ms: int) -> int:
        """Return how many page views it holds of that time."""
        is_within = pl.col("time_ms").is_between(since_ms, until_ms, closed="left")
        return int(self._rows.frame().select((IS_VIEW & is_within).sum()).item())

    def take_oldest_arrival(self) -> tuple[int | None, bool]:
        """Return the oldest view read since the last call, and whether all was read afresh."""
        taken = self._oldest_arrival_ms, self._is_reread
        self._oldest_arrival_ms, self._is_reread = None, False
        return taken

    def forget_before(self, start_ms: int) -> ChunkId | None:
        """Drop what no later window needs. Return the oldest chunk that the store must keep."""
        keep_ms = start_ms - self._settings.timeout_ms - MARKER_MS
        self._levels = {level: ms for level, ms in self._levels.items() if ms >= start_ms}
        self._drop_unused_pages()
        held = self._buckets.total()
        removed = self._remove(pl.col("time_ms") < keep_ms)
        # History that came late lies behind chunks that are still needed, where no trim reaches.
        if removed > max(_SURPLUS_SHARE * held, _FORGOTTEN_ROWS):
            self._has_outdated_chunks = True
        while len(self._runs) > 1 and self._runs[0].minute < keep_ms // MINUTE_MS:
            self._runs.popleft()
        return self._runs[0].first if self._runs else None

    def settle(self, rename: Callable[[str], str | None], reread_ms: int | None) -> set[str]:
        """Take in the earlier rules' rows from before `reread_ms`, with their pages renamed.

        Return the pages that those rules had people view, and that no row has any more.
        """
        assert self._earlier is not None
        (earlier, levels), page = self._earlier, pl.col("page").cast(pl.String)
        names = {it: it and rename(it) for it in earlier.select(page.unique())["page"].to_list()}
        changed = {old: new for old, new in names.items() if old != new}
        earlier = earlier.with_columns(page.replace(changed)).drop_nulls("page")
        later = self._rows.frame()
        kept, viewed = earlier.cast(later.schema), set()
        if reread_ms is not None:
            viewed = set(recent_window(kept, self._settings).sessions.urls) & set(names.values())
            kept = kept.filter(pl.col("time_ms") < reread_ms)
            levels = {level: min(ms, reread_ms - 1) for level, ms in levels.items()}
        for level, ms in levels.items() if _count_views(kept) else ():
            self._levels[level] = max(self._levels.get(level, ms), ms)
        self._replace_rows(rows := pl.concat([kept, later]))
        self._earlier = None
        self._has_outdated_chunks |= bool(changed) or reread_ms is not None
        return viewed - set(rows.select(page.filter(IS_VIEW).unique())["page"])

    def needs_compaction(self) -> bool:
        if self._has_outdated_chunks or not self.is_settled:
            return self.is_settled
        return any(
            count > _SURPLUS_SHARE * cap_of(bucket, self._settings)
            for bucket, count in self._surplus.items()
        )

    async def compact(self, store: Store) -> None:
        """Replace the chunks that were read with the rows that are held, and empty the cache.

        1. Append the rows. 2. Check that no failover lost any. 3. Trim. 4. Correct the ledger.
        Until step 3 the new chunks are only repeats, so a failure at any step loses nothing.
        """
        assert self._last is not None
        last, surplus = self._last, self._surplus
        chunks = await self._in_thread(self._encode)
        # A full store is not tried again until more has been cut.
        self._surplus, self._has_outdated_chunks = Counter(), False
        blank = Entry({}, {}, {}, epoch_ms=self.rules.epoch_ms)
        for chunk in [SPACER_CHUNK, *chunks] if self.erased_rows else chunks:
            await store.append(replace(blank, chunk=chunk))
        missing, cursor = set(chunks), last
        while missing and (found := await store.chunks_after(cursor)):
            missing -= {chunk for _, chunk in found}
            cursor = found[-1][0]
        if not missing:
            await store.trim((last[0], last[1] + 1))
            await store.append(replace(blank, stored={it: -n for it, n in surplus.items()}))
        self.clear()

    def _sampled(
        self, cut: Callable[[pl.DataFrame], Window], rows: pl.DataFrame, since_ms: int | None
    ) -> Window:
        in_use = (it for it, ms in self._levels.items() if since_ms is None or ms >= since_ms)
        level = max(in_use, default=0)
        window = cut(excuse_lost_assets(rows.filter(is_sampled(level)) if level else rows))
        return replace(window, sampling_rate=0.5**level)

    def _encode(self) -> list[bytes]:
        """An empty chunk for each level says until when it was in use."""
        rows = self._rows.frame().sort("time_ms").with_columns(pl.col("page").cast(pl.String))
        levels = [encode_chunk(rows.clear(), *each) for each in self._levels.items()]
        parts = rows.iter_slices(_CHUNK_ROWS)
        return [encode_chunk(part, 0, part["time_ms"][-1]) for part in parts] + levels

    def _add(self, chunks: list[tuple[ChunkId, bytes]]) -> None:
        earlier = sum(chunk_id <= self.rules.last_chunk for chunk_id, _ in chunks)
        if earlier:
            self._take_in(chunks[:earlier])
        if self._last == self.rules.last_chunk and earlier:
            self._earlier = self._rows.frame(), self._levels
            self._drop_rows()
        if chunks[earlier:]:
            self._take_in(chunks[earlier:])

    def _take_in(self, chunks: list[tuple[ChunkId, bytes]]) -> None:
        views, headers = self._decode([chunk for _, chunk in chunks])
        if self._erasures:
            read, views = len(views), self._erasures.without(views, self.rules.epoch_ms)
            self.erased_rows += read - len(views)
            self._has_outdated_chunks |= len(views) < read
        for (chunk_id, _), (level, _, newest_ms) in zip(chunks, headers, strict=True):
            if not self._runs or self._runs[-1].minute != newest_ms // MINUTE_MS:
                self._runs.append(_Run(chunk_id, newest_ms // MINUTE_MS))
            self._levels[level] = max(self._levels.get(level, newest_ms), newest_ms)
        self._last = chunks[-1][0]
        self._rows.add(views)
        self._size += _count_views(views)
        oldest_ms = views.select(pl.col("time_ms").filter(IS_VIEW).min()).item()
        known = (ms for ms in (oldest_ms, self._oldest_arrival_ms) if ms is not None)
        self._oldest_arrival_ms = min(known, default=None)
        self._buckets += bucket_counts(views, self._settings)
        if len(self) > 1.25 * self._settings.max_window_views:
            self._thin()
        self._cut_full_buckets()

    def _decode(self, chunks: list[bytes]) -> tuple[pl.DataFrame, list[Chunk]]:
        """A damaged chunk is found by halving, and read as an empty one."""
        try:
            return decode_chunks(chunks, self._categories)
        except (NewerFormatError, MemoryError):
            raise
        except Exception:  # The header, the codec and the columns each fail in their own way.
            if len(chunks) == 1:
                self.damaged_chunks += 1
                return decode_chunks([], self._categories)[0], [Chunk(0, 0, 0)]
        middle = len(chunks) // 2
        first, second = self._decode(chunks[:middle]), self._decode(chunks[middle:])
        return pl.concat([first[0], second[0]]), first[1] + second[1]

    def _thin(self) -> None:
        """Sample the rows that will leave the window no later than the highest level does."""
        level, until_ms = max(self._levels.items())
        if level:
            self._remove(~is_sampled(level) & (pl.col("time_ms") <= until_ms))

    def _cut_full_buckets(self) -> None:
        before = self._buckets
        caps = {
            bucket: cap
            for bucket, count in before.items()
            if count > (cap := cap_of(bucket, self._settings))
            and count > _REGROWTH * self._after_cut.get(bucket, 0)
        }
        if caps:
            self._replace_rows(cut_buckets(self._rows.frame(), caps, self._settings))
            self._after_cut |= {bucket: self._buckets[bucket] for bucket in caps}
            self._surplus += before - self._buckets

    def _drop_unused_pages(self) -> None:
        """They are counted only once the categories have grown by half, which keeps it cheap."""
        if (known := len(self._categories.to_series())) > 1.5 * self._used_pages:
            rows = self._rows.frame()
            self._used_pages = rows["page"].n_unique()
            if known > 1.5 * self._used_pages:
                self._categories = pl.Categories.random()
                recoded = pl.col("page").cast(pl.String).cast(pl.Categorical(self._categories))
                self._rows = SortedRows(rows.with_columns(recoded))

    def _remove(self, condition: pl.Expr) -> int:
        """Return how many rows it removed."""
        removed = self._rows.remove(condition)
        self._size -= _count_views(removed)
        self._set_buckets(self._buckets - bucket_counts(removed, self._settings))
        return len(removed)

    def _replace_rows(self, rows: pl.DataFrame) -> None:
        self._rows, self._size = SortedRows(rows), _count_views(rows)
        self._set_buckets(bucket_counts(rows, self._settings))

    def _set_buckets(self, held: Counter[int]) -> None:
        self._buckets = held
        self._after_cut = {bucket: n for bucket, n in self._after_cut.items() if bucket in held}
        self._surplus = Counter(
            {bucket: n for bucket, n in self._surplus.items() if bucket in held}
        )


def _count_views(rows: pl.DataFrame) -> int:
    return int(rows.select(IS_VIEW.sum()).item())
