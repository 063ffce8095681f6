"""One release's side of `benchmarks.recluster`. It runs under this release and under 0.1.0."""

import asyncio
import gc
import json
import sys
import time

import polars as pl

from visitprofiles.logs.views import VIEWS_SCHEMA, Kind
from visitprofiles.roles import Service
from visitprofiles.settings import Settings
from visitprofiles.sources.kafka import ProfilesTopic
from visitprofiles.store import Entry, encode_chunk
from visitprofiles.store.redis import RedisStore

try:
    from visitprofiles.roles.model.loop import Modeller
except ImportError:
    from visitprofiles.roles.modeller import Modeller


async def append(store, rows):
    """Store the kinds of rows and the columns that this release knows, as its ingest would."""
    rows = rows.filter(pl.col("kind") <= max(Kind).value).select(VIEWS_SCHEMA.names())
    for part in rows.iter_slices(5000):
        chunk = encode_chunk(part, 0, part["time_ms"].max())
        cursor = (await store.ledger()).cursors.get(0)
        assert await store.append(Entry({0: cursor}, {0: str(int(cursor or 0) + 1)}, {}, chunk))


async def fill(settings, rows):
    store = await RedisStore.connect(settings)
    await store.verify()
    await append(store, rows)
    await store.close()


async def make_models(settings, rows):
    """Make a first model, and then one after each `turn` of the rows. Print what each took."""
    service = Service(settings, await RedisStore.connect(settings))
    topic = ProfilesTopic(settings)
    modeller = Modeller(service, topic)
    await topic.check()
    gc.set_threshold(200_000)  # As `run` does.
    gc.freeze()
    sys.setswitchinterval(0.001)
    await modeller.lease.renew()
    keeper = asyncio.create_task(modeller.lease.keep(asyncio.Event()))
    for turn in range(rows["turn"].max() + 1):
        await append(service.store, rows.filter(turn=turn))
        previous, started, cpu_started = service.model, time.perf_counter(), time.process_time()
        await modeller.step()
        seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
        model, message = service.model, service.model.message
        assert model is not previous and message.warm_started == bool(turn)
        assert (await service.store.model_state()).version == model.version
        facts = {"seconds": seconds, "cpu_seconds": cpu_seconds, "end_ms": model.end_ms}
        facts |= {"sessions": message.window.sessions, "pages": message.window.pages}
        facts |= {"profiles": len(message.profiles), "valid": message.validity.valid}
        print(json.dumps(facts | model.profiles.seconds))
    keeper.cancel()


if __name__ == "__main__":
    work, path, kafka, redis, site = sys.argv[1:]
    settings = Settings(
        role=["model"],
        kafka=kafka,
        redis=redis,
        site=site,
        visitor_key="a key for benchmarks only",
        recluster_every=0.001,
    )
    asyncio.run({"fill": fill, "models": make_models}[work](settings, pl.read_parquet(path)))
