"""The kind of device that a user agent names, by the operating system that ua-parser finds."""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from visitprofiles.logs.views import Device

if TYPE_CHECKING:
    from ua_parser import Parser

_CACHED_PLATFORMS = 4096
_TABLET = re.compile(r"iPad|Kindle|Silk/|Tablet(?! PC)")
_PHONE_SYSTEM = re.compile(
    r"iOS|Phone|Mobile|BlackBerry|Symbian|Nokia|KaiOS|Firefox OS|Brew|Bada|Maemo|MeeGo|webOS"
)
_NEITHER = re.compile(
    r"TV|tvOS|Chromecast|CrKey|AFT(?<!\wAFT)[A-Z]|Web0S|Xbox|PlayStation|Nintendo|WatchOS"
)


def device_of(agent: str) -> Device:
    """A television or a console is none of the three kinds, and so unknown."""
    if _NEITHER.search(agent):
        return Device.UNKNOWN
    if _TABLET.search(agent):
        return Device.TABLET
    if "Mobi" in agent or "Opera Mini" in agent:
        return Device.MOBILE
    # A browser names its system in the first brackets, which many agents share.
    platform = agent.partition(")")[0].partition("; rv:")[0] + ")"
    return _by_system(platform) or _by_system(agent)


@lru_cache(_CACHED_PLATFORMS)
def _by_system(agent: str) -> Device:
    if (system := _parser().parse_os(agent)) is None:
        return Device.UNKNOWN
    if system.family == "Android":  # Its browsers say Mobile on phones alone. Its apps never do.
        return Device.TABLET if agent.startswith("Mozilla/") else Device.MOBILE
    return Device.MOBILE if _PHONE_SYSTEM.search(system.family) else Device.DESKTOP


@cache
def _parser() -> "Parser":
    """Only the rules for systems are compiled. With all, an agent takes ten times as long."""
    import ua_parser
    from ua_parser.re2 import Resolver

    _, systems, _ = ua_parser.load_lazy_builtins()
    return ua_parser.Parser(Resolver(([], systems, [])))
