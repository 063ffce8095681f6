"""A whole profile fit: a window and the previous model to a new model."""

from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import TypeVar

import numpy as np

from visitprofiles.arrays import Floats, sum_by
from visitprofiles.catalogue import Catalogue, Listing
from visitprofiles.profiles import tuning
from visitprofiles.profiles.describing.context import Assignment, VisitContext
from visitprofiles.profiles.describing.labels import Labeller
from visitprofiles.profiles.describing.page_usage import PageUsage
from visitprofiles.profiles.describing.sample import ProfileSample, measure_separation
from visitprofiles.profiles.describing.sub_profiles import find_sub_profiles
from visitprofiles.profiles.describing.summaries import (
    notes_on,
    outline_profiles,
    summarise_profiles,
)
from visitprofiles.profiles.grouping.algorithms import Clustering, MedoidClassifier, run_algorithm
from visitprofiles.profiles.grouping.inputs import DistinctSessions, FitInputs
from visitprofiles.profiles.grouping.partition import Partition
from visitprofiles.profiles.history import extend_history
from visitprofiles.profiles.identity import IdRegistry, drift, identify
from visitprofiles.profiles.message import (
    AlgorithmRun,
    History,
    ModelMessage,
    Part,
    SubProfile,
    WindowSummary,
)
from visitprofiles.profiles.model import ProfileModel, WarmStart
from visitprofiles.profiles.pages.hierarchy import Hierarchy
from visitprofiles.profiles.validity import ProfileChains, validate, verdict
from visitprofiles.sessions import Window
from visitprofiles.sessions.goals import Conversions
from visitprofiles.settings import ProfileSettings

_Part = TypeVar("_Part", bound=Part)

_EMPTY = "The window holds no sessions, so there are no profiles."
_LIVE_ALGORITHMS = ("rfcmdd", "lfcmdd")
"""The service runs and reports both, whichever it serves."""


@dataclass(frozen=True)
class _Clustered:
    """What the first stage of a fit hands to the second, which describes the profiles."""

    inputs: FitInputs
    served: Clustering
    members: ProfileSample
    usage: PageUsage
    labeller: Labeller
    overlap: Floats
    """See `identify`."""
    rng: np.random.Generator
    """It sampled the `members`. Only the calling thread may draw from it."""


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
    to keep where there is no previous model. A model that is not `described` is only an outline.
    """
    with ThreadPoolExecutor(1) as worker:
        fit = ProfileFit(window, previous, settings, now_ms, worker, algorithm, registry, catalogue)
        return fit.described() if described else fit.outline(labelled=False)


class ProfileFit:
    """The constructor finds the profiles and their ids. `described` takes about as long again."""

    def __init__(
        self,
        window: Window,
        previous: ProfileModel | None,
        settings: ProfileSettings,
        now_ms: int,
        worker: Executor,
        algorithm: str | None = None,
        registry: IdRegistry | None = None,
        catalogue: Catalogue | None = None,
    ) -> None:
        """`worker` takes a share of the work. The rest is as for `fit_profiles`."""
        self._worker = worker
        self._window, self._previous, self._settings = window, previous, settings
        self._now_ms, self._algorithm = now_ms, algorithm or settings.algorithm
        before = previous.warm_start if previous else WarmStart(registry=registry or IdRegistry())
        self._before = before
        # A goal's pages, and all that follows them, must not decide whose rate it counts for.
        self._conversions = Conversions.of(window.sessions, window.goal_hits, settings.timeout_ms)
        self._fitted = replace(window, sessions=self._conversions.before)
        self._found: _Clustered | None = None
        if len(self._fitted.sessions):
            listing = catalogue.for_sessions(window.sessions) if catalogue else None
            self._found = found = self._find(listing)
            overlap = found.overlap
            signatures = [found.usage.signature(rows) for rows in found.members.rows]
        else:
            overlap, signatures = np.zeros((len(before.registry.present) + 1, 1)), []
        registry, changes = identify(before.registry, overlap, signatures, lasting=window.live)
        self._warm_start = self._next_warm_start(registry)
        self._base_message = ModelMessage(
            version=max(previous.message.version + 1 if previous else 0, now_ms),
            created_at=_datetime(now_ms),
            window=_summarise(window),
            algorithm=self._algorithm,
            warm_started=False,
            objective=None,
            hierarchy=(self._warm_start.hierarchy or Hierarchy()).kind,
            unassigned_share=0,
            drift=None,
            profiles=[],
            validity=verdict([], 0, 0, None),
            changes=changes,
            runs=[],
            notes=[] if len(window.sessions) else [_EMPTY],
        )

    def outline(self, *, labelled: bool = True) -> ProfileModel:
        """Return a model that can assign sessions and recommend. Its message is not complete."""
        profiles, ids = [], self._warm_start.registry.ids
        if found := self._found:
            names = self._names if labelled else [""] * len(ids)
            profiles = outline_profiles(ids, names, found.members, found.usage)
        message = self._base_message.model_copy(update={"profiles": profiles})
        return ProfileModel(message, History(), self._warm_start)

    def described(self) -> ProfileModel:
        """Return the whole model."""
        found, outline = self._found, ProfileModel(self._base_message, History(), self._warm_start)
        assignment = Assignment(found.served.labels, found.inputs.window_pages) if found else None
        arguments = outline, self._window, self._conversions, assignment, self._settings
        context = self._worker.submit(VisitContext.of, *arguments)
        message, warm_start, seconds = (
            self._describe(found) if found else (self._base_message, self._warm_start, {})
        )
        history = extend_history(self._previous.history if self._previous else History(), message)
        labels = found.served.labels if found and not self._window.live else None
        return ProfileModel(
            context.result().added_to(message), history, warm_start, seconds, labels
        )

    def _new_rng(self) -> np.random.Generator:
        """Each step starts afresh, so that none depends on how many draws another made."""
        return np.random.default_rng(self._settings.seed)

    def _find(self, listing: Listing | None) -> _Clustered:
        before, settings = self._before, self._settings
        partitions = [*before.partitions.values(), *before.sub_profiles.values()]
        earlier = [medoid for partition in partitions for medoid in partition.medoids]
        inputs = FitInputs.of_window(
            self._fitted,
            before.hierarchy,
            earlier,
            settings,
            self._new_rng(),
            before.searched,
            listing,
            before.fits,
        )
        # The sections are cached, so the worker has them ready for `PageUsage`.
        self._worker.submit(lambda: inputs.window_pages.sections)
        start, rng = before.partitions.get(self._algorithm), self._new_rng()
        served = run_algorithm(self._algorithm, inputs, start, settings, self._new_rng())
        members = ProfileSample.of(inputs, served, rng)
        overlap = _overlap(inputs.distinct, members, before)
        usage = PageUsage.of(members, inputs.window_pages)
        return _Clustered(
            inputs, served, members, usage, Labeller(usage, inputs.hierarchy), overlap, rng
        )

    def _next_warm_start(self, registry: IdRegistry) -> WarmStart:
        if not (found := self._found):
            return replace(self._before, served=Partition(), registry=registry)
        return WarmStart(
            partitions={self._algorithm: found.served.partition},
            served=found.served.partition,
            hierarchy=found.inputs.hierarchy,
            registry=registry,
            searched=found.inputs.searched if registry.ids else None,
            fuzzifier=self._settings.fuzzifier,
            repeats=self._settings.count_repeats,
            fits=self._before.fits + 1,
        )

    @cached_property
    def _names(self) -> list[str]:
        assert self._found
        had = self._previous.history.labels if self._previous else {}
        earlier = [[had[id_]] if id_ in had else [] for id_ in self._warm_start.registry.ids]
        return self._found.labeller.labels(self._found.members.rows, earlier)

    def _describe(self, found: _Clustered) -> tuple[ModelMessage, WarmStart, dict[str, float]]:
        """Return the message, the next warm start, and each algorithm's seconds."""
        inputs, served, before, settings = found.inputs, found.served, self._before, self._settings
        ids, algorithm = self._warm_start.registry.ids, self._algorithm
        chains = ProfileChains.of(inputs, served.labels, served.n_profiles)
        arguments = before.held_out_test, settings, self._now_ms, self._new_rng()
        test = self._worker.submit(validate, algorithm, inputs, served, *arguments)
        others = [it for it in _LIVE_ALGORITHMS if it != algorithm and self._window.live]
        compared = {name: self._worker.submit(self._compare, name, inputs) for name in others}

        profiles, figures = [], {}
        sub_profiles: dict[int, Partition] = {}
        if ids:
            measure, members = inputs.distinct.dissimilarity, found.members
            separation = measure_separation(measure, members, served.memberships, found.rng)
            parts, sub_profiles = self._sub_profiles(found)
            profiles = summarise_profiles(
                self._fitted,
                inputs,
                served.labels,
                chains,
                ids,
                self._names,
                members,
                found.usage,
                separation,
                parts,
                settings.min_page_visitors,
            )
            figures = {
                "silhouette": separation.silhouette,
                "indistinct_pairs": chains.indistinct_pairs(ids),
                **chains.figures(),
            }

        validity, held_out_test = test.result()
        runs = {algorithm: (served, _report(algorithm, served, chains, inputs))}
        runs |= {name: each.result() for name, each in compared.items()}
        message = _updated(
            self._base_message,
            warm_started=served.warm_started,
            objective=served.objective,
            unassigned_share=runs[algorithm][1].unassigned_share,
            drift=drift(found.overlap, before.registry.ids, ids) if before.fits else None,
            profiles=profiles,
            validity=_updated(validity, **figures),
            runs=[report for _, report in runs.values()],
            notes=notes_on(self._fitted, inputs, served.n_profiles, settings),
        )
        warm_start = replace(
            self._warm_start,
            partitions={name: run.partition for name, (run, _) in runs.items()},
            sub_profiles=sub_profiles,
            held_out_test=held_out_test,
        )
        return message, warm_start, {name: run.seconds for name, (run, _) in runs.items()}

    def _sub_profiles(
        self, found: _Clustered
    ) -> tuple[list[list[SubProfile]], dict[int, Partition]]:
        """Return each profile's parts, and by its id their next warm start."""
        earlier = self._previous.message.profiles if self._previous else []
        had = {it.id: [part.label for part in it.sub_profiles] for it in earlier}
        parts, partitions = [], {}
        for id_, rows in zip(self._warm_start.registry.ids, found.members.rows, strict=True):
            own, partitions[id_] = find_sub_profiles(
                found.inputs.distinct,
                found.members,
                rows,
                self._before.sub_profiles.get(id_, Partition()),
                found.labeller,
                had.get(id_, []),
                self._settings.min_page_visitors,
                found.rng,
            )
            parts.append(own)
        return parts, partitions

    def _compare(self, algorithm: str, inputs: FitInputs) -> tuple[Clustering, AlgorithmRun]:
        """Run an algorithm that is only reported."""
        start = self._before.partitions.get(algorithm, Partition())
        sample = inputs.sample(tuning.COMPARED_SESSIONS, start.medoids, self._new_rng())
        run = run_algorithm(algorithm, sample, start, self._settings, self._new_rng())
        chains = ProfileChains.of(sample, run.labels, run.n_profiles)
        return run, _report(algorithm, run, chains, sample)


def _overlap(distinct: DistinctSessions, members: ProfileSample, before: WarmStart) -> Floats:
    """Return the sessions by the previous model's profile (rows) and the new one's (columns)."""
    objects, of_member = np.unique(members.objects, return_inverse=True)
    labels = MedoidClassifier.of(distinct, before.served, before.fuzzifier).labels(objects)
    shape = len(before.registry.present) + 1, members.n_profiles + 1
    cells = labels[of_member] * shape[1] + members.labels
    return sum_by(cells, members.weights, shape[0] * shape[1]).reshape(shape)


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
    )


def _datetime(time_ms: int) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=time_ms)
