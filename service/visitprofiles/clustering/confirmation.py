"""Keeps the luck of one sample from moving a warm start's medoids."""

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.clustering.dissimilarity import Dissimilarity
from visitprofiles.clustering.method import Method
from visitprofiles.clustering.sampling import weighted_sample
from visitprofiles.clustering.search import Search


def confirm_moves(
    dissimilarity: Dissimilarity,
    weights: Floats,
    method: Method,
    start: Ints,
    proposed: Ints,
    size: int,
    rng: np.random.Generator,
) -> Ints:
    """Return `start` with each of the `proposed` moves that also gains on a fresh sample."""
    slots = np.flatnonzero(proposed != start)
    if not len(slots):
        return start
    rows, weights = weighted_sample(weights, size, np.concatenate([start, proposed]), rng)
    search = Search(dissimilarity.take(rows), weights, method, np.searchsorted(rows, start))
    search.fuzzy.refresh_ceiling()
    search.crisp.refresh_ceiling()
    candidates = np.searchsorted(rows, proposed[slots])
    for slot, new, affinities in zip(slots, candidates, search.measure(candidates), strict=True):
        if new not in search.medoids:
            search.replace(int(slot), int(new), affinities, 1 - method.inertia)
    return rows[search.medoids]
