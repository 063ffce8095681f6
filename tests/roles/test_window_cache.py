"""The modeller's copy of the window, and the sampling that caps it."""

import numpy as np
import polars as pl
import pytest

from tests.support.pipeline import simulated_views, store_views
from tests.support.views import HOUR_MS, START_MS, pages_of, sessions_in, views_of
from visitprofiles.clock import now_ms
from visitprofiles.logs.views import views_frame
from visitprofiles.roles import Service
from visitprofiles.roles.model import sorted_rows
from visitprofiles.roles.model.window_cache import WindowCache
from visitprofiles.sessions import recent_window
from visitprofiles.settings import Settings
from visitprofiles.store import MemoryStore


async def follow(service, cache, views, rows):
    """Yield the window after each chunk of `rows`, trimming as the modeller does."""
    for part in views.iter_slices(rows):
        await store_views(service, part, now_ms())
        await cache.read_new(service.store, now_ms())
        window = cache.window(None)
        await service.store.trim(cache.forget_before(window.start_ms))
        yield window


async def test_a_moving_window_has_the_sessions_of_the_whole_log_and_keeps_little_else():
    settings = Settings(window_hours=2, min_window_sessions=100)
    service, cache, views = Service(settings), WindowCache(settings), simulated_views(12, 4)
    windows = [window async for window in follow(service, cache, views, 300)]
    restarted = WindowCache(settings)
    await restarted.read_new(service.store, now_ms())
    expected = sessions_in(recent_window(views, settings))
    assert sessions_in(windows[-1]) == sessions_in(restarted.window(None)) == expected
    assert len(cache) <= len(restarted) < len(views) / 3


async def test_past_the_cap_whole_visitors_are_sampled_and_the_rate_recovers():
    settings = Settings(window_hours=2, min_window_sessions=0, max_window_views=2000)
    service, cache, busy = Service(settings), WindowCache(settings), simulated_views(4, 15)
    window = [window async for window in follow(service, cache, busy, 200)][-1]
    assert window.sampling_rate == 0.25
    assert len(cache) < 1.5 * settings.max_window_views
    since = busy.filter(pl.col("time_ms").is_between(window.start_ms, window.end_ms))
    whole = sessions_in(recent_window(since, settings))
    assert sessions_in(window) == {session for session in whole if session[0] < 2**62}

    quiet = simulated_views(6, 2, START_MS + 4 * HOUR_MS)
    assert [window async for window in follow(service, cache, quiet, 100)][-1].sampling_rate == 1


async def test_a_long_replay_is_not_sampled_while_each_window_fits():
    settings = Settings(window_hours=2, max_window_views=2000)
    service, cache, views = Service(settings), WindowCache(settings), simulated_views(24, 2)
    for part in views.iter_slices(3000):
        await store_views(service, part, now_ms())
    await cache.read_new(service.store, now_ms())
    assert len(cache) == len(views) > 4 * settings.max_window_views


@pytest.mark.parametrize("loss", ["wiped", "expired"])
async def test_what_the_store_loses_the_copy_loses_too(loss):
    settings = Settings()
    service, cache = Service(settings), WindowCache(settings)
    await store_views(service, simulated_views(1, 1), now_ms())
    await cache.read_new(service.store, now_ms())
    assert len(cache) > 100
    if loss == "wiped":
        await cache.read_new(MemoryStore(settings), now_ms())
    else:
        await cache.read_new(service.store, now_ms() + 169 * HOUR_MS)
    assert len(cache) == 0


async def test_pages_that_left_the_window_leave_the_dictionary():
    settings = Settings(window_hours=1, min_window_sessions=0)
    service, cache = Service(settings), WindowCache(settings)
    views = views_of([(n, START_MS + n * 60_000, f"/{n}") for n in range(2000)])
    window = [window async for window in follow(service, cache, views, 100)][-1]
    assert pages_of(window.sessions) == [[f"/{n}"] for n in range(1939, 2000)]
    assert len(cache._categories.to_series()) < 300


@pytest.mark.parametrize("seed", range(5))
def test_merged_rows_are_those_that_sorting_from_scratch_gives(seed, monkeypatch):
    monkeypatch.setattr(sorted_rows, "_MOST_WAITING_ROWS", 40)
    rng, page = np.random.default_rng(seed), pl.Categorical(pl.Categories.random())

    def some_rows(count, goals):
        visitors = rng.integers(12, size=count, dtype=np.uint64) << np.uint64(60)
        columns = {"visitor": visitors, "time_ms": rng.integers(50, size=count)}
        columns |= {"page": [f"/{n}" for n in rng.integers(9, size=count)]}
        return views_frame(columns | {"goal": rng.integers(goals, size=count)}).cast({"page": page})

    expected = some_rows(seed, 1)
    rows = sorted_rows.SortedRows(expected)
    for turn in range(30):
        if rng.random() < 0.6:
            rows.add(arrived := some_rows(rng.integers(30), 1 + turn // 15))
            expected = pl.concat([expected, arrived])
        else:
            leaves = pl.col("time_ms") < rng.integers(30)
            assert sorted(rows.remove(leaves).rows()) == sorted(expected.filter(leaves).rows())
            expected = expected.filter(~leaves)
        if rng.random() < 0.4:
            assert sorted(rows.frame().rows()) == sorted(expected.rows())
            keys = rows.frame().select("visitor", "time_ms").rows()
            assert keys == sorted(keys)
