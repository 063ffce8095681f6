"""The one loop of every algorithm: memberships from prototypes, prototypes from memberships."""

from typing import Protocol, Self, TypeVar

import numpy as np

from visitprofiles.arrays import Floats
from visitprofiles.clustering.memberships import harmonic_dissimilarities, memberships_under
from visitprofiles.clustering.method import Method
from visitprofiles.clustering.trimming import trim, weighted_quantile


class Prototypes(Protocol):
    @property
    def distances(self) -> Floats:
        """`[object, cluster]`"""

    def moved(self, memberships: Floats, kept: Floats) -> Self | None:
        """Return the prototypes that suit these memberships, or None if they are the same."""


_Prototypes = TypeVar("_Prototypes", bound=Prototypes)


def alternate(
    prototypes: _Prototypes, weights: Floats, method: Method, scales: Floats | None = None
) -> tuple[_Prototypes, int]:
    """Return the prototypes once they rest, and how many iterations that took."""
    iterations = 0
    objective, kept = score(prototypes.distances, weights, method, scales)
    while iterations < method.max_iterations:
        iterations += 1
        distances = prototypes.distances
        memberships = memberships_under(method.membership, distances, method.fuzzifier, scales)
        moved = prototypes.moved(memberships, kept)
        if moved is None:
            break
        before = objective
        objective, kept = score(moved.distances, weights, method, scales)
        if method.criterion == "median" and objective > before:
            break  # Step B lowers a sum, which can raise the median.
        prototypes = moved
    return prototypes, iterations


def score(
    distances: Floats, weights: Floats, method: Method, scales: Floats | None = None
) -> tuple[float, Floats]:
    """Return the objective for each unit of kept weight, and the weights that are kept."""
    parts = harmonic_dissimilarities(distances, method.fuzzifier)
    kept = trim(parts, weights, method.retention)
    if scales is not None:
        memberships = memberships_under(method.membership, distances, method.fuzzifier, scales)
        parts = (memberships**method.fuzzifier * distances).sum(axis=1)
    if method.criterion == "median":
        return weighted_quantile(parts, weights, 0.5), kept
    return float(np.sum(parts * kept) / kept.sum()), kept


def checked_weights(weights: Floats | None, size: int) -> Floats:
    """Return one float for each of `size` objects, or say what is wrong with `weights`."""
    if size == 0:
        raise ValueError("There are no objects to cluster.")
    checked = np.ones(size) if weights is None else np.asarray(weights, np.float64)
    if checked.shape != (size,):
        raise ValueError(f"{size} objects need as many weights, not the shape {checked.shape}.")
    if not (checked.min() >= 0 and 0 < checked.sum() < np.inf):
        raise ValueError("Each weight must be finite and not negative, and not all may be zero.")
    return checked
