"""The whole `sessions` process beside a DuckDB query, on copies of real logs."""

import argparse
import json
import sys
from collections import Counter
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from benchmarks.harness import print_race, race, run_process
from benchmarks.public_data import write_copies
from tests.support.releases import released_environment
from visitprofiles.logs import Kind, LogParser
from visitprofiles.settings import Settings
from visitprofiles.settings.sessions import Rule

LOGS = ("blog-2016", "small-shop-2005-2018")
TARGETS = {3_000_000: 1, 10_000_000: 2}
PEER = Path(__file__).parent / "peers" / "duckdb_sessions.py"
GAP_RULE_ALONE = [
    *(f"--skip-rules={rule}" for rule in get_args(Rule)),
    *(f"--max-{limit}=0" for limit in ("views-per-minute", "session-views", "session-hours")),
]


def ours(log, output, *flags, env=None):
    command = [sys.executable, "-m", "visitprofiles", "sessions", log, *flags]
    return run_process("sh", "-c", 'exec "$@" >"$0" 2>/dev/null', output, *command, env=env)


def theirs(log, output):
    return run_process(sys.executable, PEER, log, output)


def share_found(output, among):
    """Return the share of one output's sessions that the other has, by their start and end."""

    def spans(path):
        sessions = map(json.loads, path.read_bytes().splitlines())
        return Counter(
            tuple(datetime.fromisoformat(it[key].removesuffix("Z")) for key in ("start", "end"))
            for it in sessions
        )

    wanted = spans(output)
    return (wanted & spans(among)).total() / wanted.total()


def check_gap_rule(name, log, outputs):
    """On lines that are page views, and with our other rules off, both must cut alike."""
    write_copies(name, log, 200_000)
    lines, parser = log.read_bytes().splitlines(), LogParser(Settings())
    classified = parser.classify(parser.scanner.scan(lines), 2**61)
    views = classified.rows[classified.parsed.views["kind"].to_numpy() == Kind.VIEW]
    log.write_bytes(b"".join(lines[row] + b"\n" for row in views))
    ours(log, outputs[0], *GAP_RULE_ALONE), theirs(log, outputs[1])
    share = min(share_found(*outputs), share_found(*outputs[::-1]))
    print(f"{name}: under the gap rule alone, {share:.1%} of sessions are the same.")
    assert share > 0.98


def compare(name, lines, rounds, log, outputs):
    write_copies(name, log, lines)
    contenders = {
        "visitprofiles sessions": lambda: ours(log, outputs[0]),
        "DuckDB": lambda: theirs(log, outputs[1]),
        "release 0.1.0": lambda: ours(log, log.with_name("released"), env=released_environment()),
    }
    timings = race(contenders, rounds)
    print_race(f"{lines:,} lines of {name}", timings, lines, "lines")
    cpu = " and ".join(f"{it.result.cpu_seconds:.2f}" for it in timings[:2])
    counts = " and ".join(f"{len(it.read_bytes().splitlines()):,}" for it in outputs)
    share = share_found(*outputs)
    print(f"CPU seconds: {cpu}. Sessions: {counts}. DuckDB has {share:.0%} of ours.")
    assert share > 0.6  # It also counts feeds and prefetches as views.
    target = f" (target {TARGETS[lines]}x)" if lines in TARGETS else ""
    print(f"Against DuckDB: {timings[1].seconds / timings[0].seconds:.2f}x{target}\n")


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--lines", type=int, nargs="+", default=list(TARGETS))
    options.add_argument("--logs", nargs="+", default=LOGS, choices=LOGS)
    options.add_argument("--rounds", type=int, default=3)
    arguments = options.parse_args()
    with TemporaryDirectory() as folder:
        log, *outputs = (Path(folder, name) for name in ("access.log", "ours", "theirs"))
        for name in arguments.logs:
            check_gap_rule(name, log, outputs)
            for lines in arguments.lines:
                compare(name, lines, arguments.rounds, log, outputs)


if __name__ == "__main__":
    main()
