"""Which session a marker belongs to."""

import numpy as np
import polars as pl

from visitprofiles.arrays import Ints
from visitprofiles.sessions.hash_join import is_among
from visitprofiles.sessions.table import Sessions

NO_SESSION = -1


def sessions_at(sessions: Sessions, markers: pl.DataFrame, timeout_ms: int) -> Ints:
    """Return for each `visitor` and `time_ms` the session within a timeout of it, or NO_SESSION.

    One that had begun is preferred to one that was about to.
    """
    found = np.full(len(markers), NO_SESSION)
    if markers.is_empty() or not len(sessions):
        return found
    theirs = np.flatnonzero(is_among(sessions.visitors, markers["visitor"].to_numpy()))
    spans = pl.DataFrame(
        {
            "session": theirs,
            "visitor": sessions.visitors[theirs],
            "time_ms": sessions.starts_ms[theirs],
            "from_ms": sessions.starts_ms[theirs] - timeout_ms,
            "until_ms": sessions.ends_ms[theirs] + timeout_ms,
        }
    ).sort("time_ms")
    times = markers.select("visitor", "time_ms").with_row_index("marker").sort("time_ms")
    for strategy in ("forward", "backward"):
        near = times.join_asof(
            spans, on="time_ms", by="visitor", strategy=strategy, check_sortedness=False
        ).filter(pl.col("time_ms").is_between("from_ms", "until_ms"))
        found[near["marker"].to_numpy()] = near["session"].to_numpy()
    return found
