"""Each command as a whole process: small and ten times the size, and awkward logs."""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.harness import print_table, run_process
from benchmarks.parts import run_parts

ALGORITHMS = ("lfcmdd", "rfcmdd-median", "fcmdd", "hcmdd", "mixture")
AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0"


def timed(*arguments, **options):
    """Return the seconds and the peak memory of a command, as text."""
    started = time.perf_counter()
    done = run_process(sys.executable, "-m", "visitprofiles", *arguments, **options)
    return f"{time.perf_counter() - started:.2f} s, {done.peak_mb:,.0f} MB"


def sizes(scale):
    """Logs of 14,400 and 144,000 sessions: about 150,000 and 1.5 million lines."""
    with TemporaryDirectory() as folder:
        logs = {rate: Path(folder, f"{rate}.log") for rate in (10, 100)}
        made = [
            timed("simulate", log, "--sessions-per-minute", rate * scale)
            for rate, log in logs.items()
        ]
        timed("evaluate", logs[10], "--no-deployed")  # Compiles the kernels.
        commands = [["check"], ["sessions"], ["analyze"], ["evaluate"]]
        commands += [["analyze", "--html", Path(folder, "report.html")]]
        commands += [["analyze", "--algorithm", name] for name in ALGORITHMS]
        rows = [
            [" ".join(word for word in command if isinstance(word, str))]
            + [timed(*command, log) for log in logs.values()]
            for command in commands
        ]
    print_table("Commands", ["", "14,400 sessions", "144,000"], [["simulate", *made], *rows])


def shapes(scale):
    """Each shape gives the visitor and the path of line number `n`."""
    n = pl.col("n")
    kinds = {
        "every URL new": (n // 4, pl.format("/item/{}/{}", n % 50, n)),
        "every URL new, in a folder of its own": (n // 4, pl.format("/{}/page", n)),
        "paths 200 deep": (n // 4, pl.format("/{}" + "/x" * 200 + "/{}", n // 4 % 9, n % 997)),
        "one visitor": (n * 0, pl.format("/item/{}", n % 997)),
        "every visitor new": (n, pl.format("/item/{}", n % 997)),
        "250 views a session": (n // 250, pl.format("/{}/{}", n // 250 % 9, n * n % 997)),
    }
    rows = []
    with TemporaryDirectory() as folder:
        log = Path(folder, "access.log")
        for name, shape in kinds.items():
            rows.append([name])
            for lines in (100_000, 1_000_000):
                _write(log, round(lines * scale), *shape)
                rows[-1].append(timed("analyze", log, "--json"))
    print_table("analyze on awkward logs", ["", "100,000 views", "1,000,000"], rows)


def _write(path, lines, visitor, page):
    seconds = 1_740_787_200 + visitor % 80_000 + pl.col("n") % 250 * 5
    line = pl.format(
        '2001:db8::{}:{} - - [{}] "GET {} HTTP/1.1" 200 5 "-" "' + AGENT + '"',
        visitor // 10_000,
        visitor % 10_000,
        pl.from_epoch(seconds).dt.strftime("%d/%b/%Y:%H:%M:%S +0000"),
        page,
    )
    numbers = pl.LazyFrame({"n": np.arange(lines)})
    numbers.select(line).sink_csv(path, include_header=False, quote_style="never")


if __name__ == "__main__":
    run_parts(__doc__, sizes, shapes)
