"""Ingest by one process into Redis, beside a bare read loop, Kafka Streams and Quix Streams.

Each contender is timed from its first record to its last, so start-up is left out. Quix Streams
needs older libraries than this project does: install it in a virtual environment of its own, and
name that with --quix-python. With VISITPROFILES_DATA, a real log is timed as well.
"""

import argparse
import os
import sys
import tempfile
import time
import uuid
from datetime import datetime
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks import load
from benchmarks.harness import Timing, print_race, print_table, run_process
from benchmarks.public_data import write_copies
from tests.support.kafka_servers import KafkaBroker, maven_jars
from tests.support.servers import RedisServer
from visitprofiles.logs import LogParser
from visitprofiles.logs.views import IS_VIEW
from visitprofiles.settings import Settings

PEERS = Path(__file__).resolve().parent / "peers"


class Topic:
    """A full topic, and the right answer for it."""

    def __init__(self, kafka, name, lines):
        self.kafka, self.name, self.lines = kafka, name, len(lines)
        parser, parts = LogParser(Settings()), lines.cast(pl.Binary).to_frame().iter_slices(200_000)
        tables = (parser.parse(it.to_series().to_list(), now_ms=2**61).views for it in parts)
        visitors = pl.concat([it.filter(IS_VIEW)["visitor"] for it in tables])
        self.views, self.visitors = len(visitors), visitors.n_unique()
        load.create_topic(kafka.address, name)
        load.fill(kafka.address, name, lines)


def real_lines(count):
    """Return copies of blog-2016, with their times spread over the last 20 minutes."""
    with tempfile.TemporaryDirectory() as folder:
        write_copies("blog-2016", path := Path(folder, "log"), count)
        lines = pl.Series(path.read_text(errors="replace").split("\n")[:count])
    times_ms = int(time.time() * 1000) - pl.int_range(count, 0, -1) * 1_200_000 // count
    stamps = times_ms.cast(pl.Datetime("ms")).dt.strftime("%d/%b/%Y:%H:%M:%S +0000")
    before, after = lines.str.extract(r"^([^\[]*\[)"), lines.str.extract(r"(\].*)")
    return pl.select(pl.concat_str(before, stamps, after)).to_series().drop_nulls()


def ours(topic):
    with RedisServer() as redis, redis.client() as client:
        options = ["--group", uuid.uuid4().hex]
        with load.service(topic.kafka, redis, topic.name, "ingest", options=options) as process:
            cpu_before = process.metric("process_cpu_seconds_total")
            while sum(load.stored_counts(client).values()) < topic.lines:
                process.check_running()
                time.sleep(0.02)
            ended = time.time()
            began = next(event["time"] for event in process.events() if "partitions" in event)
            cpu = process.metric("process_cpu_seconds_total") - cpu_before
            open_sessions = client.dbsize() - len(client.keys("visitprofiles:{default}:*"))
            assert load.stored_counts(client)["page_view"] == topic.views
            assert open_sessions == topic.visitors
            cpus = (cpu, load.redis_cpu_seconds(client))
            return ended - datetime.fromisoformat(began).timestamp(), load.memory_mb(process), cpus


def read_loop(topic):
    done = run_process(
        sys.executable, PEERS / "read_loop.py", topic.kafka.address, topic.name, topic.lines
    )
    seconds, records = done.stdout.split()
    assert int(records) == topic.lines
    return float(seconds), done.peak_mb, (done.cpu_seconds, 0)


def kafka_streams(threads, topic):
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
    java = [
        "java",
        "-Xmx1500m",
        "-XX:+UseParallelGC",
        quiet,
        "-cp",
        f"{maven_jars('kafka-streams')}/*",
    ]
    return _sessions([*java, PEERS / "StreamsSessions.java"], topic, threads)


def quix_streams(python, part, topic):
    """It reads a `part` of the topic's lines, and its time is scaled up."""
    seconds, *rest = _sessions([python, PEERS / "quix_sessions.py"], part)
    return seconds * topic.lines / part.lines, *rest


def _sessions(program, topic, *options):
    arguments = [topic.kafka.address, topic.name, topic.views, *options, uuid.uuid4().hex]
    with tempfile.TemporaryDirectory() as folder:
        done = run_process(*program, *arguments, cwd=folder)
    seconds, views, sessions = done.stdout.split()
    assert (int(views), int(sessions)) == (topic.views, topic.visitors)
    return float(seconds), done.peak_mb, (done.cpu_seconds, 0)


def compare(title, topic, contenders, rounds):
    timings = [Timing(name) for name in contenders]
    for _ in range(rounds):
        for timing in timings:
            seconds, timing.peak_mb, timing.result = contenders[timing.name](topic)
            timing.runs.append(seconds)
            print(f"{timing.name}: {seconds:.1f} s", file=sys.stderr)
    title = f"{title}: {topic.lines:,} lines, {topic.views:,} views, {topic.visitors:,} visitors"
    print_race(title, timings, topic.lines, "lines")
    cpu = [f"{seconds / topic.lines * 1e6:.2f}" for seconds in timings[0].result]
    print_table("Our CPU microseconds a line", ["ingest", "Redis"], [cpu])
    reading, *others = (timing.seconds / timings[0].seconds for timing in timings[1:])
    print(f"Our speed is {reading:.0%} of the loop that only reads.")
    if others:
        print(f"It is {min(others):.1f} times that of the fastest peer that cuts sessions.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of 3 million lines")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--quix-python", type=Path, help="a Python that has quixstreams")
    parser.add_argument("--no-streams", action="store_true", help="leave Kafka Streams out")
    options = parser.parse_args()
    count = round(3_000_000 * options.scale)
    both = {"visitprofiles": ours, "aiokafka, reading only": read_loop}
    with KafkaBroker(heap_mb=768, is_optimised=True) as kafka:
        lines, peers = load.recent_lines(count), {}
        for threads in () if options.no_streams else (1, 2):
            peers[f"Kafka Streams, threads: {threads}"] = partial(kafka_streams, threads)
        if options.quix_python:
            part = Topic(kafka, "part", lines.head(count // 10))
            python = options.quix_python.absolute()
            peers["Quix Streams (a tenth, scaled)"] = partial(quix_streams, python, part)
        compare("Combined", Topic(kafka, "plain", lines), both | peers, options.rounds)
        wrapped = load.filebeat(lines)
        compare("Filebeat JSON", Topic(kafka, "json", wrapped), both, options.rounds)
        if os.environ.get("VISITPROFILES_DATA"):
            compare("blog-2016", Topic(kafka, "real", real_lines(count // 2)), both, options.rounds)
    print("Targets: 4 times Kafka Streams; 65% of reading, and 50% in Filebeat's JSON.")


if __name__ == "__main__":
    main()
