"""A window and the previous model to the next model."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from visitprofiles.catalogue import Catalogue, Listing
from visitprofiles.model.site_model import Model
from visitprofiles.model.withholding import with_names_of
from visitprofiles.profiles import ProfileModel
from visitprofiles.profiles.fitting import ProfileFit
from visitprofiles.profiles.identity import IdRegistry
from visitprofiles.recommend import tuning
from visitprofiles.recommend.serving.recommender import Recommender
from visitprofiles.recommend.signals import PRIOR
from visitprofiles.recommend.training.building import build_recommender, trending_votes
from visitprofiles.recommend.training.coefficients import fit_coefficients, fit_coverage
from visitprofiles.recommend.training.decayed_counts import DecayedCounts, PageCounts
from visitprofiles.recommend.training.holdout_scores import (
    HoldoutScores,
    ScoredSteps,
    score_held_out,
)
from visitprofiles.recommend.training.weighted_sessions import WeightedSessions
from visitprofiles.sessions import Window
from visitprofiles.sessions.counted import NEVER_MS
from visitprofiles.sessions.page_parts import is_in_groups
from visitprofiles.settings import Settings


def train(
    window: Window,
    previous: Model | None,
    settings: Settings,
    *,
    now_ms: int,
    registry: IdRegistry | None = None,
    catalogue: Catalogue | None = None,
) -> Model:
    """Return the next model. The same arguments give the same model."""
    previous = previous and with_names_of(previous, window.sessions.urls)
    before, outline = previous.profiles if previous else None, Future[ProfileModel]()
    # The profiles need more memory, so they stay on this thread, whose heap has the most free.
    with ThreadPoolExecutor(2, thread_name_prefix="training") as workers:
        model = workers.submit(_train, window, outline.result, previous, settings, catalogue)
        try:
            fit = ProfileFit(window, before, settings, now_ms, workers, None, registry, catalogue)
            outline.set_result(fit.outline())
        finally:
            outline.cancel()  # After a failure, `_train` must not wait for ever.
        profiles = fit.described()
        return replace(model.result(), profiles=profiles)


def train_on_profiles(
    window: Window,
    profiles: ProfileModel,
    previous: Model | None,
    settings: Settings,
    catalogue: Catalogue | None = None,
) -> Model:
    """Do the recommender's part of `train`."""
    return _train(window, lambda: profiles, previous, settings, catalogue)


def with_weights_after(
    model: Model, past: DecayedCounts, window: Window, settings: Settings
) -> Model:
    """Fit the blend anew, as a first model of `window` would that had counted `past` before it."""
    trainer, past = _Trainer.of(window, past, lambda: model.profiles, settings, model.catalogue)
    examples = trainer.holdout(past, None)
    holdout = replace(model.holdout, examples=examples.examples, weights=examples.weights)
    coefficients = fit_coefficients(holdout.examples, holdout.weights)
    recommender = replace(model.recommender, coefficients=coefficients)
    return replace(model, recommender=recommender, holdout=holdout)


def _train(
    window: Window,
    profiles: Callable[[], ProfileModel],
    previous: Model | None,
    settings: Settings,
    catalogue: Catalogue | None,
) -> Model:
    """`profiles` blocks until they are fitted, so it is called as late as possible."""
    decayed = DecayedCounts.empty()
    if previous and settings.half_life_windows:
        decayed = previous.decayed
    once_public = decayed.counted.pages.urls.drop_nulls()
    trainer, decayed = _Trainer.of(window, decayed, profiles, settings, catalogue)

    holdout = trainer.holdout(decayed, previous and previous.with_catalogue(catalogue))
    if previous and holdout.examples is previous.holdout.examples:
        coefficients = previous.recommender.coefficients
    else:
        start = previous.recommender.coefficients if previous else PRIOR
        coefficients = fit_coefficients(holdout.examples, holdout.weights, start)
    coverage = fit_coverage(holdout.examples, holdout.weights)
    decayed = decayed.advanced(window, trainer.weighted, settings)
    recommender = replace(
        trainer.recommender(decayed, len(window.sessions)),
        coefficients=coefficients,
        coverage=coverage,
    )

    # The counts take the recommender's page table, which has no private URL. They keep those that
    # were public under other settings, which may return, but not those that are gone.
    urls, served = decayed.counted.pages.urls, recommender.pages
    is_kept = urls.is_in(once_public.implode()).fill_null(False).to_numpy() & (served.visitors > 0)
    pages = replace(served, urls=urls, sessions=decayed.counted.pages.sessions)
    pages = pages.with_urls_of(is_kept | served.urls.is_not_null().to_numpy())
    decayed = replace(decayed, counted=PageCounts(pages, decayed.counted.counts))
    return Model(
        profiles(), recommender, decayed, holdout, window.end_ms or NEVER_MS, catalogue=catalogue
    )


def _parts_among(urls: pl.Series, window: Window) -> set[str]:
    """Return the pages of earlier windows that this one takes for parts of pages."""
    if not window.part_groups:
        return set()
    earlier = urls.filter(~urls.is_in(window.sessions.urls.implode())).drop_nulls()
    return {url for url in earlier.to_list() if is_in_groups(url, window.part_groups)}


@dataclass(frozen=True)
class _Trainer:
    weighted: WeightedSessions
    gone: frozenset[str]
    part_groups: frozenset[int]
    profiles: Callable[[], ProfileModel]
    settings: Settings
    listing: Listing | None

    @classmethod
    def of(
        cls,
        window: Window,
        decayed: DecayedCounts,
        profiles: Callable[[], ProfileModel],
        settings: Settings,
        catalogue: Catalogue | None,
    ) -> tuple[Self, DecayedCounts]:
        """Also return `decayed` with room for the window's pages."""
        decayed, weighted = decayed.with_pages_of(window.sessions, settings)
        pages = decayed.counted.pages
        gone = window.gone | _parts_among(pages.urls, window)
        listing = catalogue.for_log(pages.urls, pages.visitors) if catalogue else None
        return cls(weighted, gone, window.part_groups, profiles, settings, listing), decayed

    def recommender(self, decayed: DecayedCounts, stop: int) -> Recommender:
        """Build on the decayed counts, and on the sessions before `stop` that they lack."""
        sessions = self.weighted.sessions
        fresh = decayed.sessions.uncounted_shares(sessions, np.arange(len(sessions)) < stop)
        counted = decayed.counted.plus(self.weighted, fresh, tuning.MAX_FRESH_VIEWS)
        trending, profiles = trending_votes(self.weighted, stop), self.profiles().message.profiles
        return replace(
            build_recommender(counted, trending, profiles, self.gone, self.settings, self.listing),
            part_groups=self.part_groups,
            skip_rules=frozenset(self.settings.skip_rules),
        )

    def holdout(self, decayed: DecayedCounts, previous: Model | None) -> HoldoutScores:
        """Score the previous model on the views after it, which are then examples too.

        When there is none, or it knew too little of the site to stand for the next one, the
        examples come from holding the latest sessions out of the counts.
        """
        if previous is None:
            return HoldoutScores.empty().with_examples(self._hold_out(decayed, NEVER_MS))
        sessions, after_ms = self.weighted.sessions, previous.end_ms
        later = np.flatnonzero(sessions.ends_ms > after_ms)
        if not len(later):
            return previous.holdout
        weighted = self.weighted.take(later[-tuning.MAX_HELD_OUT_SESSIONS :])
        live = score_held_out(
            previous.recommender,
            previous.profiles,
            weighted,
            after_ms,
            tuning.LIVE_STEPS_PER_MODEL,
            self.settings,
        )
        is_outgrown = sessions.lengths[later].sum() > previous.recommender.pages.sessions.sum()
        examples = self._hold_out(decayed, after_ms) if is_outgrown else live
        return previous.holdout.with_score(live).with_examples(examples)

    def _hold_out(self, decayed: DecayedCounts, after_ms: int) -> ScoredSteps:
        size = len(self.weighted.sessions)
        stop = size - min(round(size * tuning.HELD_OUT_SHARE), tuning.MAX_HELD_OUT_SESSIONS)
        recommender, held_out = (
            self.recommender(decayed, stop),
            self.weighted.take(np.arange(stop, size)),
        )
        return score_held_out(
            recommender, self.profiles(), held_out, after_ms, tuning.MAX_EXAMPLES, self.settings
        )
