"""The objective in a form in which one medoid can be added or removed in linear time.

Equation 8 pools one term for each medoid and takes a root. Here such a term is an affinity.
"""

from dataclasses import dataclass

import numpy as np

from visitprofiles.arrays import Floats

_CRISP_BELOW = 1.05
"""Under this fuzzifier the terms would overflow, and the nearest medoid is all that counts."""


@dataclass(frozen=True)
class Affinity:
    fuzzifier: float

    @property
    def pool(self) -> np.ufunc:
        """Joins the affinities of two sets of medoids."""
        return np.maximum if self.fuzzifier < _CRISP_BELOW else np.add

    def of(self, distances: Floats) -> Floats:
        """Return `[medoid, object]` for `distances[object, medoid]`. Zero gives infinity."""
        crisp = self.fuzzifier < _CRISP_BELOW
        precision = np.float32 if crisp or self.fuzzifier >= 1.5 else np.float64
        affinities = np.array(distances.T, precision, order="C")
        with np.errstate(divide="ignore", over="ignore"):
            np.divide(1, affinities, out=affinities)
            if not crisp:
                affinities **= 1 / (self.fuzzifier - 1)
        return affinities

    def harmonic(self, pooled: Floats) -> Floats:
        """Return h for pooled affinities, in their place."""
        with np.errstate(divide="ignore", over="ignore"):
            if self.fuzzifier >= _CRISP_BELOW:
                pooled **= self.fuzzifier - 1
            return np.divide(1, pooled, out=pooled)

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
