"""Requests that look like page views, but that a browser made by itself.

An image with no file ending, or a script's call, comes straight after its referrer and is never a
referrer itself. One request says little, so URLs are judged in groups of like ones.
"""

import re
import sys
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, pairwise
from typing import Self
from zlib import crc32

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Floats, Ints, number_keys, offsets_of, sum_by
from visitprofiles.logs.classifying.endpoints import MANUALS
from visitprofiles.logs.classifying.urls import page_hash
from visitprofiles.logs.views import Flag, TrafficSource
from visitprofiles.sessions import tuning
from visitprofiles.sessions.links import ASSET_COLUMNS, HOME, NEVER_MS, Links
from visitprofiles.sessions.table import Sessions, count_in_rows, differs, gather_rows

_DIGITS = re.compile(r"%[0-9A-F]{2}|[0-9a-f]{12,}|[0-9]+")
_VALUES = re.compile(r"=[^&]*")
_API_FOLDER = r"(?i)/(?:api|ajax|xhr|graphql|rest)(?:/|\?|$)"
_API = re.compile(_API_FOLDER)
_MANUAL = rf"(?i)/(?:{'|'.join(sorted(MANUALS))})/|\.html?$"


def url_groups(url: str) -> list[str]:
    """Return the names of the groups of like URLs that a page is in, the narrowest first."""
    location, mark, query = url.partition("?")
    if (api := _API.search(location)) and not re.search(_MANUAL, location):
        return [f"{location[: api.end()].removesuffix('/')}/**"]
    names = mark + _VALUES.sub("", query)
    shape = _DIGITS.sub("#", location.rstrip("/"))
    folder, _, last = shape.rpartition("/")
    groups, depth = [url, shape + names], folder.count("/")
    if depth and "#" not in last:
        groups.append(f"{'/*' * depth}/{last}{names}")
    groups.append(f"{folder}/*{names}")
    if depth:
        groups.append(f"{'/'.join(folder.split('/', 2)[:2])}/**{names}")
    return groups


@lru_cache(1 << 16)
def _cached_groups(url: str) -> tuple[str, ...]:
    """Each window has nearly the same pages as the last."""
    return tuple(map(sys.intern, url_groups(url)))


def is_in_groups(url: str, group_hashes: frozenset[int]) -> bool:
    return any(crc32(group.encode()) in group_hashes for group in url_groups(url))


@dataclass(frozen=True)
class PageParts:
    views: Ints = field(default_factory=lambda: np.zeros(0, np.intp))
    """Their positions in the visitors' histories."""
    group_hashes: frozenset[int] = frozenset()
    """Of the busiest groups that hold nothing else, by which a lookup knows a part."""

    @classmethod
    def of(cls, histories: Sessions, links: Links) -> Self:
        flags = histories.column("flags")
        if not links.is_internal.any() and not (flags & Flag.SCRIPTED.value).any():
            return cls()
        is_shown = links.was_shown | (flags & Flag.KNOWN_PAGE.value > 0)
        unasked, certain = _unasked(histories, links)
        # Under `Referrer-Policy: origin` only the home page is ever a referrer, whatever was shown.
        others = (links.hashes != HOME) & ~unasked
        if np.count_nonzero(others) >= tuning.NEIGHBOURS and not (links.was_shown & others).any():
            unasked = certain.copy()
        # The next post of a blog comes as promptly in Firefox as a part would.
        is_browser = _by_browsers(histories, links)
        is_browser &= certain | (flags & Flag.PREFETCHING_BROWSER.value == 0)
        unasked &= ~is_shown & is_browser
        if not unasked.any():
            return cls()
        evidence = _Evidence(histories, links, unasked, certain & unasked, is_shown, is_browser)
        is_part, groups = evidence.decide()
        hashes = frozenset(crc32(group.encode()) for group in groups[: tuning.MAX_PART_GROUPS])
        return cls(np.flatnonzero(is_part.take(histories.pages)), hashes)

    def as_assets(self, histories: Sessions, links: Links) -> pl.DataFrame:
        """Return the columns of a marker for each part that a page of the site drew."""
        views = self.views[links.is_internal[self.views]]
        return pl.DataFrame(
            {"visitor": histories.visitors[histories.owners[views]]}
            | {name: histories.column(name)[views] for name in ASSET_COLUMNS[1:]}
        )


def own_calls(histories: Sessions, links: Links) -> Ints:
    """Return the calls that a page's script makes to the page's own URL, with a query."""
    is_call = histories.column("flags") & (Flag.DROPPED_QUERY.value | Flag.KNOWN_PAGE.value)
    is_call = (is_call == Flag.DROPPED_QUERY.value) & (histories.column("referrer") == links.hashes)
    return _repeats(histories, links, is_call, tuning.OWN_CALL_MS)


def further_ranges(histories: Sessions, links: Links, timeout_ms: int) -> Ints:
    """Return the ranges of a file that the visitor has begun to fetch already."""
    return _repeats(histories, links, histories.column("flags") & Flag.RANGE.value > 0, timeout_ms)


def prefetches(histories: Sessions, links: Links, is_page: Bools) -> Ints:
    """Return the pages that a browser fetched ahead, and that the visitor never went on to."""
    flags, waited_ms = histories.column("flags"), links.after_referrer_ms
    is_unseen = is_page & ~links.was_shown & (flags & Flag.KNOWN_PAGE.value == 0)
    found = is_unseen & (waited_ms <= tuning.LOADED_MS)
    if not found.any():
        return np.flatnonzero(found)
    # A script that prefetches every link in sight does so in any browser.
    loads_assets = (histories.count(links.drew_assets) > 0).take(histories.owners)
    found &= loads_assets & _bursts(histories, links, is_page)

    counted = is_page & (loads_assets | ~loads_assets.any())
    is_gecko = counted & (flags & Flag.PREFETCHING_BROWSER.value > 0)
    is_other, count = counted & ~is_gecko, np.count_nonzero
    for start_ms, stop_ms in pairwise([-1, tuning.LOADED_MS, 2 * tuning.LOADED_MS]):
        is_quick = is_unseen & (waited_ms > start_ms) & (waited_ms <= stop_ms)
        by_chance = count(is_gecko) * (count(is_quick & is_other) + 1) / (count(is_other) + 10)
        too_many = tuning.PREFETCH_EXCESS * by_chance + tuning.AGREEING_VISITORS
        if count(is_quick & is_gecko) < too_many:
            break
        found |= is_quick & is_gecko
    return np.flatnonzero(found)


def _repeats(histories: Sessions, links: Links, marked: Bools, within_ms: int) -> Ints:
    """Return the marked views that soon follow another of their page."""
    views = np.flatnonzero(marked & (links.previous >= 0))
    is_soon = histories.times_ms[views] - histories.times_ms[links.previous[views]] <= within_ms
    return views[is_soon]


def _unasked(histories: Sessions, links: Links) -> tuple[Bools, Bools]:
    """Mark the views that seem to be no person's choice, and those of which that is certain."""
    referrers, flags = histories.column("referrer"), histories.column("flags")
    urls = histories.urls
    is_prompt = links.after_referrer_ms <= tuning.PROMPT_MS
    is_api = (urls.str.contains(_API_FOLDER) & ~urls.str.contains(_MANUAL)).to_numpy()
    is_api = is_api.take(histories.pages) & links.is_internal
    may_poll = links.is_internal & (referrers != links.hashes) & (flags & Flag.RANGE.value == 0)
    again = np.flatnonzero(may_poll & (links.previous >= 0))
    before = links.previous[again]
    # A reader who came back by the same link is not polling.
    polls = links.after_referrer_ms[again] >= histories.times_ms[again] - histories.times_ms[before]
    polls &= referrers[again] == referrers[before]
    is_polled = np.zeros(len(flags), bool)
    is_polled[again[polls]] = is_polled[before[polls]] = True
    certain = _bursts(histories, links, links.is_internal)
    # Where a script follows the links, as Turbo does, its requests are pages as often as parts.
    is_scripted = flags & Flag.SCRIPTED.value > 0
    certain |= is_scripted & (np.count_nonzero(is_scripted & links.was_shown) < tuning.NEIGHBOURS)
    certain |= is_prompt & (is_api | _calls_its_referrer(histories, is_prompt))
    return certain | (links.after_referrer_ms <= tuning.LOADED_MS) | is_api | is_polled, certain


def _by_browsers(histories: Sessions, links: Links) -> Bools:
    """Mark the views of visitors who are likely people, or all where hardly any can be told.

    Spammers and crawlers also follow a link at once, to a page that they never show.
    """
    from_search = histories.column("source") == TrafficSource.SEARCH.value
    is_browser = histories.count(links.drew_assets | from_search) > 0
    is_browser |= is_browser.sum() < tuning.NEIGHBOURS
    return is_browser.take(histories.owners)


def _calls_its_referrer(histories: Sessions, candidates: Bools) -> Bools:
    """Mark the candidates that are their referrer's URL with a query, other than a page number."""
    urls, views = histories.urls, np.flatnonzero(candidates)
    has_query = (urls.str.contains(r"\?") & ~urls.str.contains(r"[?&]p(aged?)?=")).to_numpy()
    pages, hashes = histories.pages[views], np.zeros(len(urls), np.uint32)
    called = _distinct(pages[has_query[pages]])
    hashes[called] = [page_hash(url.partition("?")[0]) for url in urls.gather(called)]
    found = np.zeros(len(candidates), bool)
    found[views] = hashes[pages] == histories.column("referrer")[views]
    return found


def _bursts(histories: Sessions, links: Links, candidates: Bools) -> Bools:
    """Mark the candidates among many requests in a moment with one referrer."""
    views = np.flatnonzero(candidates & links.is_internal)
    times_ms = histories.times_ms[views]
    steps = np.flatnonzero(np.diff(times_ms) <= 1000)
    earlier, later, referrers = views[steps], views[steps + 1], histories.column("referrer")
    goes_on = histories.owners[earlier] == histories.owners[later]
    goes_on &= referrers[earlier] == referrers[later]
    steps = steps[goes_on & (histories.pages[earlier] != histories.pages[later])]
    # A burst is a run of steps, with one view more than it has steps.
    bounds = np.append(np.flatnonzero(differs(steps - np.arange(len(steps)))), len(steps))
    lengths = np.diff(bounds)
    spans_ms = times_ms[steps[bounds[1:] - 1] + 1] - times_ms[steps[bounds[:-1]]]
    is_burst = (lengths + 1 >= tuning.BURST) & (spans_ms <= 500 * (lengths + 1))
    steps = steps[np.repeat(is_burst, lengths)]
    found = np.zeros(len(candidates), bool)
    found[views[steps]] = found[views[steps + 1]] = True
    return found


def _distinct(values: Ints) -> Ints:
    """`np.unique` hashes, which takes twenty times as long as this."""
    ordered = np.sort(values)
    return ordered.compress(differs(ordered))


class _Evidence:
    """Sums over each group of URLs. A visitor's requests weigh 1 together, so no crawler rules."""

    def __init__(
        self,
        histories: Sessions,
        links: Links,
        unasked: Bools,
        certain: Bools,
        is_shown: Bools,
        is_browser: Bools,
    ) -> None:
        self._histories = histories
        groups = [_cached_groups(url) for url in histories.urls.to_list()]
        flat = list(chain.from_iterable(groups))
        self._members, self._names = number_keys(flat), list(dict.fromkeys(flat))
        self._offsets = offsets_of(np.fromiter(map(len, groups), np.int64))
        self._weights = (1 / histories.lengths).take(histories.owners)

        from_search = histories.column("source") == TrafficSource.SEARCH.value
        chosen = (links.after_referrer_ms < NEVER_MS) & ~unasked & is_browser
        self._all = self._spread(sum_by(histories.pages, self._weights, len(groups)))
        self._chosen_weight, self._chosen = self._weight(chosen), self._spread(self._count(chosen))
        self._unasked_weight = self._weight(unasked)
        is_common = self._unasked_weight >= tuning.CERTAIN_SHARE * self._all
        needed = np.where(is_common, 1, tuning.AGREEING_VISITORS)
        self._is_certain = self._spread(self._count(certain)) >= needed
        self._shown = self._weight(is_shown) + self._weight(from_search) / 2
        prompt = unasked & (links.after_referrer_ms <= tuning.PROMPT_MS)
        # People are quick now and then. A script is so nearly always.
        timed = self._unasked_weight + self._chosen_weight
        is_prompt = 2 * self._weight(prompt) > timed
        is_slow = self._unasked_weight > tuning.SLOW_SHARE * timed
        self._agreeing = np.maximum(
            self._visitors(prompt, is_prompt & ~self._is_certain),
            self._visitors(unasked, is_slow & ~self._is_certain) // 2,
        )
        self._page_was_shown = self._count(is_shown) > 0

    def decide(self) -> tuple[Bools, list[str]]:
        """Mark the pages that are parts, and name the groups of parts, the busiest first."""
        timed = self._unasked_weight + self._chosen_weight
        holds_pages = self._shown > tuning.SHOWN_SHARE * self._all
        is_chosen = self._chosen_weight > tuning.UNASKED_SHARE * timed
        is_chosen[self._members[self._offsets[:-1]]] = False  # One image may be below the fold.
        holds_pages |= is_chosen & (self._chosen >= tuning.AGREEING_VISITORS)
        # The covers in /book/1/cover must not decide on /book/1.
        is_folder = pl.Series(self._names).str.contains(r"/\*(\?|$)").to_numpy()
        holds_pages |= is_folder & is_chosen & (self._unasked_weight == 0)
        is_unasked = ~holds_pages & (self._unasked_weight > tuning.UNASKED_SHARE * timed)
        holds_parts = is_unasked & (self._is_certain | (self._agreeing >= tuning.AGREEING_VISITORS))

        # The narrowest group that holds either decides.
        decisive = np.flatnonzero((holds_pages | holds_parts)[self._members])
        pages = np.searchsorted(self._offsets, decisive, "right") - 1
        is_part = np.zeros(len(self._histories.urls), bool)
        is_part[pages[differs(pages)]] = holds_parts[self._members[decisive[differs(pages)]]]
        is_part &= ~self._page_was_shown

        has_page = self._spread(~is_part) > 0
        groups = np.flatnonzero(holds_parts & ~has_page)
        busiest = groups[np.argsort(-self._all[groups], kind="stable")]
        return is_part, [self._names[group] for group in busiest]

    def _count(self, marked: Bools) -> Ints:
        """Return each page's marked requests."""
        histories = self._histories
        return np.bincount(histories.pages.compress(marked), minlength=len(histories.urls))

    def _weight(self, marked: Bools) -> Floats:
        """Return the weight of each group's marked requests."""
        views, histories = np.flatnonzero(marked), self._histories
        return self._spread(
            sum_by(histories.pages[views], self._weights[views], len(histories.urls))
        )

    def _spread(self, by_page: Floats | Ints | Bools) -> Floats:
        """Return the sum over the pages of each group."""
        weights = np.repeat(by_page.astype(float), np.diff(self._offsets))
        return sum_by(self._members, weights, len(self._names))

    def _visitors(self, marked: Bools, wanted: Bools) -> Ints:
        """Return how many visitors made the marked requests in each `wanted` group, and else 0."""
        views, histories = np.flatnonzero(marked), self._histories
        views = views[
            count_in_rows(self._offsets, wanted[self._members])[histories.pages[views]] > 0
        ]
        pairs = _distinct(histories.owners[views].astype(np.int64) << 32 | histories.pages[views])
        offsets, items = gather_rows(self._offsets, pairs & 0xFFFFFFFF)
        groups = _distinct(np.repeat(pairs >> 32 << 32, np.diff(offsets)) | self._members[items])
        return np.bincount(groups & 0xFFFFFFFF, minlength=len(self._names)) * wanted
