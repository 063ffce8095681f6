"""Requests to one broker. All use of aiokafka's internals is in this file.

aiokafka's consumer can't serve us. It builds a Python object for each record, which costs more
than parsing its line. It knows neither topic ids, which tell a recreated topic from the old one,
nor leader epochs, which show that a log was truncated. And it opens all connections under one
lock, so one frozen broker holds up the rest.
"""

import asyncio
import math
import struct
import sys
import time
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import aiokafka.codec
import aiokafka.conn
import cramjam
from aiokafka.conn import (
    AIOKafkaConnection,
    CloseReason,
    OAuthAuthenticator,
    collect_hosts,
    create_conn,
)
from aiokafka.errors import CorruptRecordException, NotLeaderForPartitionError, for_code
from aiokafka.protocol import types
from aiokafka.protocol.admin import SaslAuthenticateRequest
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.fetch import FetchRequest, FetchRequestStruct
from aiokafka.protocol.metadata import MetadataRequest_v4
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.protocol.types import Boolean, Int8, Int16, Int32, Int64, Schema
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords

Address: TypeAlias = tuple[str, int]

EARLIEST, LATEST = -2, -1
"""What Kafka takes in place of a time, to ask for the ends of a partition."""
NO_EPOCH = -1
_CONSUMER, _READ_COMMITTED = -1, 1
_WRONG_EPOCH = (74, 75)
"""Error codes that aiokafka lacks: our leader epoch is older, or newer, than the broker's."""
_BATCH_HEADER = struct.Struct("!8xiib")
"""A record batch's length after that field, its leader epoch, and its format version."""
_RENEW_SESSION_AT = 0.8
"""Of a SASL session's life. The rest is for a last request to reach the broker."""


class Position(NamedTuple):
    offset: int
    epoch: int = NO_EPOCH
    """The leader epoch of the record before `offset`."""


class Leader(NamedTuple):
    broker: int
    """-1 while the partition is offline."""
    epoch: int


class TopicMetadata(NamedTuple):
    id: str
    """Zeros, from a broker older than Kafka 2.8."""
    leaders: dict[int, Leader]
    replicas: int


class Connection:
    """Opens on first use and after a failure. It sends one request at a time."""

    def __init__(self, address: Address, options: Mapping[str, Any]) -> None:
        self._address, self._options = address, options
        self._open: Any = None
        self._lock = asyncio.Lock()
        self.throttled_until = 0.0
        """A broker reads nothing from a client that is over its quota, until this time."""

    async def metadata(self, topic: str) -> tuple[dict[int, Address], TopicMetadata | Exception]:
        """Return the live brokers, and the topic or why it can't be described."""
        response = (await self._send(_Metadata(topic))).to_object()
        brokers = {each["node_id"]: (each["host"], each["port"]) for each in response["brokers"]}
        (found,) = response["topics"]
        if found["error_code"]:
            return brokers, for_code(found["error_code"])(topic)
        identity = "".join(f"{found.get(half, 0) % 2**64:016x}" for half, _ in _ID)
        leaders = {
            each["partition"]: Leader(each["leader"], each.get("leader_epoch", NO_EPOCH))
            for each in found["partitions"]
        }
        replicas = max((len(each["replicas"]) for each in found["partitions"]), default=0)
        return brokers, TopicMetadata(identity, leaders, replicas)

    async def offset_at(self, topic: str, partition: int, time_ms: int) -> int | None:
        """Return the offset of the first record with that timestamp or a later one."""
        request = OffsetRequest(_CONSUMER, 0, [(topic, [(partition, time_ms)])])
        (answer,) = _partitions(await self._send(request))
        raise_for_error(answer)
        return answer["offset"] if answer["offset"] >= 0 else None

    async def fetch(
        self,
        topic: str,
        wanted: Mapping[int, tuple[Leader, Position]],
        max_bytes: int,
        partition_bytes: int,
        wait_ms: int,
    ) -> list[dict[str, Any]]:
        """Return each partition's fields, or no partitions if a quota is exceeded.

        The broker serves the partitions in the order given, until it has `max_bytes`.
        """
        request = _Fetch(topic, wanted, max_bytes, partition_bytes, wait_ms)
        return _partitions(await self._send(request))

    def close(self) -> None:
        if self._open:
            self._open.close()

    async def _send(self, request: Any) -> Any:
        async with self._lock:
            await asyncio.sleep(self.throttled_until - time.monotonic())
            try:
                if not (self._open and self._open.connected()):
                    self.close()
                    self._open = await create_conn(*self._address, **self._options)
                response = await self._open.send(request)
            except BaseException:
                self.close()
                raise
            if throttle_ms := getattr(response, "throttle_time_ms", 0):
                self.throttled_until = time.monotonic() + throttle_ms / 1000
            return response


class _ExpiringConnection(AIOKafkaConnection):  # type: ignore[misc]
    """Retires before its SASL session ends (KIP-368), so that its owner opens another.

    aiokafka would use it until the broker cut it off in the middle of a request. Signing in again
    on the same connection fails where the principal has changed, as an assumed AWS role's does.
    """

    _retire_at = math.inf

    def send(self, request: Any, expect_response: bool = True) -> Any:
        answer = super().send(request, expect_response)
        return self._note_life(answer) if isinstance(request, SaslAuthenticateRequest) else answer

    def connected(self) -> bool:
        """Every owner asks this before each request."""
        is_open: bool = super().connected()
        if not is_open or time.time() < self._retire_at:
            return is_open
        if unanswered := [answer for _, _, answer in self._requests if not answer.done()]:
            last = asyncio.gather(*unanswered, return_exceptions=True)
            last.add_done_callback(lambda _: self.close())
        elif not self._loop.is_closed():
            self.close()
        return False

    def close(self, reason: Any = None, exc: Any = None) -> Any:
        if reason == CloseReason.AUTH_FAILURE and self._sasl_oauth_token_provider:
            self._sasl_oauth_token_provider.refused()
        return super().close(reason, exc)

    def authenticator_oauth(self) -> Any:
        return _BearerExchange(sasl_oauth_token_provider=self._sasl_oauth_token_provider)

    async def _note_life(self, answer: Any) -> Any:
        asked_at, response = time.time(), await answer
        if life_ms := getattr(response, "session_lifetime_ms", 0):
            self._retire_at = asked_at + _RENEW_SESSION_AT * life_ms / 1000
        return response


class _BearerExchange(OAuthAuthenticator):  # type: ignore[misc]
    async def step(self, challenge: bytes | None) -> Any:
        """Acknowledge a refusal, which aiokafka takes for success, to get its error (RFC 7628)."""
        return (b"\x01", True) if challenge else await super().step(challenge)


# Its consumer, producer and admin client have no argument for this.
aiokafka.conn.AIOKafkaConnection = _ExpiringConnection
# Nor for the level of compression. Its level 9 takes five times as long, to save a tenth in gzip.
vars(sys.modules[DefaultRecordBatchBuilder.__module__]).update(
    gzip_encode=partial(cramjam.gzip.compress, level=3),
    lz4_encode=partial(aiokafka.codec.lz4_encode, level=0),
)


def parse_addresses(brokers: list[str]) -> list[Address]:
    return [(host, port) for host, port, _ in collect_hosts(brokers)]


def drop_dead_brokers(consumer: Any, live: Collection[int]) -> None:
    """Have a consumer give up the brokers that have left the cluster.

    It would wait out a timeout each time that it chose a frozen one, and lose its partitions.
    """
    client = consumer._client
    known = client.cluster._brokers
    client.cluster._brokers = {node: known[node] for node in live if node in known} or known
    for (node, _), connection in list(client._conns.items()):
        if node not in live:
            connection.close()


def raise_for_error(answer: Mapping[str, Any]) -> None:
    if code := answer["error_code"]:
        error = NotLeaderForPartitionError if code in _WRONG_EPOCH else for_code(code)
        raise error(f"partition {answer['partition']}")


def committed_batches(
    answer: Mapping[str, Any], start: Position
) -> tuple[list[bytes | memoryview], Position]:
    """Return a fetched partition's record batches, and the position after them.

    An aborted transaction lasts from its first offset until its producer's next control batch.
    """
    data, aborted = answer["message_set"] or b"", set(answer["aborted_transactions"] or ())
    committed: list[bytes | memoryview] = []
    (offset, epoch), batches, at = start, MemoryRecords(data), 0
    while batches.has_next():
        batch = batches.next_batch()
        if not batch.validate_crc():
            raise CorruptRecordException(f"a wrong checksum after offset {offset}")
        length, batch_epoch, version = _BATCH_HEADER.unpack_from(data, at)
        whole, at = memoryview(data)[at : at + 12 + length], at + 12 + length
        begun = aborted and {
            t for t in aborted if t[0] == batch.producer_id and t[1] < batch.next_offset
        }
        if batch.is_control_batch:
            aborted = aborted - begun
        elif not (begun and batch.is_transactional):
            committed.append(whole if version >= 2 else _in_current_format(list(batch)))
        if batch.next_offset > offset:
            offset, epoch = batch.next_offset, batch_epoch if version >= 2 else NO_EPOCH
    return committed, Position(offset, epoch)


def _in_current_format(messages: list[Any]) -> bytes:
    """Return messages in the format of before Kafka 0.11 as a batch."""
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 2**31 - 1)
    first = messages[0].offset if messages else 0
    for each in messages:
        builder.append(each.offset - first, each.timestamp or -1, None, each.value, [])
    return int(first).to_bytes(8) + bytes(builder.build()[8:])


def _partitions(response: Any) -> list[dict[str, Any]]:
    """Name each partition's fields, which vary with the version. `to_object` fails on a null."""
    schema = response.SCHEMA
    names = schema.fields[schema.names.index("topics")].array_of.fields[1].array_of.names
    return [dict(zip(names, row, strict=True)) for _, rows in response.topics for row in rows]


# Versions that aiokafka does not declare: Metadata 10 has topic ids (KIP-516), and Fetch 12 has the
# broker compare the reader's last epoch with its own log (KIP-595).

_TEXT = types.CompactString("utf-8")
_ID = (("id_high", Int64), ("id_low", Int64))


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


def _rows(*fields: tuple[str, Any], tagged: Iterable[tuple[int, str, Any]] = ()) -> Any:
    return types.CompactArray(*fields, tagged_fields=tagged)


class _MetadataResponse10(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    _PARTITIONS = _rows(
        ("error_code", Int16),
        *_fields(Int32, "partition leader leader_epoch"),
        *_fields(types.CompactArray(Int32), "replicas isr offline_replicas"),
    )
    _TOPIC = (("error_code", Int16), ("topic", _TEXT), *_ID, ("is_internal", Boolean))
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", _rows(("node_id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT))),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        ("topics", _rows(*_TOPIC, ("partitions", _PARTITIONS), ("operations", Int32))),
        ("operations", Int32),
        tagged_fields=(),
    )


class _MetadataRequest10(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 10, _MetadataResponse10
    SCHEMA = Schema(
        ("topics", _rows(*_ID, ("topic", _TEXT))),
        *_fields(Boolean, "create cluster_operations topic_operations"),
        tagged_fields=(),
    )


class _Metadata(Request[MetadataRequest_v4 | _MetadataRequest10]):  # type: ignore[misc]
    """Unlike aiokafka's own request, it never has the broker create the topic."""

    API_KEY = 3

    def __init__(self, topic: str) -> None:
        self._topic = topic

    def build(self, version: Any) -> Any:
        if version is _MetadataRequest10:
            return version([(0, 0, self._topic)], False, False, False)
        return version([self._topic], False)


class _FetchResponse12(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 1, 12
    _PARTITIONS = _rows(
        ("partition", Int32),
        ("error_code", Int16),
        *_fields(Int64, "highwater_offset last_stable_offset log_start_offset"),
        ("aborted_transactions", _rows(*_fields(Int64, "producer_id first_offset"))),
        ("preferred_read_replica", Int32),
        ("message_set", types.CompactBytes),
        tagged=[(0, "diverging", Schema(("epoch", Int32), ("end_offset", Int64)))],
    )
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("error_code", Int16),
        ("session_id", Int32),
        ("topics", _rows(("topic", _TEXT), ("partitions", _PARTITIONS))),
        tagged_fields=(),
    )


class _FetchRequest12(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 1, 12, _FetchResponse12
    _PARTITIONS = _rows(
        *_fields(Int32, "partition current_leader_epoch"),
        ("fetch_offset", Int64),
        ("last_fetched_epoch", Int32),
        ("log_start_offset", Int64),
        ("max_bytes", Int32),
    )
    SCHEMA = Schema(
        *_fields(Int32, "replica_id max_wait_ms min_bytes max_bytes"),
        ("isolation_level", Int8),
        *_fields(Int32, "session_id session_epoch"),
        ("topics", _rows(("topic", _TEXT), ("partitions", _PARTITIONS))),
        ("forgotten_topics", _rows(("topic", _TEXT), ("partitions", types.CompactArray(Int32)))),
        ("rack_id", _TEXT),
        tagged_fields=(),
    )


class _Fetch(Request[FetchRequestStruct | _FetchRequest12]):  # type: ignore[misc]
    API_KEY = 1

    def __init__(
        self,
        topic: str,
        wanted: Mapping[int, tuple[Leader, Position]],
        max_bytes: int,
        partition_bytes: int,
        wait_ms: int,
    ) -> None:
        self._topic, self._limits = topic, (wait_ms, 1, max_bytes, _READ_COMMITTED)
        self._rows = [
            (number, leader.epoch, at.offset, at.epoch, -1, partition_bytes)
            for number, (leader, at) in wanted.items()
        ]

    def build(self, version: Any) -> Any:
        if version is _FetchRequest12:
            return version(_CONSUMER, *self._limits, 0, -1, [(self._topic, self._rows)], [], "")
        rows = [(number, offset, size) for number, _, offset, _, _, size in self._rows]
        return FetchRequest(*self._limits, [(self._topic, rows)]).build(version)


def compress_now(batch: Any) -> None:
    """Compress a full batch in this thread. The producer would do that on the event loop.

    An idempotent producer can't send it, since it numbers each batch first.
    """
    batch._build()


def limit_retries(producer: Any, seconds: float) -> None:
    """Make a producer fail a record in place of sending it again, once it is `seconds` old.

    aiokafka has only its request timeout for this, which also cuts a slow first try short.
    """
    producer._message_accumulator._batch_ttl = seconds
