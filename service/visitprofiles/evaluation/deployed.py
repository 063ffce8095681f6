"""The served blend as the service would run it: retrained as the window moves along the log."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from visitprofiles.arrays import Ints
from visitprofiles.catalogue import Catalogue
from visitprofiles.evaluation.ranking import Ranks
from visitprofiles.evaluation.served import ServedLists
from visitprofiles.logs.views import MARKER_MS
from visitprofiles.model.training import train_on_profiles
from visitprofiles.profiles import ProfileModel, fit_profiles
from visitprofiles.recommend.training.holdout_scores import Replay
from visitprofiles.sessions.counted import NEVER_MS
from visitprofiles.sessions.window import Window, supported_end_ms, window_between
from visitprofiles.settings import Settings

_TEST_MODELS = 48
_MODELS_PER_RECLUSTERING = 8
_MAX_CATCH_UP_MODELS = 60
_CATCH_UP_STRIDE = 0.8
"""In spans of the window. The rest is for sessions to close before the window has passed them."""


def deployed_ranks(
    views: pl.DataFrame,
    starts_ms: Ints,
    replay: Replay,
    no_profiles: ProfileModel,
    settings: Settings,
    catalogue: Catalogue | None,
    advance: Callable[[float], None],
) -> Ranks:
    """Score each step with the latest model made before it. `starts_ms` are of all sessions.

    The service makes a model every 30 seconds. To finish in good time this makes far fewer, and
    reclusters for only some of them, so it errs on the low side.
    """
    times_ms = replay.sessions.times_ms[replay.views]
    ordered_ms = np.sort(times_ms)
    quantiles = np.arange(_TEST_MODELS) * (len(replay) - 1) // _TEST_MODELS
    moments_ms = np.unique(ordered_ms[quantiles])
    periods = np.searchsorted(moments_ms, times_ms, "right") - 1
    ranks, shown = np.full(len(replay), np.inf), frozenset[str]()
    inputs = _training_inputs(views, starts_ms, moments_ms, no_profiles, settings, catalogue)
    model = None
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, inputs, None)  # The next window is cut while this one trains.
        while current := coming.result():
            coming = pool.submit(next, inputs, None)
            window, profiles, period = current
            model = train_on_profiles(window, profiles, model, settings, catalogue)
            if period is not None:
                steps = np.flatnonzero(periods == period)
                result = ServedLists.of(model, replay.take(steps)).ranks
                ranks[steps], shown = result.ranks, shown | result.shown
            advance(0 if period is None else 1 / len(moments_ms))
    return Ranks(ranks, shown)


def _training_inputs(
    views: pl.DataFrame,
    starts_ms: Ints,
    moments_ms: Ints,
    profiles: ProfileModel,
    settings: Settings,
    catalogue: Catalogue | None,
) -> Iterator[tuple[Window, ProfileModel, int | None]]:
    """Yield each model's window and profiles, and the period that it serves, if any."""
    views, since_ms = views.sort("time_ms"), NEVER_MS
    for period, now_ms in enumerate(moments_ms.tolist()):
        for earlier_ms in _catch_up_times(starts_ms, since_ms, now_ms, settings):
            yield _window_at(earlier_ms, views, starts_ms, settings), profiles, None
        window = _window_at(now_ms, views, starts_ms, settings)
        if period % _MODELS_PER_RECLUSTERING == 0:
            previous = profiles if period else None
            profiles = fit_profiles(
                window, previous, settings, now_ms=now_ms, catalogue=catalogue, described=False
            )
        since_ms = window.end_ms or NEVER_MS
        yield window, profiles, period


def _window_at(now_ms: int, views: pl.DataFrame, starts_ms: Ints, settings: Settings) -> Window:
    """Cut the window from the rows before `now_ms`.

    The service cuts a quiet site's window several times to find its length. Here that is
    read from `starts_ms`.
    """
    times_ms = views["time_ms"].to_numpy()

    def rows_from(start_ms: int) -> pl.DataFrame:
        first, stop = np.searchsorted(times_ms, [start_ms - MARKER_MS, now_ms]).tolist()
        return views[first:stop]

    end_ms = supported_end_ms(rows_from(now_ms - 2 * settings.max_window_ms), settings.timeout_ms)
    start_ms = end_ms - _span_ms(starts_ms, end_ms, settings)
    return window_between(rows_from(start_ms), start_ms, end_ms, settings)


def _span_ms(starts_ms: Ints, end_ms: int, settings: Settings) -> int:
    """Return the length of the window that ends then."""
    if not settings.min_window_sessions:
        return settings.window_ms
    first = np.searchsorted(starts_ms, end_ms, "right") - settings.min_window_sessions
    reach_ms = end_ms - int(starts_ms[first]) if first >= 0 else settings.max_window_ms
    return min(max(reach_ms, settings.window_ms), settings.max_window_ms)


def _catch_up_times(
    starts_ms: Ints, since_ms: int, moment_ms: int, settings: Settings
) -> Iterator[int]:
    """Return times before `moment_ms`, close enough that no session passes by every window."""
    stops = [moment_ms]
    while settings.half_life_windows and len(stops) < _MAX_CATCH_UP_MODELS:
        stride_ms = _CATCH_UP_STRIDE * _span_ms(starts_ms, stops[-1] - 1, settings)
        earlier = np.searchsorted(starts_ms, stops[-1] - int(stride_ms))
        if not earlier or starts_ms[earlier - 1] <= since_ms:
            break
        stops.append(int(starts_ms[earlier - 1]) + 1)
    return reversed(stops[1:])
