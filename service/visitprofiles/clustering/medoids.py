"""Step B: each cluster's new medoid."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.clustering.dissimilarity import Dissimilarity
from visitprofiles.clustering.method import Method

_COLUMNS = 64
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Medoids:
    """Prototypes that are objects."""

    dissimilarity: Dissimilarity
    method: Method
    inertia: float
    indices: Ints
    distances: Floats

    def moved(self, memberships: Floats, kept: Floats) -> Self | None:
        pull = memberships**self.method.fuzzifier * kept.astype(np.float32)[:, None]
        if self.method.candidates is None:
            costs = summed_dissimilarities(self.dissimilarity, pull)
            candidates = np.broadcast_to(np.arange(len(kept)), costs.shape)
        else:
            candidates = _strongest(memberships, kept, self.method.candidates)
            costs = _candidate_costs(self.dissimilarity, pull, candidates)
        costs[kept[candidates] == 0] = np.inf
        current = np.einsum("nc,nc->c", pull, self.distances, dtype=np.float64)
        bars = current * (1 - _ROUNDING) - self.inertia * current.sum()
        indices = self.indices.copy()
        for cluster in np.flatnonzero(costs.min(axis=1) < bars):
            if self.method.distinct:
                costs[cluster, np.isin(candidates[cluster], indices)] = np.inf
            best = costs[cluster].argmin()
            if costs[cluster, best] < bars[cluster]:
                indices[cluster] = candidates[cluster, best]
        if np.array_equal(indices, self.indices):
            return None
        return replace(self, indices=indices, distances=self.dissimilarity.between(indices))


def summed_dissimilarities(dissimilarity: Dissimilarity, pull: Floats) -> Floats:
    """Return `[cluster, candidate]`: every object's dissimilarities, summed by `pull`."""
    everyone = np.arange(len(pull))
    blocks = np.split(everyone, everyone[_COLUMNS::_COLUMNS])
    by_cluster = pull.T.astype(np.float64)
    return np.hstack([by_cluster @ dissimilarity.between(block) for block in blocks])


def _strongest(memberships: Floats, kept: Floats, count: int) -> Ints:
    """Return X(p) for each cluster: the kept objects with the highest memberships."""
    weakness = np.multiply(memberships.T, -(kept > 0).astype(np.float32), order="C")
    return np.sort(np.argpartition(weakness, min(count, len(kept)) - 1)[:, :count])


def _candidate_costs(dissimilarity: Dissimilarity, pull: Floats, candidates: Ints) -> Floats:
    costs = np.empty(candidates.shape)
    for cluster, columns in enumerate(candidates):
        block = dissimilarity.between(columns)
        costs[cluster] = np.einsum("n,np->p", pull[:, cluster], block, dtype=np.float64)
    return costs
