"""Builds a recommender from counts and profiles: for each context, its likeliest pages."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Floats, Ints, offsets_of
from visitprofiles.catalogue import Listing
from visitprofiles.profiles.message import Profile
from visitprofiles.profiles.pages.sections import section_names, section_table
from visitprofiles.recommend import tuning
from visitprofiles.recommend.serving.recommender import Recommender
from visitprofiles.recommend.signals import COVERAGE_PRIOR, PRIOR
from visitprofiles.recommend.tables import (
    NO_PAGE,
    PAGE_BITS,
    START,
    Context,
    PageTable,
    Rows,
    page_hashes,
    row_keys,
    split_keys,
)
from visitprofiles.recommend.training.counts import Counts
from visitprofiles.recommend.training.decayed_counts import PageCounts
from visitprofiles.recommend.training.weighted_sessions import Steps, WeightedSessions
from visitprofiles.recommend.url_rules import allowed_entries, matches_rules
from visitprofiles.settings import Settings


class RowEntries(NamedTuple):
    """Rows at full length, in any order."""

    rows: Ints
    pages: Ints
    chances: Floats
    totals: Floats

    def take(self, kept: Bools) -> "RowEntries":
        return RowEntries(self.rows[kept], self.pages[kept], self.chances[kept], self.totals[kept])


def build_recommender(
    counted: PageCounts,
    trending: Floats,
    profiles: Sequence[Profile],
    gone: frozenset[str],
    settings: Settings,
    listing: Listing | None = None,
) -> Recommender:
    """Return a recommender with the weights that hold before any fitting."""
    listed = np.zeros(len(counted.pages), bool)
    if listing is not None:
        # What is sold out stays in the rows, so that its return need not wait for a model.
        listed = np.append(allowed_entries(listing), False)[listing.places_of(counted.pages.urls)]
    pages = counted.pages.without_private_urls(settings, gone, listed)
    showable = matches_rules(pages.urls, settings) if listing is None else listed
    showable &= (pages.sessions > 0) & pages.urls.is_not_null().to_numpy()
    sections, by_section = _section_entries(pages.urls, showable, pages.sessions)
    tables = [
        *_counted_entries(counted.counts),
        by_section,
        _profile_entries(profiles, pages),
        _single_row(Context.POPULAR, pages.sessions),
        _single_row(Context.TRENDING, trending[: len(pages)]),
    ]
    rows = _build_rows(tables, showable)
    return Recommender(pages, showable, sections, profiles, rows, PRIOR, COVERAGE_PRIOR, listing)


def trending_votes(weighted: WeightedSessions, stop: int) -> Floats:
    """Count, by page number, what the last sessions before `stop` went on to from their first."""
    latest = weighted.take(np.arange(max(0, stop - tuning.TRENDING_SESSIONS), stop))
    onward = Steps.of(latest.sessions).is_new.copy()
    onward[latest.sessions.offsets[:-1]] = False
    return np.bincount(latest.pages[onward], latest.votes[onward], NO_PAGE).astype(np.float32)


def _counted_entries(counts: Counts) -> list[RowEntries]:
    later = counts.table(Context.LATER)
    _, source, _, page = split_keys(later.keys)
    return [
        _next_entries(counts.table(Context.NEXT), counts.table(Context.SEEN)),
        _strongest(_shares(counts.table(Context.PATH))),
        _strongest(_shares(counts.table(Context.FURTHER_BACK))),
        _shares(later),
        _entries_of(Context.EARLIER, page, source, later.values),
    ]


def _entries_of(table: Context, groups: Ints, pages: Ints, votes: Floats) -> RowEntries:
    """Return a row for each group, of its pages' shares of the votes."""
    totals = np.bincount(groups, votes).astype(np.float32)[groups]
    return RowEntries(
        row_keys(table, groups, START), pages, votes / (totals + tuning.SMOOTHING_VOTES), totals
    )


def _build_rows(tables: Iterable[RowEntries], showable: Bools) -> Rows:
    """Join tables, given in the order of their numbers, and cut each row short."""
    parts = [_cut(table.take(showable[table.pages])) for table in tables]
    keys, totals, lengths, pages, chances = map(np.concatenate, zip(*parts, strict=True))
    starts = offsets_of(lengths).astype(np.int32)
    return Rows(keys, totals.astype(np.float32), starts, pages.astype(np.int32), chances)


def _shares(counts: Counts) -> RowEntries:
    rows = counts.keys >> PAGE_BITS
    groups = np.cumsum(np.diff(rows, prepend=rows[:1]) != 0)
    totals = np.bincount(groups, counts.values).astype(np.float32)[groups]
    return RowEntries(
        rows, counts.keys & NO_PAGE, counts.values / (totals + tuning.SMOOTHING_VOTES), totals
    )


def _next_entries(following: Counts, seen: Counts) -> RowEntries:
    """Judge each page only by the steps at which it had not been seen, and so could be next."""
    entries = _shares(following)
    keys = following.keys + (row_keys(Context.SEEN - Context.NEXT) << PAGE_BITS)
    places = np.searchsorted(seen.keys, keys)
    barred = np.append(seen.values, 0)[places] * (np.append(seen.keys, 0)[places] == keys)
    chances = np.maximum(entries.totals - barred, following.values) + tuning.SMOOTHING_VOTES
    return entries._replace(chances=following.values / chances)


def _strongest(entries: RowEntries) -> RowEntries:
    """Drop the rows of fewest votes when there are too many."""
    if len(entries.rows) <= tuning.MAX_PAIR_COUNTS:
        return entries
    kept = (
        entries.totals
        > np.partition(entries.totals, -tuning.MAX_PAIR_COUNTS)[-tuning.MAX_PAIR_COUNTS]
    )
    return entries.take(kept)


def _cut(entries: RowEntries) -> tuple[Ints, Floats, Ints, Ints, Floats]:
    keys, firsts, groups, lengths = np.unique(entries.rows, True, True, True)
    # The bits of a positive float sort as it does, so one sort orders rows and their chances.
    bits = entries.chances.astype(np.float32).view(np.int32).astype(np.int64) >> 8
    packed = np.sort((groups << 23 | (2**23 - 1 - bits)) << PAGE_BITS | entries.pages)
    places = np.arange(len(packed)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    packed = packed[places < tuning.ROW_LENGTH]
    chances = ((~packed >> PAGE_BITS & 2**23 - 1) << 8).astype(np.int32).view(np.float32)
    return (
        keys,
        entries.totals[firsts],
        np.minimum(lengths, tuning.ROW_LENGTH),
        packed & NO_PAGE,
        chances,
    )


def _single_row(table: Context, votes: Floats) -> RowEntries:
    pages = np.flatnonzero(votes)
    return _entries_of(table, np.zeros_like(pages), pages, votes[pages])


def _profile_entries(profiles: Sequence[Profile], pages: PageTable) -> RowEntries:
    groups = np.repeat(np.arange(len(profiles)), [len(profile.pages) for profile in profiles])
    numbers = pages.numbers(page_hashes(page.url for p in profiles for page in p.pages))
    votes = np.array([page.weight * p.sessions for p in profiles for page in p.pages])
    listed = numbers != NO_PAGE
    return _entries_of(Context.PROFILE, groups[listed], numbers[listed], votes[listed])


def _section_entries(
    urls: pl.Series, showable: Bools, popularity: Floats
) -> tuple[dict[str, int], RowEntries]:
    """Return how many showable pages are under each section, and a row of them for each."""
    shown = np.flatnonzero(showable)
    shown = shown[urls.gather(shown).arg_sort().to_numpy()]
    urls = urls.gather(shown)
    names = section_names(urls, tuning.SECTION_LEVELS)[: tuning.MAX_PAGES]
    cells = section_table(urls, names).tocoo()
    pages, numbers = shown[cells.row], cells.col.astype(np.int64)
    sizes = dict(zip(names, np.bincount(numbers).tolist(), strict=True))
    return sizes, _entries_of(Context.SECTION, numbers, pages, popularity[pages])
