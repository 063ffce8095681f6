"""Asynchronous loops that retry through outages and errors, and stop when asked."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

from visitprofiles.clock import Throttle
from visitprofiles.errors import UserError
from visitprofiles.roles.observability.health import Health
from visitprofiles.sources import KafkaUnavailable
from visitprofiles.store import StoreUnavailable

Loop: TypeAlias = Callable[[asyncio.Event], Coroutine[Any, Any, None]]
_Result = TypeVar("_Result")

STUCK_SECONDS = 120
"""Longer than all the deadlines in one step of a loop together."""
_FIRST_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.1, 4
"""The longest wait, with one call's deadline, bounds the time to resume after an outage."""
_RECOVERED_SECONDS = 30
"""A step that ran this long before it failed was working, so the backoff starts again."""
_DRAIN_SECONDS = 3
"""Time to store what was read. It leaves room to close within the 10 s that Docker allows."""
_log = logging.getLogger(__name__)


async def run_loops(loops: Iterable[Loop], stop: asyncio.Event) -> None:
    """Run until `stop`, and then for a few seconds at most. One loop's error ends them all."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(loop(stop)) for loop in loops]
            await stop.wait()
            _, late = await asyncio.wait(tasks, timeout=_DRAIN_SECONDS)
            for task in late:
                task.cancel()
    except ExceptionGroup as errors:
        raise _first_cause(errors) from None


async def repeat(
    loop: str,
    step: Callable[[], Awaitable[None]],
    health: Health,
    stop: asyncio.Event,
    every_seconds: float,
) -> None:
    """Run `step` until `stop`, backing off while it fails. Only a `UserError` escapes."""
    failures, throttle = 0, Throttle()
    while not stop.is_set():
        health.heartbeat(loop, STUCK_SECONDS)
        started = time.monotonic()
        try:
            # In a task of its own, as a task group that fails can leave its task marked as
            # cancelled. Before Python 3.11.3, that task's next timeout would then end the loop.
            await asyncio.ensure_future(step())
        except Exception as error:
            _report(_first_cause(error), loop, health, throttle)
            failures = 1 if time.monotonic() - started > _RECOVERED_SECONDS else failures + 1
        else:
            health.up("store", loop)
            health.recovered(loop)
            failures = 0
        with suppress(TimeoutError):
            async with asyncio.timeout(backoff_seconds(failures) if failures else every_seconds):
                await stop.wait()


async def until_stopped(stop: asyncio.Event, work: Awaitable[_Result]) -> _Result | None:
    """Return the result of `work`, or cancel it and return None when `stop` is set first."""
    working, stopping = asyncio.ensure_future(work), asyncio.ensure_future(stop.wait())
    try:
        await asyncio.wait([working, stopping], return_when=asyncio.FIRST_COMPLETED)
        return working.result() if working.done() else None
    finally:
        working.cancel()
        stopping.cancel()


def backoff_seconds(failures: int) -> float:
    """Return a wait that doubles with each failure, with jitter so that processes differ."""
    doubled = _FIRST_BACKOFF_SECONDS * 2.0 ** min(failures, 10)
    return min(doubled, _MAX_BACKOFF_SECONDS) * random.uniform(0.5, 1)


def _first_cause(error: Exception) -> Exception:
    """Return the error that broke up a task group."""
    return _first_cause(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


def _report(error: Exception, loop: str, health: Health, throttle: Throttle) -> None:
    if isinstance(error, UserError):
        raise error
    if isinstance(error, StoreUnavailable | KafkaUnavailable):
        health.down("store" if isinstance(error, StoreUnavailable) else "kafka", loop, error)
        health.recovered(loop)  # A restart would not help now.
        return
    health.erred(loop, STUCK_SECONDS)
    if throttle.allows(type(error).__name__):
        _log.error("A step failed. Trying again.", exc_info=error, extra={"loop": loop})
