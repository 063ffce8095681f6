"""Where to begin reading a partition. A cursor is the topic's id, a colon and an offset."""

from collections.abc import Mapping
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition

from visitprofiles.settings import Settings
from visitprofiles.sources.contract import Start

_FEW_RECORDS = 500_000
"""A partition with fewer in a window's span is read from further back, as its window may reach."""


class Extent(NamedTuple):
    """The offsets that a partition holds."""

    first: int
    end: int
    fresh: int
    """Where to begin without a cursor."""


def cursor(topic_id: str, offset: int) -> str:
    return f"{topic_id}:{offset}"


def offset_of(cursor: str) -> int:
    return int(cursor.rpartition(":")[2])


async def extents(
    consumer: AIOKafkaConsumer, partitions: list[int], settings: Settings, now_ms: int
) -> dict[int, Extent]:
    places = [TopicPartition(settings.topic, number) for number in partitions]
    if not places:
        return {}
    first, end = await consumer.beginning_offsets(places), await consumer.end_offsets(places)

    async def since(span_ms: int) -> dict[TopicPartition, int]:
        found = await consumer.offsets_for_times(dict.fromkeys(places, max(now_ms - span_ms, 0)))
        return {place: found[place].offset if found[place] else end[place] for place in places}

    near, far = await since(settings.window_ms), await since(settings.max_window_ms)
    fresh = {at: max(far[at], min(near[at], end[at] - _FEW_RECORDS)) for at in places}
    return {at.partition: Extent(first[at], end[at], fresh[at]) for at in places}


def start_from(stored: Mapping[int, str], topic_id: str, extents: Mapping[int, Extent]) -> Start:
    cursors, lost, resets = {}, 0, 0
    for partition, extent in extents.items():
        offset = offset_of(stored[partition]) if partition in stored else None
        if offset is None:
            offset = extent.fresh
        elif stored[partition] != cursor(topic_id, offset) or offset > extent.end:
            offset, resets = extent.fresh, resets + 1
        elif offset < extent.first:
            offset, lost = extent.first, lost + extent.first - offset
        cursors[partition] = cursor(topic_id, offset)
    return Start(cursors, lost, resets)
