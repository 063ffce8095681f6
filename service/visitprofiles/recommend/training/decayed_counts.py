"""Decaying counts of closed sessions, carried from model to model.

Sessions are added in hourly batches, once they can no longer grow or turn out to be a robot's. The
rest are counted anew for each model, so its cost does not grow with the window.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Floats, Ints
from visitprofiles.profiles.pages.public_pages import linked_clients, linked_views
from visitprofiles.recommend import tuning
from visitprofiles.recommend.tables import NO_PAGE, PageTable
from visitprofiles.recommend.training.counts import Counts
from visitprofiles.recommend.training.weighted_sessions import Steps, WeightedSessions
from visitprofiles.sessions import Sessions, Window
from visitprofiles.sessions.counted import LATE_LINES_MS, NEVER_MS, CountedSessions
from visitprofiles.settings import Settings

_CHUNK_VIEWS = 250_000
"""How many views are counted at once, which bounds the memory that it takes."""


@dataclass(frozen=True)
class PageCounts:
    """Counts, and the pages that they are of."""

    pages: PageTable
    counts: Counts

    @classmethod
    def empty(cls) -> Self:
        return cls(PageTable.blank(np.zeros(0, np.int64)), Counts.empty())

    def with_pages_of(self, sessions: Sessions, linked: Ints) -> tuple[Self, Ints]:
        """Make room for `sessions`, and return the number of each of their `urls`."""
        pages, numbers = self.pages.with_pages_of(sessions, linked)
        return type(self)(pages, self.counts.renumbered(pages.numbers(self.pages.hashes))), numbers

    def renamed(self, rename: Callable[[str], str | None]) -> Self:
        """Give each page the name that `rename` returns for it, or forget it for None.

        A page that is known only by its hash stays. It gets a name only from a later view.
        """
        urls = [url and (rename(url) or "") for url in self.pages.urls.to_list()]
        return self._renamed(pl.Series(urls, dtype=pl.String))[0]

    def with_one_spelling(self, current: Ints) -> tuple[Self, Ints]:
        """Merge each page's spellings under the one numbered in `current`, and renumber those."""
        is_listed = current != NO_PAGE
        main = self.pages.main_spellings(current[is_listed])
        if (main == np.arange(len(main))).all():
            return self, current
        counted, numbers = self._renamed(self.pages.urls.gather(main))
        return counted, np.where(is_listed, numbers[current * is_listed], NO_PAGE)

    def plus(
        self, weighted: WeightedSessions, shares: Floats, max_views: int = tuning.MAX_BATCH_VIEWS
    ) -> Self:
        """Count each session for its share, or as many of the last as hold `max_views`."""
        chosen = np.flatnonzero(shares)
        views_after = np.cumsum(weighted.sessions.lengths[chosen][::-1])[::-1]
        chunks = np.where(views_after <= max_views, views_after // _CHUNK_VIEWS, -1)
        counted = self
        for chunk in range(chunks.max(initial=-1), -1, -1):
            part = chosen[chunks == chunk]
            counted = counted._plus(weighted.take(part).scaled(shares[part]))
        return counted

    def decayed(self, factor: float) -> Self:
        pages = replace(self.pages, sessions=self.pages.sessions * np.float32(factor))
        return type(self)(
            pages, replace(self.counts, values=self.counts.values * np.float32(factor))
        )

    def _renamed(self, urls: pl.Series) -> tuple[Self, Ints]:
        pages, numbers = self.pages.renamed(urls)
        return type(self)(pages, self.counts.renumbered(numbers)), numbers

    def _plus(self, weighted: WeightedSessions) -> Self:
        sessions, steps = weighted.sessions, Steps.of(weighted.sessions)
        viewed = weighted.pages[steps.is_new]
        added = np.bincount(viewed, weighted.votes[steps.is_new], NO_PAGE + 1)[: len(self.pages)]
        pages = self.pages.with_views(weighted.pages, sessions, weighted.is_linked)
        pages = replace(pages, sessions=pages.sessions + added.astype(np.float32))
        counts = self.counts + Counts.of(weighted, steps)
        return type(self)(pages, counts.pruned())


@dataclass(frozen=True)
class DecayedCounts:
    counted: PageCounts
    until_ms: int
    """The last batch took the sessions that had ended by then. More of those may yet arrive."""
    sessions: CountedSessions

    @classmethod
    def empty(cls) -> Self:
        return cls(PageCounts.empty(), NEVER_MS, CountedSessions.empty())

    def with_pages_of(
        self, sessions: Sessions, settings: Settings
    ) -> tuple[Self, WeightedSessions]:
        """Make room for `sessions`, and return them ready to be counted."""
        is_linked = linked_views(sessions, settings.min_page_visitors)
        linked = linked_clients(sessions, is_linked, settings.min_page_visitors)
        counted, numbers = self.counted.with_pages_of(sessions, linked)
        if "spellings" not in settings.skip_rules:
            counted, numbers = counted.with_one_spelling(numbers)
        return replace(self, counted=counted), WeightedSessions.of(sessions, numbers, is_linked)

    def advanced(self, window: Window, weighted: WeightedSessions, settings: Settings) -> Self:
        """Take in the sessions that have closed, and those that have arrived late."""
        if not settings.half_life_windows or window.start_ms is None or window.end_ms is None:
            return self
        closed_ms = window.end_ms - settings.timeout_ms - LATE_LINES_MS
        if closed_ms < self.until_ms + tuning.BATCH_MS:
            return self
        half_lives = (closed_ms - self.until_ms) / half_life_ms(window, settings)
        is_closed = window.sessions.ends_ms <= closed_ms
        shares = self.sessions.uncounted_shares(window.sessions, is_closed)
        counted = self.counted.decayed(0.5**half_lives).plus(weighted, shares)
        sessions = self.sessions.plus(window.sessions, is_closed).aged(window.end_ms, settings)
        return type(self)(counted, closed_ms, sessions)

    def with_past(self, window: Window, among: Bools, half_ms: float, settings: Settings) -> Self:
        """Take in the marked sessions of an earlier window, decayed as if they had come in time.

        All their pages are then named, private ones too.
        """
        sessions = window.sessions
        shares = self.sessions.uncounted_shares(sessions, among)
        if not shares.any():
            return self
        until_ms = max(self.until_ms, int(sessions.ends_ms[among].max()))
        shares *= 0.5 ** (np.maximum(until_ms - sessions.ends_ms, 0) / half_ms)
        ready, weighted = self.with_pages_of(sessions, settings)
        counted = ready.counted.decayed(0.5 ** ((until_ms - self.until_ms) / half_ms))
        noted = self.sessions.plus(sessions, among)
        return type(self)(counted.plus(weighted, shares), until_ms, noted)


def half_life_ms(window: Window, settings: Settings) -> float:
    span_ms = max((window.end_ms or 0) - (window.start_ms or 0), settings.window_ms)
    return span_ms * settings.half_life_windows
