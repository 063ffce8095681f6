"""Batches are parsed on several threads, and give what one thread would."""

import threading
from datetime import datetime, timedelta

from tests.support.log_lines import NOON_MS, Hit, combined
from visitprofiles.analysis import parsing
from visitprofiles.logs import LogParser
from visitprofiles.settings import Settings


def test_a_batch_that_is_overtaken_keeps_its_place_and_counts_in_the_advice(monkeypatch):
    edge = [combined(Hit("/a", "172.70.114.97", time_ms=NOON_MS + n)).encode() for n in range(30)]
    classify, last_is_done = LogParser.classify, threading.Event()

    def overtaken(parser, lines, *arguments):
        assert len(lines) == 1 or last_is_done.wait(30)
        classified = classify(parser, lines, *arguments)
        last_is_done.set()
        return classified

    monkeypatch.setattr(LogParser, "classify", overtaken)

    parsed = parsing.parse_all([edge, [combined(Hit("/last")).encode()]], Settings(), threads=2)
    assert parsed.views["page"].to_list() == ["/a"] * 30 + ["/last"]
    assert any("CDN" in sentence for sentence in parsed.advice)


def test_the_repeated_hour_of_autumn_is_read_in_order_across_batches():
    first = datetime(2024, 10, 27, 1, 30)
    minutes = [*range(90), *range(30, 120)]  # At 3:00, Paris goes back to 2:00.
    line = '{"time": "%s", "url": "/a", "ip": "192.0.2.1", "user_agent": "Mozilla/5.0 Firefox/9"}'
    batches = [[(line % (first + timedelta(minutes=each))).encode()] for each in minutes]
    times_ms = parsing.parse_all(batches, Settings(time_zone="Europe/Paris")).views["time_ms"]
    assert times_ms.diff().drop_nulls().to_list() == [60_000] * 179
