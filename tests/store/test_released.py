"""What each release stored opens whole."""

import gzip
import json
from base64 import b64decode
from pathlib import Path

import polars as pl
import pytest

from tests.store.released.record import SETTINGS
from tests.support.deployment import VISITOR_KEY
from tests.support.servers import RedisServer
from tests.support.services import need_redis_program
from visitprofiles.cli.backup_files import load_backup
from visitprofiles.experiment import ExperimentResult
from visitprofiles.logs import LogParser, Visitors
from visitprofiles.model import Model, train
from visitprofiles.profiles import ModelMessage
from visitprofiles.profiles.message import History
from visitprofiles.roles import erasures
from visitprofiles.sessions import open_session, recent_window
from visitprofiles.settings import Settings
from visitprofiles.sources.kafka.offsets import offset_of
from visitprofiles.store import decode_chunks
from visitprofiles.store.redis import RedisStore

RECORDINGS = Path(__file__).with_name("released")
FIRST, *LATER = sorted(path.name.removesuffix(".json.gz") for path in RECORDINGS.glob("*.json.gz"))


def recording(release):
    return json.loads(gzip.decompress((RECORDINGS / f"{release}.json.gz").read_bytes()))


@pytest.fixture
async def restored(release):
    """The recording, the store that it holds, and the settings that it was made with."""
    need_redis_program()
    recorded = recording(release)
    with RedisServer() as redis, redis.client() as client:
        for key, value in recorded["keys"].items():
            client.restore(key, 0, b64decode(value))
        features = {"goal": [SETTINGS["goal"]], "holdout": SETTINGS["holdout"]}
        settings = Settings(
            redis=redis.url, visitor_key=VISITOR_KEY, **({} if release == FIRST else features)
        )
        store = await RedisStore.connect(settings)
        await store.verify()
        yield recorded, store, settings
        await store.close()


@pytest.mark.parametrize("release", [FIRST, *LATER])
async def test_a_released_store_is_read_served_and_built_upon(restored):
    recorded, store, settings = restored
    ledger, chunks = await store.ledger(), await store.chunks_after(None)
    model = Model.from_bytes(await store.load_model())
    visitor = Visitors(settings).identify(
        address=recorded["visitor"]["ip"], user_agent=recorded["visitor"]["user_agent"]
    )
    views = await store.open_views(visitor)

    assert sum(map(offset_of, ledger.cursors.values())) == recorded["lines"]
    assert sum(ledger.counts.values()) == recorded["lines"]
    assert model.message == ModelMessage.model_validate(recorded["message"])

    expected = [each["url"] for each in recorded["answer"]["recommendations"]]
    pages, memberships = model.recommend(open_session(views, settings, recorded["end_ms"]), 10)
    assert [page["url"] for page in pages] == expected
    assert memberships.max() == pytest.approx(
        recorded["answer"]["profiles"][0]["membership"], abs=1e-3
    )

    stored, _ = decode_chunks([chunk for _, chunk in chunks], pl.Categories.random())
    following = train(recent_window(stored, settings), model, settings, now_ms=model.version + 1)
    dropped = {"dropped": model.message.window.dropped}
    assert following.message.window.model_copy(update=dropped) == model.message.window
    assert (following.message.warm_started, following.message.changes) == (True, [])
    assert len(following.profiles.history.snapshots) == len(model.profiles.history.snapshots) + 1


@pytest.mark.parametrize("release", LATER)
async def test_its_history_and_experiment_go_on_from_the_store_or_a_backup(restored, tmp_path):
    recorded, store, settings = restored
    (file := tmp_path / "site.backup").write_bytes(b64decode(recorded["backup"]))
    chunks = [chunk for _, chunk in await store.chunks_after(None)]
    window = recent_window(decode_chunks(chunks, pl.Categories.random())[0], settings)
    result = ExperimentResult.model_validate(recorded["experiment"])
    history = History.model_validate(recorded["history"])
    assert result.sessions.holdout and result.clicks and history.days
    for model in (Model.from_bytes(await store.load_model()), load_backup(file).model):
        assert (model.profiles.history, model.experiment_result) == (history, result)
        records, profiles = model.records.advanced(window, model.profiles, settings, 0)
        assert (profiles.history.days, records.experiment_result) == (history.days, result)


@pytest.mark.parametrize("release", LATER)
async def test_its_erased_visitor_stays_erased(restored, monkeypatch):
    recorded, store, settings = restored
    monkeypatch.setattr(erasures, "now_ms", lambda: recorded["end_ms"])
    line = recorded["erased_line"].encode()
    lines = [line, line.replace(b"203.0.113.9", b"203.0.113.8")]
    rows = LogParser(settings).parse(lines, now_ms=recorded["end_ms"]).views
    erased = erasures.Erasures(settings, store)
    await erased.follow()
    assert len(rows) == 2
    assert erased.without(rows, epoch_ms=0).equals(rows[1])
