"""Profiles as the chains of a Markov mixture over page categories (Pallis et al., 2004)."""

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.markov import Mixture, choose_mixture, fit_mixture
from visitprofiles.profiles.grouping.scene import Scene
from visitprofiles.profiles.pages.categories import categorise
from visitprofiles.settings import ProfileSettings

_STATES = 30
_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_CHOOSING_SESSIONS = 20_000


def mix(
    scene: Scene, clusters: int | None, settings: ProfileSettings, rng: np.random.Generator
) -> tuple[Mixture, Floats, float]:
    """Return the mixture, each session's memberships, and the bits that it takes to code a step.

    Without `clusters`, their number is the one that best predicts held-out sessions.
    """
    sessions = scene.sessions
    categories = categorise(scene.catalogue, scene.hierarchy, settings.category, _STATES)
    states, size = categories.of_page[sessions.pages], len(categories.names)
    if clusters is None:
        sample = sessions.take(rng.permutation(len(sessions))[:_CHOOSING_SESSIONS])
        sizes = [count for count in _SIZES if count <= settings.clusters]
        tried = choose_mixture(
            categories.of_page[sample.pages], sample.offsets, size, sizes, rng=rng
        )
        mixture = fit_mixture(
            states, sessions.offsets, size, len(tried.mixture.counts), rng=rng, start=tried.mixture
        )
    else:
        mixture = fit_mixture(states, sessions.offsets, size, clusters, rng=rng)
    bits = mixture.score(states, sessions.offsets)
    return mixture, mixture.memberships(states, sessions.offsets), bits


def supported_labels(
    memberships: Floats, weights: Floats, settings: ProfileSettings
) -> tuple[Ints, int]:
    """Return each session's likeliest chain, numbered by size, and how many have support."""
    likeliest = memberships.argmax(axis=1)
    sizes = np.bincount(likeliest, weights)
    least = max(settings.min_share * weights.sum(), settings.min_page_visitors)
    n_profiles = int(np.count_nonzero(sizes >= least))
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    return np.minimum(ranks, n_profiles)[likeliest], n_profiles
