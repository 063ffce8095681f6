"""The hash, address and browser of a numbered visitor. No two visitors get the same."""

import numpy as np
import polars as pl

from visitprofiles.arrays import Ints

_CHROME = "AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{}.0.0.0"
_SAFARI = "AppleWebKit/605.1.15 (KHTML, like Gecko) Version/{}"
_WINDOWS, _MAC = "Windows NT 10.0; Win64; x64", "Macintosh; Intel Mac OS X 10_15_7"
_PHONE = "iPhone; CPU iPhone OS 18_6 like Mac OS X"
BROWSERS = tuple(
    f"Mozilla/5.0 {agent}"
    for chrome, firefox, safari in ((139, 141, "18.5"), (140, 142, "18.6"))
    for agent in (
        f"({_WINDOWS}) {_CHROME.format(chrome)} Safari/537.36",
        f"({_MAC}) {_CHROME.format(chrome)} Safari/537.36",
        f"(Linux; Android 10; K) {_CHROME.format(chrome)} Mobile Safari/537.36",
        f"({_PHONE}) {_SAFARI.format(safari)} Mobile/15E148 Safari/604.1",
        f"({_MAC}) {_SAFARI.format(safari)} Safari/605.1.15",
        f"(X11; Linux x86_64; rv:{firefox}.0) Gecko/20100101 Firefox/{firefox}.0",
    )
)
_IPV4_ADDRESSES = 1 << 17
"""198.18.0.0/15, the range set aside for benchmarks."""


def hashes(visitors: Ints) -> Ints:
    """Spread the numbers evenly over 64 bits, one to one, as a keyed hash would."""
    mixed: Ints = (visitors.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return mixed ^ (mixed >> np.uint64(32))


def clients(visitors: Ints) -> pl.DataFrame:
    """Return `address` and `user_agent`. Visitors who share an address differ in browser."""
    laps, host = np.divmod(visitors, _IPV4_ADDRESSES)
    host = host * 40_503 % _IPV4_ADDRESSES
    network = visitors * 40_503 % 0xF000**2
    groups = pl.Series([f"{group:x}" for group in range(0x1000, 0x10000)])
    parts = pl.DataFrame(
        {
            "host": host,
            "high": groups.gather(network % 0xF000),
            "low": groups.gather(network // 0xF000),
            "ipv4": (laps < len(BROWSERS)) & (visitors % 7 != 0),
        }
    )
    number = pl.col("host")
    ipv4 = pl.format("198.{}.{}.{}", 18 + number // 65_536, number // 256 % 256, number % 256)
    ipv6 = pl.format("2001:db8:{}:{}::1", "high", "low")
    return parts.select(
        address=pl.when("ipv4").then(ipv4).otherwise(ipv6),
        user_agent=pl.Series(BROWSERS).gather((host + laps) % len(BROWSERS)),
    )
