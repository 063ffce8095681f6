"""The loops that a process runs: those of its roles, and two that every process has."""

import asyncio
import logging
import time
from functools import partial

from visitprofiles.archive import NewerFormatError
from visitprofiles.catalogue import CatalogueReader
from visitprofiles.clock import Throttle, now_ms
from visitprofiles.roles.catalogue_loop import CatalogueLoop
from visitprofiles.roles.ingest.loop import Ingest
from visitprofiles.roles.loops import Loop, repeat, until_stopped
from visitprofiles.roles.model.loop import Modeller
from visitprofiles.roles.observability.reports import RecentLines, keep_reporting
from visitprofiles.roles.service import Service
from visitprofiles.sources import ModelTopic, SessionTopic, Source

_POLL_SECONDS = 0.5
"""How long a server may take to notice a new model."""
_CHORES_SECONDS = 2
"""Between checks of the store's identity, and trims of its oldest chunks."""
_SERVING_TIMER_SECONDS, _OTHER_TIMER_SECONDS = 0.05, 0.5
"""Short enough to catch any stall of the event loop that a lookup, or a heartbeat, would notice."""
_log = logging.getLogger(__name__)


def role_loops(
    service: Service,
    source: Source | None,
    topic: ModelTopic | None,
    sessions_topic: SessionTopic | None = None,
) -> list[Loop]:
    """Return the loops that the service's roles need. The ingest role needs a `source`."""
    loops: list[Loop] = [partial(_follow_store, service), partial(_measure_loop_delay, service)]
    recent = RecentLines()
    if source:
        ingest = Ingest(service, source)
        recent = ingest.recent
        loops.append(ingest.run)
    if service.roles != {"serve"}:
        loops.append(partial(keep_reporting, service, recent))
    if "model" in service.roles:
        loops.append(
            partial(_after_catalogue, service, Modeller(service, topic, sessions_topic).run)
        )
    if service.catalogue_status and service.settings.catalogue:
        loops.append(CatalogueLoop(service, CatalogueReader(service.settings.catalogue)).run)
    return loops


async def _after_catalogue(service: Service, loop: Loop, stop: asyncio.Event) -> None:
    """A first model without the catalogue's words would be regrouped once they came."""
    if service.catalogue_status:
        await until_stopped(stop, service.catalogue_tried.wait())
    await loop(stop)


async def _follow_store(service: Service, stop: asyncio.Event) -> None:
    """Follow the rules and the model, expire old chunks, and mark a wiped store as ours again."""
    throttle, chores = Throttle(), Throttle(_CHORES_SECONDS)

    async def step() -> None:
        if chores.allows("chores"):
            await service.store.verify()
            if service.roles != {"serve"}:
                await service.store.trim((max(now_ms() - service.settings.max_window_ms, 0), 0))
        await service.rules.follow()
        if service.roles != {"ingest"}:
            try:
                await service.load_newer_model()
            except NewerFormatError as error:
                if throttle.allows(NewerFormatError):
                    _log.error("%s The last model is still served.", error)

    await repeat("store", step, service.health, stop, _POLL_SECONDS)


async def _measure_loop_delay(service: Service, stop: asyncio.Event) -> None:
    seconds = _SERVING_TIMER_SECONDS if "serve" in service.roles else _OTHER_TIMER_SECONDS
    while not stop.is_set():
        due = time.monotonic() + seconds
        await asyncio.sleep(seconds)
        service.metrics.loop_delay_seconds.observe(max(time.monotonic() - due, 0))
