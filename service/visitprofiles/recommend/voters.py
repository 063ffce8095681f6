"""Sessions as they are counted: with their pages numbered, and no client able to dominate."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from visitprofiles.arrays import Floats, Ints
from visitprofiles.recommend.pages import SCATTER
from visitprofiles.sessions import Sessions
from visitprofiles.sessions.table import gather_rows

_VOTES_PER_CLIENT = 2


@dataclass(frozen=True)
class Voters:
    sessions: Sessions
    numbers: Ints
    """The number in the counts of each of `sessions.urls`."""
    weights: Floats
    """For each session, so that all of a client's count as two at most."""
    votes: Floats
    """For each view, so that a client has at most two votes for any page in any context.

    That costs less than `weights` would: a client that does new things each time counts in full.
    """

    @classmethod
    def of(cls, sessions: Sessions, numbers: Ints) -> Self:
        by_client = pl.DataFrame({"visitor": sessions.visitors}).select(pl.len().over("visitor"))
        weights = _capped(by_client.to_series())
        frequent = np.flatnonzero(weights < 1)
        views = gather_rows(sessions.offsets, frequent)[1]
        owners = sessions.owners[views]
        pages = sessions.pages[views]
        is_new = pl.Series(owners.astype(np.int64) << 32 | pages).is_first_distinct()
        pairs = sessions.visitors[owners].astype(np.uint64) * SCATTER + pages.astype(np.uint64)
        rows = pl.DataFrame({"pair": pairs, "is_new": is_new.cast(pl.UInt32)})
        by_page = rows.select(pl.col("is_new").sum().over("pair"))
        votes = np.ones(len(sessions.pages), np.float32)
        votes[views] = _capped(by_page.to_series())
        return cls(sessions, numbers, weights, votes)

    def take(self, chosen: Ints) -> Self:
        votes = self.votes[gather_rows(self.sessions.offsets, chosen)[1]]
        return type(self)(self.sessions.take(chosen), self.numbers, self.weights[chosen], votes)

    @property
    def pages(self) -> Ints:
        """The number of each view's page."""
        return self.numbers[self.sessions.pages]


def _capped(counts: pl.Series) -> Floats:
    shares: Floats = np.minimum(1, _VOTES_PER_CLIENT / counts.to_numpy()).astype(np.float32)
    return shares
