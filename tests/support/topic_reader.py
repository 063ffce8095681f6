"""Drives a `KafkaSource` as the ingest loop does, and keeps what it gives."""

import asyncio
from contextlib import asynccontextmanager

from visitprofiles.clock import now_ms
from visitprofiles.sources import KafkaUnavailable
from visitprofiles.sources.kafka import KafkaSource


class TopicReader:
    def __init__(self, source, cursors):
        self.source, self.cursors = source, dict(cursors)
        self.items, self.errors, self.lags = [], [], {}
        self.resets = self.lost = 0
        self._is_positioned = False

    async def until(self, condition):
        async with asyncio.timeout(120):
            while not condition():
                try:
                    await self.step()
                except KafkaUnavailable as error:
                    self.errors.append(str(error))
                    self._is_positioned = False
                await asyncio.sleep(0.02)

    async def until_read(self, item):
        await self.until(lambda: item in self.items)

    async def step(self):
        if not self._is_positioned:
            await self.source.join()
            start = await self.source.seek(self.cursors, now_ms())
            self.cursors |= start.cursors
            self.resets += start.resets
            self.lost += start.lost_records
        result = await self.source.read()
        self._is_positioned = result is not None
        await self.source.confirm()
        if result:
            self.errors += [str(result.error)] if result.error else []
            self.items += result.items
            for part in result.progress:
                self.cursors[part.partition], self.lags[part.partition] = part.cursor, part.lag
            self.source.commit(self.cursors)


@asynccontextmanager
async def topic_reader(settings, cursors=()):
    source = await KafkaSource.open(settings)
    try:
        yield TopicReader(source, cursors)
    finally:
        await source.close()
