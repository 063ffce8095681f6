"""Shares and rates within groups of sessions: what may be published, and how sure it is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from visitprofiles.arrays import Bools, Floats, Ints, sum_by
from visitprofiles.sessions.hash_join import positions_in

Z_95 = 1.96
"""The half-width of a 95% interval, in standard errors."""


def wilson_intervals(rates: Floats, sizes: Floats) -> Floats:
    """Return `[sample, (rate, low, high)]`."""
    centre = (rates * sizes + Z_95**2 / 2) / (sizes + Z_95**2)
    reach = Z_95 * np.sqrt(np.abs(rates * (1 - rates)) * sizes + Z_95**2 / 4) / (sizes + Z_95**2)
    return np.column_stack([rates, centre - reach, centre + reach]).clip(0, 1)


@dataclass(frozen=True)
class Groups:
    """Sessions with `labels` below `count`. Results have a row for each label, and one for all."""

    labels: Ints
    count: int
    visitors: Ints
    """Numbered from 0."""
    weights: Floats

    def shares(self, classes: Ints, n_classes: int, min_visitors: int) -> Floats:
        """Return `[group, class]`, with 0 for class 0 and where a class has too few visitors.

        If any has, all counts are rounded to multiples of `min_visitors`. So no subtraction, within
        a group or between groups, gives a count that was withheld.
        """
        cells = self.labels * n_classes + classes
        counts = sum_by(cells, self.weights, self.count * n_classes).reshape(-1, n_classes)
        sizes = np.bincount(cells, minlength=counts.size).reshape(counts.shape)
        is_few = np.vstack(
            [
                self._has_few(cells, sizes.ravel(), min_visitors).reshape(counts.shape),
                self._has_few(classes, sizes.sum(axis=0), min_visitors),
            ]
        )
        counts = np.vstack([counts, counts.sum(axis=0)])
        if (is_few & (counts > 0)).any():
            is_few[:, 0] = True
            rest = (counts * is_few).sum(axis=1)
            counts *= ~is_few
            counts[:, 0] = rest
            counts = np.round(counts / min_visitors)
        shares: Floats = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
        shares[:, 0] = 0
        return shares

    def rates(self, marked: Bools) -> Floats:
        """Return `[group, (rate, low, high)]`, by Wilson's interval at the effective sample size.

        Visitors are what is independent, and what is sampled. So the size is that of a simple
        sample with the variance between visitors (Kish's design effect), and at most the sessions'.
        """
        hits = self.weights * marked
        return np.vstack([clusters.rates(hits) for clusters in self._clusters])

    @cached_property
    def _clusters(self) -> tuple["_Clusters", "_Clusters"]:
        """Those within the groups, and those of all sessions."""
        keys = self.labels.astype(np.int64) << 32 | self.visitors
        firsts, size = positions_in(keys, keys), len(keys)
        of_visitor = sum_by(self.visitors, self.weights)
        return (
            _Clusters(firsts, sum_by(firsts, self.weights, size), self.labels, self.count),
            _Clusters(self.visitors, of_visitor, np.zeros(len(of_visitor), np.intp), 1),
        )

    @cached_property
    def _most_sessions(self) -> int:
        return int(np.bincount(self.visitors).max(initial=0))

    def _has_few(self, cells: Ints, sizes: Ints, min_visitors: int) -> Bools:
        """Visitors are counted only in cells whose `sizes`, in sessions, leave a doubt."""
        has_few: Bools = sizes < min_visitors * self._most_sessions
        if (has_few & (sizes >= min_visitors)).any():
            rows = np.flatnonzero(has_few[cells])
            pairs = np.unique(cells[rows].astype(np.int64) << 32 | self.visitors[rows])
            return has_few & (np.bincount(pairs >> 32, minlength=len(sizes)) < min_visitors)
        return has_few


@dataclass(frozen=True)
class _Clusters:
    """A cluster is a visitor's sessions in one group. It may be empty."""

    of_session: Ints
    sizes: Floats
    """Each one's weight."""
    labels: Ints
    count: int

    def rates(self, hits: Floats) -> Floats:
        """`hits` are the weights of the sessions that count, and 0 for the others."""
        rows = np.flatnonzero(hits > 0)
        clusters, positions = np.unique(self.of_session[rows], return_inverse=True)
        hits, labels = sum_by(positions, hits[rows]), self.labels[clusters]
        weight, squares = self._totals
        total, own, cross = (
            sum_by(labels, hits * by, self.count) for by in (1, hits, self.sizes[clusters])
        )
        rate = total / weight
        # The sum of (hits - rate * size) ** 2, expanded so that only clusters with hits are read.
        variance = np.maximum(own - 2 * rate * cross + rate**2 * squares, 1e-12) / weight**2
        # With no spread to measure, each visitor's sessions are taken to be all alike.
        least = weight**2 / squares
        size = np.clip(rate * (1 - rate) / variance, np.minimum(least, weight), weight)
        size = np.where((rate > 0) & (rate < 1 - 1e-9), size, least)
        return wilson_intervals(rate, size)

    @cached_property
    def _totals(self) -> tuple[Floats, Floats]:
        """Each group's sum of sizes, and of their squares."""
        weight, squares = (
            sum_by(self.labels, it, self.count) for it in (self.sizes, self.sizes**2)
        )
        return np.maximum(weight, 1e-12), np.maximum(squares, 1e-12)
