"""Whether the profiles are real: the chi-square test of Pallis et al. (2004), and a held-out test.

Pages decide both a session's profile and its categories, so the two always agree somewhat, and the
chi-square test passes anything. The verdict therefore rests on sessions that a fit has not seen:
whether the first half of each falls in the same profile as the second, more often than by chance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from visitprofiles.arrays import Bools, Floats, Ints, offsets_of
from visitprofiles.markov import chi_square_test, contingency_table, transition_counts
from visitprofiles.profiles import tuning
from visitprofiles.profiles.grouping.algorithms import Clustering, run_algorithm
from visitprofiles.profiles.grouping.inputs import FitInputs
from visitprofiles.profiles.grouping.sketch import conditions_of
from visitprofiles.profiles.message import Validity
from visitprofiles.profiles.pages.hierarchy import choose_hierarchy
from visitprofiles.profiles.pages.window_pages import WindowPages
from visitprofiles.sessions import Sessions
from visitprofiles.settings import ProfileSettings


@dataclass(frozen=True)
class ProfileChains:
    """A Markov chain over the categories for each profile."""

    counts: Floats
    """`[profile, from, to]`, where the last state is being away from the site."""
    table: Floats
    """`[profile, category]`: the equilibrium times the number of sessions."""

    @classmethod
    def of(cls, inputs: FitInputs, labels: Ints, n_profiles: int) -> Self:
        sessions, weights, categories = inputs.sessions, inputs.weights, inputs.categories
        states = categories.of_page.astype(np.int32)[sessions.pages]
        size = len(categories.names)
        counts = transition_counts(states, sessions.offsets, labels, n_profiles + 1, size, weights)
        return cls(counts[:-1], contingency_table(counts[:-1]))

    @property
    def equilibria(self) -> Floats:
        shares: Floats = self.table / self.table.sum(axis=1, keepdims=True)
        return shares

    @property
    def view_shares(self) -> Floats:
        """The equilibria without smoothing, so 0 for a category that a profile never views."""
        views = self.counts[:, :-1].sum(axis=2)
        shares: Floats = views / views.sum(axis=1, keepdims=True)
        return shares

    @property
    def transitions(self) -> Floats:
        """A row with views falls short of 1 by the chance of leaving the site."""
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
            if np.abs(shares[first] - shares[second]).sum() / 2 < tuning.INDISTINCT_DISTANCE
            or chi_square_test(self.table[[first, second]]).p_value > tuning.SIGNIFICANCE
        ]


@dataclass(frozen=True)
class Agreement:
    """How often the two halves of a session are in one profile, as ratios to chance."""

    ratio: float
    threshold: float
    """What chance exceeds once in 100."""

    @classmethod
    def of(cls, first: Ints, second: Ints, sizes: Ints, rng: np.random.Generator) -> Self | None:
        """Run the permutation test, on each half's profile or -1. None if it can show nothing.

        Halves change partners only among sessions of about their size, since size alone makes
        some profiles likelier.
        """
        second = np.where(second < 0, -2, second)  # To be in no profile is not to stay in one.
        strata, by_chance = np.round(2 * np.log2(sizes)), np.zeros(tuning.PERMUTATIONS)
        for stratum in np.unique(strata):
            rows = strata == stratum
            permuted = rng.permuted(np.tile(second[rows], (tuning.PERMUTATIONS, 1)), axis=1)
            by_chance += (permuted == first[rows]).sum(axis=1)
        if not np.ptp(by_chance):
            return None
        bound = np.quantile(by_chance, 1 - tuning.SIGNIFICANCE, method="higher")
        expected = by_chance.mean()
        return cls(float((first == second).sum() / expected), float(bound / expected))

    @property
    def valid(self) -> bool | None:
        """False only where a ratio worth having would have shown."""
        if self.ratio > self.threshold:
            return True
        return False if self.ratio + (self.threshold - 1) < tuning.USEFUL_RATIO else None


@dataclass(frozen=True)
class HeldOutTest:
    """It costs a fit, so later models reuse it."""

    agreement: Agreement | None
    made_ms: int
    evidence: int
    """The window's sessions of two or more pages."""
    conditions: str
    """What it was made under, in a form that is only compared."""

    def holds_for(self, evidence: int, conditions: str, now_ms: int) -> bool:
        return (
            conditions == self.conditions
            and now_ms - self.made_ms < tuning.TEST_MAX_AGE_MS
            and 1 / tuning.TEST_MAX_GROWTH < evidence / self.evidence < tuning.TEST_MAX_GROWTH
        )


def verdict(
    names: list[str], n_profiles: int, evidence: int, agreement: Agreement | None
) -> Validity:
    """Return the verdict and its reason. `evidence` is the sessions of two or more pages."""

    def say(valid: bool | None, explanation: str) -> Validity:
        return Validity(
            valid=valid,
            verdict="unknown" if valid is None else "valid" if valid else "invalid",
            explanation=explanation,
            categories=names,
            effect_size=agreement.ratio if agreement else None,
            effect_threshold=agreement.threshold if agreement else None,
        )

    if evidence < tuning.MIN_EVIDENCE:
        needs = f"a verdict needs {tuning.MIN_EVIDENCE} sessions of two or more pages"
        hubs = "Pages that everyone passes through, such as the home page, do not count."
        return say(None, f"Too little data: {needs}, and there are {evidence}. {hubs}")
    if n_profiles < 2:
        return say(False, "The sessions do not fall into two or more profiles.")
    if agreement is None:
        return say(None, "Too few sessions have pages from two or more profiles to compare.")
    digits = 1 if agreement.ratio >= 1.5 else 2
    stay = (
        f"Visitors stay within their profile {agreement.ratio:.{digits}f} times as often as "
        "chance would give"
    )
    if agreement.valid:
        return say(True, f"The profiles are real. {stay}.")
    luck = f"luck alone can reach {agreement.threshold:.{digits}f}"
    if agreement.valid is None:
        return say(None, f"Too little data to tell. {stay}, but with so few sessions {luck}.")
    return say(False, f"The profiles are no better than chance. {stay}, and {luck}.")


def validate(
    algorithm: str,
    inputs: FitInputs,
    run: Clustering,
    previous: HeldOutTest | None,
    settings: ProfileSettings,
    now_ms: int,
    rng: np.random.Generator,
) -> tuple[Validity, HeldOutTest | None]:
    """Return the verdict on a run, and the test that it rests on: `previous` while that holds."""
    distinct, names = inputs.distinct, inputs.categories.names
    evidence = round(float((inputs.weights * distinct.has_two_pages).sum()))
    if evidence < tuning.MIN_EVIDENCE or run.n_profiles < 2:
        return verdict(names, run.n_profiles, evidence, None), None
    conditions = f"{algorithm} {inputs.hierarchy.kind} {run.n_profiles} {conditions_of(settings)}"
    test = previous
    if not (test and test.holds_for(evidence, conditions, now_ms)):
        halves = label_halves(algorithm, inputs, run, settings, rng)
        test = HeldOutTest(Agreement.of(*halves, rng), now_ms, evidence, conditions)
    return verdict(names, run.n_profiles, evidence, test.agreement), test


def label_halves(
    algorithm: str,
    inputs: FitInputs,
    run: Clustering,
    settings: ProfileSettings,
    rng: np.random.Generator,
) -> tuple[Ints, Ints, Ints]:
    """Fit profiles without half of the visitors, and label the halves of their sessions apart.

    Return the profile of each first half, of each second half, and the sessions' sizes.
    """
    # 1. Hold visitors out. Each gives one session, as theirs are not independent.
    sessions, visitors = inputs.sessions, inputs.sessions.visitor_numbers
    testable = np.flatnonzero(inputs.distinct.has_two_pages)
    testable = rng.permutation(testable)[: 4 * tuning.MAX_HELD_OUT_SESSIONS]
    tested = testable[np.sort(np.unique(visitors[testable], return_index=True)[1])]
    tested = tested[: min(len(tested) // 2, tuning.MAX_HELD_OUT_SESSIONS)]
    odds = inputs.weights * ~np.isin(visitors, visitors[tested], kind="table")
    fitted = np.flatnonzero(rng.random(len(odds)) * odds.sum() < odds * tuning.MAX_REFIT_SESSIONS)

    # 2. Fit on the others. The halves take part with no weight, only to be labelled.
    is_hub = inputs.window_pages.among(inputs.hierarchy.hubs)
    both = _with_halves(sessions.take(np.append(fitted, tested)), len(fitted), is_hub)
    both = both.without_unused_urls()
    window_pages, hierarchy = (
        WindowPages.of(both, 1, listing=inputs.window_pages.listing),
        inputs.hierarchy,
    )
    weights = (np.arange(len(both)) < len(fitted)).astype(np.float64)
    if hierarchy.kind == "learned":  # Learning finds groups in anything, so it is redone too.
        seen = both.take(weights > 0)
        hierarchy = choose_hierarchy(
            seen, window_pages, np.ones(len(seen)), None, "learned", rng, hierarchy.word_weight
        )
    refit = FitInputs.of(both, window_pages, hierarchy, weights, weights, [], settings)
    found = run_algorithm(algorithm, refit, None, settings, rng, refit_of=run)
    labels = np.where(found.labels < found.n_profiles, found.labels, -1)[len(fitted) :]
    return labels[::2], labels[1::2], both.lengths[len(fitted) :].reshape(-1, 2).sum(axis=1)


def _with_halves(sessions: Sessions, start: int, is_hub: Bools) -> Sessions:
    """Cut each session from `start` on in two: its distinct pages but hubs, in order of viewing."""
    first_view = sessions.offsets[start]
    pairs = sessions.owners.astype(np.int64) << 32 | sessions.pages
    views = first_view + np.sort(np.unique(pairs[first_view:], return_index=True)[1])
    views = views[~is_hub[sessions.pages[views]]]
    sizes = np.bincount(sessions.owners[views], minlength=len(sessions))
    views, cut = views[sizes[sessions.owners[views]] > 1], np.flatnonzero(sizes > 1)
    halves = np.column_stack([sizes[cut] // 2, sizes[cut] - sizes[cut] // 2]).ravel()
    return sessions.regroup(
        np.append(np.arange(first_view), views),
        offsets_of(np.append(sessions.lengths[:start], halves)),
        np.append(sessions.visitors[:start], sessions.visitors[cut].repeat(2)),
    )
