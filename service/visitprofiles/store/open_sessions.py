"""Open sessions on Redis: a small sorted set for each visitor, with a time to live.

A member is its time, in a fixed width, and then its page. All scores are 0, so members sort by
time and then by page.
"""

import asyncio

import polars as pl

from visitprofiles.store import scripts
from visitprofiles.store.connection import Connection
from visitprofiles.store.contract import MAX_OPEN_VIEWS, open_rows
from visitprofiles.store.reader import SharedReader

_TAGS = 64
"""Visitors share this many hash tags, so that one script can write many of them in a cluster."""
_TIME_DIGITS = 13
_VIEWS_PER_SCRIPT = 1000


class OpenSessions:
    def __init__(self, connection: Connection, site: str, ttl_ms: int) -> None:
        self._connection = connection
        self._prefix = f"visitprofiles:{{{site}:"
        self._ttl_ms = ttl_ms
        self._readers = [
            SharedReader(connection) for _ in range(_TAGS if connection.is_cluster else 1)
        ]

    async def write(self, views: pl.DataFrame, now_ms: int) -> None:
        groups = await asyncio.to_thread(self._groups, views, now_ms) if len(views) else []
        for outcome in await asyncio.gather(*map(self._write, groups), return_exceptions=True):
            if outcome:
                raise outcome

    async def read(self, visitor: int) -> list[tuple[int, str]]:
        tag = visitor % _TAGS
        key = f"{self._prefix}{tag}}}:{visitor}"
        members = await self._readers[tag % len(self._readers)].members(key)
        return [(int(view[:_TIME_DIGITS]), view[_TIME_DIGITS:].decode()) for view in members]

    def _groups(self, views: pl.DataFrame, now_ms: int) -> list[pl.DataFrame]:
        """Return keys and members, in groups whose keys one script may touch."""
        visitor, tag = pl.col("visitor"), pl.col("visitor") % _TAGS
        rows = open_rows(views, now_ms - self._ttl_ms).sort("visitor")
        rows = rows.select(
            key=pl.concat_str(pl.lit(self._prefix), tag, pl.lit("}:"), visitor).cast(pl.Binary),
            member=pl.concat_str("time_ms", "page").cast(pl.Binary),
            tag=tag,
        )
        return rows.partition_by("tag") if self._connection.is_cluster else [rows]

    async def _write(self, group: pl.DataFrame) -> None:
        for part in group.iter_slices(_VIEWS_PER_SCRIPT):
            arguments = [*part["member"].to_list(), self._ttl_ms, MAX_OPEN_VIEWS]
            await self._connection.script(scripts.REMEMBER, part["key"].to_list(), arguments)
