"""A connection to Redis on which every call has a deadline, and which follows a failover."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any, Self, TypeAlias

import hiredis
from redis.asyncio import RedisCluster
from redis.exceptions import OutOfMemoryError

from visitprofiles.errors import UserError
from visitprofiles.settings import ServiceSettings
from visitprofiles.store.contract import StoreUnavailable
from visitprofiles.store.discovery import FAILURES, Discovery, node_names

Command: TypeAlias = tuple[Any, ...]

_DEADLINE_SECONDS = 5.0
"""Time enough to send the largest model, and a third of what ingest may take to resume."""
_SEARCH_SECONDS = 3.0
_SEARCH_PAUSE_SECONDS = 0.5
"""With `_SEARCH_SECONDS`, this bounds the time from a failover's end to finding the primary."""
_CALLS_PER_SHARD = 32
"""Calls past this wait, since the client's pool would raise. A frozen shard uses up its own."""


def script_command(source: str, keys: Sequence[Any], arguments: Sequence[Any] = ()) -> Command:
    """EVAL compiles a script once, as EVALSHA does, and needs no SCRIPT LOAD.

    That command takes a further permission, and in a cluster it waits for every primary.
    """
    return ("EVAL", source, len(keys), *keys, *arguments)


class RedisConnection:
    """Turns every failure into `StoreUnavailable`. It never retries: its callers decide that.

    A failure starts a search for the primaries in the background, and later calls use its result.
    The client alone would keep its connections to a primary that was demoted or is frozen.
    """

    def __init__(self, discovery: Discovery, client: Any) -> None:
        self._discovery, self._client = discovery, client
        self.address = discovery.address
        self._turns = defaultdict[str, asyncio.Semaphore](
            lambda: asyncio.Semaphore(_CALLS_PER_SHARD)
        )
        self._search: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    @classmethod
    async def open(cls, settings: ServiceSettings) -> Self:
        """Raises `UserError`."""
        discovery = Discovery(settings)
        try:
            async with asyncio.timeout(_DEADLINE_SECONDS):
                return cls(discovery, await discovery.connect(await discovery.find()))
        except FAILURES as error:
            failure = _unavailable(discovery.address, error, _DEADLINE_SECONDS)
            flags = "--redis and --redis-sentinel" if settings.redis_sentinel else "--redis"
            advice = f"Check the address, TLS and credentials in {flags}."
            raise UserError(f"{failure}. {advice}") from None

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._client.aclose()

    def shard_of(self, key: str) -> str:
        """Return a name for the server that holds `key`."""
        if isinstance(self._client, RedisCluster):
            with suppress(*FAILURES):
                node = self._client.get_node_from_key(key)
                return node.name if node else ""
        return ""

    async def command(self, name: str, key: str, *words: Any) -> Any:
        return await self._call(key, lambda client: client.execute_command(name, key, *words))

    async def script(self, source: str, keys: Sequence[str], arguments: Sequence[Any] = ()) -> Any:
        """All `keys` must be in one slot: some servers that look like one node insist on that."""
        words = script_command(source, keys, arguments)
        return await self._call(keys[0], lambda client: client.execute_command(*words))

    async def pipeline(
        self, key: str, commands: Sequence[Command], seconds: float | None = None
    ) -> list[Any]:
        """Send `commands` together, and not atomically. They wait their turn at `key`'s shard."""

        async def send(client: Any) -> Any:
            if not isinstance(client, RedisCluster):
                return await _send_packed(client.connection_pool, commands)
            if len(commands) == 1:
                return [await client.execute_command(*commands[0])]
            pipeline = client.pipeline(transaction=False)
            for command in commands:
                pipeline.execute_command(*command)
            return await pipeline.execute()

        replies: list[Any] = await self._call(key, send, seconds)
        return replies

    async def _call(
        self, key: str, send: Callable[[Any], Awaitable[Any]], seconds: float | None = None
    ) -> Any:
        client, deadline = self._client, seconds or _DEADLINE_SECONDS
        try:
            async with asyncio.timeout(deadline), self._turns[self.shard_of(key)]:
                return await send(client)
        except FAILURES as error:
            # A short deadline is also missed under load, which new connections would only add to.
            # But in a cluster it may be the only sign of a frozen shard.
            is_suspect = seconds is None or isinstance(client, RedisCluster)
            if is_suspect and client is self._client and not isinstance(error, OutOfMemoryError):
                self._start_search()
            raise _unavailable(self.address, error, deadline) from error

    def _start_search(self) -> None:
        if self._search is None or self._search.done():
            self._search = self._in_background(self._search_until_found())

    async def _search_until_found(self) -> None:
        """The calls that fail meanwhile report the outage."""
        is_found = False
        while not is_found:
            with suppress(UserError, *FAILURES):
                async with asyncio.timeout(_SEARCH_SECONDS):
                    await self._follow_primaries()
                is_found = True
            await asyncio.sleep(_SEARCH_PAUSE_SECONDS)

    async def _follow_primaries(self) -> None:
        """A cluster's client is kept while its primaries hold, for the sake of healthy shards."""
        old = self._client
        is_cluster = isinstance(old, RedisCluster)
        found = await self._discovery.find(node_names(old.get_nodes()) if is_cluster else ())
        if not is_cluster or found.shards != frozenset(node_names(old.get_primaries())):
            self._client = await self._discovery.connect(found)
            self._turns.clear()
            self._in_background(_close_when_idle(old))

    def _in_background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


async def _send_packed(pool: Any, commands: Sequence[Command]) -> list[Any]:
    """The client's own pipeline takes four times as long, which only a cluster's routing needs."""
    connection = await pool.get_connection()
    try:
        await connection.send_packed_command(b"".join(map(hiredis.pack_command, commands)))
        return [await connection.read_response() for _ in commands]
    except BaseException:
        await connection.disconnect(nowait=True)  # Other replies may be on their way.
        raise
    finally:
        await pool.release(connection)


async def _close_when_idle(client: Any) -> None:
    try:
        await asyncio.sleep(_DEADLINE_SECONDS)
    finally:
        with suppress(*FAILURES):
            await client.aclose()


def _unavailable(address: str, error: Exception, seconds: float) -> StoreUnavailable:
    # A pipeline's error quotes the command that failed, which may hold pages.
    reason = str(error).rpartition("of pipeline caused error: ")[2].rstrip(".")
    return StoreUnavailable(f"Redis at {address} failed: {reason or f'no answer in {seconds:g} s'}")
