import json
import random
import re
from typing import get_args

import polars as pl
import pytest

from benchmarks import robots as benchmark
from tests.support.log_lines import NOON_MS
from tests.support.views import pages_of, views_of
from tests.support.visits import (
    GOOGLE,
    SITE,
    Client,
    address,
    chrome,
    lines_of,
    readers,
    verdicts,
    window_of,
)
from visitprofiles.logs import LogParser, Visitors
from visitprofiles.roles.visitor_sampling import is_sampled
from visitprofiles.sessions import whole_window
from visitprofiles.sessions.dropped import SESSION_RULES, VIEW_RULES
from visitprofiles.settings import Settings
from visitprofiles.settings.sessions import Rule
from visitprofiles.simulation import Site, simulate


def scanner():
    return [Client(address(500)).get("/blog/1-0").get("/app/.git/config", after=1)]


def installation_finder():
    client = Client(address(500)).get("/wp-login.php")
    return [client.get("/old/", after=1).get("/new/", after=1).get("/wordpress/", after=1)]


def scanner_from_google():
    """It fetches the site's style too, and names a search engine in every request."""
    client = Client(address(500))
    for target in ("/blog/1-0", "/site.css", "/shop/1-0"):
        client.get(target, GOOGLE, after=3)
    return [client.get("/.env", GOOGLE, status=404)]


def comment_spammer():
    client = Client(address(500)).get("/blog/1-0", "/blog/1-0")
    return [client.get("/wp-comments-post.php", "/blog/1-0", after=5, method="POST", status=302)]


def scraper():
    client = Client(address(500))
    for number in range(6):
        client.get(f"/shop/{number}-0", after=1)
    return [client]


def crawler():
    """It renders one page in five."""
    client = Client(address(500))
    for number in range(30):
        client.read(f"/shop/{number}-0", assets=number % 5 == 0).second += 1000 * (number % 9)
    return [client]


def rotating_agents():
    return [Client(address(500), chrome(n), second=60 * n).get("/blog/1-0") for n in range(9)]


def one_agent():
    return [Client(address(500 + n), chrome(41), 60 * n).get("/unread", GOOGLE) for n in range(9)]


def prefetch_proxy():
    clients = (Client(f"192.0.2.{n}", chrome(130 + n % 4), second=60 * n) for n in range(20))
    return [client.get(f"/blog/{n % 9}-0", GOOGLE) for n, client in enumerate(clients)]


def referrer_spam():
    clients = (Client(address(500 + n), chrome(n), second=30 * n) for n in range(40))
    return [client.get("/", f"http://spam{n}.example/") for n, client in enumerate(clients)]


ROBOTS = [
    (scanner, "probes"),
    (scanner_from_google, "probes"),
    (comment_spammer, "probes"),
    (scraper, "scraping"),
    (crawler, "crawling"),
    (rotating_agents, "rotating_agents"),
    (one_agent, "agent_without_assets"),
    (prefetch_proxy, "network_without_assets"),
    (referrer_spam, "no_assets"),
]


@pytest.mark.parametrize(("make", "rule"), ROBOTS)
def test_a_disguised_robot_goes_under_its_rule_unless_that_is_skipped(make, rule):
    people, robots = readers(), make()
    window = window_of(people + robots)
    assert (verdicts(window, people), verdicts(window, robots)) == ({"kept"}, {rule})
    assert rule not in verdicts(window_of(people + robots, skip_rules=[rule]), robots)
    assert verdicts(window_of(people + robots, human_agents=["Chrome"]), robots) == {"kept"}


@pytest.mark.parametrize(
    ("page", "agents", "clickers", "verdict"),
    [
        ("/", 2, 0, "referrer_spam"),
        ("/", 20, 0, "kept"),
        ("/", 2, 1, "kept"),
        ("/blog/1-0", 1, 0, "kept"),
    ],
)
def test_browsers_that_one_site_sends_go_only_if_alike_and_all_stop_at_home(
    page, agents, clickers, verdict
):
    def visitor(number, agent, page, referrer, clicks):
        client = Client(address(number), chrome(agent), 20 * number)
        return client.read(page, *["/blog/2-0"] * clicks, referrer=referrer)

    people = [visitor(n, 100 + n % 30, "/", GOOGLE, n % 3 == 0) for n in range(90)]
    sent = [
        visitor(500 + n, 100 + n % agents, page, "http://seo.example/", n < clickers)
        for n in range(20)
    ]
    window = window_of(people + sent)
    assert (verdicts(window, people), verdicts(window, sent)) == ({"kept"}, {verdict})


def test_every_rule_can_be_turned_off():
    with_own_setting = {"read_robots_txt", "too_fast", "too_many_views", "too_long"}
    assert {*SESSION_RULES, *VIEW_RULES} - set(get_args(Rule)) == with_own_setting


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "assets",
    [
        lambda number, page: False,
        lambda number, page: page.startswith("/blog"),
        lambda number, page: number < 150,
        lambda number, page: number > 150,
        lambda number, page: number % 5 == 0,
        lambda number, page: number % 5 < 3,
    ],
    ids=["none", "one section", "until noon", "from noon", "cache misses", "warm caches"],
)
def test_people_stay_however_few_of_their_assets_are_logged(assets, seed):
    people = readers(300, assets, seed)
    assert verdicts(window_of(people), people) == {"kept"}


@pytest.mark.parametrize("policy", ["-", f"{SITE}/"], ids=["no-referrer", "origin"])
def test_regular_readers_and_their_pages_stay_where_a_site_hides_its_referrers(policy):
    regular = Client(address(400))
    for number in range(12):
        regular.read(f"/blog/{number}-0").second += 3000
    hurried = [Client(address(410 + n)).read("/").get("/start", "/", after=4) for n in range(9)]
    people = [*readers(), regular, *hurried]
    lines = [re.sub(f'"{SITE}/[^"]*"', f'"{policy}"', line) for line in lines_of(people)]
    window = window_of([], lines)
    assert (verdicts(window, people), window.dropped.requests) == ({"kept"}, {})


def subscriber():
    client = Client(address(400))
    for day in range(12):
        client.read(f"/blog/{day}-0", assets=day == 0).second += 3000
    return client


def employee():
    """The intranet is the browser's start page."""
    client = Client(address(400))
    for _ in range(12):
        client.read("/", assets=False).second += 3000
    return client.read("/", "/blog/1-0", assets=False)


def editor():
    client = Client(address(400)).get("/wp-login.php", method="POST", status=302)
    return client.read("/", "/blog/1-0", assets=False)


def tab_restorer():
    client = Client(address(400))
    for number in range(6):
        client.get(f"/blog/{number}-0")
    return client.read("/blog/5-1", referrer="/blog/5-0", assets=False)


def gallery_viewer():
    client = Client(address(400)).read("/photo/0")
    for number in range(1, 50):
        page = f"/photo/{number}"
        client.get(page, f"/photo/{number - 1}", after=1).get(f"{page}.jpg", page)
    return client


@pytest.mark.parametrize("make", [subscriber, employee, editor, tab_restorer, gallery_viewer])
def test_a_person_with_one_habit_of_a_robot_stays(make):
    person = make()
    assert verdicts(window_of([*readers(), person]), [person]) == {"kept"}


def test_scanners_and_scrapers_go_on_a_site_with_no_assets():
    people, copier = readers(assets=lambda *_: False), Client(address(501))
    for number in range(25):
        copier.get(f"/shop/{number}-0", after=1)
    window = window_of([*people, *installation_finder(), copier])
    assert (verdicts(window, people), set(window.dropped.reasons)) == (
        {"kept"},
        {"probes", "scraping"},
    )


def test_a_scraper_that_always_claims_a_search_is_no_office():
    robot = Client(address(500))
    for number in range(60):
        robot.get(f"/shop/{number}-0", GOOGLE, after=1)
    assert verdicts(window_of([*readers(), robot]), [robot]) == {"too_fast"}


def test_a_long_visit_by_a_browser_that_sends_no_referrers_stays():
    private = Client(address(400))
    for number in range(12):
        private.get(f"/blog/{number}-0", after=40).get("/site.css")
    assert verdicts(window_of([*readers(), private]), [private]) == {"kept"}


def test_an_icon_that_only_some_browsers_load_is_no_measure_of_people():
    people = readers(300, lambda number, page: False)
    for person in people:
        if "Chrome/130" not in person.agent:
            person.get("/favicon.ico", person.lines[0].split()[6])
    assert verdicts(window_of(people), people) == {"kept"}


def test_a_returning_reader_and_one_whose_assets_are_on_their_way_stay_among_many_robots():
    returning = Client(address(400)).read("/blog/1-0")
    for _ in range(5):
        returning.get("/blog/2-0", after=3000)
    newest = Client(address(401), chrome(99), returning.second).get("/", "http://new.example/")
    window = window_of([*readers(), *referrer_spam(), returning, newest])
    assert verdicts(window, [returning, newest]) == {"kept"}


@pytest.mark.parametrize("assets", [True, False])
def test_the_browsers_of_an_office_stay(assets):
    office = [Client(address(400), chrome(n), 20 * n) for n in range(40)]
    for number, client in enumerate(office):
        client.read("/blog/1-0", "/blog/1-1", assets=assets and number % 4 > 0)
    window = window_of(readers(assets=lambda *_: assets) + office)
    assert verdicts(window, office) == {"kept"}


def test_an_office_that_cannot_be_told_apart_is_named_with_its_share_of_the_views():
    office = [Client(address(400), second=20 * n) for n in range(160)]
    for number, client in enumerate(office):
        client.read(f"/blog/{number % 9}-0", f"/blog/{number % 9}-1", referrer=GOOGLE)
    window = window_of(readers() + office)
    assert verdicts(window, office) == {"shared_address"}
    (note,) = window.dropped.notes(len(window.sessions.pages))
    assert note.startswith(f"{320 / (320 + len(window.sessions.pages)):.0%} of views")
    assert "--visitor-cookie" in note
    assert verdicts(window_of(readers() + office, skip_rules=["shared_address"]), office) == {
        "kept"
    }


def test_people_who_follow_a_link_to_a_dotfile_or_whose_browser_reads_robots_txt_stay():
    coder = Client(address(400)).read("/repo").get("/repo/.env", "/repo", after=30)
    marketer = Client(address(401)).read("/blog/1-0", referrer=GOOGLE).get("/robots.txt")
    assert verdicts(window_of([*readers(), coder, marketer]), [coder, marketer]) == {"kept"}


def test_events_and_rows_without_evidence_are_never_dropped_for_the_lack_of_it():
    events = [
        json.dumps({"time": NOON_MS + 1000 * n, "url": f"/{n}", "ip": "192.0.2.1", "ua": chrome(n)})
        for n in range(30)
    ]
    lines = [line.encode() for line in lines_of(readers()) + events]
    old = views_of([(n, NOON_MS + 9000 * step, f"/{step}") for n in range(50) for step in range(9)])
    views = pl.concat([LogParser(Settings()).parse(lines, now_ms=2**62).views, old])
    assert len(whole_window(views, Settings()).sessions) == 120 + 30 + 50


def with_cookie(client, name, *pages, assets=True):
    """The first answer sets the cookie."""
    client.get(pages[0], GOOGLE)
    client.cookie = name
    if assets:
        client.get("/site.css", pages[0])
    return client.read(*pages[1:], referrer=pages[0], assets=assets)


@pytest.mark.parametrize("assets", [True, False])
def test_the_request_before_the_cookie_joins_its_session(assets):
    ann = with_cookie(Client(address(1)), "ann", "/a", "/a2", assets=assets)
    colleague = with_cookie(Client(address(1), second=5), "bob", "/b", "/b2", assets=assets)
    returning = Client(address(2), cookie="cy").read("/c", referrer=GOOGLE)
    stranger = Client(address(2), second=-20).read("/d")
    window = window_of([ann, colleague, returning, stranger], visitor_cookie="uid")
    assert sorted(pages_of(window.sessions)) == [["/a", "/a2"], ["/b", "/b2"], ["/c"], ["/d"]]
    assert window.sessions.visitors[0] == Visitors(Settings()).identify(visitor_id="ann")


def test_sampling_keeps_or_drops_the_request_before_the_cookie_with_its_session():
    people = [with_cookie(Client(address(n), second=n), f"id{n}", "/a", "/b") for n in range(200)]
    settings = Settings(visitor_cookie="uid")
    views = LogParser(settings).parse([it.encode() for it in lines_of(people)], now_ms=2**62).views
    sessions = pages_of(whole_window(views.filter(is_sampled(2)), settings).sessions)
    assert sessions == [["/a", "/b"]] * len(sessions)
    assert 25 < len(sessions) < 75


@pytest.fixture(scope="module")
def cluttered():
    return simulate(Site(), NOON_MS, NOON_MS + 3 * 3_600_000, 10, clutter=True)


def summary(window):
    kept, dropped = window.sessions, window.dropped
    return pages_of(kept), kept.visitors.tolist(), dropped.session_counts, dropped.requests


@pytest.mark.parametrize("seed", range(2))
def test_order_batches_and_repeats_change_nothing(cluttered, seed):
    lines, rng = cluttered.lines["line"].to_list(), random.Random(seed)
    mixed, parser = [line.encode() for line in lines + lines[::3]], LogParser(Settings())
    rng.shuffle(mixed)
    parts = [parser.parse(mixed[at::7], now_ms=2**62).views for at in range(7)]
    assert summary(whole_window(pl.concat(parts), Settings())) == summary(window_of([], lines))


def test_simulated_people_are_kept_with_their_pages_and_robots_are_not(cluttered):
    sessions, identify = (
        window_of([], cluttered.lines["line"].to_list()).sessions,
        Visitors(Settings()).identify,
    )
    keys = zip(sessions.visitors.tolist(), (sessions.starts_ms // 1000).tolist(), strict=True)
    kept = dict(zip(keys, pages_of(sessions), strict=True))
    people, robots = [], []
    for row in cluttered.truth.iter_rows(named=True):
        visitor = identify(address=row["address"], user_agent=row["user_agent"])
        pages = kept.get((visitor, row["start_ms"] // 1000))
        if row["kind"] != "person":
            robots.append(pages is None)
        elif not row["office"]:
            people.append(pages == row["pages"])
    assert sum(people) > 0.9 * len(people)
    assert sum(robots) > 0.85 * len(robots)


def test_people_are_told_from_robots_on_a_real_blog(data):
    log = benchmark.with_fields(benchmark.read_lines("blog-2016"))
    without, arrivals, warm, *unlogged, disguised = (
        share for share, _ in benchmark.measure(log, seed=0).values()
    )
    assert (without < 0.12, arrivals > 0.97, warm > 0.8, disguised > 0.85) == (True,) * 4
    assert min(unlogged) > 0.9
