"""Sub-profiles: one profile's sessions, clustered again at a finer grain (2001, section IX)."""

from dataclasses import replace

import numpy as np

from visitprofiles.arrays import Ints
from visitprofiles.clustering import Method
from visitprofiles.profiles.members import Members
from visitprofiles.profiles.merging import Linkage
from visitprofiles.profiles.message import SubProfile
from visitprofiles.profiles.partition import Rules, cluster
from visitprofiles.profiles.traits import Traits
from visitprofiles.sessions import PageTree, SessionDissimilarity

_METHOD = Method(clusters=8, swaps=32, candidates=8, max_iterations=2, sample_size=1000)
_MIN_SHARE = 0.05
_MIN_COVER = 0.5
_PAGES = 5


def sub_profiles(
    dissimilarity: SessionDissimilarity,
    members: Members,
    profile: int,
    within: float,
    traits: Traits,
    min_sessions: int,
    rng: np.random.Generator,
) -> list[SubProfile]:
    """Return a profile's parts, or none if it has fewer than two. `within` is its own spread."""
    rows = members.rows[profile]
    objects, of_row = np.unique(members.objects[rows], return_inverse=True)
    weights = np.bincount(of_row, members.weights[rows])
    whole = dissimilarity.take(objects)
    rules = Rules(_METHOD, _MIN_SHARE, min_sessions, Linkage(reach=within / 2))
    # The hierarchy can't divide a profile of sibling pages, but the pages themselves may.
    for measure in (whole, replace(whole, tree=_without_kin(len(whole.tree.families)))):
        found = cluster(measure, weights, weights, rules, rng)
        sizes = np.bincount(found.labels, weights, found.n_profiles + 1)[:-1] / weights.sum()
        if found.n_profiles > 1 and sizes.sum() >= _MIN_COVER:
            return _describe(rows, found.labels[of_row], sizes.tolist(), traits)
    return []


def _without_kin(n_pages: int) -> PageTree:
    families = np.arange(n_pages, dtype=np.int32)
    return PageTree(families, np.ones_like(families), np.zeros_like(families))


def _describe(rows: Ints, labels: Ints, sizes: list[float], traits: Traits) -> list[SubProfile]:
    parent = traits.shares(rows)
    parts: dict[str, SubProfile] = {}
    for part in sorted(np.flatnonzero(sizes), key=lambda part: -sizes[part]):
        shares = traits.shares(rows[labels == part])
        label = traits.label(shares, sizes[part], parent, parts)
        parts[label] = SubProfile(
            label=label, share=sizes[part], pages=traits.pages(shares, _PAGES)
        )
    return list(parts.values())
