"""Finds robots among the visitors who load no assets, by what like visitors do.

A person may load none too: the cache is warm, or the assets are served elsewhere. So the site's own
traffic first shows how often people load them. A visitor is then dropped only if its cohort does so
far less often than people would.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from visitprofiles.arrays import Bools, Floats, Ints
from visitprofiles.logs.views import TrafficSource
from visitprofiles.sessions import tuning
from visitprofiles.sessions.visitor_facts import Cohorts, VisitorFacts

_BLAS_BLOCK = 512
"""A larger product wakes BLAS's threads, which then spin for far longer than it takes."""
_CONVERGED = 1e-4


def cohort_rules(visitors: VisitorFacts, end_ms: int) -> dict[str, Bools]:
    """Mark the visitors that break each rule. `end_ms` is the time of the window's last view.

    Beside the rules, `doubtful` marks who would break one by leaving at once with no assets loaded.
    """
    loads, from_search = visitors.loads_assets | visitors.loads_icon, visitors.from_search
    # Who is too new to have loaded assets is no evidence, though its cohort may still be robots.
    is_due = visitors.has_evidence & (loads | (visitors.start_ms <= end_ms - tuning.ASSETS_DUE_MS))
    usual, is_logged = _people_loading(visitors, is_due)
    if not (is_judged := is_due & is_logged).any():
        return {}
    rules = {"crawling": is_judged & _is_crawling(visitors)}

    # A robot that is found no longer counts, or the people who look like it would seem robots too.
    counts = is_judged & ~rules["crawling"]

    def seldom_load(cohorts: Cohorts, weights: Floats | bool = True) -> Bools:
        observed, size = cohorts.sum(weights * (counts & loads)), cohorts.sum(weights * counts)
        expected = usual * size + tuning.PRIOR_PEOPLE
        is_seldom: Bools = observed + tuning.PRIOR_PEOPLE < tuning.ROBOT_LOADING * expected
        return is_seldom & cohorts.is_known

    def by_agent() -> Bools:
        agents = visitors.agents
        readers, size = agents.sum(visitors.clicks > 0), agents.sum(np.ones(len(loads), bool))
        is_unused = seldom_load(agents) & (agents.sum(loads) == 0)
        is_robots: Bools = is_unused | seldom_load(agents.split(from_search))
        is_robots &= readers < tuning.READERS_SHARE * size
        return is_robots

    def by_network() -> Bools:
        of_one_address = 1 / np.maximum(visitors.addresses.sum(counts), 1)
        networks = visitors.networks
        return seldom_load(networks, of_one_address) | seldom_load(networks.split(from_search))

    tests = {
        "probes": lambda: is_judged & visitors.tries_logins & ~visitors.looks_human,
        "rotating_agents": lambda: seldom_load(visitors.addresses),
        "agent_without_assets": by_agent,
        "network_without_assets": by_network,
    }
    doubtful = rules["doubtful"] = is_judged & visitors.tries_logins
    for name, test in tests.items():
        is_in_cohort = visitors.has_evidence & test()
        rules[name] = is_in_cohort & ~loads
        doubtful |= is_in_cohort
        counts &= ~rules[name]

    # The more robots have shown, the likelier it is that a doubtful visitor is one as well.
    suspects = counts & ~loads & ~visitors.has_id
    if suspects.any():
        bar = np.interp(1 - counts.sum() / is_judged.sum(), (0, 1), tuning.DOUBTFUL_LOADING)
        bars = np.where(visitors.looks_human, tuning.ROBOT_LOADING, bar)
        chances, if_left = _loading_chances(visitors, loads, is_judged, usual)
        rules["no_assets"] = suspects & (chances < bars * usual)
        bars = np.where(from_search, tuning.ROBOT_LOADING, bar)
        doubtful |= is_judged & ~visitors.has_id & (if_left < bars * usual)
    return rules


def _is_crawling(visitors: VisitorFacts) -> Bools:
    """A search engine's crawler renders some pages and fetches some images, but never clicks."""
    seldom_draws = 2 * visitors.drawing_views < visitors.views
    too_many = np.where(visitors.drawing_views, tuning.CRAWLED_WITH_ASSETS, tuning.CRAWLED)
    is_much = (visitors.unlinked_pages >= too_many) & seldom_draws
    is_much |= (visitors.sessions >= too_many) & (visitors.drawing_views + visitors.clicks == 0)
    # A browser that sends no referrers draws no assets either. So one that loads some is a crawler
    # only if it keeps coming back, and only on a site that lets browsers name its pages.
    drawn = visitors.entry_drew_assets[visitors.loads_assets]
    names_pages = drawn.sum() > tuning.NAMED_REFERRERS * len(drawn)
    is_much &= ~visitors.loads_assets | (names_pages & (visitors.sessions >= tuning.CRAWLS))
    is_unreferred = np.isin(visitors.source, [TrafficSource.DIRECT, TrafficSource.LINK])
    found: Bools = is_much & is_unreferred & (10 * visitors.clicks < visitors.views)
    return found & ~visitors.has_id


def _people_loading(visitors: VisitorFacts, is_due: Bools) -> tuple[float, Bools]:
    """Return the share of people who load assets, and mark the visitors of whom that is expected.

    The witnesses are those who look like people, or everyone where few do. A network's witnesses
    weigh 1 together. Assets are not expected on a section or page, or at a time, where witnesses
    hardly load any.
    """
    is_witness = is_due & visitors.looks_human
    if is_witness.sum() < tuning.NEIGHBOURS:
        is_witness = is_due
    weights = is_witness / np.maximum(visitors.networks.sum(is_witness), 1)
    # Only the entry page counts, or long visits would make rare cache misses seem the rule.
    hits = weights * np.where(visitors.clicks, visitors.entry_drew_assets, visitors.loads_assets)

    # A wave of robots with false referrers must not excuse itself. They neither click nor share an
    # agent with anyone who loads assets.
    is_credible = (visitors.clicks > 0) | (visitors.agents.sum(visitors.loads_assets) > 0)

    def is_logged_on(places: Cohorts, usual: float) -> Bools:
        expected = usual * (places.sum(weights * is_credible) + 1)
        return places.sum(hits) + usual >= tuning.ELSEWHERE * expected

    def share(among: Bools) -> float:
        return float(hits.compress(among).sum() / (weights.compress(among).sum() + 1))

    is_logged = is_logged_on(visitors.sections, share(is_witness))
    if (overall := share(is_logged)) < tuning.MIN_LOADING:
        return overall, np.zeros_like(is_logged)
    is_logged &= ~_in_outage(visitors, is_witness & is_credible & is_logged, hits > 0, overall)
    usual = share(is_logged)
    return usual, is_logged & is_logged_on(visitors.entries, usual)


def _in_outage(visitors: VisitorFacts, is_witness: Bools, loads: Bools, usual: float) -> Bools:
    """Mark the visitors just before or after whom the witnesses loaded hardly any assets."""
    ordered = np.sort((2 * visitors.start_ms + loads).compress(is_witness))
    loaded, places = np.append(0, np.cumsum(ordered & 1)), np.arange(len(ordered) + 1)
    reach = tuning.NEIGHBOURS + int(np.log2(len(places)))  # Long runs of misses come by chance.
    is_out = np.zeros(len(places), bool)
    for bounds in [(places - reach, places), (places, places + reach)]:
        start, stop = (each.clip(0, len(ordered)) for each in bounds)
        is_out |= loaded[stop] - loaded[start] + usual < tuning.OUTAGE * usual * (stop - start + 1)
    if not is_out.any():
        return np.zeros(len(loads), bool)
    return is_out[_places_among(ordered >> 1, visitors, "left")]


def _places_among(times_ms: Ints, visitors: VisitorFacts, side: Literal["left", "right"]) -> Ints:
    """Search sorted times for each visitor's start. In order, that takes a tenth of the time."""
    places = np.empty(len(visitors.by_start), np.int64)
    places[visitors.by_start] = np.searchsorted(
        times_ms, visitors.start_ms[visitors.by_start], side
    )
    return places


def _loading_chances(
    visitors: VisitorFacts, loads: Bools, counts: Bools, usual: float
) -> tuple[Floats, Floats]:
    """Return how often visitors like each one load assets, by a logistic regression, and the same
    had it gone no further than its first page.

    Nearly all who load assets are people, so this is `usual` times the chance of being a person
    (Elkan and Noto, 2008). With little to go on, the ridge penalty keeps it near `usual`.
    """

    def others(cohorts: Cohorts) -> Floats:
        """The log odds that the others in a visitor's cohort load assets."""
        hits, misses = (
            cohorts.sum(each) - each + 0.5 for each in (counts & loads, counts & ~loads)
        )
        odds: Floats = np.log(hits / misses) * cohorts.is_known
        return odds.astype(np.float32)

    from_search, agents = visitors.from_search, visitors.agents
    period_starts_ms = visitors.start_ms[visitors.by_start[:: tuning.PERIOD_VISITORS]]
    periods = _places_among(period_starts_ms, visitors, "right")
    traits: list[NDArray[Any]] = [
        visitors.clicks > 0,
        np.log1p(visitors.jumps),
        np.ones(len(loads), bool),
        from_search,
        visitors.source == TrafficSource.LINK.value,
        visitors.enters_inside,
        np.log(visitors.sessions),
        agents.sum(counts) == counts,
        others(agents),
        others(agents.split(from_search)) * from_search,
        others(visitors.addresses),
        others(visitors.networks),
        others(visitors.referrer_hosts),
        visitors.referrer_hosts.sum(counts) == counts,
        others(visitors.entries),
        others(Cohorts(periods).split(from_search)),
    ]
    rows = np.flatnonzero(counts)
    rows = rows[:: len(rows) // tuning.FITTED_VISITORS + 1]
    prior = np.log(usual / (1 - usual))
    coefficients = _fit_logistic(
        np.array([each[rows] for each in traits], float), loads[rows], prior
    )
    scores = np.zeros(len(loads))
    for weight, each in zip(coefficients, traits, strict=True):
        scores += weight * each
    of_steps = coefficients[0] * traits[0] + coefficients[1] * traits[1]
    return _logistic(prior + scores), _logistic(prior + scores - of_steps)


def _fit_logistic(traits: Floats, outcomes: Bools, offset: float) -> Floats:
    """Return a coefficient for each row of `[trait, visitor]`, by Newton's method with a ridge."""
    coefficients = np.zeros(len(traits))
    starts = range(0, len(outcomes), _BLAS_BLOCK)
    blocks = [slice(start, start + _BLAS_BLOCK) for start in starts]
    for _ in range(tuning.NEWTON_STEPS):
        chances = _logistic(offset + np.einsum("t,tv", coefficients, traits))
        scaled = traits * (chances * (1 - chances))
        curvature = sum((scaled[:, at] @ traits[:, at].T for at in blocks), np.eye(len(traits)))
        slope = np.einsum("tv,v", traits, outcomes - chances) - coefficients
        step = np.linalg.solve(curvature, slope)
        coefficients += step / max(1, largest := np.abs(step).max())
        if largest < _CONVERGED:
            break
    return coefficients


def _logistic(log_odds: Floats) -> Floats:
    chances: Floats = (1 + np.tanh(log_odds / 2)) / 2
    return chances
