"""What every algorithm is given: a window's distinct sessions, their weights, and the pages."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self, TypeAlias

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Floats, Ints, cap_weights, sum_by
from visitprofiles.catalogue import Listing
from visitprofiles.clustering import weighted_sample
from visitprofiles.profiles import tuning
from visitprofiles.profiles.grouping.sketch import WindowSketch
from visitprofiles.profiles.pages.categories import Categories, categorise
from visitprofiles.profiles.pages.hierarchy import Hierarchy, choose_hierarchy, counted_views
from visitprofiles.profiles.pages.window_pages import WindowPages
from visitprofiles.sessions import (
    PageSets,
    PageTree,
    SessionDissimilarity,
    Sessions,
    Window,
    distinct_sessions,
)
from visitprofiles.settings import ProfileSettings

Medoid: TypeAlias = list[str]
"""A medoid by its pages, so that it outlives the window that it came from."""


@dataclass(frozen=True)
class DistinctSessions:
    """The objects to cluster: each distinct session once, and then the earlier medoids."""

    dissimilarity: SessionDissimilarity
    urls: pl.Series
    sets: PageSets
    """Each object's pages, as positions in `urls`."""
    of_session: Ints
    """Each session's object."""
    earlier: dict[tuple[str, ...], int]

    @classmethod
    def of(
        cls,
        sessions: Sessions,
        window_pages: WindowPages,
        hierarchy: Hierarchy,
        earlier: Iterable[Medoid],
        *,
        repeats: bool,
    ) -> Self:
        medoids = list(dict.fromkeys(map(tuple, earlier)))
        wanted = sorted({url for medoid in medoids for url in medoid})
        numbers = dict(zip(wanted, window_pages.find(wanted).tolist(), strict=True))
        absent = [url for url in wanted if numbers[url] < 0]
        numbers |= {url: len(window_pages) + at for at, url in enumerate(absent)}
        urls = pl.concat([window_pages.series, pl.Series(absent, dtype=pl.String)])

        counted = None
        if (is_hub := window_pages.among(hierarchy.hubs)).any():
            counted = counted_views(is_hub[sessions.pages], sessions.offsets)
        found = distinct_sessions(sessions, repeats=repeats, counted=counted)
        sets = found.sets + PageSets.from_lists(
            [[numbers[url] for url in hierarchy.without_hubs(medoid)] for medoid in medoids]
        )
        objects = {medoid: len(found.sets) + at for at, medoid in enumerate(medoids)}
        dissimilarity = SessionDissimilarity(
            sets, PageTree.of(hierarchy.paths_of(window_pages, absent))
        )
        return cls(dissimilarity, urls, sets, found.of_session, objects)

    def take(self, objects: Ints, earlier: Sequence[Medoid]) -> Self:
        """Return the same for some sessions, given as their `objects`, and some earlier medoids."""
        wanted = np.concatenate([objects, self.objects(earlier)])
        kept, positions = np.unique(wanted, return_inverse=True)
        of_session, of_medoid = np.split(positions, [len(objects)])
        medoids = dict(zip(map(tuple, earlier), of_medoid.tolist(), strict=True))
        dissimilarity, sets = self.dissimilarity.take(kept), self.sets.take(kept)
        return type(self)(dissimilarity, self.urls, sets, of_session, medoids)

    @property
    def has_two_pages(self) -> Bools:
        """Marks the sessions with two or more different pages that count."""
        pages, offsets = self.sets.pages, self.sets.offsets
        differ: Bools = pages[offsets[:-1]] != pages[offsets[1:] - 1]
        return differ[self.of_session]

    def weigh(self, session_weights: Floats) -> Floats:
        """Return each object's weight."""
        return sum_by(self.of_session, session_weights, len(self.dissimilarity))

    def objects(self, earlier: Sequence[Medoid]) -> Ints:
        return np.array([self.earlier[tuple(medoid)] for medoid in earlier], np.int64)

    def medoids(self, objects: Ints) -> list[Medoid]:
        sets = self.sets.take(objects)
        urls = self.urls.gather(sets.pages).to_list()
        return [sorted(urls[start:stop]) for start, stop in pairwise(sets.offsets.tolist())]


@dataclass(frozen=True)
class FitInputs:
    sessions: Sessions
    window_pages: WindowPages
    hierarchy: Hierarchy
    category_rules: Sequence[str]
    distinct: DistinctSessions
    weights: Floats
    """What each session counts for in shares and summaries."""
    fit_weights: Floats
    """What each session counts for in the fit."""
    searched: WindowSketch | None = None
    """The window on which the hierarchy and the medoids were last sought."""
    is_settled: bool = False
    """Whether that is an earlier window, and so like this one that they are not sought again."""

    @classmethod
    def of(
        cls,
        sessions: Sessions,
        window_pages: WindowPages,
        hierarchy: Hierarchy,
        weights: Floats,
        fit_weights: Floats,
        earlier: Iterable[Medoid],
        settings: ProfileSettings,
    ) -> Self:
        distinct = DistinctSessions.of(
            sessions, window_pages, hierarchy, earlier, repeats=settings.count_repeats
        )
        return cls(
            sessions, window_pages, hierarchy, settings.category, distinct, weights, fit_weights
        )

    @classmethod
    def of_window(
        cls,
        window: Window,
        previous: Hierarchy | None,
        earlier: Iterable[Medoid],
        settings: ProfileSettings,
        rng: np.random.Generator,
        searched: WindowSketch | None = None,
        listing: Listing | None = None,
        fits: int = 0,
    ) -> Self:
        """`previous`, `earlier` and `searched` are from the last fit, of `fits` so far."""
        sessions = window.sessions
        window_pages = WindowPages.of(
            sessions, settings.min_page_visitors, settings.public_pages, listing
        )
        weights = visitor_weights(sessions, max_visitor_sessions(sessions))
        fit_weights = _with_recency(sessions, weights) if window.live else weights
        sketch = WindowSketch.of(sessions, fit_weights, settings)
        is_settled = bool(previous and searched and sketch.is_like(searched, settings))
        if previous and (is_settled or _skips_paths_check(previous, sketch, searched, fits)):
            hierarchy = previous
        else:
            hierarchy = choose_hierarchy(
                sessions, window_pages, fit_weights, previous, settings.hierarchy, rng
            )
        hierarchy = replace(hierarchy, listing=listing)
        inputs = cls.of(sessions, window_pages, hierarchy, weights, fit_weights, earlier, settings)
        return replace(inputs, searched=searched if is_settled else sketch, is_settled=is_settled)

    @cached_property
    def categories(self) -> Categories:
        return categorise(self.window_pages, self.hierarchy, self.category_rules)

    def sample(self, size: int, earlier: Sequence[Medoid], rng: np.random.Generator) -> Self:
        """Return about `size` of the sessions, with weights under which they stand for all."""
        if len(self.sessions) <= size:
            return self
        kept, fit_weights = weighted_sample(self.fit_weights, size, np.zeros(0, np.intp), rng)
        return replace(
            self,
            sessions=self.sessions.take(kept),
            distinct=self.distinct.take(self.distinct.of_session[kept], earlier),
            weights=self.weights[kept] * fit_weights / self.fit_weights[kept],
            fit_weights=fit_weights,
        )


def _skips_paths_check(
    hierarchy: Hierarchy, sketch: WindowSketch, searched: WindowSketch | None, fits: int
) -> bool:
    """Return whether the check that paths suffice can be left to a later fit."""
    if not (hierarchy.kind == "paths" and searched and fits % tuning.PATHS_CHECK_FITS):
        return False
    return (
        sketch.conditions == searched.conditions
        and searched.sessions >= tuning.PATHS_CHECK_SESSIONS
        and abs(sketch.sessions / searched.sessions - 1) < tuning.PATHS_CHECK_GROWTH
    )


def visitor_weights(sessions: Sessions, cap: float) -> Floats:
    """Return 1 for each session, or less so that no visitor counts for more than `cap` sessions."""
    return cap_weights(sessions.visitor_sessions, cap).take(sessions.visitor_numbers)


def max_visitor_sessions(sessions: Sessions) -> float:
    """Return how many sessions one visitor may count for in the profiles."""
    return max(tuning.MIN_VISITOR_CAP, tuning.VISITOR_CAP_SHARE * len(sessions.visitor_sessions))


def _with_recency(sessions: Sessions, weights: Floats) -> Floats:
    """Return `weights` with the last minutes raised, so that a new crowd soon has a profile."""
    freshness = weights * np.exp((sessions.ends_ms - sessions.ends_ms.max()) / tuning.RECENCY_MS)
    total = float(weights.sum())
    share = min(tuning.MAX_SESSION_RECENCY_SHARE, tuning.MAX_RECENCY_SHARE / (freshness.sum() or 1))
    raised: Floats = freshness * total * share
    return weights + raised
