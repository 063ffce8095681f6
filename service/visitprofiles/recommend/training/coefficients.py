"""Fits the blend's weights, and the scale of its scores, to held-out steps."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from visitprofiles.arrays import Floats
from visitprofiles.recommend import tuning
from visitprofiles.recommend.serving.blending import FEATURE_VALUES, MASSES
from visitprofiles.recommend.signals import COVERAGE_PRIOR, PRIOR, SIGNALS

_TINY = np.float32(1e-30)
_MAX_NEWTON_STEPS, _LONGEST_STEP, _SHORTEST_STEP = 30, 2.0, 2e-3
_PRECISIONS = np.full_like(PRIOR, tuning.FEATURE_PRIOR_PRECISION)
_PRECISIONS[0] = tuning.BASE_PRIOR_PRECISION
_COVERAGE_PRECISIONS = np.full_like(COVERAGE_PRIOR, tuning.FEATURE_PRIOR_PRECISION)
_COVERAGE_PRECISIONS[0] = tuning.COVERAGE_PRIOR_PRECISION


def fit_coefficients(examples: Floats, weights: Floats, start: Floats = PRIOR) -> Floats:
    """Return the coefficients under which the pages that came next were likeliest.

    The blend is a mixture. So a step's likelihood needs two numbers from each signal, its chance
    for that page and for any page, and no list of candidates. The search begins at `start`.
    """
    hits, masses, features = _parts(examples)
    if not (is_usable := hits.any(axis=0)).any():
        return PRIOR
    weights = weights * is_usable
    # The search is over directions in which the loss curves about alike, and so takes few steps.
    shares = _shares(masses, features, start)
    spreads = weights * shares * (1 - shares)
    curvatures = (spreads[:, None] * features) @ features.T / 2 + np.diag(_PRECISIONS[:, 0])
    axes = np.linalg.inv(np.linalg.cholesky(curvatures))  # [signal, direction, feature]

    def moved(flat: Floats) -> Floats:
        coefficients: Floats = start + np.einsum("sd,sdf->fs", flat.reshape(len(axes), -1), axes)
        return coefficients

    def loss(flat: Floats) -> tuple[float, Floats]:
        coefficients = moved(flat)
        blend, shift = _blend(features, coefficients), coefficients - PRIOR
        by_hit, by_mass = blend * hits, blend * masses
        hit, mass = by_hit.sum(axis=0) + _TINY, by_mass.sum(axis=0) + _TINY
        slopes = by_mass * (weights / mass) - by_hit * (weights / hit)
        value = (weights * (np.log(mass) - np.log(hit))).sum(dtype=float)
        gradient = features @ slopes.T + _PRECISIONS * shift
        value += (_PRECISIONS * shift**2).sum() / 2
        return value, np.einsum("sdf,fs->sd", axes, gradient).ravel()

    options = {"maxiter": 50, "ftol": 1e-5}
    fit = minimize(loss, np.zeros(PRIOR.size), jac=True, method="L-BFGS-B", options=options)
    return moved(fit.x)


def fit_coverage(examples: Floats, weights: Floats) -> Floats:
    """Return a logistic regression for whether any signal had the page that came next.

    The weights are fitted only on the steps where one did. At the others the page was new, rare or
    too unlikely for any row, and scores must leave room for that.
    """
    hits, _, features = _parts(examples)
    is_covered, shift = hits.any(axis=0), np.zeros_like(COVERAGE_PRIOR)
    for _ in range(_MAX_NEWTON_STEPS):
        chances = expit((COVERAGE_PRIOR + shift).astype(np.float32) @ features)
        gradient = features @ (weights * (chances - is_covered)) + _COVERAGE_PRECISIONS * shift
        curvature = (features * (weights * chances * (1 - chances))) @ features.T
        step = np.linalg.solve(curvature + np.diag(_COVERAGE_PRECISIONS), gradient)
        shift -= step / max(1, (length := np.abs(step).max()) / _LONGEST_STEP)
        if length < _SHORTEST_STEP:
            break
    coverage: Floats = COVERAGE_PRIOR + shift
    return coverage


def signal_shares(examples: Floats, coefficients: Floats) -> dict[str, float]:
    """Return each signal's mean share of the blend over the examples."""
    _, masses, features = _parts(examples)
    shares = _shares(masses, features, coefficients).sum(axis=1) / max(len(examples), 1)
    return {signal.name: float(share) for signal, share in zip(SIGNALS, shares, strict=True)}


def _blend(features: Floats, coefficients: Floats) -> Floats:
    blend: Floats = np.exp((coefficients.T.astype(np.float32) @ features).clip(-20, 20))
    return blend


def _shares(masses: Floats, features: Floats, coefficients: Floats) -> Floats:
    parts = _blend(features, coefficients) * masses
    shares: Floats = parts / (parts.sum(axis=0) + _TINY)
    return shares


def _parts(examples: Floats) -> list[Floats]:
    """Return each signal's chances for the page and for any, and the features: `[item, step]`."""
    return np.split(np.ascontiguousarray(examples.T, np.float32), [MASSES, FEATURE_VALUES])
