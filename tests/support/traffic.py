"""Simulated log lines that end at the present."""

import time

from visitprofiles.simulation import Site, simulate


def recent_traffic(minutes, sessions_per_minute, seed=0, pages=300):
    end_ms = time.time_ns() // 10**9 * 1000
    site = Site(profiles=4, pages=pages)
    return simulate(site, end_ms - minutes * 60_000, end_ms, sessions_per_minute, seed=seed)


def lines_of(traffic):
    return [line.encode() for line in traffic.lines["line"]]
