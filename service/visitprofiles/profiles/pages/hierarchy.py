"""What makes two pages alike on this site: their paths, or being visited together and words."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from visitprofiles.arrays import Bools, Floats, Ints, sum_by
from visitprofiles.catalogue import Listing
from visitprofiles.kernels import kernel
from visitprofiles.profiles import tuning
from visitprofiles.profiles.pages.covisits import (
    PageGroups,
    covisit_folds,
    covisit_graph,
    find_hubs,
    learn_groups,
    links_within,
    top_groups,
)
from visitprofiles.profiles.pages.louvain import modularity
from visitprofiles.profiles.pages.topics import SharedWords, WordVote, place_by_words
from visitprofiles.profiles.pages.window_pages import DATE_FOLDERS, WindowPages
from visitprofiles.sessions import PagePath, Sessions, url_path
from visitprofiles.sessions.hash_join import positions_in
from visitprofiles.sessions.tree import PagePaths


@dataclass(frozen=True)
class Hierarchy:
    """Gives each page the path that the dissimilarity sees."""

    kind: Literal["paths", "learned"] = "paths"
    prefix: PagePath = ()
    """Steps that most traffic shares, which say nothing about it."""
    groups: PageGroups = field(default_factory=dict)
    hubs: frozenset[str] = frozenset()
    """Pages that all kinds of visitors pass through. They count only where there is no other."""
    skips_dates: bool = False
    """Whether paths lose folders such as `/2016/03/`, which are no topics."""
    word_weight: float = 0
    """What words counted for, beside co-visits, when the groups were learned."""
    word_votes: dict[int, WordVote] = field(default_factory=dict)
    """By the hash of a word. They place the pages that are in no group."""
    listing: Listing | None = field(default=None, compare=False)
    """The catalogue, for more words. It is not stored."""

    def path(self, url: str, steps: PagePath) -> PagePath:
        if self.kind == "learned":
            return (*(self.groups.get(url) or self._place(url)), url)
        depth = len(self.prefix)
        if self.skips_dates and is_dated(url):
            steps = url_path(DATE_FOLDERS.sub("/", url)) or steps
        return steps[depth:] if steps[:depth] == self.prefix else steps

    def _place(self, url: str) -> PagePath:
        return place_by_words(url, self.word_votes, self.listing) if url not in self.hubs else ()

    def paths_of(self, window_pages: WindowPages, others: Sequence[str] = ()) -> PagePaths:
        """Return the `path` of each of a window's pages, and then of each of `others`."""
        if self.kind == "learned":
            paths = self._learned_paths(window_pages)
        else:
            paths = window_pages.undated_paths if self.skips_dates else window_pages.paths
            paths = paths.without_prefix(self.prefix)
        if others:
            paths += PagePaths.of([self.path(url, url_path(url)) for url in others])
        return paths

    def _learned_paths(self, window_pages: WindowPages) -> PagePaths:
        urls, found = window_pages.series, window_pages.find(self.groups)
        paths = PagePaths.of_steps(urls, np.ones(len(urls), np.int64))
        present = np.flatnonzero(found >= 0)
        paths = paths.replaced(found[present], self._group_paths.take(present))
        if not self.word_votes:
            return paths
        others = np.flatnonzero(window_pages.may_be_grouped & (paths.lengths == 1))
        return paths.replaced(others, PagePaths.of([self.path(it, ()) for it in urls[others]]))

    @cached_property
    def _group_paths(self) -> PagePaths:
        return PagePaths.of([(*steps, url) for url, steps in self.groups.items()])

    def without_hubs(self, pages: Sequence[str]) -> Sequence[str]:
        """Return the pages of one session that count."""
        return [page for page in pages if page not in self.hubs] or pages


def is_dated(url: str) -> bool:
    """Return whether a page or section is in a folder that is a date."""
    return DATE_FOLDERS.search(url) is not None


def counted_views(at_hub: Bools, offsets: Ints) -> Bools:
    """Mark the views that count: those of hubs do only in a session that has no other."""
    counted = np.empty_like(at_hub)
    _mark_counted(at_hub, offsets, counted)
    return counted


@kernel
def _mark_counted(at_hub: Bools, offsets: Ints, counted: Bools) -> None:
    for session in range(len(offsets) - 1):
        only_hubs = True
        for view in range(offsets[session], offsets[session + 1]):
            only_hubs &= at_hub[view]
        for view in range(offsets[session], offsets[session + 1]):
            counted[view] = only_hubs or not at_hub[view]


def choose_hierarchy(
    sessions: Sessions,
    window_pages: WindowPages,
    weights: Floats,
    previous: Hierarchy | None,
    setting: str,
    rng: np.random.Generator,
    word_weight: float | None = None,
) -> Hierarchy:
    """Return the paths where they tell what is visited together, and a learned tree elsewhere.

    The weight of words is fitted, unless it is given.
    """
    if setting == "paper":
        hosts = set(window_pages.series.str.extract("^([^/]*)").unique())
        return Hierarchy(prefix=tuple(hosts - {""}) if len(hosts) == 1 else ())
    before = previous or Hierarchy()
    by_paths = _by_paths(window_pages, before.prefix)
    if not window_pages.may_be_grouped.all():
        sessions, weights = _only_pages(sessions, weights, window_pages.may_be_grouped)
        if not len(sessions):
            return Hierarchy("learned") if setting == "learned" else by_paths
        window_pages = window_pages.with_sessions(sessions)
    had_paths = previous is not None and previous.kind == "paths"
    limit = tuning.COVISIT_SESSIONS_TO_CHECK if had_paths else tuning.COVISIT_SESSIONS_TO_LEARN
    urls, graph = window_pages.urls, covisit_graph(sessions, weights, limit, rng)

    # 1. Group pages by co-visits. Anything may be viewed with a hub, so a group that formed
    # around one would mix topics.
    lengths, prefix = window_pages.paths.lengths, by_paths.prefix
    is_home = (lengths == 0) | ((lengths == len(prefix)) & window_pages.paths.start_with(prefix))
    was_hub = window_pages.among(before.hubs)
    but_hubs = np.where(is_home | was_hub, -1, 0)
    inner = links_within(graph, but_hubs)
    top = top_groups(inner, urls, {} if before.word_weight else before.groups)
    is_hub = find_hubs(graph, top, was_hub)
    if setting == "auto":
        paths = by_paths.paths_of(window_pages)
        by_words = inner.sum() < tuning.MIN_LINKS and _has_only_words(window_pages, paths, is_home)
        if not by_words and _paths_suffice(paths, inner, top, had_paths):
            setting = "paths"
    if setting == "paths":
        return replace(by_paths, hubs=frozenset(compress(urls, is_hub)))

    # 2. Let words join in, as far as they foretell steps that were held out.
    words = SharedWords.of(window_pages, is_home | was_hub)
    if not words.are_needed(inner, bool(before.word_weight)):
        word_weight = 0
    elif word_weight is None:
        folds = covisit_folds(sessions, weights, tuning.WORD_FOLDS, limit, rng)
        last = before.word_weight if before.word_weight or before.word_votes else None
        word_weight = words.fit_weight([links_within(fold, but_hubs) for fold in folds], last)
    if word_weight or before.word_weight:
        inner = words.joined(inner, word_weight)
        top = top_groups(inner, urls, before.groups)
        is_hub = find_hubs(graph, top, was_hub)

    groups = learn_groups(inner, np.where(is_hub, -1, top), urls, before.groups)
    hubs, votes = frozenset(compress(urls, is_hub | is_home)), words.votes(groups)
    return Hierarchy(
        "learned",
        groups=groups,
        hubs=hubs,
        word_weight=word_weight,
        word_votes=votes,
        listing=window_pages.listing,
    )


def _only_pages(sessions: Sessions, weights: Floats, kept: Bools) -> tuple[Sessions, Floats]:
    """Return the sessions as if the site had no other pages, and the weights of those left."""
    is_kept = kept[sessions.pages]
    is_left = sessions.count(is_kept) > 0
    left = sessions.take(is_left).keep_views(is_kept[is_left[sessions.owners]])
    return left.without_unused_urls(), weights[is_left]


def _by_paths(window_pages: WindowPages, previous_prefix: PagePath) -> Hierarchy:
    """Find the steps that most traffic shares, one at a time."""
    plain = Hierarchy(skips_dates=len(window_pages.dated) > 0)
    paths, visitors = plain.paths_of(window_pages), window_pages.visitors
    prefix: PagePath = ()
    below = np.arange(len(paths))
    while len(below := below[paths.lengths[below] > len(prefix)]):
        hashes = paths.steps[len(prefix)].take(below)
        steps = positions_in(hashes, hashes)
        traffic = sum_by(steps, visitors[below])
        below = below[steps == traffic.argmax()]
        url = window_pages.series[int(below[0])]
        longer = plain.path(url, url_path(url))[: len(prefix) + 1]
        bar = tuning.PREFIX_SHARE.given(previous_prefix[: len(longer)] == longer)
        if traffic.max() < bar * traffic.sum() or len(below) < 2:
            break
        prefix = longer
    return replace(plain, prefix=prefix)


def _has_only_words(window_pages: WindowPages, paths: PagePaths, is_home: Bools) -> bool:
    """Return whether most views are of pages that have no folder, but share words."""
    with_words = SharedWords.of(window_pages, is_home).pages
    visitors = window_pages.visitors * ~is_home
    return bool(visitors[with_words] @ (paths.lengths[with_words] < 2) > visitors.sum() / 2)


def _paths_suffice(paths: PagePaths, graph: csr_array, groups: Ints, had_paths: bool) -> bool:
    """Return whether paths hold co-visits together nearly as well as the learned `groups` do,
    and no big flat folder hides several of those groups.
    """
    held = max(modularity(graph, paths.branches(depth)) for depth in (1, 2))
    if held < tuning.PATH_MODULARITY.given(had_paths) * modularity(graph, groups):
        return False
    folders = paths.branches(np.maximum(paths.lengths - 1, 1))
    degrees = graph.sum(axis=1)
    sizes = np.bincount(folders, degrees)
    return all(
        np.bincount(groups, degrees * (folders == big)).max()
        >= tuning.FOLDER_PURITY.given(had_paths) * sizes[big]
        for big in np.flatnonzero(sizes > tuning.BIG_FOLDER_SHARE * sizes.sum())
    )
