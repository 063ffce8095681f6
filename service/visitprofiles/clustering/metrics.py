"""Dissimilarities between vectors."""

import numpy as np

from visitprofiles.arrays import Floats

_ALIASES = {"l1": "cityblock", "manhattan": "cityblock", "l2": "euclidean"}


def between_vectors(rows: Floats, columns: Floats, metric: str) -> Floats:
    """Return `metric` from each of `rows` to each of `columns`.

    Equations 12 (Jaccard) and 13 (cosine) are similarities, so these are one minus each. Under
    both, an empty vector is at 1 from any other, and at 0 from an empty one.
    """
    from scipy.spatial.distance import cdist  # Slow to import, and the service never needs it.

    distances: Floats
    if metric == "jaccard":
        distances = jaccard_from_l1(cdist(rows, columns, "cityblock"), rows, columns)
    elif metric == "cosine":
        distances = cdist(rows, columns, "cosine")
        empty_rows, empty_columns = (
            np.count_nonzero(each, axis=1) == 0 for each in (rows, columns)
        )
        distances[empty_rows], distances[:, empty_columns] = ~empty_columns, ~empty_rows[:, None]
        distances[distances < 1e-12] = 0
    elif metric in ("seuclidean", "mahalanobis"):
        raise ValueError(f"{metric} would be scaled anew for each block: scale the vectors first.")
    else:
        distances = cdist(rows, columns, _ALIASES.get(metric, metric))
    return distances


def jaccard_from_l1(apart: Floats, rows: Floats, columns: Floats) -> Floats:
    """The summed maxima less the summed minima is the L1 distance. Together they are everything."""
    if min(rows.shape[0], columns.shape[0]) and min(rows.min(), columns.min()) < 0:
        raise ValueError("Negative values in data: the Jaccard index needs counts or shares.")
    maxima = (np.ravel(rows.sum(axis=1))[:, None] + np.ravel(columns.sum(axis=1)) + apart) / 2
    distances: Floats = np.divide(apart, maxima, out=apart, where=maxima > 0)
    return distances
