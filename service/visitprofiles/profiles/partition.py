"""Medoids grouped into profiles: one algorithm's answer, and its next warm start."""

from dataclasses import dataclass, field

import numpy as np

from visitprofiles.arrays import Bools, Floats, Ints
from visitprofiles.clustering import (
    Dissimilarity,
    Fit,
    Method,
    fit_medoids,
    fuzzy_memberships,
    spanning_tree_groups,
)
from visitprofiles.profiles.assignment import RADIUS, profile_memberships, strongest
from visitprofiles.profiles.merging import merge_clusters
from visitprofiles.profiles.space import Medoid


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
    reach: float | None
    """Where average linkage stops. None cuts the spanning tree instead."""


@dataclass(frozen=True)
class Clustering:
    fit: Fit
    groups: Ints
    n_profiles: int
    labels: Ints
    """Each object's profile, or `n_profiles` for none."""
    memberships: Floats
    """Each object's memberships of the profiles, in no particular order."""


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
    nearest = fit.distances.argmin(axis=1)
    is_near = np.take_along_axis(fit.distances, nearest[:, None], 1)[:, 0] <= RADIUS

    before = np.full(len(fit.medoids), -1)
    if previous and previous.medoids and start is not None:
        to_earlier = dissimilarity.between(start, fit.medoids)
        earlier = np.array(previous.groups)[to_earlier.argmin(axis=1)]
        before = np.where(to_earlier.min(axis=1) <= RADIUS, earlier, -1)
    if rules.reach is None:
        memberships = fuzzy_memberships(fit.distances, rules.method.fuzzifier)
        groups = spanning_tree_groups(fit.distances[fit.medoids], memberships, weights)
    else:
        groups = merge_clusters(fit.distances, nearest, weights * is_near, before, rules.reach)

    def total(by: Floats) -> Floats:
        return np.bincount(groups, np.bincount(nearest, by * is_near, minlength=len(groups)))

    sessions = total(counts)
    was_profile = np.bincount(
        groups, (before >= 0) & (before < (previous or Partition()).n_profiles)
    )
    leniency = np.where(was_profile > 0, 0.5, 1)
    supported = total(weights) >= leniency * rules.min_share * weights.sum()
    supported &= sessions >= leniency * rules.min_sessions
    groups = _ranks(~supported, -sessions)[groups]
    return _assigned(fit, groups, int(supported.sum()), counts, rules.method.fuzzifier)


def _assigned(
    fit: Fit, groups: Ints, n_profiles: int, counts: Floats, fuzzifier: float
) -> Clustering:
    """Assign the objects, and put the profiles in order of the sessions that they then have."""
    memberships = profile_memberships(fit.distances, groups, n_profiles, fuzzifier)
    labels = strongest(memberships)
    sizes = np.bincount(labels, counts, n_profiles + 1)[:-1]
    ranks = np.append(_ranks(-sizes), np.arange(n_profiles, len(groups) + 1))
    if not sizes.all():
        return _assigned(fit, ranks[groups], np.count_nonzero(sizes), counts, fuzzifier)
    return Clustering(fit, ranks[groups], n_profiles, ranks[labels], memberships)


def _ranks(*keys: Floats | Bools) -> Ints:
    return np.argsort(np.lexsort(keys[::-1]))
