"""Each small log in cases/ gives the sessions in cases/expected.json."""

import json
from pathlib import Path

import polars as pl
import pytest

from tests.support import stored, topics
from tests.support.deployment import ServiceProcess
from tests.support.views import pages_of, views_of
from visitprofiles.cli.reading import read_views
from visitprofiles.sessions import whole_window
from visitprofiles.settings import Settings

CASES = Path(__file__).parent / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())
CODECS = [None, "gzip", "snappy", "lz4", "zstd"]


def sessions_in(views):
    return sorted(pages_of(whole_window(views, Settings()).sessions))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_case_gives_its_sessions_from_a_file(name):
    views = read_views([CASES / name], Settings()).views
    assert sessions_in(views) == sorted(EXPECTED[name]["sessions"]), EXPECTED[name]["rule"]


def test_every_case_gives_its_sessions_through_kafka_with_every_codec(kafka, redis_url, unique):
    """The cases share their visitors, so each pair of case and codec gets a year and month."""
    months = dict(zip(CODECS, ["Jan", "Mar", "May", "Jul", "Sep"], strict=True))
    total = 0
    for codec, month in months.items():
        lines = []
        for year, name in enumerate(EXPECTED, 2000):
            text = (CASES / name).read_text().replace("Mar/2025", f"{month}/{year}")
            number = 1 + 2 * CODECS.index(codec)
            lines += text.replace("2025-03-", f"{year}-{number:02}-").encode().splitlines()
        topics.send(kafka, unique, lines, codec=codec, per_batch=7)
        total += len(lines)

    stores = ["--kafka", kafka, "--redis", redis_url, "--site", unique, "--topic", unique]
    with ServiceProcess("run", *stores, "--role", "ingest", "--role", "serve") as service:
        assert service.wait_for_lines(total)["lines"] == total
        views = views_of(stored.stored_rows(stored.client_of(redis_url), unique))
    dates = views["time_ms"].cast(pl.Datetime("ms")).dt
    for year, name in enumerate(EXPECTED, 2000):
        for number, codec in enumerate(CODECS):
            found = views.filter((dates.year() == year) & (dates.month() == 1 + 2 * number))
            assert sessions_in(found) == sorted(EXPECTED[name]["sessions"]), (name, codec)
