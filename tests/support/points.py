"""Small data sets for the clustering tests."""

import numpy as np
from scipy.spatial.distance import cdist

CORNERS = np.array([[0, 0], [10, 0], [0, 10], [10, 10]])


def blobs(size, seed=0, spread=1.0):
    """Return points around four corners, and the corner of each."""
    corners = np.arange(size) % len(CORNERS)
    return CORNERS[corners] + np.random.default_rng(seed).normal(0, spread, (size, 2)), corners


def with_outliers(points, count, seed=0):
    """Add points scattered far around."""
    rng = np.random.default_rng(seed)
    angles, radii = rng.uniform(0, 2 * np.pi, count), rng.uniform(60, 1000, count)
    return np.vstack([points, np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None]])


def matrix_of(points, metric="euclidean"):
    return cdist(points, points, metric)
