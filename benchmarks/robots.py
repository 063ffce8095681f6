"""How well people are told from robots on real logs, and on changed copies of them.

Who loads assets and who came from a search engine is read from the raw lines here, with rules of
this file's own.
"""

import argparse
import gzip
from typing import get_args

import numpy as np
import polars as pl

from benchmarks.harness import data_folder, print_table
from visitprofiles.logs import LogParser, Visitors
from visitprofiles.logs.classifying.agents import RobotAgents
from visitprofiles.sessions import whole_window
from visitprofiles.settings import Settings
from visitprofiles.settings.sessions import Rule

LOGS = ["blog-2016", "small-shop-2005-2018"]
LINE = (
    r'^(?<ip>\S+) \S+ \S+ \[(?<time>[^\]]+)\] "\S+ (?<url>\S+)[^"]*" \d+ \S+'
    r' "(?<referrer>[^"]*)" "(?<agent>[^"]*)"'
)
ASSET = r"(?i)\.(css|js|gif|jpe?g|png|ico|svg|webp|woff2?|ttf|eot)(\?|$)"
SEARCH = r"^https?://([\w-]+\.)*(google|bing|yahoo|duckduckgo|baidu|yandex)\."
SETTINGS = Settings()
OLD_RULES = Settings(skip_rules=[rule for rule in get_args(Rule) if rule != "shared_address"])


def read_lines(name):
    text = gzip.decompress((data_folder() / "logs" / f"{name}.log.gz").read_bytes())
    return pl.Series("line", text.decode(errors="replace").split("\n"))


def with_fields(lines):
    log = lines.to_frame().with_columns(lines.str.extract_groups(LINE).struct.unnest()).drop_nulls()
    visitors, robots = Visitors(SETTINGS), RobotAgents(SETTINGS)
    clients = log.select("ip", "agent").unique()
    hashes = [visitors.identify(address=ip, user_agent=agent) for ip, agent in clients.rows()]
    named = {each: each == "-" or robots.includes(each.encode()) for each in set(clients["agent"])}
    clients = clients.with_columns(
        visitor=pl.Series(hashes, dtype=pl.UInt64), is_named=pl.col("agent").replace_strict(named)
    )
    return log.join(clients, on=["ip", "agent"], maintain_order="left").with_columns(
        time_ms=pl.col("time").str.to_datetime("%d/%b/%Y:%T %z", strict=False).dt.epoch("ms"),
        is_asset=pl.col("url").str.contains(ASSET),
    )


def window_of(lines, settings=SETTINGS):
    views = LogParser(settings).parse([lines.str.join("\n").item().encode()], now_ms=2**62).views
    return whole_window(views, settings)


def sessions_of(lines):
    """Return every session's visitor and start, and whether it is kept."""
    window = window_of(lines)
    return pl.concat(
        pl.DataFrame({"visitor": each.visitors, "time_ms": each.starts_ms}).with_columns(kept=kept)
        for each, kept in [(window.sessions, True), (window.dropped.sessions, False)]
    )


def among(table, visitors):
    return table.filter(pl.col("visitor").is_in(visitors.implode()))


def measure(log, seed):
    """Return each test's share, and how many it is of."""
    rng = np.random.default_rng(seed)
    from_search = pl.col("referrer").str.contains(SEARCH)
    # Scanners name a search engine even for assets, which no browser does on the site's pages.
    loaders = log.filter("is_asset", ~pl.col("is_named"), ~from_search)["visitor"].unique().sort()
    searches = among(log, loaders).filter(from_search)

    def arrivals(sessions):
        return sessions.join(searches, on=["visitor", "time_ms"], how="semi")

    def share(marked):
        return marked.mean(), len(marked)

    def loaders_kept(lines):
        by_visitor = among(sessions_of(lines), loaders).group_by("visitor")
        return share(by_visitor.agg(pl.col("kept").any())["kept"])

    sessions = sessions_of(log["line"])
    searchers = arrivals(sessions)["visitor"].unique().sort()
    warm = searchers.gather(rng.permutation(len(searchers))[: len(searchers) // 5])
    is_cached = pl.col("is_asset") & pl.col("visitor").is_in(warm.implode())
    halfway_ms = among(log, loaders).group_by("visitor").min()["time_ms"].median()
    moved = log.filter(~pl.col("is_asset") | (pl.col("time_ms") < halfway_ms))["line"]
    cached = log.filter(~pl.col("is_asset") | pl.Series(rng.random(len(log)) < 0.03))["line"]
    disguised, robots = disguise(log, loaders, rng)
    return {
        "Kept sessions whose visitor never loads an asset": share(
            ~sessions.filter("kept")["visitor"].is_in(loaders.implode())
        ),
        "Search arrivals that load assets, kept": share(arrivals(sessions)["kept"]),
        "A fifth of those with their assets removed, kept": share(
            among(arrivals(sessions_of(log.filter(~is_cached)["line"])), warm)["kept"]
        ),
        "With no asset lines at all, asset-loading visitors kept": loaders_kept(
            log.filter(~pl.col("is_asset"))["line"]
        ),
        "With none in the second half of the log": loaders_kept(moved),
        "With 3% of them, as behind a cache": loaders_kept(cached),
        "Named robots given browsers' agents, sessions dropped": share(
            ~among(sessions_of(disguised), robots)["kept"]
        ),
    }


def disguise(log, loaders, rng):
    """Give each robot that names itself the agent of a random visitor who loads assets."""
    agents = among(log, loaders).unique("visitor").sort("visitor")["agent"]
    robots = log.filter("is_named").select("ip", "agent").unique().sort(pl.all())
    robots = robots.with_columns(mask=agents.gather(rng.integers(len(agents), size=len(robots))))
    masked = log.join(robots, on=["ip", "agent"], how="left", maintain_order="left")
    before_agent = pl.col("line").str.extract(r'^([^"]*"[^"]*"[^"]*"[^"]*" )')
    line = pl.coalesce(pl.format('{}"{}"', before_agent, "mask"), "line")
    identify = Visitors(SETTINGS).identify
    hashes = [identify(address=ip, user_agent=mask) for ip, _, mask in robots.rows()]
    return masked.select(line=line)["line"], pl.Series(hashes, dtype=pl.UInt64)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    columns = []
    for name in LOGS:
        log = with_fields(read_lines(name))
        runs = [measure(log, seed) for seed in seeds]
        shares = {test: [run[test][0] for run in runs] for test in runs[0]}
        columns.append(
            [
                f"{np.mean(each):.1%} of {runs[0][test][1]:,} ({min(each):.0%} to {max(each):.0%})"
                for test, each in shares.items()
            ]
        )
    print_table("Mean and range over seeds", ["", *LOGS], zip(shares, *columns, strict=True))

    rows = []
    for name in ["nasa-1995", *LOGS, "big-shop-2019", "behind-cdn-2025"]:
        lines = read_lines(name)
        before, after = (window_of(lines, each).sessions for each in (OLD_RULES, SETTINGS))
        rows.append([name, len(before), len(after), len(before.pages), len(after.pages)])
    header = ["", "sessions, by pace and robots.txt alone", "by all rules", "views", "by all rules"]
    print_table("Kept", header, rows)


if __name__ == "__main__":
    main()
