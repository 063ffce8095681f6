"""How strongly profiles hold, and how strongly they would on sessions with no structure.

Pages decide both a session's profile and its categories, so the two always agree somewhat. The
yardstick is therefore the same sessions with their pages dealt out anew, and then reclustered.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import entr, stdtrit

from visitprofiles.arrays import Floats, Ints
from visitprofiles.profiles.grouping.runs import Run, run_algorithm
from visitprofiles.profiles.grouping.scene import Scene
from visitprofiles.profiles.message import Validity
from visitprofiles.profiles.pages.catalogue import Catalogue
from visitprofiles.profiles.pages.categories import Categories
from visitprofiles.profiles.pages.hierarchy import Hierarchy, choose_hierarchy
from visitprofiles.profiles.validity import MIN_EVIDENCE, verdict
from visitprofiles.sessions import PageSets, Sessions
from visitprofiles.settings import ProfileSettings

_MAX_EVIDENCE = 2000
_MAX_SESSIONS = 8000
_SHUFFLES = 8
_LEVEL = 0.01
_MARGIN = 0.02
"""What an effect must gain on the shuffles' mean, however little they vary."""
_MAX_AGE_MS = 3_600_000
_MAX_GROWTH = 1.25


@dataclass(frozen=True)
class Yardstick:
    threshold: float
    made_ms: int
    evidence: int
    conditions: str
    """What it was made under, in a form that is only compared."""

    def holds_for(self, evidence: int, conditions: str, now_ms: int) -> bool:
        return (
            conditions == self.conditions
            and now_ms - self.made_ms < _MAX_AGE_MS
            and 1 / _MAX_GROWTH < evidence / self.evidence < _MAX_GROWTH
        )


def judge(
    run: Run,
    yardstick: Yardstick | None,
    settings: ProfileSettings,
    now_ms: int,
    rng: np.random.Generator,
) -> tuple[Validity, Yardstick | None]:
    """Return the verdict on a run, and the yardstick used: the given one while it holds."""
    scene = run.scene
    rows = trial_sample(scene.sessions, scene.weights, rng)
    sample, names = scene.sessions.take(rows), scene.categories.names
    effect, evidence = effect_size(sample, run.labels[rows], scene.categories)
    if evidence < MIN_EVIDENCE or min(run.n_profiles, len(names)) < 2:
        return verdict(names, run.n_profiles, evidence, effect, None), yardstick
    chosen = settings.model_dump_json(include=set(ProfileSettings.model_fields))
    conditions = f"{run.algorithm} {scene.hierarchy.kind} {chosen}"
    if not (yardstick and yardstick.holds_for(evidence, conditions, now_ms)):
        threshold = _shuffled_threshold(sample, scene.hierarchy, run, settings, rng)
        yardstick = Yardstick(threshold, now_ms, evidence, conditions)
    return verdict(names, run.n_profiles, evidence, effect, yardstick.threshold), yardstick


def trial_sample(sessions: Sessions, weights: Floats, rng: np.random.Generator) -> Ints:
    """Return a capped sample of sessions, in which each has a chance in step with its weight."""
    evidence = weights[sessions.lengths > 1].sum()
    chance = min(1, _MAX_SESSIONS / weights.sum(), _MAX_EVIDENCE / max(evidence, 1))
    return np.flatnonzero(rng.random(len(sessions)) < chance * weights)


def effect_size(sessions: Sessions, labels: Ints, categories: Categories) -> tuple[float, int]:
    """Return Theil's U of a page's category given the profile, and the sessions that it rests on.

    That is the share of the doubt about the category that knowing the profile removes. Only
    sessions of two or more different pages count: one page says nothing of what goes together.
    """
    sets = PageSets.of(sessions)
    is_evidence = sets.sizes > 1
    counted = is_evidence[sets.owners]
    table = np.zeros((labels.max(initial=0) + 1, len(categories.names)))
    np.add.at(table, (labels[sets.owners[counted]], categories.of_page[sets.pages[counted]]), 1)
    table /= max(table.sum(), 1)
    doubt, labels_doubt = (entr(table.sum(axis=axis)).sum() for axis in (0, 1))
    removed = doubt + labels_doubt - entr(table).sum()
    return float(removed / doubt) if doubt > 1e-9 else 0.0, int(is_evidence.sum())


def _shuffled_threshold(
    sessions: Sessions,
    hierarchy: Hierarchy,
    run: Run,
    settings: ProfileSettings,
    rng: np.random.Generator,
) -> float:
    """Return the prediction bound that the effect of shuffled `sessions` passes once in 100."""
    sessions = sessions.without_unused_urls()
    catalogue, ones = Catalogue.of(sessions, 1), np.ones(len(sessions))
    effects = []
    for _ in range(_SHUFFLES):
        shuffled = shuffle_pages(sessions, rng)
        if hierarchy.kind == "learned":  # Learning finds groups in anything, so it is on trial too.
            hierarchy = choose_hierarchy(shuffled, catalogue, ones, None, "learned", rng)
        scene = Scene.of(shuffled, catalogue, hierarchy, ones, ones, [], settings)
        labels = run_algorithm(run.algorithm, scene, None, settings, rng, imitating=run).labels
        effects.append(effect_size(shuffled, labels, scene.categories)[0])
    spread = np.std(effects, ddof=1) * np.sqrt(1 + 1 / _SHUFFLES)
    return float(np.mean(effects) + max(stdtrit(_SHUFFLES - 1, 1 - _LEVEL) * spread, _MARGIN))


def shuffle_pages(sessions: Sessions, rng: np.random.Generator) -> Sessions:
    """Deal the views out anew, keeping each session's length and each page's popularity."""
    return replace(sessions, pages=rng.permutation(sessions.pages))
