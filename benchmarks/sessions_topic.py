"""What the sessions topic costs a modeller whose window holds a day of a usual or a large site."""

import argparse
import asyncio
import gc
import sys
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import print_table
from tests.support.kafka_servers import KafkaBroker
from visitprofiles.cli import tune_process
from visitprofiles.model import train
from visitprofiles.roles import Service
from visitprofiles.roles.stream.outbox import Outbox
from visitprofiles.sessions import recent_window
from visitprofiles.settings import Settings
from visitprofiles.simulation import Site, simulate
from visitprofiles.sources.kafka import SessionsTopic

START_MS, DAY_MS = 1_740_823_200_000, 86_400_000


def new_peak_mb():
    """Have Linux start the peak memory afresh, and return it."""
    Path("/proc/self/clear_refs").write_text("5")
    return peak_mb()


def peak_mb():
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


async def measured(work):
    """Return CPU seconds, seconds, the event loop's longest stall and the memory added."""
    held_mb = new_peak_mb()
    task, stall = asyncio.ensure_future(work), 0.0
    cpu, started = time.process_time(), time.perf_counter()
    while not task.done():
        due = time.perf_counter() + 0.005
        await asyncio.sleep(0.005)
        stall = max(stall, time.perf_counter() - due)
    task.result()
    seconds = time.process_time() - cpu, time.perf_counter() - started
    return [
        *(f"{it:.2f}" for it in seconds),
        f"{stall * 1000:.0f}",
        round(peak_mb() - held_mb),
    ]


async def main(sessions, kafka):
    settings = Settings(
        kafka=kafka,
        sessions_topic=f"sessions-{sessions}",
        audience=("hikers=/hiking/",),
        goal=("tent=/camping/",),
    )
    views = simulate(Site(), START_MS, START_MS + DAY_MS, sessions / 1440, daily_swing=0).views
    window = recent_window(views, settings)
    sample = replace(window, sessions=window.sessions.take(window.sessions.visitors < 2**60))
    model = train(sample, None, settings, now_ms=START_MS)
    service, topic, rows = Service(settings), SessionsTopic(settings), []
    await topic.check()
    tune_process()
    gc.freeze()  # As `run` does.
    sys.setswitchinterval(0.001)
    await Outbox(service, topic).add(model, [], sample, START_MS + DAY_MS)  # Loads the kernels.
    outbox, queued = Outbox(service, topic), 0
    for title, present_ms in [("A whole day", 0), ("The next 30 s", 30_000)]:
        add = outbox.add(model, [], window, START_MS + DAY_MS + present_ms)
        figures = await measured(add)
        count = service.metrics.unsent_sessions.collect()[0].samples[0].value
        queued += count
        rows.append([f"{title}: queueing", f"{count:,.0f}", *figures])
        rows.append([f"{title}: sending", f"{count:,.0f}", *await measured(outbox.send())])
    header = ["Step", "Sessions", "CPU s", "Seconds", "Longest stall, ms", "Further MB"]
    print_table(f"A window of {len(window.sessions):,} sessions", header, rows)
    assert service.metrics.sent_sessions.collect()[0].samples[0].value == queued


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, nargs="+", default=[100_000, 1_000_000])
    with KafkaBroker() as broker:
        for size in parser.parse_args().sessions:
            asyncio.run(main(size, broker.address))
