"""Replays sessions view by view, for fitting and for scoring."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from visitprofiles.arrays import Ints
from visitprofiles.recommend.patterns import matches_rules
from visitprofiles.recommend.steps import Steps
from visitprofiles.sessions import Sessions
from visitprofiles.settings import RecommendSettings


@dataclass(frozen=True)
class Replay:
    """The views after which a session went on to a new page that the patterns allow."""

    sessions: Sessions
    views: Ints
    targets: Ints
    """The position of that page's view."""

    @classmethod
    def of(cls, sessions: Sessions, settings: RecommendSettings) -> Self:
        sessions = sessions.without_unused_urls()
        targets = Steps.of(sessions).targets
        allowed = matches_rules(sessions.urls, settings)[sessions.pages[targets]]
        views = np.flatnonzero((targets >= 0) & allowed)
        return cls(sessions, views, targets[views])

    def __len__(self) -> int:
        return len(self.views)

    def __iter__(self) -> Iterator[tuple[list[str], str]]:
        """Yield the pages so far, and the next new one."""
        urls, pages = self.sessions.urls.to_list(), self.sessions.pages
        starts = self.sessions.offsets[self.owners]
        for start, view, target in zip(starts, self.views, self.targets, strict=True):
            yield [urls[page] for page in pages[start : view + 1].tolist()], urls[pages[target]]

    @property
    def owners(self) -> Ints:
        return self.sessions.owners[self.views]

    def take(self, chosen: Ints) -> Self:
        return type(self)(self.sessions, self.views[chosen], self.targets[chosen])


def sample(items: Ints, size: int, rng: np.random.Generator) -> Ints:
    """Return at most `size` of the items, still in order."""
    return items if len(items) <= size else np.sort(rng.choice(items, size, replace=False))
