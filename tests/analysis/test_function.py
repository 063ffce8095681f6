"""`visitprofiles.analyze`: one model behind its tables, its report and the command."""

import doctest
import json
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

import visitprofiles
from tests.support.log_lines import Hit, combined
from tests.support.views import HOUR_MS, START_MS
from visitprofiles.cli import create_app
from visitprofiles.errors import UserError
from visitprofiles.simulation import Site, simulate, write_log

GOAL, MIDDLE = "order=POST /checkout", "2025-03-01T11:00Z"


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("analysis") / "access.log"
    write_log(
        simulate(Site("deep", 4, 200), START_MS, START_MS + 2 * HOUR_MS, 6, clutter=True), path
    )
    return path


@pytest.fixture(scope="module")
def result(log):
    return visitprofiles.analyze(log, goal=GOAL, compare=MIDDLE)


@pytest.fixture
def events():
    times = [datetime(2025, 3, day, 23, 30, tzinfo=UTC) for day in range(1, 5)]
    return pl.DataFrame({"time": times, "url": ["/1", "/2", "/3", "/4"], "user": "ann"})


def invoke(*arguments):
    return CliRunner().invoke(create_app(), list(map(str, arguments)), catch_exceptions=False)


def test_a_span_with_no_view_is_not_blamed_on_dropped_lines(tmp_path):
    (log := tmp_path / "a.log").write_text(combined(Hit("/a")))
    said = CliRunner().invoke(create_app(), ["analyze", str(log), "--since", "2031-01-01"]).stderr
    assert "No page view is between" in said and "check" not in said


def test_the_manuals_notebook_runs():
    page = Path(__file__).parents[2] / "docs" / "analysis.md"
    failed, attempted = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert attempted and not failed


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys, visitprofiles; print({'numpy', 'polars', 'pydantic'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_sessions_add_up_to_the_report(result):
    report = json.loads(result.to_html().split('type="application/json">')[1].split("</script>")[0])
    model, sessions = report["model"], result.sessions
    counts = dict(sessions["profile"].drop_nulls().value_counts().rows())
    assert len(counts) >= 4
    assert counts == {it["id"]: it["sessions"] for it in model["profiles"]}
    assert counts == dict(result.profiles.select("id", "sessions").rows())
    assert sessions["pages"].list.len().sum() == model["window"]["page_views"]
    assert sessions["membership"].is_null().equals(sessions["profile"].is_null())
    assert sessions["membership"].median() > 0.5
    window = model["window"]
    for found, stated in [
        (sessions["goals"].list.contains("order"), window["goals"]["order"]["rate"]),
        (sessions["source"] == "search", window["sources"]["search"]),
        (sessions["device"] == "mobile", window["devices"]["mobile"]),
    ]:
        assert 0 < found.mean() == pytest.approx(stated, abs=0.02)
    assert report["comparison"] == result.comparison.model_dump(mode="json")
    assert (report["logs"], bool(report["lists"])) == (["access.log"], True)
    assert result._repr_html_().startswith("<iframe")


def test_the_changes_are_those_of_the_labelled_sessions(result):
    is_after = pl.col("start") >= datetime.fromisoformat(MIDDLE)
    periods = result.sessions.filter(~is_after), result.sessions.filter(is_after)
    assert [*map(len, periods)] == [
        result.comparison.before.sessions,
        result.comparison.after.sessions,
    ]
    assert set(result.changes["kind"]) == {"profile", "goal", "source", "device"}
    for row in result.changes.filter(pl.col("kind") != "goal").iter_rows(named=True):
        shares = [it[row["kind"]].eq_missing(row["id"] or row["name"]).mean() for it in periods]
        assert [row["before"], row["after"]] == pytest.approx(shares, abs=0.02)
        assert row["low"] < row["change"] < row["high"]


def test_the_command_gives_the_same_result(result, log, tmp_path):
    command = "analyze", log, "--goal", GOAL, "--compare", MIDDLE
    printed = json.loads(
        invoke(*command, "--json", "--sessions-out", tmp_path / "s.parquet").stdout
    )
    expected = json.loads(result.to_json())
    assert {key for key in expected if printed[key] != expected[key]} == {"version", "created_at"}
    assert pl.read_parquet(tmp_path / "s.parquet").equals(result.sessions)
    assert "95% interval" in invoke(*command).stdout.split("UTC, and")[1]


@pytest.mark.parametrize(
    ("options", "pages"),
    [
        ({"since": "2025-03-02", "until": date(2025, 3, 4)}, ["/2", "/3"]),
        ({"since": "2025-03-02", "until": "2025-03-04", "time_zone": "Europe/Paris"}, ["/1", "/2"]),
        ({"until": "2025-03-03T00:30+01:00"}, ["/1"]),
        ({"since": "1d"}, ["/3", "/4"]),
        ({"since": timedelta(days=2), "until": "12h"}, ["/2", "/3"]),
    ],
)
def test_a_span_takes_in_its_start_but_not_its_end(events, options, pages):
    assert visitprofiles.analyze(events, **options).sessions["pages"].explode().to_list() == pages


def test_an_empty_span_says_when_the_log_runs_and_has_empty_tables(events, result):
    with pytest.warns(UserWarning, match="The log runs from 2025-03-01 23:30 to 2025-03-04"):
        empty = visitprofiles.analyze(events, since="2025-04-01", goal=GOAL)
    assert (len(empty.sessions), len(empty.profiles), empty.recommend(["/1"])) == (0, 0, [])
    assert empty.sessions.schema == result.sessions.schema
    assert "The log runs" in empty.to_html()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goals": [GOAL]}, "no setting named goals. Try goal"),
        ({"clusters": 0}, "--clusters must be"),
        ({"algorithm": "kmeans"}, "--algorithm must be one of"),
        ({"since": "01/03/2025"}, "--since must be a time such as"),
        ({"since": 1740823200}, "--since must be a time such as"),
        ({"since": "2025-03-03", "compare": "2025-03-02"}, "--compare must be later than --since"),
        ({"compare": "2025-04-01"}, "They start from 2025-03-01 23:30"),
        ({"compare": "2025-03-03"}, "--compare needs 5 visitors before it and after it"),
        ({"goal": {"order": "/thanks"}}, "--goal must be a list"),
        ({"time_zone": "Mars", "since": "2025-03-02"}, "such as Europe/Paris"),
        ({"config": "none.toml"}, "Cannot read none.toml"),
        ({"logs": {"url": ["/a"]}}, "a path or a DataFrame, not dict"),
        ({"logs": "none*.log"}, "Cannot read none"),
        ({"logs": pl.DataFrame({"a": [1]})}, "hold the time.*'a'"),
    ],
)
def test_a_wrong_argument_is_named(events, options, message):
    with pytest.raises(UserError, match=message):
        visitprofiles.analyze(**{"logs": events} | options)


def test_ready_made_sequences_are_labelled_and_have_no_times(tmp_path):
    (path := tmp_path / "a.seq").write_text("time,url,user\n" * 9 + "c,d\n" * 9)
    sessions = visitprofiles.analyze(str(tmp_path / "*.seq"), sequences=True).sessions
    assert (sessions["start"].null_count(), sessions["profile"].n_unique()) == (18, 2)
    assert (
        invoke("analyze", path, "--sequences", "--sessions-out", tmp_path / "s.csv").exit_code == 0
    )
    assert pl.read_csv(tmp_path / "s.csv")["profile"].equals(sessions["profile"])


@pytest.mark.parametrize("ending", ["csv", "parquet", "jsonl"])
def test_sessions_out_replaces_only_its_own_kind_of_file(events, ending, tmp_path):
    source, other, own = (tmp_path / f"{name}.{ending}" for name in ("in", "other", "own"))
    for path in source, other:
        getattr(events, f"write_{ending.replace('jsonl', 'ndjson')}")(path)
    before = source.read_bytes()
    for path, message in (source, "is also an input"), (other, "is not a table of sessions"):
        with pytest.raises(UserError, match=message):
            invoke("analyze", source, "--sessions-out", path)
        assert path.read_bytes() == before
    for since in "2025-03-01", "2025-03-03":
        invoke("analyze", source, "--sessions-out", own, "--since", since)
    assert len(getattr(pl, f"read_{ending.replace('jsonl', 'ndjson')}")(own)) == 2


def test_no_cell_of_the_csv_can_become_a_formula(events, tmp_path):
    events.with_columns(url=pl.lit("/a;=1+1;@b")).write_csv(path := tmp_path / "in.csv")
    invoke("analyze", path, "--goal", "+won=/a", "--sessions-out", tmp_path / "out.csv")
    found = pl.read_csv(tmp_path / "out.csv").select("pages", "goals").row(0)
    assert found == ("/a;'=1+1;'@b", "'+won")


def test_profiles_are_not_compared_with_a_period_whose_sessions_all_began_at_a_goal(result):
    views = result.sessions.explode("pages").select("visitor", time="start", url="pages")
    late = datetime(2025, 3, 5, tzinfo=UTC)
    buyers = views.head(9).with_columns(visitor=pl.int_range(9), time=late, url=pl.lit("/thanks"))
    changes = visitprofiles.analyze([views, buyers], goal="order=/thanks", compare="1d").changes
    assert changes.select("kind", "after").rows() == [("goal", 1.0)]
