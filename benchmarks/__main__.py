"""Runs each benchmark of speed in turn, in a process of its own. Leave the machine idle."""

import argparse
import subprocess
import sys

BENCHMARKS = {
    "sessions": [],
    "ingest": [],
    "live": [],
    "recluster": [],
    "lookups": [],
    "previous_release": [],
    "first_run": [],
    "cold_fit": [],
    "analyze": ["--blog", "--scale", "0.4"],
    "delay": [],
    "parsing": [],
    "mixture": ["--only", "speed"],
    "commands": [],
    "analysis": [],
    "static_lists": [],
    "tables": [],
    "web": [],
    "catalogue": ["lookups"],
    "beacons": [],
    "sessions_topic": [],
    "maintenance": [],
    "sizing": [],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quix-python", help="a Python that has quixstreams")
    if quix := parser.parse_args().quix_python:
        BENCHMARKS["ingest"] += ["--quix-python", quix]
    failed = []
    for name, options in BENCHMARKS.items():
        print(f"== {name}", flush=True)
        if subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *options]):
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
