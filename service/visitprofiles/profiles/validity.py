"""Whether the profiles differ: the chi-square test of Pallis et al. (2004), and the verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.markov import chi_square_test, contingency_table, transition_counts
from visitprofiles.profiles.message import Validity
from visitprofiles.profiles.pages.categories import Categories
from visitprofiles.sessions import Sessions

MIN_EVIDENCE = 100
"""The fewest sessions of two or more pages that a verdict needs."""

_PAIR_LEVEL = 0.01
_PAIR_DISTANCE = 0.1
"""Equilibria this close, in total variation, are alike however many sessions they have."""


@dataclass(frozen=True)
class Chains:
    """A Markov chain over the categories for each profile."""

    counts: Floats
    """`[profile, from, to]`, where the last state is being away from the site."""
    table: Floats
    """`[profile, category]`: the equilibrium times the number of sessions."""

    @classmethod
    def of(
        cls,
        sessions: Sessions,
        labels: Ints,
        weights: Floats,
        n_profiles: int,
        categories: Categories,
    ) -> Self:
        states, size = categories.of_page[sessions.pages], len(categories.names)
        counts = transition_counts(states, sessions.offsets, labels, n_profiles + 1, size, weights)
        return cls(counts[:-1], contingency_table(counts[:-1]))

    @property
    def equilibria(self) -> Floats:
        shares: Floats = self.table / self.table.sum(axis=1, keepdims=True)
        return shares

    @property
    def transitions(self) -> Floats:
        """Each row falls short of 1 by the chance of leaving the site."""
        steps = self.counts[:, :-1]
        chances: Floats = steps[..., :-1] / np.maximum(steps.sum(axis=2, keepdims=True), 1e-9)
        return chances

    @property
    def testable(self) -> bool:
        return bool(min(self.table.shape) > 1)

    def figures(self) -> dict[str, float]:
        """Return the test's figures, by their names in the message."""
        if not self.testable:
            return {}
        test = chi_square_test(self.table)
        return {
            "chi_square": test.statistic,
            "degrees_of_freedom": test.degrees_of_freedom,
            "p_value": test.p_value,
            "critical_value": test.critical_value,
            "cramers_v": test.cramers_v,
        }

    def residuals(self) -> Floats:
        return chi_square_test(self.table).residuals if self.testable else self.table * 0

    def indistinct_pairs(self, ids: Sequence[int]) -> list[tuple[int, int]]:
        shares = self.equilibria
        return [
            (ids[first], ids[second])
            for first, second in combinations(range(len(ids)), 2)
            if np.abs(shares[first] - shares[second]).sum() / 2 < _PAIR_DISTANCE
            or chi_square_test(self.table[[first, second]]).p_value > _PAIR_LEVEL
        ]


def verdict(
    names: list[str], n_profiles: int, evidence: int, effect: float, threshold: float | None
) -> Validity:
    """Return the verdict and its reason. `threshold` is None where there was nothing to try."""

    def say(valid: bool | None, explanation: str) -> Validity:
        return Validity(
            valid=valid,
            verdict="unknown" if valid is None else "valid" if valid else "invalid",
            explanation=explanation,
            categories=names,
            effect_size=None if threshold is None else effect,
            effect_threshold=threshold,
        )

    if evidence < MIN_EVIDENCE:
        needs = f"a verdict needs {MIN_EVIDENCE} sessions of two or more pages"
        return say(None, f"Too little data: {needs}, and there are {evidence}.")
    if len(names) < 2:
        return say(None, "All pages are in one category, so there is nothing to compare them on.")
    if n_profiles < 2 or threshold is None:
        return say(False, "The sessions do not fall into two or more profiles.")
    figures = (
        f"Knowing a session's profile removes {effect:.0%} of the doubt about which kinds of page "
        f"it views. With pages shuffled among the sessions, up to {threshold:.0%} would go."
    )
    if effect > threshold:
        return say(True, f"The profiles are real. {figures}")
    return say(False, f"The profiles may be chance. {figures}")
