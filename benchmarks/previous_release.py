"""Whole commands beside release 0.1.0: `evaluate`, and `analyze` where every URL is new."""

import json
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.commands import _write as write_views
from benchmarks.harness import data_folder, print_race, print_table, race, run_process
from benchmarks.parts import run_parts
from tests.support.releases import released_environment

VIEWS = 1_000_000


def beside_release(title, command, log, short_log):
    """Return what each release printed. A first run on `short_log` compiles its kernels."""
    launch = partial(run_process, sys.executable, "-m", "visitprofiles", command, "--json")
    releases = {"this release": launch, "0.1.0": partial(launch, env=released_environment())}
    for run in releases.values():
        run(short_log)
    timings = race({name: partial(run, log) for name, run in releases.items()}, warm_up=False)
    print_race(title, timings)
    return {timing.name: json.loads(timing.result.stdout) for timing in timings}


def evaluate(_):
    nasa = data_folder() / "logs" / "nasa-1995.log.gz"
    with TemporaryDirectory() as folder:
        short = Path(folder, "short.log")
        run_process(sys.executable, "-m", "visitprofiles", "simulate", short, "--hours", 1)
        results = beside_release("evaluate on nasa-1995", "evaluate", nasa, short)
    now, before = ({**it["methods"], "deployed": it["deployed"]} for it in results.values())
    rows = [[name, *(f"{it[name]['mrr_at_10']:.4f}" for it in (now, before))] for name in now]
    print_table("MRR at 10", ["", *results], rows)
    assert all(now[name]["mrr_at_10"] > before[name]["mrr_at_10"] - 0.002 for name in before)


def new_urls(scale):
    n, views = pl.col("n"), round(VIEWS * scale)
    pages = {
        "every URL is new": pl.format("/item/{}/{}", n % 50, n),
        "every URL is new, in a folder of its own": pl.format("/{}/page", n),
    }
    with TemporaryDirectory() as folder:
        log, short = Path(folder, "access.log"), Path(folder, "short.log")
        for name, page in pages.items():
            write_views(log, views, n // 4, page)
            write_views(short, 20_000, n // 4, pl.format("/item/{}/{}", n // 4 % 9, n % 997))
            results = beside_release(f"analyze on {views:,} views: {name}", "analyze", log, short)
            for result in results.values():
                assert result["window"]["page_views"] == result["window"]["pages"] == views


if __name__ == "__main__":
    run_parts(__doc__, evaluate, new_urls)
