"""An erased visitor stays gone, whatever is in flight or goes wrong."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.pipeline import (
    ListSource,
    ingest_until,
    leading_modeller,
    next_models,
    simulated_views,
    store_views,
)
from tests.support.servers import RedisServer
from tests.support.services import need_redis_program
from tests.support.views import HOUR_MS, views_of
from visitprofiles.clock import now_ms
from visitprofiles.errors import UserError
from visitprofiles.roles import Service, erasures
from visitprofiles.roles.erasures import MARGIN_MS, Erasures
from visitprofiles.roles.forgetting import Erased, Person, erase
from visitprofiles.roles.ingest.loop import Ingest
from visitprofiles.settings import Settings
from visitprofiles.store import MemoryStore, StoreUnavailable, decode_chunks
from visitprofiles.store.redis import RedisStore

SETTINGS = Settings(visitor_key="a key", clusters=4, recluster_every=0.001)
LOG_FORMAT = (
    '$remote_addr [$time_iso8601] "$request" $status "$http_referer" "$http_user_agent" '
    '"$cookie_id"'
)
PLAIN = Settings(visitor_key="a key", log_format=LOG_FORMAT, recluster_every=0.02)
COOKIES = PLAIN.model_copy(update={"visitor_cookie": "id"})
IP, AGENT = "203.0.113.9", "Mozilla/5.0 Firefox/130.0"


def line(page, seconds_ago, cookie="-", ip=IP):
    time = datetime.fromtimestamp(now_ms() // 1000 - seconds_ago, UTC).isoformat()
    return f'{ip} [{time}] "GET {page} HTTP/1.1" 200 "-" "{AGENT}" "{cookie}"'.encode()


async def stored(store):
    chunks = [chunk for _, chunk in await store.chunks_after(None)]
    return decode_chunks(chunks, pl.Categories.random())[0]


async def pages_after_ingest(settings, store, lines):
    """Return the pages that a new process stores of `lines`."""
    before, service = len(await stored(store)), Service(settings, store)
    await service.rules.follow()
    await ingest_until(service, ListSource(lines), len(lines))
    return set((await stored(store))["page"][before:])


VISITORS = st.sampled_from([0, 1, 2**63, 2**64 - 1])


@given(
    st.lists(st.tuples(VISITORS, st.integers(0, 5))), st.dictionaries(VISITORS, st.integers(0, 5))
)
def test_just_the_rows_up_to_an_erasure_are_left_out(rows, untils):
    known, now = Erasures(SETTINGS, MemoryStore(SETTINGS)), now_ms()
    asyncio.run(known.add({visitor: now + step for visitor, step in untils.items()}))
    table = views_of([(visitor, now + step, "/") for visitor, step in rows])
    later = [(visitor, now + step) for visitor, step in rows if step > untils.get(visitor, -1)]
    assert known.without(table, 0).select("visitor", "time_ms").rows() == later
    for visitor in {visitor for visitor, _ in rows}:
        views = sorted((now + step, "/") for who, step in rows if who == visitor)
        expected = sorted((time_ms, "/") for who, time_ms in later if who == visitor)
        assert known.later_views(visitor, views) == expected


async def test_a_full_list_refuses_until_a_record_expires(monkeypatch):
    monkeypatch.setattr(erasures, "MAX_RECORDS", 2)
    store, now = MemoryStore(SETTINGS), now_ms()
    await Erasures(SETTINGS, store).add({1: now, 2: now + HOUR_MS})
    full = await store.erasures(b"")
    with pytest.raises(UserError, match="no room"):
        await Erasures(SETTINGS, store).add({3: now})
    assert await store.erasures(b"") == full
    await Erasures(SETTINGS, store).add({2: now + 2 * HOUR_MS})

    later = now + 90 * 24 * HOUR_MS + MARGIN_MS
    monkeypatch.setattr(erasures, "now_ms", lambda: later)
    await (known := Erasures(SETTINGS, store)).add({3: later})
    rows = views_of([(visitor, now, "/") for visitor in (1, 2, 3)])
    assert known.without(rows, 0)["visitor"].to_list() == [1]


async def test_an_erasure_outlasts_the_history_that_a_backfill_takes(monkeypatch):
    store, now = MemoryStore(SETTINGS), now_ms()
    await Erasures(SETTINGS, store).add({1: now})
    monkeypatch.setattr(erasures, "now_ms", lambda: now + 90 * 24 * HOUR_MS)
    await (known := Erasures(SETTINGS, store)).follow()
    assert known.without(views_of([(1, now, "/")]), 0).is_empty()


async def test_a_service_with_a_longer_window_remembers_for_longer(monkeypatch):
    store, now = MemoryStore(SETTINGS), now_ms()
    await Erasures(SETTINGS, store).add({1: now})
    await Erasures(Settings(max_window_hours=24 * 180), store).follow()
    monkeypatch.setattr(erasures, "now_ms", lambda: now + 200 * 24 * HOUR_MS)
    await (known := Erasures(SETTINGS, store)).follow()
    assert len(known) == 1


@pytest.mark.parametrize("loss", ["wiped", "older", "damaged"])
async def test_any_process_puts_lost_erasures_back_beside_new_ones(loss):
    store, now = MemoryStore(SETTINGS), now_ms()
    await Erasures(SETTINGS, store).add({1: now})
    older = await store.erasures(b"")
    await Erasures(SETTINGS, store).add({2: now})
    await (server := Erasures(SETTINGS, store)).follow()
    left = {"wiped": (b"", b""), "older": older, "damaged": (b"x", older[1][:-1])}[loss]
    await store.swap_erasures((await store.erasures(b""))[0], *left, HOUR_MS)
    await asyncio.gather(*(Erasures(SETTINGS, store).add({it: now}) for it in (3, 4, 5)))
    await server.follow()
    await (fresh := Erasures(SETTINGS, store)).follow()
    rows = views_of([(visitor, now, "/") for visitor in range(7)])
    assert fresh.without(rows, 0)["visitor"].to_list() == [0, 6]


async def test_an_id_takes_its_view_from_before_the_cookie_and_no_colleague():
    store = MemoryStore(COOKIES)
    lines = [line("/entry", 60), line("/own", 50, "ann"), line("/colleague", 40, "bob")]
    lines += [line("/next-entry", 30), line("/other", 30, ip="203.0.113.10")]
    await pages_after_ingest(COOKIES, store, lines)
    assert await erase(Person(visitor_id="ann"), SETTINGS, store) == Erased(2, 2, 0, 0)
    reread = COOKIES.model_copy(update={"merge_hosts": True})
    left = await pages_after_ingest(reread, store, [*lines, line("/new-visit", -2, "ann")])
    assert left == {"/colleague", "/other", "/new-visit"}


@pytest.mark.parametrize(
    ("before", "after", "person"),
    [(COOKIES, PLAIN, Person("ann")), (PLAIN, COOKIES, Person(None, IP, AGENT))],
)
async def test_a_visitor_stays_gone_when_ids_begin_or_cease_to_be_read(before, after, person):
    store = MemoryStore(before)
    lines = [line("/own", 50, "ann"), line("/other", 30, "cy", "203.0.113.10")]
    await pages_after_ingest(before, store, lines)
    assert (await erase(person, SETTINGS, store)).window_views == 1
    await asyncio.sleep(0.002)
    assert await pages_after_ingest(after, store, lines) == {"/other"}


async def test_a_request_that_misses_the_visitor_says_so():
    store = MemoryStore(COOKIES)
    await pages_after_ingest(COOKIES, store, [line("/own", 50, "ann")])
    for person, message in [
        (Person(ip=IP), "Add --user-agent"),
        (Person(ip="", user_agent=AGENT), "no address"),
        (Person("-", IP, AGENT), "names nobody"),
    ]:
        with pytest.raises(UserError, match=message):
            await erase(person, SETTINGS, store)
    assert await store.erasures(b"") == (b"", None)
    assert await erase(Person(None, IP, AGENT), SETTINGS, store) == Erased(0, 0, 0, 1)


async def test_views_in_flight_reach_neither_the_window_nor_a_lookup():
    service, stop = Service(PLAIN.model_copy(update={"recluster_every": 60})), asyncio.Event()
    store, lines, buffered = service.store, [], asyncio.Event()
    add, append = store.add_open_views, store.append

    async def add_late(views, time_ms):
        if len(views):
            await erase(Person(None, IP, AGENT), PLAIN, store)
            await add(views, time_ms)
            await service.rules.follow()
            visitors.extend(views["visitor"])
            buffered.set()

    async def append_then_send(entry):
        lines[:] = [line("/own", 5), line("/other", 5, ip="203.0.113.10")]
        return await append(entry)

    visitors, store.add_open_views, store.append = [], add_late, append_then_send
    running = asyncio.create_task(Ingest(service, ListSource(lines)).run(stop))
    await buffered.wait()
    assert await service.rules.open_views(visitors[0]) == []
    stop.set()
    await running
    await service.rules.follow()
    assert (await stored(store))["page"].to_list() == ["/other"]
    assert [len(await store.open_views(visitor)) for visitor in visitors] == [0, 1]


async def test_an_erasure_reaches_batches_that_were_parsed_but_not_yet_buffered(monkeypatch):
    monkeypatch.setattr("visitprofiles.roles.ingest.write_buffer._FULL_ROWS", 1)
    service = Service(PLAIN.model_copy(update={"recluster_every": 60}))
    lines = [line("/other", 5, ip="203.0.113.10"), line("/own", 5), *[b"junk"] * 8]
    add = service.store.add_open_views

    async def erase_then_add(views, time_ms):
        service.store.add_open_views = add
        await erase(Person(None, IP, AGENT), PLAIN, service.store)
        await service.rules.follow()
        await add(views, time_ms)

    service.store.add_open_views = erase_then_add
    await ingest_until(service, ListSource(lines, 1), len(lines))
    assert (await stored(service.store))["page"].to_list() == ["/other"]


async def test_whoever_sees_a_new_revision_is_given_its_erasures():
    """The parser's thread may run between any two statements of the event loop's."""
    rows, kept = views_of([(1, now_ms(), "/")]), []

    class Watched(Erasures):
        def __setattr__(self, name, value):
            super().__setattr__(name, value)
            if getattr(self, "revision", 0):
                kept.append(len(self.without(rows, 0)))

    await Watched(SETTINGS, MemoryStore(SETTINGS)).add({1: now_ms()})
    assert set(kept) == {0}


@pytest.mark.parametrize("trouble", ["fails", "is_overtaken"])
async def test_an_erased_open_session_is_removed_again_after_a_removal_that(trouble):
    store, rows = MemoryStore(SETTINGS), views_of([(1, now_ms(), "/")])
    await (known := Erasures(SETTINGS, store)).add({1: now_ms()})

    async def write_late():
        await store.add_open_views(rows, now_ms())
        assert known.without(rows, 0).is_empty()

    async def troubled(until_ms):
        del store.remove_open_views
        if trouble == "fails":
            raise StoreUnavailable
        await store.remove_open_views(until_ms)
        await write_late()

    await write_late()
    store.remove_open_views = troubled
    with suppress(StoreUnavailable):
        await known.follow()
    assert await store.open_views(1)
    await known.follow()
    assert not await store.open_views(1)


async def test_the_modeller_rewrites_the_window_after_a_failure_and_after_a_late_write():
    service, views = Service(SETTINGS), simulated_views(1, 4, now_ms() - 2 * HOUR_MS)
    own = views.filter(visitor=pl.lit(visitor := views["visitor"][0], pl.UInt64))
    await store_views(service, views, now_ms())
    modeller, store = await leading_modeller(service), service.store
    await modeller.step()
    sessions = service.model.message.window.sessions
    await Erasures(SETTINGS, store).add({visitor: now_ms()})

    async def full(entry):
        del store.append
        raise StoreUnavailable

    store.append = full
    await modeller.step()
    with pytest.raises(StoreUnavailable):
        await modeller.step()
    for _ in range(2):
        await asyncio.sleep(0.002)
        await modeller.step()
        await modeller.step()
        assert set((await stored(store)).rows()) == set(views.rows()) - set(own.rows())
        assert service.model.message.window.sessions < sessions
        await store_views(service, own, now_ms())


async def test_erasing_the_only_visitor_replaces_the_model_once():
    service = Service(SETTINGS.model_copy(update={"recluster_every": 1e-9}))
    modeller = await leading_modeller(service)
    await next_models(service, modeller, views_of([(1, now_ms() - 9, "/my/secret-page")]))
    assert "/my/secret-page" in service.model.profiles.warm_start.pages
    await Erasures(SETTINGS, service.store).add({1: now_ms()})
    await next_models(service, modeller, count=2)
    assert "/my/secret-page" not in (model := service.model).profiles.warm_start.pages
    assert model.message.window.sessions == 0
    await next_models(service, modeller, count=2)
    assert service.model is model


async def test_a_tiny_window_leaves_no_trimmed_chunk_in_a_snapshot():
    need_redis_program()
    with RedisServer("--rdbcompression", "no") as redis:
        settings = Settings(**SETTINGS.model_dump(exclude_unset=True), redis=redis.url)
        service = Service(settings, await RedisStore.connect(settings))
        await store_views(service, views_of([(it, now_ms() - 9, "/") for it in (1, 2)]), now_ms())
        ((_, chunk),) = await service.store.chunks_after(None)
        await Erasures(settings, service.store).add({1: now_ms()})
        modeller = await leading_modeller(service)
        for _ in range(2):
            await modeller.step()
        assert (await stored(service.store))["visitor"].to_list() == [2]
        await service.store.close()
        redis.client().save()
        assert chunk not in (redis.folder / "dump.rdb").read_bytes()
