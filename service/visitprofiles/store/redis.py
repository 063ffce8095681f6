"""The store that many processes share."""

from collections.abc import Mapping
from contextlib import suppress
from hashlib import scrypt
from itertools import product
from secrets import token_hex
from typing import Any, Self

import orjson
import polars as pl
from redis.exceptions import OutOfMemoryError

from visitprofiles.archive import NewerFormatError
from visitprofiles.clock import now_ms
from visitprofiles.errors import UserError
from visitprofiles.settings import Settings
from visitprofiles.store import schema, scripts
from visitprofiles.store.chunks import EMPTY_CHUNK
from visitprofiles.store.connection import RedisConnection
from visitprofiles.store.contract import (
    CHUNKS_PER_READ,
    MAX_DIGESTS,
    MAX_MASKS,
    MAX_SLICES,
    ChunkId,
    Entry,
    LeaseResult,
    Ledger,
    ModelState,
    PartitionState,
    ProcessReport,
    ReadingRules,
    StoreUnavailable,
    open_ttl_ms,
)
from visitprofiles.store.open_session_writer import OpenSessionWriter
from visitprofiles.store.open_sessions import OpenSessions

_WRITTEN = (schema.RULES, schema.WINDOW, *schema.DIGESTS, *schema.LEDGER)
"""The keys of the scripts that append and that share rules."""


class RedisStore:
    """Keeps the `Store` contract on Redis 7 or later, or Valkey: alone, replicated or a cluster."""

    def __init__(self, connection: RedisConnection, settings: Settings) -> None:
        self._redis = connection
        self._site = settings.site
        self._identity = _identity(settings)
        self._window_ttl_ms = settings.max_window_ms
        self._open = OpenSessions(connection, settings.site)
        self._writer = OpenSessionWriter(connection, settings.site, open_ttl_ms(settings))

    @classmethod
    async def connect(cls, settings: Settings) -> Self:
        """Raises `UserError` if there is no visitor key, or if Redis does not let us in."""
        if not settings.visitor_key:
            raise UserError(
                "Redis needs a visitor key, the same for every process. Set "
                "VISITPROFILES_VISITOR_KEY to a secret, such as the output of: openssl rand -hex 32"
            )
        return cls(await RedisConnection.open(settings), settings)

    async def verify(self) -> None:
        arguments = [schema.VERSION, *self._identity]
        if clash := await self._redis.script(scripts.IDENTIFY, self._keys(schema.SITE), arguments):
            name, stored = clash
            if name == b"version":
                raise NewerFormatError("data in Redis", stored, schema.VERSION)
            other = f"the topic {stored.decode()}" if name == b"topic" else "another visitor key"
            raise UserError(
                f"Site {self._site} in Redis at {self._redis.address} was written with {other}. "
                "Use that one, or choose a new name with --site. To start this site afresh, stop "
                f"its processes and delete the keys {self._key('*')}"
            )

    async def exists(self) -> bool:
        """Whether any process has run this site here. Unlike `verify`, it writes nothing."""
        return bool(await self._redis.command("EXISTS", self._key(schema.SITE)))

    async def close(self) -> None:
        await self._redis.close()

    async def add_open_views(self, views: pl.DataFrame, now_ms: int) -> None:
        await self._writer.write(views, now_ms, is_being_read=self._open.is_being_read)

    async def open_views(self, visitor: int) -> list[tuple[int, str]]:
        return await self._open.read(visitor)

    async def remove_open_views(self, until_ms: Mapping[int, int]) -> int:
        masks = {0, *map(int, await self._redis.command("ZRANGE", self._key(schema.MASKS), 0, -1))}
        removed = 0
        for visitor, mask in product(until_ms, masks):
            removed += await self._open.remove(visitor ^ mask, until_ms[visitor])
        return removed

    async def erasures(self, known: bytes) -> tuple[bytes, bytes | None]:
        key = self._key(schema.ERASURES)
        if (await self._redis.command("HGET", key, "stamp") or b"") == known:
            return known, None
        stamp, data = await self._redis.command("HMGET", key, "stamp", "data")
        return stamp or b"", data or b""

    async def swap_erasures(self, expected: bytes, stamp: bytes, data: bytes, ttl_ms: int) -> bool:
        keys, arguments = self._keys(schema.ERASURES), [expected, stamp, data, ttl_ms]
        return bool(await self._redis.script(scripts.SWAP_ERASURES, keys, arguments))

    async def ledger(self) -> Ledger:
        """A damaged field is deleted, or every later read would meet it and increments fail."""
        keys = self._keys(*schema.LEDGER)
        replies = await self._redis.script(scripts.LEDGER, keys)
        hashes: list[dict[Any, Any]] = [{} for _ in keys]
        damaged = 0
        for key, flat, decoded, (decode_field, decode_value) in zip(
            keys, replies, hashes, schema.LEDGER.values(), strict=True
        ):
            for field, value in zip(flat[::2], flat[1::2], strict=True):
                try:
                    decoded[decode_field(field)] = decode_value(value)
                except ValueError:
                    damaged += await self._redis.script(scripts.DELETE_FIELD, [key], [field, value])
        return Ledger(**dict(zip(schema.LEDGER, hashes, strict=True)), damaged=damaged)

    async def report(self, process: str, report: ProcessReport) -> None:
        data = schema.PROCESS_REPORT.dump_json(report)
        await self._redis.command("HSET", self._key(schema.REPORTS), process, data)

    async def reports(self, since_ms: int) -> list[ProcessReport]:
        """A damaged report is deleted like an old one. Its process sends another in a moment."""
        key, current = self._key(schema.REPORTS), {}
        stored = await self._redis.command("HGETALL", key)
        for process, data in stored.items():
            with suppress(ValueError):
                if (report := schema.PROCESS_REPORT.validate_json(data)).updated_ms >= since_ms:
                    current[process] = report
        if ended := stored.keys() - current.keys():
            await self._redis.command("HDEL", key, *ended)
        return list(current.values())

    async def unseen(self, digests: list[int]) -> list[int]:
        if not digests:
            return []
        keys = self._keys(*schema.DIGESTS)
        found = await self._redis.pipeline(keys[0], [("HMGET", key, *digests) for key in keys])
        return [digest for digest, *seen in zip(digests, *found, strict=True) if seen == [None] * 2]

    async def append(self, entry: Entry) -> bool:
        states = {
            number: schema.encode_partition(state) for number, state in entry.partitions.items()
        }
        changes = {
            "expected": _texts({number: at or "" for number, at in entry.expected.items()}),
            "cursors": _texts(entry.cursors),
            "partitions": _texts(states),
            "counts": _texts(entry.counts),
            "slices": _texts(entry.slices),
            "stored": _texts(entry.stored),
            "starts": _texts(entry.starts),
            "epoch_ms": str(entry.epoch_ms),
            "digests": list(map(str, entry.digests[-MAX_DIGESTS // 2 :])),
        }
        keys = self._keys(*_WRITTEN)
        caps = [self._window_ttl_ms, MAX_SLICES, MAX_DIGESTS]
        arguments = [orjson.dumps(changes), entry.chunk, *caps]
        return bool(await self._redis.script(scripts.APPEND, keys, arguments))

    async def share_rules(self, proposed: ReadingRules | None) -> ReadingRules | None:
        """Damaged rules are deleted, and a running process puts its own back."""
        behind = schema.encode_partition(PartitionState(now_ms(), behind=True))
        keys = self._keys(*_WRITTEN, schema.MASKS)
        arguments = (
            [EMPTY_CHUNK, behind, MAX_MASKS, *schema.encode_rules(proposed)] if proposed else []
        )
        if flat := await self._redis.script(scripts.SHARE_RULES, keys, arguments):
            with suppress(ValueError):
                return schema.decode_rules(flat)
            await self._redis.command("DEL", self._key(schema.RULES))
        return None

    async def chunks_after(self, last: ChunkId | None) -> list[tuple[ChunkId, bytes]] | None:
        start = _stream_id(last or (0, 0))
        words = [start, "+", "COUNT", CHUNKS_PER_READ]
        rows = await self._redis.command("XRANGE", self._key(schema.WINDOW), *words)
        found = [
            (schema.decode_chunk_id(id_.decode()), row.get(schema.CHUNK_FIELD, b""))
            for id_, row in rows
        ]
        if last is None:
            return found
        return found[1:] if found and found[0][0] == last else None

    async def trim(self, before: ChunkId) -> None:
        await self._redis.command("XTRIM", self._key(schema.WINDOW), "MINID", _stream_id(before))

    async def lease(self, holder: str, duration_ms: int) -> LeaseResult:
        arguments = [holder, duration_ms]
        return LeaseResult(
            await self._redis.script(scripts.LEASE, self._keys(schema.LEASE), arguments)
        )

    async def swap_model(self, holder: str | None, parent: int, version: int, model: bytes) -> bool:
        """Lua would hold up lookups while it copied a model, so that is staged and then renamed.

        It goes through Lua if Redis is full, or if this user may not rename.
        """
        keys, token = self._keys(schema.LEASE, schema.MODEL, schema.STAGED_MODEL), token_hex(8)
        arguments, data = [holder or "", parent, version, token], memoryview(model)
        try:
            await self._redis.command("HSET", keys[2], "token", token, schema.MODEL_FIELD, data)
        except StoreUnavailable as error:
            if not isinstance(error.__cause__, OutOfMemoryError):
                raise
        if (result := await self._redis.script(scripts.SWAP_MODEL, keys, arguments)) < 0:
            result = await self._redis.script(scripts.SWAP_MODEL, keys, [*arguments, data])
        return bool(result)

    async def mark_published(self, version: int) -> None:
        await self._redis.script(scripts.MARK_PUBLISHED, self._keys(schema.MODEL), [version])

    async def model_state(self) -> ModelState:
        words = ["HMGET", self._key(schema.MODEL), *schema.MODEL_STATE_FIELDS]
        return ModelState(*map(_count_or_zero, await self._redis.command(*words)))

    async def load_model(self) -> bytes | None:
        words = ["HGET", self._key(schema.MODEL), schema.MODEL_FIELD]
        model: bytes | None = await self._redis.command(*words)
        return model

    def _key(self, name: str) -> str:
        return schema.site_key(self._site, name)

    def _keys(self, *names: str) -> list[str]:
        return list(map(self._key, names))


def _identity(settings: Settings) -> list[str]:
    """Return what all of a site's processes must agree on, as names and values."""
    if not settings.visitor_key:
        return []
    key = settings.visitor_key.get_secret_value()
    fingerprint = scrypt(key.encode(), salt=settings.site.encode(), n=4096, r=8, p=1, dklen=8)
    topic = ["topic", settings.topic] if "ingest" in settings.role else []
    return ["key", fingerprint.hex(), *topic]


def _count_or_zero(value: bytes | None) -> int:
    """A missing or damaged number counts as 0, and the next model replaces it."""
    with suppress(ValueError):
        return schema.decode_count(value or b"0")
    return 0


def _texts(values: Mapping[Any, object]) -> dict[str, str]:
    return {str(name): str(value) for name, value in values.items()}


def _stream_id(chunk_id: ChunkId) -> str:
    return f"{chunk_id[0]}-{chunk_id[1]}"
