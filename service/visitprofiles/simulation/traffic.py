"""A span of simulated traffic: as page views, as log lines, and the truth behind both."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from visitprofiles.simulation.arrivals import Crowd, Demand, draw_arrivals, draw_visitors
from visitprofiles.simulation.clients import clients, hashes
from visitprofiles.simulation.requests import combined_lines, human_requests, robot_requests
from visitprofiles.simulation.site import Site
from visitprofiles.simulation.walks import draw_walks

_BATCH_VIEWS = 100_000


@dataclass(frozen=True)
class Traffic:
    """Each table is made when it is first asked for."""

    site: Site
    planted: pl.DataFrame
    """The views in order of time, with visitors and pages as numbers."""
    seed: int

    @cached_property
    def views(self) -> pl.DataFrame:
        """The page views of people, as parsing `lines` would give them, but for the hashes."""
        return self.planted.select(
            visitor=pl.Series(hashes(self.planted["visitor"].to_numpy())),
            time_ms="time_ms",
            page=pl.Series(self.site.urls).gather(self.planted["page"]),
            kind=pl.lit(0, pl.UInt8),
        )

    @cached_property
    def truth(self) -> pl.DataFrame:
        """A row a session: `visitor`, `start_ms`, `profile`, `address` and `user_agent`."""
        firsts = self.planted.filter(pl.col("previous_page").is_null())
        visitors = firsts["visitor"].to_numpy()
        return firsts.select(
            visitor=pl.Series(hashes(visitors)), start_ms="time_ms", profile="profile"
        ).hstack(clients(visitors))

    @cached_property
    def lines(self) -> pl.DataFrame:
        """The whole log, as `time_ms` and `line`. About a third of the lines are page views."""
        empty = pl.DataFrame(schema={"time_ms": pl.Int64, "line": pl.String})
        return pl.concat([empty, *self.line_batches()])

    def line_batches(self) -> Iterator[pl.DataFrame]:
        """Yield `lines` in parts, for logs too large to hold."""
        rng = np.random.default_rng([self.seed, 1])
        urls = pl.Series(self.site.urls)
        for batch in self.planted.iter_slices(_BATCH_VIEWS):
            views = batch.select(
                "time_ms",
                page_number="page",
                page=urls.gather(batch["page"]),
                previous_page=urls.gather(batch["previous_page"]),
            ).hstack(clients(batch["visitor"].to_numpy()))
            requests = human_requests(views, rng), robot_requests(self.site, views, rng)
            yield combined_lines(pl.concat(requests))


def simulate(
    site: Site,
    start_ms: int,
    end_ms: int,
    sessions_per_minute: float,
    *,
    noise: float = 0.2,
    crowd: Crowd | None = None,
    daily_swing: float = 0,
    seed: int = 0,
) -> Traffic:
    """Simulate a site's traffic from `start_ms` up to `end_ms`, where open sessions are cut short.

    `noise` is the share of sessions that wander over the whole site. With `daily_swing`, from 0 to
    1, each profile's rate rises and falls by that share over the day.
    """
    demand = Demand(sessions_per_minute, noise, crowd, daily_swing)
    traffic = whole_sessions(site, demand, start_ms, end_ms, earlier_sessions=0, seed=seed)
    return replace(traffic, planted=traffic.planted.filter(pl.col("time_ms") < end_ms))


def whole_sessions(
    site: Site, demand: Demand, start_ms: int, end_ms: int, *, earlier_sessions: int, seed: int
) -> Traffic:
    """Simulate the sessions that begin in a span, each to its end."""
    rng = np.random.default_rng([seed, 0])
    starts_ms, profiles = draw_arrivals(site, demand, start_ms, end_ms, rng)
    walks = draw_walks(site, profiles, rng)
    regulars = demand.regulars(site)
    visitors = draw_visitors(
        profiles,
        (starts_ms, starts_ms + walks.elapsed_ms[np.cumsum(walks.lengths) - 1]),
        kinds=site.profiles + 2,
        regulars=regulars,
        first_newcomer=regulars + earlier_sessions,
        rng=rng,
    )
    sessions = np.repeat(np.arange(len(profiles)), walks.lengths)
    planted = pl.DataFrame(
        {
            "visitor": visitors[sessions],
            "profile": profiles[sessions],
            "time_ms": starts_ms[sessions] + walks.elapsed_ms,
            "page": walks.pages,
        }
    ).with_columns(
        previous_page=pl.when(pl.Series(walks.elapsed_ms > 0)).then(pl.col("page").shift())
    )
    return Traffic(site, planted.sort("time_ms", maintain_order=True), seed)
