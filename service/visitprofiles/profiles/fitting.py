"""A window and the previous model to a new model."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np

from visitprofiles.profiles.calibration import judge
from visitprofiles.profiles.describing.description import Description, describe, describe_nothing
from visitprofiles.profiles.grouping.partition import Partition
from visitprofiles.profiles.grouping.runs import Run, run_algorithm
from visitprofiles.profiles.grouping.scene import Scene
from visitprofiles.profiles.history import extend_history
from visitprofiles.profiles.message import AlgorithmRun, History, ModelMessage, WindowSummary
from visitprofiles.profiles.model import Memory, ProfileModel
from visitprofiles.sessions import Window
from visitprofiles.settings import ProfileSettings

_SIDE_BY_SIDE = ("rfcmdd", "lfcmdd")


def fit_profiles(
    window: Window,
    previous: ProfileModel | None,
    settings: ProfileSettings,
    *,
    now_ms: int,
    algorithm: str | None = None,
) -> ProfileModel:
    """Return the model of `window`, warm-started from `previous` and keeping its profile ids.

    `algorithm` overrules the setting, with any that `analyze` offers.
    """
    algorithm = algorithm or settings.algorithm
    before = previous.memory if previous else Memory()
    if len(window.sessions):
        names = dict.fromkeys([algorithm, *(_SIDE_BY_SIDE if window.live else ())])
        memory, description, runs = _fit(window, before, list(names), settings, now_ms)
    else:
        description = describe_nothing(before.register)
        memory = replace(before, served=Partition(), register=description.register)
        runs = []

    reports = [_report(run) for run in runs]
    message = ModelMessage(
        version=max(previous.message.version + 1 if previous else 0, now_ms),
        created_at=_moment(now_ms),
        window=_summarise(window),
        algorithm=algorithm,
        warm_started=bool(runs) and runs[0].warm_started,
        objective=runs[0].objective if runs else None,
        hierarchy=memory.hierarchy.kind if memory.hierarchy else "paths",
        unassigned_share=reports[0].unassigned_share if runs else 0,
        drift=description.drift,
        profiles=description.profiles,
        validity=description.validity,
        changes=description.changes,
        runs=reports,
        notes=description.notes,
    )
    history = extend_history(previous.history if previous else History(), message)
    return ProfileModel(message, history, memory, {run.algorithm: run.seconds for run in runs})


def _fit(
    window: Window, before: Memory, algorithms: list[str], settings: ProfileSettings, now_ms: int
) -> tuple[Memory, Description, list[Run]]:
    """Run `algorithms`, and describe the profiles of the first."""

    def rng() -> np.random.Generator:
        # Each step starts afresh, so that none hangs on how many draws another made.
        return np.random.default_rng([settings.seed, before.fits])

    partitions = [*before.partitions.values(), *before.parts.values()]
    earlier = [medoid for partition in partitions for medoid in partition.medoids]
    scene = Scene.of_window(window, before.hierarchy, earlier, settings, rng())
    runs = {
        name: run_algorithm(name, scene, before.partitions.get(name), settings, rng())
        for name in algorithms
    }
    served = runs[algorithms[0]]
    validity, yardstick = judge(served, before.yardstick, settings, now_ms, rng())
    description = describe(window, served, validity, before, settings, rng())
    memory = Memory(
        partitions={name: run.partition for name, run in runs.items()},
        served=served.partition,
        parts=description.parts,
        hierarchy=scene.hierarchy,
        register=description.register,
        yardstick=yardstick,
        fuzzifier=settings.fuzzifier,
        repeats=settings.count_repeats,
        fits=before.fits + 1,
    )
    return memory, description, list(runs.values())


def _report(run: Run) -> AlgorithmRun:
    figures = run.chains.figures()
    return AlgorithmRun(
        algorithm=run.algorithm,
        warm_started=run.warm_started,
        objective=run.objective,
        iterations=run.iterations,
        profiles=run.n_profiles,
        unassigned_share=np.average(run.labels == run.n_profiles, weights=run.scene.weights),
        chi_square=figures.get("chi_square"),
        cramers_v=figures.get("cramers_v"),
    )


def _summarise(window: Window) -> WindowSummary:
    sessions = window.sessions
    return WindowSummary(
        start=None if window.start_ms is None else _moment(window.start_ms),
        end=None if window.end_ms is None else _moment(window.end_ms),
        sessions=len(sessions),
        page_views=len(sessions.pages),
        visitors=len(sessions.visitor_sessions),
        pages=len(sessions.urls),
        sampling_rate=window.sampling_rate,
        dropped_sessions=window.dropped,
    )


def _moment(time_ms: int) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=time_ms)
