"""What recommenders made of views that they had not counted."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from visitprofiles.arrays import Bools, Floats
from visitprofiles.profiles import ProfileModel
from visitprofiles.recommend.blending import EXAMPLE_SIZE
from visitprofiles.recommend.recommender import Recommender
from visitprofiles.recommend.replay import Replay, sample
from visitprofiles.recommend.voters import Voters
from visitprofiles.settings import Settings

MAX_EXAMPLES = 6000
HITS_AT = 5
_STEPS_PER_SESSION = 30
_LIVE_STEPS = 2000
_LEAST_LIVE_STEPS = 10


@dataclass(frozen=True)
class Rehearsal:
    """Each field has an item for each step."""

    examples: Floats
    weights: Floats
    hits: Bools


def rehearse(
    recommender: Recommender,
    profiles: ProfileModel,
    voters: Voters,
    after_ms: int,
    max_steps: int,
    settings: Settings,
) -> Rehearsal:
    """Ask `recommender` at a sample of the steps to pages viewed after `after_ms`."""
    rng = np.random.default_rng(settings.seed)
    chosen = sample(np.flatnonzero(voters.sessions.lengths > 1), max_steps, rng)
    replay = Replay.of(voters.sessions.take(chosen), settings)
    sizes = np.bincount(replay.owners, minlength=len(chosen))
    weights = voters.weights[chosen] * _STEPS_PER_SESSION / np.maximum(sizes, _STEPS_PER_SESSION)
    steps = sample(
        np.flatnonzero(replay.sessions.times_ms[replay.targets] > after_ms), max_steps, rng
    )
    examples, hits = np.zeros((len(steps), EXAMPLE_SIZE), np.float32), np.zeros(len(steps), bool)
    for step, (pages, target) in enumerate(replay.take(steps)):
        memberships = profiles.memberships(pages)
        hits[step], examples[step] = recommender.rehearse(pages, memberships, target, HITS_AT)
    return Rehearsal(examples, weights[replay.owners[steps]].astype(np.float32), hits)


@dataclass(frozen=True)
class Experience:
    """The latest examples to fit weights on, and the score of models on the views after them."""

    examples: Floats
    weights: Floats
    live_hits: float = 0
    live_steps: float = 0

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros((0, EXAMPLE_SIZE), np.float32), np.zeros(0, np.float32))

    @property
    def live_hit_rate(self) -> float | None:
        return self.live_hits / self.live_steps if self.live_steps >= _LEAST_LIVE_STEPS else None

    def with_examples(self, rehearsal: Rehearsal) -> Self:
        return replace(
            self,
            examples=np.concatenate([self.examples, rehearsal.examples])[-MAX_EXAMPLES:],
            weights=np.concatenate([self.weights, rehearsal.weights])[-MAX_EXAMPLES:],
        )

    def with_score(self, rehearsal: Rehearsal) -> Self:
        steps = float(rehearsal.weights.sum())
        kept = min(1.0, max(0.0, _LIVE_STEPS - steps) / max(self.live_steps, 1))
        hits = self.live_hits * kept + float(rehearsal.weights[rehearsal.hits].sum())
        return replace(self, live_hits=hits, live_steps=self.live_steps * kept + steps)
