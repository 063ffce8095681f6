"""Hands out log lines at the pace at which they were written, or faster."""

import asyncio
import time
from collections.abc import AsyncIterator

import numpy as np
import polars as pl

from visitprofiles.arrays import Ints
from visitprofiles.logs import LogParser

_SHORTEST_WAIT_SECONDS = 0.02


class Pacer:
    """Its clock starts at the first page view. Other lines go with the next view."""

    def __init__(self, parser: LogParser, speed: float) -> None:
        self._parser, self._speed = parser, speed
        self._origin: tuple[float, int] | None = None

    async def pace(self, lines: list[bytes]) -> AsyncIterator[list[bytes]]:
        judged = self._parser.judge(self._parser.scanner.scan(lines or [b""]), now_ms=2**62)
        times_ms, sent = steady_times(judged.parsed.views), 0
        if len(times_ms):
            self._origin = self._origin or (time.monotonic(), int(times_ms[0]))
            started, first_ms = self._origin
            due = started + (times_ms - first_ms) / 1000 / self._speed
            while (ready := int(np.searchsorted(due, time.monotonic(), "right"))) < len(due):
                stop = int(judged.lines.owners[judged.rows[ready - 1]]) + 1 if ready else 0
                yield lines[sent:stop]
                sent = stop
                await asyncio.sleep(max(due[ready] - time.monotonic(), _SHORTEST_WAIT_SECONDS))
        yield lines[sent:]


def steady_times(views: pl.DataFrame) -> Ints:
    """Return the views' times, never falling, and without a stray one that would stall a replay."""
    time_ms = pl.col("time_ms")
    middle = time_ms.rolling_median(3, center=True).cast(pl.Int64).fill_null(time_ms)
    return views.select(middle.cum_max()).to_series().to_numpy()
