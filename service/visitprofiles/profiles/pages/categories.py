"""The few kinds of page over which profiles are compared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from visitprofiles.arrays import Ints, sum_by, top
from visitprofiles.profiles.pages.catalogue import Catalogue
from visitprofiles.profiles.pages.hierarchy import Hierarchy, number_keys

_OTHER = "other"
_TOO_BIG = 0.4
"""A section with more of the traffic gives way to its subsections."""
_TOO_SMALL = 0.002
_ALL_BUT = 0.99


@dataclass(frozen=True)
class Categories:
    names: list[str]
    of_page: Ints


def categorise(
    catalogue: Catalogue, hierarchy: Hierarchy, rules: Sequence[str], limit: int = 12
) -> Categories:
    """Apply the user's `rules`, or else take the busiest `limit` branches of the hierarchy."""
    names, of_page = _by_rules(catalogue, rules) if rules else _busiest(catalogue, hierarchy, limit)
    if (of_page < 0).any():
        names = list(dict.fromkeys([*names, _OTHER]))
        of_page[of_page < 0] = names.index(_OTHER)
    return Categories(names, of_page)


def _by_rules(catalogue: Catalogue, rules: Sequence[str]) -> tuple[list[str], Ints]:
    pairs = [rule.split("=", 1) for rule in rules]
    matches = [
        next((name for name, pattern in pairs if _matches(url, pattern)), None)
        for url in catalogue.urls
    ]
    used = set(matches)
    names = list(dict.fromkeys(name for name, _ in pairs if name in used))
    return names, np.array([-1 if name is None else names.index(name) for name in matches])


def _matches(url: str, pattern: str) -> bool:
    if pattern.startswith("/"):
        return url.startswith(pattern, url.find("/"))
    return pattern.lower() in url.lower()


def _busiest(catalogue: Catalogue, hierarchy: Hierarchy, limit: int) -> tuple[list[str], Ints]:
    paths = hierarchy.paths(catalogue)
    shares = catalogue.visitors / catalogue.visitors.sum()
    branches = number_keys(path[:1] for path in paths)
    depths = np.where(sum_by(branches, shares) > _TOO_BIG, 2, 1)[branches].tolist()
    branches = number_keys(path[:depth] for path, depth in zip(paths, depths, strict=True))
    traffic = sum_by(branches, shares)
    traffic *= (traffic >= _TOO_SMALL) & (np.bincount(branches, catalogue.public) > 0)

    names: list[str] = []
    of_page = np.full(len(paths), -1)
    for branch in top(traffic, limit):
        pages = np.flatnonzero(branches == branch)
        of_page[pages] = len(names)
        page = pages[catalogue.visitors[pages].argmax()]
        busiest, steps = catalogue.urls[page], catalogue.paths[page]
        if shares[page] >= _ALL_BUT * traffic[branch]:
            names.append(busiest)
        elif hierarchy.kind == "learned":
            names.append(f"like {busiest}")
        else:
            folder = "/".join(steps[: len(steps) - len(paths[page]) + depths[page]])
            names.append("/" * busiest.startswith("/") + folder + "/*")
    return names, of_page
