"""The few kinds of page over which profiles are compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Ints, sum_by, top
from visitprofiles.profiles import tuning
from visitprofiles.profiles.pages.hierarchy import Hierarchy
from visitprofiles.profiles.pages.sections import without_hosts
from visitprofiles.profiles.pages.window_pages import WindowPages
from visitprofiles.sessions import url_path

_OTHER = "other"
_ONE_PAGE_SHARE = 0.99
"""A category is named after a page that has this share of its traffic."""


@dataclass(frozen=True)
class Categories:
    names: list[str]
    of_page: Ints


def categorise(
    window_pages: WindowPages,
    hierarchy: Hierarchy,
    rules: Sequence[str],
    limit: int = tuning.CATEGORIES,
) -> Categories:
    """Apply the user's `rules`, or else take the busiest `limit` branches of the hierarchy."""
    names, of_page = (
        _by_rules(window_pages, rules) if rules else _busiest(window_pages, hierarchy, limit)
    )
    if (of_page < 0).any():
        names = list(dict.fromkeys([*names, _OTHER]))
        of_page[of_page < 0] = names.index(_OTHER)
    return Categories(names, of_page)


def _by_rules(window_pages: WindowPages, rules: Sequence[str]) -> tuple[list[str], Ints]:
    pairs = [rule.split("=", 1) for rule in rules]
    rule_of_page = np.full(len(window_pages), len(pairs))
    for number, (_, pattern) in reversed(list(enumerate(pairs))):
        rule_of_page[_matches(window_pages.series, pattern)] = number
    used = {pairs[number][0] for number in np.unique(rule_of_page) if number < len(pairs)}
    names = list(dict.fromkeys(name for name, _ in pairs if name in used))
    of_rule = [names.index(name) if name in used else -1 for name, _ in pairs]
    return names, np.array([*of_rule, -1])[rule_of_page]


def _matches(urls: pl.Series, pattern: str) -> Bools:
    if pattern.startswith("/"):
        return without_hosts(urls).str.starts_with(pattern).to_numpy()
    return urls.str.to_lowercase().str.contains(pattern.lower(), literal=True).to_numpy()


def _busiest(window_pages: WindowPages, hierarchy: Hierarchy, limit: int) -> tuple[list[str], Ints]:
    paths = hierarchy.paths_of(window_pages)
    shares = window_pages.visitors / window_pages.visitors.sum()
    branches = paths.branches(1)
    depths = np.where(sum_by(branches, shares) > tuning.CATEGORY_MAX_SHARE, 2, 1)[branches]
    if (depths > 1).any():
        branches = paths.branches(depths)
    traffic = sum_by(branches, shares)
    traffic *= (traffic >= tuning.CATEGORY_MIN_SHARE) & (
        np.bincount(branches, window_pages.public) > 0
    )

    names: list[str] = []
    of_page = np.full(len(paths), -1)
    for branch in top(traffic, limit):
        pages = np.flatnonzero(branches == branch)
        of_page[pages] = len(names)
        page = pages[(window_pages.visitors[pages] * window_pages.public[pages]).argmax()]
        busiest = window_pages.series[int(page)]
        if shares[page] >= _ONE_PAGE_SHARE * traffic[branch]:
            names.append(busiest)
        elif hierarchy.kind == "learned":
            names.append(f"like {busiest}")
        else:
            below = paths.lengths[page] - depths[page]
            steps = replace(hierarchy, prefix=()).path(busiest, url_path(busiest))
            folder = "/".join(steps[: len(steps) - below])
            names.append("/" * busiest.startswith("/") + folder + "/*")
    return names, of_page
