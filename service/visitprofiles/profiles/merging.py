"""From many clusters to as many profiles as the sessions bear out."""

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.profiles.communities import compact, membership_table

_LOYALTY = 0.25
"""How much nearer two clusters seem if they were one profile before, and further if not."""


def merge_clusters(
    distances: Floats, nearest: Ints, weights: Floats, before: Ints, reach: float
) -> Ints:
    """Return a group for each cluster, by average linkage up to `reach`.

    Two clusters are as far apart as the sessions of each are from the other's medoid. `before`
    has each cluster's earlier group, or -1.
    """
    count = distances.shape[1]
    members = membership_table(nearest, count, weights).T
    sizes = members.sum(axis=1) + 1e-9
    means = (members @ distances + 1e-9) / sizes[:, None]
    apart = (means + means.T) / 2
    known = np.logical_and.outer(before >= 0, before >= 0)
    apart *= np.where(np.equal.outer(before, before), 1 - _LOYALTY, 1 + _LOYALTY) ** known
    np.fill_diagonal(apart, np.inf)

    groups = np.arange(count)
    while apart.min() <= reach:
        kept, gone = divmod(int(apart.argmin()), count)
        merged = np.average(apart[[kept, gone]], axis=0, weights=sizes[[kept, gone]])
        apart[kept] = apart[:, kept] = merged
        apart[gone] = apart[:, gone] = np.inf
        sizes[kept] += sizes[gone]
        groups[groups == gone] = kept
    return compact(groups)
