"""Builds a recommender from counts and profiles: for each context, its likeliest pages."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools, Floats, Ints, offsets_of, stable_order
from visitprofiles.catalogue import Listing
from visitprofiles.kernels import byte_kernel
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
    row_keys,
    url_hashes,
)
from visitprofiles.recommend.training.counts import Counts
from visitprofiles.recommend.training.decayed_counts import PageCounts
from visitprofiles.recommend.training.weighted_sessions import Steps, WeightedSessions
from visitprofiles.recommend.tuning import ROW_LENGTH, SMOOTHING_VOTES
from visitprofiles.recommend.url_rules import allowed_entries, matches_rules
from visitprofiles.sessions.hash_join import positions_in
from visitprofiles.sessions.table import differs
from visitprofiles.settings import Settings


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
    sections, by_section = _by_section(pages.urls, showable, pages.sessions)
    counts = counted.counts
    tables = [
        following := counts.table(Context.NEXT),
        _strongest(counts.table(Context.PATH)),
        _strongest(counts.table(Context.FURTHER_BACK)),
        later := counts.table(Context.LATER),
        _reversed(later),
        by_section,
        _by_profile(profiles, pages),
        _single_row(Context.POPULAR, pages.sessions),
        _single_row(Context.TRENDING, trending[: len(pages)]),
    ]
    rows = _build_rows(tables, _votes_when_seen(following, counts.table(Context.SEEN)), showable)
    return Recommender(pages, showable, sections, profiles, rows, PRIOR, COVERAGE_PRIOR, listing)


def trending_votes(weighted: WeightedSessions, stop: int) -> Floats:
    """Count, by page number, what the last sessions before `stop` went on to from their first."""
    latest = weighted.take(np.arange(max(0, stop - tuning.TRENDING_SESSIONS), stop))
    onward = Steps.of(latest.sessions).is_new.copy()
    onward[latest.sessions.offsets[:-1]] = False
    return np.bincount(latest.pages[onward], latest.votes[onward], NO_PAGE).astype(np.float32)


def _table(context: Context, rows: Ints, pages: Ints, votes: Floats) -> Counts:
    """`rows` must be sorted. Pages need not be, for `_build_rows`."""
    return Counts(row_keys(context, rows, START) << PAGE_BITS | pages, votes.astype(np.float32))


def _strongest(counts: Counts) -> Counts:
    """Drop the rows of fewest votes when there are too many."""
    if len(counts) <= tuning.MAX_PAIR_COUNTS:
        return counts
    rows = np.cumsum(differs(counts.keys >> PAGE_BITS))
    totals = np.bincount(rows, counts.values).astype(np.float32).take(rows)
    least = np.partition(totals, -tuning.MAX_PAIR_COUNTS)[-tuning.MAX_PAIR_COUNTS]
    return counts.take(np.flatnonzero(totals > least))


def _reversed(later: Counts) -> Counts:
    later = later.take(stable_order(later.keys & NO_PAGE))
    sources = later.keys >> 2 * PAGE_BITS & NO_PAGE
    return _table(Context.EARLIER, later.keys & NO_PAGE, sources, later.values)


def _by_section(
    urls: pl.Series, showable: Bools, popularity: Floats
) -> tuple[dict[str, int], Counts]:
    """Return how many showable pages are under each section, and a row of them for each."""
    shown = np.flatnonzero(showable)
    shown = shown[urls.gather(shown).arg_sort().to_numpy()]
    urls = urls.gather(shown)
    names = section_names(urls, tuning.SECTION_LEVELS)[: tuning.MAX_PAGES]
    table = section_table(urls, names)
    sizes, pages = np.diff(table.indptr), shown[table.indices]
    rows = _table(
        Context.SECTION, np.repeat(np.arange(len(names)), sizes), pages, popularity[pages]
    )
    return dict(zip(names, sizes.tolist(), strict=True)), rows


def _by_profile(profiles: Sequence[Profile], pages: PageTable) -> Counts:
    rows = np.repeat(np.arange(len(profiles)), [len(profile.pages) for profile in profiles])
    numbers = pages.numbers(url_hashes(page.url for p in profiles for page in p.pages))
    votes = np.array([page.weight * p.sessions for p in profiles for page in p.pages])
    listed = numbers != NO_PAGE
    return _table(Context.PROFILE, rows[listed], numbers[listed], votes[listed])


def _single_row(context: Context, votes: Floats) -> Counts:
    pages = np.flatnonzero(votes)
    return _table(context, np.zeros_like(pages), pages, votes[pages])


def _votes_when_seen(following: Counts, seen: Counts) -> Floats:
    """Return, for each count, the votes of its row at which its page could not be next."""
    keys = following.keys + (row_keys(Context.SEEN - Context.NEXT) << PAGE_BITS)
    votes: Floats = np.append(seen.values, 0)[positions_in(seen.keys, keys)]
    return votes


def _build_rows(tables: Sequence[Counts], barred: Floats, showable: Bools) -> Rows:
    """Join tables, given in the order of their contexts. `barred` is for the first of them."""
    keys, votes = map(np.concatenate, zip(*map(Counts.plain_arrays, tables), strict=True))
    starts = np.flatnonzero(differs(keys >> PAGE_BITS))
    totals, lengths = np.empty(len(starts), np.float32), np.empty(len(starts), np.int32)
    pages, chances = np.empty(len(keys), np.int32), np.empty(len(keys), np.float32)
    bounds, barred = np.append(starts, len(keys)), barred.astype(np.float32)
    size = _keep_likeliest(keys, votes, barred, bounds, showable, totals, lengths, pages, chances)
    kept = np.flatnonzero(lengths)
    offsets = offsets_of(lengths[kept]).astype(np.int32)
    row_ids = keys[starts[kept]] >> PAGE_BITS
    return Rows(row_ids, totals[kept], offsets, pages[:size].copy(), chances[:size].copy())


@byte_kernel
def _keep_likeliest(
    keys: Ints,
    votes: Floats,
    barred: Floats,
    bounds: Ints,
    showable: Bools,
    totals: Floats,
    lengths: Ints,
    pages: Ints,
    chances: Floats,
) -> int:
    """Write each row's likeliest pages in order, and return how many they are in all.

    A page is judged only by the votes at which it was not barred, and so could have been next.
    """
    end = 0
    for row in range(len(totals)):
        total, start = 0.0, end
        for entry in range(bounds[row], bounds[row + 1]):
            total += votes[entry]
        for entry in range(bounds[row], bounds[row + 1]):
            page, vote = keys[entry] & NO_PAGE, votes[entry]
            among = total - barred[entry] if entry < len(barred) else total
            chance = np.float32(vote / ((among if among > vote else vote) + SMOOTHING_VOTES))
            is_full = end - start == ROW_LENGTH
            if not showable[page] or (is_full and chance <= chances[end - 1]):
                continue
            end += not is_full
            place = end - 1
            while place > start and chances[place - 1] < chance:
                pages[place], chances[place] = pages[place - 1], chances[place - 1]
                place -= 1
            pages[place], chances[place] = page, chance
        totals[row], lengths[row] = total, end - start
    return end
