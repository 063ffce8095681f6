"""What a window shows of each visitor, for telling people from robots."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from visitprofiles.arrays import Bools, Floats, Ints, stable_order, sum_by
from visitprofiles.logs.views import Flag, Kind, TrafficSource
from visitprofiles.sessions import tuning
from visitprofiles.sessions.hash_join import is_among, numbered, positions_in
from visitprofiles.sessions.links import NEVER_MS, Links
from visitprofiles.sessions.table import Sessions, count_in_rows, differs, page_codes, renumber

_FOLDER, _ENDING = r"^[^/]*/[^/?]*/", r"\.[a-z]+$"


def browser_keys(addresses: Ints, agents: Ints) -> Ints:
    """Return one number for each address and agent."""
    return addresses.astype(np.uint64) << 32 | agents


class Cohorts:
    """Visitors, divided by something that they share."""

    def __init__(self, keys: NDArray[Any]) -> None:
        self.is_known: Bools = keys > 0
        if keys.max(initial=0) >= len(keys):
            keys = numbered(keys)
        self.numbers: Ints = keys.astype(np.intp)
        self._count = int(keys.max(initial=0)) + 1

    def sum(self, values: NDArray[Any]) -> Floats:
        """Return, for each visitor, the sum over its cohort."""
        if values.dtype == bool:
            sums = np.bincount(self.numbers.compress(values), minlength=self._count).astype(float)
        else:
            sums = sum_by(self.numbers, values)
        return sums.take(self.numbers)

    def split(self, marked: Bools) -> "Cohorts":
        """Return these cohorts with the marked visitors apart from the others."""
        parts = copy(self)
        parts.numbers, parts._count = 2 * self.numbers + marked, 2 * self._count
        return parts


class VisitorFacts:
    """Each property has an item for each visitor, and is worked out when a rule first asks.

    `sessions` are in order of visitor, and come from the histories that `links` are of. `assets`
    are the markers of that kind, and the parts of pages.
    """

    def __init__(
        self, sessions: Sessions, links: Links, markers: pl.DataFrame, assets: pl.DataFrame
    ) -> None:
        self._sessions, self._links, self._markers, self._assets = sessions, links, markers, assets
        is_first = differs(sessions.visitors)
        self._session_offsets = np.append(np.flatnonzero(is_first), len(sessions))
        self._offsets = sessions.offsets.take(self._session_offsets)
        self._firsts = self._offsets[:-1]
        hashes = sessions.visitors.take(self._session_offsets[:-1])
        both = np.append(markers["visitor"], assets["visitor"])
        self.of_markers, self._of_assets = np.split(positions_in(hashes, both), [len(markers)])
        """Each marker's visitor, or -1 for one without a session."""

    def of_sessions(self, marked: Bools) -> Bools:
        """Mark the sessions of the marked visitors."""
        return marked.take(self._sessions.visitor_numbers)

    @cached_property
    def addresses(self) -> Cohorts:
        return Cohorts(self._first("address"))

    @cached_property
    def networks(self) -> Cohorts:
        return Cohorts(self._first("network"))

    @cached_property
    def agents(self) -> Cohorts:
        return Cohorts(self._first("agent"))

    @cached_property
    def referrer_hosts(self) -> Cohorts:
        return Cohorts(self._first("referrer_host"))

    @cached_property
    def entries(self) -> Cohorts:
        """By the first page viewed."""
        return Cohorts(self._entry_pages)

    @cached_property
    def sections(self) -> Cohorts:
        """By that page's first folder and its file ending."""
        used, entries = renumber(self._entry_pages, len(self._sessions.urls))
        urls = self._sessions.urls.gather(used)
        folders = urls.str.extract(_FOLDER, 0).fill_null("")
        endings = urls.str.split("?").list.first().str.extract(_ENDING, 0).fill_null("")
        return Cohorts(page_codes(folders + endings).take(entries) + 1)

    @cached_property
    def from_search(self) -> Bools:
        return self._count(self._sessions.column("source") == TrafficSource.SEARCH.value) > 0

    @cached_property
    def source(self) -> Ints:
        """A search engine if any view came from one, and else the first view's `TrafficSource`."""
        return np.where(self.from_search, TrafficSource.SEARCH.value, self._first("source"))

    @cached_property
    def enters_inside(self) -> Bools:
        """Whether the first view claims a referrer on the site."""
        return self._links.is_internal[self._first_rows]

    @cached_property
    def enters_at_home(self) -> Bools:
        return self._sessions.urls.str.contains("^[^/]*/$").to_numpy()[self._entry_pages]

    @cached_property
    def has_id(self) -> Bools:
        return self._count(self._flags & Flag.HAS_ID.value > 0) > 0

    @cached_property
    def has_evidence(self) -> Bools:
        """False for an application's events, and for rows stored with no address and no markers."""
        is_event = self._flags & Flag.KNOWN_PERSON.value > 0
        return self._count((self._sessions.column("address") == 0) | is_event) < 1

    @cached_property
    def start_ms(self) -> Ints:
        return self._sessions.times_ms[self._firsts]

    @cached_property
    def by_start(self) -> Ints:
        """The visitors in order of `start_ms`."""
        return stable_order(self.start_ms)

    @cached_property
    def sessions(self) -> Ints:
        return np.diff(self._session_offsets)

    @cached_property
    def views(self) -> Ints:
        return np.diff(self._offsets)

    @cached_property
    def clicks(self) -> Ints:
        """Views that came, at a reader's pace, from a page that the visitor had viewed."""
        waited_ms = self._links.after_referrer_ms
        is_click = (waited_ms > tuning.CLICK_MS) & (waited_ms < NEVER_MS)
        return self._count(self._sessions.of_views(is_click))

    @cached_property
    def jumps(self) -> Ints:
        """Views within a session that had no referrer."""
        is_jump = self._is_direct.copy()
        is_jump[self._sessions.offsets[:-1]] = False
        return self._count(is_jump)

    @cached_property
    def unlinked_pages(self) -> Ints:
        return self._count(self._is_direct & self._sessions.of_views(self._links.previous < 0))

    @cached_property
    def drawing_views(self) -> Ints:
        """Views that drew assets."""
        return self._count(self._sessions.of_views(self._links.drew_assets))

    @cached_property
    def entry_drew_assets(self) -> Bools:
        return self._links.drew_assets[self._first_rows]

    @cached_property
    def loads_assets(self) -> Bools:
        # Scanners guess at scripts. A browser misses one only where a page names it.
        assets = {name: self._assets[name].to_numpy() for name in self._assets.columns}
        is_real = (assets["flags"] & Flag.FAILED.value == 0) | (assets["referrer"] > 0)
        loads = (self.drawing_views > 0) | self._marked(self._of_assets.compress(is_real))
        if self.has_id.any():  # A browser may send its cookie with pages and not with assets.
            browsers = browser_keys(self._first("address"), self._first("agent"))
            loads |= is_among(browsers, browser_keys(assets["address"], assets["agent"])[is_real])
        return loads

    @cached_property
    def loads_icon(self) -> Bools:
        return self._have_marker(Kind.ICON)

    @cached_property
    def tries_logins(self) -> Bools:
        return self._have_marker(Kind.LOGIN)

    @cached_property
    def looks_human(self) -> Bools:
        """Marks those who look like people, whatever their assets."""
        return self.from_search | (self.clicks > 0)

    @cached_property
    def _flags(self) -> Ints:
        return self._sessions.column("flags")

    @cached_property
    def _is_direct(self) -> Bools:
        marked: Bools = self._sessions.column("source") == TrafficSource.DIRECT.value
        return marked

    @cached_property
    def _entry_pages(self) -> Ints:
        return self._sessions.pages[self._firsts]

    @cached_property
    def _first_rows(self) -> Ints:
        return self._sessions.rows_of(self._firsts)

    def _first(self, name: str) -> Ints:
        assert self._sessions.table
        return self._sessions.table[name].take(self._first_rows)

    def _count(self, marked: Bools) -> Ints:
        return count_in_rows(self._offsets, marked)

    def _have_marker(self, kind: Kind) -> Bools:
        is_of_kind = self._markers["kind"].to_numpy() == kind.value
        return self._marked(self.of_markers.compress(is_of_kind))

    def _marked(self, numbers: Ints) -> Bools:
        marked = np.zeros(len(self._firsts) + 1, bool)
        marked[numbers] = True
        return marked[:-1]
