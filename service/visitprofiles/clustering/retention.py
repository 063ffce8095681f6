"""An estimate of how much of the data is not noise."""

from dataclasses import replace

import numpy as np

from visitprofiles.arrays import Bools, Floats
from visitprofiles.clustering.dissimilarity import Dissimilarity
from visitprofiles.clustering.fitting import fit_medoids
from visitprofiles.clustering.loop import checked_weights
from visitprofiles.clustering.method import Method
from visitprofiles.clustering.trimming import weighted_quantile

_FENCE = 5
_ROUNDS = 3


def estimate_retention(
    dissimilarity: Dissimilarity,
    weights: Floats | None,
    method: Method,
    *,
    rng: np.random.Generator,
) -> float:
    """Return a retention ratio from 0.5 to 1: assume that half is noise, fit, and correct.

    An object is noise if it is far beyond the usual spread about its medoid, or if it has nothing
    in common with any medoid.
    """
    weights = checked_weights(weights, len(dissimilarity))
    retention, medoids = 0.5, None
    for _ in range(_ROUNDS):
        trial = replace(method, retention=retention, criterion="sum")
        fit = fit_medoids(dissimilarity, weights, trial, rng=rng, start=medoids)
        noise = weights[_is_noise(fit.distances, weights)].sum() / weights.sum()
        retention, medoids = max(0.5, 1 - float(noise)), fit.medoids
    return retention


def _is_noise(distances: Floats, weights: Floats) -> Bools:
    nearest = distances.min(axis=1)
    if not weights[nearest > 0].any():
        return np.zeros(len(nearest), np.bool_)
    # Roots are near enough to symmetric, whether or not the dissimilarity is a square. The spread
    # is measured below the median, where there is no noise.
    roots, counted = np.sqrt(nearest), weights * (nearest > 0)
    quartile, median = (weighted_quantile(roots, counted, share) for share in (0.25, 0.5))
    far = roots > median + _FENCE * (median - quartile)
    unrelated = (nearest == distances.max()) & (distances.shape[1] > 1)
    return np.asarray(far | unrelated, np.bool_)
