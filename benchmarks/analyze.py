"""The whole `analyze` process beside GoAccess, on the same combined log."""

import argparse
import json
import shutil
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import print_race, race, run_process
from benchmarks.public_data import write_copies

LINES_PER_SESSION = 10
"""A little under what the simulator writes, so that the log can be cut to length."""


def write_log(path, lines):
    rate = lines / LINES_PER_SESSION / 1440
    options = ["--sessions-per-minute", rate, "--pages", 20_000, "--end", "2025-03-02"]
    run_process(sys.executable, "-m", "visitprofiles", "simulate", path, "--no-clutter", *options)
    with path.open("r+b") as file:
        size = sum(len(line) for _, line in zip(range(lines), file, strict=False))
        assert file.readline(), "the simulator wrote too few lines"
        file.truncate(size)


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--scale", type=float, default=1, help="1 is 5 million lines.")
    options.add_argument("--rounds", type=int, default=3)
    options.add_argument("--blog", action="store_true", help="Copies of blog-2016 instead.")
    arguments = options.parse_args()
    if not shutil.which("goaccess"):
        sys.exit("Install GoAccess, the peer of this benchmark.")
    lines = int(5_000_000 * arguments.scale)
    with TemporaryDirectory() as folder:
        write = partial(write_copies, "blog-2016") if arguments.blog else write_log
        write(log := Path(folder, "access.log"), lines)
        analyze = [sys.executable, "-m", "visitprofiles", "analyze", log, "--json"]
        goaccess = ["goaccess", log, "--log-format=COMBINED", "--no-progress", "-o", "json"]
        run_process(*analyze)  # Compiles the kernels, and brings the file into the page cache.
        contenders = {
            "visitprofiles analyze": lambda: run_process(*analyze),
            "GoAccess": lambda: run_process(*goaccess),
        }
        ours, theirs = race(contenders, arguments.rounds, warm_up=False)
        model, report = json.loads(ours.result.stdout), json.loads(theirs.result.stdout)
        if not arguments.blog:
            planted = len(log.with_suffix(".truth.jsonl").read_bytes().splitlines())
            assert 0.6 * planted < model["window"]["sessions"] <= planted
            assert model["validity"]["valid"]

    assert report["general"]["valid_requests"] > 0.99 * lines
    assert len(model["profiles"]) > 1
    print_race(f"{lines:,} combined lines", [ours, theirs], lines, "lines")
    print(f"{model['window']['sessions']:,} sessions, {len(model['profiles'])} profiles.")
    print(f"CPU seconds: {ours.result.cpu_seconds:.1f} and {theirs.result.cpu_seconds:.1f}.")


if __name__ == "__main__":
    main()
