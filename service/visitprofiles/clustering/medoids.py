"""Step B: each cluster's new medoid."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.clustering.dissimilarity import Dissimilarity
from visitprofiles.clustering.method import Method

_COLUMNS = 64
_JUDGES, _SHORTLIST = 256, 2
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
        candidates, costs = self._candidates(memberships, kept)
        current = costs[:, 0].copy()
        costs[kept[candidates] == 0] = np.inf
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

    def _candidates(self, memberships: Floats, kept: Floats) -> tuple[Ints, Floats]:
        """Return each cluster's candidates, led by its medoid, and the sum of step B for each."""
        by_cluster = np.array(memberships.T, order="C")
        pull = by_cluster**self.method.fuzzifier * kept.astype(np.float32)
        if self.method.candidates is None:
            everyone = np.broadcast_to(np.arange(len(kept)), pull.shape)
            candidates = np.column_stack([self.indices, everyone])
            costs = summed_dissimilarities(self.dissimilarity, pull)
            return candidates, np.take_along_axis(costs, candidates, axis=1)
        strongest = _strongest(by_cluster, kept, self.method.candidates)
        if self.method.sample_size and len(kept) > 4 * _JUDGES:
            strongest = _shortlist(self.dissimilarity, pull, strongest)
        candidates = np.column_stack([self.indices, strongest])
        return candidates, _candidate_costs(self.dissimilarity, pull, candidates)


def summed_dissimilarities(dissimilarity: Dissimilarity, pull: Floats) -> Floats:
    """Return `[cluster, candidate]`: dissimilarities, summed by `pull[cluster, object]`."""
    everyone = np.arange(len(dissimilarity))
    blocks = np.split(everyone, everyone[_COLUMNS::_COLUMNS])
    pull = pull.astype(np.float64)
    return np.hstack([pull @ dissimilarity.between(block) for block in blocks])


def _strongest(memberships: Floats, kept: Floats, count: int) -> Ints:
    """Return X(p) for each cluster: the kept objects with the highest memberships."""
    weakness = np.where(kept > 0, -memberships, 1)
    return np.sort(np.argpartition(weakness, min(count, len(kept)) - 1)[:, :count])


def _shortlist(dissimilarity: Dissimilarity, pull: Floats, candidates: Ints) -> Ints:
    """Return each cluster's best candidates as judged by a few objects, chosen by their pull."""
    reached, marks = pull.cumsum(axis=1), (np.arange(_JUDGES, dtype=pull.dtype) + 0.5) / _JUDGES
    costs = np.empty(candidates.shape)
    for cluster, columns in enumerate(candidates):
        judges = reached[cluster].searchsorted(marks * reached[cluster, -1])
        costs[cluster] = dissimilarity.between(columns, judges).sum(axis=0)
    return np.take_along_axis(candidates, costs.argsort(kind="stable")[:, :_SHORTLIST], axis=1)


def _candidate_costs(dissimilarity: Dissimilarity, pull: Floats, candidates: Ints) -> Floats:
    costs, together = np.empty(candidates.shape), max(1, _COLUMNS // candidates.shape[1])
    for first in range(0, len(candidates), together):
        some = slice(first, first + together)
        block = dissimilarity.between(candidates[some].ravel()).reshape(-1, *costs[some].shape)
        costs[some] = np.einsum("cn,ncp->cp", pull[some], block)
    return costs
