import json

import pytest

from tests.support.views import HOUR_MS, START_MS
from visitprofiles.profiles import ModelMessage
from visitprofiles.simulation import Site, simulate, write_log


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("analyze") / "access.log"
    write_log(simulate(Site("deep", 4, 200), START_MS, START_MS + HOUR_MS, 15), path)
    return path


def test_the_table_names_the_profiles_and_the_report_is_written(cli, log, tmp_path):
    result = cli("analyze", log, "--html", tmp_path / "report.html")
    assert result.returncode == 0, result.stderr
    assert "/hiking/*" in result.stdout
    assert "Valid." in result.stdout
    assert "/hiking/*" in (tmp_path / "report.html").read_text("utf-8")


def test_ready_made_sessions_give_the_same_profiles_as_their_log(cli, log):
    from_log = json.loads(cli("analyze", log, "--json").stdout)
    sessions = cli("sessions", log).stdout
    ready_made = json.loads(cli("analyze", "-", "--sequences", "--json", input=sessions).stdout)
    assert ready_made["window"]["page_views"] == from_log["window"]["page_views"]
    labels = [[each["label"] for each in model["profiles"][:4]] for model in (from_log, ready_made)]
    assert labels[0] == labels[1]


def test_another_algorithm_gives_the_same_kind_of_message(cli, log):
    result = cli("analyze", log, "--json", "--algorithm", "mixture")
    assert ModelMessage.model_validate_json(result.stdout).algorithm == "mixture"


def test_nasa_has_recognisable_profiles(cli, data):
    result = cli("analyze", data / "logs" / "nasa-1995.log.gz", "--json")
    message = ModelMessage.model_validate_json(result.stdout)
    assert 10 <= len(message.profiles) <= 25
    assert message.profiles[0].share <= 0.3
    assert message.unassigned_share <= 0.2
    assert message.validity.valid
    assert any("winvn" in profile.label for profile in message.profiles)
