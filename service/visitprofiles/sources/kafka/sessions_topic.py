"""Writing finished sessions to Kafka."""

import asyncio
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from aiokafka.admin import NewTopic

from visitprofiles.settings import ServiceSettings
from visitprofiles.sources.contract import SessionRecord
from visitprofiles.sources.kafka.cluster import Cluster, MissingTopic, at_start, attempt
from visitprofiles.sources.kafka.producing import create_topic, open_producer, safe_replicas
from visitprofiles.sources.kafka.wire import compress_now

_PARTITIONS = 6
_BATCH_BYTES = 1 << 19
"""Half of what a broker takes by default."""
_SEND_SECONDS = 30


class SessionsTopic:
    """Each send has a producer of its own, so that no retry of a failed one can come late."""

    def __init__(self, settings: ServiceSettings) -> None:
        assert settings.sessions_topic
        self._settings, self._name = settings, settings.sessions_topic
        self._cluster = Cluster(settings)

    async def check(self) -> None:
        """Create the topic if it is missing. Raises `UserError`."""
        with at_start():
            await self._ensure()

    async def send(self, records: Sequence[SessionRecord]) -> None:
        await self._ensure()
        async with (
            open_producer(self._cluster, max_batch_size=_BATCH_BYTES) as producer,
            attempt(self._settings, _SEND_SECONDS),
        ):
            partitions = sorted(await producer.partitions_for(self._name))
            # Awaiting each keeps a partition's records in order.
            for number, batch in await asyncio.to_thread(_batches, producer, records, partitions):
                await (await producer.send_batch(batch, self._name, partition=number))

    async def _ensure(self) -> None:
        with closing(self._cluster):
            try:
                await self._cluster.describe(self._name)
            except MissingTopic:
                replicas = await safe_replicas(self._cluster)
                topic = NewTopic(self._name, _PARTITIONS, replicas, None, {})
                await create_topic(self._cluster, topic)


def _batches(
    producer: Any, records: Sequence[SessionRecord], partitions: list[int]
) -> list[tuple[int, Any]]:
    """Return batches with their partitions, of which each visitor keeps to one."""
    batches: list[tuple[int, Any]] = []
    filling: dict[int, Any] = {}
    for visitor, key, value in records:
        number = partitions[visitor % len(partitions)]
        while not (
            number in filling and filling[number].append(timestamp=None, key=key, value=value)
        ):
            filling[number] = producer.create_batch()
            batches.append((number, filling[number]))
    for _, batch in batches:
        compress_now(batch)
    return batches
