"""Medoids grouped into profiles, and memberships under them: of a window, or of one lookup."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.clustering.memberships import membership_power, membership_terms
from visitprofiles.kernels import brief_kernel, in_ranges, kernel
from visitprofiles.profiles import tuning
from visitprofiles.profiles.bytes_cache import BytesCache
from visitprofiles.profiles.grouping.inputs import Medoid
from visitprofiles.profiles.pages.hierarchy import Hierarchy
from visitprofiles.sessions import PagePath, PageSets, PageTree, SessionDissimilarity, url_path
from visitprofiles.sessions.dissimilarity import from_similarities

BRIEF_BATCH = 32
"""Sessions in one call of a kernel that keeps the interpreter lock: a fifth of a millisecond."""

_MIN_FUZZIFIER = 1.05
"""Keeps the exponent finite under a crisp method."""
_ANY_OTHER_STEP = "\0"

_membership_term = kernel(membership_terms)


@dataclass(frozen=True)
class Partition:
    """Medoids grouped into profiles. Lookups read it, and the next fit starts from it."""

    medoids: list[Medoid] = field(default_factory=list)
    groups: list[int] = field(default_factory=list)
    """The group of each medoid."""
    n_profiles: int = 0
    """The first groups are profiles, largest first. The rest have too little support."""


def assign(
    distances: Floats, groups: Ints, n_profiles: int, fuzzifier: float
) -> tuple[Ints, Floats]:
    """Return each object's profile, or `n_profiles` for none, and `[object, profile]` memberships.

    `distances` is `[object, medoid]`, and `groups` has the group of each medoid.
    """
    labels = np.empty(len(distances), np.int64)
    shares = np.zeros((len(distances), n_profiles), np.float32)
    distances, groups = np.ascontiguousarray(distances), groups.astype(np.int64)
    power = membership_power(max(fuzzifier, _MIN_FUZZIFIER))

    def fill(start: int, stop: int) -> None:
        part = slice(start, stop)
        _add_memberships(distances[part], groups, power, tuning.RADIUS, shares[part], labels[part])

    in_ranges(fill, len(distances), 10_000)
    return labels, shares


@kernel
def _add_memberships(
    distances: Floats, groups: Ints, power: float, radius: float, shares: Floats, labels: Ints
) -> None:
    """Sum equation 2 over each profile's medoids. Groups past the last profile take no part."""
    n_profiles = shares.shape[1]
    for row in range(len(distances)):
        least = 1.0
        for medoid in range(len(groups)):
            if groups[medoid] < n_profiles:
                least = min(least, distances[row, medoid])
        labels[row] = n_profiles
        if least > radius:
            continue
        total = 0.0
        for medoid in range(len(groups)):
            distance = distances[row, medoid]
            if groups[medoid] < n_profiles and distance < 1:  # At 1 they have nothing in common.
                if power == 2:  # The usual power, which as a constant compiles to a product.
                    term = _membership_term(least, distance, 2.0)
                else:
                    term = _membership_term(least, distance, power)
                shares[row, groups[medoid]] += term
                total += term
        # A tie goes by the order of the medoids, which lasts, and not by that of the profiles.
        most = 0.0
        for group in groups:
            if group < n_profiles and shares[row, group] > most:
                labels[row], most = group, shares[row, group]
        for profile in range(n_profiles):
            shares[row, profile] /= total


class SessionClassifier:
    """Gives memberships to sessions that are lists of URLs, as those of lookups are."""

    def __init__(
        self, partition: Partition, hierarchy: Hierarchy, fuzzifier: float, repeats: bool
    ) -> None:
        self._n_profiles, self._hierarchy = partition.n_profiles, hierarchy
        self._power, self._repeats = membership_power(max(fuzzifier, _MIN_FUZZIFIER)), repeats
        self._groups = np.array(partition.groups, np.int64)
        self._terms = BytesCache(_PageTerms(partition, hierarchy).of)

    def memberships(self, sessions: Sequence[Sequence[str]]) -> Floats:
        """Return `[session, profile]`."""
        shares = np.zeros((len(sessions), self._n_profiles), np.float32)
        if self._n_profiles:
            for start in range(0, len(sessions), BRIEF_BATCH):
                part = slice(start, start + BRIEF_BATCH)
                self._fill(sessions[part], shares[part])
        return shares

    def _fill(self, sessions: Sequence[Sequence[str]], shares: Floats) -> None:
        kind: Callable[[Iterable[str]], Collection[str]] = list if self._repeats else set
        counted = [*map(kind, map(self._hierarchy.without_hubs, sessions))]
        lengths = squares = np.array([*map(len, counted)])
        if self._repeats:
            squares = np.array([sum(n * n for n in Counter(it).values()) for it in counted])
        terms = np.frombuffer(self._terms.join(chain.from_iterable(counted)), np.float32)
        terms = terms.reshape(-1, 2 * len(self._groups))
        _classify(terms, lengths, squares, self._groups, self._power, tuning.RADIUS, shares)


class _PageTerms:
    """Finds what any page adds to a session's two similarities to each medoid."""

    def __init__(self, partition: Partition, hierarchy: Hierarchy) -> None:
        self._hierarchy = hierarchy
        urls = sorted({url for medoid in partition.medoids for url in medoid})
        numbers = {url: page for page, url in enumerate(urls)}
        self._paths = [hierarchy.path(url, url_path(url)) for url in urls]
        self._branches = {path[:depth] for path in self._paths for depth in range(len(path) + 1)}
        self._medoids = medoids = PageSets.from_lists(
            [[numbers[url] for url in medoid] for medoid in partition.medoids]
        )
        counts = np.zeros((len(urls), len(medoids)), np.float32)
        np.add.at(counts, (medoids.pages, medoids.owners), 1 / medoids.norms[medoids.owners])
        self._counts = dict(zip(urls, map(bytes, counts), strict=True))
        depths = {len(path) for path in self._paths}  # So that few lookups need wait for one.
        self._depths = {depth: self._similarities_at_depth(depth) for depth in depths}

    def of(self, url: str) -> bytes:
        """Return `[similarity, medoid]`."""
        branch = path = self._hierarchy.path(url, url_path(url))
        while branch not in self._branches:
            branch = branch[:-1]
        if len(path) not in self._depths:
            self._depths[len(path)] = self._similarities_at_depth(len(path))
        terms = self._depths[len(path)][branch]  # Most pages share one, which stays in the cache.
        counts = self._counts.get(url)
        return counts + terms[len(counts) :] if counts else terms

    def _similarities_at_depth(self, depth: int) -> dict[PagePath, bytes]:
        """A page's similarities depend only on its depth and where it leaves the medoids' paths."""
        branches = [branch for branch in self._branches if len(branch) <= depth]
        stand_ins = [branch + (_ANY_OTHER_STEP,) * (depth - len(branch)) for branch in branches]
        medoids = self._medoids
        measure = SessionDissimilarity(medoids, PageTree.from_paths(self._paths + stand_ins))
        sums = measure.page_similarities(np.arange(len(medoids)))[len(self._paths) :]
        terms = np.stack([np.zeros_like(sums), sums / medoids.sizes.astype(np.float32)], axis=1)
        return dict(zip(branches, map(bytes, terms), strict=True))


@brief_kernel
def _classify(
    terms: Floats,  # [page, (similarity, medoid)], for the pages of each session in turn
    lengths: Ints,
    squares: Ints,
    groups: Ints,
    power: float,
    radius: float,
    shares: Floats,
) -> None:
    medoids, stop = len(groups), 0
    distances, sums = np.empty((len(lengths), medoids), np.float32), np.empty(2 * medoids)
    for session, length in enumerate(lengths):
        start, stop, norm = stop, stop + length, squares[session] ** 0.5
        for term in range(2 * medoids):
            sums[term] = 0
        for page in range(start, stop):
            for term in range(2 * medoids):
                sums[term] += terms[page, term]
        for medoid in range(medoids):
            cosine = np.float32(sums[medoid] / norm)
            by_url = np.float32(sums[medoids + medoid] / length)
            distances[session, medoid] = from_similarities(cosine, by_url) if length else 1
    _add_memberships(distances, groups, power, radius, shares, np.empty(len(lengths), np.int64))
