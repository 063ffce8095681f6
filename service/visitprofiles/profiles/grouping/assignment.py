"""From a session's dissimilarities to the medoids, to its memberships of the profiles."""

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.kernels import in_ranges, kernel

RADIUS = 0.26
"""A session further from every profile's medoids, so under about half alike, is unassigned."""

_MIN_FUZZIFIER = 1.05


def assign(
    distances: Floats, groups: Ints, n_profiles: int, fuzzifier: float
) -> tuple[Ints, Floats]:
    """Return each object's profile, or `n_profiles` for none, and `[object, profile]` memberships.

    `distances` is `[object, medoid]`, and `groups` has the group of each medoid.
    """
    labels = np.empty(len(distances), np.int64)
    shares = np.zeros((len(distances), n_profiles), np.float32)
    distances, groups = np.ascontiguousarray(distances), groups.astype(np.int64)
    power = membership_power(fuzzifier)

    def fill(start: int, stop: int) -> None:
        part = slice(start, stop)
        add_memberships(distances[part], groups, power, shares[part], labels[part])

    in_ranges(fill, len(distances), 10_000)
    return labels, shares


def membership_power(fuzzifier: float) -> float:
    """Return the exponent of equation 2, which stays finite for a crisp method."""
    return 1 / (max(fuzzifier, _MIN_FUZZIFIER) - 1)


@kernel
def add_memberships(
    distances: Floats, groups: Ints, power: float, shares: Floats, labels: Ints
) -> None:
    """Sum equation 2 over each profile's medoids. Groups past the last profile take no part."""
    n_profiles = shares.shape[1]
    for row in range(len(distances)):
        least = 1.0
        for medoid in range(len(groups)):
            if groups[medoid] < n_profiles:
                least = min(least, distances[row, medoid])
        labels[row] = n_profiles
        if least > RADIUS:
            continue
        total = 0.0
        for medoid in range(len(groups)):
            distance = distances[row, medoid]
            if groups[medoid] < n_profiles and distance < 1:  # At 1 they have nothing in common.
                ratio = least / distance if distance > 0 else 1.0
                term = ratio * ratio if power == 2 else ratio**power
                shares[row, groups[medoid]] += term
                total += term
        # A tie goes by the order of the medoids, which lasts, and not by that of the profiles.
        most = 0.0
        for group in groups:
            if group < n_profiles and shares[row, group] > most:
                labels[row], most = group, shares[row, group]
        for profile in range(n_profiles):
            shares[row, profile] /= total
