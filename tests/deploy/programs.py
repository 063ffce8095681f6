"""The programs of a deployment as local processes, set up by the files in deploy/."""

import json
import os
import re
import shutil
from pathlib import Path

import httpx
import yaml

from tests.support.deployment import ServiceProcess
from tests.support.needs import need
from tests.support.servers import Server, free_port

DEPLOY = Path(__file__).parents[2] / "deploy"
SECRET = "a-secret-for-tests-only"


def program(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    need(found, f"{name} is not installed")
    return found


def compose_service(name):
    text = re.sub(r"\$\{.*?\}", SECRET, (DEPLOY / "compose.yaml").read_text())
    return yaml.safe_load(text)["services"][name]


class Role(ServiceProcess):
    """A service of compose.yaml. `flags` outrank its variables."""

    def __init__(self, name, *flags):
        service = compose_service(name)
        self.metrics_port = free_port()
        super().__init__(*service["command"], "--metrics-port", self.metrics_port, *flags)
        self.environment = os.environ | service["environment"]


class Nginx(Server):
    """Answers every request, and logs it in the default format."""

    def command(self):
        folders = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (self.folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; events {} http {"
            + "".join(f"{name}_temp_path .;" for name in folders)
            + f"access_log access.log; server {{ listen 127.0.0.1:{self.port}; return 200; }} }}"
        )
        return [program("nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]


class Rsyslog(Server):
    def __init__(self, log, kafka, topic):
        super().__init__()
        self.places = {
            "/var/log/nginx/access.log": log,
            "/var/spool/rsyslog": self.folder,
            "localhost:9092": kafka,
            "access-logs": topic,
        }

    def command(self):
        text = (DEPLOY / "shippers/rsyslog.conf").read_text()
        for usual, here in self.places.items():
            text = text.replace(usual, str(here))
        file = self.folder / "rsyslog.conf"
        file.write_text(f'global(workDirectory="{self.folder}" abortOnUncleanConfig="on")\n{text}')
        return [program("rsyslogd"), "-n", "-f", file, "-i", self.folder / "pid"]

    def ready(self):
        return (self.folder / "pid").exists()


class Prometheus(Server):
    """Scrapes `ports` often, in place of the names that only the stack's network has."""

    def __init__(self, ports):
        super().__init__()
        self.targets = [f"127.0.0.1:{port}" for port in ports]

    def command(self):
        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
        config["global"] = dict.fromkeys(config["global"], "1s")
        (job,) = config["scrape_configs"]
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": self.targets}]
        (self.folder / "prometheus.yml").write_text(json.dumps(config))
        shutil.copy(DEPLOY / "prometheus/alerts.yml", self.folder)
        return [
            *(program("prometheus"), f"--web.listen-address=127.0.0.1:{self.port}"),
            *("--config.file=prometheus.yml", "--storage.tsdb.path=data"),
        ]

    def ready(self):
        return "Server is ready" in self.output()

    def query(self, expression):
        url = f"http://127.0.0.1:{self.port}/api/v1/query"
        answer = httpx.get(url, params={"query": expression}, trust_env=False, timeout=30)
        return answer.raise_for_status().json()["data"]["result"]
