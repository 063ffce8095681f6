"""When sessions begin, which profile each follows, and whose they are."""

from dataclasses import dataclass

import numpy as np

from visitprofiles.arrays import Bools, Ints
from visitprofiles.simulation.site import NOISE, Site

_DAY_MS = 86_400_000
_REGULARS_SHARE = 0.35
_MIN_ABSENCE_MS = 3_600_000
"""Longer than the session timeout, so that a visitor's planted sessions never run together."""


@dataclass(frozen=True)
class Crowd:
    """Takes `share` of the sessions that begin in a span, to pages that nobody else visits."""

    start_ms: int
    end_ms: int
    share: float = 0.1
    every_ms: int | None = None
    """The crowd comes back with this period."""

    def present(self, times_ms: Ints) -> Bools:
        since_ms = times_ms - self.start_ms
        phase_ms = since_ms % self.every_ms if self.every_ms else since_ms
        return (since_ms >= 0) & (phase_ms < self.end_ms - self.start_ms)


@dataclass(frozen=True)
class Demand:
    """How much traffic of each kind a site gets."""

    sessions_per_minute: float
    noise: float
    crowd: Crowd | None
    daily_swing: float

    def regulars(self, site: Site) -> int:
        """Return the number of visitors who keep coming back: as many for each profile."""
        kinds = site.profiles + 2
        return kinds * (1 + int(self.sessions_per_minute * 200 / kinds))


def draw_arrivals(
    site: Site, demand: Demand, start_ms: int, end_ms: int, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Return each session's start, on a whole second and in order, and its profile."""
    swing = demand.daily_swing
    first, last = -(-start_ms // 1000), -(-end_ms // 1000)
    count = round(demand.sessions_per_minute * max(last - first, 0) / 60 * (1 + swing))
    starts_ms = np.sort(rng.integers(first, max(last, first + 1), count)) * 1000
    profiles = rng.choice(site.profiles, count, p=site.shares)
    # Each profile has its own busiest hour. Sessions are thinned out away from it.
    angles = 2 * np.pi * (starts_ms % _DAY_MS / _DAY_MS - site.peak_hours[profiles] / 24)
    kept = rng.random(count) * (1 + swing) < 1 + swing * np.cos(angles)
    profiles[rng.random(count) < demand.noise] = NOISE
    if crowd := demand.crowd:
        profiles[crowd.present(starts_ms) & (rng.random(count) < crowd.share)] = site.crowd_profile
    return starts_ms[kept], profiles[kept]


def draw_visitors(
    profiles: Ints,
    spans_ms: tuple[Ints, Ints],
    *,
    kinds: int,
    regulars: int,
    first_newcomer: int,
    rng: np.random.Generator,
) -> Ints:
    """Return a visitor's number for each session. A regular always follows the same profile."""
    visitors = first_newcomer + np.arange(len(profiles))
    sessions = np.flatnonzero(rng.random(len(profiles)) < _REGULARS_SHARE)
    places = (rng.random(len(sessions)) ** 2 * (regulars // kinds)).astype(np.int64)
    chosen = places * kinds + profiles[sessions] + 1
    order = np.argsort(chosen, kind="stable")
    sessions, chosen = sessions[order], chosen[order]
    # Laying the regulars end to end on one time line lets one running maximum serve them all.
    starts_ms, ends_ms = (times - spans_ms[0][:1] for times in spans_ms)
    shifts_ms = chosen * (ends_ms.max(initial=0) + 2 * _MIN_ABSENCE_MS)
    busy_until_ms = np.maximum.accumulate(shifts_ms + ends_ms[sessions]) + _MIN_ABSENCE_MS
    away = np.ones(len(sessions), bool)
    away[1:] = (shifts_ms + starts_ms[sessions])[1:] > busy_until_ms[:-1]
    visitors[sessions[away]] = chosen[away]
    return visitors
