"""Puts lookups before the threads that ingest and recluster, once there are any.

The event loop takes the interpreter lock a dozen times in one lookup, and needs a core each time.
"""

import asyncio
import math
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from visitprofiles.roles import Service

_USUAL_SWITCH_SECONDS, _QUICK_SWITCH_SECONDS = 0.001, 0.0001
"""How long a thread waits before it asks for the lock. Busy threads lose time to each switch."""
_NICENESS = 10
"""Beside a busy process, a thread still gets a tenth of a core, so the lock is soon given up."""
_CHECK_SECONDS, _QUIET_SECONDS = 0.25, 60
_THREADS = Path("/proc/self/task")
"""Only on Linux has each thread a priority of its own."""


async def prefer_lookups(service: Service, stop: asyncio.Event) -> None:
    answered, last_answer = 0, -math.inf
    while not stop.is_set():
        if answered != (answered := service.metrics.lookups.total):
            last_answer = time.monotonic()
        is_wanted = time.monotonic() - last_answer < _QUIET_SECONDS
        sys.setswitchinterval(_QUICK_SWITCH_SECONDS if is_wanted else _USUAL_SWITCH_SECONDS)
        if is_wanted:
            await asyncio.to_thread(_lower_other_threads, threading.get_native_id())
        await asyncio.sleep(_CHECK_SECONDS)


def _lower_other_threads(kept: int) -> None:
    """Those of libraries too. It lasts, since only a privileged process may raise a priority."""
    with suppress(OSError):
        niceness = os.getpriority(os.PRIO_PROCESS, kept) + _NICENESS
        for thread in {int(it.name) for it in _THREADS.iterdir()} - {kept}:
            os.setpriority(os.PRIO_PROCESS, thread, niceness)
