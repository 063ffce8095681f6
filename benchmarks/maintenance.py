"""`forget`, `backup` and `restore` as whole processes, on a day of a usual and of a large site."""

import argparse
import asyncio
import os
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import print_table, race, run_process
from tests.support.deployment import VISITOR_KEY
from tests.support.servers import RedisServer
from tests.support.traffic import recent_traffic
from visitprofiles.clock import now_ms
from visitprofiles.logs import LogParser
from visitprofiles.model import train
from visitprofiles.model.backup import read_backup
from visitprofiles.sessions import recent_window
from visitprofiles.settings import Settings
from visitprofiles.store import Entry, encode_chunk
from visitprofiles.store.redis import RedisStore

CHUNKS_A_DAY = 43_200
"""As many as one live ingest process writes."""
IP, AGENT = "203.0.113.9", "Mozilla/5.0 Firefox/130.0"
LINE = f'{IP} - - [01/Mar/2025:10:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "{AGENT}"'


async def fill(settings, sessions):
    """Store a window, one view of the visitor to forget, and a model. Return that."""
    views = recent_traffic(1430, sessions / 1430, pages=sessions // 20).views
    own = LogParser(settings).parse([LINE.encode()], now_ms=now_ms()).views
    store = await RedisStore.connect(settings)
    await store.verify()
    for part in [own, *views.iter_slices(len(views) // CHUNKS_A_DAY + 1)]:
        await store.append(Entry({}, {}, {}, encode_chunk(part, 0, part["time_ms"][-1])))
    model = train(recent_window(views, settings), None, settings, now_ms=now_ms())
    await store.swap_model(None, 0, model.version, model.to_bytes())
    await store.close()
    return model


def time_commands(redis, sessions, file, rounds):
    model = asyncio.run(fill(Settings(redis=redis.url, visitor_key=VISITOR_KEY), sessions))
    environment = os.environ | {"VISITPROFILES_VISITOR_KEY": VISITOR_KEY}

    def command(*words):
        program = [sys.executable, "-m", "visitprofiles", *words, "--redis", redis.url]
        return partial(run_process, *program, env=environment)

    commands = {
        "forget": command("forget", "--ip", IP, "--user-agent", AGENT),
        "backup": command("backup", file),
        "restore": command("restore", file),
    }
    timings = race(commands, rounds, warm_up=False)
    assert b": 1 of its views" in timings[0].result.stdout
    with file.open("rb") as saved:
        assert read_backup(saved, file.name).model.message.profiles == model.message.profiles
    size = f"{sessions:,} sessions; a backup of {file.stat().st_size / 2**20:.1f} MB"
    return [(size, it.name, f"{it.seconds:.2f}", f"{it.peak_mb:,.0f}") for it in timings]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--rounds", type=int, default=3)
    options, rows = parser.parse_args(), []
    for sessions in options.sessions:
        with RedisServer() as redis, TemporaryDirectory() as folder:
            rows += time_commands(redis, sessions, Path(folder, "site.backup"), options.rounds)
    print_table("Whole processes", ["Site", "Command", "median s", "peak MB"], rows)


if __name__ == "__main__":
    main()
