"""Sub-profiles: one profile's sessions, clustered again at a finer grain (2001, section IX)."""

from dataclasses import dataclass, field, replace

import numpy as np

from visitprofiles.arrays import Ints, sum_by
from visitprofiles.clustering import Method
from visitprofiles.profiles.describing.members import Members
from visitprofiles.profiles.describing.traits import Traits
from visitprofiles.profiles.grouping.merging import Linkage
from visitprofiles.profiles.grouping.partition import Partition, Rules, cluster
from visitprofiles.profiles.grouping.space import Space
from visitprofiles.profiles.message import SubProfile

_METHOD = Method(
    clusters=8, swaps=64, candidates=8, max_iterations=2, inertia=0.02, sample_size=2000
)
_MIN_SHARE = 0.05
_MIN_COVER = 0.5
_PAGES = 5


@dataclass(frozen=True)
class Division:
    parts: list[SubProfile] = field(default_factory=list)
    partition: Partition = field(default_factory=Partition)
    """The next warm start."""


def divide(
    space: Space,
    members: Members,
    rows: Ints,
    previous: Partition,
    traits: Traits,
    min_sessions: int,
    rng: np.random.Generator,
) -> Division:
    """Divide the members in `rows` into two or more parts or none."""
    wanted = np.concatenate([members.objects[rows], space.objects(previous.medoids)])
    objects, positions = np.unique(wanted, return_inverse=True)
    of_row, start = np.split(positions, [len(rows)])
    weights = sum_by(of_row, members.weights[rows], len(objects))
    whole = space.dissimilarity.take(objects)
    rules = Rules(_METHOD, _MIN_SHARE, min_sessions, Linkage(reach=0.2))
    # Look one level down. That can't divide a profile of sibling pages, but the pages may.
    for tree in (whole.tree.without_first_steps(), whole.tree.without_kin()):
        measure = replace(whole, tree=tree)
        found = cluster(measure, weights, weights, rules, previous, start, rng)
        found, labels, _ = found.label(measure, weights, _METHOD.fuzzifier)
        sizes = sum_by(labels, weights, found.n_profiles + 1)[:-1] / weights.sum()
        if found.n_profiles > 1 and sizes.sum() >= _MIN_COVER:
            parts = _describe(rows, labels[of_row], sizes.tolist(), traits)
            return Division(parts, found.partition(space.medoids(objects[found.medoids])))
    return Division()


def _describe(rows: Ints, labels: Ints, sizes: list[float], traits: Traits) -> list[SubProfile]:
    parent = traits.shares(rows)
    parts: dict[str, SubProfile] = {}
    for part, size in enumerate(sizes):
        shares = traits.shares(rows[labels == part])
        label = traits.label(shares, size, parent, parts)
        parts[label] = SubProfile(label=label, share=size, pages=traits.pages(shares, _PAGES))
    return list(parts.values())
