"""Whether a window holds enough that is new to search for profiles again.

Each search is random and partial, so one more on the same sessions can still move a border. Such a
move says nothing about the site, yet it changes what lookups answer.
"""

from dataclasses import dataclass
from typing import Self
from zlib import crc32

import numpy as np

from visitprofiles.arrays import Floats, sum_by
from visitprofiles.profiles import tuning
from visitprofiles.sessions import Sessions
from visitprofiles.sessions.aliases import page_hashes
from visitprofiles.sessions.table import renumber
from visitprofiles.settings import ProfileSettings


@dataclass(frozen=True)
class WindowSketch:
    """The sessions of a window, in a form that is small and names no page."""

    buckets: list[float]
    """Their weights in the fit, summed by a hash of the length and the first and last page."""
    sessions: int
    conditions: str

    @classmethod
    def of(cls, sessions: Sessions, fit_weights: Floats, settings: ProfileSettings) -> Self:
        ends = sessions.pages.take(np.stack([sessions.offsets[:-1], sessions.offsets[1:] - 1]))
        used, ends = renumber(ends, len(sessions.urls))
        first, last = page_hashes(sessions.urls.gather(used)).take(ends)
        buckets = (first + (last >> 16) + sessions.lengths) & (tuning.SKETCH_BUCKETS - 1)
        totals = sum_by(buckets, fit_weights, tuning.SKETCH_BUCKETS)
        return cls(totals.round(2).tolist(), len(sessions), conditions_of(settings))

    def is_like(self, earlier: Self, settings: ProfileSettings) -> bool:
        """Return whether too few sessions came or went since `earlier` to make or end a profile."""
        if (self.conditions, len(self.buckets)) != (earlier.conditions, len(earlier.buckets)):
            return False
        came = np.subtract(self.buckets, earlier.buckets).clip(0).sum()
        support = max(settings.min_share * self.sessions, settings.min_page_visitors)
        moved = max(came, earlier.sessions - self.sessions)
        return bool(moved < tuning.NEW_SEARCH_SUPPORT * support)


def conditions_of(settings: ProfileSettings) -> str:
    """Return what a fit depends on besides its sessions, in a form that is only compared."""
    return str(crc32(settings.model_dump_json(include=set(ProfileSettings.model_fields)).encode()))
