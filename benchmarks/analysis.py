"""`visitprofiles.analyze()` and each of its results, on 144,000 sessions and on a tenth of that."""

import argparse
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import visitprofiles
from benchmarks.harness import print_table, run_process
from visitprofiles.cli.session_files import SessionsFile

GOAL = "order=POST /checkout"


def steps(log):
    """Return the seconds of each step. A result is worked out once, so they go in this order."""
    seconds = {}

    def timed(name, work):
        started = time.perf_counter()
        done = work()
        seconds[name] = time.perf_counter() - started
        return done

    result = timed("analyze()", lambda: visitprofiles.analyze(log, goal=GOAL))
    compared = timed("with compare", lambda: visitprofiles.analyze(log, goal=GOAL, compare="12h"))
    sessions = timed(".sessions", lambda: result.sessions)
    for ending in (".csv", ".parquet", ".jsonl"):
        output = SessionsFile(log.with_name(f"sessions{ending}"), [log])
        timed(f"written as {ending}", lambda output=output: output.write(sessions))
    timed(".recommend(), first", lambda: result.recommend(["/"]))
    timed(".recommend(), later", lambda: result.recommend(["/"]))
    timed(".to_html()", result.to_html)
    timed(".to_json()", result.to_json)
    assert len(sessions) == result.message.window.sessions
    assert compared.comparison.before.sessions + compared.comparison.after.sessions == len(sessions)
    return seconds


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--rounds", type=int, default=3)
    options.add_argument("--scale", type=float, default=1)
    arguments, columns = options.parse_args(), {}
    with TemporaryDirectory() as folder:
        for rate in (10 * arguments.scale, 100 * arguments.scale):
            log, command = Path(folder, f"{rate}.log"), [sys.executable, "-m", "visitprofiles"]
            run_process(*command, "simulate", log, "--sessions-per-minute", rate)
            if not columns:
                steps(log)  # Imports, and loads the kernels.
            columns[f"{1440 * rate:,.0f} sessions"] = [steps(log) for _ in range(arguments.rounds)]
    rows = [
        [name, *(f"{median(run[name] for run in runs):.3f}" for runs in columns.values())]
        for name in next(iter(columns.values()))[0]
    ]
    print_table("Median seconds", ["", *columns], rows)


if __name__ == "__main__":
    main()
