"""Drives the roles in this process, a step at a time."""

import asyncio

from tests.support.views import START_MS
from visitprofiles.clock import now_ms
from visitprofiles.logs import VIEWS_SCHEMA, Parsed
from visitprofiles.roles.ingest.loop import Ingest
from visitprofiles.roles.ingest.parsing import ParsedBatch
from visitprofiles.roles.ingest.write_buffer import WriteBuffer
from visitprofiles.roles.model.loop import Modeller
from visitprofiles.simulation import Site, simulate
from visitprofiles.sources import Batch, LineSource, Progress, SeekResult

NO_VIEWS = VIEWS_SCHEMA.to_frame()


class ListSource(LineSource):
    """One partition that can go back."""

    def __init__(self, lines, batch_lines=100):
        self._lines, self._batch_lines = lines, batch_lines

    async def seek(self, stored, now_ms):
        self._at = int(stored.get(0, 0))
        return SeekResult({0: str(self._at)})

    async def read(self):
        start, self._at = self._at, min(self._at + self._batch_lines, len(self._lines))
        lag, offsets = len(self._lines) - self._at, range(start, self._at)
        items = self._lines[start : self._at]
        return Batch(items, [Progress(0, len(items), str(self._at), lag, lag > 0)], None, offsets)


def simulated_views(hours, sessions_per_minute, start_ms=START_MS):
    site = Site(profiles=3, pages=100)
    return simulate(site, start_ms, start_ms + round(hours * 3_600_000), sessions_per_minute).views


async def store_views(service, views, now_ms, partition=0, is_behind=False):
    """Store `views` as ingest would."""
    ledger = await service.store.ledger()
    cursor = ledger.cursors.get(partition, "0")
    buffer = WriteBuffer(ledger, SeekResult({partition: cursor}))
    progress = Progress(partition, len(views), str(int(cursor) + 1), 0, is_behind)
    buffer.add(ParsedBatch.of([progress], Parsed(views)))
    entry = await buffer.entry(ledger, service.store, service.settings, now_ms)
    assert await service.store.append(entry)


async def leading_modeller(service, topic=None, sessions_topic=None):
    modeller = Modeller(service, topic, sessions_topic)
    await modeller.lease.renew()
    # Nothing renews the lease between steps, and a step may have kernels to compile.
    await service.store.lease(modeller.lease.holder, 3_600_000)
    return modeller


async def next_models(service, modeller, views=NO_VIEWS, count=1, **options):
    """Store `views`, and let ingest report before each of `count` steps of the modeller."""
    for _ in range(count):
        await store_views(service, views, now_ms(), **options)
        await modeller.step()
        views = NO_VIEWS


async def ingest_until(service, source, lines):
    """Run ingest until the ledger and the metric have both counted `lines`. Return its status.

    After a lost reply the metric follows the ledger, once ingest has found the write stored.
    """

    async def counted():
        samples = service.metrics.lines.collect()[0].samples
        return min((await service.ingest_status()).lines, sum(each.value for each in samples))

    stop = asyncio.Event()
    running = asyncio.create_task(Ingest(service, source).run(stop))
    try:
        while not running.done() and await counted() < lines:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    finally:
        stop.set()
        await running
        await source.close()
    return await service.ingest_status()
