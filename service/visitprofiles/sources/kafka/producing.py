"""Writing to Kafka: log lines, and models."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from itertools import cycle
from typing import Any

from aiokafka import AIOKafkaProducer

from visitprofiles.settings import KafkaSettings, ServiceSettings
from visitprofiles.sources.kafka import topics
from visitprofiles.sources.kafka.connecting import (
    at_start,
    attempt,
    client_options,
    closing,
    connect,
)

MAX_LINE_BYTES = 1_000_000
"""A broker takes a little over this in one batch, by default."""
_BATCH_BYTES = 1 << 16
_BATCHES_IN_FLIGHT = 64
_MODEL_BYTES = 1 << 24
"""Before compression. The broker's limit applies after it."""


class LineSender:
    """Sends lines without keys, a batch to each partition in turn."""

    def __init__(self, producer: Any, settings: KafkaSettings, partitions: Iterable[int]) -> None:
        self._producer, self._settings = producer, settings
        self._partitions = cycle(sorted(partitions))
        self._unanswered: deque[Awaitable[object]] = deque()
        self.sent = 0
        self.too_long = 0

    async def send(self, lines: Iterable[bytes]) -> None:
        batch = self._producer.create_batch()
        for line in lines:
            if len(line) > MAX_LINE_BYTES:
                self.too_long += 1
                continue
            while batch.append(timestamp=None, key=None, value=line) is None:
                await self._submit(batch)
                batch = self._producer.create_batch()
        if batch.record_count():
            await self._submit(batch)

    async def drain(self, leaving: int = 0) -> None:
        """Wait until the broker has all batches but the last `leaving`."""
        while len(self._unanswered) > leaving:
            async with attempt(self._settings, 30):
                await self._unanswered.popleft()

    async def _submit(self, batch: Any) -> None:
        self.sent += batch.record_count()
        place = {"topic": self._settings.topic, "partition": next(self._partitions)}
        async with attempt(self._settings, 30):
            self._unanswered.append(await self._producer.send_batch(batch, **place))
        await self.drain(_BATCHES_IN_FLIGHT)


@asynccontextmanager
async def line_sender(
    settings: KafkaSettings, partitions: int, codec: str | None = "lz4"
) -> AsyncIterator[LineSender]:
    """Give a missing topic `partitions`. All lines are acknowledged on exit, or it raises."""
    with at_start():
        options = {"compression_type": codec, "max_batch_size": _BATCH_BYTES}
        await _ensure(settings, settings.topic, partitions)
        async with _producer(settings, **options, enable_idempotence=True) as producer:
            async with attempt(settings):
                sender = LineSender(
                    producer, settings, await producer.partitions_for(settings.topic)
                )
            yield sender
            await sender.drain()


class ProfilesTopic:
    """Each model has a producer of its own, so that no retry of an old one can come late."""

    def __init__(self, settings: ServiceSettings) -> None:
        self._settings = settings

    async def check(self) -> None:
        """Create the topic if it is missing. Raises `UserError`."""
        with at_start():
            await self._ensure()

    async def send(self, message: bytes, is_newest: Callable[[], Awaitable[bool]]) -> bool:
        settings = self._settings
        await self._ensure()
        options = {"compression_type": "gzip", "max_request_size": _MODEL_BYTES}
        async with _producer(settings, **options) as producer, attempt(settings):
            await producer.partitions_for(settings.profiles_topic)
            if not await is_newest():
                return False
            await producer.send_and_wait(settings.profiles_topic, message, settings.site.encode())
        return True

    async def _ensure(self) -> None:
        configs = {"cleanup.policy": "compact", "segment.ms": "3600000"}
        await _ensure(self._settings, self._settings.profiles_topic, 1, **configs)


async def _ensure(settings: KafkaSettings, name: str, partitions: int, **configs: str) -> None:
    client = await connect(settings)
    try:
        await topics.ensure(client, settings, name, partitions, **configs)
    finally:
        await closing(client.close())


@asynccontextmanager
async def _producer(settings: KafkaSettings, **options: Any) -> AsyncIterator[Any]:
    producer = AIOKafkaProducer(**client_options(settings), acks="all", **options)
    try:
        async with attempt(settings):
            await producer.start()
        yield producer
    finally:
        await closing(asyncio.shield(producer.stop()))
