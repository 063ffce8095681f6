"""From a session's dissimilarities to the medoids, to its memberships of the profiles."""

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.kernels import in_ranges, kernel

RADIUS = 0.26
"""A session further from every profile's medoids, so under about half alike, is unassigned."""

_MIN_FUZZIFIER = 1.05


def profile_memberships(
    distances: Floats, groups: Ints, n_profiles: int, fuzzifier: float
) -> Floats:
    """Return `[object, profile]` for `distances[object, medoid]` and each medoid's group."""
    shares = np.zeros((len(distances), n_profiles), np.float32)
    distances, groups = np.ascontiguousarray(distances), groups.astype(np.int64)
    power = 1 / (max(fuzzifier, _MIN_FUZZIFIER) - 1)

    def fill(start: int, stop: int) -> None:
        add_memberships(distances[start:stop], groups, power, shares[start:stop])

    in_ranges(fill, len(distances), 20_000)
    return shares


def strongest(memberships: Floats) -> Ints:
    """Return the profile of each highest membership, or the number of profiles for none."""
    floor = np.full((len(memberships), 1), 1e-9, np.float32)
    labels: Ints = np.hstack([memberships, floor]).argmax(axis=1)
    return labels


@kernel
def add_memberships(distances: Floats, groups: Ints, power: float, shares: Floats) -> None:
    """Sum equation 2 over each profile's medoids. Groups past the last profile take no part."""
    n_profiles = shares.shape[1]
    for row in range(len(distances)):
        least = 1.0
        for medoid in range(len(groups)):
            if groups[medoid] < n_profiles:
                least = min(least, distances[row, medoid])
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
        for profile in range(n_profiles):
            shares[row, profile] /= total
