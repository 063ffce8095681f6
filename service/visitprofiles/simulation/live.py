"""Simulated traffic without end."""

import polars as pl

from visitprofiles.simulation.arrivals import Crowd, Demand
from visitprofiles.simulation.site import Site
from visitprofiles.simulation.traffic import whole_sessions

_STEP_MS = 600_000


class LiveTraffic:
    """Hands out log lines from `start_ms` on, as their time comes. Arguments as in `simulate`."""

    def __init__(
        self,
        site: Site,
        start_ms: int,
        sessions_per_minute: float,
        *,
        noise: float = 0.2,
        crowd: Crowd | None = None,
        daily_swing: float = 0.5,
        seed: int = 0,
    ) -> None:
        self._site = site
        self._demand = Demand(sessions_per_minute, noise, crowd, daily_swing)
        self._seed = seed
        self._drawn_until_ms = start_ms
        self._sessions = 0
        self._waiting = pl.DataFrame(schema={"time_ms": pl.Int64, "line": pl.String})

    def lines_until(self, now_ms: int) -> pl.Series:
        """Return the lines before `now_ms` that were not returned yet, in order of time."""
        if now_ms > self._drawn_until_ms:
            self._draw(now_ms + _STEP_MS)
        due = self._waiting["time_ms"].search_sorted(now_ms, side="left")
        lines, self._waiting = self._waiting["line"][:due], self._waiting[due:]
        return lines

    def _draw(self, until_ms: int) -> None:
        traffic = whole_sessions(
            self._site,
            self._demand,
            self._drawn_until_ms,
            until_ms,
            earlier_sessions=self._sessions,
            seed=self._seed,
        )
        self._seed += 1 << 32
        self._drawn_until_ms = until_ms
        self._sessions += traffic.planted["previous_page"].null_count()
        lines = pl.concat([self._waiting, traffic.lines])
        self._waiting = lines.sort("time_ms", maintain_order=True)
