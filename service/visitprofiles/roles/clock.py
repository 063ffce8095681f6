"""Time, for loops that must stop when asked."""

import asyncio
import random
from collections.abc import Awaitable
from contextlib import suppress
from typing import TypeVar

_Result = TypeVar("_Result")


async def rest(stop: asyncio.Event, seconds: float) -> None:
    """Sleep, but wake when `stop` is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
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
    """Return a wait that doubles up to a few seconds, and differs between processes."""
    return min(0.1 * 2.0 ** min(failures, 10), 4) * random.uniform(0.5, 1)
