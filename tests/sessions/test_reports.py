"""Beacons, from their log lines to sessions."""

import json
import random
from dataclasses import replace
from urllib.parse import quote

import polars as pl
import pytest

from tests.support.log_lines import FIREFOX, NOON_MS, Hit, parse, viewed
from tests.support.views import pages_of
from visitprofiles.logs.classifying.beacons import beacon_target
from visitprofiles.logs.views import Channel, Flag, Kind
from visitprofiles.sessions import open_session, whole_window
from visitprofiles.settings import Settings
from visitprofiles.store.contract import open_pages, open_rows

SITE = "https://example.com"


def line(second, target, referrer="-", who=0, cookie=None, **facts):
    hit = Hit(target, f"198.51.{who}.7", time_ms=NOON_MS + 1000 * second)
    hit = replace(hit, **facts)
    when = hit.time.strftime("%d/%b/%Y:%H:%M:%S +0000")
    text = f'{hit.address} - - [{when}] "{hit.request}" {hit.status} 9 "{referrer}" "{hit.agent}"'
    return text if cookie is None else f'{text} "{cookie}"'


def beacon(second, subject, type="view", came_from="", lot=0, **facts):
    target = beacon_target(type, subject, came_from, lot)
    return line(second, target, **{"method": "POST", "status": 204} | facts)


def load(second, page, **facts):
    return [line(second, page.partition("#")[0], **facts), beacon(second + 1, page, **facts)]


def window(lines, **settings):
    return whole_window(parse(*lines, **settings).views, Settings(**settings))


def paths(lines, **settings):
    return pages_of(window(lines, **settings).sessions)


def open_path(lines):
    table = parse(*lines).views
    rows = open_rows(table, 0)
    views = list(zip(table["time_ms"].gather(rows), open_pages(table, rows), strict=True))
    return open_session(views, Settings(), max(views)[0])


def readers(count=40):
    """Visitors of a site whose server sees every view."""
    pages = "/", "/docs/a", "/docs/b", "/thanks"
    visits = ((who, step, page) for who in range(count) for step, page in enumerate(pages))
    return [it for who, step, page in visits for it in load(30 * step, page, who=100 + who)]


VISITS = {
    "static": ([*load(0, "/a"), *load(20, "/b")], ["/a", "/b"]),
    "logged late": ([beacon(0, "/a"), line(2, "/a")], ["/a"]),
    "cached": ([beacon(0, "/a"), *load(20, "/b"), beacon(40, "/c")], ["/a", "/b", "/c"]),
    "reloaded at once": ([*load(0, "/a"), *load(1, "/a")], ["/a", "/a"]),
    "back": ([*load(0, "/a"), *load(9, "/b"), beacon(15, "/a")], ["/a", "/b", "/a"]),
    "routes": ([*load(0, "/app/"), beacon(5, "/app/x")], ["/app/", "/app/x"]),
    "hash routes": ([*load(0, "/app/#/x"), beacon(5, "/app/#!/y")], ["/app/#/x", "/app/#/y"]),
    "anchor": (load(0, "/a#part-2"), ["/a"]),
    "fetched ahead": (
        [*load(0, "/a"), line(1, "/b", f"{SITE}/a"), beacon(300, "/b")],
        ["/a", "/b"],
    ),
    "blocked beacon": ([line(0, "/a"), *load(20, "/b")], ["/a", "/b"]),
    "escapes": (load(0, "/caf%C3%A9/a+b%2Fc?id=1&x=2"), ["/caf%C3%A9/a+b%2Fc?id=1"]),
}


@pytest.mark.parametrize(("lines", "expected"), VISITS.values(), ids=VISITS)
def test_a_view_counts_once_in_any_order_and_if_shipped_twice(lines, expected):
    rng = random.Random(1)
    for _ in range(4):
        shipped = lines + rng.sample(lines, rng.randrange(len(lines)))
        rng.shuffle(shipped)
        assert paths(shipped) == [expected]
        assert open_path(shipped) == expected


def test_random_visits_are_rebuilt_whichever_of_their_views_the_server_saw():
    rng, lines, visits = random.Random(2), [], []
    for who in range(60):
        visits.append(rng.choices(["/a", "/b", "/c#/x", "/c#/y"], k=rng.randint(1, 8)))
        own = []
        for step, page in enumerate(visits[-1]):
            own += load(10 * step + who % 3, page, who=who)[rng.random() < 0.5 :]
        assert open_path(own) == visits[-1]
        lines += own
    rng.shuffle(lines)
    assert sorted(paths(lines)) == sorted(visits)


def test_a_first_view_counts_once_though_only_its_report_has_the_cookie():
    lines = [
        line(0, "/a", "https://www.google.com/", cookie="-"),
        beacon(1, "/a", came_from="www.google.com", cookie="uid=7"),
        *load(20, "/b", cookie="uid=7"),
    ]
    assert paths(lines, visitor_cookie="uid") == [["/a", "/b"]]


@pytest.mark.parametrize("prefix", ["/public", "/visitprofiles", "/api/x.y", ""])
@pytest.mark.parametrize("status", [204, 404, 405, 499, 502])
def test_a_beacon_is_known_under_any_prefix_and_status(prefix, status):
    target = beacon_target("view", "/a").replace("/public", prefix)
    parsed = parse(line(0, target, method="POST", status=status))
    assert parsed.outcomes == {"beacon": 1}
    assert parsed.views.select("page", "kind").rows() == [("/a", Kind.VIEW)]
    assert not parsed.views["flags"][0] & Flag.SERVER_ERROR


@pytest.mark.parametrize("status", [200, 502])
def test_the_widgets_own_requests_are_no_views_errors_or_goals(status):
    lines = [
        line(0, "/vp/recommendations?vp=list&page=%2Fa", status=status),
        line(0, "/public/recommendations?page=/a", status=status),
        line(0, beacon_target("view", "/a"), status=status),
        line(0, "/vp/widget.js", status=status),
        beacon(0, "treated", "arm", status=status),
    ]
    rows = parse(*lines, goal=["a=/vp/r", "b=POST /public"]).views
    assert rows["kind"].to_list() == [Kind.ASSET, Kind.ARM]
    assert not any(rows["flags"] & Flag.SERVER_ERROR.value) and not any(rows["goal"])


def test_a_page_of_the_site_with_a_like_url_stays_a_page():
    lines = line(0, "/recommendations?page=2"), line(0, "/a?vp=view&of=/b")
    assert [page for *_, page in viewed(parse(*lines))] == ["/recommendations?page=2", "/a"]


@pytest.mark.parametrize(
    "subject", ["", "a", "https://evil.example/a", "/.env", "/a.png", "/wp-admin/", "/private/a"]
)
def test_a_beacon_makes_no_row_of_what_is_no_page(subject):
    parsed = parse(beacon(0, subject), exclude_pages=["^/private/"])
    assert parsed.views.is_empty() and parsed.outcomes == {"beacon": 1}


def test_a_reported_page_is_spelled_as_a_logged_one_and_stays_on_the_site():
    for subject, page in [("//evil.example/a", "/evil.example/a"), ('/<b> "', "/%3Cb%3E%20%22")]:
        assert viewed(parse(beacon(0, subject)))[0][2] == page


def test_named_robots_stay_robots_and_a_beacon_excuses_no_behaviour():
    sent = [("/a", "view"), ("signup", "goal"), ("holdout", "arm"), ("/a", "click")]
    lines = [beacon(0, *each, agent="Googlebot/2.1") for each in sent]
    assert parse(*lines, goal=["signup=event:signup"]).views.is_empty()
    assert paths([beacon(0, "/a"), line(1, "/.env", status=404)]) == []
    assert paths([beacon(step // 10, f"/{step}") for step in range(300)]) == []


def test_a_cached_page_keeps_where_its_visitor_came_from():
    lines = [
        beacon(0, "/a", came_from="www.google.de", who=1),
        beacon(1, "/a", came_from="chatgpt.com", who=2),
        beacon(2, "/a?utm_medium=email", came_from="www.google.com", who=3),
        beacon(3, "/a", who=4),
    ]
    channels = window(lines).sessions.at_entry("channel").tolist()
    assert channels == [Channel.SEARCH, Channel.AI, Channel.EMAIL, Channel.DIRECT]


def test_visitors_whose_assets_a_cdn_serves_are_people():
    requests = ("/a", "https://www.google.com/"), ("/a.css", f"{SITE}/a")
    loading = [line(0, *request, who=100 + who) for who in range(40) for request in requests]
    agent = FIREFOX.replace("133", "120")
    for request, kept in [(line, 0), (beacon, 90)]:
        cached = [request(9 * who, "/a", who=who, agent=agent) for who in range(90)]
        assert len(paths(loading + cached)) == 40 + kept


def test_a_few_clients_plant_no_page_or_goal_where_the_server_sees_every_view():
    gone = [line(200, "/docs/b", status=404, who=9)]
    pages = "/buy-pills", "/docs/buy-pills", "/pills/buy", "/thanks", "/docs/b"
    forged = [beacon(300 + n, page, who=who) for who in range(4) for n, page in enumerate(pages)]
    found = window(readers() + gone + forged, goal=["bought=/thanks"])
    assert len(found.sessions) == len(found.goal_hits["bought"]) == 40
    assert found.gone == {"/docs/b"}


def test_an_app_within_such_a_site_keeps_its_routes():
    app = [*load(0, "/app/"), beacon(9, "/app/never-served"), beacon(20, "/docs/a")]
    assert ["/app/", "/app/never-served", "/docs/a"] in paths(readers() + app)


def test_an_error_page_with_the_widget_is_no_view():
    lines = [*load(0, "/a"), line(9, "/typo", status=404), beacon(10, "/typo")]
    found = window(lines)
    assert (pages_of(found.sessions), found.gone) == ([["/a"]], {"/typo"})


def test_a_cached_page_counts_after_the_servers_redirect_to_https():
    found = window([line(0, "/a", status=301), beacon(1, "/a")])
    assert (pages_of(found.sessions), found.gone) == ([["/a"]], set())


def test_goals_arms_impressions_and_clicks_reach_the_window_once():
    sent = [
        beacon(2, "holdout", "arm", lot=255),
        beacon(2, "treated", "arm", lot=256),
        beacon(3, "/a", "impression"),
        beacon(4, "/b", "click"),
        beacon(5, "Sign Up", "goal"),
        beacon(6, "unknown", "goal"),
    ]
    found = window(load(0, "/a") + sent + sent[:-2], goal=["signup=event:sign up"])
    is_held = pl.col("flags") & Flag.HOLDOUT.value > 0
    assert found.beacons.select(pl.col("time_ms") - NOON_MS, "kind", is_held, "lot").rows() == [
        (2000, Kind.ARM, True, 255),
        (3000, Kind.IMPRESSION, False, 0),
        (4000, Kind.CLICK, False, 0),
    ]
    assert found.goal_hits["signup"]["time_ms"].to_list() == [NOON_MS + 5000]


@pytest.mark.parametrize("key", ["url", "path"])
@pytest.mark.parametrize("url", ["/docs/a%20b?id=3", "https://example.com/docs/a%20b?id=3"])
def test_an_applications_url_may_be_percent_encoded_whole(key, url):
    def row(spelled):
        event = {"time": NOON_MS, "visitor_id": "u", "ip": "198.51.0.7", key: spelled(url)}
        return parse(json.dumps(event | {"referrer": spelled(f"{SITE}/b")})).views.rows()

    assert row(lambda text: quote(text, safe="")) == row(str) != []


def app_visits(document, mark="#"):
    """Each visitor opens the app at a route, and comes back to its tab after two hours."""
    for who in range(60):
        yield from load(0, f"{document}{mark}/home", who=who)
        for second, route in ((20, "cart"), (7200, "thanks")):
            yield beacon(second, f"{document}{mark}/{route}", referrer=SITE + document, who=who)


@pytest.mark.parametrize("document", ["/", "/app/"])
def test_an_app_of_hash_routes_is_not_its_own_referral(document):
    channels = window(app_visits(document)).sessions.at_entry("channel")
    assert channels.tolist() == [Channel.DIRECT] * 120


@pytest.mark.parametrize("mark", ["#", "#!"])
def test_a_goal_may_be_a_hash_route_as_the_browser_shows_it(mark):
    hits = window(app_visits("/", mark), goal=[f"order=/{mark}/thanks"]).goal_hits
    assert len(hits["order"]) == 60


def test_routes_that_pass_the_filters_draw_no_advice():
    assert parse(*app_visits("/"), *app_visits("/a/"), include_pages=["#/"]).advice == ()
    assert "No page passes" in parse(*app_visits("/"), include_pages=["none"]).advice[0]
