"""Caps on each kind of row, so that a flood of one kind or from one client displaces no other.

Rows are counted by bucket: a kind, in a period of event time that is as long as the window.
Nothing is cut from a bucket that is under its cap.
"""

from collections import Counter
from collections.abc import Mapping

import polars as pl

from visitprofiles.logs.views import IS_VIEW, MARKER_MS, Flag, Kind, views_frame
from visitprofiles.settings import Settings

_KINDS = 256
_CAP_SHARES = {Kind.VIEW: 1, Kind.ASSET: 2, Kind.ICON: 0.5, Kind.ARM: 1, Kind.IMPRESSION: 1}
_CAP_SHARES |= dict.fromkeys([Kind.GOAL, Kind.ERROR, Kind.FAILED_PAGE, Kind.CLICK], 0.5)
_OTHER_SHARE, _MIN_MARKERS = 0.1, 1000
"""Caps are shares of `max_window_views`. No cap on markers is under the minimum."""
_VISITOR_ROWS = 500
"""Enough to judge a visitor by, and more than a person makes."""

_KIND = pl.col("kind")
_IS_LOSS = _KIND.eq(Kind.ASSETS_LOST.value)


def bucket_of(settings: Settings) -> pl.Expr:
    return (pl.col("time_ms") // max(settings.window_ms, 1) * _KINDS + _KIND).alias("bucket")


def bucket_counts(rows: pl.DataFrame, settings: Settings) -> Counter[int]:
    return Counter(dict(rows.select(bucket_of(settings))["bucket"].value_counts().rows()))


def holds_views(bucket: int) -> bool:
    return bucket % _KINDS == Kind.VIEW


def cap_of(bucket: int, settings: Settings) -> int:
    cap = round(_CAP_SHARES.get(bucket % _KINDS, _OTHER_SHARE) * settings.max_window_views)  # type: ignore[call-overload]
    return int(cap if holds_views(bucket) else max(cap, _MIN_MARKERS))


def visitor_cap(settings: Settings) -> int:
    """Return how many rows of a full bucket one visitor keeps: too many for a person's session."""
    return max(_VISITOR_ROWS, (settings.max_session_views or settings.max_window_views) + 1)


def cut_buckets(rows: pl.DataFrame, room: Mapping[int, int], settings: Settings) -> pl.DataFrame:
    """Return `rows` with the buckets in `room` cut down.

    They lose their repeats, and each visitor's rows past its cap. Markers are then cut to the
    bucket's room. Views are not, since that is the job of sampling.
    """
    bucket = bucket_of(settings)
    is_cut = rows.select(bucket.is_in(list(room))).to_series()
    full = rows.filter(is_cut).unique().sort("time_ms", "visitor")
    full = full.with_columns(bucket).with_columns(turn=_rank_in("bucket", "visitor"))
    full = full.filter(_IS_LOSS | (pl.col("turn") < visitor_cap(settings)))

    # Markers that bear on a view come first. Then visitors take turns, and the newest win.
    views = rows.select("visitor", "page", "kind").filter(IS_VIEW)
    bears_on_view = pl.col("visitor").is_in(views["visitor"].unique().implode())
    is_of_page = pl.col("page").is_in(views["page"].unique().implode())
    is_useful = pl.when(Kind.GONE.value == _KIND).then(is_of_page).otherwise(bears_on_view)
    markers = full.filter(~IS_VIEW).sort(
        is_useful, "turn", "time_ms", "visitor", descending=[True, False, True, False]
    )
    room_left = pl.col("bucket").replace_strict(dict(room), return_dtype=pl.Int64)
    markers = markers.with_columns(fits=_IS_LOSS | (_rank_in("bucket") < room_left))
    lost = markers.filter(~pl.col("fits"), _KIND.is_in([Kind.ASSET.value, Kind.ICON.value]))
    minutes = lost["time_ms"].unique().to_numpy()
    kinds = [Kind.ASSETS_LOST] * len(minutes)
    losses = views_frame({"time_ms": minutes, "kind": kinds, "page": [""] * len(minutes)})
    parts = [rows.filter(~is_cut), full.filter(IS_VIEW), markers.filter("fits")]
    return pl.concat([*(part.select(rows.columns) for part in parts), losses.cast(rows.schema)])


def excuse_lost_assets(rows: pl.DataFrame) -> pl.DataFrame:
    """Take views for people's where their assets may have been cut, so no rule misses those."""
    minute = pl.col("time_ms") // MARKER_MS
    lost = rows.select(pl.col("time_ms").filter(_IS_LOSS) // MARKER_MS).to_series()
    if lost.is_empty():
        return rows
    is_near = IS_VIEW & minute.is_in(pl.concat([lost - 1, lost, lost + 1]).implode())
    return rows.with_columns(pl.col("flags") | is_near.cast(pl.UInt8) * Flag.KNOWN_PERSON.value)


def _rank_in(*columns: str) -> pl.Expr:
    return pl.int_range(pl.len()).over(*columns)
