"""Paths as arrays, against the paths of single pages."""

import random
from itertools import product

import numpy as np
import polars as pl
import pytest

from visitprofiles.profiles.pages import window_pages
from visitprofiles.profiles.pages.hierarchy import Hierarchy, choose_hierarchy
from visitprofiles.profiles.pages.topics import WordVote, _hash
from visitprofiles.profiles.pages.window_pages import WindowPages
from visitprofiles.sessions import PageTree, url_path
from visitprofiles.sessions.cutting import untimed_sessions
from visitprofiles.sessions.tree import PagePaths

STEPS = ["a", "b", "news", "2016", "03", "2016-may", "maps"]
HIERARCHIES = [
    Hierarchy(),
    Hierarchy(prefix=("a",)),
    Hierarchy(prefix=("host", "a"), skips_dates=True),
    Hierarchy(
        "learned",
        groups={"/a": ("0", "1"), "/b/": ("0", "2"), "/absent": ("1", "3")},
        hubs=frozenset({"/maps"}),
        word_votes={_hash("maps"): WordVote("0", "1", 0.5)},
    ),
]


def random_urls(seed):
    rng = random.Random(seed)
    return [
        rng.choice(["", "", "host"])
        + "/"
        + "/".join(rng.choices(STEPS, k=rng.choice([0, 1, 1, 2, 2, 3, 4, 11, 12, 14])))
        + rng.choice(["", "", "/", "?", "?next=/2016/a/"])
        for _ in range(rng.choice([1, 5, 80]))
    ]


def sessions_of(visits):
    pages = pl.Series([page for visit in visits for page in visit])
    return untimed_sessions(pages, np.array([*map(len, visits)]))


@pytest.mark.parametrize("hierarchy", HIERARCHIES)
def test_each_page_has_the_path_that_it_has_alone(hierarchy):
    for seed in range(12):
        pages = WindowPages.of(sessions_of([random_urls(seed)]), 1)
        alone = [hierarchy.path(url, url_path(url)) for url in [*pages.urls, "/a/b/other"]]
        found = hierarchy.paths_of(pages, ["/a/b/other"])
        assert found.hashes(12).tolist() == PagePaths.of(alone).hashes(12).tolist()


def test_the_tree_tells_what_any_two_paths_share():
    for seed in range(12):
        urls = random_urls(seed)
        tree, paths = PageTree.from_urls(urls), [*map(url_path, urls)]
        folders = {path[:depth] for path in paths for depth in range(len(path))}
        keys = [it if len(it) < 2 or it in folders else (*it[:-1], "") for it in paths]
        assert tree.depths[tree.families].tolist() == [*map(len, paths)]
        for (first, low), (second, high) in product(zip(keys, tree.families), repeat=2):  # noqa: B905
            assert (first == second) == (low == high)
            if low < high:
                shared = max(depth for depth in range(13) if first[:depth] == second[:depth])
                assert tree.shared_steps[low + 1 : high + 1].min() == shared


@pytest.mark.parametrize(("regulars", "grouped"), [(0, set()), (3, {"/x", "/y"})])
def test_of_too_many_pages_only_the_busiest_are_grouped(monkeypatch, regulars, grouped):
    monkeypatch.setattr(window_pages, "MAX_GROUPED_PAGES", 10)
    visits = [[f"/{n}", f"/{n + 100}"] for n in range(20)]
    sessions = sessions_of(visits + [["/x", f"/{n}00000", "/y"] for n in range(regulars)])
    pages, weights = WindowPages.of(sessions, 1), np.ones(len(sessions))
    hierarchy = choose_hierarchy(
        sessions, pages, weights, None, "learned", np.random.default_rng(0)
    )
    assert set(hierarchy.groups) == grouped
