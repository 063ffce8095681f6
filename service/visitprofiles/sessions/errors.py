"""Who met a server error: sessions, and visitors who were shown nothing else."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Floats
from visitprofiles.logs.views import VIEWS_SCHEMA, Flag, Kind, TrafficSource
from visitprofiles.sessions import tuning
from visitprofiles.sessions.aliases import without_spellings
from visitprofiles.sessions.cutting import cut_at_gaps, histories_of
from visitprofiles.sessions.hash_join import is_among, positions_in
from visitprofiles.sessions.markers import NO_SESSION, sessions_at
from visitprofiles.sessions.sets import PageSets
from visitprofiles.sessions.table import Sessions

_OF_ROBOTS = [Kind.PROBE.value, Kind.LOGIN.value, Kind.ROBOTS_TXT.value]


@dataclass(frozen=True)
class ServerErrors:
    markers: pl.DataFrame = field(default_factory=VIEWS_SCHEMA.to_frame)
    """The rows of all 5xx answers, robots' too."""
    failed: Sessions = field(default_factory=Sessions.empty)
    """The visits in which every page failed, by the pages that they asked for."""
    chances: Floats = field(default_factory=lambda: np.zeros(0))
    """That each of those was a person's."""

    @classmethod
    def of(cls, rows: pl.DataFrame, people: Sessions, robots: Sessions, timeout_ms: int) -> Self:
        """`rows` are the window's markers."""
        markers = rows.filter(pl.col("flags") & Flag.SERVER_ERROR.value > 0)
        alone = markers.filter(kind=Kind.FAILED_PAGE.value)
        for sessions in (people, robots):
            alone = alone.filter(sessions_at(sessions, alone, timeout_ms) == NO_SESSION)
        if alone.is_empty():
            return cls(markers)
        failed = cut_at_gaps(histories_of(alone, np.ones(len(alone), bool)), timeout_ms)
        asked, keys = without_spellings(failed.urls), without_spellings(people.urls)
        is_asked = keys.is_in(asked.implode())
        known = dict(zip(keys.filter(is_asked), people.urls.filter(is_asked), strict=True))
        failed = failed.renamed(pl.Series(map(known.get, asked, failed.urls)))
        suspects = rows["visitor"].to_numpy().compress(np.isin(rows["kind"], _OF_ROBOTS))
        is_robot = is_among(failed.visitors, np.append(suspects, robots.visitors))
        is_robot |= _is_scanning(failed, people)
        is_person = is_among(failed.visitors, people.visitors)
        is_person |= failed.count(failed.column("flags") & Flag.KNOWN_PERSON.value > 0) > 0
        chances = np.where(is_person, 1, _share_of_people(failed, people, robots) * ~is_robot)
        return cls(markers, failed.take(chances > 0), chances[chances > 0])

    def met_by(self, sessions: Sessions, timeout_ms: int) -> Bools:
        owners = sessions_at(sessions, self.markers, timeout_ms)
        return np.bincount(owners[owners != NO_SESSION], minlength=len(sessions)) > 0


def _is_scanning(failed: Sessions, people: Sessions) -> Bools:
    """Mark the visits that try many pages, or only pages that hardly anyone else knows of."""
    is_known = failed.urls.is_in(people.urls.implode()).to_numpy()
    is_known = (is_known | (failed.page_visitors >= tuning.AGREEING_VISITORS))[failed.pages]
    is_known |= failed.column("source") > TrafficSource.DIRECT.value
    found: Bools = (failed.count(is_known) == 0) | (PageSets.of(failed).sizes >= tuning.CRAWLED)
    return found


def _share_of_people(failed: Sessions, people: Sessions, robots: Sessions) -> Floats:
    """Return the share of people among the sessions with each visit's agent and kind of referrer.

    An error page has no assets to tell by. For a rare agent, the kind of referrer decides.
    """
    everyone = (failed, people, robots)
    sources, agents = (
        np.concatenate([each.at_entry(name) for each in everyone]) for name in ("source", "agent")
    )
    shares = np.ones(len(failed))
    for keys in (sources, agents.astype(np.uint64) << 8 | sources):
        numbers = positions_in(keys[: len(failed)], keys) + 1
        wanted, kept, dropped = np.split(numbers, [len(failed), len(failed) + len(people)])
        size = len(failed) + 1
        kept, dropped = (np.bincount(each, minlength=size)[wanted] for each in (kept, dropped))
        shares = (kept + shares) / (kept + dropped + 1)
    return shares
