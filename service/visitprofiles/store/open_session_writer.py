"""Adds views to the open sessions on Redis."""

import asyncio
import random

import orjson
import polars as pl

from visitprofiles.store import scripts
from visitprofiles.store.connection import Command, RedisConnection, script_command
from visitprofiles.store.contract import MAX_OPEN_VIEWS, open_rows
from visitprofiles.store.schema import OPEN_SESSION_TAGS, open_session_prefix

_VIEWS_PER_CALL = 1000
"""A few milliseconds of Redis's time, which is the most that a lookup waits behind one call."""
_CONCURRENT_WRITES = 4
"""Enough to keep Redis busy, and few for a lookup to wait behind."""


class OpenSessionWriter:
    def __init__(self, connection: RedisConnection, site: str, ttl_ms: int) -> None:
        self._connection = connection
        self._prefixes = [open_session_prefix(site, tag) for tag in range(OPEN_SESSION_TAGS)]
        self._ttl_ms = ttl_ms

    async def write(self, views: pl.DataFrame, now_ms: int) -> None:
        calls = await asyncio.to_thread(self._calls, views, now_ms) if len(views) else []
        waiting = iter(calls)

        async def writer() -> None:
            for key, commands in waiting:
                await self._connection.pipeline(key, commands)

        writers = [writer() for _ in calls[:_CONCURRENT_WRITES]]
        for failure in filter(None, await asyncio.gather(*writers, return_exceptions=True)):
            raise failure

    def _calls(self, views: pl.DataFrame, now_ms: int) -> list[tuple[str, list[Command]]]:
        """Return the first key and the scripts of each call. A script keeps to one hash tag."""
        visitor, tag = pl.col("visitor"), pl.col("visitor") % OPEN_SESSION_TAGS
        rows = open_rows(views, now_ms - self._ttl_ms).select(
            visitor, tag=tag, member=pl.concat_str("time_ms", "page")
        )
        rows = rows.sort("tag", "visitor")
        prefix = pl.lit(pl.Series(self._prefixes)).gather(tag)
        rows = rows.with_columns(key=pl.concat_str(prefix, visitor).cast(pl.Binary))
        calls = []
        for part in rows.iter_slices(_VIEWS_PER_CALL):
            keys, members = part["key"].to_list(), part["member"].to_list()
            commands, start = [], 0
            for count in part["tag"].unique_counts():
                run, start = slice(start, start + count), start + count
                arguments = (
                    orjson.dumps(members[run]),
                    self._ttl_ms,
                    MAX_OPEN_VIEWS,
                    random.randrange(8),
                )
                commands.append(script_command(scripts.ADD_OPEN_VIEWS, keys[run], arguments))
            calls.append((keys[0].decode(), commands))
        return calls
