"""Queues each model's finished sessions, and sends them in a loop of its own.

1. A model is stored. 2. Its news is queued. 3. The broker acknowledges it. 4. The next model
stores that progress. Until step 3 the store keeps the sessions' views, even those that leave the
window, so after a crash at any step the next modeller sends whatever is in doubt.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from visitprofiles.arrays import Bools
from visitprofiles.clock import Throttle
from visitprofiles.model import Model
from visitprofiles.model.backfill import PastWindow
from visitprofiles.roles.loops import STUCK_SECONDS, repeat
from visitprofiles.roles.service import Service
from visitprofiles.roles.stream.messages import message_table, records_of
from visitprofiles.roles.stream.tracking import SessionTracker
from visitprofiles.sessions import Window
from visitprofiles.sessions.goals import Conversions
from visitprofiles.sessions.sent import SentSessions
from visitprofiles.sources import SessionTopic

_LOOP = "sessions"
_TICK_SECONDS = 0.1
_PIECE_SESSIONS = 10_000
"""Sent, and after a failure sent again, together: a few megabytes."""
_TABLE_SESSIONS = 5 * _PIECE_SESSIONS
"""Messages are made for so many at a time, since that takes three times the memory that they do."""
_GRACE_MS = 60_000
"""A session has finished this long after its timeout, so that few are sent again for late lines."""
_FULL_WINDOWS = 2
"""In an outage, the queue holds the sessions of this many times `max_window_views`."""
_log = logging.getLogger(__name__)


class _Piece(NamedTuple):
    table: pl.DataFrame
    views: int
    start_ms: int
    progress: SentSessions | None = None
    """What has been sent once this has."""


class Outbox:
    """For the holder of the lease."""

    def __init__(self, service: Service, topic: SessionTopic) -> None:
        self._service, self._topic, self._throttle = service, topic, Throttle()
        self._name = service.settings.sessions_topic or ""
        self._pieces: deque[_Piece] = deque()
        self._tracker: SessionTracker | None = None
        self._is_failing = False
        self.progress: SentSessions | None = None
        """What the broker has acknowledged, if this process has taken over."""
        self.oldest_ms: int | None = None
        """The earliest start of a session that was queued, until the queue is empty.

        Trimming part of the way would compact the store, and the rest would pass for new history.
        """

    async def add(
        self, model: Model, history: Sequence[PastWindow], window: Window, present_ms: int
    ) -> None:
        """Queue what is new in `history`, and in `window` has finished by `present_ms`."""
        if window.start_ms is None:
            return
        if self._tracker is None:
            stored = model.records.sent
            self.progress = stored if stored.topic == self._name else SentSessions(self._name)
            self._tracker = SessionTracker(self.progress, self._service.settings)
        timeout_ms = self._service.settings.timeout_ms
        has_finished = window.sessions.ends_ms < present_ms - timeout_ms - min(
            timeout_ms, _GRACE_MS
        )
        # The tracker takes its news for queued, so after an error a new one starts from the store.
        tracker, self._tracker = self._tracker, None
        pieces = []
        for each, among in [*history, (window, has_finished)]:
            pieces += await asyncio.to_thread(self._pieces_of, tracker, each, among, model)
        await asyncio.to_thread(tracker.move_to, window)
        self._tracker = tracker
        self._pieces += pieces
        starts_ms = [self.oldest_ms, *(piece.start_ms for piece in pieces)]
        self.oldest_ms = min((ms for ms in starts_ms if ms is not None), default=None)
        if self._pieces:
            self._pieces[-1] = self._pieces[-1]._replace(progress=tracker.sent)
        else:
            self.progress = tracker.sent
        self._drop_overflow()
        self._measure()

    async def run(self, stop: asyncio.Event) -> None:
        await repeat(_LOOP, self.send, self._service.health, stop, _TICK_SECONDS)

    async def send(self) -> None:
        """Empty the queue. Raises `KafkaUnavailable`."""
        service = self._service
        while self._pieces:
            service.health.heartbeat(_LOOP, STUCK_SECONDS)
            table, rules = self._pieces[0].table, service.rules
            await rules.erasures.follow()
            kept = await asyncio.to_thread(rules.erasures.without, table, rules.current.epoch_ms)
            try:
                await self._topic.send(await asyncio.to_thread(records_of, kept))
            except Exception:
                self._is_failing = True
                raise
            self._is_failing = False
            service.health.up("kafka", _LOOP)
            service.metrics.sent_sessions.inc(len(kept))
            if self._pieces and self._pieces[0].table is table:
                self.progress = self._pieces.popleft().progress or self.progress
                self._measure()
        self.oldest_ms = None

    def stand_down(self) -> None:
        """The next holder of the lease sends what was waiting."""
        self._pieces.clear()
        self._tracker, self.progress, self.oldest_ms, self._is_failing = None, None, None, False
        self._service.metrics.unsent_sessions.clear()
        self._service.health.forget("kafka", _LOOP)

    def _pieces_of(
        self, tracker: SessionTracker, window: Window, among: Bools, model: Model
    ) -> list[_Piece]:
        settings, sessions = self._service.rules.settings, window.sessions
        reached = Conversions.of(sessions, window.goal_hits, settings.timeout_ms).reached
        views, start_ms = pl.col("message").struct["views"].sum(), pl.col("time_ms").min()
        pieces = []
        for news in tracker.news(window, among, reached).iter_slices(_TABLE_SESSIONS):
            table = message_table(window, news, reached, model, settings)
            parts = table.iter_slices(_PIECE_SESSIONS)
            pieces += [_Piece(part, *part.select(views, start_ms).row(0)) for part in parts]
        return pieces

    def _drop_overflow(self) -> None:
        room, lost = _FULL_WINDOWS * self._service.settings.max_window_views, 0
        views = sum(piece.views for piece in self._pieces)
        while self._is_failing and views > room and len(self._pieces) > 1:
            piece = self._pieces.popleft()
            views, lost = views - piece.views, lost + len(piece.table)
            self.oldest_ms = min(it.start_ms for it in self._pieces)
        self._service.metrics.lost_sessions.inc(lost)
        if lost and self._throttle.allows("lost"):
            _log.error(
                "The sessions topic has been out of reach for so long that the oldest unsent "
                "sessions are being dropped.",
                extra={"sessions": lost},
            )

    def _measure(self) -> None:
        waiting = sum(len(piece.table) for piece in self._pieces)
        self._service.metrics.unsent_sessions.labels(self._name).set(waiting)
