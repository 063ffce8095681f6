"""Builds each profile's entry in the model message, and the message's notes."""

from collections.abc import Iterator, Sequence

import numpy as np

from visitprofiles.arrays import Floats, Ints, sum_by, top
from visitprofiles.kernels import byte_kernel
from visitprofiles.profiles import tuning
from visitprofiles.profiles.describing.page_usage import PageUsage, page_shares
from visitprofiles.profiles.describing.sample import ProfileSample, Separation
from visitprofiles.profiles.grouping.inputs import FitInputs, max_visitor_sessions
from visitprofiles.profiles.message import (
    DroppedCohort,
    DropReason,
    Profile,
    SubProfile,
    TypicalPath,
)
from visitprofiles.profiles.pages.window_pages import WindowPages
from visitprofiles.profiles.validity import ProfileChains
from visitprofiles.sessions import Sessions, Window
from visitprofiles.sessions.dropped import SESSION_RULES, VIEW_RULES, Dropped
from visitprofiles.settings import ProfileSettings

# How much the message lists for each profile.
_PAGES = 20
_SECTIONS = 15
_ENTRY_AND_EXIT_PAGES = 5
_MAX_PATH_PAGES = 3
_PATHS_PER_LENGTH = 3
_SLICES = 48
_RECENT_MS = 30 * 60_000
_NOTABLE_WEIGHT = 0.001
"""When the cap on a visitor's sessions takes this much weight, a printed share can show it."""


def summarise_profiles(
    window: Window,
    inputs: FitInputs,
    labels: Ints,
    chains: ProfileChains,
    ids: Sequence[int],
    names: Sequence[str],
    members: ProfileSample,
    usage: PageUsage,
    separation: Separation,
    sub_profiles: Sequence[list[SubProfile]],
    min_sessions: int,
) -> list[Profile]:
    """Return the profiles of `labels`. No typical path has fewer than `min_sessions`."""
    weights, window_pages = inputs.weights, inputs.window_pages
    sessions, sample = window.sessions, members.sessions
    shares = np.bincount(labels, weights) / weights.sum()
    latest = np.flatnonzero(sessions.ends_ms >= sessions.ends_ms.max() - _RECENT_MS)
    recent = sum_by(labels[latest], weights[latest], len(ids)) / weights[latest].sum()
    activity, view_activity = _activity(window, labels, len(ids))
    equilibria, transitions, residuals = chains.view_shares, chains.transitions, chains.residuals()
    entries, exits = sample.pages[sample.offsets[:-1]], sample.pages[sample.offsets[1:] - 1]
    durations_seconds = (sample.ends_ms - sample.starts_ms) / 1000

    profiles = []
    for at, (rows, within) in enumerate(zip(members.rows, separation.within, strict=True)):
        own, row_weights = usage.shares(rows), members.weights[rows]
        profile = Profile(
            id=ids[at],
            label=names[at],
            share=shares[at],
            recent_share=recent[at],
            sessions=activity[at].sum(),
            pages=usage.pages(own, _PAGES),
            sections=usage.sections(rows, _SECTIONS),
            intra_distance=within,
            inter_distance=separation.between[at],
            entry_pages=page_shares(
                entries[rows], row_weights, window_pages, _ENTRY_AND_EXIT_PAGES
            ),
            exit_pages=page_shares(exits[rows], row_weights, window_pages, _ENTRY_AND_EXIT_PAGES),
            paths=_typical_paths(members, rows, window_pages, min_sessions),
            mean_views=np.average(sample.lengths[rows], weights=row_weights),
            mean_duration_seconds=np.average(durations_seconds[rows], weights=row_weights),
            activity=activity[at].tolist(),
            view_activity=[] if window.start_ms is None else view_activity[at].tolist(),
            equilibrium=equilibria[at].round(5).tolist(),
            transitions=transitions[at].round(4).tolist(),
            residuals=residuals[at].round(2).tolist(),
            sub_profiles=sub_profiles[at],
        )
        profiles.append(profile)
    return profiles


def outline_profiles(
    ids: Sequence[int], names: Sequence[str], members: ProfileSample, usage: PageUsage
) -> list[Profile]:
    """Return profiles with only the fields that a recommender is built from."""
    return [
        Profile.model_construct(  # type: ignore[call-arg]
            id=id_, label=name, sessions=int(size), pages=usage.pages(usage.shares(rows), _PAGES)
        )
        for id_, name, rows, size in zip(ids, names, members.rows, members.sizes, strict=True)
    ]


def _activity(window: Window, labels: Ints, n_profiles: int) -> tuple[Ints, Ints]:
    """Return `[profile, slice]` twice: the sessions that began in it, and the views."""
    sessions, start_ms, end_ms = window.sessions, window.start_ms or 0, window.end_ms or 0
    began, viewed = np.zeros((2, n_profiles + 1, _SLICES), np.int64)
    offsets, times_ms, labels = (
        np.require(it, np.int64, ["C", "W"]) for it in (sessions.offsets, sessions.times_ms, labels)
    )
    _count_by_slice(offsets, times_ms, labels, start_ms, end_ms - start_ms + 1, began, viewed)
    return began, viewed


@byte_kernel
def _count_by_slice(
    offsets: Ints,
    times_ms: Ints,
    labels: Ints,
    start_ms: int,
    span_ms: int,
    began: Ints,
    viewed: Ints,
) -> None:
    for session in range(len(labels)):
        for view in range(offsets[session], offsets[session + 1]):
            at = min(max(int((times_ms[view] - start_ms) * _SLICES / span_ms), 0), _SLICES - 1)
            viewed[labels[session], at] += 1
            began[labels[session], at] += view == offsets[session]


def _typical_paths(
    members: ProfileSample, rows: Ints, window_pages: WindowPages, min_sessions: int
) -> list[TypicalPath]:
    """Return the paths of these members: over public pages, with `min_sessions` or more on each."""
    rows = rows[:: -(-len(rows) // tuning.PATH_SESSIONS)]
    sessions, weights = members.sessions.take(rows), members.weights[rows]
    moves_on = np.diff(sessions.pages, prepend=-1) != 0
    moves_on[sessions.offsets[:-1]] = True
    paths = _paths(
        sessions.keep_views(moves_on), weights / weights.sum(), window_pages, min_sessions
    )
    return sorted(paths, key=lambda path: -path.share)


def _paths(
    sessions: Sessions, shares: Floats, window_pages: WindowPages, min_sessions: int
) -> Iterator[TypicalPath]:
    pages, owners = sessions.pages, sessions.owners
    starts = np.flatnonzero(window_pages.public[pages])
    runs = pages[starts].astype(np.int64)  # Equal runs have equal numbers.
    for step in range(1, _MAX_PATH_PAGES):
        fits = starts + step < sessions.offsets[1:][owners[starts]]
        following = pages[starts[fits] + step]
        fits[fits] = window_pages.public[following] & (following != pages[starts[fits]])
        starts = starts[fits]
        longer = runs[fits] << 32 | pages[starts + step]
        runs = np.unique(longer, return_inverse=True)[1]
        pairs = np.sort(runs << 32 | owners[starts])
        pairs = pairs[np.diff(pairs, prepend=-1) != 0]
        run, session = pairs >> 32, pairs.astype(np.uint32)
        totals = sum_by(run, shares[session]) * (np.bincount(run) >= min_sessions)
        for best in top(totals, _PATHS_PER_LENGTH):
            followed = pages[starts[np.argmax(runs == best)] :][: step + 1]
            urls = [window_pages.series[page] for page in followed.tolist()]
            yield TypicalPath(pages=urls, share=round(totals[best], 6))


def notes_on(
    window: Window, inputs: FitInputs, n_profiles: int, settings: ProfileSettings
) -> list[str]:
    """Return a sentence on each thing that is unusual about a model."""
    sessions, distinct = window.sessions, int(inputs.distinct.of_session.max()) + 1
    notes = []
    if window.sampling_rate < 1:
        notes.append(
            f"The window is a sample of {window.sampling_rate:.3%} of visitors. "
            "Shares hold for all traffic; counts are of the sample."
        )
    if not n_profiles:
        return [
            f"A profile needs {settings.min_page_visitors} visitors who view similar pages, and "
            f"{settings.min_share:.1%} of the sessions. No group is that large, so it takes more "
            "traffic to find one.",
            *notes,
            *window.dropped.notes(len(sessions.pages)),
        ]
    if distinct < settings.clusters and "clusters" in settings.model_fields_set:
        notes.append(
            f"There are fewer distinct sessions ({distinct}) than the {settings.clusters} clusters "
            "asked for, so each is a cluster."
        )
    if inputs.hierarchy.kind == "learned" and settings.hierarchy == "auto":
        words = " and by the words in their URLs" if inputs.hierarchy.word_weight else ""
        notes.append(
            f"Pages are grouped by which are viewed together{words}, as URL paths don't show it."
        )
    notes += window.dropped.notes(len(sessions.pages))
    if inputs.weights.sum() < (1 - _NOTABLE_WEIGHT) * len(sessions):
        notes.append(
            "A profile's share is not exactly its sessions over the total. So that a few regulars "
            "can't decide it, each visitor counts for at most "
            f"{max_visitor_sessions(sessions):.0f} sessions."
        )
    return notes


def drop_reasons(dropped: Dropped) -> list[DropReason]:
    views = dropped.view_counts
    of_sessions = [
        DropReason(
            rule=rule,
            description=SESSION_RULES[rule].description,
            sessions=sessions,
            views=views[rule],
            cohorts=[DroppedCohort(**cohort._asdict()) for cohort in dropped.cohorts(rule)],
        )
        for rule, sessions in dropped.session_counts.items()
    ]
    return of_sessions + [
        DropReason(rule=rule, description=VIEW_RULES[rule], sessions=0, views=count, cohorts=[])
        for rule, count in dropped.requests.items()
    ]
