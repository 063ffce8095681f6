"""What makes two pages alike on this site: their paths, or being visited together."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from visitprofiles.arrays import Floats, Ints
from visitprofiles.profiles.pages.catalogue import Catalogue
from visitprofiles.profiles.pages.communities import modularity
from visitprofiles.profiles.pages.covisits import covisit_graph, links_within
from visitprofiles.profiles.pages.page_groups import PageGroups, find_hubs, learn_groups, top_groups
from visitprofiles.sessions import PagePath, Sessions

_PREFIX_SHARE = {False: 0.8, True: 0.7}
_PATHS_SUFFICE = {False: 0.6, True: 0.5}
_FOLDER_HOLDS = {False: 0.7, True: 0.6}
"""Each bar is keyed by whether the previous model cleared it, so that choices don't flap."""
_BIG_FOLDER = 0.15
_SESSIONS = {False: 150_000, True: 40_000}
"""It takes fewer sessions to see that paths still suffice than to learn a hierarchy."""


@dataclass(frozen=True)
class Hierarchy:
    """Gives each page the path that the dissimilarity sees."""

    kind: Literal["paths", "learned"] = "paths"
    prefix: PagePath = ()
    """Steps that most traffic shares, which say nothing about it."""
    groups: PageGroups = field(default_factory=dict)
    hubs: frozenset[str] = frozenset()
    """Pages that all kinds of visitors pass through. They count only where there is no other."""

    def path(self, url: str, url_path: PagePath) -> PagePath:
        if self.kind == "learned":
            return (*self.groups.get(url, ()), url)
        depth = len(self.prefix)
        return url_path[depth:] if url_path[:depth] == self.prefix else url_path

    def paths(self, catalogue: Catalogue) -> list[PagePath]:
        if self.kind == "paths" and not self.prefix:
            return catalogue.paths
        return list(map(self.path, catalogue.urls, catalogue.paths))

    def telling(self, pages: Sequence[str]) -> Sequence[str]:
        """Return the pages of one session that count."""
        return [page for page in pages if page not in self.hubs] or pages


def choose_hierarchy(
    sessions: Sessions,
    catalogue: Catalogue,
    weights: Floats,
    previous: Hierarchy | None,
    setting: str,
    rng: np.random.Generator,
) -> Hierarchy:
    """Return the paths where they tell what is visited together, and a learned tree elsewhere."""
    if setting == "paper":
        hosts = {url.partition("/")[0] for url in catalogue.urls}
        return Hierarchy(prefix=tuple(hosts - {""}) if len(hosts) == 1 else ())
    before = previous or Hierarchy()
    by_paths = Hierarchy(prefix=_shared_prefix(catalogue, before.prefix))
    had_paths = previous is not None and previous.kind == "paths"
    urls, graph = catalogue.urls, covisit_graph(sessions, weights, _SESSIONS[had_paths], rng)
    # Anything may be viewed with a hub, so a group that formed around one would be a jumble.
    is_home = np.array([path in ((), by_paths.prefix) for path in catalogue.paths])
    was_hub = np.array([url in before.hubs for url in urls])
    inner = links_within(graph, np.where(is_home | was_hub, -1, 0))
    top = top_groups(inner, urls, before.groups)
    is_hub = find_hubs(graph, top, was_hub)

    if setting == "paths" or (
        setting == "auto" and _paths_suffice(by_paths.paths(catalogue), inner, top, had_paths)
    ):
        return replace(by_paths, hubs=frozenset(compress(urls, is_hub)))
    groups = learn_groups(inner, np.where(is_hub, -1, top), urls, before.groups)
    return Hierarchy("learned", groups=groups, hubs=frozenset(compress(urls, is_hub | is_home)))


def number_keys(keys: Iterable[Hashable]) -> Ints:
    """Number equal keys alike, in order of first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def _shared_prefix(catalogue: Catalogue, previous: PagePath) -> PagePath:
    prefix: PagePath = ()
    below = list(zip(catalogue.paths, catalogue.visitors.tolist(), strict=True))
    while below := [(path, visitors) for path, visitors in below if len(path) > len(prefix)]:
        traffic: Counter[str] = Counter()
        for path, visitors in below:
            traffic[path[len(prefix)]] += visitors
        step, visitors = traffic.most_common(1)[0]
        longer = (*prefix, step)
        below = [(path, count) for path, count in below if path[len(prefix)] == step]
        bar = _PREFIX_SHARE[previous[: len(longer)] == longer]
        if visitors < bar * traffic.total() or len(below) < 2:
            break
        prefix = longer
    return prefix


def _paths_suffice(paths: list[PagePath], graph: csr_array, groups: Ints, had_paths: bool) -> bool:
    """Return whether paths hold co-visits together nearly as well as the learned `groups` do,
    and no big flat folder hides several of those groups.
    """
    held = max(modularity(graph, number_keys(path[:depth] for path in paths)) for depth in (1, 2))
    if held < _PATHS_SUFFICE[had_paths] * modularity(graph, groups):
        return False
    folders = number_keys(path[:-1] or path for path in paths)
    degrees = graph.sum(axis=1)
    sizes = np.bincount(folders, degrees)
    return all(
        np.bincount(groups, degrees * (folders == big)).max()
        >= _FOLDER_HOLDS[had_paths] * sizes[big]
        for big in np.flatnonzero(sizes > _BIG_FOLDER * sizes.sum())
    )
