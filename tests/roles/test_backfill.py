"""History from before the window teaches the long-term counts and the daily history, once."""

import logging
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.roles.test_modeller import RecordingTopic
from tests.support.pipeline import leading_modeller, next_models, simulated_views, store_views
from tests.support.views import HOUR_MS, START_MS, views_of
from visitprofiles.clock import now_ms
from visitprofiles.logs import Kind
from visitprofiles.model import Model
from visitprofiles.roles import Service
from visitprofiles.roles.model import loop
from visitprofiles.roles.model.window_cache import WindowCache
from visitprofiles.sessions import whole_window
from visitprofiles.sessions.counted import CountedSessions
from visitprofiles.settings import Settings

DAY_MS = 24 * HOUR_MS
SETTINGS = Settings(clusters=3, min_window_sessions=0, recluster_every=1e-9)
VIEWS = simulated_views(12 * 24, 0.1)
END_MS = VIEWS["time_ms"].max()
LATEST, EARLIER = (
    VIEWS.filter(it)
    for it in (
        pl.col("time_ms") > END_MS - 30 * HOUR_MS,
        pl.col("time_ms") <= END_MS - 30 * HOUR_MS,
    )
)
DAYS = Counter((whole_window(VIEWS, SETTINGS).sessions.ends_ms // DAY_MS).tolist())


def days_of(service):
    return {
        day.date.toordinal() - 719_163: day.sessions for day in service.model.profiles.history.days
    }


def votes_of(service):
    return float(service.model.decayed.counted.pages.sessions.sum())


async def stored_views(service):
    cache = WindowCache(service.settings)
    await cache.read_new(service.store, now_ms())
    return len(cache)


async def running(views, settings=SETTINGS, topic=None, count=2):
    service = Service(settings)
    modeller = await leading_modeller(service, topic)
    await next_models(service, modeller, views, count)
    return service, modeller


async def taken_over(service, modeller):
    await modeller.lease.release()
    successor = Service(service.settings, service.store)
    return successor, await leading_modeller(successor)


def visits(first_visitor, time_ms, pages, count=10):
    return [
        (first_visitor + number, time_ms + number * 60_000 + step * 10_000, page)
        for number in range(count)
        for step, page in enumerate(pages)
    ]


async def test_the_first_model_does_not_wait_and_the_next_has_every_day(caplog):
    caplog.set_level(logging.INFO)
    topic = RecordingTopic()
    service, modeller = await running(
        VIEWS.sample(fraction=1, shuffle=True, seed=0), topic=topic, count=1
    )
    window = service.model.message.window
    assert len(days_of(service)) == 2
    await next_models(service, modeller)
    assert days_of(service) == DAYS
    assert service.model.message.window == window
    assert topic.versions == [service.model.version]
    assert caplog.text.count("Learned from the history") == 1
    await next_models(service, modeller)
    assert await stored_views(service) < len(VIEWS) / 8
    assert caplog.text.count("history before the window") == 1


async def test_the_counts_are_those_of_a_service_that_ran_all_along():
    service, _ = await running(VIEWS)
    live, modeller = await running(VIEWS.clear(), count=0)
    for part in VIEWS.iter_slices(len(VIEWS) // 24 + 1):
        await next_models(live, modeller, part)
    assert live.metrics.registry.get_sample_value("visitprofiles_backfilled_sessions_total") == 0
    assert votes_of(service) == pytest.approx(votes_of(live), rel=0.05)
    assert days_of(service) == days_of(live)


async def test_history_teaches_a_service_that_has_a_model_and_only_once(caplog):
    caplog.set_level(logging.INFO)
    service, modeller = await running(LATEST)
    before = votes_of(service)
    await next_models(service, modeller, EARLIER)
    votes = votes_of(service)
    assert days_of(service) == DAYS
    assert votes > 4 * before

    await next_models(service, modeller, VIEWS, 2)
    assert "had been counted already" in caplog.text
    successor, leader = await taken_over(service, modeller)
    await next_models(successor, leader, VIEWS, 2)
    assert (days_of(successor), votes_of(successor)) == (DAYS, votes)


@pytest.mark.parametrize("models", [1, 2])
async def test_a_successor_finds_the_history_that_a_crash_left(models):
    expected, _ = await running(VIEWS)
    service, modeller = await running(VIEWS, count=models)
    successor, leader = await taken_over(service, modeller)
    await next_models(successor, leader, count=2)
    assert days_of(successor) == DAYS
    assert votes_of(successor) == pytest.approx(votes_of(expected))


async def test_days_that_the_window_jumps_over_are_learned():
    is_early = pl.col("time_ms") < START_MS + 20 * HOUR_MS
    service, modeller = await running(VIEWS.filter(is_early))
    await next_models(service, modeller, VIEWS.filter(~is_early))
    assert days_of(service) == DAYS


async def test_a_long_backlog_is_learned_in_parts_and_only_its_end_is_published():
    settings = SETTINGS.model_copy(update={"max_window_views": len(VIEWS) // 5})
    topic = RecordingTopic()
    service, modeller = await running(VIEWS.clear(), settings, topic, count=0)
    for part in VIEWS.iter_slices(len(VIEWS) // 10 + 1):
        await next_models(service, modeller, part, is_behind=True)
        assert await stored_views(service) < len(VIEWS) / 2
    assert service.model
    assert topic.versions == []
    await next_models(service, modeller)
    assert topic.versions == [service.model.version]
    assert days_of(service) == DAYS


async def test_history_waits_for_the_slowest_partition():
    service, modeller = await running(LATEST)
    await store_views(service, LATEST.tail(9), now_ms(), partition=1)
    await next_models(service, modeller, EARLIER[::2], 2, partition=1, is_behind=True)
    assert len(days_of(service)) <= 3
    await next_models(service, modeller, EARLIER[1::2], partition=1)
    assert days_of(service) == DAYS


async def test_history_names_public_pages_only_and_none_that_has_gone():
    at_ms = END_MS - 5 * DAY_MS
    rows = [
        *visits(1, at_ms, ["/old/first", "/old/second"]),
        *visits(100, at_ms, ["/old/first", "/old/removed"]),
        *visits(200, at_ms, ["/old/first", "/my/secret-page"], count=2),
    ]
    gone = views_of([(1, at_ms + 2 * DAY_MS, "/old/removed")]).with_columns(
        kind=pl.lit(Kind.GONE.value, pl.UInt8)
    )
    service, _ = await running(pl.concat([VIEWS, views_of(rows), gone]))
    model = Model.from_bytes(await service.store.load_model())
    best = model.recommend(["/old/first"], 1)[0][0]
    assert (best["url"], best["reason"]) == ("/old/second", "viewed_next")
    stored = model.decayed.counted.pages.urls.to_list()
    assert not {"/old/removed", "/my/secret-page"} & set(stored)


async def test_a_log_of_long_ago_teaches_nothing_and_the_log_says_why(caplog):
    service, modeller = await running(LATEST)
    before = days_of(service), votes_of(service)
    old = EARLIER.with_columns(pl.col("time_ms") - 100 * DAY_MS)
    await next_models(service, modeller, old, 2)
    assert (days_of(service), votes_of(service)) == before
    assert caplog.text.count("--shift-to-now") == 1


async def test_counts_from_before_an_upgrade_take_no_history_and_the_log_says_why(caplog):
    caplog.set_level(logging.INFO)
    service, modeller = await running(LATEST)
    decayed, votes = service.model.decayed, votes_of(service)
    sealed = replace(CountedSessions.empty(), since_ms=decayed.until_ms)
    service.model = replace(service.model, decayed=replace(decayed, sessions=sealed))
    await next_models(service, modeller, EARLIER)
    assert (days_of(service), votes_of(service)) == (DAYS, votes)
    assert "upgrade from 0.1.0" in caplog.text


async def test_history_that_fails_does_not_stop_models(monkeypatch, caplog):
    monkeypatch.setattr(loop, "backfilled", lambda *_: 1 / 0)
    service, modeller = await running(VIEWS)
    first = service.model
    await next_models(service, modeller)
    assert service.model.version > first.version
    assert "history before the window was dropped" in caplog.text


@given(st.lists(st.tuples(st.integers(0, 2**64 - 1), st.integers(0, 80 * DAY_MS)), min_size=1))
def test_merging_cells_into_hours_keeps_every_session_counted(visits):
    rows = [(visitor, START_MS + time_ms, "/") for visitor, time_ms in visits]
    sessions = whole_window(views_of(rows), SETTINGS).sessions
    every, counted = np.ones(len(sessions), bool), CountedSessions.empty()
    for day in (0, 30, 31, 80):
        counted = counted.plus(sessions, every).aged(START_MS + day * DAY_MS, SETTINGS)
        assert counted.sizes.sum() == len(sessions)
        assert not counted.uncounted_shares(sessions, every).any()


async def test_scores_are_fitted_again_once_history_makes_the_next_pages_public():
    rows = [
        row
        for day in range(6)
        for page in range(30)
        for row in visits(
            1000 * day + 10 * page,
            START_MS + 2 * day * DAY_MS + page * 300_000,
            ["/guide", f"/part-{page}"],
            count=4,
        )
    ]
    service, _ = await running(views_of(rows))
    assert service.model.message.window.sessions == 120
    listed = service.model.recommend(["/guide"], 30)[0]
    assert len(listed) == 30 and sum(page["score"] for page in listed) > 0.7
