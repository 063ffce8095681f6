"""Medoids grouped into profiles: one algorithm's answer, and its next warm start."""

from dataclasses import dataclass, field

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.clustering import (
    Dissimilarity,
    Fit,
    Method,
    fit_medoids,
    fuzzy_memberships,
    spanning_tree_groups,
)
from visitprofiles.profiles.assignment import RADIUS, profile_memberships, strongest
from visitprofiles.profiles.merging import Linkage, merge_clusters
from visitprofiles.profiles.space import Medoid

_STAYING_SUPPORT = 0.5


@dataclass(frozen=True)
class Partition:
    medoids: list[Medoid] = field(default_factory=list)
    groups: list[int] = field(default_factory=list)
    """The group of each medoid."""
    n_profiles: int = 0
    """The first groups are profiles, largest first. The rest have too little support."""


@dataclass(frozen=True)
class Rules:
    """How a fit becomes profiles."""

    method: Method
    min_share: float
    min_sessions: float
    linkage: Linkage | None
    """None cuts the spanning tree instead."""


@dataclass(frozen=True)
class Clustering:
    fit: Fit
    groups: Ints
    n_profiles: int
    labels: Ints
    """Each object's profile, or `n_profiles` for none."""
    memberships: Floats
    """Each object's memberships of the profiles, in no particular order."""

    def partition(self, medoids: list[Medoid]) -> Partition:
        return Partition(medoids, self.groups.tolist(), self.n_profiles)


def cluster(
    dissimilarity: Dissimilarity,
    weights: Floats,
    counts: Floats,
    rules: Rules,
    rng: np.random.Generator,
    start: Ints | None = None,
    previous: Partition | None = None,
) -> Clustering:
    """Fit medoids by `weights`, merge them, and keep the groups with support.

    `counts` is the sessions behind each object, and `start` the objects of `previous.medoids`.
    """
    fit = fit_medoids(dissimilarity, weights, rules.method, rng=rng, start=start)
    before = np.full(len(fit.medoids), -1)
    if previous and previous.medoids and start is not None:
        to_earlier = dissimilarity.between(start, fit.medoids)
        earlier = np.array(previous.groups)[to_earlier.argmin(axis=1)]
        before = np.where(to_earlier.min(axis=1) <= RADIUS, earlier, -1)
    groups = _merge(fit, weights, before, rules)
    was_profile = (before >= 0) & (before < (previous.n_profiles if previous else 0))
    leniency = np.where(np.bincount(groups, was_profile) > 0, _STAYING_SUPPORT, 1)

    # Dropping a group hands its sessions to others, so assign until all that are left have support.
    n_profiles = len(leniency)
    while True:
        memberships = profile_memberships(fit.distances, groups, n_profiles, rules.method.fuzzifier)
        labels = strongest(memberships)
        shares, sizes = (np.bincount(labels, by, n_profiles + 1)[:-1] for by in (weights, counts))
        bars = leniency[:n_profiles]
        supported = shares >= bars * rules.min_share * weights.sum()
        supported &= (sizes >= bars * rules.min_sessions) & (sizes > 0)
        order = np.append(np.lexsort((-sizes, ~supported)), np.arange(n_profiles, len(groups) + 1))
        ranks = np.argsort(order)
        groups, leniency = ranks[groups], bars[order[:n_profiles]]
        if supported.all():
            return Clustering(fit, groups, n_profiles, ranks[labels], memberships)
        n_profiles = int(supported.sum())


def _merge(fit: Fit, weights: Floats, before: Ints, rules: Rules) -> Ints:
    if rules.linkage is None:
        memberships = fuzzy_memberships(fit.distances, rules.method.fuzzifier)
        return spanning_tree_groups(fit.distances[fit.medoids], memberships, weights)
    nearest = fit.distances.argmin(axis=1)
    is_near = np.take_along_axis(fit.distances, nearest[:, None], 1)[:, 0] <= RADIUS
    return merge_clusters(fit.distances, nearest, weights * is_near, before, rules.linkage)
