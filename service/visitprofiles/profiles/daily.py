"""Each day's profile shares and goal rates, summed from model to model.

A session counts on the day of its last view, for the profile that it had when it closed.
"""

from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from visitprofiles.arrays import Bools, Floats, Ints, cap_weights
from visitprofiles.clock import DAY_MS
from visitprofiles.logs.goals import parse_goals
from visitprofiles.profiles.describing.rates import wilson_intervals
from visitprofiles.profiles.grouping.inputs import max_visitor_sessions
from visitprofiles.profiles.message import Day, GoalRate
from visitprofiles.profiles.model import ProfileModel
from visitprofiles.sessions import Window
from visitprofiles.sessions.counted import CountedSessions, Uncounted
from visitprofiles.sessions.goals import Conversions
from visitprofiles.settings import Settings

DAYS = 90
UNASSIGNED, AT_GOAL = 0, -1
"""In place of a profile's id: sessions in no profile, and those that began at a goal."""
_MAX_PROFILES = 100
"""A day keeps its largest profiles, should that many come and go."""
_MARK_BITS = 64
_MOST_MARKS = 48
"""It takes about 88 visitors to set so many bits, and ever more for each further one."""
_DIGITS = 5


class ProfileSums(NamedTuple):
    sessions: float = 0
    weight: float = 0
    """The same, with a client of very many sessions counted for fewer, as in the message."""
    marks: int = 0
    """Each visitor sets one of 64 bits, so there were at least as many visitors as bits."""


class GoalSums(NamedTuple):
    weight: float = 0
    reached: float = 0
    visitors: float = 0
    """An estimate, which is the sample size for the rate's interval."""


class DaySums(NamedTuple):
    profiles: dict[int, ProfileSums]
    goals: dict[str, GoalSums]


Days: TypeAlias = dict[int, DaySums]
"""By the number of days since 1970."""


@dataclass(frozen=True)
class DailySums:
    days: Days = field(default_factory=dict)
    counted: CountedSessions = field(default_factory=CountedSessions.empty)

    def advanced(
        self, window: Window, model: ProfileModel, settings: Settings
    ) -> tuple[Self, list[Day]]:
        """Take in the sessions that have closed. The days returned have the open ones too."""
        closed = shown = self.days
        counted = self.counted
        if len(window.sessions):
            fresh = Uncounted.of(window, np.ones(len(window.sessions), bool), counted, settings)
            facts = _SessionFacts.of(window, fresh.closed + fresh.open, model, settings)
            closed = facts.added_to(self.days, fresh.closed)
            shown, counted = facts.added_to(closed, fresh.open), fresh.counted
        goals = set(parse_goals(settings.goal))
        days = (_published(*it, goals, settings.min_page_visitors) for it in sorted(shown.items()))
        return type(self)(closed, counted), [day for day in days if day]

    def with_past(
        self, window: Window, among: Bools, model: ProfileModel, settings: Settings
    ) -> Self:
        """Take in the marked sessions of an earlier window, for the profiles of the present."""
        shares = self.counted.uncounted_shares(window.sessions, among)
        if not shares.any():
            return self
        days = _SessionFacts.of(window, shares, model, settings).added_to(self.days, shares)
        return type(self)(days, self.counted.plus(window.sessions, among))


@dataclass(frozen=True)
class _SessionFacts:
    """Each array has an item for each of some of a window's sessions."""

    chosen: Ints
    days: Ints
    profiles: Ints
    weights: Floats
    marks: Ints
    visitor_parts: Floats
    reached: dict[str, Bools]

    @classmethod
    def of(cls, window: Window, shares: Floats, model: ProfileModel, settings: Settings) -> Self:
        """Choose the sessions that have a share."""
        sessions, chosen = window.sessions, np.flatnonzero(shares)
        conversions = Conversions.of(sessions, window.goal_hits, settings.timeout_ms).take(chosen)
        ids = np.array([*(profile.id for profile in model.message.profiles), UNASSIGNED])
        profiles = np.full(len(chosen), AT_GOAL)
        profiles[conversions.has_before] = ids[model.session_labels(conversions.before)]
        of_visitor = sessions.visitor_sessions[sessions.visitor_numbers[chosen]]
        return cls(
            chosen=chosen,
            days=sessions.ends_ms[chosen] // DAY_MS,
            profiles=profiles,
            weights=cap_weights(of_visitor, max_visitor_sessions(sessions)),
            marks=np.uint64(1) << sessions.visitors[chosen] % _MARK_BITS,
            visitor_parts=1 / of_visitor,
            reached=conversions.reached,
        )

    def added_to(self, before: Days, shares: Floats) -> Days:
        """`shares` has an item for each of the window's sessions."""
        days, shares = dict(before), shares[self.chosen]
        chosen = np.flatnonzero(shares)
        for day in np.unique(self.days[chosen]).tolist():
            rows = chosen[self.days[chosen] == day]
            days[day] = self._plus(days.get(day, DaySums({}, {})), rows, shares)
        first = max(days, default=0) - DAYS + 1
        return {day: sums for day, sums in days.items() if day >= first}

    def _plus(self, before: DaySums, rows: Ints, shares: Floats) -> DaySums:
        profiles, goals = dict(before.profiles), {}
        for id_ in np.unique(self.profiles[rows]).tolist():
            own, old = rows[self.profiles[rows] == id_], profiles.get(id_, ProfileSums())
            profiles[id_] = ProfileSums(
                old.sessions + float(shares[own].sum(dtype=float)),
                old.weight + float(shares[own] @ self.weights[own]),
                old.marks | int(np.bitwise_or.reduce(self.marks[own])),
            )
        weights = shares[rows] * self.weights[rows]
        visitors = shares[rows] @ self.visitor_parts[rows]
        for name, reached in self.reached.items():
            added = weights.sum(), weights @ reached[rows], visitors
            goals[name] = GoalSums(*np.add(before.goals.get(name, GoalSums()), added).tolist())
        largest = sorted(profiles.items(), key=lambda item: -item[1].sessions)[:_MAX_PROFILES]
        return DaySums(dict(largest), goals)


def _published(day: int, sums: DaySums, goals: set[str], least: int) -> Day | None:
    """Withhold what has fewer than `least` visitors.

    The other counts are then rounded to multiples of that, so that no subtraction gives it away.
    """

    def has_enough(sessions: float, marks: int) -> bool:
        return sessions >= least and marks.bit_count() >= min(least, _MOST_MARKS)

    parts = sums.profiles
    sessions = sum(it.sessions for it in parts.values())
    marks = np.bitwise_or.reduce(np.array([it.marks for it in parts.values()], np.uint64))
    if not has_enough(sessions, int(marks)):
        return None
    profiles = {id_: it for id_, it in parts.items() if id_ > UNASSIGNED}
    shown = {id_: it.weight for id_, it in profiles.items() if has_enough(it.sessions, it.marks)}
    rest = sum(it.weight for id_, it in parts.items() if id_ != AT_GOAL and id_ not in shown)
    if len(shown) < len(profiles):
        shown = {id_: round(weight / least) for id_, weight in shown.items()}
        rest = round(rest / least)
    total = sum(shown.values()) + rest
    return Day(
        date=date(1970, 1, 1) + timedelta(days=day),
        sessions=round(sessions),
        shares={id_: round(weight / total, _DIGITS) for id_, weight in shown.items() if weight},
        goals={name: _rate(it) for name, it in sums.goals.items() if name in goals},
    )


def _rate(sums: GoalSums) -> GoalRate:
    figures = wilson_intervals(np.array([sums.reached / sums.weight]), np.array([sums.visitors]))
    rate, low, high = figures[0].round(_DIGITS + 1).tolist()
    return GoalRate(rate=rate, low=low, high=high)
