import numpy as np
import pytest

from tests.support.api import HABITS, model_of, urls_for
from tests.support.browsing import Log
from tests.support.views import HOUR_MS, START_MS, views_of
from visitprofiles.logs import Kind
from visitprofiles.model import Model, train
from visitprofiles.recommend import tuning
from visitprofiles.recommend.signals import PRIOR, SIGNALS
from visitprofiles.recommend.training.coefficients import fit_coefficients, signal_shares
from visitprofiles.roles.visitor_sampling import is_sampled
from visitprofiles.sessions import recent_window
from visitprofiles.settings import Settings

DAILY = Settings(min_window_sessions=0)
USUAL = [["/news/a", "/news/b"]] * 10


def day(number, paths, first_visitor=None):
    """Return a day's rows: a session for each path, from a new visitor, over its first hours."""
    first = 1000 * number if first_visitor is None else first_visitor
    start_ms, gap_ms = START_MS + number * 24 * HOUR_MS, 4 * HOUR_MS // len(paths)
    return [
        (first + rank, start_ms + rank * gap_ms + step * 10_000, page)
        for rank, path in enumerate(paths)
        for step, page in enumerate(path)
    ]


def after(days, model=None, settings=DAILY):
    """Train at the end of each day's rows. Each model is stored and loaded, as in the service."""
    rows = []
    for more in days:
        rows += more
        model = train(recent_window(views_of(rows), settings), model, settings, now_ms=0)
        model = Model.from_bytes(model.to_bytes())
    return model


def test_the_same_inputs_give_the_same_model_and_storing_changes_nothing():
    first, second = model_of(HABITS * 20), model_of(HABITS * 20)
    loaded = Model.from_bytes(first.to_bytes())
    for session in ([], ["/docs/install"], ["/shop/new"], ["/blog/launch", "/shop/cups"]):
        assert first.recommend(session, 9)[0] == second.recommend(session, 9)[0]
        assert first.recommend(session, 9)[0] == loaded.recommend(session, 9)[0]
    assert loaded.message == first.message


def test_each_site_gets_its_own_weights():
    rng = np.random.default_rng(0)
    by_last = [[f"/x{rng.integers(9)}", f"/y{k}", f"/z{k}"] for k in rng.integers(9, size=900)]
    by_first = [[f"/x{k}", f"/y{rng.integers(9)}", f"/z{k}"] for k in rng.integers(9, size=900)]
    shares = [
        signal_shares(model.holdout.examples, model.recommender.coefficients)["next"]
        for model in map(model_of, (by_last, by_first))
    ]
    assert shares[0] > 1.5 * shares[1]


def test_counts_outlast_the_window_unless_that_is_turned_off():
    days = [
        day(0, [["/old/a", "/old/b"]] * 10 + USUAL),
        day(1, USUAL),
        day(2, USUAL),
        day(3, USUAL),
    ]
    assert urls_for(after(days), ["/old/a"])[0] == "/old/b"
    forgetful = DAILY.model_copy(update={"half_life_windows": 0})
    assert "/old/b" not in urls_for(after(days, settings=forgetful), ["/old/a"])


def test_old_habits_fade_and_are_at_last_forgotten():
    old = day(0, [["/news/a", "/old/b"]] * 40 + USUAL)
    assert urls_for(after([old, day(2, USUAL)]), ["/news/a"])[0] == "/old/b"
    assert urls_for(after([old, day(28, USUAL)]), ["/news/a"]) == ["/news/b", "/old/b"]
    assert "/old/b" not in after([old, day(90, USUAL), day(91, USUAL)]).recommender.pages.urls


def test_training_again_and_again_counts_each_session_once():
    rows = sorted(day(0, HABITS * 5), key=lambda row: row[1])
    slow = Settings(min_window_sessions=0, half_life_windows=1000)
    stepwise = after(
        [rows[start : start + 20] for start in range(0, len(rows), 20)] + [[]], settings=slow
    )
    at_once = after([rows], settings=slow)
    assert stepwise.recommender.rows.totals[:8] == pytest.approx(
        at_once.recommender.rows.totals[:8], rel=0.01
    )
    assert stepwise.recommender.pages.sessions == pytest.approx(
        at_once.recommender.pages.sessions, rel=0.01
    )


def test_history_that_arrives_late_is_counted():
    rows = day(0, USUAL * 3 + [["/late/a", "/late/b"]] * 60 + USUAL * 10)
    late = [row for row in rows if row[2].startswith("/late")]
    model = after([[row for row in rows if row not in late], late])
    assert model.recommend(["/late/a"], 1)[0][0]["reason"] == "viewed_next"


@pytest.mark.parametrize(("same_reader", "is_shown"), [(False, True), (True, False)])
def test_visitors_add_up_over_windows_but_one_reader_does_not(same_reader, is_shown):
    days = [day(2 * n, [["/quiet"], *USUAL], 7 if same_reader else None) for n in range(7)]
    model = after(days)
    assert ("/quiet" in urls_for(model, [])) == is_shown
    assert ("/quiet" in model.decayed.counted.pages.urls) == is_shown


def test_a_gone_page_stays_out_after_the_news_has_left_the_window():
    first = day(0, [["/news/a", "/moved"]] * 10 + USUAL)
    news = [(5, START_MS + 5 * HOUR_MS, "/moved", Kind.GONE)]
    days = [first, news, day(2, USUAL), day(4, USUAL)]
    assert "/moved" not in urls_for(after(days), ["/news/a"])
    assert "/moved" in urls_for(after([*days, day(5, [["/moved"]] * 20)]), ["/news/a"])


def test_the_live_hit_rate_scores_each_model_on_the_views_after_it():
    first = day(0, HABITS * 10)
    assert after([first]).live_hit_rate is None
    assert after([first, day(1, HABITS * 3)]).live_hit_rate == 1
    half_new = [["/docs/install", "/docs/configure"], ["/docs/install", "/docs/new"]] * 10
    assert after([first, day(1, half_new), []]).live_hit_rate == pytest.approx(0.5)


def test_past_the_cap_on_pages_the_most_viewed_stay(monkeypatch):
    monkeypatch.setattr(tuning, "MAX_PAGES", 20)
    model = after(
        [day(n, USUAL + [[f"/once/{n}/{k}", "/news/a"] for k in range(50)]) for n in range(3)]
    )
    assert len(model.recommender.pages) == 20
    assert urls_for(model, ["/news/a"]) == ["/news/b"]


def old_habit():
    """Return a log whose first day has left the window, and the model that counted that day."""
    log = Log().visits(60, ["/old/a", "/old/b"], ["/news/a", "/news/b"])
    first = log.model()
    return log.days_later(), first


def sessions_of(model, url):
    return model.recommender.pages.sessions[model.recommender.index.number(url)]


def test_a_return_from_sampling_adds_the_other_visitors_and_erases_nothing():
    log, first = old_habit()
    views = log.visits(1000, ["/a", "/b"]).views(DAILY)
    sampled = train(recent_window(views.filter(is_sampled(1)), DAILY), first, DAILY, now_ms=0)
    assert sessions_of(sampled, "/a") < 600
    whole = log.model(sampled)
    assert urls_for(whole, ["/old/a"])[0] == "/old/b"
    assert sessions_of(whole, "/a") == pytest.approx(1000, rel=0.01)


def test_late_sessions_join_the_counts_once_and_erase_nothing():
    log, first = old_habit()
    start_ms = log.time_ms
    model = log.visits(1000, ["/a", "/b"]).model(first)
    log.time_ms = start_ms
    model = log.visits(350, ["/a", "/c"]).model(model)
    assert sessions_of(model, "/a") == pytest.approx(1350, rel=0.01)
    assert urls_for(model, ["/a"])[:2] == ["/b", "/c"]
    log.time_ms = start_ms + 20 * HOUR_MS
    model = log.visits(5, ["/news/a"]).model(log.visit(["/news/a"]).model(model))
    assert sessions_of(model, "/a") == pytest.approx(1350, rel=0.03)
    assert urls_for(model, ["/old/a"])[0] == "/old/b"


def test_a_replay_of_the_past_is_not_counted_twice_and_erases_nothing():
    log, first = old_habit()
    model = before = log.visits(600, ["/a", "/b"]).model(first)
    lines = log.lines
    for stop in (100, 400, 1000, 2000, len(lines)):
        log.lines = lines[:stop]
        model = log.model(model)
    for url in ("/a", "/old/a"):
        assert sessions_of(model, url) == pytest.approx(sessions_of(before, url))


def test_one_model_with_a_higher_min_page_visitors_loses_no_page():
    log, first = old_habit()
    strict = log.visits(20, ["/news/a", "/news/b"]).model(first, min_page_visitors=70)
    assert "/old/" not in str(strict.recommend(["/old/a"], 10)[0])
    assert urls_for(log.model(strict), ["/old/a"])[0] == "/old/b"


def test_the_weights_come_out_the_same_wherever_their_search_begins():
    rng, size = np.random.default_rng(0), 2000
    masses = rng.random((size, len(SIGNALS))) * (rng.random((size, len(SIGNALS))) < 0.7)
    hits = masses * (rng.random(masses.shape) < np.linspace(0.3, 0.01, len(SIGNALS))) / 2
    features = np.column_stack([np.ones(size), rng.normal(size=(size, len(PRIOR) - 1))])
    examples, weights = np.hstack([hits, masses, features]), np.ones(size, np.float32)
    fitted = fit_coefficients(examples, weights)
    again = fit_coefficients(examples, weights, PRIOR + rng.normal(0, 0.3, PRIOR.shape))
    assert np.abs(fitted - PRIOR).max() > 1 and np.abs(again - fitted).max() < 0.1
