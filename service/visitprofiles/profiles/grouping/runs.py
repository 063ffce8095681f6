"""One algorithm's labelling of a scene."""

import time
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.clustering import METHODS, Method
from visitprofiles.profiles.grouping.merging import Linkage
from visitprofiles.profiles.grouping.mixing import mix, supported_labels
from visitprofiles.profiles.grouping.partition import Partition, Rules, cluster
from visitprofiles.profiles.grouping.scene import Scene
from visitprofiles.profiles.validity import Chains
from visitprofiles.settings import ProfileSettings

_LINKAGE = Linkage(reach=0.1, gap=0.65)
_IMITATION_SWAPS = 64


@dataclass(frozen=True)
class Run:
    algorithm: str
    scene: Scene
    labels: Ints
    """Each session's profile, largest first, or `n_profiles` for none."""
    n_profiles: int
    memberships: Floats
    """Each object's memberships of the profiles, in no particular order."""
    objective: float
    iterations: int
    partition: Partition = field(default_factory=Partition)
    warm_started: bool = False
    seconds: float = 0
    """What finding and merging the medoids took."""

    @cached_property
    def chains(self) -> Chains:
        scene = self.scene
        return Chains.of(
            scene.sessions, self.labels, scene.weights, self.n_profiles, scene.categories
        )


def run_algorithm(
    algorithm: str,
    scene: Scene,
    previous: Partition | None,
    settings: ProfileSettings,
    rng: np.random.Generator,
    imitating: Run | None = None,
) -> Run:
    """Label the scene. One that is `imitating` another run, on other data, may cut corners."""
    if algorithm == "mixture":
        return _run_mixture(scene, imitating.n_profiles if imitating else None, settings, rng)
    method, space = _method(algorithm, settings), scene.space
    if imitating:
        method = replace(method, swaps=_IMITATION_SWAPS, max_iterations=0)
    previous = previous or Partition()
    linkage = _LINKAGE if settings.merge == "average" else None
    rules = Rules(method, settings.min_share, settings.min_page_visitors, linkage)
    emphasis, counts = space.weigh(scene.emphasis), space.weigh(scene.weights)
    start, started = space.objects(previous.medoids), time.perf_counter()
    found = cluster(space.dissimilarity, emphasis, counts, rules, previous, start, rng)
    seconds = time.perf_counter() - started
    found, labels, memberships = found.label(space.dissimilarity, counts, method.fuzzifier)
    return Run(
        algorithm,
        scene,
        labels[space.of_session],
        found.n_profiles,
        memberships,
        found.objective,
        found.iterations,
        found.partition(space.medoids(found.medoids)),
        warm_started=bool(previous.medoids),
        seconds=seconds,
    )


def _run_mixture(
    scene: Scene, clusters: int | None, settings: ProfileSettings, rng: np.random.Generator
) -> Run:
    """It has no medoids, so its model can be read but can't answer lookups."""
    mixture, memberships, bits = mix(scene, clusters, settings, rng)
    labels, count = supported_labels(memberships, scene.weights, settings)
    by_object = np.zeros((len(scene.space.dissimilarity), memberships.shape[1]), np.float32)
    by_object[scene.space.of_session] = memberships
    return Run("mixture", scene, labels, count, by_object, bits, mixture.iterations)


def _method(algorithm: str, settings: ProfileSettings) -> Method:
    method = replace(METHODS[algorithm], clusters=settings.clusters)
    if method.fuzzifier > 1:
        method = replace(method, fuzzifier=settings.fuzzifier)
    return replace(method, retention=settings.retention) if algorithm == "rfcmdd" else method
