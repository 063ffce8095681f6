"""Joins what a browser asked for before it had a cookie to the visitor that the cookie names.

That first request holds the entry page and the traffic source.
"""

import numpy as np
import polars as pl

from visitprofiles.logs.views import HAS_ID, IS_VIEW, MARKER_MS, Flag, Kind, TrafficSource
from visitprofiles.sessions.aliases import page_hashes
from visitprofiles.sessions.table import number_pages

_BROWSER = ["address", "agent"]


def join_first_requests(rows: pl.DataFrame, timeout_ms: int) -> pl.DataFrame:
    """Return `rows`, with views that have no id given to the id that their browser got next."""
    if not 0 < np.count_nonzero(rows["flags"].to_numpy() & Flag.HAS_ID.value) < len(rows):
        return rows
    needed = ["visitor", "time_ms", "page", "kind", "flags", "source", "referrer", *_BROWSER]
    known = rows.select(needed).with_row_index("row").filter(pl.col("address") > 0)
    anonymous = known.filter(IS_VIEW & ~HAS_ID).select("row", "time_ms", "page", *_BROWSER)
    urls, pages = number_pages(anonymous["page"])
    anonymous = anonymous.drop("page").with_columns(referrer=page_hashes(urls)[pages])
    anonymous = anonymous.sort("time_ms", "referrer")

    # Each id claims one view. The views that lead up to that one without a break go with it.
    claims = _claims(_first_rows(known), anonymous, timeout_ms)
    is_break = (pl.col("time_ms").diff() > timeout_ms).fill_null(False)
    joined = (
        anonymous.join(claims, on=["time_ms", "referrer", *_BROWSER], how="left")
        .sort(*_BROWSER, "time_ms", "referrer")
        .with_columns(run=is_break.cum_sum())
        .with_columns(pl.col("visitor").backward_fill().over(*_BROWSER, "run"))
        .drop_nulls("visitor")
    )
    return rows.with_columns(rows["visitor"].clone().scatter(joined["row"], joined["visitor"]))


def _first_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the first row of each id, unless it is an arrival from a search engine."""
    is_asset = pl.col("kind") == Kind.ASSET.value
    return (
        rows.filter(HAS_ID & (IS_VIEW | is_asset))
        .select(
            "visitor",
            "source",
            "referrer",
            *_BROWSER,
            latest_ms=pl.col("time_ms") + is_asset * (MARKER_MS - 1),
        )
        .filter(pl.col("latest_ms") == pl.col("latest_ms").min().over("visitor"))
        .sort("latest_ms", "visitor", "source", "referrer", *_BROWSER)
        .unique("visitor", keep="first", maintain_order=True)
        .filter(pl.col("source") != TrafficSource.SEARCH.value)
    )


def _claims(firsts: pl.DataFrame, anonymous: pl.DataFrame, timeout_ms: int) -> pl.DataFrame:
    """Match each id to its browser's latest view of the page that referred it, or else of any."""
    views = anonymous.select("time_ms", *_BROWSER, "referrer", viewed="referrer")

    def latest(rows: pl.DataFrame, by: list[str]) -> pl.DataFrame:
        return rows.join_asof(
            views,
            left_on="latest_ms",
            right_on="time_ms",
            by=by,
            tolerance=timeout_ms,
            check_sortedness=False,
        ).select(*firsts.columns, "time_ms", "viewed")

    by_referrer = latest(firsts, [*_BROWSER, "referrer"])
    unmatched = by_referrer.filter(pl.col("viewed").is_null()).select(firsts.columns)
    return (
        pl.concat([by_referrer, latest(unmatched, _BROWSER)])
        .drop_nulls("viewed")
        .select("visitor", "time_ms", *_BROWSER, referrer="viewed")
        .unique(["time_ms", "referrer", *_BROWSER], keep="first", maintain_order=True)
    )
