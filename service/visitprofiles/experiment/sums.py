"""An experiment's sums by arm and bucket, carried from model to model. They hold no visitor."""

from dataclasses import dataclass, replace
from typing import Self, get_args

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Floats, Ints, sum_by
from visitprofiles.experiment.arms import BUCKETS, Split
from visitprofiles.experiment.reading import read_result
from visitprofiles.experiment.result import ExperimentResult, Way
from visitprofiles.logs.classifying.keyed_hash import KeyedHash
from visitprofiles.logs.goals import parse_goals
from visitprofiles.logs.views import Flag, Kind
from visitprofiles.sessions import Sessions, Window
from visitprofiles.sessions.counted import CountedSessions, Uncounted
from visitprofiles.sessions.goals import Conversions
from visitprofiles.sessions.markers import NO_SESSION, sessions_at
from visitprofiles.settings import Settings
from visitprofiles.settings.goals import VIEWS_METRIC

SUMS_SHAPE = (2, len(get_args(Way)), 2, BUCKETS)
"""A metric's sums: `[(events, sessions), way, (treated, holdout), bucket]`."""
_LISTS_PER_VIEW = 5
"""Anyone can send beacons, so a session counts for no more lists than its pages could hold."""


@dataclass(frozen=True)
class Experiment:
    split: Split
    started_ms: int
    hashing: int
    """Changes with what visitors are hashed by, which deals them into arms anew."""
    sums: dict[str, Floats]
    """Of the sessions that have closed, by the metric's name and rules."""
    lists: tuple[float, float]
    """Their impressions and clicks."""
    counted: CountedSessions
    result: ExperimentResult
    """With the sessions that are still open."""

    @classmethod
    def begun(cls, settings: Settings, now_ms: int, *, simulated: bool = False) -> Self:
        share, counted = settings.holdout, CountedSessions.empty()
        nothing = dict.fromkeys([VIEWS_METRIC, *parse_goals(settings.goal)], np.zeros(SUMS_SHAPE))
        result = read_result(nothing, (0, 0), share, now_ms, simulated)
        return cls(Split(share), now_ms, _hashing(settings), {}, (0, 0), counted, result)

    def continues_with(self, settings: Settings) -> bool:
        return (self.split.share, self.hashing) == (settings.holdout, _hashing(settings))

    def advanced(self, window: Window, settings: Settings) -> Self:
        """Take in the sessions that have closed, and those that have arrived late."""
        sessions = window.sessions
        if not len(sessions):
            return self
        fresh = Uncounted.of(window, sessions.starts_ms >= self.started_ms, self.counted, settings)
        outcomes = _Outcomes.of(window, self.split, settings)
        sums, lists = outcomes.added_to(self.sums, self.lists, fresh.closed)
        shown, shown_lists = outcomes.added_to(sums, lists, fresh.open)
        by_name = {key.rpartition("=")[0]: each for key, each in shown.items()}
        result = read_result(
            by_name, shown_lists, self.split.share, self.started_ms, self.result.simulated
        )
        split = Split(
            self.split.share,
            by_id=bool((sessions.column("flags") & Flag.HAS_ID.value).any()),
            by_agent=bool(sessions.at_entry("agent").any()),
        )
        return replace(
            self, split=split, sums=sums, lists=lists, counted=fresh.counted, result=result
        )


@dataclass(frozen=True)
class _Outcomes:
    """Each array has an item for each of a window's sessions."""

    cells: list[Ints]
    """For each way, the arm and bucket as one number, or -1 for a session that has no part."""
    events: dict[str, Ints | Bools]
    impressions: Ints
    clicks: Ints

    @classmethod
    def of(cls, window: Window, split: Split, settings: Settings) -> Self:
        sessions, timeout_ms = window.sessions, settings.timeout_ms
        is_held, buckets = split.assign(sessions.visitors)
        hashed = is_held * BUCKETS + buckets
        hashed[window.doubtful] = -1

        events: dict[str, Ints | Bools] = {f"{VIEWS_METRIC}=": sessions.lengths}
        rules = parse_goals(settings.goal)
        for name, reached in Conversions.of(sessions, window.goal_hits, timeout_ms).reached.items():
            events[f"{name}={sorted({rule.number for rule in rules[name]})}"] = reached

        beacons = _of_sessions(window.beacons, sessions, timeout_ms)

        def count(kind: Kind) -> Ints:
            owners = beacons.filter(kind=kind.value)["session"].to_numpy()
            return np.bincount(owners, minlength=len(sessions))

        impressions = np.minimum(count(Kind.IMPRESSION), _LISTS_PER_VIEW * sessions.lengths)
        clicks = np.minimum(count(Kind.CLICK), impressions)
        return cls([hashed, _drawn_cells(beacons, len(sessions))], events, impressions, clicks)

    def added_to(
        self, sums: dict[str, Floats], lists: tuple[float, float], shares: Floats
    ) -> tuple[dict[str, Floats], tuple[float, float]]:
        """A goal that is new, or whose rules have changed, starts from nothing."""
        rows = np.flatnonzero(shares)
        weights = shares[rows].astype(np.float64)

        def by_cell(values: Floats) -> Floats:
            ways = [sum_by(cells[rows] + 1, values, 2 * BUCKETS + 1)[1:] for cells in self.cells]
            return np.reshape(ways, SUMS_SHAPE[1:])

        sizes = by_cell(weights)
        added = {
            key: np.stack([by_cell(weights * values[rows]), sizes]) + sums.get(key, 0)
            for key, values in self.events.items()
        }
        shown, clicked = (float(weights @ it[rows]) for it in (self.impressions, self.clicks))
        return added, (lists[0] + shown, lists[1] + clicked)


def _of_sessions(beacons: pl.DataFrame, sessions: Sessions, timeout_ms: int) -> pl.DataFrame:
    """Return the beacons of people's sessions, each with its `session`."""
    owners = sessions_at(sessions, beacons, timeout_ms)
    return beacons.with_columns(session=owners).filter(pl.col("session") != NO_SESSION)


def _drawn_cells(beacons: pl.DataFrame, size: int) -> Ints:
    """Go by each session's first report, which nothing shown to it can have caused."""
    cell = (pl.col("flags") & Flag.HOLDOUT.value > 0) * BUCKETS + pl.col("lot").cast(pl.Int64)
    reports = beacons.filter(kind=Kind.ARM.value).sort("time_ms", "lot", "flags")
    firsts = reports.unique("session", keep="first").select("session", cell=cell)
    cells = np.full(size, -1)
    cells[firsts["session"].to_numpy()] = firsts["cell"].to_numpy()
    return cells


def _hashing(settings: Settings) -> int:
    """It is too short to test guesses at the visitor key with."""
    names = f"{settings.visitor_cookie} {settings.visitor_field} {settings.address_field}"
    return KeyedHash(settings, b"by ")(names.encode(errors="replace")) % 2**16
