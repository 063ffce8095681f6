import json
import random
import re
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.log_lines import FORMATS, NOON_MS, Hit, combined, outcome, parse, viewed
from visitprofiles.logs import Kind, Pages
from visitprofiles.logs.classifying import endpoints
from visitprofiles.logs.classifying.urls import split_target
from visitprofiles.logs.views import Flag
from visitprofiles.settings import LogSettings

PAGES = Pages(LogSettings())
with_host = FORMATS["combined with host"]


def page_of(target, **settings):
    """Return the page that ingest makes of `target`, having checked that a lookup agrees."""
    pages = [page for *_, page in viewed(parse(combined(Hit(target)), **settings))] or [None]
    assert pages == [Pages(LogSettings(**settings)).canonical(target)]
    return pages[0]


@pytest.mark.parametrize(
    ("target", "page"),
    [
        ("/a/./b/../c/", "/a/c/"),
        ("/a/%2e%2E/%2e%2e/b", "/b"),
        ("/caf%c3%a9", "/caf%C3%A9"),
        ("/café", "/caf%C3%A9"),
        ("/a b", "/a%20b"),
        ("/a%2fb%", "/a%2Fb%25"),
        ("/a;jsessionid=F00?x=1#top", "/a"),
        ("/?utm_source=x&page=2&fbclid=y&cat=3&token=secret&id=", "/?cat=3&page=2"),
        ("/docs/?C=M;O=D", "/docs/"),
        ("/viewtopic.php?t=5&sid=abc", "/viewtopic.php?t=5"),
        ("/index.php?topic=12.0;PHPSESSID=abc", "/index.php?topic=12.0"),
        ("/index.php?title=Steins;Gate", "/index.php?title=Steins;Gate"),
        ("/index.php?threads/tea.12/&utm_source=x", "/index.php?threads/tea.12/"),
        ("/index.php?/topic/12-tea/", "/index.php?/topic/12-tea/"),
        ("/?q=node/12", "/?q=node/12"),
        ("/?q=ac%2Fdc&next=/a/b&http://other.example/", "/"),
        ("/index.php?route=product/category&path=20", "/index.php?path=20&route=product/category"),
        ("/news?t=1740830400", "/news"),
        ("//evil.example/a", "/evil.example/a"),
        ('/\\evil.example/"><b>', "/%5Cevil.example/%22%3E%3Cb%3E"),
    ],
)
def test_a_page_has_one_spelling(target, page):
    assert page_of(target) == page


def test_a_servers_hex_escapes_are_the_bytes_that_they_stand_for():
    line = combined(Hit("/cafX")).replace("X ", r"\xC3\xA9 ", 1)
    assert viewed(parse(line)) == viewed(parse(combined(Hit("/café"))))


@pytest.mark.parametrize(
    "target",
    [
        "/blog/feed-your-cat",
        "/api-guide",
        "/api/fs.html",
        "/docs/api/intro",
        "/health/sleep",
        "/feedback",
        "/tag/rss",
        "/wiki/Node.js",
        "/wiki/File:Cat.jpg",
        "/administration",
        "/login-tips",
        "/v1.2",
        "/about.me/",
        "/papers/a.pdf",
        "/tag/metrics",
        "/js/",
        "/docs/notes.txt",
        "/wp-content/uploads/menu.pdf",
        "/restaurants",
        "/docs/cli/login",
        "/guides/rss/",
        "/docs/api/v2/users",
        "/wiki/Amazon.com.au",
        "/wiki/.env",
    ],
)
def test_a_real_page_that_resembles_an_endpoint_stays(target):
    assert page_of(target) == target


@pytest.mark.parametrize(
    "target",
    [
        "/feed",
        "/2016/post/feed/",
        "/?feed=rss2",
        "/index.rss",
        "/sitemap.xml",
        "/ads.txt",
        "/wp-login.php?x=1",
        "/blog/wp-admin/edit.php",
        "/users/sign_in",
        "/Login.aspx",
        "/api/v2/cart",
        "/shop/api/v2/cart",
        "/th1s_1s_a_4o4.html/",
        "/404testpage4525d2fdc",
        "/wiki/rss.xml",
        "/healthz",
        "/health/ready",
        "/.env",
        "/.well-known/x",
        "/graphql",
        "/matomo.php?idsite=1",
        "/lib/exe/taskrunner.php?id=start",
        "/customer/section/load/?sections=cart",
        "/index.php?title=MediaWiki:Common.css&action=raw",
        "/shop?_rsc=1x",
        "/%66eed",
        "//xmlrpc.php",
        "/?page=../../etc/passwd",
    ],
)
def test_a_machine_endpoint_goes(target):
    assert outcome(combined(Hit(target))) == "machine_endpoint"


def test_a_prefetch_goes_where_the_log_tells():
    entry = json.loads(FORMATS["Caddy"](Hit()))
    entry["request"]["headers"]["Sec-Purpose"] = ["prefetch;prerender"]
    assert outcome(json.dumps(entry)) == "prefetch"


@pytest.mark.parametrize(
    ("settings", "target", "page"),
    [
        ({"page_parameters": ("usual", "Lang")}, "/?lang=de&p=1&x=2", "/?lang=de&p=1"),
        ({"page_parameters": ("lang",)}, "/?lang=de&p=1", "/?lang=de"),
        ({"page_parameters": ("*",)}, "/?x=2&gclid=1&utm_id=2&a", "/?a&x=2"),
        ({"include_pages": ("^/shop/",)}, "/shop/a", "/shop/a"),
        ({"include_pages": ("^/shop/",)}, "/blog/a", None),
        ({"exclude_pages": ("^/account",)}, "/account/1", None),
        ({"real_pages": ("^/api/",)}, "/api/intro", "/api/intro"),
        ({"rewrite_pages": (r"^/(de|fr)/(.*) => /\2", r"\d+ => N")}, "/de/order/17", "/order/N"),
        ({"rewrite_pages": ("^/go/ => //",)}, "/go/evil.example", "/evil.example"),
    ],
)
def test_the_rules_can_be_changed(settings, target, page):
    assert page_of(target, **settings) == page


def test_hosts_are_kept_apart_filtered_or_merged():
    hosts = ["WWW.Example.com.", "shop.example.com", "evil.example", "_"]
    lines = [with_host(Hit(host=host)) for host in hosts]

    def pages(**settings):
        return [page for *_, page in viewed(parse(*lines, combined(Hit()), **settings))]

    ours = ["www.example.com/a", "shop.example.com/a"]
    assert pages() == [*ours, "evil.example/a", "/a", "/a"]
    assert pages(hosts=("*.example.com",)) == [*ours, "/a"]
    assert pages(hosts=("*.example.com",), merge_hosts=True) == ["/a"] * 3
    assert PAGES.canonical("https://WWW.example.com:443/a") == PAGES.canonical(ours[0]) == ours[0]


@pytest.mark.parametrize("host", ["/evil.example", "a.example/x", "u@evil.example", "javascript:a"])
def test_a_host_header_that_is_no_host_name_is_left_out(host):
    assert [page for *_, page in viewed(parse(FORMATS["Caddy"](Hit(host=host))))] == ["/a"]


PIECES = [
    "/",
    "\\",
    ".",
    "%2f",
    "%2e",
    "%",
    "\t",
    " ",
    "?",
    "#",
    ":",
    "@",
    ";sid=1",
    "a",
    "p=",
    "é",
]


@given(st.lists(st.sampled_from(PIECES), max_size=10))
def test_no_path_becomes_a_link_to_another_site_and_a_page_is_its_own_spelling(pieces):
    if page := PAGES.canonical("/" + "".join(pieces)):
        assert urlsplit(urljoin("https://ours.example/", page)).netloc == "ours.example"
        assert page.isascii() and page.isprintable() and not set(page) & set("\\\"'<> ")
        assert PAGES.canonical(page) == page


@given(
    st.lists(st.sampled_from(["/", "/", ".", "a", "-", "css", "feed", "robots.txt"]), max_size=6)
)
def test_the_shortcut_for_plain_requests_agrees_with_the_general_rules(pieces):
    target = "".join(["/", *pieces]).encode()
    assert split_target(target) == split_target(target + b"#top")


def test_markers_tell_of_robots_txt_and_of_pages_that_are_gone():
    hits = [
        Hit("/robots.txt", status=404),
        Hit("/old", status=301),
        Hit("/busy", status=503),
        Hit("/a?utm_source=x", status=301),
        Hit("/probe", status=404, agent="curl/8.5.0"),
    ]
    parsed = parse(*map(combined, hits))
    markers = [("", Kind.ROBOTS_TXT), ("/old", Kind.GONE), ("/busy", Kind.FAILED_PAGE)]
    assert parsed.views.select("page", "kind").rows() == markers
    assert parsed.outcomes == {"machine_endpoint": 1, "other_status": 4}


@pytest.mark.parametrize(
    ("target", "is_page"),
    [("/api/overview", True), ("/npm/chart.js", True), ("/admin/", False), ("/.env", False)],
)
def test_what_a_browser_showed_as_html_is_no_file_and_no_api(target, is_page):
    def views(dest, content_type):
        headers = {"User-Agent": [Hit().agent], "Sec-Fetch-Dest": [dest]}
        request = {"client_ip": "203.0.113.7", "method": "GET", "uri": target, "headers": headers}
        answer = {"status": 200, "resp_headers": {"Content-Type": [content_type]}}
        return len(viewed(parse(json.dumps({"ts": 1740823200, "request": request, **answer}))))

    assert views("document", "text/html; charset=utf-8") == is_page
    assert views("document", "application/json") == views("script", "text/html") == 0


@pytest.mark.parametrize("goal", [(), ("a=/Gre", "b=POST /tea/", "c=/html/{token}"), ("home=/",)])
def test_shortened_requests_get_what_the_rules_would_give_them(goal):
    rng, source = random.Random(0), Path(endpoints.__file__).read_text()
    named = [*re.findall(r"[\w.-]+", source), *endpoints.NAMES_IN_RULES, "PDF"]
    named += ["recommendations", "widget.js"] * 50
    ends = ["/", ".", "//", "%20", " ", "#/a", "?", "?p=1", "?v=2 x", "?vp=view&of=/a", "?feed=rss"]
    ends += ["?a=../b", "?a=%2E%2e%2f", "?a=%00", r"?a=\x2e./", "?utm_source=mail", *[""] * 9]
    plain_words = ["tea", "Green-12", "html", "caf%C3%A9", "%C3%a9", "%41pi", "%C"]
    lines = []
    for _ in range(15_000):
        words = [rng.choice(rng.choice([named, plain_words, plain_words[:4]])) for _ in range(3)]
        path = "/" + "".join(word + rng.choice("/////..x") for word in words[: rng.randrange(3)])
        method = rng.choice(["GET ", "GET ", "GET ", "POST ", "HEAD ", "get ", "", "G"])
        request = method + path + words[2] + rng.choice(ends) + rng.choice(["", " HTTP/1.1"])
        entry = {"time": NOON_MS, "ip": "203.0.113.7", "request": request}
        entry["status"] = rng.choice([200, 200, 404, 503])
        more = {"vhost": "a.example"}, {"content_type": "image/png"}, {"query": "p=2"}, {}, {}
        lines.append(json.dumps(entry | rng.choice(more)))
    for ending in (".php~", ".php_old", "-2", "~"):
        lines += [combined(Hit(f"/{word}{ending}")) for word in dict.fromkeys(named)]
    # Any pattern makes the parser run the rules on every request.
    ours, plain = parse(*lines, goal=goal), parse(*lines, goal=goal, exclude_pages=("^never$",))
    assert ours.outcomes == plain.outcomes
    assert ours.views.equals(plain.views)
    assert len(ours.outcomes) > 5


@pytest.mark.parametrize("target", ["/wp-config.php~", "/phpinfo.php_old", "/a/adminer.php5"])
def test_asking_for_a_scripts_backup_is_a_probe(target):
    assert parse(combined(Hit(target))).views["kind"].to_list() == [Kind.PROBE]


def test_the_widgets_script_is_no_error_of_the_sites_under_any_query():
    line = combined(Hit("/visits/widget.js?v=2")).replace(" 200 ", " 502 ")
    assert not parse(line).views["flags"][0] & Flag.SERVER_ERROR
