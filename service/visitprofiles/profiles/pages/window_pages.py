"""What is known of a window's pages: their paths, their sections, and which may be named."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from visitprofiles.arrays import Bools, Ints
from visitprofiles.catalogue import Listing
from visitprofiles.profiles.pages.public_pages import is_public, linked_clients, linked_views
from visitprofiles.profiles.pages.sections import section_names, section_table
from visitprofiles.sessions import Sessions
from visitprofiles.sessions.tree import PagePaths

DATE_FOLDERS = re.compile(
    r"(?:/(?:19|20)\d\d(?:[/-](?:\d\d?|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)){0,2})+/"
)
MAX_GROUPED_PAGES = 100_000
"""Bounds the time to learn groups, and the stored model. Of more pages, the busiest take part."""
_SECTION_LEVELS = 4


@dataclass(frozen=True)
class WindowPages:
    """Every list and array is in the order of the sessions' `urls`."""

    _sessions: Sessions
    _min_visitors: int
    _listed: Sequence[str]
    listing: Listing | None
    """The catalogue."""

    @classmethod
    def of(
        cls,
        sessions: Sessions,
        min_visitors: int,
        listed: Sequence[str] = (),
        listing: Listing | None = None,
    ) -> Self:
        """`listed` is the setting `public_pages`."""
        return cls(sessions, min_visitors, listed, listing)

    def with_sessions(self, sessions: Sessions) -> Self:
        return replace(self, _sessions=sessions)

    def __len__(self) -> int:
        return len(self.series)

    @property
    def series(self) -> pl.Series:
        return self._sessions.urls

    @cached_property
    def urls(self) -> list[str]:
        return self.series.to_list()

    @property
    def visitors(self) -> Ints:
        return self._sessions.page_visitors

    def find(self, urls: Iterable[str]) -> Ints:
        """Return the number of each page, or -1."""
        wanted = pl.Series(list(urls), dtype=pl.String)
        if not len(self):
            return np.full(len(wanted), -1)
        places = self.series.search_sorted(wanted, "left").clip(upper_bound=len(self) - 1)
        return np.where(self.series.gather(places) == wanted, places.to_numpy().astype(int), -1)

    def among(self, urls: Iterable[str]) -> Bools:
        """Mark the pages that are in `urls`."""
        marked = np.zeros(len(self) + 1, bool)
        marked[self.find(urls)] = True
        return marked[:-1]

    @cached_property
    def may_be_grouped(self) -> Bools:
        """Marks the busiest `MAX_GROUPED_PAGES`, without any that tie with a page left out."""
        if len(self) <= MAX_GROUPED_PAGES:
            return np.ones(len(self), bool)
        place = -MAX_GROUPED_PAGES - 1
        busiest: Bools = self.visitors > np.partition(self.visitors, place)[place]
        return busiest

    @cached_property
    def paths(self) -> PagePaths:
        return PagePaths.of_urls(self.series)

    @cached_property
    def undated_paths(self) -> PagePaths:
        """The paths without `DATE_FOLDERS`, where that leaves a step."""
        dated = self.dated
        urls = self.series.gather(dated).str.replace_all(DATE_FOLDERS.pattern, "/")
        has_step = urls.str.contains("[^/]")
        return self.paths.replaced(dated[has_step], PagePaths.of_urls(urls.filter(has_step)))

    @cached_property
    def dated(self) -> Ints:
        """The pages in a folder that is a date."""
        return self.series.str.contains(DATE_FOLDERS.pattern).arg_true().to_numpy()

    @cached_property
    def public(self) -> Bools:
        """Whether naming the page gives nobody away."""
        sessions, least = self._sessions, self._min_visitors
        if self.visitors.max(initial=0) < least:
            return np.zeros(len(self), bool)
        linked = linked_clients(sessions, linked_views(sessions, least), least)
        if self.listing:  # Its pages need no link, as those of `public_pages` don't.
            linked = np.where(self.listing.lists(sessions.urls), least, linked)
        return is_public(sessions.urls, self.visitors, linked, least, self._listed)

    @cached_property
    def sections(self) -> tuple[list[str], csr_array]:
        """The sections that hold a public page, and a `[page, section]` table of ones."""
        names = section_names(self.series.filter(self.public), _SECTION_LEVELS)
        return names, section_table(self.series, names).tocsr()
