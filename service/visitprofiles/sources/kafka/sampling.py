"""A look at a topic that joins no group, and commits and creates nothing."""

import asyncio
from typing import NamedTuple

import numpy as np
from aiokafka import AIOKafkaClient, AIOKafkaConsumer, TopicPartition

from visitprofiles.arrays import Ints
from visitprofiles.settings import KafkaSettings
from visitprofiles.sources.kafka import topics
from visitprofiles.sources.kafka.connecting import (
    at_start,
    attempt,
    client_options,
    closing,
    connect,
)
from visitprofiles.sources.kafka.fetching import fetch

_FETCH_BYTES = 1 << 22


class Sample(NamedTuple):
    items: list[bytes | None]
    record_times_ms: Ints


def sample(settings: KafkaSettings, limit: int) -> Sample:
    """Return up to `limit` of the newest records, from all partitions. Raises `UserError`."""
    with at_start():
        return asyncio.run(_sample(settings, limit))


async def _sample(settings: KafkaSettings, limit: int) -> Sample:
    client = await connect(settings)
    try:
        topic = await topics.require(client, settings)
        async with attempt(settings, 60):
            return await _read(client, settings, topic, await _tails(settings, topic, limit))
    finally:
        await closing(client.close())


async def _tails(settings: KafkaSettings, topic: topics.Topic, limit: int) -> dict[int, range]:
    """Share `limit` among the partitions. What a short one leaves goes to the others."""
    places = [TopicPartition(settings.topic, number) for number in topic.leaders]
    async with AIOKafkaConsumer(**client_options(settings)) as consumer:
        first, end = await consumer.beginning_offsets(places), await consumer.end_offsets(places)
    tails = {}
    for rank, place in enumerate(sorted(places, key=lambda at: end[at] - first[at])):
        share = min(limit // (len(places) - rank), end[place] - first[place])
        tails[place.partition] = range(end[place] - share, end[place])
        limit -= share
    return tails


async def _read(
    client: AIOKafkaClient, settings: KafkaSettings, topic: topics.Topic, tails: dict[int, range]
) -> Sample:
    values: list[bytes | None] = []
    times_ms: list[int] = []
    offsets = {number: tail.start for number, tail in tails.items() if tail}
    while offsets:
        fetched, errors = await fetch(
            client, settings.topic, topic.leaders, offsets, _FETCH_BYTES, 0
        )
        if errors:
            raise errors[0]
        for part in fetched:
            end = tails[part.partition].stop
            wanted = np.searchsorted(part.offsets, end)
            values += part.values[:wanted]
            times_ms += part.times_ms[:wanted].tolist()
            offsets[part.partition] = part.next_offset
            if part.next_offset >= end or not part.lag:
                del offsets[part.partition]
    return Sample(values, np.array(times_ms, np.int64))
