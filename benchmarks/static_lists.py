"""`recommend` as a whole process, at a usual size and at ten times that."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.harness import print_table, race, run_process
from benchmarks.parts import run_parts
from visitprofiles.simulation import Site

command = partial(run_process, sys.executable, "-m", "visitprofiles")


def write_inputs(folder, times):
    """Write a day of a blog's log, and a catalogue in which one page in five has been viewed."""
    log, catalogue, pages = Path(folder, f"{times}.log"), Path(folder, f"{times}.csv"), 2000 * times
    size = "--pages", pages, "--sessions-per-minute", 10 * times
    command("simulate", log, "--layout", "dated", *size)
    urls = pl.concat(pl.Series(Site("dated", pages=it).urls) for it in (pages, 5 * pages))
    slug = pl.col("url").str.extract("([^/]+)/?$")
    rows = urls.unique(maintain_order=True).head(5 * pages).to_frame("url")
    rows = rows.with_columns(
        title=slug.str.replace_all("-", " "), tags=slug.str.extract("^[a-z]+", 0)
    )
    rows.write_csv(catalogue)
    return log, catalogue


def sizes(_):
    runs = {}
    with TemporaryDirectory() as folder:
        for times in (1, 10):
            log, catalogue = write_inputs(folder, times)
            site = f"{14_400 * times:,} sessions, {2000 * times:,} pages"
            runs[site] = partial(command, "recommend", log)
            runs[f"{site}, {10_000 * times:,} in a catalogue"] = partial(
                runs[site], "--catalogue", catalogue
            )
        list(runs.values())[1]()  # Compiles the kernels.
        timings = race(runs, warm_up=False)
    rows = []
    for timing in timings:
        lists = pl.read_ndjson(timing.result.stdout)
        assert lists["page"].is_unique().all() and lists["recommendations"].list.len().min() == 10
        rows.append(
            [timing.name, f"{len(lists):,}", f"{timing.seconds:.2f}", f"{timing.peak_mb:,.0f}"]
        )
    print_table("recommend", ["", "lists", "median s", "peak MB"], rows)


if __name__ == "__main__":
    run_parts(__doc__, sizes)
