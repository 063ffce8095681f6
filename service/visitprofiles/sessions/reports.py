"""Views that the widget reported: which of them the log has too, and which are to be believed.

A report adds what the server never saw: a route of a single-page app, or a page from a cache. But
any client can report any page, where a request for one must get the server's answer.
"""

from collections.abc import Callable, Iterable, MutableSequence, Sequence
from typing import Any

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Ints, mixed, stable_order
from visitprofiles.kernels import byte_kernel
from visitprofiles.logs.views import (
    HAS_ID,
    IS_REPORTED,
    MARKER_MS,
    REPORTED_SUFFIX,
    Channel,
    Flag,
    Kind,
    TrafficSource,
)
from visitprofiles.sessions.aliases import page_hashes
from visitprofiles.sessions.cutting import histories_of
from visitprofiles.sessions.hash_join import is_among, positions_in
from visitprofiles.sessions.links import LOGGED_LATE_MS
from visitprofiles.sessions.visitor_facts import browser_keys
from visitprofiles.settings import SessionSettings

_Who = Callable[[pl.DataFrame], Ints]
_RELYING_SHARE = 0.1
"""A section relies on reports if this share of its networks report a page that they did not
request. Single-page apps and CDNs give several times that, and one forger needs many networks."""
_SECTION = r"^[^/]*/(?:[^/?]*/)?"
_IS_ARRIVAL = pl.col("channel") > Channel.DIRECT.value


def merge_reports(rows: pl.DataFrame, timeout_ms: int) -> pl.DataFrame:
    """Return `rows` with one row for a view that was both logged and reported.

    Reports that the server's answers speak against are left out. Each of the others counts as an
    asset of its page, since only a browser that runs scripts sends one.
    """
    kinds = rows["kind"].to_numpy()
    is_view = kinds == Kind.VIEW.value
    is_report = is_view & (rows["flags"].to_numpy() & Flag.REPORTED.value > 0)
    if not is_report.any():
        return rows
    is_refusal = (kinds == Kind.GONE.value) | (kinds == Kind.FAILED_PAGE.value)
    logged, reports, refused = (
        _distinct_rows(rows, chosen) for chosen in (is_view & ~is_report, is_report, is_refusal)
    )

    # A first request has no cookie yet, and the report of it has.
    logged, reports = _merge(logged, reports, _visitors, np.ones(len(logged), bool), timeout_ms)
    if reports.select(HAS_ID.any()).item():
        is_anonymous = ~HAS_ID & ~IS_REPORTED & (pl.col("address") > 0)
        is_free = logged.select(is_anonymous).to_series().to_numpy()
        logged, reports = _merge(logged, reports, _browsers, is_free, timeout_ms)
    # An error page may carry the widget too. A redirect, as to HTTPS, may lead to a cached page.
    errors = refused.filter(pl.col("flags") & (Flag.FAILED | Flag.SERVER_ERROR).value > 0)
    on_errors = _twins(errors, reports, _visitors, MARKER_MS)
    reports = reports.filter(on_errors < 0)

    loading = rows["visitor"].to_numpy().compress(kinds == Kind.ASSET.value)
    views = pl.concat([logged, _with_source(_believed(reports, logged, refused, loading))])
    parts = [rows.filter(~is_view), views, _as_assets(views.filter(IS_REPORTED))]
    return pl.concat([part.select(rows.columns).cast(rows.schema) for part in parts]).rechunk()


def open_session(
    views: Iterable[tuple[int, str]], settings: SessionSettings, now_ms: int
) -> list[str]:
    """Return the pages, in order, of the session that one visitor has open at `now_ms`."""
    pages, later_ms, views, timeout_ms = [], now_ms, set(views), settings.timeout_ms
    if REPORTED_SUFFIX in [page[-1] for _, page in views]:
        views = _merge_open_reports(views, timeout_ms)
    for time_ms, page in sorted(views, reverse=True):
        if later_ms - time_ms > timeout_ms:
            break
        pages.append(page)
        later_ms = time_ms
    return pages[::-1]


def _merge_open_reports(views: Iterable[tuple[int, str]], timeout_ms: int) -> set[tuple[int, str]]:
    """Pair reports with requests, among the distinct (time_ms, page) of one visitor."""
    items = []
    for time_ms, marked in views:
        page = marked.removesuffix(REPORTED_SUFFIX)
        late_ms = LOGGED_LATE_MS * (is_report := page != marked)
        items.append((page.partition("#")[0], time_ms + late_ms, is_report, page, time_ms))
    documents, due_ms, are_reports, pages, times_ms = zip(*sorted(items), strict=True)
    twins = [-1] * len(pages)
    _find_twins(documents, due_ms, are_reports, timeout_ms, [0] * len(pages), twins)
    names = dict(enumerate(pages))
    for report, twin in enumerate(twins):
        if twin >= 0:
            names[twin] = names.pop(report)
    return {(times_ms[at], page) for at, page in names.items()}


def _find_twins(
    groups: Sequence[Any] | Ints,
    times_ms: Sequence[int] | Ints,
    is_report: Sequence[bool] | Bools,
    within_ms: int,
    waiting: MutableSequence[int] | Ints,  # scratch: a stack of the requests with no report yet
    twins: MutableSequence[int] | Ints,
) -> None:
    """Give each report the latest free request of its group. Items are in order of group and time.

    A page that was fetched ahead is reported only when it is shown, which can be minutes later.
    """
    depth = 0
    for item in range(len(groups)):
        if item and groups[item] != groups[item - 1]:
            depth = 0
        if not is_report[item]:
            waiting[depth] = item
            depth += 1
        elif depth and times_ms[item] - times_ms[waiting[depth - 1]] <= within_ms:
            depth -= 1
            twins[item] = waiting[depth]


_find_twins_compiled = byte_kernel(_find_twins)


def _distinct_rows(rows: pl.DataFrame, chosen: Bools) -> pl.DataFrame:
    """Return them by visitor and time, with hashes of their page and of parts of its URL.

    A `document` is a page without its route.
    """
    histories = histories_of(rows, chosen)
    assert histories.table
    documents = histories.urls.str.split("#").list.first()
    by_page = {
        "document": documents.hash().to_numpy(),
        "section": documents.str.extract(_SECTION, 0).hash().to_numpy(),
        "page_hash": page_hashes(histories.urls),
    }
    added = {name: values.take(histories.pages) for name, values in by_page.items()}
    return rows[histories.table.rows].with_columns(**added)


def _visitors(rows: pl.DataFrame) -> Ints:
    return rows["visitor"].to_numpy()


def _browsers(rows: pl.DataFrame) -> Ints:
    return browser_keys(rows["address"].to_numpy(), rows["agent"].to_numpy())


def _with_documents(rows: pl.DataFrame, who: _Who = _visitors) -> Ints:
    """Return one number for each row's `who` and document."""
    keys: Ints = mixed(who(rows)) + rows["document"].to_numpy()
    return keys


def _twins(requests: pl.DataFrame, reports: pl.DataFrame, who: _Who, within_ms: int) -> Ints:
    """Return for each report the position of its request, or -1."""
    found = np.full(len(reports), -1)
    if requests.is_empty() or reports.is_empty():
        return found
    keys = np.append(_with_documents(requests, who), _with_documents(reports, who))
    groups = positions_in(keys[: len(requests)], keys)
    times_ms = np.append(requests["time_ms"], reports["time_ms"] + LOGGED_LATE_MS)
    items = np.flatnonzero(groups >= 0)
    items = items[stable_order(times_ms[items])]
    items = items[stable_order(groups[items])]
    is_report = items >= len(requests)
    waiting, twins = np.full((2, len(items)), -1)
    _find_twins_compiled(groups[items], times_ms[items], is_report, within_ms, waiting, twins)
    paired = np.flatnonzero(twins >= 0)
    found[items[paired] - len(requests)] = items[twins[paired]]
    return found


def _merge(
    logged: pl.DataFrame, reports: pl.DataFrame, who: _Who, is_free: Bools, timeout_ms: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the logged views, with what their reports add, and the reports that had none."""
    free, taken = logged.filter(is_free), logged.filter(~is_free)
    twins = _twins(free, reports, who, timeout_ms)
    places, told = twins[twins >= 0], reports.filter(twins >= 0)
    merged = free[places].with_columns(
        told["visitor"],
        told["page"],
        told["page_hash"],
        flags=pl.col("flags") | told["flags"],
        goal=pl.when(told["goal"] > 0).then(told["goal"]).otherwise("goal"),
    )
    is_alone = np.ones(len(free), bool)
    is_alone[places] = False
    return pl.concat([taken, free.filter(is_alone), merged]), reports.filter(twins < 0)


def _believed(
    reports: pl.DataFrame, logged: pl.DataFrame, refused: pl.DataFrame, loading: Ints
) -> pl.DataFrame:
    """Return the reports, but for those that could do harm where the log misses hardly a view.

    There, a report with no request behind it may not name a page that was never served or was
    refused, nor reach a goal. A section with no logged view is judged as the whole site.
    """
    is_requested = is_among(_with_documents(reports), _with_documents(logged))
    if is_requested.all():
        return reports
    network = pl.when(pl.col("network") > 0).then("network").otherwise("visitor").alias("network")
    is_browser = IS_REPORTED | pl.Series(is_among(logged["visitor"].to_numpy(), loading))
    browsers = logged.select("section", network, "flags").filter(is_browser)
    votes = pl.concat(
        [
            browsers.select("section", "network", relies=False),
            reports.select("section", network, relies=~is_requested),
        ]
    )
    networks, section = pl.col("network"), pl.col("section")
    relies = networks.filter("relies").n_unique() >= _RELYING_SHARE * networks.n_unique()
    by_section = votes.group_by("section").agg(relies)
    by_section = by_section.filter(section.is_in(browsers["section"].unique().implode()))
    is_relying = section.replace_strict(
        *by_section.get_columns(), default=votes.select(relies).item(), return_dtype=pl.Boolean
    )

    documents, gone = reports["document"].to_numpy(), refused.filter(kind=Kind.GONE.value)
    is_harmless = is_among(documents, logged["document"].to_numpy())
    is_harmless &= ~is_among(documents, gone["document"].to_numpy())
    is_harmless &= reports["goal"].to_numpy() == 0
    return reports.filter(is_relying | pl.Series(is_requested | is_harmless))


def _with_source(reports: pl.DataFrame) -> pl.DataFrame:
    """A beacon can't name another site in its `Referer`. Its query has told the channel."""
    is_search = pl.col("channel") == Channel.SEARCH.value
    told = pl.when(is_search).then(TrafficSource.SEARCH.value).otherwise(TrafficSource.LINK.value)
    is_told = _IS_ARRIVAL & (pl.col("source") == TrafficSource.DIRECT.value)
    source = pl.when(is_told).then(told).otherwise("source")
    return reports.with_columns(source=source.cast(pl.UInt8))


def _as_assets(views: pl.DataFrame) -> pl.DataFrame:
    return views.with_columns(
        time_ms=pl.col("time_ms") // MARKER_MS * MARKER_MS,
        referrer="page_hash",
        kind=Kind.ASSET.value,
        source=TrafficSource.LINK.value,
        goal=0,
    )
