"""Membership of a consumer group, which shares the partitions among processes."""

import asyncio
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition

from visitprofiles.settings import ServiceSettings
from visitprofiles.sources.kafka.cluster import REQUEST_SECONDS, close_client
from visitprofiles.sources.kafka.wire import drop_dead_brokers

_IDLE_MS = 10_000
"""The consumer has nothing to fetch, so it need seldom look. A rebalance or an error wakes it."""


class GroupMember(ConsumerRebalanceListener):  # type: ignore[misc]
    """A consumer that keeps its partitions paused: `fetching` reads them."""

    def __init__(self, settings: ServiceSettings, options: dict[str, Any], group: str) -> None:
        session_ms = round(settings.failover_seconds * 1000)
        # A request to join is answered only when the rebalance ends.
        timeout = {"request_timeout_ms": session_ms + REQUEST_SECONDS * 1000}
        self._consumer = AIOKafkaConsumer(
            **options | timeout,
            group_id=group,
            enable_auto_commit=False,
            consumer_timeout_ms=_IDLE_MS,
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(1000, session_ms // 4),
        )
        self.partitions: list[int] | None = None
        """None during a rebalance. Each assignment is a new list."""
        self._topic = settings.topic
        self._polling: asyncio.Task[None] | None = None
        self._committing: asyncio.Task[None] | None = None

    async def start(self) -> None:
        await self._consumer.start()
        self._consumer.subscribe([self._topic], listener=self)
        self._polling = asyncio.create_task(self._poll())

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self.partitions = None

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        for partition in assigned:
            self._consumer.pause(partition)
            self._consumer.seek(partition, 0)  # Or else it would ask the leader for a position.
        self.partitions = sorted(each.partition for each in assigned)

    async def assignment(self, seconds: float) -> list[int] | None:
        """Wait so long for a rebalance to end. Raises the error that stopped the consumer."""
        deadline = time.monotonic() + seconds
        while True:
            if self._polling and self._polling.done():
                self._polling.result()
            if self.partitions is not None or time.monotonic() > deadline:
                return self.partitions
            await asyncio.sleep(0.02)

    def keep_to(self, live_brokers: Collection[int]) -> None:
        drop_dead_brokers(self._consumer, live_brokers)

    def commit(self, offsets: Mapping[int, int]) -> None:
        if offsets and (self._committing is None or self._committing.done()):
            self._committing = asyncio.create_task(self._commit(offsets))

    async def close(self) -> None:
        if self._committing:
            await close_client(self._committing)
        if self._polling:
            self._polling.cancel()
            await asyncio.gather(self._polling, return_exceptions=True)
        await close_client(self._consumer.stop())

    async def _poll(self) -> None:
        """Keep the membership alive. Polling is also how aiokafka hands over its errors."""
        try:
            while True:
                await self._consumer.getmany(timeout_ms=_IDLE_MS)
        finally:
            self.partitions = None

    async def _commit(self, offsets: Mapping[int, int]) -> None:
        with suppress(Exception):  # When a connection is replaced, aiokafka can raise KeyError too.
            async with asyncio.timeout(REQUEST_SECONDS):
                places = {TopicPartition(self._topic, number): at for number, at in offsets.items()}
                await self._consumer.commit(places)
