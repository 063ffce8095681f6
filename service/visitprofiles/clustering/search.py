"""Greedy seeding and sampled swaps: a search of the objective that reaches past one cluster."""

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.clustering.affinity import Affinity
from visitprofiles.clustering.dissimilarity import Dissimilarity
from visitprofiles.clustering.method import Method
from visitprofiles.clustering.sampling import draw
from visitprofiles.clustering.trimming import weighted_quantile

_BATCH = 32
_REACH = 2.0
"""Under trimming, no object costs more than this many times the worst that is kept. A lone
outlier then attracts no medoid, while a crowd among the trimmed objects still does."""


class Search:
    """A set of medoids, and what it would cost to change one."""

    def __init__(
        self,
        dissimilarity: Dissimilarity,
        weights: Floats,
        method: Method,
        medoids: Ints,
        rng: np.random.Generator,
    ) -> None:
        self.medoids = medoids.copy()
        self._dissimilarity, self._method, self._rng = dissimilarity, method, rng
        self._weights = (weights / weights.sum()).astype(np.float32)
        self._affinity = Affinity(method.fuzzifier)
        self._affinities = self._affinity.of(dissimilarity.between(medoids))
        self._pooled = self._affinity.pool.reduce(self._affinities)
        self._ceiling = np.inf

    def grow(self, size: int) -> None:
        """Add the best of a few drawn objects until there are `size`, or every object fits."""
        pool = self._affinity.pool
        while len(self.medoids) < size:
            candidates, affinities = self._draw()
            if not len(candidates):
                return
            for _ in range(min(size - len(self.medoids), 1 + len(self.medoids) // 8)):
                best = self._cost(pool(self._pooled, affinities)).argmin()
                if candidates[best] in self.medoids:
                    break
                self.medoids = np.append(self.medoids, candidates[best])
                self._affinities = np.vstack([self._affinities, affinities[best]])
                self._pooled = pool(self._pooled, affinities[best])

    def swap(self, tries: int, inertia: float) -> None:
        """Try drawn objects in place of their nearest medoid, and of the one missed least."""
        pool = self._affinity.pool
        for _ in range(-(-tries // _BATCH)):
            candidates, affinities = self._draw()
            if not len(candidates):
                return
            others = self._affinity.without_each(self._affinities)
            cheapest = np.full(len(candidates), self._cost(others).argmin())
            leaving = np.stack([self._affinities[:, candidates].argmax(axis=0), cheapest])
            costs = self._cost(pool(others[leaving], affinities))
            bar = self._cost(self._pooled) * (1 - max(inertia, 1e-5))
            for flat in np.argsort(costs, axis=None, kind="stable")[: (costs < bar).sum()]:
                chosen = flat % len(candidates)
                self._try(leaving.flat[flat], candidates[chosen], affinities[chosen], inertia)

    def _try(self, slot: int, candidate: int, affinities: Floats, inertia: float) -> None:
        if candidate in self.medoids:
            return
        before = self._affinities[slot].copy()
        self._affinities[slot] = affinities
        pooled = self._affinity.pool.reduce(self._affinities)
        if self._cost(pooled) < self._cost(self._pooled) * (1 - max(inertia, 1e-5)):
            self.medoids[slot], self._pooled = candidate, pooled
        else:
            self._affinities[slot] = before

    def _draw(self) -> tuple[Ints, Floats]:
        """Draw objects by their share of the objective, and measure them."""
        harmonic = self._affinity.harmonic(self._pooled)
        if self._method.retention < 1:
            worst_kept = weighted_quantile(harmonic, self._weights, self._method.retention)
            self._ceiling = _REACH * worst_kept or np.inf
        odds = self._weights * np.minimum(harmonic, self._ceiling)
        odds[self.medoids] = 0
        candidates = draw(odds, _BATCH, self._rng)
        return candidates, self._affinity.of(self._dissimilarity.between(candidates))

    def _cost(self, pooled: Floats) -> Floats:
        harmonic = self._affinity.harmonic(pooled)
        if self._ceiling < np.inf:
            np.minimum(harmonic, self._ceiling, out=harmonic)
        costs: Floats = np.einsum("...n,n->...", harmonic, self._weights)
        return costs
