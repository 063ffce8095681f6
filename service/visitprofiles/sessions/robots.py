"""Robots that give a browser's name, found by how each session behaves."""

import numpy as np

from visitprofiles.arrays import Bools
from visitprofiles.sessions.table import Sessions
from visitprofiles.settings import SessionSettings


def robot_sessions(
    sessions: Sessions, robots_txt_reads: Bools, settings: SessionSettings
) -> tuple[Bools, dict[str, int]]:
    """Mark the robots' sessions, and count those that hold views under the first rule broken.

    `robots_txt_reads` marks the rows of `sessions` that are no views but reads of robots.txt.
    """
    reads = np.bincount(sessions.owners[robots_txt_reads], minlength=len(sessions))
    hours = (sessions.ends_ms - sessions.starts_ms) / 3_600_000
    rules = {
        "read_robots_txt": reads > 0,
        "too_fast": _too_fast(sessions, settings.max_views_per_minute),
        "too_many_views": sessions.lengths > (settings.max_session_views or np.inf),
        "too_long": hours > (settings.max_session_hours or np.inf),
    }
    robots = reads == sessions.lengths
    dropped = {}
    for name, broken in rules.items():
        if count := int(np.count_nonzero(broken & ~robots)):
            dropped[name] = count
        robots |= broken
    return robots, dropped


def _too_fast(sessions: Sessions, limit: int) -> Bools:
    broken = np.zeros(len(sessions), bool)
    if limit:
        owners, times_ms = sessions.owners, sessions.times_ms
        same_session = owners[limit:] == owners[:-limit]
        broken[owners[limit:][same_session & (times_ms[limit:] - times_ms[:-limit] < 60_000)]] = 1
    return broken
