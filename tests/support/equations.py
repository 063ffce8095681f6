"""The 2001 paper's algorithms, slowly and letter for letter. `r` is a matrix, `v` the medoids."""

from math import exp
from statistics import median_low

import numpy as np


def memberships(distances, m, model="fuzzy", scale=None):
    """Equations 2 to 6, for one object."""
    if model == "cauchy":
        return [1 / (1 + r / scale) for r in distances]
    if model == "exponential":
        return [exp(-r / scale) for r in distances]
    if model == "softmax":
        total = sum(exp(-r / scale) for r in distances)
        return [(exp(-r / scale) / total) ** (1 / m) for r in distances]
    if m == 1:
        return [float(i == np.argmin(distances)) for i in range(len(distances))]
    terms = [(1 / r) ** (1 / (m - 1)) if min(distances) else float(r == 0) for r in distances]
    return [term / sum(terms) for term in terms]


def harmonic(distances, m):
    """Equation 8."""
    if m == 1 or min(distances) == 0:
        return min(distances)
    return sum(r ** (1 / (1 - m)) for r in distances) ** (1 - m)


def objective(r, v, m, s=None, **model):
    """Equation 1 over the best `s` objects, which is equation 9."""
    kept = sorted(range(len(r)), key=lambda j: harmonic(r[j, v], m))[:s]
    return sum(np.power(memberships(r[j, v], m, **model), m) @ r[j, v] for j in kept)


def median_objective(r, v, m):
    """Equation 10."""
    return median_low(harmonic(row[v], m) for row in r)


def step(r, v, m, p=None, s=None, **model):
    """Steps A and B: of FCMdd, of LFCMdd with `p`, and of RFCMdd with `s` too."""
    kept = sorted(range(len(r)), key=lambda j: harmonic(r[j, v], m))[:s]
    u = {j: memberships(r[j, v], m, **model) for j in kept}

    def medoid(i):
        candidates = sorted(kept, key=lambda j: -u[j][i])[:p]
        return min([v[i], *candidates], key=lambda k: sum(u[j][i] ** m * r[k, j] for j in kept))

    return [medoid(i) for i in range(len(v))]


def medoids(r, v, m, **parts):
    while (new := step(r, v, m, **parts)) != v:
        v = new
    return v


def farthest_first(r, first, c):
    """Initialisations II and III."""
    v = [first]
    while len(v) < c:
        v.append(max(set(range(len(r))) - set(v), key=lambda i: min(r[k, i] for k in v)))
    return v


def nerf(r, u, m, iterations):
    """NERF c-means, from the memberships `u[object, cluster]`."""
    n, beta = len(r), 0.0
    for _ in range(iterations):
        spread = r + beta * (1 - np.eye(n))
        centres = [column**m / sum(column**m) for column in u.T]
        d = np.array([spread @ v - v @ spread @ v / 2 for v in centres]).T
        apart = np.array([[sum((v - e) ** 2) for v in centres] for e in np.eye(n)])
        more = max(0, (-2 * d / apart).max())
        d, beta = np.maximum(d + more / 2 * apart, 0), beta + more
        u = np.array([memberships(row, m) for row in d])
    return u, beta
