"""Hit rates and training examples from held-out views."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from visitprofiles.arrays import Bools, Floats, Ints, offsets_of
from visitprofiles.catalogue import Listing
from visitprofiles.profiles import ProfileModel
from visitprofiles.recommend import tuning
from visitprofiles.recommend.serving.blending import EXAMPLE_SIZE
from visitprofiles.recommend.serving.recommender import Recommender
from visitprofiles.recommend.training.weighted_sessions import Steps, WeightedSessions
from visitprofiles.recommend.url_rules import matches_rules
from visitprofiles.sessions import Sessions
from visitprofiles.settings import RecommendSettings, Settings

HITS_AT = 5
_BATCH_VIEWS = 250_000
"""Each step repeats its session so far, so long sessions would otherwise take a lot of memory."""


@dataclass(frozen=True)
class Replay:
    """The views after which a session went on to a new page that the patterns allow."""

    sessions: Sessions
    views: Ints
    targets: Ints
    """The position of that page's view."""

    @classmethod
    def of(
        cls, sessions: Sessions, settings: RecommendSettings, listing: Listing | None = None
    ) -> Self:
        sessions = sessions.without_unused_urls()
        targets = Steps.of(sessions).targets
        allowed = matches_rules(sessions.urls, settings, listing)[sessions.pages[targets]]
        views = np.flatnonzero((targets >= 0) & allowed)
        return cls(sessions, views, targets[views])

    def __len__(self) -> int:
        return len(self.views)

    def batches(
        self, name: Callable[[str], str] = str
    ) -> Iterator[tuple[list[list[str]], list[str]]]:
        """Yield the pages so far at some of the steps, and the next new page of each.

        The pages so far are under their `name`, and left out where that is empty.
        """
        sizes = self.views + 1 - self.starts
        bounds = np.flatnonzero(np.diff(np.cumsum(sizes) // _BATCH_VIEWS)) + 1
        for steps in np.split(np.arange(len(self)), bounds):
            chosen, owners = np.unique(self.owners[steps], return_inverse=True)
            part = self.sessions.take(chosen).without_unused_urls()
            urls = np.array(part.urls.to_list(), object)
            names = np.array([*map(name, urls)], object)
            is_named, starts = (names != "")[part.pages], part.offsets[owners]
            pages, places = names[part.pages[is_named]].tolist(), offsets_of(is_named)
            spans = map(slice, places[starts].tolist(), places[starts + sizes[steps]].tolist())
            targets = part.pages[starts + self.targets[steps] - self.starts[steps]]
            yield [pages[span] for span in spans], urls[targets].tolist()

    @cached_property
    def owners(self) -> Ints:
        return self.sessions.owners[self.views]

    @cached_property
    def starts(self) -> Ints:
        """The position of the first view of each step's session."""
        return self.sessions.offsets[self.owners]

    def take(self, chosen: Ints | slice) -> Self:
        return type(self)(self.sessions, self.views[chosen], self.targets[chosen])


def sample(items: Ints, size: int, rng: np.random.Generator) -> Ints:
    """Return at most `size` of the items, still in order."""
    return items if len(items) <= size else np.sort(rng.choice(items, size, replace=False))


@dataclass(frozen=True)
class ScoredSteps:
    """What a recommender gave at held-out steps. Each field has an item for each step."""

    examples: Floats
    weights: Floats
    hits: Bools


def score_held_out(
    recommender: Recommender,
    profiles: ProfileModel,
    weighted: WeightedSessions,
    after_ms: int,
    max_steps: int,
    settings: Settings,
) -> ScoredSteps:
    """Ask `recommender` at a sample of the steps to pages viewed after `after_ms`."""
    rng = np.random.default_rng(settings.seed)
    chosen = sample(np.flatnonzero(weighted.sessions.lengths > 1), max_steps, rng)
    replay = Replay.of(weighted.sessions.take(chosen), settings, recommender.listing)
    sizes = np.bincount(replay.owners, minlength=len(chosen))
    weights = (
        weighted.weights[chosen]
        * tuning.STEPS_PER_SESSION
        / np.maximum(sizes, tuning.STEPS_PER_SESSION)
    )
    steps = sample(
        np.flatnonzero(replay.sessions.times_ms[replay.targets] > after_ms), max_steps, rng
    )
    scored = (
        recommender.score_steps(sessions, profiles.memberships_of_each(sessions), targets, HITS_AT)
        for sessions, targets in replay.take(steps).batches(recommender.index.name)
    )
    hits, examples = map(np.concatenate, zip(*scored, strict=True))
    return ScoredSteps(examples, weights[replay.owners[steps]].astype(np.float32), hits)


@dataclass(frozen=True)
class HoldoutScores:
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
        return (
            self.live_hits / self.live_steps if self.live_steps >= tuning.MIN_LIVE_STEPS else None
        )

    def with_examples(self, scored: ScoredSteps) -> Self:
        return replace(
            self,
            examples=np.concatenate([self.examples, scored.examples])[-tuning.MAX_EXAMPLES :],
            weights=np.concatenate([self.weights, scored.weights])[-tuning.MAX_EXAMPLES :],
        )

    def with_score(self, scored: ScoredSteps) -> Self:
        steps = float(scored.weights.sum())
        kept = min(1.0, max(0.0, tuning.LIVE_STEPS - steps) / max(self.live_steps, 1))
        hits = self.live_hits * kept + float(scored.weights[scored.hits].sum())
        return replace(self, live_hits=hits, live_steps=self.live_steps * kept + steps)
