"""Which pages are viewed together."""

import numpy as np
from scipy.sparse import csr_array

from visitprofiles.arrays import Floats, Ints
from visitprofiles.clustering import weighted_sample
from visitprofiles.sessions import Sessions

_REACH = 3


def covisit_graph(
    sessions: Sessions, weights: Floats, limit: int, rng: np.random.Generator
) -> csr_array:
    """Return a symmetric graph of pages, linking those within a few views of each other.

    The links of one session weigh about as much as its views do. Past `limit` sessions, it is
    made from a sample.
    """
    rows = np.flatnonzero(sessions.lengths > 1)
    weights = weights[rows]
    if len(rows) > limit:
        chosen, weights = weighted_sample(weights, limit, rows[:0], rng)
        rows = rows[chosen]
    sessions = sessions.take(rows)
    owners, pages = sessions.owners, sessions.pages
    weights = weights / np.minimum(sessions.lengths - 1, _REACH)
    links = []
    for gap in range(1, _REACH + 1):
        at = np.flatnonzero((owners[gap:] == owners[:-gap]) & (pages[gap:] != pages[:-gap]))
        links.append((weights[owners[at]], pages[at], pages[at + gap]))
    strengths, first, second = map(np.concatenate, zip(*links, strict=True))
    graph = csr_array((strengths, (first, second)), (len(sessions.urls),) * 2)
    return graph + graph.T


def links_within(graph: csr_array, groups: Ints) -> csr_array:
    """Return the graph of the links whose ends are in one group. Negative groups have none."""
    first = np.repeat(groups, np.diff(graph.indptr))
    within = graph.copy()
    within.data *= (first == groups[graph.indices]) & (first >= 0)
    within.eliminate_zeros()
    return within
