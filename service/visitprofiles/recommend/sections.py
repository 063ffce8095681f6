"""The folders of a site, for pages of which too little is known."""

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Floats
from visitprofiles.recommend.counts import Table
from visitprofiles.recommend.pages import MAX_PAGES
from visitprofiles.recommend.rows import Entries, entries_of

_LEVELS = 5


def section_entries(
    urls: pl.Series, showable: Bools, popularity: Floats
) -> tuple[dict[str, int], Entries]:
    """Return how many showable pages are under each folder, and a row of them for each."""
    shown = np.flatnonzero(showable)
    folders = [
        pl.col("url").str.extract(rf"^(/?(?:[^/?]+/){{{level}}})").alias(str(level))
        for level in range(1, _LEVELS + 1)
    ]
    pairs = (
        pl.DataFrame({"page": shown, "url": urls.gather(shown)})
        .select("page", *folders)
        .unpivot(index="page", value_name="folder")
        .drop_nulls()
        .with_columns(number=pl.col("folder").rank("dense") - 1)
        .filter(pl.col("number") < MAX_PAGES)
    )
    pages, numbers = pairs["page"].to_numpy(), pairs["number"].to_numpy().astype(np.int64)
    sizes = dict(pairs.group_by("folder").len().sort("folder").iter_rows())
    return sizes, entries_of(Table.SECTION, numbers, pages, popularity[pages])
