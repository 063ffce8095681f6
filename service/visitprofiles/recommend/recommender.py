"""A session so far to ranked pages."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from visitprofiles.arrays import Bools, Floats
from visitprofiles.recommend.blending import (
    FILLER,
    MAX_LIMIT,
    MAX_PROFILES,
    N_READS,
    Workspace,
    blend,
)
from visitprofiles.recommend.index import PageIndex
from visitprofiles.recommend.pages import NO_PAGE, Pages
from visitprofiles.recommend.rows import Rows
from visitprofiles.recommend.signals import NONE, SIGNALS, Reason

_ORIGINS: list[tuple[Reason, int]] = [
    *((signal.reason, place) for signal in SIGNALS for place, _ in signal.places),
    *((SIGNALS[-1].reason, NONE) for _ in range(MAX_PROFILES)),
    ("popular", NONE),
]
_workspace = Workspace()


class Recommendation(NamedTuple):
    url: str
    score: float
    reason: Reason
    page: str | None
    """The page of the session that led to it, unless that page is rare."""
    profile: int | None
    """The position of the profile that led to it."""


@dataclass(frozen=True)
class Recommender:
    pages: Pages
    showable: Bools
    sections: dict[str, int]
    rows: Rows
    coefficients: Floats

    @cached_property
    def index(self) -> PageIndex:
        return PageIndex(self.pages, self.showable, self.sections)

    def recommend(
        self,
        session: Sequence[str],
        memberships: Floats,
        limit: int,
        prefix: str = "",
        host: str = "",
    ) -> list[Recommendation]:
        """Return the likeliest next pages that `session`, oldest view first, has not seen."""
        latest = list(dict.fromkeys(reversed(session)))
        urls, public = self.index.urls, self.index.public
        results = []
        for page, score, origin in self._blend(
            session, latest, memberships, limit, prefix, host, NO_PAGE
        ):
            reason, place = _ORIGINS[int(origin)]
            because = latest[place] if place != NONE and latest[place] in public else None
            profile = int(origin) - N_READS if N_READS <= origin < FILLER else None
            results.append(Recommendation(urls[int(page)] or "", score, reason, because, profile))
        return results

    def rehearse(
        self, session: Sequence[str], memberships: Floats, target: str, limit: int
    ) -> tuple[bool, Floats]:
        """Return whether `target` is recommended, and the example that weights are fitted on."""
        number, latest = self.index.number(target), list(dict.fromkeys(reversed(session)))
        best = self._blend(session, latest, memberships, limit, "", "", number)
        return any(page == number for page, _, _ in best), _workspace.example.astype(np.float32)

    def _blend(
        self,
        session: Sequence[str],
        latest: list[str],
        memberships: Floats,
        limit: int,
        prefix: str,
        host: str,
        target: int,
    ) -> list[list[float]]:
        index, arrays = self.index, _workspace.arrays
        if session:
            last = latest[0]
            about_last = index.section(last), last not in index.public, session.count(last) > 1
        else:
            about_last = NO_PAGE, False, False
        query = np.array([*about_last, target, min(limit, MAX_LIMIT), *map(index.number, latest)])
        weights = memberships[:MAX_PROFILES].astype(np.float64)
        allowed, fillers = index.narrowed(prefix, index.host_for(session, host))
        tables: tuple[Any, ...] = (self.coefficients, allowed, fillers, *self.rows, *arrays)
        count = blend(query, weights, *tables)
        best: list[list[float]] = arrays[-1][:count].tolist()
        return best
