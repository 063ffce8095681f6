"""The signals in the blend: which rows each reads, and its weight before any fitting."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from visitprofiles.recommend.counts import Table
from visitprofiles.recommend.steps import DEPTH

Reason: TypeAlias = Literal[
    "viewed_next", "viewed_together", "profile", "same_section", "trending", "popular"
]

NONE = -1
_FADE = 0.7


@dataclass(frozen=True)
class Signal:
    name: str
    table: Table
    reason: Reason
    weight: float
    places: tuple[tuple[int, int], ...] = ((NONE, NONE),)
    """For each row that it reads, how far back in the session the row's two pages are."""


def _alone(start: int, stop: int) -> tuple[tuple[int, int], ...]:
    return tuple((place, NONE) for place in range(start, stop))


SIGNALS = (
    Signal("next", Table.NEXT, "viewed_next", 1.0, _alone(0, 1)),
    Signal("path", Table.PATH, "viewed_next", 0.5, ((0, 1),)),
    Signal("context", Table.CONTEXT, "viewed_next", 0.15, ((0, 2), (0, 3), (0, 4))),
    Signal("next_from_previous", Table.NEXT, "viewed_next", 0.15, _alone(1, 2)),
    Signal("next_from_earlier", Table.NEXT, "viewed_next", 0.1, _alone(2, DEPTH)),
    Signal("later", Table.LATER, "viewed_together", 0.3, _alone(0, 1)),
    Signal("later_from_earlier", Table.LATER, "viewed_together", 0.08, _alone(1, DEPTH)),
    Signal("before", Table.EARLIER, "viewed_together", 0.1, _alone(0, 1)),
    Signal("before_earlier", Table.EARLIER, "viewed_together", 0.04, _alone(1, DEPTH)),
    Signal("section", Table.SECTION, "same_section", 0.06),
    Signal("popular", Table.POPULAR, "popular", 0.03),
    Signal("trending", Table.TRENDING, "trending", 0.03),
    Signal("profiles", Table.PROFILE, "profile", 0.06, ()),
)
"""The last reads the row of each profile that the session belongs to."""

READS = np.array(
    [(number, s.table, *place) for number, s in enumerate(SIGNALS) for place in s.places], np.int64
)
"""Signal, table and places of each row that a lookup reads."""
FADES = np.array([_FADE**step for s in SIGNALS for step in range(len(s.places))])
"""Within a signal, each row counts for less than the one before."""

CIRCUMSTANCES = (
    "constant",
    "votes_for_page",
    "votes_for_path",
    "session_length",
    "next_unseen",
    "path_unseen",
    "came_back",
)
"""What a signal's weight varies with. The weight is exp(circumstances @ coefficients)."""

PRIOR = np.zeros((len(CIRCUMSTANCES), len(SIGNALS)))
PRIOR[0] = np.log([signal.weight for signal in SIGNALS])
