"""Open sessions on Redis: a small sorted set for each visitor, with a time to live.

A member is its time, in a fixed width, and then its page. All scores are 0, so members sort by
time and then by page. `open_session_writer` adds to them.
"""

import asyncio
import math
import time
from collections import defaultdict

from visitprofiles.store import scripts
from visitprofiles.store.connection import RedisConnection
from visitprofiles.store.contract import MAX_OPEN_VIEWS, StoreUnavailable
from visitprofiles.store.schema import OPEN_SESSION_TAGS, TIME_DIGITS, open_session_prefix

_LOOKUP_SECONDS = 0.25
"""A page is waiting, and an answer without the session is better than a late one."""
_LATELY_SECONDS = 5
"""How long after a lookup the writer still leaves room for others."""
_TOLERATED_FAILURES = 1
_REST_SECONDS = 1.0
"""After more failures in a row than are tolerated, a shard's lookups fail at once for this long."""


class OpenSessions:
    def __init__(self, connection: RedisConnection, site: str) -> None:
        self._connection = connection
        self._prefixes = [open_session_prefix(site, tag) for tag in range(OPEN_SESSION_TAGS)]
        self._readers = defaultdict[str, _ShardReader](lambda: _ShardReader(connection))

    @property
    def is_being_read(self) -> bool:
        """Whether this process has had lookups lately, which a write should leave room for."""
        since = time.monotonic() - _LATELY_SECONDS
        return any(reader.last_read > since for reader in self._readers.values())

    async def read(self, visitor: int) -> list[tuple[int, str]]:
        key = self._key(visitor)
        members = await self._readers[self._connection.shard_of(key)].members(key)
        return [(int(view[:TIME_DIGITS]), view[TIME_DIGITS:].decode()) for view in members]

    async def remove(self, visitor: int, until_ms: int) -> int:
        keys, first_kept = [self._key(visitor)], f"{until_ms + 1:0{TIME_DIGITS}}"
        return int(await self._connection.script(scripts.REMOVE_OPEN_VIEWS, keys, [first_kept]))

    def _key(self, visitor: int) -> str:
        return f"{self._prefixes[visitor % OPEN_SESSION_TAGS]}{visitor}"


class _ShardReader:
    """Lookups that arrive together share one round trip. No lookup waits for others to come."""

    def __init__(self, connection: RedisConnection) -> None:
        self._connection = connection
        self._next: tuple[list[str], asyncio.Task[list[list[bytes]]]] | None = None
        self._failures = 0
        self._resting_until = 0.0
        self.last_read = -math.inf

    async def members(self, key: str) -> list[bytes]:
        if time.monotonic() < self._resting_until:
            raise StoreUnavailable(f"Redis at {self._connection.address} failed a moment ago")
        if self._next is None:
            keys: list[str] = []
            self._next = keys, asyncio.create_task(self._read(keys))
        keys, reading = self._next
        place = len(keys)
        keys.append(key)
        return (await asyncio.shield(reading))[place]

    async def _read(self, keys: list[str]) -> list[list[bytes]]:
        """Starts once the event loop has run all that was ready, so `keys` has grown by then."""
        self._next, self.last_read = None, time.monotonic()
        commands = [("ZRANGE", key, -MAX_OPEN_VIEWS, -1) for key in keys]
        try:
            found = await self._connection.pipeline(keys[0], commands, _LOOKUP_SECONDS)
        except StoreUnavailable:
            self._failures += 1
            if self._failures > _TOLERATED_FAILURES:
                self._resting_until = time.monotonic() + _REST_SECONDS
            raise
        self._failures = 0
        return found
