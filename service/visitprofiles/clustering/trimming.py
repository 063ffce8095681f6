"""Which objects RFCMdd disregards."""

import numpy as np

from visitprofiles.arrays import Floats


def weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    """Return the least value at or under which lies `share` of the weight."""
    order = np.argsort(values)
    reached = np.cumsum(weights[order], dtype=np.float64)
    return float(values[order[np.searchsorted(reached, share * reached[-1] * (1 - 1e-12))]])


def trim(harmonic: Floats, weights: Floats, retention: float) -> Floats:
    """Return the weights that equation 9 keeps: the best-fitting, up to `retention` of the total.

    Objects that tie at the boundary are all kept in the same part, so order never matters.
    """
    if retention == 1:
        return weights
    boundary = weighted_quantile(harmonic, weights, retention)
    kept, tied = weights * (harmonic < boundary), harmonic == boundary
    part = (retention * weights.sum() - kept.sum()) / weights[tied].sum()
    kept[tied] = weights[tied] * min(part, 1)
    return kept
