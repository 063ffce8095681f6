"""From counts and profiles to a recommender."""

from collections.abc import Sequence

import numpy as np

from visitprofiles.arrays import Floats
from visitprofiles.profiles.message import Profile
from visitprofiles.recommend.counts import Table
from visitprofiles.recommend.memory import Tally
from visitprofiles.recommend.pages import NO_PAGE, Pages, page_hashes
from visitprofiles.recommend.patterns import matches_rules
from visitprofiles.recommend.recommender import Recommender
from visitprofiles.recommend.rows import Entries, build_rows, counted_entries, entries_of
from visitprofiles.recommend.sections import section_entries
from visitprofiles.recommend.signals import PRIOR
from visitprofiles.recommend.steps import Steps
from visitprofiles.recommend.voters import Voters
from visitprofiles.settings import Settings

_TRENDING_SESSIONS = 1000


def build_recommender(
    tally: Tally,
    trending: Floats,
    profiles: Sequence[Profile],
    gone: frozenset[str],
    settings: Settings,
) -> Recommender:
    """Return a recommender with the weights that hold before any fitting."""
    pages = tally.pages.without_private_urls(settings.min_page_visitors, gone)
    showable = matches_rules(pages.urls, settings) & (pages.sessions > 0)
    sections, by_section = section_entries(pages.urls, showable, pages.sessions)
    tables = [
        *counted_entries(tally.counts),
        by_section,
        _profile_entries(profiles, pages),
        _single_row(Table.POPULAR, pages.sessions),
        _single_row(Table.TRENDING, trending[: len(pages)]),
    ]
    return Recommender(pages, showable, sections, profiles, build_rows(tables, showable), PRIOR)


def trending_votes(voters: Voters, stop: int) -> Floats:
    """Count, by page number, what the last sessions before `stop` went on to from their first."""
    latest = voters.take(np.arange(max(0, stop - _TRENDING_SESSIONS), stop))
    onward = Steps.of(latest.sessions).is_new.copy()
    onward[latest.sessions.offsets[:-1]] = False
    return np.bincount(latest.pages[onward], latest.votes[onward], NO_PAGE).astype(np.float32)


def _single_row(table: Table, votes: Floats) -> Entries:
    pages = np.flatnonzero(votes)
    return entries_of(table, np.zeros_like(pages), pages, votes[pages])


def _profile_entries(profiles: Sequence[Profile], pages: Pages) -> Entries:
    groups = np.repeat(np.arange(len(profiles)), [len(profile.pages) for profile in profiles])
    numbers = pages.numbers(page_hashes(page.url for p in profiles for page in p.pages))
    votes = np.array([page.weight * p.sessions for p in profiles for page in p.pages])
    listed = numbers != NO_PAGE
    return entries_of(Table.PROFILE, groups[listed], numbers[listed], votes[listed])
