"""Communities of a weighted graph, by the Louvain method (Blondel et al., 2008)."""

import numpy as np
from scipy.sparse import csr_array

from visitprofiles.arrays import Floats, Ints
from visitprofiles.kernels import byte_kernel
from visitprofiles.profiles import tuning
from visitprofiles.sessions.table import renumber


def communities(graph: csr_array, start: Ints | None = None, resolution: float = 1.0) -> Ints:
    """Return a community number for each node of a symmetric graph, raising its modularity.

    A `resolution` above 1 gives smaller communities. From a `start`, a node moves only to gain.
    """
    labels = np.arange(graph.shape[0]) if start is None else compact(start)
    while True:
        labels = _improve(graph, labels, resolution)
        size = int(labels.max(initial=-1)) + 1
        if size == graph.shape[0]:
            return labels
        members = membership_table(labels, size)
        merged = communities(members.T.tocsr() @ graph @ members, resolution=resolution)
        if merged.max() + 1 == size:
            return labels
        labels = merged[labels]


def modularity(graph: csr_array, labels: Ints) -> float:
    """Return the share of link weight inside communities, less the share expected by chance."""
    total = graph.sum() or 1.0
    inside = graph.data[np.repeat(labels, np.diff(graph.indptr)) == labels[graph.indices]].sum()
    return float(inside / total - ((np.bincount(labels, graph.sum(axis=1)) / total) ** 2).sum())


def compact(labels: Ints) -> Ints:
    """Renumber labels from 0 without gaps, keeping their order."""
    return np.unique(labels, return_inverse=True)[1]


def membership_table(labels: Ints, size: int, weights: Floats | None = None) -> csr_array:
    """Return an items-by-labels table with each item's weight, or 1, under its label."""
    values = np.ones(len(labels)) if weights is None else weights
    return csr_array((values, labels, np.arange(len(labels) + 1)), (len(labels), size))


def _improve(graph: csr_array, labels: Ints, resolution: float) -> Ints:
    size = len(labels)
    degrees = np.asarray(graph.sum(axis=1), np.float64)
    moved = labels.astype(np.uint32)
    _move_nodes(
        graph.indptr.astype(np.int64),
        graph.indices.astype(np.uint32),
        graph.data.astype(np.float64, copy=False),
        np.argsort(degrees, kind="stable"),
        degrees,
        resolution / max(float(degrees.sum()), 1e-12),
        moved,
        np.bincount(moved, degrees, minlength=size).astype(np.float64),
        np.zeros(size),
        np.empty(size + 1, np.uint32),
        tuning.LOUVAIN_MAX_SWEEPS,
        tuning.LOUVAIN_MAX_INSIDE_RATIO,
    )
    return renumber(moved, size)[1].astype(np.int64)


@byte_kernel
def _move_nodes(
    offsets: Ints,
    neighbours: Ints,
    weights: Floats,
    order: Ints,
    degrees: Floats,
    penalty: float,
    labels: Ints,
    totals: Floats,  # the summed degrees of each community
    links: Floats,  # scratch: from the node in hand to each community
    linked: Ints,  # scratch: those communities
    max_sweeps: int,
    max_inside_ratio: float,
) -> None:
    for _ in range(max_sweeps):
        moves = 0
        for node in order:
            least, count = 0.0, 0
            for edge in range(np.uint64(offsets[node]), np.uint64(offsets[node + 1])):
                if neighbours[edge] == node:
                    least = weights[edge] / max_inside_ratio
                else:
                    label = linked[np.uint64(count)] = labels[neighbours[edge]]
                    count += (links[label] == 0) & (weights[edge] > 0)
                    links[label] += weights[edge]
            best = labels[node]
            totals[best] -= degrees[node]
            best_gain = links[best] - penalty * degrees[node] * totals[best] + 1e-9
            for at in range(count):
                label = linked[at]
                gain = links[label] - penalty * degrees[node] * totals[label]
                if links[label] > least and gain > best_gain:
                    best, best_gain = label, gain
                links[label] = 0
            moves += best != labels[node]
            labels[node] = best
            totals[best] += degrees[node]
        if moves <= len(order) // 1000:
            break
