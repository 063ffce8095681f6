"""Robots that give a browser's name, found by what each session and its visitor do."""

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools
from visitprofiles.clock import HOUR_MS, MINUTE_MS
from visitprofiles.logs.views import Flag, Kind, TrafficSource
from visitprofiles.sessions import tuning
from visitprofiles.sessions.cohorts import cohort_rules
from visitprofiles.sessions.links import Links
from visitprofiles.sessions.markers import sessions_near
from visitprofiles.sessions.table import Sessions
from visitprofiles.sessions.visitor_facts import VisitorFacts
from visitprofiles.settings import SessionSettings


def robot_rules(
    sessions: Sessions,
    links: Links,
    markers: pl.DataFrame,
    assets: pl.DataFrame,
    settings: SessionSettings,
) -> dict[str, Bools]:
    """Mark the sessions that break each rule. The arguments are those of `VisitorFacts`."""
    visitors = VisitorFacts(sessions, links, markers, assets)
    of_sessions = visitors.of_sessions
    loads, is_scraping = of_sessions(visitors.loads_assets), _is_scraping(sessions)

    def made(marked: Bools) -> Bools:
        rows = np.flatnonzero(marked & (visitors.of_markers >= 0))
        minutes_ms = markers["time_ms"].to_numpy()[rows]
        return sessions_near(sessions, visitors.of_markers[rows], minutes_ms, settings.timeout_ms)

    kinds = markers["kind"].to_numpy()
    rules = _volume_rules(sessions, links, loads & ~is_scraping, settings)
    if settings.robots_txt_rule and (reads := made(kinds == Kind.ROBOTS_TXT.value)).any():
        # A browser's extension may read it.
        rules["read_robots_txt"] = reads & ~(loads & of_sessions(visitors.looks_human))
    if not visitors.has_evidence.any():
        return rules

    is_judged, never_clicks = of_sessions(visitors.has_evidence), of_sessions(visitors.clicks == 0)
    is_long = (sessions.lengths >= tuning.SCRAPED_VIEWS_ANYWHERE) & visitors.clicks.any()
    # People follow links to a repository's .env.
    guesses = of_sessions(visitors.tries_logins & (visitors.jumps > 1))
    is_probe = kinds == Kind.PROBE.value
    probes = (made(is_probe) | guesses) & ~loads & never_clicks
    probes |= made(is_probe & (markers["source"].to_numpy() == TrafficSource.DIRECT.value))
    rules |= {
        "probes": is_judged & probes,
        "scraping": is_judged & is_scraping & ~loads & (loads.any() & never_clicks | is_long),
        "rotating_agents": of_sessions(_rotates_agents(visitors)),
        "referrer_spam": of_sessions(_is_referrer_spam(visitors)),
    }
    for name, broken in cohort_rules(visitors, int(sessions.times_ms.max())).items():
        rules[name] = rules.get(name, False) | of_sessions(broken)
    return rules


def _volume_rules(
    sessions: Sessions, links: Links, is_browser: Bools, settings: SessionSettings
) -> dict[str, Bools]:
    """Mark the sessions that hold more than one person views."""
    hours = (sessions.ends_ms - sessions.starts_ms) / HOUR_MS
    too_fast = _too_fast(sessions, settings.max_views_per_minute)
    hurried = np.flatnonzero(too_fast & is_browser)
    too_fast[hurried] = ~_leafs_through(sessions.take(hurried), links)
    rules = {
        "too_fast": too_fast,
        "too_many_views": sessions.lengths > (settings.max_session_views or np.inf),
        "too_long": hours > (settings.max_session_hours or np.inf),
    }
    # An office's browsers of one version are one visitor, which is like people in all but size.
    large = np.flatnonzero(np.logical_or.reduce(list(rules.values())))
    suspects, is_shared = sessions.take(large), np.zeros(len(sessions), bool)
    searches = suspects.count(suspects.column("source") == TrafficSource.SEARCH.value)
    has_id = suspects.count(suspects.column("flags") & Flag.HAS_ID.value > 0) > 0
    keep_arriving = (searches >= tuning.SHARED_ARRIVALS) & (searches < suspects.lengths)
    is_shared[large] = (is_browser[large] | keep_arriving) & ~has_id
    return {"shared_address": is_shared} | {name: rule & ~is_shared for name, rule in rules.items()}


def _too_fast(sessions: Sessions, limit: int) -> Bools:
    broken = np.zeros(len(sessions), bool)
    if limit:
        long = np.flatnonzero(sessions.lengths > limit)
        suspects = sessions.take(long)
        owners, times_ms = suspects.owners, suspects.times_ms
        is_quick = (owners[limit:] == owners[:-limit]) & (
            times_ms[limit:] - times_ms[:-limit] < MINUTE_MS
        )
        broken[long[owners[limit:][is_quick]]] = True
    return broken


def _leafs_through(sessions: Sessions, links: Links) -> Bools:
    """Mark the sessions in which most views draw assets and come from the one before."""
    follows = sessions.column("referrer") == np.roll(sessions.of_views(links.hashes), 1)
    follows &= sessions.of_views(links.drew_assets)
    found: Bools = 2 * sessions.count(follows) > sessions.lengths
    return found


def _is_scraping(sessions: Sessions) -> Bools:
    """Mark the sessions in which most steps come at once, and by no link."""
    is_jump = sessions.column("source") == TrafficSource.DIRECT.value
    is_jump[sessions.offsets[:-1]] = False
    jumps = np.flatnonzero(is_jump)
    is_jump[jumps] = sessions.times_ms[jumps] - sessions.times_ms[jumps - 1] <= tuning.CLICK_MS
    is_long: Bools = sessions.lengths >= tuning.SCRAPED_VIEWS
    return is_long & (2 * sessions.count(is_jump) > sessions.lengths)


def _rotates_agents(visitors: VisitorFacts) -> Bools:
    """Mark an address's many agents that nobody else has, each used once. It needs no assets."""
    addresses, agents = visitors.addresses, visitors.agents
    is_own = visitors.has_evidence & agents.is_known & (agents.sum(visitors.has_evidence) == 1)
    rows = np.flatnonzero(is_own & (addresses.sum(is_own) >= tuning.ROTATING_AGENTS))
    found = np.zeros(len(is_own), bool)
    if not len(rows):
        return found
    is_humanlike = visitors.loads_assets | visitors.looks_human | visitors.has_id
    suspects = pl.DataFrame(
        {
            "address": addresses.numbers[rows],
            "start_ms": visitors.start_ms[rows],
            "views": visitors.views[rows],
            "is_humanlike": is_humanlike[rows],
        }
    )
    is_quick = pl.col("start_ms").sort().diff().median() <= tuning.ROTATING_MS
    is_rotating = is_quick | (pl.len() >= tuning.SLOWLY_ROTATING_AGENTS)
    is_rotating &= (pl.col("views").mean() < 1.5) & (pl.col("is_humanlike").mean() < 0.1)
    found[rows] = suspects.select(is_rotating.over("address")).to_series().to_numpy()
    return found & ~visitors.loads_assets


def _is_referrer_spam(visitors: VisitorFacts) -> Bools:
    """Mark a referring site's visitors if all stop at the home page, and share a few agents."""
    hosts, at_home = visitors.referrer_hosts, visitors.enters_at_home & visitors.has_evidence
    is_sent = (visitors.source == TrafficSource.LINK.value) & ~visitors.enters_inside
    stops = is_sent & hosts.is_known & at_home & (visitors.clicks == 0)
    found: Bools = stops & (hosts.sum(~stops) == 0) & (hosts.sum(stops) >= tuning.SPAM_NETWORKS)
    people = ~found & visitors.loads_assets
    if not found.any() or not (people & at_home).any():
        return np.zeros_like(found)
    clicking = (visitors.clicks[people & at_home] > 0).mean()
    shares = np.bincount(visitors.agents.numbers[people]) / people.sum()
    cohorts = {"host": hosts, "agent": visitors.agents, "network": visitors.networks}
    suspects = pl.DataFrame({name: each.numbers[found] for name, each in cohorts.items()})
    likeness = ((pl.col("agent").unique_counts() / pl.len()) ** 2).sum()
    is_spam = likeness >= tuning.SPAM_LIKENESS * float(shares @ shares)
    is_spam &= pl.col("network").n_unique() >= tuning.SPAM_NETWORKS
    is_spam &= pl.len() * float(clicking) >= tuning.SPAM_CLICKERS
    found[found] = suspects.select(is_spam.over("host")).to_series().to_numpy()
    return found
