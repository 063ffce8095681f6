"""Records all that the service stores: `python -m tests.store.released.record VERSION`.

Run it once for each release that changes a stored format. Never change or remove a recording.
"""

import gzip
import json
import subprocess
import sys
import time
from base64 import b64encode
from pathlib import Path

from tests.support import topics
from tests.support.deployment import ServiceProcess
from tests.support.kafka_servers import KafkaBroker
from tests.support.servers import RedisServer
from visitprofiles.simulation import Site, simulate

SETTINGS = {"goal": "order=POST /checkout", "holdout": 0.3, "sessions_topic": "sessions"}
"""These make the service store all that it can."""
_PAST_MS, _AHEAD_MS = 3 * 3_600_000, 240_000


def _lines(site, start_ms, end_ms, sessions_per_minute, seed):
    traffic = simulate(site, start_ms, end_ms, sessions_per_minute, clutter=True, seed=seed)
    lines = traffic.lines_with(lambda *_: site.urls[:20])["line"]
    people = traffic.truth.filter(kind="person").select(ip="address", user_agent="user_agent")
    return [line.encode() for line in lines], people.rows(named=True)


def _run(service, *words):
    command = [sys.executable, "-m", "visitprofiles", *map(str, words)]
    subprocess.run(command, env=service.environment, check=True)


def _settled(service, lines):
    service.wait_for_lines(lines)
    now_ms = time.time_ns() // 10**6
    service.model(lambda each: each["warm_started"] and each["version"] > now_ms + 2000)


def record():
    """The experiment counts only what follows its start, so the later lines are dated ahead."""
    site, start_ms = Site("flat", profiles=3, pages=60), time.time_ns() // 10**9 * 1000
    earlier, _ = _lines(site, start_ms - _PAST_MS, start_ms, 2, seed=0)
    later, people = _lines(site, start_ms, end_ms := start_ms + _AHEAD_MS, 60, seed=1)
    erased = {"ip": "203.0.113.9", "user_agent": "Mozilla/5.0 Firefox/130.0"}
    logged = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(start_ms // 1000 - 60))
    erased_line = '{ip} - - [{}] "GET / HTTP/1.1" 200 5 "-" "{user_agent}"'.format(logged, **erased)
    earlier.append(erased_line.encode())
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()]
    with KafkaBroker() as kafka, RedisServer() as redis:
        stores = ["--kafka", kafka.address, "--redis", redis.url]
        topics.send(kafka.address, "access-logs", earlier)
        with ServiceProcess("run", *stores, *flags, "--recluster-every", 1) as service:
            _settled(service, len(earlier))
            person = ["--ip", erased["ip"], "--user-agent", erased["user_agent"]]
            _run(service, "forget", "--redis", redis.url, *person)
            topics.send(kafka.address, "access-logs", later)
            _settled(service, lines := len(earlier) + len(later))
            service.terminate()
        _run(service, "backup", backup := redis.folder / "site.backup", "--redis", redis.url)
        with ServiceProcess("run", *stores, "--role", "serve") as server:
            message = server.model()
            answers = ((each, server.lookup(**each)) for each in people)
            visitor, answer = next(
                it for it in answers if it[1]["visitor_found"] and it[1]["profiles"]
            )
            records = {name: server.json(f"/v1/{name}") for name in ("history", "experiment")}
        client = redis.client()
        keys = {key.decode(): b64encode(client.dump(key)).decode() for key in client.scan_iter()}
        files = {"keys": keys, "backup": b64encode(backup.read_bytes()).decode()}
    facts = {"end_ms": end_ms, "lines": lines, "visitor": visitor, "answer": answer}
    return facts | records | files | {"message": message, "erased_line": erased_line}


if __name__ == "__main__":
    recording = record()
    with gzip.open(Path(__file__).with_name(f"{sys.argv[1]}.json.gz"), "xt") as file:
        json.dump(recording, file)
