"""Logs to an analysis."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext

import polars as pl

from visitprofiles import clock
from visitprofiles.analysis.comparison import compare, fewest_visitors
from visitprofiles.analysis.parsing import warnings_on
from visitprofiles.analysis.request import Request, moment
from visitprofiles.analysis.result import Analysis
from visitprofiles.catalogue import load_catalogue
from visitprofiles.errors import UserError
from visitprofiles.logs import Parsed
from visitprofiles.logs.views import IS_VIEW, MARKER_MS
from visitprofiles.profiles import fit_profiles
from visitprofiles.sessions import Sessions, Window, read_sequences, whole_window
from visitprofiles.sessions.goals import Conversions
from visitprofiles.settings import Settings


def sequences_of(batches: Iterable[list[bytes]]) -> Sessions:
    text = b"\n".join(block for batch in batches for block in batch)
    return read_sequences(text.decode(errors="replace"))


def run_analysis(
    read: Callable[[], Parsed | Sessions],
    names: Sequence[str],
    settings: Settings,
    request: Request,
    working: Callable[[str], AbstractContextManager[object]] = nullcontext,
) -> Analysis:
    """`names` are the logs', for the report. `working` surrounds the fit, to show progress."""
    catalogue = load_catalogue(settings)
    parsed, compare_ms, warnings = Parsed(), None, list[str]()
    if isinstance(found := read(), Sessions):
        window = Window(found)
    else:
        parsed = found
        rows, compare_ms, warnings = _in_span(parsed.views, request, settings.time_zone)
        window, warnings = whole_window(rows, settings), warnings_on(parsed) + warnings
    if catalogue:
        warnings += [f"In the catalogue, {it}" for it in catalogue.problems.sentences()]
        if reason := catalogue.mismatch(window.sessions.urls, window.sessions.page_visitors):
            warnings.append(reason)
    if compare_ms is not None:
        _check_both_sides(window, compare_ms, settings.min_page_visitors)
    with working("Clustering"):
        now_ms = clock.now_ms()
        model = fit_profiles(
            window, None, settings, now_ms=now_ms, algorithm=request.algorithm, catalogue=catalogue
        )
    conversions = Conversions.of(window.sessions, window.goal_hits, settings.timeout_ms)
    comparison = None
    if compare_ms is not None:
        comparison = compare(window, conversions, model, compare_ms, settings.min_page_visitors)
    return Analysis(
        message=model.message,
        comparison=comparison,
        logs=tuple(names),
        outcomes=parsed.outcomes,
        warnings=tuple(warnings),
        _window=window,
        _conversions=conversions,
        _profiles=model,
        _settings=settings,
        _catalogue=catalogue,
    )


def _in_span(
    rows: pl.DataFrame, request: Request, time_zone: str
) -> tuple[pl.DataFrame, int | None, list[str]]:
    """Return the rows from `since` to before `until`, the time to compare at, and any warning."""
    time_ms = pl.col("time_ms")
    of_views = time_ms.filter(IS_VIEW)
    first_ms, last_ms = rows.select(first=of_views.min(), last=of_views.max()).row(0)
    times = request.times_ms(time_zone, last_ms or 0)
    if last_ms is None or not times.keys() - {"compare"}:
        return rows, times.get("compare"), []
    # Markers are dated by their minute, and a last page's assets come after it.
    slack_ms = pl.when(IS_VIEW | (pl.col("goal") > 0)).then(0).otherwise(MARKER_MS)
    since_ms, until_ms = times.get("since", 0), times.get("until", 2**62)
    rows = rows.filter(time_ms + slack_ms >= since_ms, time_ms - slack_ms < until_ms)
    empty = f"No page view is between --since and --until. The log runs {_span(first_ms, last_ms)}."
    return rows, times.get("compare"), [] if rows.select(IS_VIEW.any()).item() else [empty]


def _check_both_sides(window: Window, compare_ms: int, least: int) -> None:
    if not len(starts_ms := window.sessions.starts_ms):
        raise UserError("--compare has no sessions to compare. Leave it out to see why.")
    if not starts_ms[0] < compare_ms <= starts_ms[-1]:
        raise UserError(
            "--compare needs sessions before it and after it. "
            f"They start {_span(starts_ms[0], starts_ms[-1])}."
        )
    if fewest_visitors(window.sessions, compare_ms) < least:
        raise UserError(
            f"--compare needs {least} visitors before it and after it (--min-page-visitors), or "
            "its shares would describe single people. "
            f"Sessions start {_span(starts_ms[0], starts_ms[-1])}."
        )


def _span(first_ms: int, last_ms: int) -> str:
    return f"from {moment(first_ms):%Y-%m-%d %H:%M} to {moment(last_ms):%Y-%m-%d %H:%M} UTC"
