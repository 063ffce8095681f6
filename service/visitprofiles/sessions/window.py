"""The span of sessions that one model covers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Ints, mixed, stable_order
from visitprofiles.logs.views import (
    IS_VIEW,
    LIST_KINDS,
    MARKER_MS,
    VIEWS_SCHEMA,
    Channel,
    Flag,
    Kind,
    TrafficSource,
)
from visitprofiles.sessions.aliases import fold_tokens, merge_spellings
from visitprofiles.sessions.cutting import cut_at_gaps, histories_of
from visitprofiles.sessions.dropped import SESSION_RULES, Dropped
from visitprofiles.sessions.errors import ServerErrors
from visitprofiles.sessions.first_requests import join_first_requests
from visitprofiles.sessions.goals import goal_hits
from visitprofiles.sessions.hash_join import positions_in
from visitprofiles.sessions.links import ASSET_COLUMNS, Links
from visitprofiles.sessions.page_parts import PageParts, further_ranges, own_calls, prefetches
from visitprofiles.sessions.reports import merge_reports
from visitprofiles.sessions.robots import robot_rules
from visitprofiles.sessions.table import Sessions, page_codes
from visitprofiles.settings import SessionSettings, WindowSettings

_WITNESSES = 3
"""How many visitors it takes to move the window's end, or to overrule a page's record."""
_NO_BEACONS = VIEWS_SCHEMA.to_frame()["visitor", "time_ms", "kind", "flags", "lot"]
_OUTSIDE = 255
"""The kind that a row outside the span is given. No rule asks for it, and it spares a copy."""


@dataclass(frozen=True)
class Window:
    sessions: Sessions
    """Ordered by start."""
    start_ms: int | None = None
    """The times of the first and the last view in it. None when there is none."""
    end_ms: int | None = None
    dropped: Dropped = field(default_factory=Dropped)
    gone: frozenset[str] = frozenset()
    """Pages that have lately gone, moved or been forbidden."""
    part_groups: frozenset[int] = frozenset()
    """Hashes of the groups of URLs that are parts of pages: see `page_parts.is_in_groups`."""
    errors: ServerErrors = field(default_factory=ServerErrors)
    goal_hits: dict[str, pl.DataFrame] = field(default_factory=dict)
    """The rows that meet each goal: see `goals.goal_hits`."""
    beacons: pl.DataFrame = field(default_factory=_NO_BEACONS.clone)
    """The `visitor`, `time_ms`, `kind`, `flags` and `lot` of arms, impressions and clicks."""
    doubtful: Ints = field(default_factory=lambda: np.zeros(0, np.intp))
    """The sessions that the robot rules kept only for going on, or for loading assets."""
    sampling_rate: float = 1.0
    live: bool = False
    """Whether the end is the present, so that recent sessions count for more."""


def whole_window(rows: pl.DataFrame, settings: SessionSettings) -> Window:
    """Return people's sessions in all of `rows`, whose order and repeats make no difference."""
    rows = merge_reports(rows.rechunk(), settings.timeout_ms)
    gone = _gone_pages(rows)
    rows = join_first_requests(rows, settings.timeout_ms)
    kinds = rows["kind"].to_numpy()
    if not (kinds == Kind.VIEW.value).any():
        return Window(Sessions.empty(), gone=gone)
    # Most markers are of assets. The other rules need only those that tell of something more.
    is_plain_asset = (kinds == Kind.ASSET.value) & (rows["goal"].to_numpy() == 0)
    is_plain_asset &= rows["flags"].to_numpy() & Flag.SERVER_ERROR.value == 0
    markers = rows.filter((kinds != Kind.VIEW.value) & (kinds != _OUTSIDE) & ~is_plain_asset)

    window = _cut_and_judge(rows, markers, settings)
    people = window.sessions.without_unused_urls()
    if "spellings" not in settings.skip_rules:
        people = merge_spellings(people, gone)
    if "tokens" not in settings.skip_rules:
        people = fold_tokens(people, settings.min_page_visitors)
    errors = ServerErrors.of(markers, people, window.dropped.sessions, settings.timeout_ms)
    return replace(window, sessions=people, gone=gone, errors=errors, beacons=_beacons(markers))


def _cut_and_judge(rows: pl.DataFrame, markers: pl.DataFrame, settings: SessionSettings) -> Window:
    """Return what is kept and what is dropped, with the pages as they were logged."""
    histories = histories_of(rows, rows["kind"].to_numpy() == Kind.VIEW.value)
    start_ms, end_ms = int(histories.times_ms.min()), int(histories.times_ms.max())
    # No page of the site drew an asset that names a search engine, as a scanner's may.
    is_drawn = (rows["kind"] == Kind.ASSET.value) & (rows["source"] != TrafficSource.SEARCH.value)
    assets = rows.select(ASSET_COLUMNS).filter(is_drawn)

    # 1. Leave out the requests that are no page views. Parts of pages count as assets.
    links = Links.of(histories).with_assets(histories, assets)
    parts = PageParts() if "page_parts" in settings.skip_rules else PageParts.of(histories, links)
    if len(parts.views):
        drawn = parts.as_assets(histories, links)
        assets, links = pl.concat([assets, drawn]), links.with_assets(histories, drawn)
    is_view, requests = _page_views(histories, links, parts, settings)
    hits = goal_hits(histories, is_view, parts.views, markers, settings.goal)
    _note_own_links(histories, links)

    # 2. Cut sessions, and tell people's from robots'.
    sessions = cut_at_gaps(histories, settings.timeout_ms, is_view)
    rules = robot_rules(sessions, links, markers, assets, settings) if len(sessions) else {}
    del histories, links, assets  # The next step takes the most memory.
    broken = np.full(len(sessions), -1, np.int8)
    for number, name in reversed(list(enumerate(SESSION_RULES))):
        if name in rules and name not in settings.skip_rules:
            broken[np.flatnonzero(rules[name])] = number

    # 3. Put both kinds in order of their start.
    by_start = stable_order(sessions.starts_ms)
    is_kept = broken.take(by_start) < 0
    kept, dropped = by_start.compress(is_kept), by_start.compress(~is_kept)
    return Window(
        sessions.take(kept),
        start_ms,
        end_ms,
        Dropped(sessions.take(dropped), broken[dropped], requests),
        part_groups=parts.group_hashes,
        goal_hits=hits,
        doubtful=np.flatnonzero(rules["doubtful"][kept] if "doubtful" in rules else []),
    )


def _beacons(rows: pl.DataFrame) -> pl.DataFrame:
    if not (is_beacon := np.isin(rows["kind"].to_numpy(), LIST_KINDS)).any():
        return _NO_BEACONS
    columns = _NO_BEACONS.columns
    return rows.filter(is_beacon).unique([*columns, "page"]).select(columns).sort(columns)


def _note_own_links(histories: Sessions, links: Links) -> None:
    """A session that begins at the site's own link, as from a tab left open, is direct."""
    assert histories.table
    is_own = links.is_internal & (histories.table["channel"] == Channel.REFERRAL.value)
    if is_own.any():
        histories.table["channel"][is_own] = Channel.DIRECT.value
    histories.table["from_own_page"] = links.from_own_page(histories)


def _page_views(
    histories: Sessions, links: Links, parts: PageParts, settings: SessionSettings
) -> tuple[Bools, dict[str, int]]:
    """Mark the requests that are page views, and count the others by rule."""
    is_view, counts = np.ones(len(histories.pages), bool), {}
    rules: dict[str, Callable[[], Ints]] = {
        "page_parts": lambda: np.append(parts.views, own_calls(histories, links)),
        "ranges": lambda: further_ranges(histories, links, settings.timeout_ms),
        "prefetches": lambda: prefetches(histories, links, is_view),
    }
    for name, find in rules.items():
        if name not in settings.skip_rules:
            before = np.count_nonzero(is_view)
            is_view[find()] = False
            if count := int(before - np.count_nonzero(is_view)):
                counts[name] = count
    return is_view, counts


def recent_window(
    views: pl.DataFrame,
    settings: WindowSettings,
    *,
    not_after_ms: int | None = None,
    sampling_rate: float = 1.0,
) -> Window:
    """Return the moving window: the latest span, reaching further back on a quiet site."""
    if not_after_ms is not None:
        views = _only(views, views["time_ms"].to_numpy() <= not_after_ms)
    end_ms = supported_end_ms(views, settings.timeout_ms)
    start_ms, wanted = end_ms - settings.window_ms, settings.min_window_sessions
    window = window_between(views, start_ms, end_ms, settings)
    is_earlier = IS_VIEW & (pl.col("time_ms") < start_ms)
    if len(window.sessions) < wanted and views.select(is_earlier.any()).item():
        window = window_between(views, end_ms - settings.max_window_ms, end_ms, settings)
        if len(window.sessions) > wanted:
            start_ms = int(window.sessions.starts_ms[-wanted])
            window = window_between(views, start_ms, end_ms, settings)
    return replace(window, sampling_rate=sampling_rate)


def window_between(
    rows: pl.DataFrame, start_ms: int, end_ms: int, settings: SessionSettings
) -> Window:
    """Return the live window of the views in a span. Later markers count, as assets come late."""
    times_ms, is_marker = rows["time_ms"].to_numpy(), rows["kind"].to_numpy() != Kind.VIEW.value
    in_span = (times_ms >= start_ms) & (times_ms <= end_ms)
    in_span |= is_marker & (times_ms > start_ms - MARKER_MS)
    return replace(whole_window(_only(rows, in_span), settings), live=True)


def _only(rows: pl.DataFrame, kept: Bools) -> pl.DataFrame:
    if 2 * np.count_nonzero(kept) < len(rows):
        return rows.filter(kept)
    return rows.with_columns(kind=rows["kind"].to_numpy() | ~kept * np.uint8(_OUTSIDE))


def supported_end_ms(rows: pl.DataFrame, timeout_ms: int) -> int:
    """Return the newest time of a view within a timeout of one that several visitors reached."""
    visitors, is_view = rows["visitor"].to_numpy(), rows["kind"].to_numpy() == Kind.VIEW.value
    times_ms = rows["time_ms"].to_numpy() * is_view
    witnessed, supported_ms = [np.zeros(1, np.int64)], 0
    for _ in range(_WITNESSES if len(rows) else 0):
        if times_ms[newest := times_ms.argmax()] <= 0:
            break
        supported_ms, theirs = times_ms[newest], np.flatnonzero(visitors == visitors[newest])
        witnessed.append(times_ms[theirs])
        times_ms[theirs] = 0
    newest_ms = np.concatenate(witnessed)
    return int(newest_ms[newest_ms <= supported_ms + timeout_ms].max())


def _gone_pages(views: pl.DataFrame) -> frozenset[str]:
    """Return the pages whose latest answer was that they are gone.

    Some pages give that answer to a few clients all the time: a redirect to HTTPS, a blocked
    address. So a page that has come back before is gone only when several visitors say so.
    """
    kinds = views["kind"].to_numpy()
    if not len(rows := np.flatnonzero(kinds == Kind.GONE.value)):
        return frozenset()
    codes, times_ms = page_codes(views["page"]), views["time_ms"].to_numpy()
    unviewed_from_ms = np.zeros(int(codes.max()) + 1, np.int64)
    is_doubted = np.bincount(codes[rows], minlength=len(unviewed_from_ms)) > 0
    viewed = np.flatnonzero(is_doubted.take(codes) & (kinds == Kind.VIEW.value))
    np.maximum.at(unviewed_from_ms, codes[viewed], times_ms[viewed] + 1)
    is_later = times_ms[rows] >= unviewed_from_ms[codes[rows]]
    came_back = np.bincount(codes[rows[~is_later]], minlength=len(unviewed_from_ms)) > 0
    rows = rows[is_later]
    pairs = mixed(views["visitor"].to_numpy()[rows]) + codes[rows].astype(np.uint64)
    rows = rows[positions_in(pairs, pairs) == np.arange(len(rows))]
    pages, firsts, witnesses = np.unique(codes[rows], return_index=True, return_counts=True)
    is_gone = ~came_back[pages] | (witnesses >= _WITNESSES)
    return frozenset(views["page"].gather(rows[firsts[is_gone]]).to_list())
