"""Weighted random choices."""

import numpy as np

from visitprofiles.arrays import Floats, Ints


def draw(odds: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Return `count` positions drawn by `odds`, with repeats. Odds of all zero give none."""
    reached = np.cumsum(odds, dtype=np.float64)
    if reached[-1] == 0:
        return np.empty(0, np.int64)
    drawn: Ints = np.searchsorted(reached, rng.random(count) * reached[-1], side="right")
    return drawn


def weighted_sample(
    weights: Floats, size: int, required: Ints, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Return about `size` sorted rows, and weights under which their sums are unbiased.

    Heavy objects and `required` are certain to be in. The others stand for those left out.
    """
    step = weights.sum() / size
    for _ in range(3):  # An object takes one place however heavy, which leaves more for the rest.
        step *= np.minimum(weights, step).sum() / (step * size)
    chances = np.minimum(weights / step, 1)
    chances[required] = 1
    marks = np.floor(np.cumsum(chances) + rng.random())
    rows = np.flatnonzero((np.diff(marks, prepend=0) > 0) | (chances == 1))
    return rows, weights[rows] / chances[rows]
