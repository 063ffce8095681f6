"""Wires a process together: its store, source, topic and ports, and how it stops."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import NoReturn

import uvloop

from visitprofiles import web
from visitprofiles.cli.backup_files import StateFolder
from visitprofiles.cli.logging import start_logging
from visitprofiles.cli.lookup_priority import prefer_lookups
from visitprofiles.errors import UserError
from visitprofiles.roles import Service, role_loops, run_loops
from visitprofiles.settings import Settings
from visitprofiles.sources import Items, LineSource, ModelTopic, SessionTopic, Source
from visitprofiles.store import StoreUnavailable

_EXIT_SECONDS = 7
"""Under the 10 s after which Docker kills a process that it has asked to stop."""
_log = logging.getLogger("visitprofiles")


def run_service(
    settings: Settings,
    lines: AsyncIterator[Items] | None = None,
    on_start: Callable[[str], None] | None = None,
    on_stop: Callable[[], None] | None = None,
    service: Service | None = None,
    state: StateFolder | None = None,
) -> NoReturn:
    """Run until a signal, ingesting `lines` or else Kafka. `on_start` is given the URL.

    A caller whose lines depend on the service makes that itself.
    """
    start_logging(settings)
    try:
        running = _run(settings, lines, web.listen(settings), on_start, service, state)
        uvloop.new_event_loop().run_until_complete(running)
    finally:
        if on_stop:
            on_stop()
    _exit()


def _exit() -> NoReturn:
    """An ordinary exit would wait for the thread of an abandoned reclustering."""
    logging.shutdown()
    sys.stdout.flush()
    os._exit(0)


def _stop_on_signals(stop: asyncio.Event) -> None:
    """Whatever is not stored by the deadline, the next process reads again."""

    def on_signal() -> None:
        stop.set()
        asyncio.get_running_loop().call_later(_EXIT_SECONDS, _exit)

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, on_signal)


async def _run(
    settings: Settings,
    lines: AsyncIterator[Items] | None,
    listeners: web.Listeners,
    on_start: Callable[[str], None] | None,
    service: Service | None,
    state: StateFolder | None,
) -> None:
    stop = asyncio.Event()
    async with AsyncExitStack() as cleanup:
        # Kafka comes first, so that Redis never records a mistyped topic as the site's.
        source = LineSource(lines) if lines else await _open_kafka(settings, cleanup)
        service = service or await _open_service(settings, cleanup)
        topics = await _open_profiles_topic(settings), await _open_sessions_topic(settings)
        loops = role_loops(service, source, *topics)
        loops.append(lambda stop: web.serve(service, settings, stop, listeners))
        loops.append(partial(prefer_lookups, service))
        if state:
            await state.resume(service)
            loops.append(partial(state.keep, service))
        _stop_on_signals(stop)
        gc.freeze()  # Lookups must not wait while a full collection visits every module.
        facts = {"url": listeners.url, "roles": sorted(service.roles), "site": settings.site}
        if on_start:
            on_start(listeners.url)
        else:
            _log.info("Started.", extra=facts)
        await run_loops(loops, stop)
    _log.info("Stopped.")


async def _open_service(settings: Settings, cleanup: AsyncExitStack) -> Service:
    if not settings.redis:
        return Service(settings)
    from visitprofiles.store.redis import RedisStore

    service = Service(settings, await RedisStore.connect(settings))
    cleanup.push_async_callback(service.store.close)
    try:
        await service.store.verify()
        if service.roles != {"ingest"}:
            await service.load_newer_model()
    except StoreUnavailable as error:
        raise UserError(
            f"{error}. Check that this user has the permissions that it needs."
        ) from None
    return service


async def _open_kafka(settings: Settings, cleanup: AsyncExitStack) -> Source | None:
    if "ingest" not in settings.role:
        return None
    from visitprofiles.sources.kafka import KafkaSource

    source = await KafkaSource.open(settings)
    cleanup.push_async_callback(source.close)
    return source


async def _open_profiles_topic(settings: Settings) -> ModelTopic | None:
    if "model" not in settings.role or not settings.publish:
        return None
    if not settings.kafka:
        if settings.redis:
            _log.info("Without --kafka, models go to Redis alone.")
        return None
    from visitprofiles.sources.kafka import ProfilesTopic

    topic = ProfilesTopic(settings)
    await topic.check()
    return topic


async def _open_sessions_topic(settings: Settings) -> SessionTopic | None:
    if "model" not in settings.role or not settings.sessions_topic:
        return None
    if not settings.kafka:
        raise UserError("--sessions-topic needs --kafka.")
    if not settings.visitor_key:
        raise UserError(
            "--sessions-topic needs --visitor-key, or its hashes could be traced to addresses."
        )
    from visitprofiles.sources.kafka import SessionsTopic

    topic = SessionsTopic(settings)
    await topic.check()
    return topic
