"""A window's sessions as objects to cluster."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from visitprofiles.arrays import Bools, Floats, Ints, sum_by
from visitprofiles.profiles.pages.catalogue import Catalogue
from visitprofiles.profiles.pages.hierarchy import Hierarchy
from visitprofiles.sessions import (
    PageSets,
    PageTree,
    SessionDissimilarity,
    Sessions,
    distinct_sessions,
    url_path,
)

Medoid: TypeAlias = list[str]
"""A medoid by its pages, so that it outlives the window that it came from."""


@dataclass(frozen=True)
class Space:
    """The distinct sessions, followed by the earlier medoids that it was asked to hold."""

    dissimilarity: SessionDissimilarity
    urls: list[str]
    of_session: Ints
    """Each session's object."""
    earlier: dict[tuple[str, ...], int]

    @classmethod
    def of(
        cls,
        sessions: Sessions,
        catalogue: Catalogue,
        hierarchy: Hierarchy,
        earlier: Iterable[Medoid],
        *,
        repeats: bool,
    ) -> Self:
        medoids = list(dict.fromkeys(map(tuple, earlier)))
        absent = sorted({url for medoid in medoids for url in medoid} - catalogue.numbers.keys())
        urls = catalogue.urls + absent
        numbers = catalogue.numbers | {
            url: len(catalogue.urls) + at for at, url in enumerate(absent)
        }
        paths = hierarchy.paths(catalogue) + [hierarchy.path(url, url_path(url)) for url in absent]

        is_hub = np.zeros(len(urls), bool)
        is_hub[[numbers[url] for url in hierarchy.hubs if url in numbers]] = True
        distinct = distinct_sessions(_without_hubs(sessions, is_hub), repeats=repeats)
        sets = distinct.sets + PageSets.from_lists(
            [[numbers[url] for url in hierarchy.telling(medoid)] for medoid in medoids]
        )
        objects = {medoid: len(distinct.sets) + at for at, medoid in enumerate(medoids)}
        dissimilarity = SessionDissimilarity(sets, PageTree.from_paths(paths))
        return cls(dissimilarity, urls, distinct.of_session, objects)

    def weigh(self, session_weights: Floats) -> Floats:
        """Return each object's weight."""
        return sum_by(self.of_session, session_weights, len(self.dissimilarity))

    def objects(self, earlier: Sequence[Medoid]) -> Ints:
        return np.array([self.earlier[tuple(medoid)] for medoid in earlier], np.int64)

    def medoids(self, objects: Ints) -> list[Medoid]:
        return [sorted(self.urls[page] for page in self.dissimilarity.sets[at]) for at in objects]


def _without_hubs(sessions: Sessions, is_hub: Bools) -> Sessions:
    """The array form of `Hierarchy.telling`."""
    if not is_hub.any():
        return sessions
    at_hub = is_hub[sessions.pages]
    only_hubs = np.logical_and.reduceat(at_hub, sessions.offsets[:-1])
    return sessions.keep_views(~at_hub | only_hubs[sessions.owners])
