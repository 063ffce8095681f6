"""The sections of a site: the folders that its pages are under."""

import numpy as np
import polars as pl
from scipy.sparse import csc_array

from visitprofiles.arrays import offsets_of


def without_hosts(urls: pl.Series) -> pl.Series:
    return urls.str.replace("^[^/]+", "")


def section_names(urls: pl.Series, levels: int) -> list[str]:
    """Return the sections that these pages are under, down to `levels` deep, in sorted order.

    `/a/b/c?d` is under `/a/` and `/a/b/`. A host counts as a level.
    """
    names: set[str] = set()
    for folder in urls.str.extract(rf"^(/?(?:[^/?]+/){{1,{levels}}})").unique().to_list():
        while folder and folder != "/" and folder not in names:
            names.add(folder)
            folder = folder[: folder.rfind("/", 0, -1) + 1]
    return sorted(names)


def section_table(urls: pl.Series, sections: list[str]) -> csc_array:
    """Return a `[page, section]` table of ones. `urls` are sorted, so each section is a range."""
    after = [name[:-1] + chr(ord("/") + 1) for name in sections]
    bounds = urls.search_sorted(pl.Series(sections + after, dtype=pl.String), "left")
    starts, stops = bounds.to_numpy().astype(np.int64).reshape(2, -1)
    offsets = offsets_of(stops - starts)
    pages = np.repeat(starts - offsets[:-1], stops - starts) + np.arange(offsets[-1])
    ones = np.ones(len(pages), np.float32)
    return csc_array((ones, pages, offsets), (len(urls), len(sections)))
