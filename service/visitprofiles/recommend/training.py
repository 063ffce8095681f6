"""A window and the previous model to the next model."""

from dataclasses import replace

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.profiles import ProfileModel, fit_profiles
from visitprofiles.recommend.building import build_recommender, trending_votes
from visitprofiles.recommend.experience import MAX_EXAMPLES, Experience, Rehearsal, rehearse
from visitprofiles.recommend.memory import NEVER_MS, Memory, Tally
from visitprofiles.recommend.model import Model
from visitprofiles.recommend.recommender import Recommender
from visitprofiles.recommend.steps import client_weights
from visitprofiles.recommend.weights import fit_coefficients
from visitprofiles.sessions import Window
from visitprofiles.settings import Settings

_HELD_OUT = 0.2
_LIVE_STEPS_A_MODEL = 500
_MAX_FRESH_VIEWS = 500_000


def train(window: Window, previous: Model | None, settings: Settings, *, now_ms: int) -> Model:
    """Return the next model. The same arguments give the same model."""
    profiles = fit_profiles(
        window, previous.profiles if previous else None, settings, now_ms=now_ms
    )
    return train_on_profiles(window, profiles, previous, settings)


def train_on_profiles(
    window: Window, profiles: ProfileModel, previous: Model | None, settings: Settings
) -> Model:
    weights = client_weights(window.sessions)
    memory = Memory.empty()
    if previous and settings.half_life_windows and previous.memory.fits(window):
        memory = previous.memory
    tally, numbers = memory.tally.with_pages_of(window.sessions)
    memory = replace(memory, tally=tally)
    trainer = _Trainer(window, profiles, weights, numbers, settings)

    experience = trainer.experience(memory, previous)
    memory = memory.advanced(window, weights, numbers, settings)
    recommender = trainer.recommender(memory, len(window.sessions))
    if previous and experience.examples is previous.experience.examples:
        coefficients = previous.recommender.coefficients
    else:
        coefficients = fit_coefficients(experience.examples, experience.weights)

    pages = replace(recommender.pages, sessions=memory.tally.pages.sessions)
    return Model(
        profiles,
        replace(recommender, coefficients=coefficients),
        replace(memory, tally=Tally(pages, memory.tally.counts)),
        experience,
        window.end_ms or NEVER_MS,
    )


class _Trainer:
    def __init__(
        self,
        window: Window,
        profiles: ProfileModel,
        weights: Floats,
        numbers: Ints,
        settings: Settings,
    ) -> None:
        self.sessions, self.gone = window.sessions, window.gone
        self.profiles, self.weights, self.numbers, self.settings = (
            profiles,
            weights,
            numbers,
            settings,
        )

    def recommender(self, memory: Memory, stop: int) -> Recommender:
        """Build on the memory, and on the sessions before `stop` that it does not hold yet."""
        fresh = np.flatnonzero(self.sessions.ends_ms[:stop] > memory.until_ms)
        tally = memory.tally.plus(
            self.sessions, fresh, self.weights, self.numbers, _MAX_FRESH_VIEWS
        )
        trending = trending_votes(self.sessions, stop, self.weights, self.numbers)
        profiles = self.profiles.message.profiles
        return build_recommender(tally, trending, profiles, self.gone, self.settings)

    def experience(self, memory: Memory, previous: Model | None) -> Experience:
        """Score the previous model on the views after it, which are then examples too.

        When there is none, or it knew too little of the site to stand for the next one, the
        examples come from holding the latest sessions out of the counts.
        """
        if previous is None:
            return Experience.empty().with_examples(self._hold_out(memory, NEVER_MS))
        later = np.flatnonzero(self.sessions.ends_ms > previous.end_ms)
        if not len(later):
            return previous.experience
        live = rehearse(
            previous.recommender,
            previous.profiles,
            self.sessions,
            later,
            self.weights,
            previous.end_ms,
            _LIVE_STEPS_A_MODEL,
            self.settings,
        )
        experience = previous.experience.with_score(live)
        is_outgrown = self.sessions.lengths[later].sum() > previous.recommender.pages.sessions.sum()
        return experience.with_examples(
            self._hold_out(memory, previous.end_ms) if is_outgrown else live
        )

    def _hold_out(self, memory: Memory, after_ms: int) -> Rehearsal:
        size = len(self.sessions)
        stop = size - min(round(size * _HELD_OUT), 3 * MAX_EXAMPLES)
        return rehearse(
            self.recommender(memory, stop),
            self.profiles,
            self.sessions,
            np.arange(stop, size),
            self.weights,
            after_ms,
            MAX_EXAMPLES,
            self.settings,
        )
