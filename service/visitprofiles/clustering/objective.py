"""The objective in a form in which one medoid can be added or removed in linear time.

Equation 8 sums one term for each medoid and takes a root. Here such a term is an affinity.
Pooling by the largest, in place of the sum, gives the crisp objective from the same terms.
"""

from dataclasses import dataclass

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.clustering.sampling import draw
from visitprofiles.clustering.trimming import weighted_quantile

_REACH = 1.5
"""Under trimming, no object costs more than this many times the worst that is kept. A lone
outlier then attracts no medoid, while a crowd among the trimmed objects still does."""


def to_affinities(distances: Floats, root: float) -> Floats:
    """Return `[medoid, object]` for `distances[object, medoid]`. Zero gives infinity."""
    precision = "float32" if root >= 0.5 else "float64"
    affinities: Floats = np.array(distances.T, precision, order="C")
    with np.errstate(divide="ignore", over="ignore"):
        np.divide(1, affinities, out=affinities)
        affinities **= 1 / root
    return affinities


@dataclass
class Objective:
    pool: np.ufunc
    """Joins the affinities of two sets of medoids."""
    root: float
    """m - 1"""
    weights: Floats
    retention: float
    pooled: Floats
    """Each object's affinity to the present medoids."""
    ceiling: float = np.inf

    def parts(self, pooled: Floats) -> Floats:
        """Return h for pooled affinities, in their place."""
        with np.errstate(divide="ignore", over="ignore"):
            pooled **= self.root
            return np.divide(1, pooled, out=pooled)

    def cost(self, pooled: Floats) -> Floats:
        """Return the objective for each row of pooled affinities, which it overwrites."""
        parts = self.parts(pooled)
        if self.ceiling < np.inf:
            np.clip(parts, 0, self.ceiling, out=parts)
        costs: Floats = np.einsum("...n,n->...", parts, self.weights)
        return costs

    def relative_cost(self, pooled: Floats) -> Floats:
        """Return `cost` over that of the present medoids, or NaN if both are zero."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.cost(pooled) / self.cost(self.pooled.copy())

    def refresh_ceiling(self) -> None:
        if self.retention < 1:
            parts = self.parts(self.pooled.copy())
            self.ceiling = _REACH * weighted_quantile(parts, self.weights, self.retention) or np.inf

    def draw(self, count: int, barred: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Return objects drawn by their share of the objective, and how often each was."""
        self.refresh_ceiling()
        odds = self.weights * np.minimum(self.parts(self.pooled.copy()), self.ceiling)
        odds[barred] = 0
        return np.unique(draw(odds, count, rng), return_counts=True)

    def relief(self, witnesses: Ints, times: Ints, affinities: Floats) -> Floats:
        """Return `[witness, candidate]`: the share of a drawn object's cost that would go."""
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            left = self.parts(self.pool(1, affinities / self.pooled[witnesses, None]))
        relief: Floats = (1 - left) * times[:, None].astype(left.dtype)
        return relief

    def without_each(self, affinities: Floats) -> Floats:
        """Return the pool of all medoids but one, for each. Subtracting would lose precision."""
        others = np.empty_like(affinities)
        others[0] = 0
        for medoid in range(1, len(affinities)):
            self.pool(others[medoid - 1], affinities[medoid - 1], out=others[medoid])
        after = np.zeros_like(affinities[0])
        for medoid in range(len(affinities) - 1, 0, -1):
            self.pool(after, affinities[medoid], out=after)
            self.pool(others[medoid - 1], after, out=others[medoid - 1])
        return others
