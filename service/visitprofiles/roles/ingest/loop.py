"""The ingest loop: four stages that overlap, a few batches apart.

1. Read. 2. Parse. 3. Add the views to open sessions. 4. Store the chunk with its cursors, and then
commit Kafka's offsets, for monitors.

On any failure it discards what it has not stored, and starts again from the stored cursors.
"""

import asyncio
import logging
import math
import time
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import polars as pl

from visitprofiles.clock import now_ms
from visitprofiles.logs.late_clocks import on_time
from visitprofiles.roles.ingest.parsing import BatchParser, ParsedBatch
from visitprofiles.roles.ingest.write_buffer import WriteBuffer
from visitprofiles.roles.loops import STUCK_SECONDS, repeat, until_stopped
from visitprofiles.roles.observability.reports import RecentLines
from visitprofiles.roles.observability.status import ALL_OUTCOMES, LOST
from visitprofiles.roles.service import Service
from visitprofiles.roles.shared_rules import masked
from visitprofiles.sources import Batch, Source, TopicReplaced
from visitprofiles.store import Entry

_FLUSH_SECONDS = 2.0
"""Small beside the time between models, and long enough for a chunk to compress well."""
_WORTHWHILE_ITEMS = 10_000
"""Once caught up, ingest lets this many gather: a batch has a fixed cost of some 2,000 lines."""
_READ_SECONDS = 0.2
"""The longest that it waits for them, so that a line reaches lookups within 250 ms."""
_GATHERED_ROWS = 250_000
"""In a backlog, open sessions are written for up to so many rows at once. Redis's time goes by
visitors, and a visitor's views are then mostly in one command."""
_WAITING_BATCHES = 12
"""Enough for parsing to go on while those rows are written."""
_REJOIN_SECONDS = 0.05
"""A pause between assignments, so that a group that keeps changing can't make a busy loop."""
_log = logging.getLogger(__name__)


class _ReadyBatch(NamedTuple):
    """A batch that is ready to be written."""

    batch: ParsedBatch
    open_rows: pl.DataFrame
    """Its rows as open sessions have them."""
    erasures_revision: int
    """Later erasures have not been applied to it."""


_ToParse: TypeAlias = asyncio.Queue[Batch | None]
_ToOpen: TypeAlias = asyncio.Queue[_ReadyBatch | None]
_ToStore: TypeAlias = asyncio.Queue[list[_ReadyBatch] | None]


class _CursorsChanged(Exception):
    """The stored cursors or rules are not the ones that this process left."""


class Ingest:
    def __init__(self, service: Service, source: Source) -> None:
        self._settings, self._store = service.settings, service.store
        self._metrics, self._health = service.metrics, service.health
        self._read_ledger = service.read_ledger
        self._source = source
        self.recent = RecentLines()
        self._shared, self._rules = service.rules, service.rules.current
        """The parser keeps to its rules until ingest resumes, whatever the process has adopted."""
        self._erasures = service.rules.erasures
        self._parser = BatchParser(service.rules.settings)
        self._flush_seconds = min(_FLUSH_SECONDS, service.settings.recluster_every / 2)
        self._flush_at = 0.0
        """When the next flush is due. A full buffer is flushed sooner."""
        self._stop = asyncio.Event()
        self._unconfirmed: Entry | None = None
        """An entry that was sent, but whose answer never came."""
        for outcome in ALL_OUTCOMES:
            self._metrics.lines.labels(outcome)

    async def run(self, stop: asyncio.Event) -> None:
        self._stop = stop
        await until_stopped(stop, asyncio.to_thread(self._parser.warm_up))
        await repeat("ingest", self._ingest_assignment, self._health, stop, _REJOIN_SECONDS)

    async def _ingest_assignment(self) -> None:
        """Ingest until the partitions are reassigned."""
        if (buffer := await until_stopped(self._stop, self._resume())) is None:
            return
        to_parse: _ToParse = asyncio.Queue(1)
        to_open: _ToOpen = asyncio.Queue(_WAITING_BATCHES)
        to_store: _ToStore = asyncio.Queue(1)
        self._flush_at = time.monotonic() + self._flush_seconds
        try:
            async with asyncio.TaskGroup() as stages:
                stages.create_task(self._read(to_parse))
                stages.create_task(self._parse(to_parse, to_open))
                stages.create_task(self._open_sessions(to_open, to_store))
                stages.create_task(self._store_chunks(to_store, buffer))
        except* (_CursorsChanged, TopicReplaced):
            self._metrics.rewinds.inc()
            _log.info("The offsets, the rules or the topic changed. Resuming from what is stored.")
        finally:
            self._health.heartbeat("reader", math.inf)

    async def _resume(self) -> WriteBuffer:
        self._metrics.lag.clear()
        self._metrics.newest_view.clear()
        self._health.heartbeat("ingest", STUCK_SECONDS + 2 * self._settings.failover_seconds)
        await self._source.join()
        await self._shared.follow()
        if self._rules.text != self._shared.current.text:
            self._parser = BatchParser(self._shared.settings)
        self._rules = self._shared.current
        ledger = await self._read_ledger()
        if self._unconfirmed and self._unconfirmed.cursors.items() <= ledger.cursors.items():
            self._count(self._unconfirmed)
        self._unconfirmed = None
        start = await self._source.seek(ledger.cursors, now_ms())
        if start.lost_records:
            _log.error("Kafka deleted records unread.", extra={"records": start.lost_records})
        if start.resets:
            self._metrics.topic_resets.inc(start.resets)
            _log.warning("The topic was recreated or truncated. Reading from where it changed.")
        if self._settings.kafka:
            _log.info("Reading.", extra={"partitions": sorted(start.cursors)})
        return WriteBuffer(ledger, start, self._rules.epoch_ms)

    async def _read(self, to_parse: _ToParse) -> None:
        """However reading ends, the later stages finish what it has passed on."""
        await until_stopped(self._stop, self._read_batches(to_parse))
        await to_parse.put(None)

    async def _read_batches(self, to_parse: _ToParse) -> None:
        """It has its own heartbeat, since flushes go on when nothing is read."""
        started = time.monotonic()
        while True:
            self._health.heartbeat("reader", STUCK_SECONDS)
            before, started = started, time.monotonic()
            if (batch := await self._source.read()) is None:
                return
            if batch.error:
                self._health.down("kafka", "ingest", batch.error)
            elif self._settings.kafka:
                self._health.up("kafka", "ingest")
            await to_parse.put(batch)
            if batch.error or not any(part.is_behind for part in batch.progress):
                pause = _read_interval(len(batch.items), started - before)
                await asyncio.sleep(started + pause - time.monotonic())

    async def _parse(self, to_parse: _ToParse, to_open: _ToOpen) -> None:
        while (batch := await to_parse.get()) is not None:
            self._health.heartbeat("parser", STUCK_SECONDS)
            try:
                result = await asyncio.to_thread(self._prepare, batch)
            finally:
                self._health.heartbeat("parser", math.inf)
            await to_open.put(result)
        await to_open.put(None)

    def _prepare(self, batch: Batch) -> _ReadyBatch:
        result, revision = self._parser.parse(batch), self._erasures.revision
        parsed = replace(result.parsed, views=self._unerased(result.parsed.views))
        open_rows = masked(on_time(parsed.views, parsed.lags_ms, now_ms()), self._rules)
        return _ReadyBatch(result._replace(parsed=parsed), open_rows, revision)

    def _unerased(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self._erasures.without(rows, self._rules.epoch_ms)

    async def _open_sessions(self, to_open: _ToOpen, to_store: _ToStore) -> None:
        """It also prompts each flush that is due, so none reports success while a write hangs."""
        has_ended = False
        while not has_ended:
            gathered, has_ended = await _gather(to_open, self._flush_at)
            if parts := [it.open_rows for it in gathered]:
                rows = await asyncio.to_thread(pl.concat, parts) if parts[1:] else parts[0]
                await self._store.add_open_views(rows, now_ms())
            await to_store.put(gathered)
        await to_store.put(None)

    async def _store_chunks(self, to_store: _ToStore, buffer: WriteBuffer) -> None:
        while (gathered := await to_store.get()) is not None:
            for batch, _, revision in gathered:
                buffer.add(batch, revision)
                if buffer.is_urgent():
                    await self._flush(buffer)
            if time.monotonic() >= self._flush_at:
                await self._flush(buffer)
        await self._flush(buffer)

    async def _flush(self, buffer: WriteBuffer) -> None:
        """With nothing to store, this still finds out whether the store has lost anything."""
        ledger = await self._read_ledger()
        if buffer.erasures_revision < self._erasures.revision:
            await buffer.filter(self._unerased)
        entry = await buffer.entry(ledger, self._store, self._settings, now_ms())
        await self._source.confirm()
        self._unconfirmed = entry
        is_stored = await self._store.append(entry)
        self._unconfirmed = None
        if not is_stored:
            raise _CursorsChanged
        buffer.mark_stored()
        self._flush_at = time.monotonic() + self._flush_seconds
        self._source.commit(entry.cursors)
        self._count(entry)
        self._health.up("store", "ingest")
        self._health.recovered("ingest")
        self._health.heartbeat("ingest", STUCK_SECONDS)

    def _count(self, entry: Entry) -> None:
        metrics = self._metrics
        self.recent.add(entry.counts, now_ms())
        for name, count in entry.counts.items():
            (metrics.lost_records if name == LOST else metrics.lines.labels(name)).inc(count)
        for number, state in entry.partitions.items():
            metrics.lag.labels(number).set(state.lag)
            if state.reached_ms:
                metrics.newest_view.labels(number).set(state.reached_ms / 1000)


async def _gather(to_open: _ToOpen, due: float) -> tuple[list[_ReadyBatch], bool]:
    """Return the batches to write next, by the time `due`, and whether they are the last.

    It waits for no more rows than half of the lag, so a process that has caught up never waits.
    """
    gathered, rows = [], 0
    with suppress(TimeoutError):
        async with asyncio.timeout(due - time.monotonic()):
            while prepared := await to_open.get():
                gathered.append(prepared)
                rows += len(prepared.open_rows)
                lag = sum(part.lag for part in prepared.batch.progress)
                if rows >= _GATHERED_ROWS or (to_open.empty() and rows >= lag // 2):
                    break
            return gathered, not prepared
    return gathered, False


def _read_interval(items: int, seconds: float) -> float:
    """Return the time between reads, given that so many items came in so many seconds."""
    return min(seconds * _WORTHWHILE_ITEMS / items, _READ_SECONDS) if items else _READ_SECONDS
