"""With `benchmarks.live`, the figures that "Sizing" in docs/deploy.md uses."""

import argparse
import asyncio
import time

from benchmarks import load
from benchmarks.harness import print_table
from tests.support.deployment import VISITOR_KEY, ServiceProcess
from tests.support.kafka_servers import KafkaBroker
from tests.support.servers import RedisServer
from tests.support.traffic import recent_traffic
from visitprofiles.settings import Settings
from visitprofiles.store import Entry, encode_chunk
from visitprofiles.store.redis import RedisStore

TOPIC = "access-logs"
WINDOW = "visitprofiles:{default}:window"
_CHUNKS_A_DAY = 43_200


def ingest_costs(kafka, redis, lines):
    client = redis.client()
    empty = client.info("memory")["used_memory"]
    load.fill(kafka.address, TOPIC, lines)
    with load.service(kafka, redis, TOPIC, "ingest") as process:
        process.wait_for(lambda: sum(load.stored_counts(client).values()) >= len(lines), "ingest")
        peak_mb = load.memory_mb(process)
    views, visitors = load.stored_counts(client)["page_view"], client.dbsize()
    open_bytes = client.info("memory")["used_memory"] - empty - client.memory_usage(WINDOW, 0)
    return [
        ("ingest process, peak MB", round(peak_mb)),
        ("page views a line", f"{views / len(lines):.2f}"),
        ("views an open session", f"{views / visitors:.1f}"),
        ("Redis bytes an open session", round(open_bytes / visitors)),
    ]


def model_costs(redis, sessions):
    """Recluster a day's window, stored in as many chunks as one live ingest process writes."""
    views = recent_traffic(1430, sessions / 1430, pages=50_000).views

    async def fill():
        store = await RedisStore.connect(Settings(redis=redis.url, visitor_key=VISITOR_KEY))
        for part in views.iter_slices(len(views) // _CHUNKS_A_DAY + 1):
            await store.append(Entry({}, {}, {}, encode_chunk(part, 0, part["time_ms"][-1])))
        await store.close()

    def after_round(count):
        process.wait_for(lambda: time.sleep(0.5) or len(rounds()) >= count, "a model")
        return process.metric("process_cpu_seconds_total")

    def rounds():
        redis.client().hincrby("visitprofiles:{default}:counts", "robot")  # As ingest would.
        return [event for event in process.events() if "sessions" in event]

    asyncio.run(fill())
    roles = ["--role", "model", "--role", "serve", "--recluster-every", 1]
    with ServiceProcess("run", "--redis", redis.url, *roles) as process:
        cpu_seconds = (-after_round(2) + after_round(5)) / 3
        delays = "event_loop_delay_seconds"
        stalls = process.metric(f"{delays}_count") - process.metric(f"{delays}_bucket", le="0.1")
        last, peak_mb = rounds()[-1], load.memory_mb(process)
    window_bytes = redis.client().memory_usage(WINDOW, 0)
    model_bytes = redis.client().hstrlen("visitprofiles:{default}:model", "model")
    return [
        ("window", f"{last['sessions']:,} sessions, {len(views):,} views"),
        ("Redis bytes a view in the window", round(window_bytes / len(views))),
        ("stored model, MB", round(model_bytes / 2**20)),
        ("CPU s a warm reclustering", f"{cpu_seconds:.1f}"),
        ("seconds a warm reclustering", last["seconds"]),
        ("model process, peak MB", round(peak_mb)),
        ("event-loop stalls over 100 ms", round(stalls)),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=1_000_000, help="in the window")
    options = parser.parse_args()
    with KafkaBroker() as kafka, RedisServer() as redis:
        load.create_topic(kafka.address, TOPIC)
        print_table("Ingest", ["", ""], ingest_costs(kafka, redis, load.recent_lines(1_200_000)))
    with RedisServer() as redis:
        print_table("Model", ["", ""], model_costs(redis, options.sessions))


if __name__ == "__main__":
    main()
