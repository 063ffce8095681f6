"""From a line being produced to its use in a lookup, while one process ingests and serves.

The default rates are a billion lines a day, and half of what `benchmarks.ingest` measures.
"""

import argparse
import asyncio
import itertools
import time

import numpy as np
import orjson
import polars as pl

from benchmarks import load
from benchmarks.harness import print_table
from tests.support.kafka_servers import KafkaBroker
from tests.support.servers import RedisServer

TOPIC = "access-logs"
AGENT = "Mozilla/5.0 Firefox/130.0"
_LINE = '{} - - [{}] "GET / HTTP/1.1" 200 5 "-" "{}"'
_PROBES = itertools.count()


async def produce(kafka, batches, lines_per_batch, rate):
    async with load.RawProducer(kafka, TOPIC) as producer:
        started, endless = time.monotonic(), itertools.cycle(batches)
        for sends in itertools.count():
            due = started + sends * load.PARTITIONS * lines_per_batch / rate
            await asyncio.sleep(due - time.monotonic())
            await producer.send(list(itertools.islice(endless, load.PARTITIONS)))


async def delays(kafka, port, seconds):
    """Send a new visitor's line, and look that visitor up until found; again and again."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def is_found(address):
        body = orjson.dumps({"ip": address, "user_agent": AGENT})
        writer.write(
            b"POST /v1/recommendations HTTP/1.1\r\nHost: localhost\r\n"
            b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
        )
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        length = int(head.partition(b"content-length:")[2].split()[0])
        return orjson.loads(await reader.readexactly(length))["visitor_found"]

    found, until = [], time.monotonic() + seconds
    async with load.RawProducer(kafka, TOPIC) as producer:
        while time.monotonic() < until:
            address = f"2001:db8:ffff::{next(_PROBES):x}"
            line = _LINE.format(address, time.strftime("%d/%b/%Y:%H:%M:%S %z"), AGENT)
            batch, sent = list(load.record_batches(pl.Series([line]))), time.monotonic()
            await producer.send(batch)
            while not await is_found(address):  # noqa: ASYNC110
                await asyncio.sleep(0.005)
            found.append(time.monotonic() - sent)
            await asyncio.sleep(len(found) % 13 * 0.016)  # Keeps out of step with the reads.
    writer.close()
    return found


async def measure(kafka, port, batches, lines_per_batch, rate, seconds):
    producing = asyncio.create_task(produce(kafka, batches, lines_per_batch, rate))
    await asyncio.sleep(3)
    found = await delays(kafka, port, seconds)
    assert not producing.done()
    producing.cancel()
    return found


def row(kafka, process, lines, rate, seconds):
    """The rate that was stored shows whether ingest kept up."""
    per_batch = min(rate // 1000 + 1, 500)
    batches = list(load.record_batches(lines.head(10 * rate), per_batch))
    before, started = process.json("/v1/ingest")["lines"], time.monotonic()
    found = asyncio.run(measure(kafka.address, process.port, batches, per_batch, rate, seconds))
    stored = (process.json("/v1/ingest")["lines"] - before) / (time.monotonic() - started)
    figures = [f"{1000 * each:.0f}" for each in np.percentile(found, [50, 99, 100])]
    return [f"{rate:,}", f"{stored:,.0f}", len(found), *figures]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rates", type=int, nargs="+", default=[11_574, 450_000])
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    lines = load.recent_lines(min(10 * max(options.rates), 2_000_000))
    with KafkaBroker(is_optimised=True) as kafka, RedisServer() as redis:
        load.create_topic(kafka.address, TOPIC)
        with load.service(kafka, redis, TOPIC, "ingest", "serve") as process:
            process.wait_for(lambda: process.json("/v1/ingest")["partitions"], "ingest")
            rows = [row(kafka, process, lines, rate, options.seconds) for rate in options.rates]
    header = ["lines/s sent", "stored", "probes", "median ms", "p99 ms", "worst ms"]
    print_table("From line to lookup", header, rows)


if __name__ == "__main__":
    main()
