"""How much each session counts."""

import numpy as np

from visitprofiles.arrays import Floats
from visitprofiles.sessions import Sessions

_VISITOR_SHARE = 0.002
_MIN_VISITOR_SESSIONS = 3

_RECENT_MS = 15 * 60_000
_RECENT_PART = 0.5
_NEWEST_SHARE = 1 / 3000


def fair_weights(sessions: Sessions) -> Floats:
    """Return 1 for each session, or less where one visitor has so many that it would dominate."""
    return np.minimum(most_sessions(sessions) / sessions.visitor_sessions, 1)[
        sessions.visitor_numbers
    ]


def most_sessions(sessions: Sessions) -> float:
    """Return how many sessions one visitor may count for."""
    return max(_MIN_VISITOR_SESSIONS, _VISITOR_SHARE * len(sessions.visitor_sessions))


def recency_weights(sessions: Sessions, weights: Floats) -> Floats:
    """Return `weights` with the last minutes raised, so that a new crowd soon has a profile.

    The raise adds at most half of the window's weight. It is less on a quiet site, where it
    would let a handful of sessions make a profile and lose it again.
    """
    freshness = weights * np.exp((sessions.ends_ms - sessions.ends_ms.max()) / _RECENT_MS)
    total = float(weights.sum())
    raised: Floats = freshness * total * min(_NEWEST_SHARE, _RECENT_PART / (freshness.sum() or 1))
    return weights + raised
