"""A warm reclustering, from new lines in Redis to the model on the topic, beside release 0.1.0.

Before each model, 30 seconds of rows arrive and as many leave the window.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

import numpy as np
import polars as pl

from benchmarks.harness import print_table, run_process
from benchmarks.public_data import public_views
from tests.support.kafka_servers import KafkaBroker
from tests.support.releases import released_environment
from tests.support.servers import RedisServer
from visitprofiles.arrays import mixed
from visitprofiles.clock import DAY_MS
from visitprofiles.profiles.tuning import PATHS_CHECK_FITS
from visitprofiles.sessions import recent_window, whole_window
from visitprofiles.settings import Settings
from visitprofiles.simulation import Site, simulate

STEP_MS = 30_000
PROFILES = 12
PROCESS = Path(__file__).with_name("recluster_process.py")


def simulated(layout, sessions, start_ms, end_ms):
    site = Site(layout, profiles=PROFILES, pages=50_000)
    return simulate(site, start_ms, end_ms, sessions / 1440).views


def real(name, sessions, start_ms, end_ms):
    """Copy a log's views and markers until they hold that many sessions, robots' included.

    Each day of each copy has clients of its own.
    """
    rows = public_views(name)
    days, times_ms = np.divmod(rows["time_ms"].to_numpy(), DAY_MS)
    window = whole_window(rows, Settings())
    count = max(round(sessions / (len(window.sessions) + len(window.dropped.sessions))), 1)
    copies = []
    for copy in range(count):
        keys = mixed((days * count + copy).astype(np.uint64))
        shifts_ms = (keys % np.uint64(1440)).astype(np.int64) * 60_000
        short = pl.Series((keys >> np.uint64(32)).astype(np.uint32))
        copies.append(
            rows.with_columns(
                pl.col("visitor") ^ pl.Series(keys),
                pl.col("address", "network") ^ short,
                time_ms=start_ms + (times_ms + shifts_ms) % (end_ms - start_ms),
            )
        )
    return pl.concat(copies).sort("time_ms")


SITES = {"deep": simulated, "flat": simulated, "blog-2016": real}


def measure(name, sessions, rounds, servers, folder):
    """Return the facts of each model and the peak memory: ours, and then those of 0.1.0."""
    end_ms = time.time_ns() // 60_000_000_000 * 60_000
    first_end_ms = end_ms - rounds * STEP_MS
    rows = SITES[name](name, sessions, first_end_ms - DAY_MS, end_ms)
    turn = ((pl.col("time_ms") - first_end_ms) // STEP_MS + 1).clip(0)
    rows = rows.filter(pl.col("time_ms") < end_ms).with_columns(turn=turn)
    rows.filter(turn=0).write_parquet(stored := folder / "stored.parquet")
    rows.filter(pl.col("turn") > 0).write_parquet(arriving := folder / "arriving.parquet")
    expected = len(recent_window(rows.drop("turn"), Settings()).sessions)
    del rows

    sides = []
    ours = os.environ | {"MALLOC_ARENA_MAX": "1"}  # As the command sets both.
    for release, env in (("now", ours), ("released", released_environment())):
        env = env | {"OPENBLAS_NUM_THREADS": "1"}
        site = f"{name}-{sessions}-{release}"
        run_process(sys.executable, PROCESS, "fill", stored, *servers, site, env=env)
        done = run_process(sys.executable, PROCESS, "models", arriving, *servers, site, env=env)
        models = [json.loads(line) for line in done.stdout.splitlines()]
        assert models[-1]["end_ms"] > models[0]["end_ms"]
        sides.append((models, done.peak_mb))
    last = sides[0][0][-1]
    assert last["sessions"] == expected and last["valid"]
    assert SITES[name] is real or last["profiles"] >= PROFILES
    return sides


def table_rows(name, sides):
    ours = mean(model["seconds"] for model in sides[0][0][1:])
    for release, ((cold, *warm), peak_mb) in zip(("now", "0.1.0"), sides, strict=True):
        seconds = [model["seconds"] for model in warm]
        yield [
            name,
            release,
            f"{warm[-1]['sessions']:,}",
            f"{warm[-1]['pages']:,}",
            f"{cold['seconds']:.2f}",
            f"{mean(seconds):.2f}",
            f"{min(seconds):.2f}-{max(seconds):.2f}",
            f"{mean(model['cpu_seconds'] for model in warm):.2f}",
            f"{cold['rfcmdd']:.3f} / {mean(model['rfcmdd'] for model in warm):.3f}",
            f"{peak_mb:,.0f}",
            f"{mean(seconds) / ours:.2f}",
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="Millions of sessions.")
    parser.add_argument("--rounds", type=int, default=PATHS_CHECK_FITS)
    parser.add_argument("--site", choices=SITES, action="append")
    arguments = parser.parse_args()
    rows = []
    with KafkaBroker() as kafka, RedisServer() as redis, tempfile.TemporaryDirectory() as folder:
        places = (kafka.address, redis.url), Path(folder)
        for name in arguments.site or SITES:
            measure(name, 20_000, 1, *places)  # Compiles the kernels.
            sides = measure(name, round(1_000_000 * arguments.scale), arguments.rounds, *places)
            rows += table_rows(name, sides)
    header = ["site", "release", "sessions", "pages", "first s", "later s", "range", "CPU s"]
    header += ["RFCMdd cold / warm s", "peak MB", "time / ours"]
    print_table("From the stored window to the published model", header, rows)


if __name__ == "__main__":
    main()
