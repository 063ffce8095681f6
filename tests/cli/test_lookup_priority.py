import subprocess
import sys

import pytest

SCRIPT = """
import asyncio, os, sys
from visitprofiles.cli import lookup_priority
from visitprofiles.roles import Service
from visitprofiles.settings import Settings

lookup_priority._CHECK_SECONDS = 0.01

async def main():
    service, usual = Service(Settings()), os.nice(0)
    task = asyncio.create_task(lookup_priority.prefer_lookups(service, asyncio.Event()))
    await asyncio.sleep(0.05)
    assert (await asyncio.to_thread(os.nice, 0), sys.getswitchinterval()) == (usual, 0.001)
    service.metrics.lookups.count("pages", 0)
    while await asyncio.to_thread(os.nice, 0) != min(usual + 10, 19):
        await asyncio.sleep(0.01)
    assert os.nice(0) == usual and sys.getswitchinterval() < 0.001
    lookup_priority._QUIET_SECONDS = 0
    while sys.getswitchinterval() < 0.001:
        await asyncio.sleep(0.01)

asyncio.run(main())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives each thread a priority")
def test_other_threads_give_way_only_once_lookups_arrive():
    """It runs in a process of its own, since a priority can't be raised again."""
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, timeout=120)
