"""How tight each profile is, and how far from the others (2001, section VII)."""

from dataclasses import dataclass

import numpy as np

from visitprofiles.arrays import Floats, Ints, sum_by
from visitprofiles.clustering import Dissimilarity, weighted_sample
from visitprofiles.profiles.describing.members import Members
from visitprofiles.profiles.pages.communities import membership_table

_OBJECTS_PER_PROFILE = 200
_MAX_OBJECTS = 3000
_LANDMARKS = 32


@dataclass(frozen=True)
class Separation:
    within: list[float]
    between: list[float | None]
    silhouette: float | None


def measure_separation(
    dissimilarity: Dissimilarity, members: Members, memberships: Floats, rng: np.random.Generator
) -> Separation:
    """Measure over all pairs of sessions, or over a sample where profiles are large.

    The gap between an object's two highest `memberships` weighs its silhouette (Campello and
    Hruschka, 2006).
    """
    count = members.n_profiles
    size = min(_OBJECTS_PER_PROFILE, _MAX_OBJECTS // count)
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
    second, first = np.sort(memberships[objects])[:, -2:].T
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
    landmarks = rng.choice(objects, _LANDMARKS)
    order = np.argsort(dissimilarity.between(landmarks, distinct).sum(axis=1), kind="stable")
    rows, totals = weighted_sample(totals[order], size, distinct[:0], rng)
    return distinct[order[rows]], totals
