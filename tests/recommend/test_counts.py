"""The counts and the kernel, against slow transcriptions of what they mean."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from tests.support.api import model_of
from tests.support.views import pages_of, window_of
from visitprofiles.recommend import tuning
from visitprofiles.recommend.signals import NONE, SIGNALS
from visitprofiles.recommend.tables import START, Context, row_keys, split_keys
from visitprofiles.recommend.training.counts import Counts
from visitprofiles.recommend.training.weighted_sessions import Steps, WeightedSessions
from visitprofiles.recommend.tuning import DEPTH

PAGES = [f"/{name}" for name in "abcdefghi"]
SESSIONS = st.lists(st.sampled_from(PAGES), min_size=1, max_size=14)


def latest_first(pages):
    return list(dict.fromkeys(reversed(pages)))[:DEPTH]


def slow_counts(sessions):
    counts = Counter()
    for pages in sessions:
        for view, page in enumerate(pages):
            last, *before = latest_first(pages[: view + 1])
            if page not in pages[:view]:
                for distance, earlier in enumerate(before, 1):
                    counts[Context.LATER, earlier, START, page] += 1 / distance
            new = [later for later in pages[view:] if later not in pages[: view + 1]]
            if not new or page in pages[view + 1 : pages.index(new[0])]:
                continue
            counts[Context.NEXT, last, START, new[0]] += 1
            counts[Context.PATH, last, before[0] if before else START, new[0]] += 1
            counts.update((Context.FURTHER_BACK, last, earlier, new[0]) for earlier in before[:4])
            counts.update((Context.SEEN, last, START, earlier) for earlier in before)
    return counts


def counts_of(sessions):
    numbers, is_linked = np.arange(len(sessions.urls)), np.ones(len(sessions.pages), bool)
    return Counts.of(WeightedSessions.of(sessions, numbers, is_linked), Steps.of(sessions))


def as_dict(counts):
    return dict(zip(zip(*split_keys(counts.keys), strict=True), counts.values, strict=True))


@given(st.lists(SESSIONS, min_size=1, max_size=6))
def test_counts_match_their_definition_and_add_up(paths):
    sessions = window_of(paths).sessions
    urls = sessions.urls.to_list()
    expected = slow_counts([list(map(urls.index, pages)) for pages in pages_of(sessions)])
    first = np.arange(len(sessions)) < 2
    for counts in (
        counts_of(sessions),
        counts_of(sessions.take(first)) + counts_of(sessions.take(~first)),
    ):
        assert as_dict(counts) == pytest.approx(dict(expected), rel=0.01)


def test_past_their_cap_the_largest_counts_stay(monkeypatch):
    monkeypatch.setattr(tuning, "MAX_COUNTS", 100)
    values = np.where(np.arange(1000) % 20, 1, 5).astype(np.float32)
    kept = Counts(np.arange(1000), values).pruned()
    assert 90 <= len(kept.keys) <= 100
    assert np.count_nonzero(kept.values == 5) == 50


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    return model_of([rng.choice(PAGES, rng.integers(1, 9)).tolist() for _ in range(300)])


def slow_signals(recommender, session, memberships):
    """Return [signal, page]."""
    rows, seen = recommender.rows, [recommender.index.number(page) for page in session]
    latest = [*latest_first(seen), *([START] if len(set(seen)) == 1 else [])]
    chances = np.zeros((len(SIGNALS), len(recommender.pages)))
    for number, signal in enumerate(SIGNALS):
        reads = [
            (p, START, u) for p, u in enumerate(memberships) if u >= 0.05 and not signal.places
        ]
        for step, (first, second) in enumerate(signal.places):
            if max(first, second) < len(latest):
                pages = (
                    0 if first == NONE else latest[first],
                    START if second == NONE else latest[second],
                )
                reads.append((*pages, 0.7**step))
        for first, second, weight in reads:
            for row in np.flatnonzero(rows.keys == row_keys(signal.context, first, second)):
                entries = slice(*rows.starts[row : row + 2])
                chances[number, rows.pages[entries]] += weight * rows.chances[entries]
    chances[:, seen] = 0
    return chances


@given(SESSIONS)
def test_scores_are_the_weighted_sum_of_the_signals(model, session):
    recommender = model.recommender
    results, memberships = model.recommend(session, 100)
    chances = slow_signals(recommender, session, memberships)
    example = recommender.score_steps([session], memberships[None], ["/a"], 5)[1][0]
    hits, masses, features = np.split(example, [len(SIGNALS), 2 * len(SIGNALS)])
    assert hits == pytest.approx(chances[:, recommender.index.number("/a")], abs=1e-5)
    assert masses == pytest.approx(chances.sum(axis=1), abs=1e-5)
    scores = np.exp(features @ recommender.coefficients) @ chances
    covered = expit(features @ recommender.coverage)
    for result in results:
        expected = scores[recommender.index.number(result["url"])] / scores.sum() * covered
        assert result["score"] == pytest.approx(expected, rel=1e-3)
