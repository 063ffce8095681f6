"""Fetching records by the batch.

aiokafka's consumer builds a Python object for each record, which costs more than parsing its
line. Here the records go from aiokafka's compiled decoder straight into columns.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from aiokafka import AIOKafkaClient
from aiokafka.errors import CorruptRecordException, for_code
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.memory_records import MemoryRecords

from visitprofiles.arrays import Ints
from visitprofiles.sources.kafka.connecting import FAILURES

_READ_COMMITTED = 1
_PARTITION_BYTES = 1 << 20


class Fetched(NamedTuple):
    """One partition's answer."""

    partition: int
    values: list[bytes | None]
    times_ms: Ints
    offsets: Ints
    next_offset: int
    lag: int
    size: int
    """Bytes on the wire."""


async def fetch(
    client: AIOKafkaClient,
    topic: str,
    leaders: Mapping[int, int],
    offsets: Mapping[int, int],
    max_bytes: int,
    wait_ms: int,
) -> tuple[list[Fetched], list[Exception]]:
    """Return the partitions' answers, and the errors of those that gave none.

    A broker serves partitions in the order of `offsets`, until it has `max_bytes`.
    """
    by_leader = defaultdict(list)
    for partition, offset in offsets.items():
        by_leader[leaders[partition]].append((partition, offset, _PARTITION_BYTES))
    answers: list[dict[str, Any]] = []
    fetched: list[Fetched] = []
    errors: list[Exception] = []

    async def ask(leader: int, wanted: list[tuple[int, int, int]]) -> None:
        share = max_bytes // len(by_leader)
        request = FetchRequest(wait_ms, 1, share, _READ_COMMITTED, [(topic, wanted)])
        try:
            answers.extend(_answers(await client.send(leader, request)))
        except FAILURES as error:
            errors.append(error)

    def unpack_all() -> None:
        for answer in answers:
            try:
                fetched.append(_unpack(answer, offsets[answer["partition"]]))
            except FAILURES as error:
                errors.append(error)

    await asyncio.gather(*(ask(*each) for each in by_leader.items()))
    await asyncio.to_thread(unpack_all)  # Decompressing a backlog would stall lookups.
    return fetched, errors


def _column(records: list[Any], name: str) -> Ints:
    return np.fromiter(map(attrgetter(name), records), np.int64, len(records))


def _answers(response: Any) -> list[dict[str, Any]]:
    """Name each partition's fields, which vary with the version. `to_object` fails on a null."""
    schema = response.SCHEMA
    names = schema.fields[schema.names.index("topics")].array_of.fields[1].array_of.names
    return [dict(zip(names, row, strict=True)) for _, rows in response.topics for row in rows]


def _unpack(answer: dict[str, Any], offset: int) -> Fetched:
    partition = answer["partition"]
    if answer["error_code"]:
        raise for_code(answer["error_code"])(f"partition {partition}")
    data = answer["message_set"] or b""
    records, offset = committed_records(data, offset, answer["aborted_transactions"] or ())
    lag = max(answer["last_stable_offset"] - offset, 0)
    values = [record.value for record in records]
    times_ms, offsets = _column(records, "timestamp"), _column(records, "offset")
    return Fetched(partition, values, times_ms, offsets, offset, lag, len(data))


def committed_records(
    data: bytes, offset: int, aborted: Iterable[tuple[int, int]]
) -> tuple[list[Any], int]:
    """Return the records from `offset` on, and the offset after them.

    `aborted` has the producer and first offset of each aborted transaction. One lasts until that
    producer's next control batch.
    """
    records: list[Any] = []
    batches, aborted = MemoryRecords(data), set(aborted)
    while batches.has_next():
        batch = batches.next_batch()
        if not batch.validate_crc():
            raise CorruptRecordException(f"a wrong checksum after offset {offset}")
        begun = {t for t in aborted if t[0] == batch.producer_id and t[1] < batch.next_offset}
        if batch.is_control_batch:
            aborted -= begun
        elif not (begun and batch.is_transactional):
            whole = list(batch)
            starts_early = whole and whole[0].offset < offset
            records += [each for each in whole if each.offset >= offset] if starts_early else whole
        offset = max(offset, batch.next_offset)
    return records, offset
