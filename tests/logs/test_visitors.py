import json
import random
import re

import pytest

from tests.support.log_lines import (
    FIREFOX,
    FORMATS,
    WITHOUT_AGENT,
    Hit,
    combined,
    outcome,
    parse,
    viewed,
)
from visitprofiles.logs import Visitors
from visitprofiles.logs.classifying.keyed_hash import KeyedHash
from visitprofiles.logs.scanning.lines import join, lengths_of
from visitprofiles.settings import LogSettings

CLIENT, CLOUDFLARE = "203.0.113.7", "172.70.114.97"
identify = Visitors(LogSettings()).identify


def visitor_of(line, **settings):
    ((visitor, _, _),) = viewed(parse(line, **settings))
    return visitor


def forwarded(peer, chain):
    return f'{combined(Hit(address=peer))} "{chain}"'


@pytest.mark.parametrize(
    ("peer", "chain", "settings", "client"),
    [
        ("10.0.0.5", f"198.51.100.9, {CLIENT}, 192.168.1.1", {}, CLIENT),
        ("10.0.0.5", f"<script>,,{CLIENT}:50312", {}, CLIENT),
        ("::ffff:10.0.0.5", "[2001:DB8:0::7]:443", {}, "2001:db8::7"),
        ("10.0.0.5", f'x\\" \\"198.51.100.9\\", {CLIENT}', {}, CLIENT),
        ("unix:", CLIENT, {}, CLIENT),
        (CLIENT, "198.51.100.9", {}, CLIENT),
        ("10.0.0.5", "-", {}, "10.0.0.5"),
        ("10.0.0.5", f"{CLIENT}, unknown", {}, "10.0.0.5"),
        ("10.0.0.5", "192.168.7.7", {}, "192.168.7.7"),
        ("192.168.7.7", "10.0.0.9:8080", {}, "192.168.7.7"),
        (CLOUDFLARE, CLIENT, {}, CLOUDFLARE),
        (CLOUDFLARE, f"10.1.1.1, {CLIENT}", {"trusted_proxies": ("cloudflare",)}, CLIENT),
        ("198.51.100.9", CLIENT, {"trusted_proxies": ("198.51.100.0/24", "198.51.0.0/16")}, CLIENT),
        ("198.51.100.9", CLIENT, {"address_field": "http_x_forwarded_for"}, CLIENT),
    ],
)
def test_a_chain_is_walked_from_the_right_past_trusted_proxies_only(peer, chain, settings, client):
    expected = identify(address=client, user_agent=FIREFOX)
    assert visitor_of(forwarded(peer, chain), **settings) == expected


def test_the_field_that_holds_the_client_can_be_named():
    entry = json.loads(FORMATS["Caddy"](Hit(address=CLOUDFLARE)))
    without = json.dumps(entry)
    entry["request"]["headers"]["Cf-Connecting-Ip"] = [CLIENT]
    settings = {"address_field": "request.headers.CF-Connecting-IP"}
    assert visitor_of(json.dumps(entry), **settings) == visitor_of(combined(Hit()))
    assert visitor_of(without, **settings) == visitor_of(without)


def test_a_cookie_or_user_id_identifies_a_visitor_wherever_it_is_logged():
    entry = json.loads(FORMATS["Caddy"](Hit()))
    entry["request"]["headers"]["Cookie"] = ["xuid=no; uid=a%3Db; z=1"]
    own = {"log_format": '$cookie_uid $msec "$request"', "visitor_cookie": "uid"}
    assert {
        visitor_of(json.dumps(entry), visitor_cookie="uid"),
        visitor_of(f'{combined(Hit())} "uid=a%3Db; z=1"', visitor_cookie="uid"),
        visitor_of('a%3Db 1740830400 "GET /a HTTP/1.1"', **own),
        visitor_of(combined(Hit()).replace("- - ", "- a=b "), visitor_field="remote_user"),
    } == {identify(visitor_id="a=b", address="198.51.100.9")}


def test_without_the_id_a_visitor_is_the_address_and_agent():
    line = combined(Hit())
    assert visitor_of(line, visitor_field="remote_user", visitor_cookie="uid") == visitor_of(line)


def test_a_line_that_names_nobody_is_counted():
    assert outcome(combined(Hit(address="-"))) == "no_visitor"
    assert identify(user_agent=FIREFOX) is None


def test_the_key_changes_the_hash():
    line = combined(Hit())
    assert len({visitor_of(line, visitor_key=key) for key in (None, "one", "two")}) == 3


def test_an_agent_with_awkward_characters_is_one_visitor_in_every_format():
    agent = f'{FIREFOX} Tab 10" C++ Ünï\\code'
    lines = [
        write(Hit(agent=agent)) for name, write in FORMATS.items() if name not in WITHOUT_AGENT
    ]
    visitors = [visitor for visitor, _, _ in viewed(parse(*lines))]
    assert visitors == [identify(address=CLIENT, user_agent=agent)] * len(lines)


@pytest.mark.parametrize(
    "agent",
    [
        *("-", "", "curl/8.5.0", "kube-probe/1.31", "Mozilla", "Mozilla/4.0 (compatible;)"),
        "Mozilla/5.0 (compatible; YandexImages/3.0)",
        "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 HeadlessChrome/117.0 Safari/537.36",
        "Unheard-Of/1.0 (+https://example.com/about)",
        f"User-Agent: {FIREFOX}",
    ],
)
def test_a_robot_is_known_by_its_agent_in_every_format(agent):
    names = set(FORMATS) - WITHOUT_AGENT
    if not re.match(r"[\w-]+/", agent):  # A capture has no name, so this may be any other header.
        names.remove("HAProxy with captures")
    assert parse(*(FORMATS[name](Hit(agent=agent)) for name in names)).outcomes == {
        "robot": len(names)
    }


@pytest.mark.parametrize(
    "agent",
    [
        "Mozilla/5.0 (Linux; Android 13; CUBOT KingKong 9) AppleWebKit/537.36 Chrome/120.0 Mobile",
        "Mozilla/5.0 (Linux; Android 14) AppleWebKit/537.36 Chrome/128.0 YandexSearch/24.1 Mobile",
        "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) Mobile/22B83 [FBAN/FBIOS;FBAV/490]",
        "Mozilla/4.0 (compatible; MSIE 6.0; Windows NT 5.1)",
        "Opera/9.80 (Android; Opera Mini/36.2.2254/119.132; U; id) Presto/2.12.423 Version/12.16",
    ],
)
def test_an_unusual_browser_is_no_robot(agent):
    assert outcome(combined(Hit(agent=agent))) == "page_view"


def test_the_list_of_robots_can_be_overridden_both_ways():
    assert outcome(combined(Hit()), robot_agents=("firefox/133",)) == "robot"
    assert outcome(combined(Hit(agent="okhttp/4.12")), human_agents=("^okhttp",)) == "page_view"
    assert outcome(combined(Hit(agent="-")), human_agents=("^$",)) == "page_view"


def test_the_kernel_hashes_as_hashlib_does_at_every_length():
    texts = [random.Random(length).randbytes(length) for length in range(400)]
    keyed = KeyedHash(LogSettings(visitor_key="secret"), b"at ")
    text, ranges = join(texts, lengths_of(texts))
    assert keyed.of_ranges(text, *ranges.T.copy()).tolist() == list(map(keyed, texts))


def test_a_batch_reads_addresses_as_a_lookup_does():
    rng, octets = random.Random(0), ["0", "00", "01", "9", "10", "255", "256", "1000", "", "a"]
    addresses = [".".join(rng.choices(octets, k=rng.choice([3, 4, 4, 5]))) for _ in range(3000)]
    views = viewed(parse(*(combined(Hit(address=address)) for address in addresses)))
    assert [visitor for visitor, _, _ in views] == [
        identify(address=address, user_agent=FIREFOX) for address in addresses
    ]
