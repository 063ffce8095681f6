"""The result of an evaluation, with confidence intervals."""

from datetime import datetime

import numpy as np
from scipy.special import stdtrit

from visitprofiles.arrays import Bools, Floats, Ints
from visitprofiles.evaluation.ranking import LIST_LENGTH, Ranks
from visitprofiles.evaluation.served import ServedLists
from visitprofiles.profiles.message import Part
from visitprofiles.recommend.training.holdout_scores import HITS_AT

RARE_VISITORS = 5
"""A page with fewer in training is rare."""
_SCORE_BANDS = (0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6)


class Estimate(Part):
    """A mean over steps, with its 95% interval. Visitors, not steps, count as independent."""

    value: float
    low: float
    high: float


class MethodScore(Part):
    hit_rate_at_5: float
    """The share of steps whose next new page was among the first 5."""
    mrr_at_10: float
    """The mean of 1 / its rank, or 0 past the first 10."""
    coverage: float
    """The share of showable pages that were in some list of 10."""
    hit_rate_interval: tuple[float, float]
    mrr_interval: tuple[float, float]
    served_hit_rate_lead: Estimate
    """That of `served` less this method's, paired step by step."""
    served_mrr_lead: Estimate


class ScoreBand(Part):
    """The recommendations whose score was at least `low`, and under the next band's."""

    low: float
    recommendations: int
    mean_score: float
    hit_share: float
    """The share of them that were the next new page, which `mean_score` should be close to."""


class RareScore(Part):
    hit_rate_at_5: float
    mrr_at_10: float
    served_mrr_lead: Estimate


class RareSteps(Part):
    """The steps that involve a page with under 5 visitors in the training sessions."""

    steps: int
    methods: dict[str, RareScore]
    """Empty when there is no such step."""


class Evaluation(Part):
    split_at: datetime
    """Views before this are for training, and sessions that start later are for testing."""
    training_sessions: int
    test_sessions: int
    steps: int
    """Views after which a test session went on to a new page that the patterns allow."""
    showable_pages: int
    reachable_share: float
    """The share of steps whose next page could be shown at all: no hit rate can be higher."""
    methods: dict[str, MethodScore]
    deployed: MethodScore | None
    """`served`, retrained on its moving window as the test sessions arrive."""
    from_rare_pages: RareSteps
    to_rare_pages: RareSteps
    """Without a catalogue these pages may not be named, so nearly all are misses."""
    rare_pages: RareSteps
    """From or to one."""
    stan_tuning: dict[str, float]
    signal_shares: dict[str, float]
    """Each signal's mean share of the served blend on the held-out training steps."""
    calibration: list[ScoreBand]
    """Of the scores in `served`'s lists."""


def score_bands(lists: ServedLists) -> list[ScoreBand]:
    is_hit = lists.ranks.ranks[:, None] == np.arange(1, LIST_LENGTH + 1)
    scores, hits = lists.scores[lists.pages >= 0], is_hit[lists.pages >= 0]
    bands = np.searchsorted(_SCORE_BANDS, scores, "right") - 1
    return [
        ScoreBand(
            low=_SCORE_BANDS[band],
            recommendations=np.count_nonzero(bands == band),
            mean_score=scores[bands == band].mean(),
            hit_share=hits[bands == band].mean(),
        )
        for band in np.unique(bands)
    ]


def method_score(result: Ranks, served: Ranks, visitors: Ints, showable: set[str]) -> MethodScore:
    hits, reciprocals = _hits_and_reciprocal_ranks(result)
    served_hits, served_reciprocals = _hits_and_reciprocal_ranks(served)
    hit_rate, mrr = estimate(hits, visitors), estimate(reciprocals, visitors)
    return MethodScore(
        hit_rate_at_5=hit_rate.value,
        mrr_at_10=mrr.value,
        coverage=len(result.shown & showable) / len(showable),
        hit_rate_interval=(max(hit_rate.low, 0), min(hit_rate.high, 1)),
        mrr_interval=(max(mrr.low, 0), min(mrr.high, 1)),
        served_hit_rate_lead=estimate(served_hits - hits, visitors),
        served_mrr_lead=estimate(served_reciprocals - reciprocals, visitors),
    )


def rare_steps(results: dict[str, Ranks], visitors: Ints, steps: Bools) -> RareSteps:
    methods = {}
    for name, result in results.items() if steps.any() else ():
        hits, reciprocals = _hits_and_reciprocal_ranks(result.take(steps))
        lead = estimate(1 / results["served"].ranks[steps] - reciprocals, visitors[steps])
        methods[name] = RareScore(
            hit_rate_at_5=hits.mean(), mrr_at_10=reciprocals.mean(), served_mrr_lead=lead
        )
    return RareSteps(steps=np.count_nonzero(steps), methods=methods)


def estimate(values: Floats, visitors: Ints) -> Estimate:
    """Return the mean, with Student's 95% interval from the variance between visitors."""
    mean = float(values.mean())
    residuals = np.bincount(np.unique(visitors, return_inverse=True)[1], values - mean)
    margin = 1.0
    if (count := len(residuals)) > 1:
        error = np.sqrt(residuals @ residuals * count / (count - 1)) / len(values)
        margin = float(stdtrit(count - 1, 0.975) * error)
    return Estimate(value=mean, low=mean - margin, high=mean + margin)


def _hits_and_reciprocal_ranks(result: Ranks) -> tuple[Floats, Floats]:
    return (result.ranks <= HITS_AT).astype(float), 1 / result.ranks
