"""Reads a topic's newest records, without joining a group or committing or creating anything."""

import asyncio
from contextlib import closing
from typing import NamedTuple

import numpy as np

from visitprofiles.arrays import Ints
from visitprofiles.settings import KafkaSettings
from visitprofiles.sources.kafka.cluster import Cluster, at_start, attempt
from visitprofiles.sources.kafka.fetching import PARTITION_BYTES, fetch_one
from visitprofiles.sources.kafka.offsets import offset_range
from visitprofiles.sources.kafka.wire import Position, TopicMetadata


class NewestRecords(NamedTuple):
    items: list[bytes | None]
    record_times_ms: Ints


def peek(settings: KafkaSettings, limit: int) -> NewestRecords:
    """Return up to `limit` records, from all partitions that are online. Raises `UserError`."""
    with at_start():
        return asyncio.run(_peek(settings, limit))


async def _peek(settings: KafkaSettings, limit: int) -> NewestRecords:
    values: list[bytes | None] = []
    times_ms: list[int] = []
    with closing(Cluster(settings)) as cluster:
        topic = await cluster.describe_log_topic()
        async with attempt(settings, 60):
            for number, wanted in (await _newest_offsets(cluster, topic, limit)).items():
                offset = wanted.start
                while offset < wanted.stop:
                    records, part = await fetch_one(
                        cluster, topic, number, Position(offset), PARTITION_BYTES
                    )
                    count = int(np.searchsorted(records.offsets, wanted.stop))
                    values += records.values[:count]
                    times_ms += records.times_ms[:count].tolist()
                    offset = part.next.offset if part.lag else wanted.stop
    return NewestRecords(values, np.array(times_ms, np.int64))


async def _newest_offsets(cluster: Cluster, topic: TopicMetadata, limit: int) -> dict[int, range]:
    """Share `limit` among the partitions. What a short one leaves goes to the others."""
    online = [number for number, leader in topic.leaders.items() if leader.broker >= 0]
    held = {n: await offset_range(cluster, topic, n) for n in online or topic.leaders}
    newest = {}
    for rank, number in enumerate(sorted(held, key=lambda number: len(held[number]))):
        share = min(limit // (len(held) - rank), len(held[number]))
        newest[number] = range(held[number].stop - share, held[number].stop)
        limit -= share
    return newest
