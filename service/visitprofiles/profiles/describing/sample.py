"""A sample of each profile's sessions, and the distances within and between profiles on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from visitprofiles.arrays import Floats, Ints, sum_by
from visitprofiles.clustering import Dissimilarity, weighted_sample
from visitprofiles.profiles import tuning
from visitprofiles.profiles.grouping.algorithms import Clustering
from visitprofiles.profiles.grouping.inputs import FitInputs
from visitprofiles.profiles.pages.louvain import membership_table
from visitprofiles.sessions import Sessions


@dataclass(frozen=True)
class ProfileSample:
    """Sessions in the order of their labels. The label `n_profiles` means unassigned."""

    sessions: Sessions
    labels: Ints
    weights: Floats
    """How many of the window's sessions each stands for."""
    objects: Ints
    """Each one's position among the distinct sessions."""
    sizes: Ints
    """How many of the window's sessions each profile has."""

    @classmethod
    def of(cls, inputs: FitInputs, run: Clustering, rng: np.random.Generator) -> Self:
        """Keep every session of a small profile, and a random part of a large one."""
        sessions, weights, objects = inputs.sessions, inputs.weights, inputs.distinct.of_session
        labels, n_profiles = run.labels, run.n_profiles
        counts = np.bincount(labels, minlength=n_profiles + 1)
        chances = tuning.SAMPLE_SESSIONS / np.maximum(counts, tuning.SAMPLE_SESSIONS)
        kept = np.flatnonzero(rng.random(len(labels)) < chances.take(labels))
        kept = kept[np.argsort(labels[kept].astype(np.int16), kind="stable")]
        totals = np.bincount(labels, weights)[labels[kept]]
        scale = totals / np.bincount(labels[kept], weights[kept])[labels[kept]]
        return cls(
            sessions.take(kept), labels[kept], weights[kept] * scale, objects[kept], counts[:-1]
        )

    @property
    def n_profiles(self) -> int:
        return len(self.sizes)

    @cached_property
    def rows(self) -> Sequence[Ints]:
        """The positions of each profile's sessions."""
        bounds = np.searchsorted(self.labels, np.arange(1, self.n_profiles + 1))
        return np.split(np.arange(len(self.labels)), bounds)[:-1]


@dataclass(frozen=True)
class Separation:
    within: list[float]
    between: list[float | None]
    silhouette: float | None


def measure_separation(
    dissimilarity: Dissimilarity,
    members: ProfileSample,
    memberships: Callable[[Ints], Floats],
    rng: np.random.Generator,
) -> Separation:
    """Measure over all pairs of sessions, or over a sample where profiles are large.

    The gap between an object's two highest `memberships` weighs its silhouette (Campello and
    Hruschka, 2006).
    """
    count = members.n_profiles
    size = min(tuning.DISTANCE_OBJECTS_PER_PROFILE, tuning.MAX_DISTANCE_OBJECTS // count)
    samples = [
        _sample(dissimilarity, members.objects[rows], members.weights[rows], size, rng)
        for rows in members.rows
    ]
    objects, weights = map(np.concatenate, zip(*samples, strict=True))
    labels = np.repeat(np.arange(count), [len(chosen) for chosen, _ in samples])
    sizes = sum_by(labels, weights)
    means = membership_table(labels, count, (weights / sizes[labels]).astype(np.float32)).T

    matrix = dissimilarity.take(objects).between(np.arange(len(objects)))
    to_profiles = (means @ matrix).T
    own = np.arange(len(objects)), labels
    to_profiles[own] *= (sizes / np.maximum(sizes - 1, 1))[labels]  # No session pairs with itself.
    pairs = np.minimum(means @ to_profiles, 1)
    within = pairs.diagonal().tolist()
    if count == 1:
        return Separation(within, [None], None)

    between = (pairs @ sizes - pairs.diagonal() * sizes) / (sizes.sum() - sizes)
    inside = to_profiles[own]
    to_profiles[own] = np.inf
    outside = to_profiles.min(axis=1)
    widths = (outside - inside) / np.maximum(np.maximum(outside, inside), 1e-9)
    second, first = np.sort(memberships(objects))[:, -2:].T
    silhouette = np.average(widths, weights=weights * (first - second + 1e-9))
    return Separation(within, between.clip(0, 1).tolist(), float(silhouette))


def _sample(
    dissimilarity: Dissimilarity,
    objects: Ints,
    weights: Floats,
    size: int,
    rng: np.random.Generator,
) -> tuple[Ints, Floats]:
    distinct, positions = np.unique(objects, return_inverse=True)
    totals = sum_by(positions, weights)
    if len(distinct) <= size:
        return distinct, totals
    # Even steps from the core to the fringe give far steadier means than a random sample.
    landmarks = rng.choice(objects, tuning.DISTANCE_LANDMARKS)
    order = np.argsort(dissimilarity.between(landmarks, distinct).sum(axis=1), kind="stable")
    rows, totals = weighted_sample(totals[order], size, distinct[:0], rng)
    return distinct[order[rows]], totals
