"""Adds views to the open sessions on Redis."""

import asyncio
import random
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import orjson
import polars as pl

from visitprofiles.arrays import Ints
from visitprofiles.store import scripts
from visitprofiles.store.connection import Command, RedisConnection, script_command
from visitprofiles.store.contract import MAX_OPEN_VIEWS, open_pages, open_rows
from visitprofiles.store.schema import OPEN_SESSION_TAGS, open_session_prefix

_VIEWS_PER_SCRIPT = 200
"""Under a millisecond of Redis's time, which is what a lookup waits behind each connection.
The script takes counts as bytes, so it must be under 256."""
_VIEWS_PER_CALL = 10 * _VIEWS_PER_SCRIPT
"""A call is prepared in about a millisecond, for which it holds the interpreter lock."""
_CONCURRENT_CALLS = 2
"""Redis works on one while the next is prepared. While this process answers lookups there is only
one, which takes a quarter off their slowest times."""


class _Views(NamedTuple):
    """Sorted by hash tag, and then by visitor."""

    visitors: Ints
    times_ms: Ints
    pages: pl.Series


class OpenSessionWriter:
    def __init__(self, connection: RedisConnection, site: str, ttl_ms: int) -> None:
        self._connection = connection
        self._prefixes = [open_session_prefix(site, tag) for tag in range(OPEN_SESSION_TAGS)]
        self._ttl_ms = ttl_ms

    async def write(self, views: pl.DataFrame, now_ms: int, *, is_being_read: bool) -> None:
        since_ms = now_ms - self._ttl_ms
        calls = await asyncio.to_thread(_views_by_call, views, since_ms) if len(views) else []
        waiting = iter(calls)

        async def writer() -> None:
            for part in waiting:
                await self._connection.pipeline(*await asyncio.to_thread(self._commands, *part))

        writers = [writer() for _ in calls[: 1 if is_being_read else _CONCURRENT_CALLS]]
        for failure in filter(None, await asyncio.gather(*writers, return_exceptions=True)):
            raise failure

    def _commands(
        self, visitors: Ints, times_ms: Ints, pages: pl.Series
    ) -> tuple[str, list[Command]]:
        """Return the first key, and scripts that each keep to one hash tag."""
        views = zip(times_ms.tolist(), pages.to_list(), strict=True)
        words = ["0"] * (2 * len(visitors))  # Each member follows its score.
        words[1::2] = [f"{time_ms}{page}" for time_ms, page in views]
        firsts = _run_starts(visitors)
        counts = np.diff(firsts, append=len(visitors)).astype(np.uint8).tobytes()
        keys = [f"{self._prefixes[it % OPEN_SESSION_TAGS]}{it}" for it in visitors[firsts].tolist()]

        bounds = np.append(_run_starts(visitors % OPEN_SESSION_TAGS), len(visitors))
        key_bounds = pairwise(firsts.searchsorted(bounds).tolist())
        commands, turn = [], random.randrange(16)
        for (start, end), (first, last) in zip(pairwise(bounds.tolist()), key_bounds, strict=True):
            members = orjson.dumps(words[2 * start : 2 * end])
            arguments = members, counts[first:last], self._ttl_ms, MAX_OPEN_VIEWS, turn + start
            commands.append(script_command(scripts.ADD_OPEN_VIEWS, keys[first:last], arguments))
        return keys[0], commands


def _views_by_call(views: pl.DataFrame, since_ms: int) -> list[_Views]:
    rows = open_rows(views, since_ms)
    visitors = views["visitor"].to_numpy()[rows]
    rest, tags = np.divmod(visitors, OPEN_SESSION_TAGS)
    order = np.argsort(tags * (2**64 // OPEN_SESSION_TAGS) + rest)
    rows, visitors = rows[order], visitors[order]
    times_ms, pages = views["time_ms"].to_numpy()[rows], open_pages(views, rows)
    parts = (slice(at, at + _VIEWS_PER_CALL) for at in range(0, len(rows), _VIEWS_PER_CALL))
    return [_Views(visitors[part], times_ms[part], pages[part]) for part in parts]


def _run_starts(values: Ints) -> Ints:
    """Return where each run of equal values starts. Runs also end where a script is full."""
    is_start = np.empty(len(values), bool)
    is_start[1:] = values[1:] != values[:-1]
    is_start[::_VIEWS_PER_SCRIPT] = True
    return np.flatnonzero(is_start)
