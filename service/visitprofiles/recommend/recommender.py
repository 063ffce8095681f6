"""A session so far to ranked pages."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from visitprofiles.arrays import Bools, Floats
from visitprofiles.profiles import Profile
from visitprofiles.recommend.blending import MAX_LIMIT, Workspace, blend
from visitprofiles.recommend.index import PageIndex
from visitprofiles.recommend.pages import NO_PAGE, Pages
from visitprofiles.recommend.reasons import Recommendation, explain
from visitprofiles.recommend.rows import Rows
from visitprofiles.recommend.signals import Reason

_workspace = Workspace()


@dataclass(frozen=True)
class Recommender:
    """A session is its pages, oldest view first. Its memberships are of `profiles`."""

    pages: Pages
    showable: Bools
    sections: dict[str, int]
    profiles: Sequence[Profile]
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
        """Return the likeliest next pages that the session has not seen."""
        latest, best = self._blend(session, memberships, limit, prefix, host, NO_PAGE)
        urls, public = self.index.urls, self.index.public
        results: list[Recommendation] = []
        reasons: dict[int, tuple[Reason, str | None, str]] = {}
        for page, score, origin in best:
            if origin not in reasons:
                reasons[origin] = explain(origin, latest, public, self.profiles)
            reason, because, words = reasons[origin]
            results.append(
                {
                    "url": urls[page],
                    "score": score,
                    "reason": reason,
                    "because": because,
                    "explanation": words,
                }
            )
        return results

    def rehearse(
        self, session: Sequence[str], memberships: Floats, target: str, limit: int
    ) -> tuple[bool, Floats]:
        """Return whether `target` is recommended, and the example that weights are fitted on."""
        number = self.index.number(target)
        _, best = self._blend(session, memberships, limit, "", "", number)
        return any(page == number for page, _, _ in best), _workspace.example.astype(np.float32)

    def _blend(
        self,
        session: Sequence[str],
        memberships: Floats,
        limit: int,
        prefix: str,
        host: str,
        target: int,
    ) -> tuple[list[str], Iterable[tuple[int, float, int]]]:
        """Return the session's distinct pages, latest first, and each page, score and origin."""
        index, latest = self.index, list(dict.fromkeys(reversed(session)))
        query = [NO_PAGE, 0, 0, target, min(limit, MAX_LIMIT), *map(index.number, latest)]
        if latest:
            last = latest[0]
            query[:3] = (
                index.section(last),
                int(last not in index.public),
                int(session.count(last) > 1),
            )
        arrays: tuple[Any, ...] = (
            *index.narrowed(prefix, index.host_for(session, host)),
            *self.rows,
            *_workspace.arrays,
        )
        count = blend(np.array(query, np.int64), memberships, self.coefficients, *arrays)
        pages, scores, origins = arrays[-1][:, :count].tolist()
        return latest, zip(map(int, pages), scores, map(int, origins), strict=True)
