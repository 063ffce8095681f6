"""The store of a single process."""

import asyncio
import time
from bisect import bisect_left
from collections import Counter, OrderedDict
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from operator import itemgetter

import polars as pl

from visitprofiles import clock
from visitprofiles.settings import SessionSettings
from visitprofiles.store.contract import (
    CHUNKS_PER_READ,
    MAX_DIGESTS,
    MAX_MASKS,
    MAX_OPEN_VIEWS,
    MAX_SLICES,
    ChunkId,
    Entry,
    LeaseResult,
    Ledger,
    ModelState,
    PartitionState,
    ProcessReport,
    ReadingRules,
    open_pages,
    open_rows,
    open_ttl_ms,
)

MAX_OPEN_SESSIONS = 500_000
"""Bounds memory when a flood of new visitors meets a process that has no Redis."""
_VIEWS_PER_TURN = 2000
"""Lookups get the event loop between turns."""


class MemoryStore:
    """Keeps the `Store` contract. Past `MAX_OPEN_SESSIONS`, the longest idle ones go."""

    def __init__(self, settings: SessionSettings) -> None:
        self._ttl_ms = open_ttl_ms(settings)
        self._open: OrderedDict[int, tuple[int, tuple[tuple[int, str], ...]]] = OrderedDict()
        self._partitions: dict[int, PartitionState] = {}
        self._reports: dict[str, ProcessReport] = {}
        self._reset_ledger()
        self._rules: ReadingRules | None = None
        self._masks: list[int] = []
        self._erasures = b"", b""
        self._chunks: list[tuple[ChunkId, bytes]] = []
        self._last_id: ChunkId = (0, 0)
        self._holder, self._held_until = "", 0.0
        self._model: bytes | None = None
        self._state = ModelState()

    async def verify(self) -> None:
        """Nothing else can have written here."""

    async def close(self) -> None:
        self._open.clear()

    async def add_open_views(self, views: pl.DataFrame, now_ms: int) -> None:
        rows = open_rows(views, now_ms - self._ttl_ms)
        for start in range(0, len(rows), _VIEWS_PER_TURN):
            part = rows[start : start + _VIEWS_PER_TURN]
            numbers = (views[name][part].to_list() for name in ("visitor", "time_ms"))
            for visitor, time_ms, page in zip(*numbers, open_pages(views, part), strict=True):
                _, known = self._open.pop(visitor, (0, ()))
                merged = sorted({*known, (time_ms, page)})
                self._open[visitor] = (now_ms, tuple(merged[-MAX_OPEN_VIEWS:]))
            await asyncio.sleep(0)
        while self._open and (
            len(self._open) > MAX_OPEN_SESSIONS
            or next(iter(self._open.values()))[0] < now_ms - self._ttl_ms
        ):
            self._open.popitem(last=False)

    async def open_views(self, visitor: int) -> list[tuple[int, str]]:
        return list(self._open.get(visitor, (0, ()))[1])

    async def remove_open_views(self, until_ms: Mapping[int, int]) -> int:
        removed = 0
        for visitor, mask in product(until_ms, {0, *self._masks}):
            written_ms, views = self._open.get(visitor ^ mask, (0, ()))
            later = tuple(view for view in views if view[0] > until_ms[visitor])
            removed += len(views) - len(later)
            if later:
                self._open[visitor ^ mask] = written_ms, later
            else:
                self._open.pop(visitor ^ mask, None)
        return removed

    async def erasures(self, known: bytes) -> tuple[bytes, bytes | None]:
        stamp, data = self._erasures
        return stamp, None if stamp == known else data

    async def swap_erasures(self, expected: bytes, stamp: bytes, data: bytes, ttl_ms: int) -> bool:
        if is_expected := self._erasures[0] == expected:
            self._erasures = (stamp, data) if ttl_ms > 0 else (b"", b"")
        return is_expected

    async def ledger(self) -> Ledger:
        return Ledger(
            dict(self._cursors),
            dict(self._partitions),
            dict(self._counts),
            dict(self._slices),
            dict(self._stored),
            dict(self._starts),
        )

    async def report(self, process: str, report: ProcessReport) -> None:
        self._reports[process] = report

    async def reports(self, since_ms: int) -> list[ProcessReport]:
        self._reports = {key: it for key, it in self._reports.items() if it.updated_ms >= since_ms}
        return list(self._reports.values())

    async def unseen(self, digests: list[int]) -> list[int]:
        return [digest for digest in digests if digest not in self._digests]

    async def append(self, entry: Entry) -> bool:
        if any(self._cursors.get(number) != cursor for number, cursor in entry.expected.items()):
            return False
        if entry.epoch_ms and entry.epoch_ms != (self._rules and self._rules.epoch_ms):
            return False
        if entry.chunk:
            written_ms, rank = self._last_id
            self._last_id = max((clock.now_ms(), 0), (written_ms, rank + 1))
            self._chunks.append((self._last_id, entry.chunk))
        self._cursors |= entry.cursors
        self._partitions |= entry.partitions
        self._starts |= entry.starts
        self._counts.update(entry.counts)
        for tally, added in [(self._slices, entry.slices), (self._stored, entry.stored)]:
            tally += Counter(added)
            for oldest in sorted(tally)[:-MAX_SLICES]:
                del tally[oldest]
        self._digests |= dict.fromkeys(entry.digests)
        while len(self._digests) > MAX_DIGESTS:
            self._digests.popitem(last=False)
        return True

    async def share_rules(self, proposed: ReadingRules | None) -> ReadingRules | None:
        old = self._rules
        if proposed and not (
            old and (old.text == proposed.text or old.epoch_ms >= proposed.epoch_ms)
        ):
            self._rules = replace(proposed, last_chunk=self._last_id, has_reset=old is not None)
            self._masks = sorted({*self._masks, proposed.mask, proposed.previous_mask})[-MAX_MASKS:]
            if old:
                self._reset_ledger()
        return self._rules

    async def chunks_after(self, last: ChunkId | None) -> list[tuple[ChunkId, bytes]] | None:
        if last is None:
            return self._chunks[:CHUNKS_PER_READ]
        found = self._chunks[self._position(last) :][: CHUNKS_PER_READ + 1]
        return found[1:] if found and found[0][0] == last else None

    async def trim(self, before: ChunkId) -> None:
        del self._chunks[: self._position(before)]

    async def lease(self, holder: str, duration_ms: int) -> LeaseResult:
        current = self._current_holder()
        if current not in (None, holder):
            return LeaseResult.REFUSED
        self._holder, self._held_until = holder, time.monotonic() + duration_ms / 1000
        return LeaseResult.RENEWED if current else LeaseResult.ACQUIRED

    async def swap_model(self, holder: str | None, parent: int, version: int, model: bytes) -> bool:
        if holder not in (None, self._current_holder()) or self._state.version > parent:
            return False
        self._model, self._state = model, ModelState(version, self._state.published)
        return True

    async def mark_published(self, version: int) -> None:
        self._state = self._state._replace(published=version)

    async def model_state(self) -> ModelState:
        return self._state

    async def load_model(self) -> bytes | None:
        return self._model

    def _reset_ledger(self) -> None:
        behind = PartitionState(clock.now_ms(), behind=True)
        self._partitions = dict.fromkeys(self._partitions, behind)
        self._cursors: dict[int, str] = {}
        self._starts: dict[int, int] = {}
        self._counts: Counter[str] = Counter()
        self._slices: Counter[int] = Counter()
        self._stored: Counter[int] = Counter()
        self._digests: OrderedDict[int, None] = OrderedDict()

    def _position(self, chunk_id: ChunkId) -> int:
        return bisect_left(self._chunks, chunk_id, key=itemgetter(0))

    def _current_holder(self) -> str | None:
        return self._holder if time.monotonic() < self._held_until else None
