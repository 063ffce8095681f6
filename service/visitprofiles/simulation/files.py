"""Simulated traffic as files."""

from pathlib import Path

import polars as pl

from visitprofiles.simulation.traffic import Traffic


def write_log(traffic: Traffic, path: Path) -> int:
    """Write the access log, and return its number of lines."""
    lines = 0
    with path.open("wb") as file:
        for batch in traffic.line_batches():
            batch.select("line").write_csv(file, include_header=False, quote_style="never")
            lines += len(batch)
    return lines


def write_truth(traffic: Traffic, path: Path) -> None:
    """Write a JSON object for each session of a person: who, when, and the planted profile."""
    start = pl.col("start_ms").cast(pl.Datetime("ms")).dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    with path.open("wb") as file:
        traffic.truth.select("address", "user_agent", start=start, profile="profile").write_ndjson(
            file
        )
