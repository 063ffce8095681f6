"""What a request's referrer was, without its URL."""

import re
from functools import lru_cache
from typing import NamedTuple

from visitprofiles.logs.classifying.channels import host_channel
from visitprofiles.logs.classifying.keyed_hash import KeyedHash
from visitprofiles.logs.classifying.pages import Pages
from visitprofiles.logs.classifying.urls import (
    canonical_host,
    decoded_whole,
    page_hash,
    split_absolute,
)
from visitprofiles.logs.views import Channel, TrafficSource
from visitprofiles.settings import LogSettings

_SEARCH_HOST = re.compile(
    r"(?:(?:www|m|[a-z]{2}|encrypted|r|html|lite|start|search|images?)\.)*"
    r"(?:google|bing|duckduckgo|baidu|yandex|ya|ecosia|qwant|startpage|kagi|sogou|so|ask|mojeek)"
    r"(?:\.com?)?\.[a-z]{2,3}"
    r"|(?:[\w-]+\.)*search\.(?:yahoo|brave|naver|daum|seznam|aol|msn|live)(?:\.com?)?\.[a-z]{2,3}"
    r"|com\.google\.android\.googlequicksearchbox"
)
_CACHED_HOSTS = 4096


class ReferrerVerdict(NamedTuple):
    source: int
    referrer: int = 0
    referrer_host: int = 0
    channel: int = 0


_UNKNOWN = ReferrerVerdict(TrafficSource.UNKNOWN)
_DIRECT = ReferrerVerdict(TrafficSource.DIRECT, channel=Channel.DIRECT)


class Referrers:
    """Whether a link is the site's own is decided later, as most logs do not name their host."""

    def __init__(self, pages: Pages, settings: LogSettings) -> None:
        self._pages, self._hash = pages, KeyedHash(settings, b"host ")
        self._host = lru_cache(_CACHED_HOSTS)(self._classify_host)

    def classify(self, referrer: bytes) -> ReferrerVerdict:
        if referrer in (b"", b"-"):
            return _DIRECT if referrer else _UNKNOWN
        url = decoded_whole(referrer.strip(b'" ')).replace(b"android-app://", b"https://", 1)
        host, target = split_absolute(url) or (b"", url)
        source, _, host_hash, channel = verdict = self._host(host[:260])
        if source == TrafficSource.SEARCH:
            return verdict
        return ReferrerVerdict(source, page_hash(self._pages.spelled(target)), host_hash, channel)

    def _classify_host(self, logged: bytes) -> ReferrerVerdict:
        host = canonical_host(logged)
        channel = referring_channel(host)
        source = TrafficSource.SEARCH if channel == Channel.SEARCH else TrafficSource.LINK
        digest = self._hash(host.removeprefix("www.").encode())
        return ReferrerVerdict(source, 0, digest >> 48 or 1, int(channel))


def referring_channel(host: str) -> Channel:
    return Channel.SEARCH if _SEARCH_HOST.fullmatch(host) else host_channel(host)
