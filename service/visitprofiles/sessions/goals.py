"""Which sessions reached a goal, and what they had viewed by then."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Ints
from visitprofiles.logs.goals import parse_goals
from visitprofiles.sessions.markers import NO_SESSION, sessions_at
from visitprofiles.sessions.table import Sessions

_NEVER_MS = np.iinfo(np.int64).max


def goal_hits(
    histories: Sessions, is_view: Bools, parts: Ints, markers: pl.DataFrame, goals: Sequence[str]
) -> dict[str, pl.DataFrame]:
    """Return for each goal the `visitor`, `time_ms` and `is_view` of the rows that meet it.

    Pages are matched here too, under the names that they were stored with, so that a new rule
    applies to views that ingest read without it. A request that was taken for a part of a page
    counts, but a prefetch does not.
    """
    if not (by_name := parse_goals(goals)):
        return {}
    every_rule = [rule for rules in by_name.values() for rule in rules]
    counts = is_view.copy()
    counts[parts] = True
    marked, numbers = markers.filter(pl.col("goal") > 0), histories.column("goal")
    hits = {}
    for name, rules in by_name.items():
        met = [each.number for each in every_rule if any(rule.includes(each) for rule in rules)]
        is_goal = np.zeros(len(histories.urls), bool)
        for rule in rules:
            if rule.action == "GET":
                is_goal |= histories.urls.str.contains(rule.pattern.pattern).to_numpy()
        views = np.flatnonzero(counts & (is_goal[histories.pages] | np.isin(numbers, met)))
        viewed = {
            "visitor": histories.visitors[histories.owners[views]],
            "time_ms": histories.times_ms[views],
            "is_view": is_view[views],
        }
        others = marked.filter(pl.col("goal").is_in(met))
        hits[name] = pl.concat(
            [pl.DataFrame(viewed), others.select("visitor", "time_ms").with_columns(is_view=False)]
        )
    return hits


@dataclass(frozen=True)
class Conversions:
    """Each array has an item for each of `sessions`."""

    sessions: Sessions
    reached: dict[str, Bools]
    first_ms: Ints
    """When it first reached any goal."""

    @classmethod
    def of(cls, sessions: Sessions, hits: Mapping[str, pl.DataFrame], timeout_ms: int) -> Self:
        reached, first_ms = {}, np.full(len(sessions), _NEVER_MS)
        for name, rows in hits.items():
            owners = sessions_at(sessions, rows, timeout_ms)
            rows, owners = rows.filter(owners != NO_SESSION), owners[owners != NO_SESSION]
            reached[name] = np.bincount(owners, minlength=len(sessions)) > 0
            # A view in the second of a POST may be its answer, unless it is the session's first.
            times_ms = rows["time_ms"].to_numpy()
            is_on_entry = (times_ms == sessions.starts_ms[owners]) & ~rows["is_view"].to_numpy()
            np.minimum.at(first_ms, owners, times_ms + is_on_entry)
        return cls(sessions, reached, first_ms)

    @cached_property
    def has_before(self) -> Bools:
        return self.sessions.starts_ms < self.first_ms

    @cached_property
    def before(self) -> Sessions:
        """The sessions up to their first goal, without those that began at one."""
        if (self.first_ms == _NEVER_MS).all():
            return self.sessions
        before = self.sessions.take(self.has_before)
        before = before.keep_views(before.times_ms < self.first_ms[self.has_before][before.owners])
        return before.without_unused_urls()

    def take(self, chosen: Ints) -> Self:
        reached = {name: marked[chosen] for name, marked in self.reached.items()}
        return type(self)(self.sessions.take(chosen), reached, self.first_ms[chosen])
