"""What an ingest process has read but not yet stored."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

import polars as pl

from visitprofiles.logs.views import distinct_rows
from visitprofiles.roles import visitor_sampling as sampling
from visitprofiles.roles.ingest.parsing import ParsedBatch
from visitprofiles.roles.observability.status import LOST
from visitprofiles.roles.row_caps import bucket_counts, cap_of, cut_buckets
from visitprofiles.settings import Settings
from visitprofiles.sources import SeekResult
from visitprofiles.store import Entry, Ledger, PartitionState, Store, encode_chunk

_FULL_ROWS = 50_000
"""Keeps a chunk near a megabyte, which holds Redis for a millisecond or two."""
_STORED_CAPS = 2
"""Ingest sees only its own batch. So it stores markers up to this many caps, and leaves the choice
of which to keep to the modeller."""


class WriteBuffer:
    """Gathers batches into the next entry of the ledger."""

    def __init__(self, ledger: Ledger, start: SeekResult, epoch_ms: int = 0) -> None:
        self._epoch_ms = epoch_ms
        self._unstarted = start.cursors.keys() - ledger.starts.keys()
        self._starts: dict[int, int] = {}
        self._expected = {number: ledger.cursors.get(number) for number in start.cursors}
        self._cursors = dict(start.cursors)
        self._reached_ms = {
            number: state.reached_ms
            for number, state in ledger.partitions.items()
            if self._expected.get(number) == start.cursors.get(number, "")
        }
        self._lags: dict[int, int] = {}
        self._at_end: set[int] = set()
        """Partitions whose last batch left nothing to read."""
        self._caught_up: set[int] = set()
        """Partitions that were at their end at any time since the last entry."""
        self._was_behind = True
        self._views: list[pl.DataFrame] = []
        self._rows = 0
        self.erasures_revision = 0
        """Erasures up to this one have been applied to all its rows."""
        self._counts = Counter({LOST: start.lost_records})
        self._advice: list[str] = []

    def add(self, batch: ParsedBatch, erasures_revision: int = 0) -> None:
        parsed = batch.parsed
        self._counts.update(parsed.outcomes)
        self._advice = list(parsed.advice)
        if len(parsed.views):
            if not self._views:
                self.erasures_revision = erasures_revision
            self._views.append(parsed.views)
            self._rows += len(parsed.views)
        for part, newest_ms in zip(batch.progress, batch.newest_ms, strict=True):
            number = part.partition
            self._cursors[number], self._lags[number] = part.cursor, part.lag
            self._reached_ms[number] = max(self._reached_ms.get(number, 0), newest_ms)
            if part.is_behind:
                self._at_end.discard(number)
            else:
                self._at_end.add(number)
                self._caught_up.add(number)
            if parsed.oldest_ms and part.items and number in self._unstarted:
                self._unstarted.remove(number)
                self._starts[number] = max(parsed.oldest_ms, 0)

    async def filter(self, keep: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        """Replace the rows with those that `keep` returns of them."""
        if self._views:
            kept = await asyncio.to_thread(keep, pl.concat(self._views))
            self._views = [kept] if len(kept) else []

    def is_urgent(self) -> bool:
        """True when it is large, or when a backlog has just ended and a modeller may be waiting."""
        return self._rows >= _FULL_ROWS or (self._was_behind and not self._is_behind())

    async def entry(self, ledger: Ledger, store: Store, settings: Settings, now_ms: int) -> Entry:
        """The present `ledger` decides the sampling, and what is past a cap."""
        states = {number: self._state(number, now_ms) for number in self._cursors}
        entry = Entry(self._expected, dict(self._cursors), states, counts=+self._counts)
        entry = replace(entry, starts=self._starts, epoch_ms=self._epoch_ms)
        if not self._views:
            return entry
        rows = await asyncio.to_thread(pl.concat, self._views, rechunk=True)
        latest, digests = await asyncio.to_thread(sampling.slice_digests, rows, settings)
        unseen = await store.unseen(digests)
        added = len(unseen) * sampling.views_per_digest(settings)
        level = sampling.level_for(ledger.slices, latest, added, settings)
        chunk, stored = await asyncio.to_thread(_chunk_of, rows, level, ledger.stored, settings)
        slices = {latest: added} if added else {}
        return replace(entry, chunk=chunk, slices=slices, stored=stored, digests=unseen)

    def mark_stored(self) -> None:
        self._expected = dict(self._cursors)
        self._was_behind, self._starts = self._is_behind(), {}
        self._caught_up, self._views, self._rows, self._counts = set(), [], 0, Counter()

    def _is_behind(self) -> bool:
        return any(map(self._has_backlog, self._cursors))

    def _has_backlog(self, number: int) -> bool:
        return number not in self._caught_up and number not in self._at_end

    def _state(self, number: int, now_ms: int) -> PartitionState:
        lag, reached_ms = self._lags.get(number, 0), self._reached_ms.get(number, 0)
        return PartitionState(now_ms, lag, self._has_backlog(number), reached_ms, self._advice)


def _chunk_of(
    rows: pl.DataFrame, level: int, stored: Mapping[int, int], settings: Settings
) -> tuple[bytes, Counter[int]]:
    """Return the chunk of the rows that are kept, and their number by bucket."""
    kept = rows.filter(distinct_rows(rows), sampling.is_sampled(level))
    counts = bucket_counts(kept, settings)
    before = {bucket: stored.get(bucket, 0) for bucket in counts}
    if (least := sampling.least_level(before, settings)) > level:
        return _chunk_of(rows, least, stored, settings)
    room = {
        bucket: _STORED_CAPS * cap_of(bucket, settings) - count
        for bucket, count in before.items()
        if count + counts[bucket] > cap_of(bucket, settings)
    }
    if room:
        kept = cut_buckets(kept, room, settings)
        counts = bucket_counts(kept, settings)
    is_needed = len(kept) or level
    return encode_chunk(kept, level, _newest(rows["time_ms"])) if is_needed else b"", counts


def _newest(times_ms: pl.Series) -> int:
    return int(times_ms.max() or 0)  # type: ignore[arg-type]
