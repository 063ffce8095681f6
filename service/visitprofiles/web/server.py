"""Runs uvicorn on the service's own event loop."""

import asyncio
import contextlib
import socket
from collections.abc import Iterator

import uvicorn
from starlette.types import ASGIApp

from visitprofiles.roles import Service
from visitprofiles.settings import Settings
from visitprofiles.web.app import create_app, create_metrics_app
from visitprofiles.web.listeners import Listeners, listen
from visitprofiles.web.protocol import CappedProtocol

_DRAIN_SECONDS = 3
_KEEP_ALIVE_SECONDS = 75
"""Longer than proxies keep an idle connection, so that they are the ones to close it."""


async def serve(
    service: Service, settings: Settings, stop: asyncio.Event, listeners: Listeners | None = None
) -> None:
    """Answer requests until `stop` is set, and finish those under way."""
    listeners = listeners or listen(settings)
    async with asyncio.TaskGroup() as group:
        group.create_task(serve_app(create_app(service, settings), listeners.api, stop))
        if listeners.metrics:
            group.create_task(serve_app(create_metrics_app(service), listeners.metrics, stop))


async def serve_app(app: ASGIApp, listener: socket.socket, stop: asyncio.Event) -> None:
    config = uvicorn.Config(
        app,
        http=CappedProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,  # Queries hold visitors' addresses.
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    await _Server(config, stop).serve([listener])


class _Server(uvicorn.Server):
    """Stops on an event, and leaves signals to the caller."""

    def __init__(self, config: uvicorn.Config, stop: asyncio.Event) -> None:
        super().__init__(config)
        self._stop = stop

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._stop.is_set()
