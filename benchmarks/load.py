"""What the benchmarks of the running service share: lines, a topic full of them, a process."""

import asyncio
import itertools
import logging
import os
import time
from pathlib import Path

import orjson
import polars as pl
from aiokafka import AIOKafkaClient
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from tests.support import topics
from tests.support.deployment import ServiceProcess
from tests.support.traffic import recent_traffic

PARTITIONS = int(os.environ.get("BENCHMARK_PARTITIONS", "6"))
LZ4 = 3


def recent_lines(count, minutes=20):
    """Return `count` combined lines of the last minutes. A third are page views."""
    lines = recent_traffic(minutes, count / minutes / 9, pages=20_000).lines["line"]
    assert len(lines) >= count
    return lines.tail(count)


def filebeat(lines):
    """Wrap each line as Filebeat does by default."""
    beat = {"name": "web-1", "type": "filebeat", "version": "8.17.0"}
    head = {
        "@timestamp": "2025-03-01T10:00:00.000Z",
        "@metadata": {"beat": "filebeat", "type": "_doc", "version": "8.17.0"},
    }
    tail = {
        "input": {"type": "filestream"},
        "ecs": {"version": "8.0.0"},
        "host": {"name": "web-1"},
        "agent": {"id": "6f1c0d3e-5a7b-4c89-9d21-0e4f8a6b2c57", **beat},
    }
    log = ',"log":{"file":{"path":"/var/log/nginx/access.log"},"offset":'
    parts = [
        pl.lit(orjson.dumps(head)[:-1].decode() + log),
        lines.str.len_bytes().cast(pl.Int64).cum_sum(),
        pl.lit('},"message":"'),
        lines.str.replace_all('"', '\\"', literal=True),
        pl.lit('",' + orjson.dumps(tail)[1:].decode()),
    ]
    return pl.select(pl.concat_str(parts)).to_series()


def record_batches(lines, per_batch=500):
    """Yield lz4 batches of records, ready for the wire, so that sending them costs little."""
    now_ms = time.time_ns() // 1_000_000
    for part in lines.to_frame().iter_slices(per_batch):
        builder = DefaultRecordBatchBuilder(2, LZ4, False, -1, -1, -1, 1 << 20)
        for offset, line in enumerate(part.to_series().cast(pl.Binary).to_list()):
            builder.append(offset, now_ms, None, line, [])
        yield bytes(builder.build())


class RawProducer:
    """Sends ready batches to each partition in turn."""

    def __init__(self, kafka, topic):
        self._client, self._topic = AIOKafkaClient(bootstrap_servers=kafka), topic
        self._partitions = itertools.cycle(range(PARTITIONS))

    async def __aenter__(self):
        await self._client.bootstrap()
        return self

    async def __aexit__(self, *_):
        await self._client.close()

    async def send(self, batches):
        """Send up to one batch for each partition, in one request."""
        placed = [(next(self._partitions), batch) for batch in batches]
        response = await self._client.send(
            1, ProduceRequest(None, 1, 30_000, [(self._topic, placed)])
        )
        assert not any(answer[1] for answer in response.topics[0][1])


def create_topic(kafka, topic):
    topics.send(kafka, topic, [], PARTITIONS)
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    topics.records(kafka, topic, PARTITIONS - 1)  # Waits until the partitions have their leader.


def fill(kafka, topic, lines):
    async def work():
        batches = record_batches(lines)
        async with RawProducer(kafka, topic) as producer:
            while some := list(itertools.islice(batches, PARTITIONS)):
                await producer.send(some)

    asyncio.run(work())


def trickle(kafka, topic, lines, rate):
    """Send `lines` at `rate` a second, in batches of 100."""

    async def work():
        batches = list(record_batches(lines, 100))
        async with RawProducer(kafka, topic) as producer:
            started = time.monotonic()
            for number, batch in enumerate(batches):
                await asyncio.sleep(started + 100 * number / rate - time.monotonic())
                await producer.send([batch])

    asyncio.run(work())


def service(kafka, redis, topic, *roles, options=()):
    return ServiceProcess(
        *("run", "--kafka", kafka.address, "--redis", redis.url, "--topic", topic),
        *(word for role in roles for word in ("--role", role)),
        *options,
    )


def stored_counts(client):
    """Return the lines that the service has stored, by outcome."""
    counts = client.hgetall("visitprofiles:{default}:counts")
    return {name.decode(): int(count) for name, count in counts.items()}


def redis_cpu_seconds(client):
    info = client.info("cpu")
    return info["used_cpu_sys"] + info["used_cpu_user"]


def cpu_seconds(process):
    """Return a running process's CPU time. Needs Linux."""
    fields = Path(f"/proc/{process.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory_mb(process, which="VmHWM"):
    """Return a running process's peak memory, or with VmRSS its present memory. Needs Linux."""
    status = Path(f"/proc/{process.process.pid}/status").read_text()
    return int(status.partition(f"{which}:")[2].split()[0]) / 1024
