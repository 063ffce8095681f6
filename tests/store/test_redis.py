"""What only a store on Redis has to do."""

import socket
from dataclasses import replace

import pytest

from tests.support.servers import RedisServer
from tests.support.services import need_redis_program
from tests.support.stored import client_of
from tests.support.views import HOUR_MS, MINUTE_MS, START_MS, views_of
from visitprofiles.errors import UserError
from visitprofiles.settings import Settings
from visitprofiles.store import (
    Entry,
    LeaseResult,
    PartitionState,
    StoreUnavailable,
    open_sessions,
    schema,
)
from visitprofiles.store.redis import RedisStore


@pytest.fixture
async def connect(redis_url, unique):
    stores = []

    async def store(**changes):
        values = {"redis": redis_url, "site": unique, "visitor_key": "a key for tests only"}
        stores.append(await RedisStore.connect(Settings(**values | changes)))
        await stores[-1].verify()
        return stores[-1]

    yield store
    for each in stores:
        await each.close()


@pytest.fixture
def own_redis():
    need_redis_program()
    with RedisServer() as server:
        yield server


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"visitor_key": None}, "VISITPROFILES_VISITOR_KEY"),
        ({"visitor_key": "another key altogether"}, "another visitor key"),
        ({"topic": "other-site"}, "the topic access-logs.*--site"),
        ({"redis": "127.0.0.1:hunter2"}, r"^--redis must be a URL(?!.*hunter2)"),
    ],
)
async def test_a_process_that_disagrees_with_the_site_is_refused(connect, changes, message):
    await connect()
    with pytest.raises(UserError, match=message):
        await connect(**changes)


async def test_a_server_need_not_know_the_topic(connect):
    await connect(topic="shop-logs")
    assert await (await connect(role=["serve"])).model_state() == (0, 0)


async def test_data_of_a_newer_release_is_refused(connect, redis_url, unique):
    client_of(redis_url).hset(f"visitprofiles:{{{unique}}}:site", "version", 2)
    with pytest.raises(UserError, match=r"format version 2.*Upgrade"):
        await connect()


async def test_a_later_release_opens_the_keys_and_then_shuts_earlier_ones_out(connect, monkeypatch):
    earlier = await connect()
    await earlier.append(Entry({}, {0: "t:1"}, {}, b"chunk"))
    with monkeypatch.context() as later_release:
        later_release.setattr(schema, "VERSION", schema.VERSION + 1)
        assert (await (await connect()).ledger()).cursors == {0: "t:1"}
    with pytest.raises(UserError, match="Upgrade"):
        await earlier.verify()


async def test_a_partitions_state_has_fixed_names_and_may_have_others(connect, redis_url, unique):
    store, state = await connect(), PartitionState(5, 4, True, 3, ["Advice."])
    await store.append(Entry({}, {}, {0: state}))
    client, key = client_of(redis_url), f"visitprofiles:{{{unique}}}:partitions"
    stored = b'{"updated_ms":5,"lag":4,"behind":true,"reached_ms":3,"advice":["Advice."]}'
    assert client.hget(key, 0) == stored
    client.hset(key, 0, b'{"from_a_later_release":[1],' + stored[1:])
    assert (await store.ledger()).partitions == {0: state}


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [
        ("partitions", "1", b'{"updated_ms": 5, "la'),
        ("partitions", "1", b'{"updated_ms": 1e18}'),
        ("partitions", "x", b'{"updated_ms": 5}'),
        ("cursors", "1", b"\xff"),
        ("cursors", "1", b"t:5x"),
        ("counts", "robot", b"1.5"),
        ("slices", "8", b""),
    ],
)
async def test_a_damaged_field_is_reported_once_and_costs_no_other(
    connect, redis_url, unique, name, field, value
):
    store = await connect()
    await store.append(Entry({}, {0: "t:1"}, {0: PartitionState(5)}, b"c", {"asset": 1}, {9: 2}))
    before = await store.ledger()
    client_of(redis_url).hset(f"visitprofiles:{{{unique}}}:{name}", field, value)
    assert await store.ledger() == replace(before, damaged=1)
    assert await store.ledger() == before
    assert await store.append(Entry({1: None}, {1: "t:1"}, {}, b"c", {"robot": 1}, {8: 1}))


async def test_a_damaged_model_version_can_be_replaced(connect, redis_url, unique):
    store = await connect()
    client_of(redis_url).hset(f"visitprofiles:{{{unique}}}:model", "version", "?")
    assert (await store.model_state()).version == 0
    await store.lease("a", 60_000)
    assert await store.swap_model("a", 0, 1, b"model")


async def test_sites_see_nothing_of_each_other(connect, unique):
    ours, theirs = await connect(), await connect(site=f"{unique}-2", topic="other")
    await ours.add_open_views(views_of([(1, START_MS, "/")]), START_MS)
    await ours.append(Entry({}, {0: "t:1"}, {}, b"chunk"))
    assert await ours.lease("a", 60_000) == await theirs.lease("b", 60_000) == LeaseResult.ACQUIRED
    assert await theirs.open_views(1) == await theirs.chunks_after(None) == []
    assert (await theirs.ledger()).cursors == {}


async def test_every_key_that_holds_views_expires_by_itself(connect, own_redis):
    store, client = await connect(redis=own_redis.url), own_redis.client()
    await store.add_open_views(views_of([(1, START_MS, "/secret")]), START_MS)
    await store.append(Entry({}, {0: "t:1"}, {}, b"/secret"))
    lives_ms = sorted(
        client.pttl(key) for key in client.scan_iter() if b"/secret" in client.dump(key)
    )
    assert lives_ms == pytest.approx([50 * MINUTE_MS, 168 * HOUR_MS], abs=MINUTE_MS)


async def test_a_full_redis_refuses_views_whole_but_lets_the_modeller_make_room(connect, own_redis):
    store = await connect(redis=own_redis.url)
    await store.append(Entry({}, {0: "t:1"}, {}, b"chunk"))
    own_redis.client().config_set("maxmemory", 1)
    with pytest.raises(StoreUnavailable, match="maxmemory"):
        await store.append(Entry({}, {0: "t:2"}, {}, b"chunk"))
    assert (await store.ledger()).cursors == {0: "t:1"}
    await store.lease("a", 60_000)
    assert await store.swap_model("a", 0, 1, b"model")
    await store.trim((2**50, 0))
    assert await store.chunks_after(None) == []


async def test_a_lookup_gives_up_on_a_silent_redis_and_later_ones_do_not_wait(
    connect, own_redis, monkeypatch
):
    monkeypatch.setattr(open_sessions, "_LOOKUP_SECONDS", 0.05)
    monkeypatch.setattr(open_sessions, "_REST_SECONDS", 60)
    store = await connect(redis=own_redis.url)
    own_redis.client().client_pause(60_000)
    for _ in range(2):
        with pytest.raises(StoreUnavailable, match="no answer"):
            await store.open_views(1)
    with pytest.raises(StoreUnavailable, match="a moment ago"):
        await store.open_views(1)


async def test_a_wrong_address_is_named_without_its_password(connect):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(UserError, match=f"^Redis at {address} failed(?!.*hunter2)"):
            await connect(redis=f"redis://user:hunter2@{address}")


async def test_an_evicted_window_takes_its_cursors_along(connect, redis_url, unique):
    store = await connect()
    assert await store.append(Entry({0: None}, {0: "t:1"}, {}))
    assert await store.append(Entry({0: "t:1"}, {0: "t:2"}, {}, b"chunk", {"page_view": 1}))
    client_of(redis_url).delete(f"visitprofiles:{{{unique}}}:window")
    assert not await store.append(Entry({0: "t:2"}, {0: "t:2"}, {}))
    ledger = await store.ledger()
    assert ledger.cursors == ledger.counts == {}


async def test_steady_visitors_stay_near_the_cap(connect, redis_url, unique):
    store = await connect()
    for step in range(600):
        views = views_of([(visitor, START_MS + step, "/") for visitor in range(5)])
        await store.add_open_views(views, START_MS)
    client = client_of(redis_url)
    sizes = [client.zcard(key) for key in client.scan_iter(f"visitprofiles:{{{unique}:*")]
    assert len(sizes) == 5
    assert max(sizes) < 350  # Passed by chance once in 50 million runs.
    assert len(await store.open_views(3)) == 50


@pytest.mark.parametrize("may_rename", [True, False])
async def test_a_new_model_keeps_the_other_fields_and_leaves_no_copy(
    connect, own_redis, may_rename
):
    store, client = await connect(redis=own_redis.url, site="a"), own_redis.client()
    client.execute_command("ACL", "SETUSER", "default", "+rename" if may_rename else "-rename")
    assert await store.swap_model(None, 0, 1, b"first")
    await store.mark_published(1)
    assert await store.swap_model(None, 1, 2, b"second")
    assert not await store.swap_model(None, 1, 3, b"stale")
    assert client.keys("*[dl]") == [b"visitprofiles:{a}:model"]
    fields = client.hgetall("visitprofiles:{a}:model")
    assert fields == {b"version": b"2", b"announced": b"1", b"model": b"second"}
