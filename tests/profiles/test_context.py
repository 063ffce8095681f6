"""Sources, errors and goals, from raw lines to the message."""

import random
from datetime import UTC, datetime

import numpy as np
import pytest
from prometheus_client import generate_latest

from tests.support.api import AGENT, service_with
from tests.support.views import START_MS, window_of
from visitprofiles.cli.model_table import model_table
from visitprofiles.cli.terminal import output
from visitprofiles.logs import LogParser
from visitprofiles.model import Model, train
from visitprofiles.profiles.describing.rates import Groups, wilson_intervals
from visitprofiles.sessions import whole_window
from visitprofiles.settings import Settings

SEARCH = "https://www.google.com/"
PHONE = "Mozilla/5.0 (Android 14; Mobile; rv:128.0) Gecko/128.0 Firefox/128.0"


def visit(number, requests, referrer=SEARCH, agent=AGENT):
    """A request is a path, or `METHOD /path STATUS`. Each links to the next."""
    for step, request in enumerate(requests):
        method, path, status = request.split() if " " in request else ("GET", request, 200)
        time = datetime.fromtimestamp(START_MS / 1000 + 5 * number + 40 * step, UTC)
        yield (
            f"198.18.{number % 250}.{1 + number // 250} - - [{time:%d/%b/%Y:%H:%M:%S} +0000] "
            f'"{method} {path} HTTP/1.1" {status} 5 "{referrer}" "{agent}"'
        ).encode()
        referrer = f"https://example.com{path}"


def site(after=lambda section, number: []):
    """200 visits to the shop from a search, and 200 to the docs from an assistant on a phone."""
    lines = []
    for number in range(400):
        section = ("shop", "docs")[number % 2]
        pages = [f"/{section}/{page}" for page in random.Random(number).sample("abcdef", 2)]
        origin = (SEARCH, AGENT) if section == "shop" else ("https://claude.ai/", PHONE)
        lines += visit(number, pages + after(section, number // 2), *origin)
    return lines


def model_of(lines, read_with=None, **options):
    settings = Settings(**options)
    views = LogParser(read_with or settings).parse(lines, now_ms=2 * START_MS).views
    return train(whole_window(views, settings), None, settings, now_ms=START_MS)


def shop_and_docs(model):
    by_section = {it.pages[0].url[1:5]: it for it in model.message.profiles}
    assert len(model.message.profiles) == 2
    return by_section["shop"], by_section["docs"]


def test_each_profile_has_its_own_sources_and_devices():
    left_open = [
        line
        for n in range(400, 420)
        for line in visit(n, ["/shop/a"], "https://example.com/shop/b")
    ]
    model = model_of(site() + left_open)
    shop, docs = shop_and_docs(model)
    assert shop.sources == pytest.approx({"search": 200 / 220, "direct": 20 / 220}, abs=1e-4)
    assert (docs.sources, docs.devices, docs.error_share) == ({"ai": 1}, {"mobile": 1}, 0)
    assert list(model.message.window.devices) == ["desktop", "mobile"]


def test_rows_with_no_evidence_have_no_source_device_or_error_share():
    window = train(window_of([["/a"]] * 20), None, Settings(), now_ms=1).message.window
    assert (window.sources, window.devices, window.error_share) == ({}, {}, None)


def test_a_withheld_count_cannot_be_had_by_subtraction():
    def published(classes):
        size = len(classes)
        groups = Groups(np.zeros(size, int), 1, np.arange(size), np.ones(size))
        return groups.shares(np.array(classes), 4, 5).tolist()

    one, two = (published([1] * (32 - few) + [2] * 10 + [3] * few) for few in (1, 2))
    assert one == two == [[0, 0.75, 0.25, 0]] * 2


def test_one_visitor_who_returns_is_too_few():
    visitors = np.append(np.arange(1, 21), np.zeros(10, int))
    groups = Groups(np.zeros(30, int), 1, visitors, np.ones(30))
    assert not groups.shares(np.repeat([1, 2], [20, 10]), 3, 5)[:, 2].any()


def test_an_outage_shows_in_the_profile_that_it_hit_even_where_it_was_all_that_visitors_got():
    lines = site(lambda section, n: ["POST /cart 500"] if section == "shop" and n < 25 else [])
    for number in range(400, 450):
        lines += visit(number, ["GET /shop/a 503", "GET /shop/a 503"])
    for number in range(450, 470):
        lines += visit(number, ["GET /.env 404", "GET /docs/a 503"], "-")
        lines += visit(number + 50, [f"GET /docs/guess-{number} 500"], "-")
    model = model_of(lines, audience=["buyers=/shop/"])
    shop, docs = shop_and_docs(model)
    assert shop.error_share == model.message.audiences[0].error_share == pytest.approx(75 / 250)
    assert docs.error_share == 0
    assert model.message.window.error_share == pytest.approx(75 / 450, abs=1e-4)


@pytest.mark.parametrize(
    ("rule", "reaching", "is_known_to_ingest"),
    [
        ("/checkout/{token}/thanks", "/checkout/{:016x}/thanks", False),
        ("POST /order", "POST /order 303", True),
        ("/api/receipt", "/api/receipt/{}", True),
    ],
)
def test_a_goal_and_what_follows_it_decide_no_profile(rule, reaching, is_known_to_ingest):
    def after(section, number):
        is_reached = number % (2 if section == "shop" else 10) == 0
        token = random.Random(f"{section}{number}").getrandbits(64)
        return [reaching.format(token), *(f"/club/{page}" for page in "abcdefgh")] * is_reached

    robot = list(visit(500, ["/robots.txt", "/docs/a", reaching.format(1)], "-"))
    read_with = None if is_known_to_ingest else Settings()
    model = model_of(site(after) + robot, read_with, goal=[f"sale={rule}", "never=/nowhere"])
    shop, docs = shop_and_docs(model)
    assert [it.goals["sale"].rate for it in (shop, docs, model.message.window)] == [0.5, 0.1, 0.3]
    assert shop.goals["sale"].low == pytest.approx(0.431, abs=1e-3)  # Wilson's, for 100 of 200.
    assert all(page.url.startswith("/shop/") for page in shop.pages)
    assert "Nothing in the window matched the goal never." in model.message.notes
    assert model.recommend(["/club/a"], 1)[0][0]["url"] == "/club/b"


def test_a_request_counts_for_every_goal_that_it_meets():
    lines = site(lambda section, _: [f"POST /forms/{section} 200"])
    goals = model_of(lines, goal=["any=POST /forms/", "docs=POST /forms/docs"]).message.window.goals
    assert (goals["any"].rate, goals["docs"].rate) == (1, 0.5)


@pytest.mark.parametrize(("prefix", "rate"), [("/docs/", 0.5), ("/{token}", 1)])
def test_a_session_that_begins_at_a_goal_counts_for_the_window_alone(prefix, rate):
    message = model_of(site(), goal=[f"it={prefix}"]).message
    assert message.window.goals["it"].rate == rate
    assert all(profile.goals["it"].rate == 0 for profile in message.profiles)
    assert "began at a goal" in message.notes[-1]


def test_intervals_hold_when_visitors_return_with_the_same_habit():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        visitors = np.repeat(np.arange(300), rng.geometric(0.25, 300))
        groups = Groups(np.zeros(len(visitors), int), 1, visitors, np.ones(len(visitors)))
        _, low, high = groups.rates((rng.random(300) < 0.1)[visitors])[0]
        covered.append(low <= 0.1 <= high)
    assert 0.9 <= np.mean(covered) <= 0.99


def test_the_figures_reach_the_stored_model_the_table_and_prometheus(capsys):
    lines = site(lambda section, _: ["POST /order 200"] * (section == "shop"))
    model = model_of(lines, goal=["[b]sale=POST /order"], audience=['"we"=/docs/'])
    assert Model.from_bytes(model.to_bytes()).message == model.message
    output().print(model_table(model.message))
    table = capsys.readouterr().out
    assert all(text in table for text in ("[b]sale 50.0% (45.1% to 54.9%)", "ai 100%", '"we"'))
    metrics = generate_latest(service_with(model).metrics.registry).decode()
    shop, _ = shop_and_docs(model)
    assert f'visitprofiles_profile_goal_ratio{{goal="[b]sale",profile="{shop.id}"}} 1.0' in metrics
    assert 'visitprofiles_window_source_ratio{source="ai"} 0.5' in metrics
    assert "visitprofiles_window_error_ratio 0.0" in metrics
    assert 'visitprofiles_audience_share_ratio{audience="\\"we\\""} 0.5' in metrics


@pytest.mark.parametrize("share", [0, 0.1, 0.9, 1])
def test_rates_have_the_variance_between_visitors(share):
    rng = np.random.default_rng(0)
    labels, visitors = rng.integers(3, size=600), rng.integers(80, size=600)
    weights, marked = rng.uniform(0.2, 1, 600), rng.random(80)[visitors] < share
    found = Groups(labels, 3, visitors, weights).rates(marked)
    for own, figures in zip([labels == 0, labels == 1, labels == 2, True], found, strict=True):
        sizes, hits = (np.bincount(visitors, weights * own * it) for it in (True, marked))
        rate, size = hits.sum() / sizes.sum(), sizes.sum() ** 2 / (sizes @ sizes)
        if 0 < share < 1:
            variance = np.sum((hits - rate * sizes) ** 2) / sizes.sum() ** 2
            size = np.clip(rate * (1 - rate) / variance, size, sizes.sum())
        assert figures == pytest.approx(wilson_intervals(np.array([rate]), np.array([size]))[0])
