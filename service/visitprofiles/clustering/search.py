"""A set of medoids under search, and the two changes that can be made to it."""

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.clustering.dissimilarity import Dissimilarity
from visitprofiles.clustering.method import Method
from visitprofiles.clustering.objective import Objective, to_affinities

BATCH = 32
_CRISP_BELOW = 1.05
"""Under this fuzzifier affinities would overflow, and the nearest medoid is all that counts."""
_COVERAGE = 0.5
"""When a crowd is at stake, how much a relative change in the crisp objective counts.

Among c equally far medoids, equation 8 charges an object only a small part of its dissimilarity.
Alone it would rather split a cluster once more than serve a crowd that is far from them all.
"""
_CROWD = 0.003
"""A swap has a crowd at stake if it does as much as bring this share of the weight from the
greatest distance to none. A little less protects one that is served, so that it does not flicker.
"""


class Search:
    def __init__(
        self, dissimilarity: Dissimilarity, weights: Floats, method: Method, medoids: Ints
    ) -> None:
        is_crisp = method.fuzzifier < _CRISP_BELOW
        self._dissimilarity = dissimilarity
        self._root = 1.0 if is_crisp else method.fuzzifier - 1
        self.medoids = medoids.copy()
        self.affinities = self.measure(medoids)
        shares = (weights / weights.sum()).astype(np.float32)
        self.fuzzy, self.crisp = (
            Objective(pool, self._root, shares, method.retention, pool.reduce(self.affinities))
            for pool in (np.maximum if is_crisp else np.add, np.maximum)
        )

    def measure(self, candidates: Ints) -> Floats:
        """Return affinities, `[candidate, object]`."""
        return to_affinities(self._dissimilarity.between(candidates), self._root)

    def measure_among(self, objects: Ints) -> Floats:
        among = self._dissimilarity.take(objects).between(np.arange(len(objects)))
        return to_affinities(among, self._root)

    def add_best(self, candidates: Ints, count: int) -> None:
        """Add up to `count` of `candidates`, each the best given those before it."""
        affinities = self.measure(candidates)
        chosen: list[int] = []
        for _ in range(count):
            best = int(self.fuzzy.cost(self.fuzzy.pool(self.fuzzy.pooled, affinities)).argmin())
            if best in chosen:
                break
            chosen.append(best)
            for objective in self.fuzzy, self.crisp:
                objective.pooled = objective.pool(objective.pooled, affinities[best])
        self.medoids = np.concatenate([self.medoids, candidates[chosen]])
        self.affinities = np.vstack([self.affinities, affinities[chosen]])

    def replace(self, slot: int, candidate: int, affinities: Floats, bar: float) -> bool:
        """Put `candidate` in `slot` if that takes the cost under `bar` times what it is."""
        before = self.affinities[slot].copy()
        self.affinities[slot] = affinities
        fuzzy, crisp = (each.pool.reduce(self.affinities) for each in (self.fuzzy, self.crisp))
        if float(self.fuzzy.relative_cost(fuzzy.copy())) * self._for_crowds(crisp) < bar:
            self.medoids[slot], self.fuzzy.pooled, self.crisp.pooled = candidate, fuzzy, crisp
            return True
        self.affinities[slot] = before
        return False

    def _for_crowds(self, crisp: Floats) -> float:
        """Return the factor by which serving or deserting a crowd changes the cost."""
        parts = np.stack([self.crisp.pooled, crisp])
        before, after = map(float, self.crisp.cost(parts))
        crowd = _CROWD * float(parts[0].max())
        is_at_stake = before > 0 and not -0.9 * crowd < before - after < crowd
        return (after / before) ** _COVERAGE if is_at_stake else 1.0
