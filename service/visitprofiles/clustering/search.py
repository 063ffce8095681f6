"""A set of medoids under search: what it costs, and what it would cost with another object in."""

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.clustering.affinity import Affinity
from visitprofiles.clustering.dissimilarity import Dissimilarity
from visitprofiles.clustering.method import Method
from visitprofiles.clustering.sampling import draw
from visitprofiles.clustering.trimming import weighted_quantile

BATCH = 32
_REACH = 2.0
"""Under trimming, no object costs more than this many times the worst that is kept. A lone
outlier then attracts no medoid, while a crowd among the trimmed objects still does."""


class Search:
    def __init__(
        self, dissimilarity: Dissimilarity, weights: Floats, method: Method, medoids: Ints
    ) -> None:
        self._dissimilarity, self._retention = dissimilarity, method.retention
        self._weights = (weights / weights.sum()).astype(np.float32)
        self._ceiling = np.inf
        self.affinity = Affinity(method.fuzzifier)
        self.medoids = medoids.copy()
        self.affinities = self.measure(medoids)
        self.pooled: Floats = self.affinity.pool.reduce(self.affinities)

    def measure(self, candidates: Ints) -> Floats:
        """Return affinities, `[candidate, object]`."""
        return self.affinity.of(self._dissimilarity.between(candidates))

    def cost(self, pooled: Floats) -> Floats:
        """Return the objective for each row of pooled affinities, which it overwrites."""
        harmonic = self.affinity.harmonic(pooled)
        if self._ceiling < np.inf:
            np.clip(harmonic, 0, self._ceiling, out=harmonic)
        costs: Floats = np.einsum("...n,n->...", harmonic, self._weights)
        return costs

    def draw(self, rng: np.random.Generator) -> Ints:
        """Return a batch of objects, drawn by their share of the objective."""
        harmonic = self.affinity.harmonic(self.pooled.copy())
        if self._retention < 1:
            worst_kept = weighted_quantile(harmonic, self._weights, self._retention)
            self._ceiling = _REACH * worst_kept or np.inf
        odds = self._weights * np.minimum(harmonic, self._ceiling)
        odds[self.medoids] = 0
        return draw(odds, BATCH, rng)

    def add_best(self, candidates: Ints, count: int) -> None:
        """Add up to `count` of `candidates`, each the best given those before it."""
        pool, affinities = self.affinity.pool, self.measure(candidates)
        chosen: list[int] = []
        for _ in range(count):
            best = int(self.cost(pool(self.pooled, affinities)).argmin())
            if best in chosen:
                break
            chosen.append(best)
            self.pooled = pool(self.pooled, affinities[best])
        self.medoids = np.concatenate([self.medoids, candidates[chosen]])
        self.affinities = np.vstack([self.affinities, affinities[chosen]])

    def replace(self, slot: int, candidate: int, affinities: Floats, bar: float) -> bool:
        """Put `candidate` in `slot` if that takes the objective under `bar` times its value."""
        before = self.affinities[slot].copy()
        self.affinities[slot] = affinities
        pooled = self.affinity.pool.reduce(self.affinities)
        after, current = self.cost(np.stack([pooled, self.pooled]))
        if after < current * bar:
            self.medoids[slot], self.pooled = candidate, pooled
            return True
        self.affinities[slot] = before
        return False
