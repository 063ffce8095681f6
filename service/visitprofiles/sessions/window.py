"""The span of sessions that one model covers."""

from dataclasses import dataclass, replace

import polars as pl

from visitprofiles.logs.views import Kind
from visitprofiles.sessions.cutting import cut_sessions
from visitprofiles.sessions.table import Sessions
from visitprofiles.settings import SessionSettings, WindowSettings

_WITNESSES = 3
"""How many visitors it takes to move the window's end, or to overrule a page's record."""


@dataclass(frozen=True)
class Window:
    sessions: Sessions
    """Ordered by start."""
    start_ms: int | None
    """The times of the first and the last row in it. None when there is no row."""
    end_ms: int | None
    dropped: dict[str, int]
    """Robots' sessions, by the rule that they broke."""
    gone: frozenset[str]
    """Pages that have lately gone, moved or been forbidden."""
    sampling_rate: float = 1.0
    live: bool = False
    """Whether the end is the present, so that recent sessions count for more."""


def whole_window(views: pl.DataFrame, settings: SessionSettings) -> Window:
    """Return a window over all of `views`."""
    sessions, dropped = cut_sessions(views, settings)
    times = pl.col("time_ms").filter(pl.col("kind") != Kind.GONE)
    start_ms, end_ms = views.select(start=times.min(), end=times.max()).row(0)
    return Window(sessions, start_ms, end_ms, dropped, _gone_pages(views))


def recent_window(
    views: pl.DataFrame,
    settings: WindowSettings,
    *,
    not_after_ms: int | None = None,
    sampling_rate: float = 1.0,
) -> Window:
    """Return the moving window: the latest span, reaching further back on a quiet site."""
    time_ms = pl.col("time_ms")
    if not_after_ms is not None:
        views = views.filter(time_ms <= not_after_ms)
    end_ms = _supported_end_ms(views, settings.timeout_ms)

    def since(start_ms: int) -> Window:
        in_span = (time_ms >= start_ms) & ((time_ms <= end_ms) | (pl.col("kind") == Kind.GONE))
        return whole_window(views.filter(in_span), settings)

    start_ms = end_ms - settings.window_ms
    window = since(start_ms)
    wanted = settings.min_window_sessions
    if len(window.sessions) < wanted and views.select((time_ms < start_ms).any()).item():
        window = since(end_ms - settings.max_window_ms)
        if len(window.sessions) > wanted:
            window = since(int(window.sessions.starts_ms[-wanted]))
    return replace(window, sampling_rate=sampling_rate, live=True)


def _supported_end_ms(views: pl.DataFrame, timeout_ms: int) -> int:
    """Return the newest time that is within a timeout of one that several visitors reached."""
    rows = views.lazy().filter(pl.col("kind") != Kind.GONE).select("visitor", "time_ms")
    others, supported_ms = rows, 0
    for _ in range(_WITNESSES):
        newest = others.top_k(1, by="time_ms").collect()
        if newest.is_empty():
            break
        visitor, supported_ms = newest.row(0)
        others = others.filter(pl.col("visitor") != pl.lit(visitor, pl.UInt64))
    near = rows.filter(pl.col("time_ms") <= supported_ms + timeout_ms)
    return int(near.select(pl.col("time_ms").max()).collect().item() or 0)


def _gone_pages(views: pl.DataFrame) -> frozenset[str]:
    """Return the pages whose latest answer was that they are gone.

    Some pages give that answer to a few clients all the time: a redirect to HTTPS, a blocked
    address. So a page that has come back before is gone only when several visitors say so.
    """
    markers = views.lazy().filter(pl.col("kind") == Kind.GONE)
    last_views = (
        views.lazy()
        .filter(pl.col("kind") == Kind.VIEW)
        .join(markers.select("page").unique(), on="page", how="semi")
        .group_by("page")
        .agg(viewed_ms=pl.col("time_ms").max())
    )
    is_later = pl.col("time_ms") > pl.col("viewed_ms").fill_null(-1)
    gone = (
        markers.join(last_views, on="page", how="left")
        .group_by("page")
        .agg(never_back=is_later.all(), witnesses=pl.col("visitor").filter(is_later).n_unique())
        .filter(pl.col("never_back") | (pl.col("witnesses") >= _WITNESSES))
    )
    return frozenset(gone.collect()["page"])
