"""Clusters the sessions into profiles: by a medoid method, or by a mixture of Markov chains."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from visitprofiles.arrays import Floats, Ints, sum_by
from visitprofiles.clustering import (
    METHODS,
    Fit,
    Method,
    fit_medoids,
    fuzzy_memberships,
    spanning_tree_groups,
    weighted_sample,
)
from visitprofiles.clustering.alternation import score
from visitprofiles.markov import choose_mixture, fit_mixture
from visitprofiles.profiles import tuning
from visitprofiles.profiles.grouping.inputs import DistinctSessions, FitInputs
from visitprofiles.profiles.grouping.merging import Linkage, merge_clusters
from visitprofiles.profiles.grouping.partition import Partition, assign
from visitprofiles.profiles.pages.categories import categorise
from visitprofiles.sessions import SessionDissimilarity
from visitprofiles.settings import ProfileSettings

_LABELLED_AT_ONCE = 65_536
"""The distances of so many objects to 50 medoids take 13 MB."""


@dataclass(frozen=True)
class GroupingRules:
    """How a fit becomes profiles."""

    method: Method
    min_share: float
    min_sessions: float
    linkage: Linkage | None
    """None cuts the spanning tree instead."""
    keeps_previous: bool = False
    """Whether sessions are only assigned to the previous medoids and groups, with no search."""


@dataclass(frozen=True)
class Clustering:
    """One algorithm's result. Its profiles are numbered from the largest."""

    labels: Ints
    """Each session's profile, or `n_profiles` for none."""
    sizes: Floats
    """The summed weights of each profile's sessions."""
    memberships: Callable[[Ints], Floats]
    """Gives distinct sessions' memberships of the profiles, in no particular order."""
    objective: float
    iterations: int
    partition: Partition = field(default_factory=Partition)
    warm_started: bool = False
    seconds: float = 0
    """What finding and merging the medoids took."""

    @property
    def n_profiles(self) -> int:
        return len(self.sizes)


@dataclass(frozen=True)
class MedoidClassifier:
    """Assigns objects to the profiles that some of them are the medoids of."""

    dissimilarity: SessionDissimilarity
    medoids: Ints
    groups: Ints
    n_profiles: int
    fuzzifier: float

    @classmethod
    def of(cls, distinct: DistinctSessions, partition: Partition, fuzzifier: float) -> Self:
        """The partition's medoids must be among the `earlier` ones of `distinct`."""
        medoids, groups = distinct.objects(partition.medoids), np.array(partition.groups)
        return cls(distinct.dissimilarity, medoids, groups, partition.n_profiles, fuzzifier)

    def labels(self, objects: Ints) -> Ints:
        """Return each one's profile, or `n_profiles` for none."""
        if not self.n_profiles:
            return np.zeros(len(objects), np.int64)
        # Each part builds a table with a row for each family, which must not outweigh the part.
        size = max(_LABELLED_AT_ONCE, len(self.dissimilarity.tree.depths))
        parts = np.split(objects, range(size, len(objects), size))
        return np.concatenate([self._assign(part)[0] for part in parts])

    def memberships(self, objects: Ints) -> Floats:
        return self._assign(objects)[1]

    def _assign(self, objects: Ints) -> tuple[Ints, Floats]:
        distances = self.dissimilarity.between(self.medoids, objects)
        return assign(distances, self.groups, self.n_profiles, self.fuzzifier)


def run_algorithm(
    algorithm: str,
    inputs: FitInputs,
    previous: Partition | None,
    settings: ProfileSettings,
    rng: np.random.Generator,
    refit_of: Clustering | None = None,
) -> Clustering:
    """Cluster the inputs. The search is brief where they are a part of ones clustered before."""
    if algorithm == "mixture":
        return _run_mixture(inputs, refit_of.n_profiles if refit_of else None, settings, rng)
    method = _method(algorithm, settings)
    if refit_of:
        method = replace(method, swaps=tuning.REFIT_SWAPS, max_iterations=0)
    # Where it took words to group pages, a lack of co-visits says nothing.
    average = Linkage(tuning.MERGE_REACH, tuning.MERGE_GAP, not inputs.hierarchy.word_weight)
    linkage = average if settings.merge == "average" else None
    rules = GroupingRules(
        method, settings.min_share, settings.min_page_visitors, linkage, inputs.is_settled
    )
    previous = previous or Partition()
    return cluster(inputs.distinct, inputs.weights, inputs.fit_weights, rules, previous, rng)


def cluster(
    distinct: DistinctSessions,
    weights: Floats,
    fit_weights: Floats,
    rules: GroupingRules,
    previous: Partition,
    rng: np.random.Generator,
) -> Clustering:
    """Cluster the sessions, starting from `previous`. Both weights are as in `FitInputs`."""
    counts, weights = distinct.weigh(weights), distinct.weigh(fit_weights)
    dissimilarity, start = distinct.dissimilarity, distinct.objects(previous.medoids)
    started = time.perf_counter()

    # 1. Fit medoids and group them, on a sample if there are many objects.
    rows: Ints = np.arange(len(weights))
    sampled_counts = counts
    if len(rows) > tuning.MAX_CLUSTERED_OBJECTS:
        rows, sampled = weighted_sample(weights, tuning.MAX_CLUSTERED_OBJECTS, start, rng)
        sampled_counts = counts[rows] * sampled / np.maximum(weights[rows], 1e-12)
        weights, dissimilarity = sampled, dissimilarity.take(rows)
        start = np.searchsorted(rows, start)
    if rules.keeps_previous and previous.medoids:
        objective, _ = score(dissimilarity.between(start), weights, rules.method)
        found, iterations = start, 0
        groups, n_supported = np.array(previous.groups), previous.n_profiles
    else:
        fit = fit_medoids(dissimilarity, weights, rules.method, rng=rng, start=start)
        found, objective, iterations = fit.medoids, fit.objective, fit.iterations
        groups, n_supported = _group(
            dissimilarity, fit, weights, sampled_counts, rules, previous, start
        )
    medoids, seconds = rows[found], time.perf_counter() - started

    # 2. Assign every object to the groups that have support.
    supported = groups < n_supported
    classifier = MedoidClassifier(
        distinct.dissimilarity,
        medoids[supported],
        groups[supported],
        n_supported,
        rules.method.fuzzifier,
    )
    labels = classifier.labels(np.arange(len(counts)))

    # 3. Number the profiles by size. A group that got no session is not one.
    sizes = sum_by(labels, counts, n_supported + 1)[:-1]
    order, n_profiles = np.argsort(-sizes, kind="stable"), int(np.count_nonzero(sizes))
    ranks = np.argsort(np.append(order, np.arange(n_supported, len(groups) + 1)))
    return Clustering(
        labels=np.minimum(ranks, n_profiles).take(labels).take(distinct.of_session),
        sizes=sizes[order[:n_profiles]],
        memberships=classifier.memberships,
        objective=objective,
        iterations=iterations,
        partition=Partition(distinct.medoids(medoids), ranks[groups].tolist(), n_profiles),
        warm_started=bool(previous.medoids),
        seconds=seconds,
    )


def _group(
    dissimilarity: SessionDissimilarity,
    fit: Fit,
    weights: Floats,
    counts: Floats,
    rules: GroupingRules,
    previous: Partition,
    start: Ints,
) -> tuple[Ints, int]:
    """Return each medoid's group, and how many groups have support. Those come first.

    `counts` is the sessions behind each object, and `start` the objects of `previous.medoids`.
    """
    before = np.full(len(fit.medoids), -1)
    if previous.medoids:
        to_earlier = dissimilarity.between(start, fit.medoids)
        # Different medoids can be at 0 from each other, so one that stayed must find itself.
        to_earlier[np.equal.outer(fit.medoids, start)] = -1
        earlier = np.array(previous.groups)[to_earlier.argmin(axis=1)]
        before = np.where(to_earlier.min(axis=1) <= tuning.RADIUS, earlier, -1)
    if rules.linkage:
        groups = merge_clusters(dissimilarity, fit.distances, weights, before, rules.linkage)
    else:
        memberships = fuzzy_memberships(fit.distances, rules.method.fuzzifier)
        groups = spanning_tree_groups(fit.distances[fit.medoids], memberships, weights)
    was_profile = np.bincount(groups, (before >= 0) & (before < previous.n_profiles)) > 0
    needed = np.where(was_profile, tuning.STAYING_SUPPORT, 1)

    labels, _ = assign(fit.distances, groups, len(needed), rules.method.fuzzifier)
    shares, sizes = (np.bincount(labels, by, len(needed) + 1)[:-1] for by in (weights, counts))
    supported = shares >= needed * rules.min_share * weights.sum()
    supported &= sizes >= needed * rules.min_sessions
    return np.argsort(np.argsort(~supported, kind="stable"))[groups], int(supported.sum())


def _method(algorithm: str, settings: ProfileSettings) -> Method:
    method = replace(METHODS[algorithm], clusters=settings.clusters)
    if method.fuzzifier > 1:
        method = replace(method, fuzzifier=settings.fuzzifier)
    return replace(method, retention=settings.retention) if algorithm == "rfcmdd" else method


def _run_mixture(
    inputs: FitInputs, clusters: int | None, settings: ProfileSettings, rng: np.random.Generator
) -> Clustering:
    """Make a profile of each chain with support (Pallis et al., 2004).

    With no medoids, it can't answer lookups. Without `clusters`, their number is the one that best
    predicts held-out sessions.
    """
    sessions = inputs.sessions
    categories = categorise(
        inputs.window_pages, inputs.hierarchy, settings.category, tuning.MIXTURE_STATES
    )
    states, size = categories.of_page[sessions.pages], len(categories.names)
    if clusters is None:
        sample = sessions.take(rng.permutation(len(sessions))[: tuning.MIXTURE_CHOICE_SESSIONS])
        sizes = [count for count in tuning.MIXTURE_SIZES if count <= settings.clusters]
        tried = choose_mixture(
            categories.of_page[sample.pages], sample.offsets, size, sizes, rng=rng
        )
        mixture = fit_mixture(
            states, sessions.offsets, size, len(tried.mixture.counts), rng=rng, start=tried.mixture
        )
    else:
        seen = sessions.take(inputs.weights > 0)
        mixture = fit_mixture(categories.of_page[seen.pages], seen.offsets, size, clusters, rng=rng)

    memberships = mixture.memberships(states, sessions.offsets)
    likeliest = memberships.argmax(axis=1)
    totals = sum_by(likeliest, inputs.weights)
    least = max(settings.min_share * inputs.weights.sum(), settings.min_page_visitors)
    order, n_profiles = np.argsort(-totals, kind="stable"), np.count_nonzero(totals >= least)
    by_object = np.zeros((len(inputs.distinct.sets), memberships.shape[1]), np.float32)
    by_object[inputs.distinct.of_session] = memberships
    return Clustering(
        labels=np.minimum(np.argsort(order), n_profiles)[likeliest],
        sizes=totals[order[:n_profiles]],
        memberships=by_object.__getitem__,
        objective=mixture.score(states, sessions.offsets),
        iterations=mixture.iterations,
    )
