"""A two-level tree of pages, learned from co-visits and kept steady from model to model."""

from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from visitprofiles.arrays import Bools, Ints
from visitprofiles.profiles.pages.communities import (
    communities,
    compact,
    membership_table,
    modularity,
)
from visitprofiles.profiles.pages.covisits import links_within

PageGroups: TypeAlias = dict[str, tuple[str, ...]]
"""The steps above each page that has co-visits: its group, and its part of that group."""

_FRESH_START_GAIN = 0.02
_PART_RESOLUTION = 2.0
_HUB_SHARE = {False: 0.005, True: 0.004}
_HUB_LOYALTY = {False: 0.12, True: 0.18}
_SPREAD = 0.6
_UNBRIDGED = {False: 0.1, True: 0.15}
_CLOSE_KNIT = 0.75
_FEW_LINKS = 30


def top_groups(graph: csr_array, urls: list[str], previous: PageGroups) -> Ints:
    """Return each page's group: the previous ones adjusted, unless new ones are clearly better."""
    fresh = communities(graph)
    if not previous:
        return fresh
    start = compact(_carry_over(urls, previous, 1))
    # Moving single pages never splits a group, so let a fresh group that is close-knit break away.
    degrees = graph.sum(axis=1)
    inside = np.bincount(fresh, links_within(graph, fresh).sum(axis=1))
    totals = np.bincount(fresh, degrees)
    is_knit = (inside > _CLOSE_KNIT * totals) & (inside > _FEW_LINKS)
    breaks_away = is_knit[fresh] & (totals[fresh] < np.bincount(start, degrees)[start] / 2)
    carried = communities(graph, np.where(breaks_away, -1 - fresh, start))
    is_stale = modularity(graph, fresh) > modularity(graph, carried) + _FRESH_START_GAIN
    return fresh if is_stale else carried


def find_hubs(graph: csr_array, groups: Ints, were_hubs: Bools) -> Bools:
    """Mark the busy pages that favour no group, or that are the only bridge between several."""
    degrees = graph.sum(axis=1)
    least = degrees.sum() * np.where(were_hubs, _HUB_SHARE[True], _HUB_SHARE[False])
    totals = np.bincount(groups, degrees)
    members = membership_table(groups, len(totals))
    to_groups = graph @ members
    between = members.T.tocsr() @ to_groups
    hubs = np.zeros(len(degrees), bool)
    for page in np.flatnonzero(degrees >= np.maximum(least, _FEW_LINKS)):
        was_hub, links = bool(were_hubs[page]), to_groups[[page]].toarray()[0]
        is_own = np.arange(len(totals)) == groups[page]
        others = totals - degrees[page] * is_own
        seen, by_chance = links / degrees[page], others / others.sum()
        hubs[page] = (seen - by_chance < _HUB_LOYALTY[was_hub] * (1 - by_chance) - 1e-9).all()
        if not hubs[page] and seen.max() < _SPREAD:
            first, second = pair = np.argsort(-seen)[:2]
            direct = between[first, second] - links[pair] @ is_own[pair[::-1]]
            expected = (others - links)[pair].prod() / (others - links).sum()
            hubs[page] = seen[second] > seen[first] / 2 and direct < _UNBRIDGED[was_hub] * expected
    return hubs


def learn_groups(
    graph: csr_array, groups: Ints, urls: list[str], previous: PageGroups
) -> PageGroups:
    """Divide each group into parts, and return the tree. Pages of a negative group stay out."""
    inner = links_within(graph, groups)
    start = _carry_over(urls, previous, 2) * (groups.max() + 2) + groups + 1
    parts = communities(inner, start, _PART_RESOLUTION)
    linked = np.flatnonzero(np.diff(inner.indptr))
    steps = zip(linked.tolist(), groups[linked].tolist(), parts[linked].tolist(), strict=True)
    return {urls[page]: (str(group), str(part)) for page, group, part in steps}


def _carry_over(urls: list[str], previous: PageGroups, level: int) -> Ints:
    """Return the previous labels at one level. A new page starts alone."""
    labels = [
        int(previous[url][level - 1]) if url in previous else -1 - page
        for page, url in enumerate(urls)
    ]
    return np.array(labels, np.int64)
