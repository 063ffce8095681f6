"""The counts and the kernel, against slow transcriptions of what they mean."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from tests.support.api import model_of
from tests.support.views import HOUR_MS, START_MS, pages_of, views_of, window_of
from visitprofiles.recommend import tuning
from visitprofiles.recommend.signals import NONE, SIGNALS
from visitprofiles.recommend.tables import NO_PAGE, START, Context, row_keys, split_keys
from visitprofiles.recommend.training.building import build_recommender
from visitprofiles.recommend.training.counts import Counts
from visitprofiles.recommend.training.decayed_counts import DecayedCounts
from visitprofiles.recommend.training.weighted_sessions import Steps, WeightedSessions
from visitprofiles.recommend.tuning import DEPTH
from visitprofiles.sessions import whole_window
from visitprofiles.settings import Settings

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


@given(
    st.lists(SESSIONS, min_size=1, max_size=6),
    st.lists(st.sampled_from([0, 1, 2, 3, 4, 5, NO_PAGE]), min_size=9, max_size=9),
)
def test_renumbering_sums_the_pages_that_become_one_and_drops_the_steps_between_them(paths, new):
    counts, expected = counts_of(window_of(paths).sessions), Counter()
    for (context, *pages), value in as_dict(counts).items():
        pages = [page if page == START else new[page] for page in pages]
        if NO_PAGE not in pages and len(set(pages)) == 3:
            expected[context, *pages] += value
    renumbered = counts.renumbered(np.array(new))
    assert as_dict(renumbered) == pytest.approx(dict(expected), rel=1e-5)
    assert renumbered.keys.tolist() == sorted(set(renumbered.keys.tolist()))


@given(st.lists(st.tuples(st.integers(0, 3), SESSIONS), min_size=1, max_size=16))
def test_a_visitors_sessions_with_a_page_share_two_votes(visits):
    rows = [
        (visitor, START_MS + HOUR_MS * number + 10_000 * step, page)
        for number, (visitor, pages) in enumerate(visits)
        for step, page in enumerate(pages)
    ]
    sessions = whole_window(views_of(rows), Settings()).sessions
    kept = list(zip(sessions.visitors.tolist(), pages_of(sessions), strict=True))
    viewers = Counter((visitor, page) for visitor, pages in kept for page in set(pages))
    numbers, is_linked = np.arange(len(sessions.urls)), np.ones(len(sessions.pages), bool)
    assert WeightedSessions.of(sessions, numbers, is_linked).votes.tolist() == pytest.approx(
        [min(2 / viewers[visitor, page], 1) for visitor, pages in kept for page in pages]
    )


def counted_from(paths):
    sessions, settings = window_of(paths).sessions, Settings(min_page_visitors=1)
    decayed, weighted = DecayedCounts.empty().with_pages_of(sessions, settings)
    return decayed.counted.plus(weighted, np.ones(len(sessions)))


def test_a_row_holds_its_likeliest_pages_judged_by_the_steps_at_which_each_was_unseen():
    rng, pages = np.random.default_rng(0), [f"/p{number}" for number in range(60)]
    visits = [["/p0", *rng.choice(pages, 3), "/p1", *rng.choice(pages, 2)] for _ in range(400)]
    counted, settings = counted_from(visits), Settings(min_page_visitors=1)
    gone = frozenset({"/p7"})
    recommender = build_recommender(counted, np.zeros(60), [], gone, settings)
    counts, rows = as_dict(counted.counts), recommender.rows
    for url in ("/p0", "/p1", "/p2"):
        last = recommender.index.number(url)
        votes = {key[3]: it for key, it in counts.items() if key[:2] == (Context.NEXT, last)}
        total, expected = sum(votes.values()), {}
        for page in votes.keys() - {recommender.index.number("/p7")}:
            unseen = total - counts.get((Context.SEEN, last, START, page), 0)
            expected[page] = votes[page] / (max(unseen, votes[page]) + tuning.SMOOTHING_VOTES)
        (row,) = np.flatnonzero(rows.keys == row_keys(Context.NEXT, last, START))
        entries = slice(*rows.starts[row : row + 2])
        best = sorted(expected.values(), reverse=True)[: tuning.ROW_LENGTH]
        assert rows.chances[entries] == pytest.approx(best, rel=1e-5)
        assert [expected[page] for page in rows.pages[entries]] == pytest.approx(best, rel=1e-5)
        assert rows.totals[row] == pytest.approx(total, rel=1e-5)


def test_a_url_with_the_quick_hash_of_a_known_page_does_not_take_its_place(monkeypatch):
    known, sessions = counted_from([["/known"]]).pages, window_of([["/planted"]]).sessions
    monkeypatch.setattr(pl.Series, "hash", lambda urls: pl.zeros(len(urls), pl.UInt64, eager=True))
    pages, _ = known.with_pages_of(sessions, np.zeros(1, int))
    assert dict(zip(pages.urls, pages.sessions, strict=True)) == {"/known": 1, "/planted": 0}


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


@given(st.lists(st.lists(st.sampled_from([*PAGES, "/new"]), max_size=8), max_size=70))
def test_sessions_that_are_ranked_together_get_the_lists_that_they_get_alone(model, sessions):
    assert model.recommend_many(sessions, 4) == [model.recommend(it, 4)[0] for it in sessions]
