"""CPU time for each line when lines come live, at a billion a day, and when they are a backlog.

One process does both in turn, after a first backlog has filled its caches.
"""

import argparse

import numpy as np

from benchmarks import load
from benchmarks.harness import print_table
from tests.support.kafka_servers import KafkaBroker
from tests.support.servers import RedisServer

TOPIC = "access-logs"
BILLION_A_DAY = 11_574
LIVE_LINES, BACKLOG_LINES = 12 * BILLION_A_DAY, 700_000


def measure(kafka, redis, process, rounds):
    """Return CPU microseconds a line, by round, by live or backlog, and by ingest or Redis."""
    lines = load.recent_lines(BACKLOG_LINES + rounds * (LIVE_LINES + BACKLOG_LINES))
    client, sent = redis.client(), 0

    def take(count):
        nonlocal sent
        sent += count
        return lines[sent - count : sent]

    def cpu_seconds():
        return np.array([load.cpu_seconds(process), load.redis_cpu_seconds(client)])

    def wait_until_stored():
        process.wait_for(lambda: sum(load.stored_counts(client).values()) == sent, "ingest")

    def live():
        before = cpu_seconds()
        load.trickle(kafka.address, TOPIC, take(LIVE_LINES), BILLION_A_DAY)
        used = cpu_seconds() - before
        wait_until_stored()
        return used / LIVE_LINES

    def backlog():
        before = cpu_seconds()
        with process.stopped():
            load.fill(kafka.address, TOPIC, take(BACKLOG_LINES))
        wait_until_stored()
        return (cpu_seconds() - before) / BACKLOG_LINES

    backlog()
    return 1e6 * np.array([(live(), backlog()) for _ in range(rounds)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with KafkaBroker() as kafka, RedisServer() as redis:
        load.create_topic(kafka.address, TOPIC)
        with load.service(kafka, redis, TOPIC, "ingest") as process:
            live, backlog = np.median(measure(kafka, redis, process, rounds), axis=0)
    costs = [("ingest", live[0], backlog[0]), ("Redis", live[1], backlog[1])]
    costs.append(("both", live.sum(), backlog.sum()))
    rows = [(name, f"{a:.2f}", f"{b:.2f}", f"{a / b:.1f}") for name, a, b in costs]
    print_table("CPU µs a line", ["", "live", "backlog", "ratio"], rows)
    print("Target for ingest: a ratio of 3 at most.")


if __name__ == "__main__":
    main()
