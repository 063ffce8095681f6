"""Membership of a consumer group, which decides whose partitions are whose."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition

from visitprofiles.settings import ServiceSettings
from visitprofiles.sources.kafka.connecting import (
    FAILURES,
    REQUEST_SECONDS,
    client_options,
    closing,
)


class Member(ConsumerRebalanceListener):  # type: ignore[misc]
    """A consumer that keeps its partitions paused: `fetching` reads them.

    Without a `group`, every partition is ours.
    """

    def __init__(self, settings: ServiceSettings, group: str | None, partitions: Iterable[int]):
        session_ms = round(settings.failover_seconds * 1000)
        patience = {"request_timeout_ms": session_ms + REQUEST_SECONDS * 1000}
        self.consumer = AIOKafkaConsumer(
            **client_options(settings) | patience,
            group_id=group,
            enable_auto_commit=False,
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(1000, session_ms // 4),
        )
        self.partitions: list[int] | None = None if group else sorted(partitions)
        """None during a rebalance. Each assignment is a new list."""
        self._topic, self._group = settings.topic, group
        self._polling: asyncio.Task[None] | None = None
        self._committing: asyncio.Task[None] | None = None

    async def start(self) -> None:
        await self.consumer.start()
        if self._group:
            self.consumer.subscribe([self._topic], listener=self)
            self._polling = asyncio.create_task(self._poll())

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self.partitions = None

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self.consumer.pause(*assigned)
        self.partitions = sorted(each.partition for each in assigned)

    async def assignment(self) -> list[int]:
        """Wait for a rebalance to end. Raises the error that stopped the consumer, if any did."""
        while True:
            if self._polling and self._polling.done():
                self._polling.result()
            if self.partitions is not None:
                return self.partitions
            await asyncio.sleep(0.02)

    def commit(self, offsets: Mapping[int, int]) -> None:
        if self._group and offsets and (self._committing is None or self._committing.done()):
            self._committing = asyncio.create_task(self._commit(offsets))

    async def close(self) -> None:
        if self._committing:
            await closing(self._committing)
        if self._polling:
            self._polling.cancel()
            await asyncio.gather(self._polling, return_exceptions=True)
        await closing(self.consumer.stop())

    async def _poll(self) -> None:
        """Keep the membership alive. Polling is also how aiokafka hands over its errors."""
        try:
            while True:
                await self.consumer.getmany(timeout_ms=1000)
        finally:
            self.partitions = None

    async def _commit(self, offsets: Mapping[int, int]) -> None:
        with suppress(*FAILURES):
            async with asyncio.timeout(REQUEST_SECONDS):
                places = {TopicPartition(self._topic, number): at for number, at in offsets.items()}
                await self.consumer.commit(places)
