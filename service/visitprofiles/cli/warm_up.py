"""Fills the cache of compiled kernels. The image's build runs all of it, as a module.

numba compiles a kernel when it is first called, so each part does once what the service does.
"""

import atexit
import os
import subprocess
import sys
from functools import cache

_START_MS = 1_700_000_000_000
_END_MS = _START_MS + 600_000
_JSON_LINE = (
    b'{"message": "{\\"time\\": 1700000000, \\"url\\": \\"/\\", \\"ip\\": \\"192.0.2.1\\"}"}'
)
_LINES = [
    b'192.0.2.1 - - [14/Nov/2023:22:00:00 +0000] "%s HTTP/1.1" 200 0 "http://a.example/" "-"' % it
    for it in (b"GET /a", b"POST /public/recommendations?vp=view&of=/a")
]


def compile_training_meanwhile() -> None:
    """If this process has the parser to compile, let another compile what comes after it."""
    from visitprofiles import kernels

    if (os.cpu_count() or 1) > 1:
        kernels.after_caching.append(_start_training)


@cache
def _start_training() -> None:
    command = [sys.executable, "-P", "-c", f"import {__name__} as it; it.train_twice()"]
    quiet = subprocess.DEVNULL
    atexit.register(subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet).kill)


def train_twice() -> None:
    from visitprofiles.model import Model, train
    from visitprofiles.sessions import recent_window
    from visitprofiles.settings import Settings
    from visitprofiles.simulation import Site, simulate

    settings, model = Settings(), None
    for layout in ("flat", "deep"):
        window = recent_window(simulate(Site(layout), _START_MS, _END_MS, 100).views, settings)
        model = Model.from_bytes(train(window, model, settings, now_ms=_END_MS).to_bytes())


def ingest_once() -> None:
    from visitprofiles.logs import LogParser
    from visitprofiles.sessions import whole_window
    from visitprofiles.settings import Settings
    from visitprofiles.sources.kafka.records import RecordBuffer

    settings = Settings()
    parsed = LogParser(settings).parse([*_LINES, b"[" + _JSON_LINE + b"]"], now_ms=_END_MS)
    whole_window(parsed.views, settings)
    RecordBuffer().add([], 0)


if __name__ == "__main__":
    ingest_once()
    train_twice()
