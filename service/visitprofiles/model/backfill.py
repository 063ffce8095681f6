"""Teaches a model's long-term counts and daily sums the history from before its window."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools
from visitprofiles.clock import DAY_MS
from visitprofiles.logs.views import IS_VIEW
from visitprofiles.model.site_model import Model
from visitprofiles.model.training import with_weights_after
from visitprofiles.recommend.training.decayed_counts import DecayedCounts, half_life_ms
from visitprofiles.sessions import Window, whole_window
from visitprofiles.settings import Settings

_OUTGROWN = 1.5
"""Once history makes the counts this much larger, the weights and the scale of scores that were
fitted without it no longer hold."""


class PastWindow(NamedTuple):
    """A few days of history, with enough on both sides for their sessions to be whole."""

    window: Window
    own: Bools
    """Marks the sessions that ended in those days. The others are its neighbours'."""


class Taught(NamedTuple):
    """How many sessions were found, and how many of them were new to each of the sums."""

    sessions: int
    counts: int
    days: int


def past_windows(
    rows: pl.DataFrame,
    since_ms: int,
    until_ms: int,
    span_ms: int,
    settings: Settings,
    cut: Callable[[pl.DataFrame], Window] | None = None,
) -> Iterator[PastWindow]:
    """Yield the sessions that ended in a time, oldest first, in whole days of about `span_ms`.

    So people and pages are judged on as much evidence as in the live window, and the same history
    is always divided in the same way.
    """
    step_ms, time_ms = max(round(span_ms / DAY_MS), 1) * DAY_MS, pl.col("time_ms")
    margin_ms = max(step_ms // 8, 2 * settings.timeout_ms)
    is_wanted = IS_VIEW & time_ms.is_between(since_ms, until_ms, closed="left")
    for step in rows.select((time_ms.filter(is_wanted) // step_ms).unique().sort()).to_series():
        first_ms, stop_ms = max(step * step_ms, since_ms), min((step + 1) * step_ms, until_ms)
        # A part of a step at either end of the history borrows evidence from the next or the last.
        near = time_ms.is_between(
            min(first_ms - margin_ms, stop_ms - step_ms),
            max(stop_ms + margin_ms, first_ms + step_ms),
        )
        window = cut(rows.filter(near)) if cut else whole_window(rows.filter(near), settings)
        ends_ms = window.sessions.ends_ms
        if (own := (ends_ms >= first_ms) & (ends_ms < stop_ms)).any():
            yield PastWindow(window, own)


def backfilled(
    model: Model, history: Sequence[PastWindow], present: Window, settings: Settings
) -> tuple[Model, Taught]:
    """Return `model` as the start of the next fit, with the sessions that its sums lacked."""
    daily, new_to_days = model.records.daily, 0.0
    for window, own in history:
        new_to_days += daily.counted.uncounted_shares(window.sessions, own).sum(dtype=float)
        daily = daily.with_past(window, own, model.profiles, settings)
    decayed, new_to_counts = model.decayed, 0.0
    if settings.half_life_windows:
        for window, own in history:
            shares = decayed.sessions.uncounted_shares(window.sessions, own)
            new_to_counts += shares.sum(dtype=float)
            decayed = decayed.with_past(window, own, half_life_ms(present, settings), settings)
        gone = _gone([*(past.window for past in history), present])
        decayed = _without_private_urls(decayed, model.decayed, gone, settings)
        known = model.decayed.counted.pages.sessions.sum()
        if decayed.counted.pages.sessions.sum() > _OUTGROWN * known:
            # The model's own counts already hold the window's sessions, so none could be held out.
            alone = DecayedCounts.empty()
            for window, own in history:
                alone = alone.with_past(window, own, half_life_ms(present, settings), settings)
            model = with_weights_after(model, alone, present, settings)
    sessions = sum(int(past.own.sum()) for past in history)
    taught = Taught(sessions, round(new_to_counts), round(new_to_days))
    return replace(model, decayed=decayed, records=replace(model.records, daily=daily)), taught


def _gone(windows: Sequence[Window]) -> set[str]:
    """Return the pages that went, and that no later window has."""
    gone: set[str] = set()
    for window in windows:
        gone = gone.difference(window.sessions.urls.to_list()) | window.gone
    return gone


def _without_private_urls(
    decayed: DecayedCounts, before: DecayedCounts, gone: set[str], settings: Settings
) -> DecayedCounts:
    """Name the pages that history shows to be public. It brings back none that has gone since."""
    pages, known = decayed.counted.pages, before.counted.pages
    was_named = pages.urls.is_in(known.urls.drop_nulls().implode()).fill_null(False).to_numpy()
    had_gone = np.isin(pages.hashes, known.hashes[known.visitors == 0])
    gone = gone | set(pages.urls.filter(pl.Series(had_gone)).drop_nulls())
    gone -= set(pages.urls.filter(pl.Series(was_named)))
    pages = pages.without_private_urls(settings, gone, listed=was_named)
    return replace(decayed, counted=replace(decayed.counted, pages=pages))
