"""A sample of each profile's sessions, from which the profile is described."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.sessions import Sessions

_MAX_PER_PROFILE = 10_000


@dataclass(frozen=True)
class Members:
    """Sessions in the order of their labels. The label `n_profiles` means unassigned."""

    sessions: Sessions
    labels: Ints
    weights: Floats
    """How many of the window's sessions each stands for."""
    objects: Ints
    """Each one's position among the distinct sessions."""
    n_profiles: int

    @classmethod
    def sample(
        cls,
        sessions: Sessions,
        labels: Ints,
        weights: Floats,
        objects: Ints,
        n_profiles: int,
        rng: np.random.Generator,
    ) -> Self:
        """Keep every session of a small profile, and a random part of a large one."""
        counts = np.bincount(labels, minlength=n_profiles + 1)
        chances = _MAX_PER_PROFILE / np.maximum(counts, _MAX_PER_PROFILE)
        kept = np.flatnonzero(rng.random(len(labels)) < chances[labels])
        kept = kept[np.argsort(labels[kept].astype(np.int16), kind="stable")]
        totals = np.bincount(labels, weights)[labels[kept]]
        scale = totals / np.bincount(labels[kept], weights[kept])[labels[kept]]
        return cls(
            sessions.take(kept), labels[kept], weights[kept] * scale, objects[kept], n_profiles
        )

    @cached_property
    def rows(self) -> Sequence[Ints]:
        """The positions of each profile's sessions."""
        bounds = np.searchsorted(self.labels, np.arange(1, self.n_profiles + 1))
        return np.split(np.arange(len(self.labels)), bounds)[:-1]
