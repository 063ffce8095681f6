"""Fetches records from each broker on its own, so that a slow one holds up no other."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from aiokafka.errors import OffsetOutOfRangeError

from visitprofiles.sources.kafka.cluster import FAILURES, Cluster, abandon
from visitprofiles.sources.kafka.records import RecordBuffer, RecordColumns
from visitprofiles.sources.kafka.wire import (
    Connection,
    Leader,
    Position,
    TopicMetadata,
    committed_batches,
    raise_for_error,
)

RETRY_SECONDS = 0.25
"""The pause after a broker has failed, so that an outage is not a busy loop."""
PARTITION_BYTES = 1 << 20
"""From one partition in one fetch, as in Kafka's own client. It keeps partitions in step."""
_TEXT_BYTES = 12 << 20
"""Of one round, decompressed: some 40,000 lines, which hide the parser's fixed costs."""
_MIN_BYTES, _MAX_BYTES = 1 << 18, 1 << 24
_IDLE_WAIT_MS = 180
"""After a round with no records, a broker waits so long for one. It holds up the other brokers."""
_SLOW_SECONDS = 0.5
"""A round waits this long for a broker. A later round collects its answer."""
_QUOTA_REMINDER_SECONDS = 600
_log = logging.getLogger(__name__)


class FetchedPartition(NamedTuple):
    """What one fetch got of one partition."""

    partition: int
    records: int
    next: Position
    lag: int
    wire_bytes: int


class Truncated(OffsetOutOfRangeError):  # type: ignore[misc]
    """The leader's log parts from what was read before, at `position`."""

    def __init__(self, position: Position) -> None:
        super().__init__()
        self.position = position


_Wanted: TypeAlias = dict[int, tuple[Leader, Position]]
_Answers: TypeAlias = dict[int, dict[str, Any] | Exception]
"""Each partition's fields as the broker sent them, or why it did not."""


class Fetcher:
    """Reads on from `positions`, with at most one request in flight to each broker."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._positions: dict[int, Position] = {}
        """With the partition that has waited longest first."""
        self._in_flight: dict[Connection, tuple[_Wanted, asyncio.Task[_Answers]]] = {}
        self._max_bytes, self._wait_ms = _MIN_BYTES, 0
        self._quota_logged_at = -math.inf
        self._failed: dict[int, tuple[Leader, Exception]] = {}

    def seek(self, positions: Mapping[int, Position]) -> None:
        abandon(*(task for _, task in self._in_flight.values()))
        self._positions, self._in_flight, self._failed = dict(positions), {}, {}

    def errors(self, topic: TopicMetadata) -> dict[int, Exception]:
        """Return why each partition's last fetch failed, unless it has a new leader since."""
        failed = self._failed.items()
        return {n: error for n, (leader, error) in failed if leader == topic.leaders[n]}

    async def fetch(self, topic: TopicMetadata) -> tuple[RecordColumns, list[FetchedPartition]]:
        """Return what has arrived, which may be nothing."""
        if started := self._start_requests(topic):
            await asyncio.wait(started, timeout=_SLOW_SECONDS)
        elif waiting := [task for _, task in self._in_flight.values()]:
            await asyncio.wait(waiting, timeout=_SLOW_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        asked: _Wanted = {}
        answers: _Answers = {}
        for connection, (wanted, task) in list(self._in_flight.items()):
            if task.done():
                del self._in_flight[connection]
                asked |= wanted
                answers |= task.result()
        if any(map(_wire_bytes, answers.values())):  # Decompressing would stall lookups.
            records, results = await asyncio.to_thread(_decode_all, answers, asked)
        else:
            records, results = _decode_all(answers, asked)
        fetched = []
        for number, result in results.items():
            if isinstance(result, Exception):
                self._failed[number] = asked[number][0], result
            else:
                self._failed.pop(number, None)
                fetched.append(result)
        self._advance(fetched, records.text_bytes)
        return records, fetched

    def _start_requests(self, topic: TopicMetadata) -> list[asyncio.Task[_Answers]]:
        """Return the new requests that should be answered soon."""
        by_leader: dict[Connection, _Wanted] = defaultdict(dict)
        for number, position in self._positions.items():
            try:
                leader = self._cluster.leader(topic, number, "fetch")
                by_leader[leader][number] = topic.leaders[number], position
            except ConnectionError as error:
                self._failed[number] = topic.leaders[number], error
        for connection, (wanted, _) in list(self._in_flight.items()):
            if wanted != by_leader.get(connection):  # Leaders have changed.
                abandon(self._in_flight.pop(connection)[1])
        started = []
        for connection, wanted in by_leader.items():
            if connection not in self._in_flight:
                is_failing = wanted.keys() <= self.errors(topic).keys()
                share = self._max_bytes // len(by_leader)
                task = asyncio.create_task(self._request(connection, wanted, share, is_failing))
                self._in_flight[connection] = wanted, task
                if not (is_failing or self._is_throttled(connection)):
                    started.append(task)
        return started

    async def _request(
        self, connection: Connection, wanted: _Wanted, max_bytes: int, is_retry: bool
    ) -> _Answers:
        if is_retry:
            await asyncio.sleep(RETRY_SECONDS)
        limits = max_bytes, PARTITION_BYTES, self._wait_ms
        try:
            answers = await connection.fetch(self._cluster.settings.topic, wanted, *limits)
        except FAILURES as error:
            return dict.fromkeys(wanted, error)
        return {answer["partition"]: answer for answer in answers}

    def _is_throttled(self, connection: Connection) -> bool:
        now = time.monotonic()
        is_throttled = connection.throttled_until > now
        if is_throttled and now - self._quota_logged_at > _QUOTA_REMINDER_SECONDS:
            self._quota_logged_at = now
            _log.warning("Kafka is slowing reads to a quota. Raise the quota if the lag grows.")
        return is_throttled

    def _advance(self, fetched: list[FetchedPartition], text_bytes: int) -> None:
        for part in fetched:
            if part.next != self._positions[part.partition]:
                del self._positions[part.partition]
                self._positions[part.partition] = part.next
        self._wait_ms = 0 if text_bytes else _IDLE_WAIT_MS
        if text_bytes:
            # Codecs differ tenfold, so the size of a fetch follows their ratio.
            wanted = sum(part.wire_bytes for part in fetched) * _TEXT_BYTES // text_bytes
            self._max_bytes = max(min(wanted, 2 * self._max_bytes, _MAX_BYTES), _MIN_BYTES)


async def fetch_one(
    cluster: Cluster, topic: TopicMetadata, partition: int, start: Position, max_bytes: int = 1
) -> tuple[RecordColumns, FetchedPartition]:
    """Return at least one record batch, if there is any. Raises as `_decode` does."""
    connection = cluster.leader(topic, partition, "offsets")
    wanted = {partition: (topic.leaders[partition], start)}
    while True:
        for answer in await connection.fetch(
            cluster.settings.topic, wanted, max_bytes, max_bytes, 0
        ):
            buffer = RecordBuffer()
            fetched = _decode(answer, start, buffer)
            return buffer.finish(), fetched


def _decode_all(
    answers: _Answers, asked: _Wanted
) -> tuple[RecordColumns, dict[int, FetchedPartition | Exception]]:
    buffer = RecordBuffer()
    results: dict[int, FetchedPartition | Exception] = {}
    for number, answer in answers.items():
        try:
            if isinstance(answer, Exception):
                results[number] = answer
            else:
                results[number] = _decode(answer, asked[number][1], buffer)
        except FAILURES as error:
            results[number] = error
    return buffer.finish(), results


def _decode(answer: dict[str, Any], start: Position, buffer: RecordBuffer) -> FetchedPartition:
    """Raises the partition's error, which is `Truncated` if the log lacks what came before."""
    raise_for_error(answer)
    if diverging := answer.get("diverging"):
        epoch, end_offset = diverging
        raise Truncated(Position(min(end_offset, start.offset), epoch))
    batches, position = committed_batches(answer, start)
    records = buffer.add(batches, start.offset) if batches else 0
    lag = max(answer["last_stable_offset"] - position.offset, 0)
    return FetchedPartition(answer["partition"], records, position, lag, _wire_bytes(answer))


def _wire_bytes(answer: dict[str, Any] | Exception) -> int:
    return 0 if isinstance(answer, Exception) else len(answer["message_set"] or b"")
