"""The pages that sessions view. All sessions take each step together."""

from dataclasses import dataclass

import numpy as np

from visitprofiles.arrays import Ints
from visitprofiles.simulation.site import HOME, NOISE, Site

_MAX_VIEWS = 40
_BOUNCE = 0.3
_ENTER_AT_HOME = 0.25
_HOME_TO_FRONT = 0.6
_LINK_CHANCES = (0.6, 0.25, 0.15)
_FOLLOW_LINK, _VISIT_COMMON, _STRAY = 0.6, 0.08, 0.05
"""The chances of each move. What is left goes to a popular page of the profile's own section."""


@dataclass(frozen=True)
class Walks:
    """Views, session after session."""

    lengths: Ints
    pages: Ints
    elapsed_ms: Ints
    """Since the session's first view, in whole seconds."""


def draw_walks(site: Site, profiles: Ints, rng: np.random.Generator) -> Walks:
    """Walk the site once for each of `profiles`. A planted walk always reaches its own section."""
    planted = profiles != NOISE
    current = site.popular_pages(profiles, rng)
    current[~planted] = _stray_pages(site, int(np.sum(~planted)), rng)
    current[rng.random(len(profiles)) < _ENTER_AT_HOME] = HOME
    lengths = np.maximum(_draw_lengths(len(profiles), rng), 1 + (planted & (current == HOME)))
    firsts = np.cumsum(lengths) - lengths
    pages = np.empty(lengths.sum(), np.int64)
    pages[firsts] = current
    for step in range(1, lengths.max(initial=0)):
        walking = np.flatnonzero(lengths > step)
        rows = firsts[walking] + step
        pages[rows] = _next_pages(site, profiles[walking], pages[rows - 1], rng)
    clock_ms = np.cumsum(np.clip(rng.lognormal(3.4, 0.9, len(pages)), 3, 900).astype(int)) * 1000
    return Walks(lengths, pages, clock_ms - np.repeat(clock_ms[firsts], lengths))


def _draw_lengths(count: int, rng: np.random.Generator) -> Ints:
    lengths = np.minimum(2 + rng.lognormal(0.7, 0.9, count).astype(np.int64), _MAX_VIEWS)
    return np.where(rng.random(count) < _BOUNCE, 1, lengths)


def _next_pages(site: Site, profiles: Ints, current: Ints, rng: np.random.Generator) -> Ints:
    count = len(profiles)
    planted, at_home = profiles != NOISE, current == HOME
    moves = np.digitize(rng.random(count), np.cumsum([_FOLLOW_LINK, _VISIT_COMMON, _STRAY]))
    links = site.links[current, rng.choice(len(_LINK_CHANCES), count, p=_LINK_CHANCES)]
    popular = site.popular_pages(profiles, rng)
    from_home = np.where(rng.random(count) < _HOME_TO_FRONT, site.fronts[profiles], popular)
    rules = (
        (planted & at_home, from_home),
        (moves == 1, site.popular_pages(np.full(count, NOISE), rng)),
        (~planted | (moves == 2), _stray_pages(site, count, rng)),
        ((moves == 0) & (site.sections[current] == profiles), links),
    )
    return np.select([where for where, _ in rules], [pages for _, pages in rules], popular)


def _stray_pages(site: Site, count: int, rng: np.random.Generator) -> Ints:
    """Draw pages from anywhere but the crowd's section: half by popularity, half evenly."""
    popular = site.popular_pages(rng.integers(site.profiles, size=count), rng)
    return np.where(rng.random(count) < 0.5, popular, rng.integers(site.fronts[-1], size=count))
