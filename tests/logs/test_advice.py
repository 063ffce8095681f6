import pytest

from tests.support.log_lines import NOW_MS, Hit, combined, parse
from visitprofiles.logs import LogParser
from visitprofiles.settings import LogSettings


@pytest.mark.parametrize(
    ("line", "settings", "remedy"),
    [
        (combined(Hit(address="172.70.114.97")), {}, "--trusted-proxies cloudflare"),
        (combined(Hit(address="10.0.0.5")), {}, "X-Forwarded-For"),
        (combined(Hit(address="-")), {}, "--address-field"),
        (combined(Hit(time_ms=NOW_MS + 3_600_000)), {}, "--time-zone"),
        (combined(Hit(agent="-")), {}, "--human-agents"),
        (combined(Hit()), {"include_pages": ("^/typo",)}, "--include-pages"),
        (combined(Hit()), {"visitor_cookie": "uid"}, "--visitor-cookie"),
        ("secret nonsense", {}, "--log-format"),
    ],
)
def test_advice_names_the_remedy_even_when_lines_come_one_by_one(line, settings, remedy):
    parser = LogParser(LogSettings(**settings))
    for _ in range(30):
        parsed = parser.parse([line.encode()], now_ms=NOW_MS)
    (sentence,) = parsed.advice
    assert remedy in sentence
    assert line.split()[0] not in sentence.split()


def test_a_sound_log_or_an_intranet_gets_no_advice():
    strays = ["nonsense", combined(Hit(time_ms=2 * NOW_MS)), combined(Hit(address="10.0.0.5"))]
    assert parse(*[combined(Hit())] * 100, *strays).advice == ()
    assert parse(*(combined(Hit(address=f"10.1.0.{n}")) for n in range(100))).advice == ()
