"""STAN, the sequence- and time-aware nearest-neighbour method of Garg and others (2019)."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from visitprofiles.arrays import Floats, Ints, mixed, offsets_of, stable_order
from visitprofiles.evaluation.ranking import NumberedSteps, Scorer
from visitprofiles.kernels import byte_kernel, inlined
from visitprofiles.recommend.training.weighted_sessions import Steps
from visitprofiles.sessions import Sessions
from visitprofiles.sessions.hash_join import positions_in
from visitprofiles.sessions.table import renumber

_SESSIONS_PER_PAGE = 2500
_SESSION_PAGES = 20
"""Neighbours are sought among the latest sessions of the latest pages, to bound a step's time."""
_TINY = 1e-150
"""Keeps a sum that has had a term from being 0, which marks those that have had none."""
_GRID: dict[str, tuple[float, ...]] = {
    "session_decay": (0.125, 0.25, 0.5, 1, 2, 4),
    "page_decay": (0.125, 0.25, 0.5, 1, 2, 4),
    "neighbours": (100, 500, 1500, 5000),
    "age_decay": (0.02, 0.1, 0.5, 2.5, 100),
}


@dataclass(frozen=True)
class StanParameters:
    session_decay: float = 0.5
    """Lambda 1: how quickly a page of the current session fades, in views."""
    age_decay: float = 2.5
    """Lambda 2: how quickly a past session fades, in spans of the training data."""
    page_decay: float = 1
    """Lambda 3: how quickly a neighbour's page fades with its distance from the shared one."""
    neighbours: float = 500


def tune(quality: Callable[[StanParameters], float]) -> StanParameters:
    """Search the grid one parameter at a time."""
    best = StanParameters()
    tried = {best: quality(best)}
    for name, values in _GRID.items():
        trials = [replace(best, **{name: value}) for value in values]
        tried |= {trial: quality(trial) for trial in trials if trial not in tried}
        best = max(tried, key=tried.__getitem__)
    return best


class Stan:
    """Past sessions of two pages or more, each page at its first view, indexed by page."""

    def __init__(self, sessions: Sessions, test: NumberedSteps) -> None:
        is_new = Steps.of(sessions).is_new
        is_long = sessions.count(is_new) > 1
        past = sessions.take(is_long).keep_views(is_new[is_long[sessions.owners]])
        self._test, self._pages, self._offsets = test, past.pages.astype(np.uint32), past.offsets
        items = stable_order(past.pages)
        self._bounds = offsets_of(np.bincount(past.pages, minlength=len(test.known)))
        self._items, self._owners = items.astype(np.int32), past.owners[items].astype(np.uint32)
        ages_ms = sessions.ends_ms.max(initial=0) - sessions.ends_ms
        self._ages, self._sizes = ages_ms[is_long] / ages_ms.max(initial=1), past.lengths

    def scorer(self, parameters: StanParameters) -> Scorer:
        priors = np.exp(-self._ages / parameters.age_decay) / np.sqrt(self._sizes)
        reach = self._sizes.max(initial=0)
        closeness = np.exp(-np.abs(np.arange(-reach, reach)) / parameters.page_decay)
        test, n_pages = self._test, len(self._test.known)

        def score(steps: slice) -> tuple[csr_array, Ints]:
            starts, views = test.replay.starts[steps], test.replay.views[steps]
            latest, ages = np.full((2, len(views), _SESSION_PAGES), -1)
            _find_latest(test.pages, starts, views, np.full(n_pages, -1), latest, ages)
            # Many sessions begin alike, and one row serves them all.
            keys = mixed(mixed((latest << 32 ^ ages).view(np.uint64))).sum(axis=1)
            firsts, rows = renumber(positions_in(keys, keys), len(keys))
            latest, ages = latest[firsts], ages[firsts]
            offsets, room = np.zeros(len(latest) + 1, np.int32), len(latest) * n_pages + 1
            pages, scores = np.empty(room, np.int32), np.empty(room)
            _score_pages(
                latest,
                np.exp(-ages / parameters.session_decay),
                (self._bounds, self._owners, self._items, self._offsets, self._pages),
                priors,
                closeness,
                int(parameters.neighbours),
                np.zeros((3, len(priors) + 1)),
                np.zeros((2, len(priors) + 1), np.uint32),
                np.zeros(n_pages),
                (offsets, pages, scores),
            )
            table = scores[: offsets[-1]], pages[: offsets[-1]], offsets
            return csr_array(table, (len(latest), n_pages)), rows.astype(np.int64)

        return score


@byte_kernel
def _find_latest(
    pages: Ints, starts: Ints, views: Ints, last_steps: Ints, latest: Ints, ages: Ints
) -> None:
    """Write each step's distinct pages from the last backwards, and how many views back each is."""
    for step in range(len(views)):
        place = 0
        for age in range(views[step] - starts[step] + 1):
            page = pages[views[step] - age]
            if page >= 0 and last_steps[page] != step and place < _SESSION_PAGES:
                last_steps[page], latest[step, place], ages[step, place] = step, page, age
                place += 1


@byte_kernel
def _score_pages(
    latest: Ints,  # [step, place], padded with -1
    weights: Floats,
    index: tuple[Ints, Ints, Ints, Ints, Ints],
    priors: Floats,
    closeness: Floats,  # by the distance between two items, with 0 in the middle
    neighbours: int,
    floats: Floats,
    integers: Ints,
    sums: Floats,
    table: tuple[Ints, Ints, Floats],
) -> None:
    """An item is a page of a past session. Loops avoid branches, which would be hard to predict."""
    bounds, owners, items, offsets, pages = index
    overlaps, similarities, scratch = floats[0], floats[1], floats[2]
    found, anchors = integers[0], integers[1]
    row_offsets, scored_pages, scores = table
    for step in range(len(latest)):
        # 1. Find the sessions that share pages. Each one's anchor is the latest that it shares.
        count = 0
        for place in range(latest.shape[1] - 1, -1, -1):
            page, weight = latest[step, place], weights[step, place] + _TINY
            if page >= 0:
                stop = bounds[page + 1]
                for entry in range(max(bounds[page], stop - _SESSIONS_PER_PAGE), stop):
                    owner = found[np.uint64(count)] = owners[np.uint64(entry)]
                    count += overlaps[owner] == 0
                    overlaps[owner] += weight
                    anchors[owner] = items[np.uint64(entry)]

        # 2. Keep the nearest.
        for at in range(count):
            similarities[at] = scratch[at] = overlaps[found[at]] * priors[found[at]]
            overlaps[found[at]] = 0
        if count > neighbours:
            least, ties = _nth_largest(scratch, count, neighbours)
            kept = 0
            for at in range(count):
                value = similarities[at]
                found[np.uint64(kept)], similarities[np.uint64(kept)] = found[at], value
                ties -= value == least
                kept += (value > least) | ((value == least) & (ties >= 0))
            count = kept

        # 3. Let them vote for their pages.
        size = row_offsets[step]
        for at in range(count):
            owner, value = found[at], similarities[at]
            shift = len(closeness) // 2 - np.int64(anchors[owner])
            for item in range(offsets[owner], offsets[owner + 1]):
                voted = scored_pages[np.uint64(size)] = pages[np.uint64(item)]
                size += sums[voted] == 0
                sums[voted] += value * closeness[np.uint64(item + shift)] + _TINY
        for entry in range(row_offsets[step], size):
            scores[entry], sums[scored_pages[entry]] = sums[scored_pages[entry]], 0
        row_offsets[step + 1] = size


@inlined
def _nth_largest(values: Floats, count: int, rank: int) -> tuple[float, int]:
    """Return that value, and how many of the `rank` largest equal it. It overwrites `values`."""
    while True:
        pivot, above, equal = values[count >> 1], 0, 0
        for at in range(count):
            above += values[at] > pivot
            equal += values[at] == pivot
        if above < rank <= above + equal:
            return pivot, rank - above
        sign, kept = (1.0 if rank <= above else -1.0), 0
        if rank > above:
            rank -= above + equal
        for at in range(count):
            value = values[np.uint64(kept)] = values[at]
            kept += sign * value > sign * pivot
        count = kept
