"""Splits a log by time, trains every method on the first part and scores it on the rest."""

from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from threading import Event
from typing import Self

import numpy as np
import polars as pl

from visitprofiles.catalogue import Catalogue
from visitprofiles.errors import UserError
from visitprofiles.evaluation import baselines
from visitprofiles.evaluation.deployed import deployed_ranks
from visitprofiles.evaluation.ranking import NumberedSteps, Ranks, TrainingPages
from visitprofiles.evaluation.report import (
    RARE_VISITORS,
    Evaluation,
    method_score,
    rare_steps,
    score_bands,
)
from visitprofiles.evaluation.served import ServedLists
from visitprofiles.evaluation.stan import Stan, StanParameters, tune
from visitprofiles.model import Model
from visitprofiles.model.training import train_on_profiles
from visitprofiles.profiles import ProfileModel, fit_profiles
from visitprofiles.recommend.training.coefficients import signal_shares
from visitprofiles.recommend.training.holdout_scores import Replay, sample
from visitprofiles.sessions import Sessions, Window, whole_window
from visitprofiles.sessions.aliases import without_spellings
from visitprofiles.settings import Settings

_TRAINING_SHARE = 0.8
_MAX_TEST_STEPS = 30_000
_MAX_TUNING_STEPS = 1500
"""These two bound the time. STAN is scored on the second for each point of its grid."""
_DEPLOYED_SHARE = 0.6
"""Of the progress bar."""


@dataclass(frozen=True)
class TrainTestSplit:
    at_ms: int
    training: Window
    test_sessions: int
    test: NumberedSteps

    @classmethod
    def of(
        cls,
        views: pl.DataFrame,
        sessions: Sessions,
        max_steps: int,
        settings: Settings,
        catalogue: Catalogue | None = None,
    ) -> Self:
        """Split at the start of a session. Sessions under way then are cut short."""
        at_ms = (
            int(sessions.starts_ms[int(len(sessions) * _TRAINING_SHARE)]) if len(sessions) else 0
        )
        training = whole_window(views.filter(pl.col("time_ms") < at_ms), settings)
        test = sessions.take(sessions.starts_ms >= at_ms)
        listing = catalogue.for_sessions(sessions) if catalogue else None
        known_pages = TrainingPages.of(training, settings, listing)
        if "spellings" not in settings.skip_rules:
            test = _spelled_as(test, known_pages.urls)
        replay = Replay.of(test, settings, listing)
        steps = sample(np.arange(len(replay)), max_steps, np.random.default_rng(settings.seed))
        return cls(at_ms, training, len(test), NumberedSteps.of(replay.take(steps), known_pages))


def _spelled_as(sessions: Sessions, urls: list[str]) -> Sessions:
    """The busiest spelling in a whole log need not be that of its first part."""
    known = pl.Series(urls, dtype=pl.String)
    names = dict(zip(without_spellings(known).to_list(), urls, strict=True))
    spelled = map(names.get, without_spellings(sessions.urls).to_list(), sessions.urls.to_list())
    return sessions.renamed(pl.Series(spelled, dtype=pl.String))


def evaluate(
    views: pl.DataFrame,
    settings: Settings,
    *,
    catalogue: Catalogue | None = None,
    as_deployed: bool = True,
    advance: Callable[[float], None] = lambda share: None,
) -> Evaluation:
    """Score every method. `advance` is told each share of the work as it is done."""
    # Pages as numbers spare each cut their hashing.
    views = views.cast({"page": pl.Categorical(pl.Categories.random())})
    sessions = whole_window(views, settings).sessions
    if not len(sessions):
        raise UserError("There are no sessions. `visitprofiles check` shows what became of lines.")
    split = TrainTestSplit.of(views, sessions, _MAX_TEST_STEPS, settings, catalogue)
    _check(split, settings)
    no_profiles = fit_profiles(Window(Sessions.empty()), None, settings, now_ms=split.at_ms)
    is_stopped = Event()

    def progress(part: float) -> Callable[[float], None]:
        def report(share: float) -> None:
            if is_stopped.is_set():
                raise CancelledError
            advance(part * share)

        return report

    with ThreadPoolExecutor(1) as pool:
        try:
            retrained = as_deployed and pool.submit(
                deployed_ranks,
                views,
                sessions.starts_ms,
                split.test.replay,
                no_profiles,
                settings,
                catalogue,
                progress(_DEPLOYED_SHARE),
            )
            report = progress(1 - _DEPLOYED_SHARE * as_deployed)
            once = _TrainedOnce.of(views, split, no_profiles, settings, catalogue, report)
            return _evaluation(split, once, retrained.result() if retrained else None)
        finally:
            is_stopped.set()


@dataclass(frozen=True)
class _TrainedOnce:
    """What the methods that learn from the training part alone made of the test steps."""

    standard: dict[str, Ranks]
    stan_tuning: StanParameters
    model: Model
    served: ServedLists
    without_profiles: ServedLists

    @classmethod
    def of(
        cls,
        views: pl.DataFrame,
        split: TrainTestSplit,
        no_profiles: ProfileModel,
        settings: Settings,
        catalogue: Catalogue | None,
        advance: Callable[[float], None],
    ) -> Self:
        training, sessions, test = split.training, split.training.sessions, split.test
        tuning = _tuned_stan(
            views.filter(pl.col("time_ms") < split.at_ms), sessions, settings, catalogue
        )
        advance(1 / 3)
        profiles = fit_profiles(
            training, None, settings, now_ms=split.at_ms, catalogue=catalogue, described=False
        )
        standard = {
            "popularity": test.ranks(baselines.popularity()),
            "profiles": test.ranks(baselines.profiles(sessions, test, profiles)),
            "markov": test.ranks(baselines.markov(sessions, test)),
            "sequential_rules": test.ranks(baselines.sequential_rules(sessions, test)),
            "stan": test.ranks(Stan(sessions, test).scorer(tuning)),
        }
        advance(1 / 3)
        models = [
            train_on_profiles(training, each, None, settings, catalogue)
            for each in (profiles, no_profiles)
        ]
        served, plain = (ServedLists.of(model, test.replay) for model in models)
        advance(1 / 3)
        return cls(standard, tuning, models[0], served, plain)


def _evaluation(split: TrainTestSplit, once: _TrainedOnce, deployed: Ranks | None) -> Evaluation:
    test, known, model, served = split.test, split.test.known, once.model, once.served.ranks
    results = once.standard | {
        "served_without_profiles": once.without_profiles.ranks,
        "served": served,
        **({"deployed": deployed} if deployed else {}),
    }
    showable = {known.urls[page] for page in np.flatnonzero(known.showable)}
    links = set(map(model.recommender.index.link, showable))
    visitors = test.replay.sessions.visitors[test.replay.owners]
    scores = {
        name: method_score(it, served, visitors, showable if name in once.standard else links)
        for name, it in results.items()
    }
    is_rare = np.append(known.visitors, 0) < RARE_VISITORS  # The last is for unknown pages.
    is_from_rare, is_to_rare = is_rare[test.last_pages], is_rare[test.targets]
    return Evaluation(
        split_at=datetime.fromtimestamp(split.at_ms / 1000, UTC),
        training_sessions=len(split.training.sessions),
        test_sessions=split.test_sessions,
        steps=len(test.replay),
        showable_pages=len(showable),
        reachable_share=np.append(known.showable, False)[test.targets].mean(),
        deployed=scores.pop("deployed", None),
        methods=scores,
        from_rare_pages=rare_steps(results, visitors, is_from_rare),
        to_rare_pages=rare_steps(results, visitors, is_to_rare),
        rare_pages=rare_steps(results, visitors, is_from_rare | is_to_rare),
        stan_tuning=asdict(once.stan_tuning),
        signal_shares=signal_shares(model.holdout.examples, model.recommender.coefficients),
        calibration=score_bands(once.served),
    )


def _check(split: TrainTestSplit, settings: Settings) -> None:
    if not split.test.known.showable.any():
        raise UserError(
            f"There is nothing to recommend: no linked page that the patterns allow has "
            f"{settings.min_page_visitors} visitors in the first {len(split.training.sessions):,} "
            "sessions. Give a longer log."
        )
    if not len(split.test.replay):
        raise UserError(
            f"There is nothing to score: none of the last {split.test_sessions:,} sessions goes on "
            "to a second page that the patterns allow. Give a longer log."
        )


def _tuned_stan(
    views: pl.DataFrame, sessions: Sessions, settings: Settings, catalogue: Catalogue | None
) -> StanParameters:
    """Tune on a second split, within the training part."""
    split = TrainTestSplit.of(views, sessions, _MAX_TUNING_STEPS, settings, catalogue)
    stan = Stan(split.training.sessions, split.test)
    return tune(lambda trial: float((1 / split.test.ranks(stan.scorer(trial)).ranks).sum()))
