"""The command line of a benchmark that has several parts."""

import argparse


def run_parts(description, *parts, size=("--scale", 1.0)):
    """Call each of `parts`, or the one that `--only` names, with the value of the flag `size`."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(size[0], type=type(size[1]), default=size[1], dest="size")
    parser.add_argument("--only", choices=by_name)
    options = parser.parse_args()
    for part in [by_name[options.only]] if options.only else parts:
        part(options.size)
