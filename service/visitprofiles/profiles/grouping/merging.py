"""From many clusters to as many profiles as the sessions bear out."""

from dataclasses import dataclass

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.profiles.pages.communities import membership_table

_LOYALTY = 1.25
"""The power that brings two clusters nearer if they were one group before. Its root parts them."""
_MINOR = 0.1
"""A branch with less of a merge's weight does not count as the other's neighbour."""


@dataclass(frozen=True)
class Linkage:
    reach: float
    """Clusters this near are always merged."""
    gap: float = np.inf
    """So are clusters that are this much nearer to each other than to any neighbour."""


@dataclass(frozen=True)
class _Branch:
    clusters: list[int]
    weight: float
    height: float = 0
    children: tuple["_Branch", ...] = ()


def merge_clusters(
    distances: Floats, nearest: Ints, weights: Floats, before: Ints, linkage: Linkage
) -> Ints:
    """Return a group for each cluster, by average linkage.

    Two clusters are as far apart as the sessions of each are from the other's medoid. `before`
    has each cluster's earlier group, or -1.
    """
    members = membership_table(nearest, distances.shape[1], weights.astype(np.float32)).T
    sizes = members.sum(axis=1) + 1e-9
    means = (members @ distances + 1e-9) / sizes[:, None]
    known = np.logical_and.outer(before >= 0, before >= 0)
    loyalty = np.where(np.equal.outer(before, before), _LOYALTY, 1 / _LOYALTY) ** known
    tree = _average_linkage(((means + means.T) / 2) ** loyalty, sizes)
    groups = np.empty(len(sizes), np.int64)
    for group, branch in enumerate(_cut(tree, 0, linkage)):
        groups[branch.clusters] = group
    return groups


def _average_linkage(apart: Floats, sizes: Floats) -> _Branch:
    branches = [_Branch([cluster], size) for cluster, size in enumerate(sizes.tolist())]
    np.fill_diagonal(apart, np.inf)
    for _ in branches[1:]:
        kept, gone = sorted(divmod(int(apart.argmin()), len(apart)))
        first, second = pair = branches[kept], branches[gone]
        weight = first.weight + second.weight
        branches[kept] = _Branch(first.clusters + second.clusters, weight, apart[kept, gone], pair)
        merged = (apart[kept] * first.weight + apart[gone] * second.weight) / weight
        apart[kept] = apart[:, kept] = merged
        apart[gone] = apart[:, gone] = np.inf
    return branches[0]


def _cut(branch: _Branch, neighbour: float, linkage: Linkage) -> list[_Branch]:
    """Return the largest branches that hold together. `neighbour` is how far the next one is."""
    if branch.height <= max(linkage.reach, neighbour - linkage.gap):
        return [branch]
    parts = []
    for child in branch.children:
        has_only_a_stray = neighbour > 0 and child.weight > (1 - _MINOR) * branch.weight
        parts += _cut(child, neighbour if has_only_a_stray else branch.height, linkage)
    return parts
