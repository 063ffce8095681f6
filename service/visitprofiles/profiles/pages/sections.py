"""The sections of a site: the folders that its pages are under."""

import numpy as np
import polars as pl
from scipy.sparse import csc_array

from visitprofiles.arrays import offsets_of


def section_names(urls: pl.Series, levels: int) -> list[str]:
    """Return the sections that these pages are under, down to `levels` deep, in sorted order.

    `/a/b/c?d` is under `/a/` and `/a/b/`. A host counts as a level.
    """
    folders = urls.str.extract(rf"^(/?(?:[^/?]+/){{1,{levels}}})").drop_nulls().unique()
    found = [folders]
    for _ in range(levels - 1):
        found.append(found[-1].str.extract(r"^(.+/)[^/]+/$").drop_nulls().unique())
    return pl.concat(found).unique().sort().to_list()


def section_table(urls: pl.Series, sections: list[str]) -> csc_array:
    """Return a `[page, section]` table of ones. `urls` are sorted, so each section is a range."""
    names = pl.Series(sections, dtype=pl.String)
    after = names.str.strip_suffix("/") + chr(ord("/") + 1)
    starts, stops = (urls.search_sorted(it, "left").to_numpy().astype(int) for it in (names, after))
    offsets = offsets_of(stops - starts)
    pages = np.repeat(starts - offsets[:-1], stops - starts) + np.arange(offsets[-1])
    ones = np.ones(len(pages), np.float32)
    return csc_array((ones, pages, offsets), (len(urls), len(sections)))
