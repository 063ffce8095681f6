"""Finished sessions reach their topic at least once, through late lines, outages and crashes."""

import json
from contextlib import suppress
from datetime import datetime

import polars as pl
import pytest
from jsonschema import Draft202012Validator
from pydantic import ValidationError

from deploy.schemas.generate import schema_of
from tests.support.pipeline import leading_modeller, next_models, simulated_views
from tests.support.views import HOUR_MS, MINUTE_MS, START_MS, views_of
from visitprofiles.roles import Service
from visitprofiles.roles.model import loop
from visitprofiles.roles.stream import outbox
from visitprofiles.roles.stream.messages import SessionMessage
from visitprofiles.sessions import whole_window
from visitprofiles.settings import Settings
from visitprofiles.sources import KafkaUnavailable

SETTINGS = Settings(
    sessions_topic="sessions",
    clusters=3,
    window_hours=6,
    min_window_sessions=0,
    recluster_every=1e-9,
)
VIEWS = simulated_views(24, 0.6)
VISITOR = 2**64 - 3


class Rig:
    """A modeller whose clock follows its lines, and the topic that it writes to."""

    def __init__(self, monkeypatch):
        self.messages, self.is_down, self.now_ms = [], False, START_MS
        monkeypatch.setattr(loop, "now_ms", lambda: self.now_ms)

    async def start(self, **changes):
        self.service = Service(SETTINGS.model_copy(update=changes))
        self.modeller = await leading_modeller(self.service, None, self)

    async def crash(self):
        await self.modeller.lease.release()
        self.service = Service(self.service.settings, self.service.store)
        self.modeller = await leading_modeller(self.service, None, self)

    async def send(self, records):
        if self.is_down:
            raise KafkaUnavailable("Kafka is down")
        for _, key, value in records:
            self.messages.append(json.loads(value))
            assert key.decode() == self.messages[-1]["id"]

    async def feed(self, views, after_minutes=0):
        """Return the messages that this sends."""
        before = len(self.messages)
        self.now_ms = max(self.now_ms, views["time_ms"].max() or 0) + after_minutes * MINUTE_MS
        await next_models(self.service, self.modeller, views)
        with suppress(KafkaUnavailable):
            await self.modeller.outbox.send()
        return self.messages[before:]

    async def finish(self):
        return await self.feed(VIEWS.clear(), 50) + await self.feed(VIEWS.clear())

    def sessions(self):
        """What a consumer that keeps each id's last message ends with."""
        latest = {message["id"]: message for message in self.messages}
        return sorted(
            (int(it["visitor"]), datetime.fromisoformat(it["start"]).timestamp(), it["views"])
            for it in latest.values()
        )

    def metric(self, name, **labels):
        return self.service.metrics.registry.get_sample_value(f"visitprofiles_{name}", labels)


@pytest.fixture
async def rig(monkeypatch):
    rig = Rig(monkeypatch)
    await rig.start()
    return rig


def hours(first, last):
    times = START_MS + first * HOUR_MS, START_MS + last * HOUR_MS
    return VIEWS.filter(pl.col("time_ms").is_between(*times, closed="left"))


def sessions_of(views):
    it = whole_window(views, SETTINGS).sessions
    return sorted(zip(it.visitors.tolist(), it.starts_ms / 1000, it.lengths, strict=True))


def own_views(*minutes, page="/my/secret-page"):
    return views_of([(VISITOR, START_MS + minute * MINUTE_MS, page) for minute in minutes])


async def test_each_session_is_sent_once_when_it_has_finished(rig):
    for hour in range(0, 26, 2):
        for message in await rig.feed(hours(hour, hour + 2)):
            end_ms = datetime.fromisoformat(message["end"]).timestamp() * 1000
            assert end_ms < rig.now_ms - SETTINGS.timeout_ms
    await rig.finish()
    assert rig.sessions() == sessions_of(VIEWS)
    assert len(rig.messages) == len(rig.sessions()) == rig.metric("sent_sessions_total")


async def test_a_message_follows_its_schema_and_agrees_with_lookups(rig):
    await rig.start(goal=("seen=/camping/",), audience=("hikers=/hiking/",), holdout=0.5)
    messages = await rig.feed(pl.concat([hours(0, 5), own_views(60)]))
    validator, model = Draft202012Validator(schema_of(SessionMessage)), rig.service.model
    for message in messages:
        validator.validate(message)
        pages = message["pages"]
        assert set(pages) - {None} <= set(model.recommender.pages.urls)
        assert (message["arm"] == "holdout") == model.split.holds_out(int(message["visitor"]))
        if None in pages:
            continue
        assert message["goals"] == ["seen"] * any(it.startswith("/camping/") for it in pages)
        if all(page.startswith("/hiking/") for page in pages):
            assert message["audiences"] == [{"name": "hikers", "membership": 1}]
        if message["profile"] and not message["goals"]:
            best = message["profiles"][0]
            assert (best["id"], best["membership"]) == (message["profile"], message["membership"])
            assert best["membership"] == pytest.approx(model.memberships(pages).max(), abs=1e-3)
    for field in ("goals", "audiences", "profiles"):
        assert any(message[field] for message in messages)
    (own,) = (it for it in messages if it["visitor"] == str(VISITOR))
    assert (own["pages"], own["sampling_rate"]) == ([None], 1)


async def test_late_lines_extend_and_join_sessions_under_the_first_id(rig):
    await rig.feed(hours(0, 5))
    first, second = await rig.feed(own_views(60, 160))
    assert first["id"] == f"{VISITOR}-{START_MS + HOUR_MS}"
    for views, minute in enumerate([20, 80, 70], 2):
        (message,) = await rig.feed(own_views(minute))
        assert (message["id"], message["views"], message["replaces"]) == (first["id"], views, [])
    (joined,) = await rig.feed(own_views(120))
    assert (joined["id"], joined["views"], joined["replaces"]) == (first["id"], 6, [second["id"]])


@pytest.mark.parametrize("minute", [10, 6 * 60 + 20], ids=["before the window", "at its edge"])
async def test_a_very_late_session_is_sent(rig, minute):
    for hour in range(0, 12, 3):
        await rig.feed(hours(hour, hour + 3))
    late = await rig.feed(own_views(minute))
    assert str(VISITOR) in [message["visitor"] for message in late]
    assert rig.sessions() == sorted(
        {*rig.sessions()} & {*sessions_of(pl.concat([VIEWS, own_views(minute)]))}
    )


async def test_a_late_session_at_the_edge_of_a_quiet_window_is_sent(rig):
    def visit(number, minute):
        return views_of([(VISITOR - number, START_MS + minute * MINUTE_MS, "/")])

    visits = [visit(*each) for each in enumerate([0, 300, 500, 648, 649, 650])]
    for views in visits:
        await rig.feed(views, 50)
    await rig.finish()
    await rig.feed(late := visit(9, 301))
    await rig.finish()
    assert rig.sessions() == sessions_of(pl.concat([*visits, late]))


async def test_history_is_sent_whole_and_once(rig):
    await rig.feed(VIEWS)
    await rig.finish()
    await rig.feed(VIEWS)
    assert rig.sessions() == sessions_of(VIEWS)
    assert len(rig.messages) == len(rig.sessions())


async def test_models_made_while_history_is_half_sent_send_none_of_it_again(rig):
    views, send = simulated_views(12 * 24, 0.15), rig.send

    async def send_then_fail(records):
        await send(records)
        rig.is_down = len(rig.messages) > 600

    rig.send = send_then_fail
    await rig.start(max_window_hours=12)
    await rig.feed(views)
    await rig.finish()
    await rig.finish()
    assert rig.metric("unsent_sessions", topic="sessions") > 1000
    rig.send, rig.is_down = send, False
    await rig.finish()
    await rig.finish()
    assert len(rig.messages) == len(rig.sessions())
    assert rig.sessions() == sessions_of(views)


async def test_successors_send_what_is_in_doubt_and_little_else(rig):
    for hour in range(0, 26, 2):
        await rig.feed(hours(hour, hour + 2))
        if hour % 6 == 4:
            await rig.feed(VIEWS.clear())
            await rig.crash()
    await rig.finish()
    assert rig.sessions() == sessions_of(VIEWS)
    assert len(rig.messages) < 1.05 * len(rig.sessions())


async def test_a_successor_sends_a_late_session_that_took_the_place_of_one_that_grew(rig):
    await rig.feed(pl.concat([hours(0, 5), own_views(60)]))
    await rig.feed(VIEWS.clear())
    await rig.crash()
    other = views_of([(VISITOR + 1, START_MS + HOUR_MS, "/")])
    messages = await rig.feed(pl.concat([own_views(90), other]))
    assert {str(VISITOR), str(VISITOR + 1)} <= {message["visitor"] for message in messages}


@pytest.mark.parametrize("crashes", [False, True])
async def test_an_outage_longer_than_the_window_stops_no_model_and_loses_nothing(rig, crashes):
    await rig.feed(hours(0, 3))
    rig.is_down = True
    for hour in range(3, 27, 3):
        await rig.feed(hours(hour, hour + 3))
    assert rig.service.model.end_ms == VIEWS["time_ms"].max()
    assert rig.metric("unsent_sessions", topic="sessions") > 600
    if crashes:
        await rig.crash()
    rig.is_down = False
    await rig.finish()
    assert rig.sessions() == sessions_of(VIEWS)
    assert rig.metric("unsent_sessions", topic="sessions") == rig.metric("lost_sessions_total") == 0


async def test_what_an_outage_leaves_no_room_for_is_counted_and_logged(rig, caplog, monkeypatch):
    monkeypatch.setattr(outbox, "_FULL_WINDOWS", len(VIEWS) / 2 / SETTINGS.max_window_views)
    rig.is_down = True
    for hour in range(0, 27, 3):
        await rig.feed(hours(hour, hour + 3))
    rig.is_down = False
    await rig.finish()
    assert 0 < rig.metric("lost_sessions_total") == len(sessions_of(VIEWS)) - len(rig.messages)
    assert "being dropped" in caplog.text


async def test_a_visitor_erased_in_an_outage_is_not_sent(rig):
    rig.is_down = True
    await rig.feed(pl.concat([hours(0, 5), own_views(60)]))
    await Service(SETTINGS, rig.service.store).rules.erasures.add({VISITOR: 2**42})
    rig.is_down = False
    await rig.modeller.outbox.send()
    assert rig.messages
    assert str(VISITOR) not in {message["visitor"] for message in rig.messages}


async def test_a_sampled_window_states_its_rate(rig):
    await rig.start(max_window_views=len(hours(0, 5)) * 2 // 3)
    messages = await rig.feed(hours(0, 5))
    assert {message["sampling_rate"] for message in messages} == {0.5}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [({"sessions_topic": "access-logs"}, "must differ"), ({"window_hours": 1}, "at least 4 times")],
)
def test_settings_that_would_lose_sessions_are_refused(changes, reason):
    with pytest.raises(ValidationError, match=reason):
        Settings(**{"sessions_topic": "sessions"} | changes)
