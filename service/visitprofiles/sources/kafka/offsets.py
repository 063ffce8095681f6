"""Where to begin reading a partition.

A cursor is `TOPIC_ID:OFFSET@LEADER_EPOCH`. The epoch is left out where it is unknown, as it is in
every cursor of version 1.
"""

from typing import NamedTuple

from aiokafka.errors import OffsetOutOfRangeError

from visitprofiles import clock
from visitprofiles.settings import Settings
from visitprofiles.sources.kafka.cluster import Cluster
from visitprofiles.sources.kafka.fetching import Truncated, fetch_one
from visitprofiles.sources.kafka.wire import EARLIEST, LATEST, NO_EPOCH, Position, TopicMetadata

_FEW_RECORDS = 500_000
"""A partition with fewer in a window's span is read from further back, as its window may reach.

So many take about a second to read, and hold more than the sessions that a window needs.
"""
_OUTDATED_MS = 30_000
"""A leader older than the cursor is a broker cut off from its cluster, whose log must not rewind
ours. If no newer one shows up in this time, the cluster itself was restored from a backup."""


class PartitionStart(NamedTuple):
    position: Position
    lost_records: int = 0
    is_reset: bool = False
    """Whether the topic was recreated, or the partition truncated, since the stored cursor."""


def format_cursor(topic_id: str, position: Position) -> str:
    epoch = "" if position.epoch == NO_EPOCH else f"@{position.epoch}"
    return f"{topic_id}:{position.offset}{epoch}"


def parse_cursor(cursor: str) -> tuple[str, Position]:
    topic_id, _, position = cursor.rpartition(":")
    return topic_id, Position(*map(int, position.split("@")))


def offset_of(cursor: str) -> int:
    return parse_cursor(cursor)[1].offset


async def offset_range(cluster: Cluster, topic: TopicMetadata, partition: int) -> range:
    leader, name = cluster.leader(topic, partition, "offsets"), cluster.settings.topic
    first, end = [await leader.offset_at(name, partition, at) or 0 for at in (EARLIEST, LATEST)]
    return range(first, end)


async def find_start(
    cluster: Cluster,
    topic: TopicMetadata,
    partition: int,
    cursor: str | None,
    settings: Settings,
    now_ms: int,
) -> PartitionStart:
    """Return the position after `cursor`, or the nearest that the partition still has."""
    topic_id, stored = parse_cursor(cursor) if cursor else (None, Position(0))
    if topic_id == topic.id:
        is_outdated = NO_EPOCH < topic.leaders[partition].epoch < stored.epoch
        if is_outdated and clock.now_ms() - now_ms < _OUTDATED_MS:
            raise ConnectionError(f"partition {partition} has an outdated leader")
        try:
            await fetch_one(cluster, topic, partition, stored)
            return PartitionStart(stored)
        except Truncated as error:
            return PartitionStart(error.position, is_reset=True)
        except OffsetOutOfRangeError:
            held = await offset_range(cluster, topic, partition)
        if stored.offset < held.start:
            return PartitionStart(Position(held.start), held.start - stored.offset)
        if int(topic.id, 16):  # Without ids, a shorter log is more likely a recreated topic.
            return PartitionStart(Position(min(stored.offset, held.stop)), is_reset=True)
    position = await _window_start(cluster, topic, partition, settings, now_ms)
    return PartitionStart(position, is_reset=cursor is not None)


async def _window_start(
    cluster: Cluster, topic: TopicMetadata, partition: int, settings: Settings, now_ms: int
) -> Position:
    """Skip the records whose timestamps show that they are too old for the window."""
    held = await offset_range(cluster, topic, partition)
    leader = cluster.leader(topic, partition, "offsets")

    async def since(span_ms: int) -> int:
        found = await leader.offset_at(settings.topic, partition, max(now_ms - span_ms, 0))
        return held.stop if found is None else found

    near, far = await since(settings.window_ms), await since(settings.max_window_ms)
    offset = max(far, min(near, held.stop - _FEW_RECORDS))
    if offset > held.start:
        # A search by time passes over records with no timestamp, however new they are.
        before, part = await fetch_one(cluster, topic, partition, Position(offset - 1))
        if (before.times_ms[:1] >= 0).all():
            return Position(offset, part.next.epoch)
    return Position(held.start)
