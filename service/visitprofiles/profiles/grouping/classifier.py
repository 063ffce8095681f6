"""The memberships of one session at a time, quickly enough for every lookup."""

from collections.abc import Sequence

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.kernels import brief_kernel
from visitprofiles.profiles.grouping.assignment import add_memberships, membership_power
from visitprofiles.profiles.grouping.partition import Partition
from visitprofiles.profiles.pages.hierarchy import Hierarchy
from visitprofiles.sessions import PagePath, PageSets, PageTree, SessionDissimilarity, url_path
from visitprofiles.sessions.dissimilarity import from_similarities

_CACHED = 20_000
_ANY_OTHER_STEP = "\0"


class Classifier:
    """Holds, for any page, what it adds to a session's two similarities to each medoid."""

    def __init__(
        self, partition: Partition, hierarchy: Hierarchy, fuzzifier: float, repeats: bool
    ) -> None:
        self._n_profiles, self._hierarchy = partition.n_profiles, hierarchy
        self._power, self._repeats = membership_power(fuzzifier), repeats
        self._groups = np.array(partition.groups, np.int64)
        urls = sorted({url for medoid in partition.medoids for url in medoid})
        self._numbers = {url: page for page, url in enumerate(urls)}
        self._paths = [hierarchy.path(url, url_path(url)) for url in urls]
        self._branches = {path[:depth] for path in self._paths for depth in range(len(path) + 1)}
        self._medoids = medoids = PageSets.from_lists(
            [[self._numbers[url] for url in medoid] for medoid in partition.medoids]
        )
        self._counts = np.zeros((len(urls) + 1, len(medoids)), np.float32)
        np.add.at(self._counts, (medoids.pages, medoids.owners), 1 / medoids.norms[medoids.owners])
        self._depths: dict[int, dict[PagePath, Floats]] = {}
        self._rows: dict[str, Floats] = {}

    def memberships(self, pages: Sequence[str]) -> Floats:
        """Return a session's membership of each profile."""
        shares = np.zeros((1, self._n_profiles), np.float32)
        if pages and self._n_profiles:
            telling = self._hierarchy.telling(pages)
            counted = telling if self._repeats else sorted(set(telling))
            squares = sum(map(counted.count, counted)) if self._repeats else len(counted)
            rows = np.array(
                [self._rows[url] if url in self._rows else self._row(url) for url in counted]
            )
            distances = np.empty((1, len(self._groups)), np.float32)
            _classify(
                rows,
                squares**0.5,
                self._groups,
                self._power,
                distances,
                shares,
                np.empty(1, np.int64),
            )
        return shares.ravel()

    def _row(self, url: str) -> Floats:
        branch = path = self._hierarchy.path(url, url_path(url))
        while branch not in self._branches:
            branch = branch[:-1]
        if len(path) not in self._depths:
            self._depths[len(path)] = self._similarities_at_depth(len(path))
        row = np.array([self._counts[self._numbers.get(url, -1)], self._depths[len(path)][branch]])
        if len(self._rows) < _CACHED:
            self._rows[url] = row
        return row

    def _similarities_at_depth(self, depth: int) -> dict[PagePath, Floats]:
        """A page's similarities hang only on its depth and where it leaves the medoids' paths."""
        branches = [branch for branch in self._branches if len(branch) <= depth]
        stand_ins = [branch + (_ANY_OTHER_STEP,) * (depth - len(branch)) for branch in branches]
        medoids = self._medoids
        measure = SessionDissimilarity(medoids, PageTree.from_paths(self._paths + stand_ins))
        sums = measure.page_similarities(np.arange(len(medoids)))[len(self._paths) :]
        return dict(zip(branches, sums / medoids.sizes.astype(np.float32), strict=True))


@brief_kernel
def _classify(
    rows: Floats,  # [page, similarity, medoid]
    norm: float,
    groups: Ints,
    power: float,
    distances: Floats,
    shares: Floats,
    label: Ints,
) -> None:
    for medoid in range(len(groups)):
        shared = summed = 0.0
        for page in range(len(rows)):
            shared += rows[page, 0, medoid]
            summed += rows[page, 1, medoid]
        cosine, by_url = np.float32(shared / norm), np.float32(summed / len(rows))
        distances[0, medoid] = from_similarities(cosine, by_url)
    add_memberships(distances, groups, power, shares, label)
