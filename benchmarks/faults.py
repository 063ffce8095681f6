"""Many random faults against real Kafka and Redis. It raises if an invariant breaks."""

import argparse
import time

from benchmarks.harness import print_table
from tests.faults.faults import run_faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    dealt, started = [], time.monotonic()

    def on_fault(name):
        dealt.append(name)
        print(f"{time.monotonic() - started:6.0f} s  {len(dealt):3}  {name}", flush=True)

    rig = run_faults(options.faults, options.seed, on_fault)
    print_table("Faults", ["kind", "times"], [(n, dealt.count(n)) for n in sorted(set(dealt))])
    rows = [
        ("lines in the log", len(rig.sent)),
        ("full comparisons with the log, all identical", rig.verifier.checks),
        ("sessions in the last", rig.verifier.sessions),
        ("models published, versions never falling", rig.verifier.models),
        ("lookups answered from a model", rig.lookups.answered),
        ("lookups failed", len(rig.lookups.wrong)),
    ]
    print_table("Outcome", ["", "count"], rows)


if __name__ == "__main__":
    main()
