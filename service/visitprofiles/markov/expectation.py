"""The E-step and the sums of the M-step, in one pass over the patterns."""

from itertools import pairwise

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.kernels import in_ranges, kernel
from visitprofiles.markov.patterns import Patterns

_ITEMS_PER_PART = 50_000
_MAX_PARTS = 16
_NEGLIGIBLE = -36.0
"""A term this far below the largest, in logarithms, is lost in the rounding of their sum."""


def expect(
    patterns: Patterns, log_steps: Floats, memberships: Floats | None = None
) -> tuple[float, Floats]:
    """Return the log-likelihood and each step's expected count, for `log_steps[step, cluster]`.

    A starting step's logarithm includes that of the cluster's share. `memberships[pattern,
    cluster]` is filled if given.
    """
    # Parts are fixed by the data and added in order, so the number of cores changes nothing.
    parts = min(_MAX_PARTS, 1 + len(patterns.steps) // max(_ITEMS_PER_PART, len(log_steps)))
    bounds = list(pairwise(len(patterns.weights) * part // parts for part in range(parts + 1)))
    likelihoods, counts = np.zeros(parts), np.zeros((parts, *log_steps.shape))
    out = np.empty((0, 0)) if memberships is None else memberships
    arrays = (patterns.offsets, patterns.steps, patterns.times, patterns.weights, log_steps)

    def work(first: int, last: int) -> None:
        for part in range(first, last):
            scratch = np.empty(log_steps.shape[1])
            likelihoods[part] = _expect(*arrays, *bounds[part], scratch, counts[part], out)

    in_ranges(work, parts, 1)
    return float(likelihoods.sum()), counts.sum(axis=0)


@kernel
def _expect(
    offsets: Ints,
    steps: Ints,
    times: Floats,
    weights: Floats,
    log_steps: Floats,  # [step, cluster]
    start: int,
    stop: int,
    terms: Floats,  # [cluster]
    counts: Floats,  # [step, cluster]
    memberships: Floats,  # [pattern, cluster], or empty
) -> float:
    clusters, likelihood = len(terms), 0.0
    for pattern in range(start, stop):
        if weights[pattern] == 0:
            continue
        for cluster in range(clusters):
            terms[cluster] = 0
        for item in range(offsets[pattern], offsets[pattern + 1]):
            step, taken = steps[item], times[item]
            for cluster in range(clusters):
                terms[cluster] += taken * log_steps[step, cluster]
        largest, total = terms[0], 0.0
        for cluster in range(clusters):
            largest = max(largest, terms[cluster])
        for cluster in range(clusters):
            below = terms[cluster] - largest
            terms[cluster] = np.exp(below) if below > _NEGLIGIBLE else 0.0
            total += terms[cluster]
        likelihood += weights[pattern] * (largest + np.log(total))
        for item in range(offsets[pattern], offsets[pattern + 1]):
            step, taken = steps[item], times[item] * weights[pattern] / total
            for cluster in range(clusters):
                counts[step, cluster] += taken * terms[cluster]
        if len(memberships):
            for cluster in range(clusters):
                memberships[pattern, cluster] = terms[cluster] / total
    return likelihood
