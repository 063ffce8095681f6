import json

import pytest

from tests.support.log_lines import FIREFOX, NOON_MS
from tests.support.views import pages_of
from tests.support.visits import (
    GOOGLE,
    SITE,
    Client,
    address,
    chrome,
    readers,
    verdicts,
    viewed_by,
    window_of,
)
from visitprofiles.cli.reading import read_views
from visitprofiles.sessions import whole_window
from visitprofiles.sessions.page_parts import is_in_groups
from visitprofiles.settings import Settings


def shoppers(call, count=12, agent=None, assets=True):
    """Each reads two products, and `call(client, page, number)` follows each."""
    clients = [Client(address(400 + n), agent or chrome(), 60 * n) for n in range(count)]
    for number, client in enumerate(clients):
        first, second = f"/shop/hat-{number}", f"/shop/cap-{number}"
        call(client.read(first, referrer=GOOGLE, assets=assets), first, number)
        call(client.read(second, referrer=first, assets=assets), second, number + 100)
    return clients


def images(client, page, number):
    for each in range(40):
        client.get(f"/thumb/{number}{each}/small", page, after=each == 30 and 9)


def polling(client, page, number):
    for _ in range(3):
        client.get("/notifications", page, after=30)


PARTS = {
    "images": images,
    "named image": lambda client, page, n: client.get(f"/picture/of-{'ab' * n}", page, after=1),
    "fragment": lambda client, page, n: client.get("/basket/summary", page, after=2),
    "slow fragment": lambda client, page, n: client.get(f"{page}/reviews", page, after=7),
    "API": lambda client, page, n: client.get(f"/shop/api/stock/{n}", page, after=25),
    "own query": lambda client, page, n: client.get(f"{page}?do=count&id={n}", page, after=2),
    "own dropped query": lambda client, page, n: client.get(f"{page}?related=1", page, after=20),
    "polling": polling,
}


@pytest.mark.parametrize("assets", [True, False])
@pytest.mark.parametrize("name", PARTS)
def test_what_a_page_fetches_is_no_view_unless_the_rule_is_skipped(name, assets):
    people, clients = readers(assets=lambda *_: assets), shoppers(PARTS[name], assets=assets)
    window = window_of(people + clients)
    assert viewed_by(window, clients[3]) == [["/shop/hat-3", "/shop/cap-3"]]
    assert verdicts(window, people + clients) == {"kept"}
    assert window.dropped.requests.keys() == {"page_parts"}
    assert "page_parts" not in window_of(clients, skip_rules=["page_parts"]).dropped.requests


def test_a_lookup_knows_parts_that_the_window_never_held():
    groups = window_of(readers() + shoppers(images)).part_groups
    assert is_in_groups("/thumb/987654/small", groups)
    assert not is_in_groups("/shop/hat-987654", groups)


def test_real_pages_overrules_timing():
    clients = shoppers(PARTS["fragment"])
    window = window_of(clients, real_pages=["^/basket"])
    assert viewed_by(window, clients[0])[0].count("/basket/summary") == 2


@pytest.mark.parametrize("assets", [True, False])
def test_pages_stay_where_people_choose_them_or_only_robots_are_quick(assets):
    def leaf(client, page, number):
        client.read("/size-chart", referrer=page, assets=False)

    def next_page(client, page, number):
        client.read("/docs/api/start", "/docs/api/more", referrer=page, assets=assets)

    spammers = [Client(address(500 + n)).get("/").get("/contact", "/", after=1) for n in range(9)]
    clients = shoppers(leaf, assets=assets) + shoppers(next_page, agent=chrome(7), assets=assets)
    window = window_of(readers(assets=lambda *_: assets) + clients + spammers)
    assert window.dropped.requests == {}


@pytest.mark.parametrize("page", ["/pricing", "/shop?page=2", "/docs/api/users", "/api/fs.html"])
def test_a_page_that_leads_nowhere_stays_though_many_choose_it_quickly(page):
    clients = [
        Client(address(400 + n)).get("/shop", GOOGLE).get(page, "/shop", after=3 + n % 10)
        for n in range(40)
    ]
    assert window_of(readers(assets=lambda *_: False) + clients).dropped.requests == {}


def test_a_page_stays_whose_images_are_below_it():
    reader = Client(address(1)).get("/books")
    for number in range(8):
        reader.get(f"/book/{number}/cover", "/books")
    reader.get("/book/3", "/books", after=40)
    assert viewed_by(window_of([reader]), reader) == [["/books", "/book/3"]]


def test_one_quick_step_in_firefox_is_no_prefetch():
    reader = Client(address(400), FIREFOX).read("/a").get("/b", "/a", after=5)
    assert viewed_by(window_of([*readers(), reader]), reader) == [["/a", "/b"]]


def test_a_document_with_no_file_ending_counts_once_for_its_ranges():
    def download(client, page, number):
        for after, status in [(30, 200), (1, 206), (1, 206)]:
            client.get("/download?id=3", page, after, status=status)

    clients = shoppers(download)
    assert viewed_by(window_of(readers() + clients), clients[0]) == [
        ["/shop/hat-0", "/download?id=3", "/shop/cap-0", "/download?id=3"]
    ]


def test_firefoxs_next_page_is_a_view_only_if_the_reader_goes_on_to_it():
    def prefetch(client, page, number):
        client.get(f"/blog/{number % 9}-0", page, after=4)

    clients = shoppers(prefetch, agent=FIREFOX)
    clients[0].get("/site.css", "/blog/1-0", after=50)
    window = window_of(readers() + clients)
    assert viewed_by(window, clients[3]) == [["/shop/hat-3", "/shop/cap-3"]]
    assert viewed_by(window, clients[0]) == [["/shop/hat-0", "/shop/cap-0", "/blog/1-0"]]
    assert window_of(readers() + shoppers(prefetch)).dropped.requests == {}


def test_a_script_that_prefetches_every_link_makes_no_views():
    def prefetch(client, page, number):
        for each in range(6):
            client.get(f"/blog/{each}-0", page, after=each == 0)

    clients = shoppers(prefetch)
    assert viewed_by(window_of(readers() + clients), clients[3]) == [["/shop/hat-3", "/shop/cap-3"]]


def test_a_pdf_counts_once_even_if_every_answer_is_a_range():
    client = Client(address(1))
    for after in (0, 1, 300, 9000):
        client.get("/manual.pdf", after=after, status=206)
    assert viewed_by(window_of([client]), client) == [["/manual.pdf"], ["/manual.pdf"]]


def line(second, uri, dest, referrer, person=1):
    headers = {"User-Agent": [chrome()], "Sec-Fetch-Dest": [dest], "Referer": [SITE + referrer]}
    request = {"client_ip": address(person), "method": "GET", "uri": uri, "headers": headers}
    answer = {"status": 200, "resp_headers": {"Content-Type": ["text/html"]}}
    return json.dumps({"ts": NOON_MS / 1000 + second, "request": request, **answer})


def test_a_last_page_stays_on_a_site_whose_script_follows_every_link():
    steps = [
        (0, "/", "document", "/x"),
        (30, "/list", "empty", "/"),
        (60, "/end", "empty", "/list"),
    ]
    lines = [line(*step, person) for person in range(15) for step in steps]
    assert pages_of(window_of([], lines).sessions) == [["/", "/list", "/end"]] * 15


def test_fetch_metadata_tells_a_fragment_from_a_page_that_a_script_showed():
    lines = [
        line(0, "/a", "document", "/elsewhere"),
        line(30, "/menu", "empty", "/a"),
        line(60, "/b", "empty", "/a"),
        line(61, "/logo", "image", "/b"),
        line(62, "/c", "document", "/b"),
    ]
    assert pages_of(window_of([], lines).sessions) == [["/a", "/b", "/c"]]


def test_no_image_of_a_real_shop_is_a_page_and_no_shopper_is_dropped(data):
    views = read_views([data / "logs" / "big-shop-2019.log.gz"], Settings()).views
    window = whole_window(views, Settings())
    assert not window.sessions.urls.str.contains("^/image/|/logo").any()
    dropped = window.dropped.sessions
    assert not dropped.urls.gather(dropped.pages).str.starts_with("/m/").any()


def test_one_burst_does_not_make_a_part_of_a_page_that_others_ask_for():
    crawler = Client(address(500)).read("/blog/1-0")
    for page in ("/shop/1-0", "/shop/2-0", "/shop/3-0", "/tags"):
        crawler.get(page, "/blog/1-0")
    others = [Client(address(600 + n), second=60 * n).get("/tags") for n in range(4)]
    window = window_of([*readers(), crawler, *others])
    assert "page_parts" not in window.dropped.requests
