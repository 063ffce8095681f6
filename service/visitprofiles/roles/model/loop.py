"""The model loop: follow the window, and recluster it when that is due."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple, TypeVar

from visitprofiles.archive import NewerFormatError
from visitprofiles.clock import Throttle, now_ms
from visitprofiles.model import Model, train
from visitprofiles.model.backfill import PastWindow, Taught, backfilled
from visitprofiles.model.records import Records
from visitprofiles.model.renaming import renamed
from visitprofiles.model.withholding import without_unviewed
from visitprofiles.profiles.identity import IdRegistry
from visitprofiles.roles.loops import repeat, until_stopped
from visitprofiles.roles.model.backfill import Backfill
from visitprofiles.roles.model.lease import ModelLease
from visitprofiles.roles.model.publishing import Publisher
from visitprofiles.roles.model.window_cache import WindowCache
from visitprofiles.roles.observability.status import active_partitions
from visitprofiles.roles.service import Service
from visitprofiles.roles.stream.outbox import Outbox
from visitprofiles.sessions import Window
from visitprofiles.sources import ModelTopic, SessionTopic
from visitprofiles.store import Ledger, StoreUnavailable

_Result = TypeVar("_Result")

_TICK_SECONDS = 0.25
"""How soon the end of a backlog is noticed."""
_STUCK_SECONDS = 900
"""Far longer than a fit of the largest window takes, even with its kernels to compile."""
_log = logging.getLogger(__name__)


class _Fit(NamedTuple):
    model: Model
    data: bytes
    window: Window
    history: list[PastWindow]
    taught: Taught | None
    """None unless it has taken in the history that was waiting."""


class Modeller:
    def __init__(
        self,
        service: Service,
        topic: ModelTopic | None = None,
        sessions_topic: SessionTopic | None = None,
    ) -> None:
        self._service, self._settings, self._store = service, service.settings, service.store
        self.lease = ModelLease(service)
        self._publisher = Publisher(service, self.lease.holder, topic)
        self.outbox = Outbox(service, sessions_topic) if sessions_topic else None
        self._backfill = Backfill(service)
        self._erasures, self._erased_revision = service.rules.erasures, 0
        self._rereads = Throttle(service.settings.recluster_every)
        self._cache = WindowCache(
            service.settings, service.rules.current, self._erasures, self._in_thread
        )
        self._read_to: dict[int, str] | None = None
        self._due = time.monotonic() + self._settings.recluster_every
        self._started_ms = now_ms()
        self._modelled_rows = 0
        self._modelled_ledger: Ledger | None = None
        self._was_cut_short = False
        self._vanished: set[str] = set()
        """Pages that a change of rules took out of the window, until a model is without them."""
        self._was_emptied = False
        """Whether erasures took all of the window's views, and no model has been made since."""
        self._stop = asyncio.Event()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="model")
        """Always the same one: the allocator keeps for each thread the memory that it has freed."""

    async def run(self, stop: asyncio.Event) -> None:
        """A model that is under way at `stop` is abandoned: the next one repeats its work."""
        every_seconds = min(_TICK_SECONDS, self._settings.recluster_every / 4)
        self._stop = stop
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.lease.keep(stop))
            if self.outbox:
                tasks.create_task(self.outbox.run(stop))
            tasks.create_task(repeat("model", self.step, self._service.health, stop, every_seconds))
        await self.lease.release()

    async def step(self) -> None:
        if self.lease.term is None:
            self._go_on_standby()
            return
        try:
            await self._lead()
        except NewerFormatError as error:
            await self.lease.resign(error)

    async def _lead(self) -> None:
        self._service.health.heartbeat("model", _STUCK_SECONDS)
        await self._service.load_newer_model()
        await self._publisher.repair()
        await self._follow_rules()
        self._follow_erasures()
        ledger = await self._service.read_ledger()
        is_behind = ledger.cursors != self._read_to or self._cache.needs_compaction()
        if is_behind or time.monotonic() >= self._due:
            await self._read_window()
            self._read_to = ledger.cursors
        if not self._cache.rules.has_reset:
            await self._settle(ledger)
        not_after_ms = _slowest_ms(ledger)
        # Ingest reports even on a quiet site. New models without it would only hide its outage.
        if ledger == self._modelled_ledger or not self._is_due(ledger, not_after_ms):
            return
        if not await self._follow_rules():  # A change since the last look has mixed the rows.
            await self._settle(ledger)
            served = self._service.model
            await self.recluster(not_after_ms)
            if self._service.model is not served:
                self._modelled_ledger, self._vanished, self._was_emptied = ledger, set(), False
            await self._publisher.repair()

    async def _follow_rules(self) -> bool:
        """Return whether they have changed, which empties the cache."""
        rules = self._service.rules
        await rules.follow()
        if has_changed := self._cache.rules != rules.current:
            self._settings = rules.settings
            self._cache = WindowCache(
                rules.settings, rules.current, self._erasures, self._in_thread
            )
            self._forget_window()
        return has_changed

    def _follow_erasures(self) -> None:
        """Read the window afresh, which finds erased rows and rewrites the store without them.

        Erasures that come close together share one reading. A rewrite that failed is tried again.
        """
        cache = self._cache
        has_failed = cache.erased_rows and cache.is_settled and not cache.needs_compaction()
        is_new = self._erased_revision != self._erasures.revision
        if (is_new or has_failed) and self._rereads.allows("erasures"):
            self._erased_revision = self._erasures.revision
            self._forget_window()

    async def _settle(self, ledger: Ledger) -> None:
        """For when ingest has caught up, or reads nothing again. Kafka lacks any earlier lines."""
        if not self._cache.is_settled:
            rules = self._cache.rules
            reread_ms = min(ledger.starts.values(), default=None) if rules.has_reset else None
            rename = self._service.rules.changes_since(rules.previous, rules.text).rename
            self._vanished = await self._in_thread(self._cache.settle, rename, reread_ms)

    async def _read_window(self) -> None:
        known = self._cache.damaged_chunks
        await self._cache.read_new(self._store, now_ms())
        self._backfill.note_arrivals(self._cache)
        self._was_emptied |= bool(self._cache.erased_rows) and not len(self._cache)
        if skipped := self._cache.damaged_chunks - known:
            self._service.health.damaged("chunk", "Models will lack its views.", skipped)
        if self._cache.needs_compaction():
            await self._cache.compact(self._store)
            await self._cache.read_new(self._store, now_ms())
            self._backfill.note_arrivals(self._cache)

    async def recluster(self, not_after_ms: int | None = None) -> None:
        """A failure leaves the last model serving, and waits for the next turn."""
        started, term, parent = time.monotonic(), self.lease.term, self._service.model
        self._due = started + self._settings.recluster_every
        self._was_cut_short = not_after_ms is not None
        try:
            fit = await until_stopped(self._stop, self._make_model(parent, not_after_ms))
        except StoreUnavailable:
            raise
        except Exception:
            self._service.metrics.reclustering_failures.inc()
            _log.exception("Reclustering failed. The last model is still served.")
            self._backfill.give_up()
            await self._trim()
            return
        finally:
            self._modelled_rows = len(self._cache)
        if fit is None or self.lease.term != term:
            return
        is_passing = not_after_ms is not None or (self._backfill.is_waiting and not fit.taught)
        is_stale = is_passing and fit.model.end_ms < now_ms() - self._settings.window_ms
        if await self._publisher.store(fit.model, fit.data, parent, is_news=not is_stale):
            seconds = time.monotonic() - started
            self._report(fit.model, seconds)
            # Waiting history goes first, since it has the sessions that the window cuts short.
            if self.outbox and (fit.taught or not self._backfill.is_waiting):
                await self.outbox.add(fit.model, fit.history, fit.window, not_after_ms or now_ms())
            if fit.taught:
                self._backfill.finish(fit.taught, fit.model, seconds)
                await self._trim()

    def _is_due(self, ledger: Ledger, not_after_ms: int | None) -> bool:
        """It comes early when the window doubles, a backlog or history is in, or rules change."""
        model, is_time = self._service.model, time.monotonic() >= self._due
        is_read = bool(active_partitions(ledger, now_ms()))
        if not self._cache.is_settled:
            return is_read and (not_after_ms is None or not_after_ms >= self._cache.rules.epoch_ms)
        if not len(self._cache):
            return is_time and is_read and not_after_ms is None and self._is_outdated(model)
        if not_after_ms is None:
            has_doubled = len(self._cache) >= 2 * self._modelled_rows
            return is_time or self._was_cut_short or has_doubled or self._backfill.is_ready()
        # While a lost window is rebuilt, the last model is better than one of the past.
        return is_time and (model is None or not_after_ms >= model.end_ms)

    def _is_outdated(self, model: Model | None) -> bool:
        """Return whether `model` must be replaced, even by one of an empty window."""
        if model is None:
            return False
        return self._was_emptied or model.rules not in (None, self._cache.rules.text)

    async def _make_model(self, parent: Model | None, not_after_ms: int | None) -> _Fit | None:
        """The store is trimmed first, so that it does not grow while fits keep failing."""
        window = await self._in_thread(self._cache.window, not_after_ms)
        if window.start_ms is None and not self._is_outdated(parent):
            return None
        await self._in_thread(self._backfill.note_window, window, self._cache)
        await self._trim()
        registry = None if parent else await self._publisher.published_ids()
        is_backfill = self._backfill.is_ready(is_behind=not_after_ms is not None)
        return await self._in_thread(self._fit, window, parent, registry, is_backfill)

    def _fit(
        self, window: Window, parent: Model | None, registry: IdRegistry | None, is_backfill: bool
    ) -> _Fit:
        rules, vanished = self._cache.rules.text, self._vanished
        if parent and (parent.rules != rules or vanished):
            rename = self._service.rules.changes_since(parent.rules, rules).rename
            parent = renamed(parent, lambda it: None if rename(it) in vanished else rename(it))
        if parent and self._erasures:
            parent = without_unviewed(parent, window.sessions.urls)
        history, taught = [], None
        if parent and is_backfill:
            history = self._backfill.cut(window, self._cache)
            parent, taught = backfilled(parent, history, window, self._settings)
        model = train(
            window,
            parent,
            self._settings,
            now_ms=now_ms(),
            registry=registry,
            catalogue=self._service.catalogue,
        )
        # Until there is a model, lookups hold out the share of their own settings.
        before, start_ms = (parent.records, now_ms()) if parent else (Records(), self._started_ms)
        records, profiles = before.advanced(window, model.profiles, self._settings, start_ms)
        if self.outbox and self.outbox.progress:
            records = replace(records, sent=self.outbox.progress)
        model = replace(model, profiles=profiles, rules=rules, records=records)
        return _Fit(model, model.to_bytes(), window, history, taught)

    async def _trim(self) -> None:
        """Drop what is before the window, unless it has yet to be learned or sent."""
        if (start_ms := self._cache.start_ms) is None:
            return
        wanted = [start_ms, self._backfill.since_ms, self.outbox.oldest_ms if self.outbox else None]
        oldest_ms = min(ms for ms in wanted if ms is not None)
        if oldest_chunk := await self._in_thread(self._cache.forget_before, oldest_ms):
            await self._store.trim(oldest_chunk)
        self._modelled_rows = min(self._modelled_rows, len(self._cache))

    async def _in_thread(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    def _go_on_standby(self) -> None:
        if self._read_to is not None:
            self._forget_window()
            self._backfill = Backfill(self._service)
        self._publisher.stand_down()
        if self.outbox:
            self.outbox.stand_down()

    def _forget_window(self) -> None:
        self._cache.clear()
        self._read_to, self._modelled_rows, self._modelled_ledger = None, 0, None

    def _report(self, model: Model, seconds: float) -> None:
        self._service.metrics.reclustering_seconds.observe(seconds)
        message = model.message
        facts = {
            "version": message.version,
            "sessions": message.window.sessions,
            "profiles": len(message.profiles),
            "verdict": message.validity.verdict,
            "seconds": round(seconds, 2),
        }
        _log.info("New model.", extra=facts)


def _slowest_ms(ledger: Ledger) -> int | None:
    """Return how far the slowest partition with a backlog has got, if there is one."""
    states = active_partitions(ledger, now_ms())
    return min((state.reached_ms for state in states if state.behind), default=None)
