"""Tables of events beside the log that they were made from: the same sessions, and how fast."""

import argparse
import gzip
import re
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.harness import data_folder, print_table
from visitprofiles.analysis.parsing import parse_all
from visitprofiles.sessions import whole_window
from visitprofiles.sessions.export import session_table
from visitprofiles.settings import Settings
from visitprofiles.sources.file_reader import frame_lines
from visitprofiles.sources.files import read_lines

LOGS = ["blog-2016", "small-shop-2005-2018", "big-shop-2019", "behind-cdn-2025", "nasa-1995"]
QUOTED = r'(?:[^"\\]|\\.)*'
LINE = (
    rf'^(?<ip>\S+) \S+ \S+ \[(?<timestamp>[^\]]+)\] "(?<request>{QUOTED})" (?<status>\d+) \S+'
    rf'(?: "(?<referrer>{QUOTED})" "(?<user_agent>{QUOTED})"(?: "(?<x_forwarded_for>[^"]*)")?)?'
)
SETTINGS = Settings()
WRITERS = {
    "CSV": pl.DataFrame.write_csv,
    "CSV, dates as in Excel": lambda table, path: table.write_csv(
        path, separator=";", datetime_format="%-m/%-d/%Y %-I:%M:%S %p"
    ),
    "TSV": lambda table, path: table.write_csv(path, separator="\t", quote_style="never"),
    "Parquet": pl.DataFrame.write_parquet,
    "JSON array": pl.DataFrame.write_json,
}


def as_table(text):
    """Return the lines that have the common or the combined format, and a row for each."""
    lines = pl.Series(text.decode(errors="backslashreplace").splitlines())
    lines = lines.filter(lines.str.contains(LINE))
    table = lines.str.extract_groups(LINE).struct.unnest()
    table = table.with_columns(pl.col("timestamp").str.to_datetime("%d/%b/%Y:%T %z"))
    return lines, table.select(column for column in table if column.count())


def timed(batches):
    """Return the sessions, and the CPU seconds that reading and parsing took."""
    started = time.process_time()
    views = parse_all(batches, SETTINGS).views
    seconds = time.process_time() - started
    return session_table(whole_window(views, SETTINGS).sessions, numbered=False), seconds


def measure(lines, table, folder):
    """Yield each form's name, sessions and seconds. The first is the log itself."""
    (path := folder / "input").write_text("\n".join(lines) + "\n")
    yield "Log", *timed(read_lines([path], settings=SETTINGS))
    for name, write in WRITERS.items():
        write(table, path)
        settings = SETTINGS.model_copy(update={"date_order": "month-first"})
        yield name, *timed(read_lines([path], settings=settings))
    yield "polars", *timed(frame_lines(table, SETTINGS))


def report(name, lines, table):
    with TemporaryDirectory() as folder:
        results = list(measure(lines, table, Path(folder)))
    rows = [
        [
            form,
            f"{len(found):,}",
            found.equals(results[0][1]),
            f"{seconds:.2f}",
            f"{len(table) / seconds:,.0f}",
        ]
        for form, found, seconds in results
    ]
    header = ["", "sessions", "same as the log's", "CPU s", "rows per CPU s"]
    print_table(f"{name}: {len(table):,} rows", header, rows)


def read_log(name):
    return gzip.decompress((data_folder() / "logs" / f"{name}.log.gz").read_bytes())


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--scale", type=float, default=1, help="1 is 2 million rows.")
    rows = int(2_000_000 * options.parse_args().scale)
    parse_all([[read_log(LOGS[0])[:100_000]]], SETTINGS)  # Loads the kernels.
    for name in LOGS:
        report(name, *as_table(read_log(name)))
    blog = read_log(LOGS[0])
    copies = range(11, 12 + rows // blog.count(b"\n"))
    lines, table = as_table(b"".join(re.sub(rb"(?m)^\d+\.", b"%d." % n, blog) for n in copies))
    report("Copies of blog-2016, with other addresses", lines.head(rows), table.head(rows))


if __name__ == "__main__":
    main()
