"""The kernel of a lookup: weigh the rows that a session reads, and keep the best pages."""

import math
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from visitprofiles.arrays import Floats, Ints, offsets_of
from visitprofiles.catalogue import MAX_ROWS
from visitprofiles.kernels import brief_kernel, inlined
from visitprofiles.recommend.signals import FEATURES, NONE, READS, SIGNALS
from visitprofiles.recommend.tables import NO_PAGE, PAGE_BITS, START, Context, Rows
from visitprofiles.recommend.tuning import (
    FILLER_FADE,
    FILLER_SHARE,
    MIN_MEMBERSHIP,
    ROW_LENGTH,
    SIMILAR_LENGTH,
)

MAX_LIMIT = 100
MAX_PROFILES = 256
N_SIGNALS = len(SIGNALS)
N_READS = len(READS)
FILLER = N_READS + MAX_PROFILES
"""A page's origin when no row gave it. Other origins are a read, or `N_READS` plus a profile."""
PINNED = FILLER + 1
ORIGINS = PINNED + 1
"""A result's cause is its origin, plus this times the session's page that the read started at."""

EXAMPLE_SIZE = 2 * N_SIGNALS + len(FEATURES)
TARGET_CHANCES, MASSES, FEATURE_VALUES = 0, N_SIGNALS, 2 * N_SIGNALS
"""Where the parts of an example begin: each signal's chance for the target, its summed chances for
the pages that can be shown, and the features."""

_NEXT, _PATH, _PROFILES, _SAME_WORDS = map(
    [signal.name for signal in SIGNALS].index, ("next", "path", "profiles", "same_words")
)
_CONSTANT, _PAGE_VOTES, _PATH_VOTES, _LENGTH, _NEXT_UNSEEN, _PATH_UNSEEN, _CAME_BACK = range(
    FEATURE_VALUES, EXAMPLE_SIZE
)
_SECTION, _PROFILE, _TRENDING = map(int, (Context.SECTION, Context.PROFILE, Context.TRENDING))
_WORDS = int(Context.WORDS)
_MAX_PAGES = NO_PAGE + 1 + MAX_ROWS
"""A catalogue's pages that the model lacks are numbered after its own."""
_SEEN = -1.0
"""The score of a page that the session has viewed, or that the lookup excludes."""
_NO_KEY = -1
_TINY = 1e-30
_MAX_LOG_ODDS = 9.0
"""Keeps the coverage further from 1 than rounding can carry a sum of scores."""

_Records: TypeAlias = NDArray[Any]


QUERY = np.dtype(
    [
        ("length", "i4"),  # How many distinct pages the session has.
        ("excluded", "i4"),
        ("came_back", "i4"),  # Whether the last page was viewed earlier in the session too.
        ("target", "i4"),  # The page that did come next, when an example is wanted.
        ("limit", "i4"),
        ("allowed", "i4", 4),  # Two ranges of `Tables.places`.
        ("section", "i4"),  # The row of the last page's section, or `NO_PAGE`.
        ("is_rare", "i4"),
        ("word_pages", "i4", 2 * SIMILAR_LENGTH),  # As `SimilarPages.rows` gives them.
        ("word_chances", "f4", 2 * SIMILAR_LENGTH),
    ]
)
"""What the kernel is told of a lookup. From `section` on, it depends on the last page alone."""


class Tables(NamedTuple):
    """All that the kernel reads of a model. The first five are `Rows`."""

    keys: Ints
    totals: Floats
    starts: Ints
    pages: Ints
    chances: Floats
    first_rows: Ints
    """As the function of that name gives them."""
    coefficients: Floats
    coverage: Floats
    places: Ints
    """Each page's place in the order of URLs, or -1 if it is never shown."""
    pinned: Ints
    popular: Ints
    """The pages that may be shown, the most viewed first."""


def first_rows(rows: Rows) -> Ints:
    """Return `[context, first page]`: where its rows begin. A last column ends each context."""
    contexts, firsts = rows.keys >> 2 * PAGE_BITS, rows.keys >> PAGE_BITS & NO_PAGE
    width = int(firsts.max(initial=0)) + 2
    counts = np.bincount(contexts * width + firsts, minlength=len(Context) * width)
    return offsets_of(counts)[:-1].astype(np.int32).reshape(-1, width)


class Buffers(NamedTuple):
    """What `blend` works in. Every call can share them, since it keeps the interpreter lock."""

    found: _Records
    """The rows that the session reads."""
    entries: _Records
    """Those rows' pages that the list may hold, with their chances."""
    signal_weights: Floats
    by_page: _Records
    """Each page's score, its largest part, and that part's origin. Scores are 0 between calls."""
    candidates: Ints
    """The pages that have a score."""

    @classmethod
    def empty(cls) -> Self:
        found = [("weight", "f8"), ("votes", "f8")]
        found += [(name, "i8") for name in ("start", "stop", "by_words", "signal", "origin")]
        return cls(
            found=np.zeros(FILLER, found),
            entries=np.zeros(FILLER * ROW_LENGTH, [("page", "u4"), ("chance", "f4")]),
            signal_weights=np.zeros(N_SIGNALS),
            by_page=np.zeros(_MAX_PAGES, [("score", "f4"), ("largest", "f4"), ("origin", "i4")]),
            candidates=np.zeros(FILLER * ROW_LENGTH, np.uint32),
        )


class Ranking(NamedTuple):
    """The lists of several sessions, best first. List `i` is at `offsets[i]:offsets[i + 1]`."""

    offsets: Ints
    pages: Ints
    scores: Floats
    causes: Ints
    examples: Floats
    """For each session, what the weights of the signals are fitted on."""

    @classmethod
    def empty(cls, sessions: int, slots: int) -> Self:
        offsets, examples = np.zeros(sessions + 1, np.int64), np.zeros((sessions, EXAMPLE_SIZE))
        pages, causes = np.empty(slots, np.int64), np.empty(slots, np.int64)
        return cls(offsets, pages, np.empty(slots), causes, examples)


_BUFFERS = Buffers.empty()


def blend(
    queries: _Records, barred: Ints, memberships: Floats, tables: Tables, into: Ranking, first: int
) -> None:
    """Write the lists of the sessions from `first` on.

    `barred` has each query's distinct pages, latest first, and then those that it excludes.
    """
    # Slices are plain tuples, whose types numba checks in half the time of named ones.
    _blend(queries, barred, memberships, tables[:], _BUFFERS[:], into[:], first)


@brief_kernel
def _blend(
    queries: _Records,
    all_barred: Ints,
    memberships: Floats,
    table_arrays: tuple[Any, ...],
    buffer_arrays: tuple[Any, ...],
    ranking_arrays: tuple[Any, ...],
    first: int,
) -> None:
    tables, ranking, stop = Tables(*table_arrays), Ranking(*ranking_arrays), 0
    all_found, entries, signal_weights, by_page, candidates = buffer_arrays
    for number in range(len(queries)):
        query, session = queries[number], first + number
        start, stop = stop, stop + query["length"] + query["excluded"]
        barred, example = all_barred[start:stop], ranking.examples[session]
        for page in barred:
            by_page[page]["score"] = _SEEN

        found = all_found[: _find_rows(query, barred, memberships[session], tables, all_found)]
        _gather(query, found, tables, by_page, entries)
        _fill_example(query, found, entries, example)
        covered = _covered(example, tables.coverage)
        _weigh_rows(found, example, tables.coefficients, covered, signal_weights)
        scored = candidates[: _sum_scores(found, entries, by_page, candidates)]

        begin = ranking.offsets[session]
        full = begin + query["limit"]
        after_pins = _place_pins(query, tables, by_page, ranking, begin, full)
        end = _keep_best(scored, by_page, ranking, after_pins, full)
        end = _fill_up(query, tables, by_page, 1 - covered, ranking, after_pins, end, full)
        ranking.offsets[session + 1] = end

        for slot in range(begin, end):
            by_page[ranking.pages[slot]]["score"] = 0
            origin = ranking.causes[slot]
            if origin < N_READS and READS[origin]["first"] != NONE:
                ranking.causes[slot] += ORIGINS * barred[READS[origin]["first"]]
        for page in scored:
            by_page[page]["score"] = by_page[page]["largest"] = 0
        for page in barred:
            by_page[page]["score"] = 0


@inlined
def _allows(query: Any, place: int) -> bool:
    ranges = query["allowed"]
    is_own: bool = (ranges[0] <= place) & (place < ranges[1])
    names_no_host: bool = (ranges[2] <= place) & (place < ranges[3])
    return is_own | names_no_host


@inlined
def _find_rows(
    query: Any, barred: Ints, memberships: Floats, tables: Tables, found: _Records
) -> int:
    """List the rows that exist for the session, each weighted within its signal, and count them."""
    count, keys = 0, tables.keys
    for origin in range(N_READS + min(len(memberships), MAX_PROFILES)):
        if origin < N_READS:
            read = READS[origin]
            signal, weight = read["signal"], read["fade"]
            if read["context"] == _WORDS:
                slot = found[count]
                slot["start"] = 0 if signal == _SAME_WORDS else SIMILAR_LENGTH
                slot["stop"], slot["by_words"] = slot["start"] + SIMILAR_LENGTH, True
                slot["signal"], slot["origin"], slot["weight"] = signal, origin, weight
                count += 1
                continue
            key = _key_for(query, barred, read["context"], read["first"], read["second"])
        else:
            profile = origin - N_READS
            signal, weight = _PROFILES, memberships[profile]
            key = (_PROFILE << PAGE_BITS | profile) << PAGE_BITS | START
            if weight < MIN_MEMBERSHIP:
                continue
        context, first = key >> 2 * PAGE_BITS, key >> PAGE_BITS & NO_PAGE
        if key == _NO_KEY or first + 1 >= tables.first_rows.shape[1]:
            continue
        row, stop = tables.first_rows[context, first], tables.first_rows[context, first + 1]
        while row < stop:  # A binary search, which compiles sooner than searchsorted.
            middle = (row + stop) >> 1
            if keys[middle] < key:
                row = middle + 1
            else:
                stop = middle
        if row < len(keys) and keys[row] == key:
            slot = found[count]
            slot["start"], slot["stop"] = tables.starts[row], tables.starts[row + 1]
            slot["votes"], slot["by_words"] = tables.totals[row], False
            slot["signal"], slot["origin"], slot["weight"] = signal, origin, weight
            count += 1
    return count


@inlined
def _key_for(query: Any, barred: Ints, context: int, first_place: int, second_place: int) -> int:
    """Return the key of the row that one of `READS` names, or `_NO_KEY` if it does not apply."""
    length = query["length"]
    # The page before a session's only one is START. No place further back has a stand-in.
    if first_place >= length or second_place >= max(length, 2):
        return _NO_KEY
    first = 0
    if first_place != NONE:
        first = min(barred[first_place], NO_PAGE)
    elif context == _SECTION:
        first = query["section"]
    elif query["is_rare"] and query["section"] != NO_PAGE:
        return _NO_KEY  # A rare page's section comes before anything site-wide.
    elif context == _TRENDING and not length:
        return _NO_KEY
    second: int = min(barred[second_place], NO_PAGE) if 0 <= second_place < length else START
    return (context << PAGE_BITS | first) << PAGE_BITS | second


@inlined
def _gather(
    query: Any, found: _Records, tables: Tables, by_page: _Records, entries: _Records
) -> None:
    """Copy the entries of pages that the list may hold, and point each row at its copies."""
    count, places = np.uint64(0), tables.places
    for each in found:
        pages = query["word_pages"][:] if each["by_words"] else tables.pages
        chances = query["word_chances"][:] if each["by_words"] else tables.chances
        start, each["start"] = each["start"], count
        # Unsigned indices spare the check for negative ones, and sums spare a branch to mispredict.
        for entry in range(np.uint64(start), np.uint64(min(each["stop"], start + ROW_LENGTH))):
            page = np.uint32(pages[entry])
            if page == NO_PAGE:
                break
            entries[count]["page"], entries[count]["chance"] = page, chances[entry]
            count += np.uint64((by_page[page]["score"] != _SEEN) & _allows(query, places[page]))
        each["stop"] = count


@inlined
def _fill_example(query: Any, found: _Records, entries: _Records, example: Floats) -> None:
    page_votes = path_votes = 0.0
    for each in found:
        signal, mass = each["signal"], 0.0
        if signal == _NEXT:
            page_votes = each["votes"]
        elif signal == _PATH:
            path_votes = each["votes"]
        for entry in entries[each["start"] : each["stop"]]:
            mass += entry["chance"]
            if entry["page"] == query["target"]:
                example[TARGET_CHANCES + signal] += each["weight"] * entry["chance"]
        example[MASSES + signal] += each["weight"] * mass

    # Features are scaled to lie around zero. Stored examples and coefficients rely on the scales.
    example[_CONSTANT] = 1
    example[_PAGE_VOTES] = math.log(1 + page_votes) / 2 - 2
    example[_PATH_VOTES] = math.log(1 + path_votes) / 2 - 1
    example[_LENGTH] = math.log(1.0 + query["length"]) - 1.3
    example[_NEXT_UNSEEN] = math.log(0.02 + example[MASSES + _NEXT]) + 0.7
    example[_PATH_UNSEEN] = math.log(0.02 + example[MASSES + _PATH]) / 2 + 0.7
    example[_CAME_BACK] = query["came_back"]


@inlined
def _covered(example: Floats, coverage: Floats) -> float:
    """Return the chance that the next page is in one of the rows."""
    log_odds = 0.0
    for feature in range(len(coverage)):
        log_odds += example[FEATURE_VALUES + feature] * coverage[feature]
    return 1 / (1 + math.exp(-min(max(log_odds, -_MAX_LOG_ODDS), _MAX_LOG_ODDS)))


@inlined
def _weigh_rows(
    found: _Records, example: Floats, coefficients: Floats, covered: float, signal_weights: Floats
) -> None:
    """Multiply each row's weight by its signal's, such that all scores will sum to `covered`."""
    total = _TINY
    for signal in range(N_SIGNALS):
        exponent = 0.0
        for feature in range(len(coefficients)):
            exponent += example[FEATURE_VALUES + feature] * coefficients[feature, signal]
        signal_weights[signal] = math.exp(exponent)
        total += signal_weights[signal] * example[MASSES + signal]
    for each in found:
        each["weight"] = signal_weights[each["signal"]] * each["weight"] / total * covered


@inlined
def _sum_scores(found: _Records, entries: _Records, by_page: _Records, candidates: Ints) -> int:
    """Sum each page's parts and note the largest. List the pages that got any, and count them."""
    count = np.uint64(0)
    for each in found:
        weight, origin = each["weight"], np.int32(each["origin"])
        for entry in entries[each["start"] : each["stop"]]:
            sums, part = by_page[entry["page"]], weight * entry["chance"] + _TINY
            score, largest, earlier = sums["score"], sums["largest"], sums["origin"]
            candidates[count] = entry["page"]
            count += np.uint64(score == 0)
            sums["score"], sums["largest"] = score + part, max(largest, np.float32(part))
            sums["origin"] = origin if part > largest else earlier
    return int(count)


@inlined
def _place_pins(
    query: Any, tables: Tables, by_page: _Records, into: Ranking, end: int, full: int
) -> int:
    """Write the unseen pins with the scores that they have earned. Return the list's new end."""
    for page in tables.pinned:
        if end == full:
            break
        if _allows(query, tables.places[page]) and by_page[page]["score"] != _SEEN:
            into.pages[end], into.causes[end] = page, PINNED
            into.scores[end], by_page[page]["score"] = by_page[page]["score"], _SEEN
            end += 1
    return end


@inlined
def _keep_best(candidates: Ints, by_page: _Records, into: Ranking, start: int, full: int) -> int:
    """Write the best candidates in order from `start`, and return the list's new end."""
    pages, scores, end = into.pages, into.scores, start
    for page in candidates:
        score = by_page[page]["score"]
        if score == _SEEN or (end == full and (end == start or score <= scores[end - 1])):
            continue
        end += end < full
        slot = end - 1
        while slot > start and scores[slot - 1] < score:
            pages[slot], scores[slot] = pages[slot - 1], scores[slot - 1]
            slot -= 1
        pages[slot], scores[slot] = page, score
    for slot in range(start, end):
        into.causes[slot] = by_page[pages[slot]]["origin"]
    return end


@inlined
def _fill_up(
    query: Any,
    tables: Tables,
    by_page: _Records,
    left: float,
    into: Ranking,
    start: int,
    end: int,
    full: int,
) -> int:
    """Add popular pages, with scores below those from `start`. Return the list's new end."""
    ranges = query["allowed"]
    unmet = ranges[1] - ranges[0] + ranges[3] - ranges[2]
    for page in tables.popular:
        if end == full or not unmet:
            break
        if _allows(query, tables.places[page]):
            unmet -= 1
            if by_page[page]["score"] == 0:
                before = into.scores[end - 1] if end > start else 1.0
                into.pages[end], into.causes[end] = page, FILLER
                into.scores[end] = min(FILLER_FADE * before, FILLER_SHARE * left)
                end += 1
    return end
