import json
import re
import shutil
import subprocess
import tomllib
from importlib.metadata import requires
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.needs import need
from visitprofiles.logs import OUTCOMES
from visitprofiles.settings import Settings

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
RULES = (DEPLOY / "prometheus/alerts.yml").read_text()
ALERTS = [rule["alert"] for group in yaml.safe_load(RULES)["groups"] for rule in group["rules"]]


def run(*command, **options):
    need(shutil.which(command[0]), f"{command[0]} is not on PATH")
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


@pytest.mark.parametrize("words", ["check config prometheus.yml", "test rules alerts.test.yml"])
def test_promtool_passes(words):
    result = run("promtool", *words.split(), cwd=DEPLOY / "prometheus")
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_alert_fires_in_a_test_and_has_a_runbook_entry():
    tests = yaml.safe_load((DEPLOY / "prometheus/alerts.test.yml").read_text())["tests"]
    checks = [check for test in tests for check in test["alert_rule_test"]]
    assert {check["alertname"] for check in checks if "exp_alerts" in check} == set(ALERTS)
    runbook = (ROOT / "docs/runbook.md").read_text("utf-8")
    assert re.findall(r"^### (\w+)$", runbook, re.MULTILINE) == ALERTS


def test_the_runbook_lists_the_alerts_that_page():
    rules = [rule for group in yaml.safe_load(RULES)["groups"] for rule in group["rules"]]
    paging = {it["alert"] for it in rules if it["labels"]["severity"] != "warning"}
    runbook = (ROOT / "docs/runbook.md").read_text("utf-8")
    listed = re.findall(r"\| What (?:visitors|loses)[^|]*\| (.*) \|", runbook)
    assert {f"Visitprofiles{name}" for name in ", ".join(listed).split(", ")} == paging


def test_alerts_name_real_outcomes():
    named = "|".join(re.findall(r'outcome=~?"(.*?)"', RULES)).split("|")
    assert set(named) <= OUTCOMES.keys()


def test_the_runbook_names_real_settings():
    runbook = (ROOT / "docs/runbook.md").read_text("utf-8")
    named = {name.replace("-", "_") for name in re.findall(r"`--([a-z-]+)`", runbook)}
    assert named
    assert named <= Settings.model_fields.keys()


@pytest.mark.parametrize("file", sorted(DEPLOY.glob("shippers/*")), ids=lambda file: file.name)
def test_shippers_fill_the_default_topic_at_the_port_of_the_stack(file):
    text = json.dumps(yaml.safe_load(file.read_text())) if ".y" in file.name else file.read_text()
    assert f'"{Settings().topic}"' in text
    assert '"localhost:9092"' in text


def test_the_image_pins_every_dependency_within_the_bounds_of_the_project():
    lines = (DEPLOY / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for direct in map(Requirement, project["dependencies"]):
        if direct.marker and not direct.marker.evaluate({"sys_platform": "linux"}):
            continue
        assert pins[direct.name] in direct.specifier, direct
        if direct.name in ("aiokafka", "numba", "uvicorn"):
            assert "<" in {bound.operator for bound in direct.specifier}, direct
        for indirect in map(Requirement, requires(direct.name) or ()):
            assert indirect.marker or canonicalize_name(indirect.name) in pins, indirect


def test_the_image_uses_the_pins_and_is_sent_what_it_copies():
    dockerfile = (ROOT / "Dockerfile").read_text()
    assert "--constraint constraints.txt" in dockerfile
    sent = (ROOT / ".dockerignore").read_text().split()
    for copied in re.findall(r"^COPY (?!--)(.+) \S+$", dockerfile, re.MULTILINE):
        assert all(f"!{path}" in sent for path in copied.split())


def test_the_stack_needs_secrets_of_its_own_and_opens_only_loopback(tmp_path):
    folder = shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns(".env"))
    has_plugin = shutil.which("docker") and run("docker", "compose", "version").returncode == 0
    compose = ["docker", "compose"] if has_plugin else ["docker-compose"]
    config = [*compose, "--profile", "demo", "config", "--format", "json"]
    assert "run write-secrets.sh" in run(*config, cwd=folder).stderr

    run(folder / "write-secrets.sh")
    secrets = (folder / ".env").read_text()
    run(folder / "write-secrets.sh")
    assert (folder / ".env").read_text() == secrets
    assert (folder / ".env").stat().st_mode & 0o077 == 0
    assert len(set(re.findall(r"=([0-9a-f]{48})\n", secrets))) == 4

    services = json.loads(run(*config, cwd=folder).stdout)["services"].values()
    ports = [port for service in services for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    mounts = [mount for service in services for mount in service.get("volumes", [])]
    assert all(Path(mount["source"]).exists() for mount in mounts if mount["type"] == "bind")
