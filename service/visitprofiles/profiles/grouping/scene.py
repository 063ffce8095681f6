"""A window's sessions, made ready for every algorithm."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from visitprofiles.arrays import Floats
from visitprofiles.profiles.grouping.space import Medoid, Space
from visitprofiles.profiles.grouping.weights import fair_weights, recency_weights
from visitprofiles.profiles.pages.catalogue import Catalogue
from visitprofiles.profiles.pages.categories import Categories, categorise
from visitprofiles.profiles.pages.hierarchy import Hierarchy, choose_hierarchy
from visitprofiles.sessions import Sessions, Window
from visitprofiles.settings import ProfileSettings


@dataclass(frozen=True)
class Scene:
    sessions: Sessions
    catalogue: Catalogue
    hierarchy: Hierarchy
    categories: Categories
    space: Space
    weights: Floats
    """What each session counts for in shares and summaries."""
    emphasis: Floats
    """What each session counts for in the fit."""

    @classmethod
    def of(
        cls,
        sessions: Sessions,
        catalogue: Catalogue,
        hierarchy: Hierarchy,
        weights: Floats,
        emphasis: Floats,
        earlier: Iterable[Medoid],
        settings: ProfileSettings,
    ) -> Self:
        categories = categorise(catalogue, hierarchy, settings.category)
        space = Space.of(sessions, catalogue, hierarchy, earlier, repeats=settings.count_repeats)
        return cls(sessions, catalogue, hierarchy, categories, space, weights, emphasis)

    @classmethod
    def of_window(
        cls,
        window: Window,
        previous: Hierarchy | None,
        earlier: Iterable[Medoid],
        settings: ProfileSettings,
        rng: np.random.Generator,
    ) -> Self:
        sessions = window.sessions
        catalogue = Catalogue.of(sessions, settings.min_page_visitors)
        weights = fair_weights(sessions)
        emphasis = recency_weights(sessions, weights) if window.live else weights
        hierarchy = choose_hierarchy(
            sessions, catalogue, emphasis, previous, settings.hierarchy, rng
        )
        return cls.of(sessions, catalogue, hierarchy, weights, emphasis, earlier, settings)
