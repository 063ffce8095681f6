"""Ingest through failures at each step of a write."""

import asyncio
import logging

import polars as pl
import pytest

from tests.support.pipeline import ListSource, ingest_until
from tests.support.stored import logged_rows, markers_once
from tests.support.traffic import lines_of, recent_traffic
from visitprofiles.errors import UserError
from visitprofiles.logs import LogParser
from visitprofiles.roles import Service
from visitprofiles.roles.ingest import write_buffer
from visitprofiles.roles.ingest.loop import Ingest
from visitprofiles.roles.ingest.parsing import BatchParser
from visitprofiles.roles.observability.health import Health
from visitprofiles.settings import Settings
from visitprofiles.sources import Batch, LineSource, Progress
from visitprofiles.sources.blocks import Blocks
from visitprofiles.store import StoreUnavailable, decode_chunks

SETTINGS = Settings(recluster_every=0.02, visitor_key="a key for tests only")
LINES = lines_of(recent_traffic(10, 10))


@pytest.mark.parametrize("step", ["add_open_views", "append"])
@pytest.mark.parametrize("lost", ["request", "reply"])
@pytest.mark.parametrize("batch_lines", [100, len(LINES)], ids=["many", "one"])
async def test_each_line_is_stored_and_counted_once_whichever_write_fails(step, lost, batch_lines):
    service = Service(SETTINGS)
    write, failures = getattr(service.store, step), []

    async def failing_once(what, *arguments):
        if failures or not (len(what) if step == "add_open_views" else what.chunk):
            return await write(what, *arguments)
        failures.append(await write(what, *arguments) if lost == "reply" else None)
        raise StoreUnavailable("Redis failed")

    setattr(service.store, step, failing_once)
    status = await ingest_until(service, ListSource(LINES, batch_lines), len(LINES))
    chunks = [chunk for _, chunk in await service.store.chunks_after(None)]
    rows = decode_chunks(chunks, pl.Categories.random())[0].rows()
    assert failures
    assert markers_once(rows) == logged_rows(LINES)
    for visitor, time_ms, page, kind, *_ in rows:
        assert kind or (time_ms, page) in await service.store.open_views(visitor)
    sample = service.metrics.registry.get_sample_value
    for outcome, count in status.outcomes.items():
        assert sample("visitprofiles_lines_total", {"outcome": outcome}) == count
    assert status.lines == len(LINES)


async def test_a_quiet_sites_last_line_is_stored_with_no_line_after_it():
    async def one_line_then_silence():
        yield LINES[:1]
        await asyncio.Event().wait()

    status = await ingest_until(Service(SETTINGS), LineSource(one_line_then_silence()), 1)
    assert status.lines == 1


async def test_stopping_stores_what_was_read():
    stop, service = asyncio.Event(), Service(Settings(recluster_every=3600))

    async def lines_then_stop():
        yield LINES
        stop.set()
        await asyncio.Event().wait()

    await Ingest(service, LineSource(lines_then_stop())).run(stop)
    assert (await service.ingest_status()).lines == len(LINES)


@pytest.fixture
def fragile_parser(monkeypatch):
    parse = LogParser.parse

    def fragile(self, items, **options):
        assert not any(b"poison" in item for item in items)
        return parse(self, items, **options)

    monkeypatch.setattr(LogParser, "parse", fragile)


@pytest.mark.parametrize("lines_per_item", [1, 7, 10_000])
async def test_a_line_that_breaks_the_parser_loses_nothing_else(fragile_parser, lines_per_item):
    lines = [b"poison", *LINES[:33], b"poison", *LINES[33:], b"poison"]
    starts = range(0, len(lines), lines_per_item)
    items = [b"\n".join(lines[start : start + lines_per_item]) for start in starts]
    status = await ingest_until(Service(SETTINGS), ListSource(items), len(lines))
    assert (status.lines, status.outcomes["parser_error"]) == (len(lines), 3)
    assert status.outcomes["page_view"] == sum(row[3] == 0 for row in logged_rows(LINES))


@pytest.mark.parametrize("poison", [[], [b"poison"]])
def test_each_partition_of_a_batch_reaches_its_own_newest_view(fragile_parser, poison):
    parts = [LINES[200:300], [], LINES[:100] + poison, [b"junk"], LINES[100:200]]
    progress = [Progress(number, len(part), "", 0, False) for number, part in enumerate(parts)]
    batch = Batch([line for part in parts for line in part], progress)
    times_ms = ([row[1] for row in logged_rows(part[:100]) if row[3] == 0] for part in parts)
    assert BatchParser(SETTINGS).parse(batch).newest_ms == [max(it, default=0) for it in times_ms]


async def test_a_backlog_opens_sessions_in_few_writes_and_before_their_chunks(monkeypatch):
    monkeypatch.setattr(write_buffer, "_FULL_ROWS", 30)
    service = Service(SETTINGS.model_copy(update={"recluster_every": 60}))
    store, opened, stored = service.store, [], []
    add, append = store.add_open_views, store.append

    async def noting_add(views, now_ms):
        await add(views, now_ms)
        opened.append(views["kind"].eq(0).sum())

    async def checking_append(entry):
        stored.append(entry.counts.get("page_view", 0))
        assert sum(stored) <= sum(opened)
        return await append(entry)

    store.add_open_views, store.append = noting_add, checking_append
    status = await ingest_until(service, ListSource(LINES, 20), len(LINES))
    assert sum(stored) == sum(opened) == status.outcomes["page_view"]
    assert len(opened) < len(LINES) / 20 / 3 < len(stored)


def test_the_lines_around_it_keep_their_w3c_headers(fragile_parser):
    blocks, line = Blocks(), b"2020-01-01 10:00:00 203.0.113.9 GET /a 200\n"
    blocks.add(b"#Fields: date time c-ip cs-method cs-uri-stem sc-status\n")
    reordered = b"#Fields: c-ip cs-uri-stem cs-method sc-status date time\n"
    reordered += b"203.0.113.9 /b GET 200 2020-01-01 10:00:01\n" * 9
    items = blocks.add(line * 9 + b"poison\n" + line * 9 + reordered + b"poison\n")
    parsed = BatchParser(SETTINGS).parse(Batch(items, [])).parsed
    assert parsed.views["page"].to_list() == ["/a"] * 18 + ["/b"] * 9
    assert (parsed.outcomes["parser_error"], sum(parsed.outcomes.values())) == (2, 30)


async def test_a_failure_ends_the_process_when_its_lines_cannot_be_read_again():
    async def lines_then_error():
        yield LINES
        raise OSError("Input/output error")

    with pytest.raises(UserError, match="Restart to read the log again"):
        await Ingest(Service(SETTINGS), LineSource(lines_then_error())).run(asyncio.Event())


@pytest.mark.parametrize("fault", ["hangs", "raises"])
async def test_an_ingest_that_reads_nothing_fails_both_probes(fault):
    service, now, stop = Service(SETTINGS), [0], asyncio.Event()
    service.model = object()  # A server is not ready without one.
    service.health = Health(service.metrics, lambda: now[0])
    source, steps = ListSource(LINES), asyncio.Queue()

    async def read():
        if fault == "hangs":
            await asyncio.Event().wait()
        steps.put_nowait(None)
        raise KeyError

    source.read, source.commit = read, steps.put_nowait
    running = asyncio.create_task(Ingest(service, source).run(stop))
    for seconds, passes in [(0, True), (100, True), (200, False)]:
        now[0] = seconds
        for _ in range(steps.qsize() + 2):
            await steps.get()
        assert service.healthy() == service.ready() == passes
    stop.set()
    await running


async def test_unrecognised_lines_are_logged_once_by_their_place(caplog):
    lines = [*LINES[:142], *[b"private words"] * 300]
    with caplog.at_level(logging.INFO):
        status = await ingest_until(Service(SETTINGS), ListSource(lines), len(lines))
    assert status.outcomes["unrecognised"] == 300
    assert [record.offset for record in caplog.records if hasattr(record, "offset")] == [142]
    assert "private" not in caplog.text
