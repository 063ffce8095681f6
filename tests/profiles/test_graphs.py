"""Louvain, hubs, linkage and sections, against scipy and slow transcriptions."""

from itertools import combinations, product

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score

from visitprofiles.profiles import tuning
from visitprofiles.profiles.grouping.merging import Linkage, _average_linkage, _cut
from visitprofiles.profiles.pages.covisits import find_hubs
from visitprofiles.profiles.pages.hierarchy import Hierarchy
from visitprofiles.profiles.pages.louvain import communities, modularity
from visitprofiles.profiles.pages.sections import section_names, section_table


def planted_graph(rng, size, groups, inside, outside):
    labels = np.arange(size) % groups
    chances = np.where(labels[:, None] == labels, inside, outside)
    links = np.triu((rng.random((size, size)) < chances) * rng.uniform(1, 3, (size, size)), 1)
    return links + links.T, labels


def slow_modularity(links, labels, resolution=1):
    degrees = links.sum(axis=1)
    excess = links - resolution * np.outer(degrees, degrees) / links.sum()
    return excess[labels[:, None] == labels].sum() / links.sum()


@pytest.mark.parametrize("seed", range(5))
def test_louvain_finds_planted_groups_and_modularity_is_newmans(seed):
    links, planted = planted_graph(np.random.default_rng(seed), 80, 4, 0.6, 0.03)
    found = communities(csr_array(links))
    assert adjusted_rand_score(planted, found) == 1
    assert modularity(csr_array(links), found) == pytest.approx(slow_modularity(links, found))


@pytest.mark.parametrize(
    ("seed", "resolution", "warm"), [*product(range(4), [1, 2], [False, True])]
)
def test_louvain_ends_where_no_move_or_merge_gains(seed, resolution, warm, monkeypatch):
    monkeypatch.setattr(tuning, "LOUVAIN_MAX_INSIDE_RATIO", 1e12)
    rng = np.random.default_rng(seed)
    links, _ = planted_graph(rng, 40, 4, 0.3, 0.1)
    start = rng.integers(8, size=40) if warm else None
    found = communities(csr_array(links), start, resolution)
    moves = [
        np.where(np.arange(40) == node, found[other], found) for node, other in np.argwhere(links)
    ]
    merges = [np.where(found == a, b, found) for a, b in combinations(set(found), 2)]
    best = max(slow_modularity(links, other, resolution) for other in moves + merges)
    assert best <= slow_modularity(links, found, resolution) + 1e-9


def test_a_small_cohesive_group_stays_apart_though_modularity_would_merge_it():
    cliques = np.repeat([0, 1, 2], [5, 5, 60])
    links = (cliques[:, None] == cliques) * (1 - np.eye(70))
    links[0, 5] = links[5, 0] = 1
    assert slow_modularity(links, cliques // 2) > slow_modularity(links, cliques)
    assert adjusted_rand_score(cliques, communities(csr_array(links))) == 1


def slow_kind(links, groups, page, was_hub):
    degree, others = links[page].sum(), np.arange(len(links)) != page
    if degree < max(tuning.MIN_LINKS, tuning.HUB_LINK_SHARE.given(was_hub) * links.sum()):
        return "quiet"
    members = [others & (groups == group) for group in range(groups.max() + 1)]
    seen = [links[page, each].sum() / degree for each in members]
    chance = [links[each].sum() / links[others].sum() for each in members]
    preference = max((s - c) / (1 - c) for s, c in zip(seen, chance, strict=True))
    if preference < tuning.HUB_MAX_PREFERENCE.given(was_hub):
        return "hub"
    second, first = np.argsort(seen)[-2:]
    one, two = (links[members[group]][:, others] for group in (first, second))
    direct = links[members[first]][:, members[second]].sum()
    lift = direct / (one.sum() * two.sum() / links[others][:, others].sum())
    is_between = seen[second] > seen[first] / 2 and seen[first] < tuning.BRIDGE_MAX_GROUP_SHARE
    return "bridge" if is_between and lift < tuning.BRIDGE_MAX_DIRECT_LIFT.given(was_hub) else "own"


def test_hubs_match_their_definition():
    kinds = set()
    for seed in range(20):
        rng = np.random.default_rng(seed)
        links, groups = planted_graph(rng, 80, 4, 0.8, 0.01)
        for page in range(4):  # Each of these is linked to one to four groups.
            reached = (groups - page) % 4 <= rng.integers(4)
            links[page] = links[:, page] = reached * rng.uniform(0.5, 2, 80) * (np.arange(80) > 3)
        were_hubs = rng.random(80) < 0.5
        expected = [slow_kind(links, groups, page, were_hubs[page]) for page in range(80)]
        found = find_hubs(csr_array(links), groups, were_hubs)
        assert found.tolist() == [kind in ("hub", "bridge") for kind in expected]
        kinds.update(expected)
    assert kinds == {"quiet", "hub", "bridge", "own"}


@given(st.lists(st.sampled_from("abcd"), max_size=6), st.frozensets(st.sampled_from("abcd")))
def test_hubs_count_only_in_a_session_of_nothing_else(pages, hubs):
    expected = [page for page in pages if page not in hubs] or pages
    assert Hierarchy(hubs=hubs).without_hubs(pages) == expected


@pytest.mark.parametrize("seed", range(5))
def test_weighted_linkage_is_scipys_average_linkage_of_that_many_copies(seed):
    rng = np.random.default_rng(seed)
    points, sizes = rng.random((15, 2)), rng.integers(1, 5, 15)
    tree = _average_linkage(squareform(pdist(points)), sizes.astype(float))
    firsts = np.cumsum(sizes) - sizes
    heights = squareform(cophenet(linkage(points.repeat(sizes, 0), "average")))[firsts][:, firsts]
    levels = np.unique(heights)
    for reach in (levels[1:] + levels[:-1]) / 2:
        found = {frozenset(branch.clusters) for branch in _cut(tree, 0, Linkage(reach))}
        assert found == {frozenset(np.flatnonzero(row <= reach)) for row in heights}


def test_a_broad_branch_is_one_group_only_if_it_is_far_from_its_neighbour():
    def groups(far):
        apart = np.array([[0, 0.3, far], [0.3, 0, far], [far, far, 0]])
        branches = _cut(_average_linkage(apart, np.ones(3)), 0, Linkage(reach=0.1, gap=0.65))
        return [branch.clusters for branch in branches]

    assert groups(1) == [[0, 1], [2]]
    assert groups(0.9) == [[0], [1], [2]]


def test_a_page_is_under_each_of_its_folders_down_to_the_limit():
    expected = {
        "/": [],
        "/a": [],
        "/a/": ["/a/"],
        "/a/b/c/d": ["/a/", "/a/b/"],
        "/c/d?next=/e/f/": ["/c/"],
        "host/a/b": ["host/", "host/a/"],
    }
    urls = pl.Series(list(expected))
    names = section_names(urls, 2)
    table = section_table(urls, names)
    found = [[names[at] for at in np.flatnonzero(row)] for row in table.toarray()]
    assert found == list(expected.values())
