"""Adds to the message who came from where, and to what end: context, goals and audiences."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from visitprofiles.arrays import Bools, Floats, Ints, top
from visitprofiles.logs.views import Channel, Device
from visitprofiles.profiles.audiences import AudienceClassifier, parse_audiences, typical_pages
from visitprofiles.profiles.describing.rates import Groups
from visitprofiles.profiles.describing.summaries import drop_reasons
from visitprofiles.profiles.grouping.inputs import max_visitor_sessions, visitor_weights
from visitprofiles.profiles.message import Audience, GoalRate, ModelMessage
from visitprofiles.profiles.model import ProfileModel
from visitprofiles.profiles.pages.window_pages import WindowPages
from visitprofiles.sessions import Window
from visitprofiles.sessions.goals import Conversions
from visitprofiles.settings import ProfileSettings

_DIGITS = 5


class Assignment(NamedTuple):
    """What a fit made of the sessions that it was given."""

    labels: Ints
    window_pages: WindowPages


@dataclass(frozen=True)
class VisitContext:
    """The fields that the message gains."""

    of_profiles: list[dict[str, Any]]
    of_window: dict[str, Any]
    audiences: list[Audience]
    notes: list[str]

    @classmethod
    def of(
        cls,
        model: ProfileModel,
        window: Window,
        conversions: Conversions,
        assignment: Assignment | None,
        settings: ProfileSettings,
    ) -> Self:
        """`assignment` is of `conversions.before`, if any. The model's message is not read."""
        visits, each, whole = _Visits(window, conversions, settings), [], {}
        if len(window.sessions):
            unassigned = len(model.warm_start.registry.present)
            of_session = np.full(len(window.sessions), unassigned)
            if assignment:
                of_session[conversions.has_before] = assignment.labels
            of_failed = model.session_labels(window.errors.failed)
            *each, _, whole = visits.describe(unassigned + 1, of_session, of_failed, of_session)
        audiences = _audiences(model, visits, assignment, settings)
        whole |= {"dropped": drop_reasons(window.dropped)}
        return cls(each, whole, audiences, _notes(window, conversions, settings))

    def added_to(self, message: ModelMessage) -> ModelMessage:
        pairs = zip(message.profiles, self.of_profiles, strict=True)
        fields = {
            "profiles": [profile.model_copy(update=own) for profile, own in pairs],
            "window": message.window.model_copy(update=self.of_window),
            "audiences": self.audiences,
            "notes": message.notes + self.notes,
        }
        return message.model_copy(update=fields)


@dataclass(frozen=True)
class _Visits:
    """A window's sessions and failed visits, which can be described under any grouping."""

    window: Window
    conversions: Conversions
    settings: ProfileSettings

    @cached_property
    def weights(self) -> Floats:
        return visitor_weights(self.window.sessions, max_visitor_sessions(self.window.sessions))

    def describe(
        self, count: int, labels: Ints, of_failed: Ints, before_goals: Ints
    ) -> list[dict[str, Any]]:
        """Return the fields of each of `count` groups, and then of all together.

        The arrays give the group of each session, each failed visit, and each session as it was
        before its first goal.
        """
        sessions, least = self.window.sessions, self.settings.min_page_visitors
        groups = Groups(labels, count, sessions.visitor_numbers, self.weights)
        sources, devices = (
            groups.shares(sessions.at_entry(name), len(kinds), least)
            for name, kinds in (("channel", Channel), ("device", Device))
        )
        errors = self._error_shares(count, labels, of_failed)
        groups = Groups(before_goals, count, sessions.visitor_numbers, self.weights)
        goals = {name: groups.rates(marked) for name, marked in self.conversions.reached.items()}
        return [
            {
                "sources": _by_name(sources[at], Channel),
                "devices": _by_name(devices[at], Device),
                "error_share": errors[at],
                "goals": {name: _goal_rate(rates[at]) for name, rates in goals.items()},
            }
            for at in range(count + 1)
        ]

    @cached_property
    def _met_errors(self) -> Bools:
        return self.window.errors.met_by(self.window.sessions, self.settings.timeout_ms)

    def _error_shares(self, count: int, labels: Ints, of_failed: Ints) -> list[float | None]:
        sessions, errors = self.window.sessions, self.window.errors
        failed, cap = errors.failed, max_visitor_sessions(sessions)
        if errors.markers.is_empty():
            # Rows with no address are from 0.1.0 or an application, which tell of no errors.
            return [0.0 if sessions.at_entry("address").any() else None] * (count + 1)
        # A visitor who is in both must not count as two.
        visitors = np.append(sessions.visitors, failed.visitors)
        numbers = np.unique(visitors, False, True)[1] if len(failed) else sessions.visitor_numbers
        weights = np.append(self.weights, errors.chances * visitor_weights(failed, cap))
        met = np.append(self._met_errors, np.ones(len(failed), bool)).astype(np.int64)
        groups = Groups(np.append(labels, of_failed), count, numbers, weights)
        shares = groups.shares(met, 2, self.settings.min_page_visitors)
        return list(shares[:, 1].round(_DIGITS).tolist())


def _by_name(shares: Floats, kinds: type[IntEnum]) -> dict[str, float]:
    return {kinds(at).name.lower(): round(float(shares[at]), _DIGITS) for at in top(shares, 99)}


def _goal_rate(figures: Floats) -> GoalRate:
    rate, low, high = figures.round(_DIGITS + 1).tolist()
    return GoalRate(rate=rate, low=low, high=high)


def _audiences(
    model: ProfileModel, visits: _Visits, assignment: Assignment | None, settings: ProfileSettings
) -> list[Audience]:
    if not (prefixes := parse_audiences(settings.audience)):
        return []
    sessions, conversions = visits.window.sessions, visits.conversions
    typical = {
        name: typical_pages(each, assignment.window_pages) if assignment else []
        for name, each in prefixes.items()
    }
    classifier = AudienceClassifier(
        prefixes, (url for urls in typical.values() for url in urls), model.warm_start.hierarchy
    )
    is_in = was_in = classifier.session_memberships(sessions) > 0
    if conversions.before is not sessions:
        rows = np.flatnonzero(np.logical_or.reduce([*conversions.reached.values()]))
        was_in, cut = is_in & conversions.has_before, conversions.take(rows)
        was_in[:, rows[cut.has_before]] = classifier.session_memberships(cut.before) > 0
    failed_in = classifier.session_memberships(visits.window.errors.failed) > 0

    audiences = []
    for name, *marked in zip(prefixes, is_in, failed_in, was_in, strict=True):
        audience = Audience(name=name, prefixes=prefixes[name], typical_pages=typical[name])
        visitors = np.count_nonzero(np.bincount(sessions.visitor_numbers[marked[0]]))
        if visitors >= settings.min_page_visitors:
            _, fields, _ = visits.describe(2, *(each.astype(np.int64) for each in marked))
            share = round(float(np.average(marked[0], weights=visits.weights)), _DIGITS)
            fields |= {"share": share, "sessions": int(marked[0].sum())}
            audience = audience.model_copy(update=fields)
        audiences.append(audience)
    return audiences


def _notes(window: Window, conversions: Conversions, settings: ProfileSettings) -> list[str]:
    if not len(window.sessions):
        return []
    if settings.goal and not conversions.reached:
        return ["Goals need a log with times, so these sessions have none."]
    notes = [
        f"No person's session reached the goal {name}, though {len(window.goal_hits[name]):,} "
        "requests matched it: they are robots', or of visitors who viewed no page."
        if len(window.goal_hits[name])
        else f"Nothing in the window matched the goal {name}."
        for name, reached in conversions.reached.items()
        if not reached.any()
    ]
    if began := int((~conversions.has_before).sum()):
        notes.append(
            f"{began:,} of the sessions began at a goal. They count in the window's rate, "
            "but in no profile, and the profiles' shares are of the others."
        )
    return notes
