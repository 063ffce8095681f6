"""Each profile as people read it."""

from collections.abc import Sequence

import numpy as np

from visitprofiles.arrays import Ints
from visitprofiles.profiles.describing.drilling import Division
from visitprofiles.profiles.describing.journeys import typical_paths
from visitprofiles.profiles.describing.members import Members
from visitprofiles.profiles.describing.separation import Separation
from visitprofiles.profiles.describing.traits import Traits, page_shares
from visitprofiles.profiles.grouping.runs import Run
from visitprofiles.profiles.message import Profile
from visitprofiles.sessions import Window

_PAGES = 20
_SECTIONS = 15
_DOORS = 5
_SLICES = 48
_RECENT_MS = 30 * 60_000


def portray(
    window: Window,
    run: Run,
    ids: Sequence[int],
    members: Members,
    traits: Traits,
    separation: Separation,
    divisions: Sequence[Division],
    min_sessions: int,
) -> list[Profile]:
    """Return the run's profiles. No typical path has fewer than `min_sessions`."""
    labels, weights, chains = run.labels, run.scene.weights, run.chains
    catalogue = run.scene.catalogue
    sessions, sample = window.sessions, members.sessions
    shares = np.bincount(labels, weights) / weights.sum()
    is_recent = sessions.ends_ms >= sessions.ends_ms.max() - _RECENT_MS
    recent = np.bincount(labels, weights * is_recent) / weights[is_recent].sum()
    activity = _activity(window, labels, len(ids))
    equilibria, transitions, residuals = chains.equilibria, chains.transitions, chains.residuals()
    entries, exits = sample.pages[sample.offsets[:-1]], sample.pages[sample.offsets[1:] - 1]
    durations_seconds = (sample.ends_ms - sample.starts_ms) / 1000

    profiles: dict[str, Profile] = {}
    for at, (rows, within) in enumerate(zip(members.rows, separation.within, strict=True)):
        own, row_weights = traits.shares(rows), members.weights[rows]
        label = traits.label(own, shares[at], traits.overall, profiles)
        profiles[label] = Profile(
            id=ids[at],
            label=label,
            share=shares[at],
            recent_share=recent[at],
            sessions=activity[at].sum(),
            pages=traits.pages(own, _PAGES),
            sections=traits.sections(rows, _SECTIONS),
            intra_distance=within,
            inter_distance=separation.between[at],
            entry_pages=page_shares(entries[rows], row_weights, catalogue, _DOORS),
            exit_pages=page_shares(exits[rows], row_weights, catalogue, _DOORS),
            paths=typical_paths(members, rows, catalogue, min_sessions),
            mean_views=np.average(sample.lengths[rows], weights=row_weights),
            mean_duration_seconds=np.average(durations_seconds[rows], weights=row_weights),
            activity=activity[at].tolist(),
            equilibrium=equilibria[at].round(5).tolist(),
            transitions=transitions[at].round(4).tolist(),
            residuals=residuals[at].round(2).tolist(),
            sub_profiles=divisions[at].parts,
        )
    return list(profiles.values())


def _activity(window: Window, labels: Ints, n_profiles: int) -> Ints:
    start_ms, end_ms = window.start_ms or 0, window.end_ms or 0
    slices = (window.sessions.starts_ms - start_ms) * _SLICES // (end_ms - start_ms + 1)
    counts = np.bincount(labels * _SLICES + slices, minlength=(n_profiles + 1) * _SLICES)
    return counts.reshape(-1, _SLICES)
