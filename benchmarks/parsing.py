"""Lines and megabytes parsed in a second of one core, for each format and envelope.

Each run starts with a new parser, so it pays for every distinct page, agent and visitor.
"""

import argparse
import gzip
import os
import re
import time
from dataclasses import replace
from datetime import datetime
from functools import cache
from hashlib import blake2b
from pathlib import Path

import numpy as np
from crawlerdetect import CrawlerDetect
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

from benchmarks.harness import peak_mb, print_table
from tests.support.log_lines import ENVELOPES, FIREFOX, FORMATS, NOON_MS, NOW_MS, Hit, combined
from visitprofiles.logs import LogParser
from visitprofiles.settings import LogSettings

BATCH_LINES = 20_000
BATCH_ENTRIES = 100
LINES_PER_VISITOR = 20
ASSETS = (b".css", b".js", b".png", b".jpg", b".webp", b".ico", b".woff2")
TIME_FORMAT = "%d/%b/%Y:%H:%M:%S %z"
HEADER = ["", "bytes a line", "M lines/s", "MB/s", "time a byte / combined"]


def traffic(count):
    """Return requests, a third of them page views, over 5,000 pages with a long tail."""
    rng = np.random.default_rng(0)
    visitors = rng.integers(count // LINES_PER_VISITOR, size=count).tolist()
    pages = (rng.zipf(1.3, count) % 5000).tolist()
    return [
        Hit(
            f"/static/img/{page}.webp" if line % 3 else f"/shop/{page % 40}/item-{page}",
            f"198.{18 + (visitor >> 16)}.{visitor >> 8 & 255}.{visitor & 255}",
            FIREFOX.replace("133.0", f"{visitor % 500}.0"),
            NOON_MS + line,
        )
        for line, (visitor, page) in enumerate(zip(visitors, pages, strict=True))
    ]


def ours(lines, batch_lines=BATCH_LINES):
    parser = LogParser(LogSettings())
    batches = (lines[at : at + batch_lines] for at in range(0, len(lines), batch_lines))
    return sum(parser.parse(batch, now_ms=NOW_MS).outcomes.get("page_view", 0) for batch in batches)


def regex_loop(lines):
    """The usual way, for combined lines alone, with every slow step cached. It respells no URL."""
    pattern = re.compile(
        rb'(\S+) \S+ \S+ \[(.*?)\] "(\S+) (\S+) [^"]*" (\d+) \S+ "[^"]*" "([^"]*)"'
    )
    is_robot = cache(lambda agent: CrawlerDetect().is_crawler(agent.decode()))
    seconds = cache(lambda text: datetime.strptime(text.decode(), TIME_FORMAT).timestamp())
    visitor = cache(lambda client: blake2b(client, key=b"key", digest_size=8).digest())
    views = []
    for line in lines:
        address, when, method, target, status, agent = pattern.match(line).groups()
        path, is_shown = target.partition(b"?")[0], status[:1] == b"2" or status == b"304"
        if method == b"GET" and is_shown and not path.endswith(ASSETS) and not is_robot(agent):
            views.append((visitor(address + agent), seconds(when), path))
    return len(views)


def measure(name, lines, views, work=ours):
    """Return the name, bytes a line and lines a second, from the median of three runs."""
    lines = [line.encode() if isinstance(line, str) else line for line in lines]
    work(lines[:100])
    seconds = []
    for _ in range(3):
        started = time.process_time()
        found = work(lines)
        seconds.append(time.process_time() - started)
        assert views in (found, None), f"{name}: {found} page views, not {views}"
    return name, sum(map(len, lines)) / len(lines), len(lines) / np.median(seconds)


def show(title, results, baseline):
    best = baseline[1] * baseline[2]
    rows = [
        [
            name,
            round(size),
            f"{rate / 1e6:.2f}",
            round(size * rate / 1e6),
            f"{best / size / rate:.2f}",
        ]
        for name, size, rate in results
    ]
    print_table(title, HEADER, rows)


def otlp_batches(lines):
    for at in range(0, len(lines), BATCH_ENTRIES):
        records = [{"body": {"string_value": line}} for line in lines[at : at + BATCH_ENTRIES]]
        yield LogsData(
            resource_logs=[{"scope_logs": [{"log_records": records}]}]
        ).SerializeToString()


def per_entry(result):
    name, size, rate = result
    return name, size / BATCH_ENTRIES, rate * BATCH_ENTRIES


def awkward(hits, views):
    urls = (replace(hit, target=f"/{n}{hit.target}") for n, hit in enumerate(hits))
    yield measure("every URL new", map(combined, urls), views)
    agents = (replace(hit, agent=f"{hit.agent} Build/{n}") for n, hit in enumerate(hits))
    yield measure("every agent new", map(combined, agents), views)
    entries = list(map(FORMATS["nginx JSON"], hits))
    arrays = [
        f"[{','.join(entries[at : at + BATCH_ENTRIES])}]"
        for at in range(0, len(hits), BATCH_ENTRIES)
    ]
    yield per_entry(measure("nginx JSON in arrays", arrays, views))
    yield per_entry(measure("OTLP protobuf", otlp_batches(list(map(combined, hits))), views))
    yield measure("nothing recognised", (combined(hit).replace("[", "") for hit in hits), 0)
    if folder := os.environ.get("VISITPROFILES_DATA"):
        for path in sorted(Path(folder, "logs").glob("*.gz")):
            yield measure(path.name, gzip.decompress(path.read_bytes()).splitlines(), None)
        blog = gzip.decompress(Path(folder, "logs", "blog-2016.log.gz").read_bytes())
        copies = [re.sub(rb"(?m)^\d+\.", b"%d." % number, blog) for number in range(11, 21)]
        lines = b"".join(copies).splitlines()
        yield measure("blog-2016, ten copies with other addresses", lines, None)


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--scale", type=float, default=1, help="1 is 150,000 lines for each row.")
    hits = traffic(int(150_000 * options.parse_args().scale))
    views, lines = len(hits[::3]), list(map(combined, hits))
    baseline = measure("combined", lines, views)
    show("Beside a peer", [baseline, measure("a regex a line", lines, views, regex_loop)], baseline)
    formats = [measure(name, map(write, hits), views) for name, write in FORMATS.items()]
    show("Formats", formats, baseline)
    envelopes = [measure(name, map(wrap, lines), views) for name, wrap in ENVELOPES.items()]
    show("Envelopes around combined lines", envelopes, baseline)
    show("Awkward shapes and real logs", awkward(hits, views), baseline)
    _, _, calls = measure("", lines[:3000], None, lambda lines: ours(lines, 1))
    print(f"A batch of one line takes {1e6 / calls:.0f} microseconds. Peak: {peak_mb():,.0f} MB.")


if __name__ == "__main__":
    main()
