import json
import math
from collections import Counter
from functools import partial
from itertools import compress

import numpy as np
import pytest
from rich.console import Console

from tests.support.api import HABITS
from tests.support.views import HOUR_MS, START_MS, views_of, window_of
from visitprofiles.cli.evaluation_table import print_evaluation
from visitprofiles.errors import UserError
from visitprofiles.evaluation import baselines, evaluate, ranking
from visitprofiles.evaluation.ranking import NumberedSteps, TrainingPages
from visitprofiles.evaluation.report import estimate
from visitprofiles.evaluation.stan import Stan, StanParameters
from visitprofiles.recommend.training.holdout_scores import Replay
from visitprofiles.settings import Settings
from visitprofiles.simulation import Site, simulate, write_log

METHODS = {
    "popularity",
    "profiles",
    "markov",
    "sequential_rules",
    "stan",
    "served",
    "served_without_profiles",
}


def views_for(paths):
    return views_of(
        (visitor, START_MS + 60_000 * visitor + 5000 * step, page)
        for visitor, pages in enumerate(paths)
        for step, page in enumerate(pages)
    )


def test_each_view_is_scored_on_the_next_new_page_that_may_be_shown():
    sessions = window_of([["/a", "/b", "/a", "/c", "/cart", "/d", "/a"], ["/a"]]).sessions
    (batch,) = Replay.of(sessions, Settings()).batches()
    assert list(zip(*batch, strict=True)) == [
        (["/a"], "/b"),
        (["/a", "/b"], "/c"),
        (["/a", "/b", "/a"], "/c"),
        (["/a", "/b", "/a", "/c", "/cart"], "/d"),
    ]


def last_step_of(session, known):
    replay = Replay.of(window_of([[*session, "/next"]]).sessions, Settings())
    return NumberedSteps.of(replay.take(slice(-1, None)), known)


def scores(scorer, known):
    table, (row,) = scorer(slice(0, 1))
    by_page = table.toarray()[row] if row >= 0 else []
    return {known.urls[page]: it for page, it in enumerate(by_page) if it}


def test_baselines_score_as_they_are_defined():
    window = window_of([["/a", "/b", "/c"], ["/a", "/c"], ["/b", "/d"]])
    sessions, known = window.sessions, TrainingPages.of(window, Settings(min_page_visitors=1))
    step = last_step_of(["/a"], known)
    assert scores(baselines.markov(sessions, step), known) == {"/b": 1, "/c": 1}
    assert scores(baselines.sequential_rules(sessions, step), known) == {"/b": 1, "/c": 1.5}


@pytest.mark.parametrize("neighbours", [1, 7, 30, 500])
def test_stan_scores_as_its_paper_says(neighbours):
    rng = np.random.default_rng(neighbours)
    visits = [[f"/{page}" for page in rng.integers(15, size=rng.integers(1, 7))] for _ in range(90)]
    window, session = window_of(visits), ["/3", "/unknown", "/5", "/3", "/9"]
    known, ends_ms = TrainingPages.of(window, Settings()), window.sessions.ends_ms
    weights = {page: math.exp((at + 1 - len(session)) / 2) for at, page in enumerate(session)}
    near = []
    for visit, age_ms in zip(visits, ends_ms.max() - ends_ms, strict=True):
        pages = list(dict.fromkeys(visit))
        if len(pages) > 1 and (shared := weights.keys() & pages):
            recency = math.exp(-age_ms / np.ptp(ends_ms) / 0.5)
            similarity = sum(map(weights.get, shared)) / len(pages) ** 0.5 * recency
            near.append((similarity, pages, pages.index(max(shared, key=weights.get))))
    expected = Counter()
    for similarity, pages, anchor in sorted(near)[-neighbours:]:
        for at, page in enumerate(pages):
            expected[page] += similarity * math.exp(-abs(at - anchor) / 4)
    stan = Stan(window.sessions, last_step_of(session, known))
    parameters = StanParameters(session_decay=2, age_decay=0.5, page_decay=4, neighbours=neighbours)
    assert scores(stan.scorer(parameters), known) == pytest.approx(expected)


def test_a_list_is_of_unseen_pages_on_the_host_and_popularity_breaks_ties_and_fills_it():
    popular = [["a.org/x"]] * 4 + [["b.org/z"]] * 9 + [["a.org/y"], ["www.a.org/w"]] * 2
    steps = [["a.org/1", page] for page in ("a.org/2", "a.org/y", "b.org/z", "a.org/seen")]
    window = window_of([*popular, *steps])
    known = TrainingPages.of(window, Settings(min_page_visitors=1))
    ranks = []
    for target in ("a.org/y", "a.org/2", "a.org/x", "a.org/w", "b.org/z"):
        replay = Replay.of(window_of([["a.org/seen", "a.org/1", target]]).sessions, Settings())
        step = NumberedSteps.of(replay.take(slice(1, 2)), known)
        ranks += step.ranks(baselines.markov(window.sessions, step)).ranks.tolist()
    assert ranks == [1, 2, 3, 4, math.inf]


def test_each_of_many_steps_is_ranked_by_its_own_scores_and_then_by_popularity(monkeypatch):
    monkeypatch.setattr(ranking, "_MAX_CELLS", 1000)
    rng = np.random.default_rng(0)
    past, later = (
        window_of(
            [[f"/{it}" for it in rng.zipf(1.3, rng.integers(1, 6)) % 40] for _ in range(size)]
        )
        for size in (150, 60)
    )
    known = TrainingPages.of(past, Settings(min_page_visitors=3))
    replay = Replay.of(later.sessions, Settings())
    ((so_far, targets),) = replay.batches()
    for scorer_of in (
        partial(baselines.sequential_rules, past.sessions),
        lambda test: Stan(past.sessions, test).scorer(StanParameters(neighbours=10)),
    ):
        expected, shown = [], set()
        for step, (session, target) in enumerate(zip(so_far, targets, strict=True)):
            alone = NumberedSteps.of(replay.take(slice(step, step + 1)), known)
            by_url = scores(scorer_of(alone), known)
            pages = [it for it in compress(known.urls, known.showable) if it not in session]
            pages.sort(key=lambda it: (-by_url.get(it, 0), -known.visitors[known.numbers[it]]))
            expected.append(pages.index(target) + 1 if target in pages[:10] else math.inf)
            shown.update(pages[:10])
        test = NumberedSteps.of(replay, known)
        result = test.ranks(scorer_of(test))
        assert (result.ranks.tolist(), result.shown) == (expected, shown)


def test_no_method_sees_the_test_sessions_but_the_deployed_one_learns_as_they_come():
    result = evaluate(views_for([["/a", "/b"]] * 80 + [["/a", "/new"]] * 20), Settings())
    assert (result.training_sessions, result.test_sessions, result.steps) == (80, 20, 20)
    assert {score.hit_rate_at_5 for score in result.methods.values()} == {0}
    assert result.reachable_share == 0
    assert result.deployed.hit_rate_at_5 == 15 / 20  # The page needs five visitors first.
    console = Console(width=200, record=True)
    print_evaluation(result, console)
    assert "every next page was too rare or too new" in console.export_text()


def test_ranks_become_hit_rate_and_mrr():
    paths = ([["/a", "/b"]] * 3 + [["/a", "/c"]]) * 25
    markov = evaluate(views_for(paths), Settings(), as_deployed=False).methods["markov"]
    assert (markov.hit_rate_at_5, markov.mrr_at_10) == (1, 0.75 + 0.25 / 2)
    assert markov.coverage == pytest.approx(2 / 3)


def test_scores_are_compared_with_how_often_their_page_came_next():
    paths = ([["/a", "/b"]] * 3 + [["/a", "/c"]]) * 100
    bands = evaluate(views_for(paths), Settings(), as_deployed=False).calibration
    assert [(it.low, it.recommendations, it.hit_share) for it in bands] == [
        (0.2, 80, 0.25),
        (0.6, 80, 0.75),
    ]
    assert [it.mean_score for it in bands] == pytest.approx([0.25, 0.75], abs=0.03)


def test_intervals_cover_the_truth_when_a_visitors_steps_go_together():
    rng, visitors = np.random.default_rng(0), np.repeat(np.arange(100), 10)
    intervals = [
        estimate((rng.random(100) < 0.4)[visitors].astype(float), visitors) for _ in range(500)
    ]
    assert 0.92 < np.mean([interval.low < 0.4 < interval.high for interval in intervals]) < 0.98


def test_intervals_cover_the_truth_with_a_handful_of_visitors():
    intervals = [
        estimate(it, np.arange(5)) for it in np.random.default_rng(0).normal(size=(999, 5))
    ]
    assert 0.93 < np.mean([interval.low < 0 < interval.high for interval in intervals]) < 0.97


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ([], "no sessions"),
        (HABITS[:3], "nothing to recommend"),
        ([["/a"]] * 50, "nothing to score"),
    ],
)
def test_too_short_a_log_is_explained(paths, message):
    with pytest.raises(UserError, match=message):
        evaluate(views_for(paths), Settings())


@pytest.mark.parametrize("width", [50, 78])
def test_a_narrow_terminal_shows_every_method_and_cuts_no_figure(width):
    console = Console(width=width, record=True)
    print_evaluation(evaluate(views_for(HABITS * 10), Settings(), as_deployed=False), console)
    shown = console.export_text()
    assert "…" not in shown and all(name in shown for name in METHODS)


def test_the_command_prints_every_method(cli, tmp_path):
    log = tmp_path / "access.log"
    write_log(simulate(Site(pages=200), START_MS, START_MS + 2 * HOUR_MS, 5), log)
    methods = json.loads(cli("evaluate", log, "--json", "--no-deployed").stdout)["methods"]
    assert set(methods) == METHODS
    assert methods["served"]["mrr_at_10"] > 1.5 * methods["popularity"]["mrr_at_10"]
    table = cli("evaluate", log, "--no-deployed").stdout
    assert all(name in table for name in METHODS)
    assert f"{methods['served']['mrr_at_10']:.3f}" in table
