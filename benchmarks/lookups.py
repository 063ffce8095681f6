"""Lookups by visitor under wrk, over real Kafka and Redis.

First beside the same server answering with its Redis read and nothing else. Then the longest waits
while the same process ingests a log sent at full speed, and reclusters without a pause. The sender
and the broker share its cores, so the waits are also measured in a process that only serves beside
all that: it shows what is the machine's doing.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

import httpx
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.harness import print_table
from tests.support.kafka_servers import KafkaBroker
from tests.support.servers import RedisServer, Server, wait_for
from visitprofiles.logs import Visitors
from visitprofiles.settings import Settings
from visitprofiles.simulation import Site, simulate, write_log

KEY = "a key for the benchmark alone"
MINUTES = 15
LINES = "visitprofiles_lines_total"
FOUND = '"visitor_found":true'
CONNECTIONS = 32
LIGHT_LOAD = 4, 10
"""Connections, and the milliseconds that each waits between requests."""


class Service(Server):
    def __init__(self, *options):
        super().__init__()
        self.options, self.url = options, f"http://127.0.0.1:{self.port}"

    def command(self):
        program = [sys.executable, Path(__file__).with_name("lookup_server.py"), "run"]
        return [*program, "--port", self.port, "--visitor-key", KEY, *self.options]

    def get(self, path):
        return httpx.get(self.url + path, timeout=60, trust_env=False)

    def metric(self, name):
        families = text_string_to_metric_families(self.get("/metrics").text)
        return sum(s.value for family in families for s in family.samples if s.name == name)

    def modelled_sessions(self):
        time.sleep(1)
        return self.get("/v1/profiles").json().get("window", {}).get("sessions", 0)

    def peak_mb(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def load(self, paths, seconds, connections=CONNECTIONS, pause_ms=0, expected=FOUND):
        """Run wrk, and return its figures with the server's CPU time for each request.

        Every answer must be a success that holds the text `expected`.
        """
        cpu = self.metric("process_cpu_seconds_total")
        script = Path(__file__).with_suffix(".lua")
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", "--timeout=30", "-s", script]
        command += [self.url, paths, str(pause_ms), expected]
        run = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
        assert not run["wrong"], run
        cpu = self.metric("process_cpu_seconds_total") - cpu
        return run | {
            "rate": run["requests"] / run["seconds"],
            "cpu_us": cpu / run["requests"] * 1e6,
        }


def simulated(sessions, pages, seed):
    site, now_ms = Site(profiles=12, pages=pages), time.time_ns() // 10**6
    return simulate(site, now_ms - MINUTES * 60_000, now_ms, sessions / MINUTES, seed=seed)


def write_inputs(folder, sessions, pages):
    """Write a log of the last minutes, and the requests for its visitors."""
    write_log(first := simulated(sessions, pages, 0), folder / "first.log")
    people = first.truth.select("address", "user_agent").unique(maintain_order=True)
    people, visitors = (
        people.sample(fraction=1, shuffle=True, seed=0).rows(),
        Visitors(Settings(visitor_key=KEY)),
    )
    ours = (
        "/v1/recommendations?" + urlencode({"ip": ip, "user_agent": agent}) for ip, agent in people
    )
    hashes = [visitors.identify(address=ip, user_agent=agent) for ip, agent in people]
    (folder / "ours").write_text("\n".join(ours))
    for route in "bare", "shared":
        (folder / route).write_text("\n".join(f"/{route}?{visitor}" for visitor in hashes))
    return len(first.truth), len(people)


def feed(log, kafka):
    command = [sys.executable, "-m", "visitprofiles", "feed", log, "--kafka", kafka.address]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def beside_one_read(server, folder, seconds, rounds):
    """Print the rates, and return that of lookups."""
    answer = server.get((folder / "ours").read_text().partition("\n")[0]).json()
    assert answer["source"] == "session" and len(answer["recommendations"]) == 10, answer
    names = {
        "ours": "a lookup of 10 pages",
        "shared": "its batched Redis read alone",
        "bare": "one Redis command each",
    }
    runs = {name: [] for name in names}
    for _ in range(rounds):
        for name in names:
            runs[name].append(server.load(folder / name, seconds))
    rates = {name: median(run["rate"] for run in runs[name]) for name in names}
    rows = [
        [
            title,
            f"{rates[name]:,.0f}",
            f"{rates['ours'] / rates[name]:.0%}",
            f"{median(run['cpu_us'] for run in runs[name]):.0f}",
        ]
        for name, title in names.items()
    ]
    header = ["", "median requests/s", "lookups' rate against it", "server CPU µs each"]
    print_table(f"{CONNECTIONS} connections. Peak memory {server.peak_mb():,.0f} MB", header, rows)
    return rates["ours"]


def while_working(server, worker, paths, seconds):
    """Put `server` under light load, and count what `worker` does meanwhile."""
    counters = LINES, "visitprofiles_reclustering_duration_seconds_count"
    before = list(map(worker.metric, counters))
    run = server.load(paths, seconds, *LIGHT_LOAD)
    lines, models = (worker.metric(name) - was for name, was in zip(counters, before, strict=True))
    return run | {"lines": lines, "models": models}


def while_busy(server, worker, folder, kafka, seconds):
    stored = worker.metric(LINES)
    with feed(folder / "second.log", kafka):
        wait_for(lambda: worker.metric(LINES) > stored, "lines")
        return while_working(server, worker, folder / "ours", seconds)


def print_waits(runs):
    """Each figure is the median of the rounds."""

    def middle(title, name):
        return median(run.get(name, 0) for run in runs[title])

    rows = [
        [
            title,
            *(f"{middle(title, name):,.0f}" for name in ("rate", "lines", "models")),
            *(f"{middle(title, name):.1f}" for name in ("p50_ms", "p99_ms", "max_ms")),
            f"{middle(title, 'p99_ms') / middle('idle', 'p99_ms'):.1f}x",
        ]
        for title in runs
    ]
    header = ["", "requests/s", "lines", "models", "p50 ms", "p99 ms", "longest ms", "p99 / idle"]
    print_table("Waits", header, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--scale", type=float, default=1, help="of 110,000 sessions and 20,000 pages"
    )
    parser.add_argument("--seconds", type=int, default=2, help="of each run at the top rate")
    parser.add_argument("--busy-seconds", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    scale, seconds, rounds = options.scale, options.seconds, range(options.rounds)
    with tempfile.TemporaryDirectory() as name, KafkaBroker() as kafka, RedisServer() as redis:
        folder = Path(name)
        paths, serve_only = folder / "ours", ("--redis", redis.url, "--role", "serve")
        sessions, people = write_inputs(folder, 110_000 * scale, round(20_000 * scale))
        write_log(simulated(110_000 * scale, round(20_000 * scale), 1), folder / "second.log")
        print(f"{people:,} visitors have an open session.")
        assert feed(folder / "first.log", kafka).wait() == 0
        whole = "--kafka", kafka.address, "--redis", redis.url, "--recluster-every", 0.1
        whole += "--failover-seconds", 3
        with Service(*whole) as server:
            wait_for(lambda: server.modelled_sessions() >= 0.99 * sessions, "the whole log", 600)
        with Service(*serve_only) as server:
            server.load(paths, seconds)
            rate = beside_one_read(server, folder, seconds, options.rounds)
            pause_ms = round(2000 * CONNECTIONS / rate) - 1
            runs = {
                "idle": [server.load(paths, 2 * seconds, *LIGHT_LOAD) for _ in rounds],
                "half the top rate": [server.load(paths, seconds, CONNECTIONS, pause_ms)],
            }
        with Service(*whole) as worker:
            wait_for(lambda: worker.metric("visitprofiles_published_models_total"), "a model", 600)
            worker.load(paths, 1, *LIGHT_LOAD)
            runs["reclustering"] = [
                while_working(worker, worker, paths, 2 * seconds) for _ in rounds
            ]
            busy = folder, kafka, options.busy_seconds
            runs["ingesting and reclustering"] = [while_busy(worker, worker, *busy) for _ in rounds]
            with Service(*serve_only) as server:
                server.load(paths, 1, *LIGHT_LOAD)
                runs["beside a process that does both"] = [while_busy(server, worker, *busy)]
    print_waits(runs)


if __name__ == "__main__":
    main()
