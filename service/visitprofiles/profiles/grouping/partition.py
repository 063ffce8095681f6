"""Medoids grouped into profiles: one algorithm's answer, and its next warm start."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.clustering import (
    Method,
    fit_medoids,
    fuzzy_memberships,
    spanning_tree_groups,
    weighted_sample,
)
from visitprofiles.profiles.grouping.assignment import RADIUS, assign
from visitprofiles.profiles.grouping.merging import Linkage, merge_clusters
from visitprofiles.profiles.grouping.space import Medoid
from visitprofiles.sessions import SessionDissimilarity

_STAYING_SUPPORT = 0.5
_MAX_OBJECTS = 24_000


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
    """A partition whose medoids are objects of one dissimilarity."""

    medoids: Ints
    groups: Ints
    n_profiles: int
    objective: float
    iterations: int

    def partition(self, medoids: list[Medoid]) -> Partition:
        return Partition(medoids, self.groups.tolist(), self.n_profiles)

    def label(
        self, dissimilarity: SessionDissimilarity, counts: Floats, fuzzifier: float
    ) -> tuple[Self, Ints, Floats]:
        """Assign every object. Returns this with its profiles in order of size, each object's
        profile (`n_profiles` for none), and its memberships in no particular order.
        """
        count = self.n_profiles
        supported = self.groups < count
        distances = dissimilarity.between(self.medoids[supported])
        labels, memberships = assign(distances, self.groups[supported], count, fuzzifier)
        sizes = np.bincount(labels, counts, count + 1)[:-1]
        ranks = np.argsort(
            np.append(np.argsort(-sizes, kind="stable"), np.arange(count, 1 + len(supported)))
        )
        count = int(np.count_nonzero(sizes))
        ordered = replace(self, groups=ranks[self.groups], n_profiles=count)
        return ordered, np.minimum(ranks, count)[labels], memberships


def cluster(
    dissimilarity: SessionDissimilarity,
    weights: Floats,
    counts: Floats,
    rules: Rules,
    previous: Partition,
    start: Ints,
    rng: np.random.Generator,
) -> Clustering:
    """Fit medoids by `weights`, merge them, and keep the groups with support.

    `counts` is the sessions behind each object, and `start` the objects of `previous.medoids`.
    """
    rows: Ints = np.arange(len(weights))
    if len(rows) > _MAX_OBJECTS:
        rows, sampled = weighted_sample(weights, _MAX_OBJECTS, start, rng)
        weights, counts = sampled, counts[rows] * sampled / np.maximum(weights[rows], 1e-12)
        dissimilarity, start = dissimilarity.take(rows), np.searchsorted(rows, start)
    fit = fit_medoids(dissimilarity, weights, rules.method, rng=rng, start=start)

    before = np.full(len(fit.medoids), -1)
    if previous.medoids:
        to_earlier = dissimilarity.between(start, fit.medoids)
        earlier = np.array(previous.groups)[to_earlier.argmin(axis=1)]
        before = np.where(to_earlier.min(axis=1) <= RADIUS, earlier, -1)
    if rules.linkage:
        groups = merge_clusters(dissimilarity, fit.distances, weights, before, rules.linkage)
    else:
        memberships = fuzzy_memberships(fit.distances, rules.method.fuzzifier)
        groups = spanning_tree_groups(fit.distances[fit.medoids], memberships, weights)
    was_profile = np.bincount(groups, (before >= 0) & (before < previous.n_profiles)) > 0
    bars = np.where(was_profile, _STAYING_SUPPORT, 1)

    labels, _ = assign(fit.distances, groups, len(bars), rules.method.fuzzifier)
    shares, sizes = (np.bincount(labels, by, len(bars) + 1)[:-1] for by in (weights, counts))
    supported = shares >= bars * rules.min_share * weights.sum()
    supported &= sizes >= bars * rules.min_sessions
    groups = np.argsort(np.argsort(~supported, kind="stable"))[groups]
    return Clustering(
        rows[fit.medoids], groups, int(supported.sum()), fit.objective, fit.iterations
    )
