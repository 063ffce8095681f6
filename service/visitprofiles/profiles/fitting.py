"""A whole profile fit: a window and the previous model to a new model."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import TypeVar

import numpy as np

from visitprofiles.arrays import Floats
from visitprofiles.catalogue import Catalogue, Listing
from visitprofiles.profiles import tuning
from visitprofiles.profiles.describing.context import Assignment, with_context
from visitprofiles.profiles.describing.labels import Labeller
from visitprofiles.profiles.describing.page_usage import PageUsage
from visitprofiles.profiles.describing.sample import ProfileSample, measure_separation
from visitprofiles.profiles.describing.sub_profiles import find_sub_profiles
from visitprofiles.profiles.describing.summaries import (
    drop_reasons,
    notes_on,
    outline_profiles,
    summarise_profiles,
)
from visitprofiles.profiles.grouping.algorithms import Clustering, MedoidClassifier, run_algorithm
from visitprofiles.profiles.grouping.inputs import DistinctSessions, FitInputs
from visitprofiles.profiles.grouping.partition import Partition
from visitprofiles.profiles.history import extend_history
from visitprofiles.profiles.identity import IdRegistry, drift, identify
from visitprofiles.profiles.message import AlgorithmRun, History, ModelMessage, Part, WindowSummary
from visitprofiles.profiles.model import ProfileModel, WarmStart
from visitprofiles.profiles.validity import ProfileChains, validate, verdict
from visitprofiles.sessions import Window
from visitprofiles.sessions.goals import Conversions
from visitprofiles.settings import ProfileSettings

_Part = TypeVar("_Part", bound=Part)

_EMPTY = "The window holds no sessions, so there are no profiles."
_LIVE_ALGORITHMS = ("rfcmdd", "lfcmdd")
"""The service runs and reports both, whichever it serves."""


def fit_profiles(
    window: Window,
    previous: ProfileModel | None,
    settings: ProfileSettings,
    *,
    now_ms: int,
    algorithm: str | None = None,
    registry: IdRegistry | None = None,
    catalogue: Catalogue | None = None,
    described: bool = True,
) -> ProfileModel:
    """Return the model of `window`, warm-started from `previous` and keeping its profile ids.

    `algorithm` overrules the setting, with any that `analyze` offers. `registry` gives the ids
    to keep where there is no previous model. A model that is not `described` can recommend, and
    no more: its message must not be published.
    """
    before = previous.warm_start if previous else WarmStart(registry=registry or IdRegistry())
    message = ModelMessage(
        version=max(previous.message.version + 1 if previous else 0, now_ms),
        created_at=_datetime(now_ms),
        window=_summarise(window),
        algorithm=algorithm or settings.algorithm,
        warm_started=False,
        objective=None,
        hierarchy=before.hierarchy.kind if before.hierarchy else "paths",
        unassigned_share=0,
        drift=None,
        profiles=[],
        validity=verdict([], 0, 0, None),
        changes=[],
        runs=[],
        notes=[] if len(window.sessions) else [_EMPTY],
    )
    # A goal's pages, and all that follows them, must not decide whose rate it counts for.
    conversions = Conversions.of(window.sessions, window.goal_hits, settings.timeout_ms)
    if len(conversions.before):
        fitted = replace(window, sessions=conversions.before)
        listing = catalogue.for_sessions(window.sessions) if catalogue else None
        message, warm_start, seconds, assignment = _fit(
            fitted, message, previous, before, settings, now_ms, listing, described
        )
    else:
        no_overlap = np.zeros((len(before.registry.present) + 1, 1))
        registry, changes = identify(before.registry, no_overlap, [])
        message, seconds, assignment = _updated(message, changes=changes), {}, None
        warm_start = replace(before, served=Partition(), registry=registry)
    if not described:
        return ProfileModel(message, History(), warm_start)
    history = extend_history(previous.history if previous else History(), message)
    labels = assignment.labels if assignment and not window.live else None
    model = ProfileModel(message, history, warm_start, seconds, labels)
    return replace(model, message=with_context(model, window, conversions, assignment, settings))


def _fit(
    window: Window,
    blank: ModelMessage,
    previous: ProfileModel | None,
    before: WarmStart,
    settings: ProfileSettings,
    now_ms: int,
    listing: Listing | None,
    described: bool,
) -> tuple[ModelMessage, WarmStart, dict[str, float], Assignment]:
    """Return the `blank` message filled in, the next warm start, each algorithm's seconds, and
    each session's profile.
    """

    def new_rng() -> np.random.Generator:
        # Each step starts afresh, so that none depends on how many draws another made.
        return np.random.default_rng(settings.seed)

    # 1. Weigh the sessions, and choose what makes pages alike.
    partitions = [*before.partitions.values(), *before.sub_profiles.values()]
    earlier = [medoid for partition in partitions for medoid in partition.medoids]
    inputs = FitInputs.of_window(
        window,
        before.hierarchy,
        earlier,
        settings,
        new_rng(),
        before.searched,
        listing,
        before.fits,
    )

    # 2. Cluster them.
    algorithm = blank.algorithm
    served = run_algorithm(algorithm, inputs, before.partitions.get(algorithm), settings, new_rng())
    assignment = Assignment(served.labels, inputs.window_pages)

    # 3. Give the profiles the ids of the previous model's.
    rng = new_rng()
    members = ProfileSample.of(inputs, served, rng)
    usage = PageUsage.of(members, inputs.window_pages)
    overlap = _overlap(inputs.distinct, members, before)
    signatures = [usage.signature(rows) for rows in members.rows]
    registry, changes = identify(before.registry, overlap, signatures, lasting=window.live)
    ids, least = registry.ids, settings.min_page_visitors
    warm_start = WarmStart(
        partitions={algorithm: served.partition},
        served=served.partition,
        hierarchy=inputs.hierarchy,
        registry=registry,
        searched=inputs.searched if ids else None,
        fuzzifier=settings.fuzzifier,
        repeats=settings.count_repeats,
        fits=before.fits + 1,
    )
    if not described:
        outlines = outline_profiles(served.labels, ids, members, usage)
        return blank.model_copy(update={"profiles": outlines}), warm_start, {}, assignment

    # 4. Test whether they differ, and see what the other algorithms make of the window.
    chains = ProfileChains.of(inputs, served.labels, served.n_profiles)
    runs, reports = {algorithm: served}, [_report(algorithm, served, chains, inputs)]
    for name in _LIVE_ALGORITHMS if window.live else ():
        if name != algorithm:
            start = before.partitions.get(name, Partition())
            sample = inputs.sample(tuning.COMPARED_SESSIONS, start.medoids, new_rng())
            runs[name] = run = run_algorithm(name, sample, start, settings, new_rng())
            own_chains = ProfileChains.of(sample, run.labels, run.n_profiles)
            reports.append(_report(name, run, own_chains, sample))
    validity, held_out_test = validate(
        algorithm, inputs, served, before.held_out_test, settings, now_ms, new_rng()
    )

    # 5. Describe them.
    profiles, parts, sub_profiles = [], [], {}
    if ids:
        separation = measure_separation(
            inputs.distinct.dissimilarity, members, served.memberships, rng
        )
        labeller = Labeller(usage, inputs.hierarchy)
        had, parts_had = _earlier_labels(previous)
        names = labeller.labels(members.rows, [had.get(id_, []) for id_ in ids])
        for id_, rows in zip(ids, members.rows, strict=True):
            start = before.sub_profiles.get(id_, Partition())
            found, sub_profiles[id_] = find_sub_profiles(
                inputs.distinct, members, rows, start, labeller, parts_had.get(id_, []), least, rng
            )
            parts.append(found)
        profiles = summarise_profiles(
            window,
            inputs,
            served.labels,
            chains,
            ids,
            names,
            members,
            usage,
            separation,
            parts,
            least,
        )
        validity = _updated(
            validity,
            silhouette=separation.silhouette,
            indistinct_pairs=chains.indistinct_pairs(ids),
            **chains.figures(),
        )

    message = _updated(
        blank,
        warm_started=served.warm_started,
        objective=served.objective,
        hierarchy=inputs.hierarchy.kind,
        unassigned_share=reports[0].unassigned_share,
        drift=drift(overlap, before.registry.ids, ids) if before.fits else None,
        profiles=profiles,
        validity=validity,
        changes=changes,
        runs=reports,
        notes=notes_on(window, inputs, served.n_profiles, settings),
    )
    warm_start = replace(
        warm_start,
        partitions={name: run.partition for name, run in runs.items()},
        sub_profiles=sub_profiles,
        held_out_test=held_out_test,
    )
    return message, warm_start, {name: run.seconds for name, run in runs.items()}, assignment


def _earlier_labels(previous: ProfileModel | None) -> tuple[dict[int, list[str]], ...]:
    """Return by id the last label of each recent profile, and those of its sub-profiles."""
    if previous is None:
        return {}, {}
    return (
        {id_: [label] for id_, label in previous.history.labels.items()},
        {it.id: [part.label for part in it.sub_profiles] for it in previous.message.profiles},
    )


def _overlap(distinct: DistinctSessions, members: ProfileSample, before: WarmStart) -> Floats:
    """Return the sessions by the previous model's profile (rows) and the new one's (columns)."""
    objects, of_member = np.unique(members.objects, return_inverse=True)
    labels = MedoidClassifier.of(distinct, before.served, before.fuzzifier).labels(objects)
    overlap = np.zeros((len(before.registry.present) + 1, members.n_profiles + 1))
    np.add.at(overlap, (labels[of_member], members.labels), members.weights)
    return overlap


def _report(
    algorithm: str, run: Clustering, chains: ProfileChains, inputs: FitInputs
) -> AlgorithmRun:
    figures = chains.figures()
    return AlgorithmRun(
        algorithm=algorithm,
        warm_started=run.warm_started,
        objective=run.objective,
        iterations=run.iterations,
        profiles=run.n_profiles,
        unassigned_share=inputs.weights[run.labels == run.n_profiles].sum() / inputs.weights.sum(),
        chi_square=figures.get("chi_square"),
        cramers_v=figures.get("cramers_v"),
    )


def _updated(part: _Part, **fields: object) -> _Part:
    """Unlike `model_copy`, this validates, which turns numpy's numbers into Python's."""
    return part.model_validate(dict(part) | fields)


def _summarise(window: Window) -> WindowSummary:
    sessions = window.sessions
    return WindowSummary(
        start=None if window.start_ms is None else _datetime(window.start_ms),
        end=None if window.end_ms is None else _datetime(window.end_ms),
        sessions=len(sessions),
        page_views=len(sessions.pages),
        visitors=len(sessions.visitor_sessions),
        pages=len(sessions.urls),
        sampling_rate=window.sampling_rate,
        dropped_sessions=window.dropped.session_counts,
        dropped=drop_reasons(window.dropped),
    )


def _datetime(time_ms: int) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=time_ms)
