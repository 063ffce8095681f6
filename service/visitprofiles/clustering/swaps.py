"""Sampled swaps on the objective itself, which reach past the cluster that step B stays within.

Batches of two kinds take turns. Objects drawn by their share of the objective find crowds. They
also serve as witnesses: measured against all objects, they show which of those would lower the
objective most. That finds the rare object which is near to many, and which a draw would miss.
"""

from functools import cached_property

import numpy as np

from visitprofiles.arrays import Bools, Floats, Ints
from visitprofiles.clustering.search import BATCH, Search

_ROUNDING = 1e-5
_MEMORY = 0.9
"""What is left of an estimated gain after each later draw, as the medoids move on."""


def swap_medoids(
    search: Search, eligible: Bools, tries: int, inertia: float, rng: np.random.Generator
) -> None:
    """Try about `tries` objects as medoids, and keep each swap that gains `inertia` or more."""
    bar = 1 - max(inertia, _ROUNDING)
    gains, untried = np.zeros(len(eligible), np.float32), eligible.copy()
    vacancies = _Vacancies(search)
    for batch in range(-(-tries // BATCH)):
        is_draw = batch < 2 or batch % 2 == 0
        if is_draw:
            candidates = search.draw(rng)
        else:
            candidates = _best_of_each_cluster(gains * untried, vacancies.nearest)
            untried[candidates] = False
        if not len(candidates):
            continue
        affinities = search.measure(candidates)
        if is_draw:
            gains = _MEMORY * gains + _witnessed_gains(search, candidates, affinities)
        if _try_batch(search, vacancies, candidates, affinities, bar):
            vacancies = _Vacancies(search)


class _Vacancies:
    """What it means to lose each medoid. It holds until the medoids change."""

    def __init__(self, search: Search) -> None:
        self._search = search

    @cached_property
    def others(self) -> Floats:
        return self._search.affinity.without_each(self._search.affinities)

    @cached_property
    def cheapest(self) -> int:
        return int(self._search.cost(self.others.copy()).argmin())

    @cached_property
    def nearest(self) -> Ints:
        """The medoid that each object would miss most."""
        nearest: Ints = self._search.affinities.argmax(axis=0)
        return nearest


def _witnessed_gains(search: Search, witnesses: Ints, affinities: Floats) -> Floats:
    """Return, for each object as a new medoid, the summed relief of the witnesses, each 0 to 1."""
    affinity, pooled = search.affinity, search.pooled[witnesses, None]
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        left = affinity.pool(1, affinities / pooled)
    gains: Floats = len(witnesses) - np.fmin(affinity.harmonic(left), 1).sum(axis=0)
    return gains


def _best_of_each_cluster(gains: Floats, clusters: Ints) -> Ints:
    best = np.zeros(clusters.max() + 1, gains.dtype)
    np.maximum.at(best, clusters, gains)
    tied = np.flatnonzero((gains == best[clusters]) & (gains > 0))
    leaders = tied[np.unique(clusters[tied], return_index=True)[1]]
    return leaders[np.argsort(-gains[leaders], kind="stable")[:BATCH]]


def _try_batch(
    search: Search, vacancies: _Vacancies, candidates: Ints, affinities: Floats, bar: float
) -> bool:
    """Try each candidate in place of its nearest medoid, and of the one that is missed least."""
    nearest = search.affinities[:, candidates].argmax(axis=0)
    slots = np.stack([nearest, np.full_like(nearest, vacancies.cheapest)])
    pooled = vacancies.others[slots]
    costs = search.cost(search.affinity.pool(pooled, affinities, out=pooled)).ravel()
    hopeful = np.count_nonzero(costs < search.cost(search.pooled.copy()) * bar)
    changed = False
    for pair in np.argsort(costs, kind="stable")[:hopeful]:
        chosen = pair % len(candidates)
        if candidates[chosen] not in search.medoids:
            changed |= search.replace(slots.flat[pair], candidates[chosen], affinities[chosen], bar)
    return changed
