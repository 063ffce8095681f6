import json
import random
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.log_lines import ENVELOPES, FORMATS, NOW_MS, Hit, combined, parse, viewed
from visitprofiles.logs import OUTCOMES, VIEWS_SCHEMA, LogParser, Pages, Parsed
from visitprofiles.logs.classifying.cache import VerdictCache
from visitprofiles.logs.classifying.requests import Requests
from visitprofiles.logs.outcomes import MAX_JSON_DEPTH, MAX_LINE_BYTES, MAX_URL_BYTES
from visitprofiles.logs.scanning.lines import PADDING, PackedItems, join, lengths_of
from visitprofiles.settings import LogSettings

SETTINGS = LogSettings(visitor_cookie="uid", time_zone="Asia/Kolkata")
PARSER = LogParser(SETTINGS)
SOUND = [
    wrap(write(Hit("/a?p=1"))).encode()
    for write in FORMATS.values()
    for wrap in [str, str, str, *ENVELOPES.values()]
]
SPLINTERS = [
    *(bytes([byte]) for byte in b'"\\{}[],: \t\r\0\xff%-.9'),
    b"\\ud800",
    b"\\u00",
    b"9" * 30,
]


def damaged(count, seed):
    rng = random.Random(seed)
    for line in rng.choices(SOUND, k=count):
        for _ in range(rng.randrange(4)):
            at = rng.randrange(len(line) + 1)
            line = line[:at] + rng.choice(SPLINTERS) + line[at + rng.choice([0, 1, 1, 9, 999]) :]
        yield line


@given(st.lists(st.none() | st.binary(max_size=200), max_size=20))
def test_any_bytes_are_accounted_for(items):
    parsed = PARSER.parse(items, now_ms=NOW_MS)
    lines = sum((item or b"").removesuffix(b"\n").count(b"\n") + 1 for item in items)
    assert sum(parsed.outcomes.values()) == lines
    assert parsed.views.schema == VIEWS_SCHEMA


def test_damaged_lines_never_raise_and_each_is_counted_once():
    # Damage can put a line end inside an envelope, which then holds two lines.
    lines = [line for line in damaged(40_000, seed=1) if not re.search(rb'\\n(?!",)', line)]
    parsed = PARSER.parse(lines, now_ms=NOW_MS)
    assert sum(parsed.outcomes.values()) == len(lines)
    assert set(parsed.outcomes) <= set(OUTCOMES)
    assert len(viewed(parsed)) == parsed.outcomes["page_view"] > len(lines) / 4
    assert parsed.views["page"].str.contains(r"^[a-z0-9._-]*/($|[^/\\])").all()


def test_a_lines_result_depends_on_neither_its_batch_nor_what_came_before():
    lines = list(damaged(1500, seed=2))
    together = LogParser(SETTINGS).parse(lines, now_ms=NOW_MS)
    alone = [PARSER.parse([line], now_ms=NOW_MS) for line in reversed(lines)][::-1]
    assert pl.concat(parsed.views for parsed in alone).equals(together.views)
    assert sum((Counter(parsed.outcomes) for parsed in alone), Counter()) == together.outcomes


def test_a_large_batch_keeps_each_items_place():
    lines = [combined(Hit()).encode()] * 30_000 + [b"nonsense"]
    records = np.full(len(lines), NOW_MS)
    records[-2] = 1
    parsed = PARSER.parse(lines, now_ms=NOW_MS, record_times_ms=records)
    assert parsed.outcomes == {"page_view": 29_999, "future": 1, "unrecognised": 1}
    assert parsed.unrecognised_at == 30_000


def test_a_cache_far_too_small_still_gives_each_line_its_own_verdict():
    pages = [f"/{number % 37}" for number in range(300)]
    lines = PARSER.scanner.scan([combined(Hit(page)).encode() for page in pages])
    cache = VerdictCache.of_values(Requests(Pages(SETTINGS)).classify, capacity=16)
    found = [cache.look_up(lines, rows) for rows in np.split(np.arange(300), range(5, 200, 5))]
    assert [page for each in found for page in each.texts[each.entries]] == pages


def nested(depth):
    return FORMATS["JSON event"](Hit())[:-1] + ',"x":' + "[" * (depth - 1) + "]" * (depth - 1) + "}"


def wrapped(times):
    return json.dumps({"log": wrapped(times - 1)}) if times else combined(Hit())


@pytest.mark.parametrize(
    ("within", "past", "name"),
    [
        (
            *(combined(Hit()).ljust(200).ljust(MAX_LINE_BYTES + n, "x") for n in (0, 1)),
            "line_too_long",
        ),
        (*(combined(Hit("/".ljust(MAX_URL_BYTES + n, "a"))) for n in (0, 1)), "url_too_long"),
        (nested(MAX_JSON_DEPTH), nested(MAX_JSON_DEPTH + 1), "too_deep"),
        (wrapped(3), wrapped(4), "too_deep"),
    ],
    ids=["line", "url", "nesting", "envelopes"],
)
def test_a_line_past_a_limit_is_counted_and_costs_nothing_else(within, past, name):
    assert parse(past, within).outcomes == {name: 1, "page_view": 1}


def test_threads_that_share_a_parser_get_what_one_thread_does():
    lines = list(damaged(6000, seed=3))
    batches = [lines[at : at + 100] for at in range(0, len(lines), 100)]
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(partial(LogParser(SETTINGS).parse, now_ms=NOW_MS), batches))
    assert Parsed.merged(parts).views.equals(PARSER.parse(lines, now_ms=NOW_MS).views)


def test_packed_items_are_read_in_place_but_never_changed():
    lines = [*SOUND, b"[%s]" % b",".join([FORMATS["nginx JSON"](Hit()).encode()] * 2)]
    lines.append(FORMATS["CloudFront"](Hit("/a%20b")).encode())
    for chosen in [lines, *([line] for line in lines[-2:])]:
        text, ranges = join(chosen, lengths_of(chosen))
        before = text.copy()
        packed, listed = (
            PARSER.parse(it, now_ms=NOW_MS) for it in (PackedItems(text, ranges), chosen)
        )
        assert packed.views.equals(listed.views)
        assert np.array_equal(text, before)


def test_each_row_names_its_item():
    view, download = (combined(Hit(target)).encode() for target in ("/a", "/a.zip"))
    items = [download, view + b"\n" + view, None, *[download] * 20_000, view]
    assert PARSER.parse(items, now_ms=NOW_MS).items.tolist() == [1, 1, len(items) - 1]


@pytest.mark.parametrize("filler", [b"%", b"%25", b"M", b'"', b"\\", b"9", b":", b"-"])
def test_the_bytes_around_packed_items_change_nothing(filler):
    """In a Kafka batch or a reused buffer, they are whatever lay there."""
    lines, around = [*SOUND, *damaged(2000, seed=4)], (filler * PADDING)[:PADDING]
    text = np.frombuffer(bytearray(around).join([b"", *lines, b""]), np.uint8)
    ends = np.cumsum(lengths_of(lines) + PADDING)
    ranges = np.column_stack([ends - lengths_of(lines), ends])
    packed, listed = (PARSER.parse(it, now_ms=NOW_MS) for it in (PackedItems(text, ranges), lines))
    assert packed.views.equals(listed.views) and packed.outcomes == listed.outcomes
