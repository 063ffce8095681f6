"""The upgrades of docs/upgrading.md, from the real 0.1.0 on real Kafka and Redis."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from tests.support import topics
from tests.support.deployment import ServiceProcess
from tests.support.releases import COMMIT, released_source
from tests.support.traffic import lines_of, recent_traffic

LINES = lines_of(recent_traffic(60, 15))
SESSIONS = 60 * 15

pytestmark = pytest.mark.timeout(900)  # Both releases may have all their kernels to compile.


@pytest.fixture(scope="module")
def old_source():
    try:
        return released_source()
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"release 0.1.0 comes from git's history, which lacks commit {COMMIT} here")


class Site(ExitStack):
    def __init__(self, kafka, redis_url, name, old_source):
        super().__init__()
        self._kafka, self._name, self._old_source, self._sent = kafka, name, old_source, 0
        self._options = ["--kafka", kafka, "--redis", redis_url, "--site", name, "--topic", name]
        self._options += ["--profiles-topic", f"{name}-profiles", "--recluster-every", 1]

    def launch(self, *roles, is_old=False):
        process = ServiceProcess("run", *self._options, *(f"--role={role}" for role in roles))
        if is_old:
            process.environment |= {"PYTHONPATH": str(self._old_source)}
        self.push(process).launch()
        return process

    def send(self, share):
        """Send the log up to `share` of its lines."""
        start, self._sent = self._sent, round(share * len(LINES))
        topics.send(self._kafka, self._name, LINES[start : self._sent])

    def settle(self, server):
        """Wait for a model of all that was sent. Return it, the counts, and the history."""
        status = server.wait_for_lines(self._sent)
        assert status["lines"] == self._sent
        model = server.model(lambda each: each["created_at"] > status["updated_at"])
        model = server.model(lambda each: each["version"] > model["version"])
        return model, status["outcomes"], server.json("/v1/history")["snapshots"]

    def check_carried_over(self, before, after):
        (old_model, old_counts, old_history), (model, counts, history) = before, after
        old_ids, ids = ({each["id"] for each in m["profiles"]} for m in (old_model, model))
        assert len(old_ids) >= 3
        assert model["window"]["sessions"] == SESSIONS
        assert all(counts[outcome] >= count for outcome, count in old_counts.items())
        assert [each["version"] for each in history[: len(old_history)]] == [
            each["version"] for each in old_history
        ]
        assert all(
            new["shares"] == old["shares"] for old, new in zip(old_history, history, strict=False)
        )
        assert {each["id"] for each in old_model["profiles"] if each["share"] > 0.1} <= ids
        published = topics.records(self._kafka, f"{self._name}-profiles")
        messages = [json.loads(record.value) for record in published]
        assert [each["version"] for each in messages] == sorted(
            each["version"] for each in messages
        )
        assert all(
            each["warm_started"] for each in messages if each["version"] > old_model["version"]
        )


@pytest.fixture
def site(kafka, redis_url, unique, old_source):
    with Site(kafka, redis_url, unique, old_source) as site:
        site.send(0.9)
        yield site


def stop(process, is_old):
    """The metric of damaged records came after 0.1.0, so it also shows which release this is."""
    process.wait_for(process.ready, "the process")
    assert process.metric("damaged_records_total") == (None if is_old else 0)
    assert process.terminate() == 0
    assert [event for event in process.events() if event["level"] == "error"] == []


def test_a_stopped_upgrade_keeps_ids_counts_and_history(site):
    old = site.launch(is_old=True)
    before = site.settle(old)
    stop(old, is_old=True)
    site.send(1)
    new = site.launch()
    site.check_carried_over(before, site.settle(new))
    stop(new, is_old=False)


def test_a_rolling_upgrade_keeps_them_with_no_process_failing(site):
    old = {role: site.launch(role, is_old=True) for role in ("serve", "model", "ingest")}
    before, new = site.settle(old["serve"]), {}
    for role, share in [("serve", 0.93), ("model", 0.96), ("ingest", 1)]:
        new[role] = site.launch(role)
        new[role].wait_for(new[role].ready, f"the new {role} process")
        site.send(share - 0.01)  # Both releases of the role are running.
        stop(old[role], is_old=True)
        site.send(share)
        after = site.settle(new["serve"])
        assert new["serve"].json("/v1/recommendations", page="/")["recommendations"]
    site.check_carried_over(before, after)
    for process in new.values():
        stop(process, is_old=False)
