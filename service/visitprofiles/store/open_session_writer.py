"""Adds views to the open sessions on Redis."""

import asyncio
import random
from itertools import pairwise

import numpy as np
import orjson
import polars as pl

from visitprofiles.arrays import Ints
from visitprofiles.store import scripts
from visitprofiles.store.connection import Command, RedisConnection, script_command
from visitprofiles.store.contract import MAX_OPEN_VIEWS, open_pages, open_rows
from visitprofiles.store.schema import OPEN_SESSION_TAGS, open_session_prefix

_VIEWS_PER_SCRIPT = 200
"""Under a millisecond of Redis's time, which is what a lookup waits behind each connection."""
_VIEWS_PER_CALL = 10 * _VIEWS_PER_SCRIPT
"""The client packs a call on the event loop, in about a millisecond."""
_CONCURRENT_CALLS = 2
"""Redis works on one while the next is packed."""


class OpenSessionWriter:
    def __init__(self, connection: RedisConnection, site: str, ttl_ms: int) -> None:
        self._connection = connection
        self._prefixes = pl.Series(
            open_session_prefix(site, tag) for tag in range(OPEN_SESSION_TAGS)
        )
        self._ttl_ms = ttl_ms

    async def write(self, views: pl.DataFrame, now_ms: int) -> None:
        since_ms = now_ms - self._ttl_ms
        calls = await asyncio.to_thread(self._calls, views, since_ms) if len(views) else []
        waiting = iter(calls)

        async def writer() -> None:
            for key, commands in waiting:
                await self._connection.pipeline(key, commands)

        writers = [writer() for _ in calls[:_CONCURRENT_CALLS]]
        for failure in filter(None, await asyncio.gather(*writers, return_exceptions=True)):
            raise failure

    def _calls(self, views: pl.DataFrame, since_ms: int) -> list[tuple[str, list[Command]]]:
        """Return the first key and the scripts of each call. A script keeps to one hash tag."""
        rows = open_rows(views, since_ms)
        visitors = views["visitor"].to_numpy()[rows]
        rest, tags = np.divmod(visitors, OPEN_SESSION_TAGS)
        order = np.argsort(tags * (2**64 // OPEN_SESSION_TAGS) + rest)
        rows, visitors, tags = rows[order], visitors[order], tags[order]

        words = ["0"] * (2 * len(rows))
        times = views["time_ms"].gather(rows).cast(pl.String)
        words[1::2] = (times + open_pages(views, rows)).to_list()
        firsts = _run_starts(visitors)
        counts = np.diff(firsts, append=len(rows)).astype(np.uint8).tobytes()
        names = self._prefixes.gather(tags[firsts]) + pl.Series(visitors[firsts]).cast(pl.String)
        keys = names.cast(pl.Binary).to_list()

        calls: list[tuple[str, list[Command]]] = []
        bounds, turn = np.append(_run_starts(tags), len(rows)), random.randrange(16)
        key_bounds = firsts.searchsorted(bounds).tolist()
        for (start, end), own in zip(pairwise(bounds.tolist()), pairwise(key_bounds), strict=True):
            if start % _VIEWS_PER_CALL == 0:
                calls.append((keys[own[0]].decode(), []))
            members = orjson.dumps(words[2 * start : 2 * end])
            arguments = members, counts[slice(*own)], self._ttl_ms, MAX_OPEN_VIEWS, turn + start
            calls[-1][1].append(
                script_command(scripts.ADD_OPEN_VIEWS, keys[slice(*own)], arguments)
            )
        return calls


def _run_starts(values: Ints) -> Ints:
    """Return where each run of equal values starts. Runs also end where a script is full."""
    is_start = np.empty(len(values), bool)
    is_start[1:] = values[1:] != values[:-1]
    is_start[::_VIEWS_PER_SCRIPT] = True
    return np.flatnonzero(is_start)
