"""The public logs and clickstreams as tables of views, and as longer logs."""

import gzip

import polars as pl

from benchmarks.harness import data_folder
from visitprofiles.cli.reading import read_views
from visitprofiles.logs.views import views_frame
from visitprofiles.settings import Settings

_SPECIAL_OCTETS = (104, 127, 172)
"""With the logs' second octets, these would start a CDN's, a loopback or a private address."""


def public_views(name):
    """Return the views of a log, by its name without `.log.gz`, or of `BMS` as `/product/ID`."""
    if name != "BMS":
        return read_views([data_folder() / "logs" / f"{name}.log.gz"], Settings()).views
    path = data_folder() / "clickstreams" / "BMS.dat.gz"
    clicks = pl.read_csv(path, separator=" ", has_header=False, new_columns=["session", "item"])
    columns = clicks.select(
        visitor=pl.col("session").cast(pl.UInt64),
        time_ms=pl.col("session") * 1000 + pl.int_range(pl.len()).over("session") * 10_000,
        page=pl.format("/product/{}", "item"),
    )
    return views_frame(columns.to_dict())


def write_copies(name, path, lines):
    """Repeat a log up to `lines`, with other addresses in each copy so that no cache is spared."""
    text = gzip.decompress((data_folder() / "logs" / f"{name}.log.gz").read_bytes())
    real = [line.partition(b".")[2] or line for line in text.splitlines(keepends=True)]
    octets = (it for it in range(11, 224) if it not in _SPECIAL_OCTETS)
    with path.open("wb") as file:
        for written in range(0, lines, len(real)):
            start = b"%d." % next(octets)
            file.write(start + start.join(real[: lines - written]))
