"""Reading from a real broker."""

import asyncio
import socket

import pytest
from aiokafka import AIOKafkaProducer

from tests.support import topics
from tests.support.views import HOUR_MS
from visitprofiles.clock import now_ms
from visitprofiles.errors import UserError
from visitprofiles.settings import Settings
from visitprofiles.sources import Start
from visitprofiles.sources.kafka import KafkaSource, line_sender, offsets, sample
from visitprofiles.sources.kafka.offsets import Extent, start_from


@pytest.fixture
def settings(kafka, unique):
    return Settings(kafka=kafka, topic=unique, recluster_every=0.05)


async def read_all(settings, stored=None):
    source, items = await KafkaSource.open(settings), []
    await source.join()
    await source.seek(stored or {}, now_ms())
    while True:
        batches = (await source.read()).batches
        items += [item for batch in batches for item in batch.items]
        if not any(batch.is_behind for batch in batches):
            await source.close()
            return items, {batch.partition: batch.cursor for batch in batches}


@pytest.mark.parametrize("codec", [None, "gzip", "snappy", "lz4", "zstd"])
async def test_every_codec_is_read_and_a_cursor_resumes_inside_a_batch(settings, codec):
    lines = [b"line %d" % number for number in range(20_000)]
    async with line_sender(settings, 1, codec) as sender:
        await sender.send(lines)
    items, cursors = await read_all(settings)
    assert items == lines
    assert (await read_all(settings, {0: cursors[0].replace(":20000", ":777")}))[0] == lines[777:]


async def test_aborted_records_are_skipped_and_null_values_are_not(settings, unique):
    async with line_sender(settings, 1) as sender:
        await sender.send([b"first"])
    async with AIOKafkaProducer(
        bootstrap_servers=settings.kafka, transactional_id=unique
    ) as producer:
        for value in (b"kept", b"aborted", None, b"aborted", b"last"):
            await producer.begin_transaction()
            await producer.send_and_wait(unique, value, key=b"key")
            await (
                producer.abort_transaction if value == b"aborted" else producer.commit_transaction
            )()
    async with asyncio.timeout(60):
        while b"last" not in (items := (await read_all(settings))[0]):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    assert items == [b"first", b"kept", None, b"last"]


@pytest.mark.parametrize(("few", "expected"), [(1, [b"1"]), (100, [b"100", b"1"])])
async def test_a_new_site_starts_a_window_back_or_further_if_quiet(
    settings, monkeypatch, few, expected
):
    monkeypatch.setattr(offsets, "_FEW_RECORDS", few)
    await asyncio.to_thread(topics.send, settings.kafka, settings.topic, [], 1)
    async with AIOKafkaProducer(bootstrap_servers=settings.kafka) as producer:
        for hours in (200, 100, 1):
            time_ms = now_ms() - hours * HOUR_MS
            await producer.send_and_wait(settings.topic, b"%d" % hours, timestamp_ms=time_ms)
    assert (await read_all(settings))[0] == expected


def test_each_kind_of_stored_cursor_has_its_start():
    stored = {0: "id:50", 1: "id:3", 2: "old:50", 3: "id:101", 4: "id:100"}
    start = start_from(stored, "id", dict.fromkeys(range(6), Extent(first=10, end=100, fresh=20)))
    cursors = dict(enumerate(["id:50", "id:10", "id:20", "id:20", "id:100", "id:20"]))
    assert start == Start(cursors, lost_records=7, resets=2)


def test_a_sample_has_the_newest_records_and_leaves_no_trace(settings):
    topics.send(settings.kafka, settings.topic, [b"%d" % n for n in range(500)], 3, per_batch=490)
    groups = topics.admin(settings.kafka, "list_consumer_groups")
    assert sorted(map(int, sample(settings, 100).items)) == list(range(400, 500))
    assert len(topics.admin(settings.kafka, "list_consumer_groups")) <= len(groups)


async def test_a_mistyped_topic_is_named_and_not_created(settings):
    with pytest.raises(UserError, match=f"no topic named {settings.topic}"):
        await KafkaSource.open(settings)
    assert settings.topic not in await asyncio.to_thread(
        topics.admin, settings.kafka, "list_topics"
    )


async def test_a_wrong_address_is_named():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(UserError, match=f"^Kafka at {address} failed: .*Connect"):
            await KafkaSource.open(Settings(kafka=address))
    with pytest.raises(UserError, match="HOST:PORT"):
        await KafkaSource.open(Settings(kafka="127.0.0.1:port"))
