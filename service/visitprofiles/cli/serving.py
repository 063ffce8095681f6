"""Wires a process together: its store, source, topic and ports, and how it stops."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, suppress
from typing import NoReturn

import uvloop

from visitprofiles import web
from visitprofiles.cli.logging import start_logging
from visitprofiles.errors import UserError
from visitprofiles.roles import Service, role_loops, run_loops
from visitprofiles.settings import Settings
from visitprofiles.sources import Items, LineSource, ModelTopic, Source
from visitprofiles.store import StoreUnavailable

_CLOSING_SECONDS = 4
_log = logging.getLogger("visitprofiles")


def run_service(
    settings: Settings,
    lines: AsyncIterator[Items] | None = None,
    on_start: Callable[[str], None] | None = None,
) -> NoReturn:
    """Run until a signal, ingesting `lines` or else Kafka. `on_start` is given the URL."""
    start_logging(settings)
    listeners = web.listen(settings)
    uvloop.new_event_loop().run_until_complete(_run(settings, lines, listeners, on_start))
    # All is stored. An ordinary exit would wait for the thread of an abandoned reclustering.
    logging.shutdown()
    sys.stdout.flush()
    os._exit(0)


async def _run(
    settings: Settings,
    lines: AsyncIterator[Items] | None,
    listeners: web.Listeners,
    on_start: Callable[[str], None] | None,
) -> None:
    cleanup, stop = AsyncExitStack(), asyncio.Event()
    try:
        service = await _open_service(settings, cleanup)
        source = LineSource(lines) if lines else await _open_kafka(settings, cleanup)
        loops = role_loops(service, source, await _open_profiles_topic(settings))
        loops.append(lambda stop: web.serve(service, settings, stop, listeners))
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        _tune_interpreter()
        facts = {"url": listeners.url, "roles": sorted(service.roles), "site": settings.site}
        on_start(listeners.url) if on_start else _log.info("Started.", extra=facts)
        await run_loops(loops, stop)
    finally:
        with suppress(TimeoutError):
            await asyncio.wait_for(cleanup.aclose(), _CLOSING_SECONDS)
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
        raise UserError(f"{error}. It must be Redis 7 or later, and let this user in.") from None
    return service


async def _open_kafka(settings: Settings, cleanup: AsyncExitStack) -> Source | None:
    if "ingest" not in settings.role:
        return None
    from visitprofiles.sources.kafka import KafkaSource

    source = await KafkaSource.open(settings)
    cleanup.push_async_callback(source.close)
    return source


async def _open_profiles_topic(settings: Settings) -> ModelTopic | None:
    if not ("model" in settings.role and settings.kafka and settings.publish):
        return None
    from visitprofiles.sources.kafka import ProfilesTopic

    topic = ProfilesTopic(settings)
    await topic.check()
    return topic


def _tune_interpreter() -> None:
    """Batches make many short-lived objects, and lookups must not wait long for a busy thread."""
    gc.freeze()
    gc.set_threshold(200_000)
    sys.setswitchinterval(0.001)
