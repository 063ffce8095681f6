"""The command line of a benchmark that has several parts."""

import argparse


def run_parts(description, *parts):
    """Call each of `parts` with the scale, or the one that `--only` names."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--only", choices=by_name)
    options = parser.parse_args()
    for part in [by_name[options.only]] if options.only else parts:
        part(options.scale)
