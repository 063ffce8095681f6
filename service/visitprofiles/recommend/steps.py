"""Sessions as they unfold: at each view, what came before and which new page comes next."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Ints
from visitprofiles.kernels import kernel
from visitprofiles.sessions import Sessions

DEPTH = 6
"""How many of a session's latest distinct pages say what comes next."""


@dataclass(frozen=True)
class Steps:
    """Each field has an item for each view."""

    is_new: Bools
    """Whether it is the session's first view of the page."""
    targets: Ints
    """The position of the session's next view of a new page, or -1."""
    counts: Bools
    """Whether it has a target, and is the last view of its page before that target.

    So a session votes once for any pair of pages, however often it reloads or goes back.
    """

    @classmethod
    def of(cls, sessions: Sessions) -> Self:
        owners, size = sessions.owners, len(sessions.pages)
        is_new = _keys(owners, sessions.pages).is_first_distinct().to_numpy()
        following = np.append(np.flatnonzero(is_new), size)[np.cumsum(is_new)]
        targets = np.where(following < sessions.offsets[1:][owners], following, -1)
        is_last = _keys(following, sessions.pages).is_last_distinct().to_numpy()
        return cls(is_new, targets, is_last & (targets >= 0))


def recent_pages(sessions: Sessions) -> Ints:
    """Return, for each view, the latest distinct pages from its own backwards, padded with -1."""
    recent = np.full((len(sessions.pages), DEPTH), -1, np.int32)
    _move_to_front(sessions.pages.astype(np.int32), sessions.owners, recent)
    return recent


def _keys(groups: Ints, pages: Ints) -> pl.Series:
    return pl.Series(groups.astype(np.int64) << 32 | pages)


@kernel
def _move_to_front(pages: Ints, owners: Ints, recent: Ints) -> None:
    for view in range(len(pages)):
        recent[view, 0] = pages[view]
        if view and owners[view] == owners[view - 1]:
            filled = 1
            for place in range(DEPTH):
                if filled < DEPTH and recent[view - 1, place] != pages[view]:
                    recent[view, filled] = recent[view - 1, place]
                    filled += 1
