"""What a store does. No write depends on order, and every write is safe to repeat."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
import polars as pl

from visitprofiles.arrays import Ints
from visitprofiles.logs.views import REPORTED_SUFFIX, Flag, Kind
from visitprofiles.settings import SessionSettings

MAX_OPEN_VIEWS = 50
"""How many of a visitor's latest views are kept for lookups. Few sessions are longer."""
MAX_SLICES = 512
"""How many slices of event time the ledger counts views for: about 20 windows, so that a
partition that is days behind the others still finds its own. It counts as many buckets."""
MAX_DIGESTS = 32_768
"""About how many digests of views are remembered, and at least half as many: 4 full windows."""
MAX_MASKS = 64
"""Open sessions outlive a change of rules by under an hour, so they are under far fewer masks."""
CHUNKS_PER_READ = 64
"""Bounds the size of one reply, and so how long it keeps Redis from lookups."""

ChunkId: TypeAlias = tuple[int, int]
"""When a chunk was written, in milliseconds, and its rank within that millisecond."""


class StoreUnavailable(Exception):
    """The store did not answer in time, or refused. A write may still have happened."""


@dataclass(frozen=True)
class PartitionState:
    """What a partition's consumer last reported."""

    updated_ms: int
    lag: int = 0
    behind: bool = False
    """Whether it is working through a backlog."""
    reached_ms: int = 0
    """The newest event time read from it."""
    advice: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Ledger:
    """How far ingest has got, over all processes."""

    cursors: dict[int, str]
    """Where each partition resumes."""
    partitions: dict[int, PartitionState]
    counts: dict[str, int]
    slices: dict[int, int]
    """An estimate of distinct views before sampling, by slice of event time."""
    stored: dict[int, int] = field(default_factory=dict)
    """Rows written to the window, by the buckets of `roles.row_caps`."""
    starts: dict[int, int] = field(default_factory=dict)
    """The oldest time among the first lines that were read of each partition."""
    damaged: int = 0
    """How many stored fields this read found unreadable, and deleted."""


@dataclass(frozen=True)
class Entry:
    """One step of the ledger: a chunk, and the cursors that move past its lines."""

    expected: dict[int, str | None]
    cursors: dict[int, str]
    partitions: dict[int, PartitionState]
    chunk: bytes = b""
    counts: dict[str, int] = field(default_factory=dict)
    slices: dict[int, int] = field(default_factory=dict)
    stored: dict[int, int] = field(default_factory=dict)
    """Added to the ledger's, as `counts` and `slices` are. A sum under 1 is deleted."""
    digests: list[int] = field(default_factory=list)
    """Of views that `slices` counts. Those that were added first are forgotten first."""
    starts: dict[int, int] = field(default_factory=dict)
    epoch_ms: int = 0
    """That of the rules under which the chunk was read, or 0 to store it under any."""


@dataclass(frozen=True)
class ReadingRules:
    """The settings that turn lines into rows, as a site's processes share them."""

    text: str
    """A JSON object of those that are not at their defaults."""
    epoch_ms: int = 0
    """When they were proposed. It rises with each change."""
    mask: int = 0
    """Open sessions are kept under the visitor XOR this, so that two sets of rules never mix."""
    previous: str | None = None
    previous_mask: int = 0
    last_chunk: ChunkId = (0, 0)
    """The store sets this and the next. Chunks up to this one were read under other rules."""
    has_reset: bool = False
    """Whether the cursors were deleted then, so that those chunks' lines are read again."""


@dataclass(frozen=True)
class ProcessReport:
    """How an ingest or model process is doing."""

    updated_ms: int
    roles: list[str]
    recluster_seconds: float = 0
    kafka_error: str | None = None
    stuck_loops: list[str] = field(default_factory=list)
    lines_last_minute: int = 0
    latest_outcomes: dict[str, int] = field(default_factory=dict)


class LeaseResult(IntEnum):
    REFUSED = 0
    ACQUIRED = 1
    """Someone else may have held it since this holder last did."""
    RENEWED = 2


class ModelState(NamedTuple):
    version: int = 0
    """0 when there is no model."""
    published: int = 0
    """The newest version known to be on the profiles topic."""


class Store(Protocol):
    """Any call may raise `StoreUnavailable`, and none waits without a deadline."""

    async def verify(self) -> None:
        """Raise `UserError` if the stored data has another key, topic or a newer format."""

    async def close(self) -> None: ...

    async def add_open_views(self, views: pl.DataFrame, now_ms: int) -> None:
        """Add views to their visitors' open sessions. Markers and old views are skipped."""

    async def open_views(self, visitor: int) -> list[tuple[int, str]]:
        """Return a visitor's latest (time_ms, page), oldest first, or fail quickly."""

    async def remove_open_views(self, until_ms: Mapping[int, int]) -> int:
        """Delete each visitor's views up to its time, under every mask. Return how many."""

    async def erasures(self, known: bytes) -> tuple[bytes, bytes | None]:
        """Return the stamp of the stored erasures, and their data unless that stamp is `known`.

        Both are empty when there are none.
        """

    async def swap_erasures(self, expected: bytes, stamp: bytes, data: bytes, ttl_ms: int) -> bool:
        """Replace the erasures, if their stamp is still `expected`. Works on a full store."""

    async def ledger(self) -> Ledger: ...

    async def report(self, process: str, report: ProcessReport) -> None:
        """Replace the last report of `process`."""

    async def reports(self, since_ms: int) -> list[ProcessReport]:
        """Return the reports made since then, and delete the others."""

    async def unseen(self, digests: list[int]) -> list[int]:
        """Return those that no entry has had, as far as the store remembers."""

    async def append(self, entry: Entry) -> bool:
        """Apply all of `entry` if the stored cursors and rules are as it expects, else nothing."""

    async def share_rules(self, proposed: ReadingRules | None) -> ReadingRules | None:
        """Return the site's rules, which `proposed` first replaces if it is later and differs.

        Replacing rules empties the ledger, but for marking every partition as behind.
        """

    async def chunks_after(self, last: ChunkId | None) -> list[tuple[ChunkId, bytes]] | None:
        """Return the next few chunks, or None if chunk `last` is no longer stored."""

    async def trim(self, before: ChunkId) -> None:
        """Delete older chunks. Works on a full store."""

    async def lease(self, holder: str, duration_ms: int) -> LeaseResult:
        """Take or renew the right to write models. A duration of 0 gives it up."""

    async def swap_model(self, holder: str | None, parent: int, version: int, model: bytes) -> bool:
        """Store a model, if `holder` has the lease and the stored one is no newer than `parent`.

        A restore passes no holder, and needs no lease.
        """

    async def mark_published(self, version: int) -> None: ...

    async def model_state(self) -> ModelState: ...

    async def load_model(self) -> bytes | None: ...


def open_ttl_ms(settings: SessionSettings) -> int:
    """Return how long an open session outlives its last write: the timeout, and some slack."""
    return settings.timeout_ms + min(settings.timeout_ms, 5 * 60_000)


def open_rows(views: pl.DataFrame, since_ms: int) -> Ints:
    """Return the rows that can belong to a session that is still open."""
    is_view = views["kind"].to_numpy() == Kind.VIEW.value
    return np.flatnonzero(is_view & (views["time_ms"].to_numpy() >= since_ms))


def open_pages(views: pl.DataFrame, rows: Ints) -> pl.Series:
    """Return the pages of `rows` as an open session has them."""
    pages = views["page"].rechunk()[rows]
    is_reported = views["flags"].to_numpy()[rows] & Flag.REPORTED.value > 0
    if is_reported.any():
        return (pages + REPORTED_SUFFIX).zip_with(pl.Series(is_reported), pages)
    return pages
