"""Time, for loops that must stop when asked."""

import asyncio
import random
import time
from contextlib import suppress


def now_ms() -> int:
    return time.time_ns() // 1_000_000


async def rest(stop: asyncio.Event, seconds: float) -> None:
    """Sleep, but wake when `stop` is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await stop.wait()


def backoff_seconds(failures: int) -> float:
    """Return a wait that doubles up to a few seconds, and differs between processes."""
    return min(0.1 * 2.0 ** min(failures, 10), 4) * random.uniform(0.5, 1)
