"""Compiles kernels ahead of their use. Run as a module, it puts them all into the package.

numba compiles a kernel when it is first called, so each function here does a little real work.
"""

import atexit
import os
import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial

_START_MS = 1_700_000_000_000
_END_MS = _START_MS + 600_000
_JSON_LINE = (
    b'{"message": "{\\"time\\": 1700000000, \\"url\\": \\"/\\", \\"ip\\": \\"192.0.2.1\\"}"}'
)
_FORWARDED_BEACON = (
    b'10.0.0.1 - - [14/Nov/2023:22:15:00 +0000] "POST /public/recommendations?vp=view&of=/ '
    b'HTTP/1.1" 204 0 "-" "Mozilla/5.0 Firefox/130.0" "192.0.2.1"'
)


def compile_meanwhile(later_work: Callable[[], None]) -> None:
    """If this process has kernels to compile, let another compile those that it will need later."""
    from visitprofiles import kernels

    if (os.cpu_count() or 1) > 1:
        kernels.after_caching.append(partial(_start_once, later_work.__name__))


@cache
def _start_once(name: str) -> None:
    command = [sys.executable, "-P", "-c", f"from {__name__} import {name}; {name}()"]
    quiet = subprocess.DEVNULL
    atexit.register(subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet).kill)


def parse_a_line() -> None:
    from visitprofiles.logs import LogParser
    from visitprofiles.settings import Settings

    LogParser(Settings()).parse([_FORWARDED_BEACON], now_ms=_END_MS)


def train_twice() -> None:
    from visitprofiles.model import Model, train
    from visitprofiles.sessions import recent_window
    from visitprofiles.settings import Settings
    from visitprofiles.simulation import Site, simulate

    settings, model = Settings(), None
    for layout in ("flat", "deep"):
        window = recent_window(simulate(Site(layout), _START_MS, _END_MS, 100).views, settings)
        model = Model.from_bytes(train(window, model, settings, now_ms=_END_MS).to_bytes())


def use_every_kernel() -> None:
    from visitprofiles.evaluation import evaluate
    from visitprofiles.logs import LogParser
    from visitprofiles.logs.views import distinct_rows
    from visitprofiles.profiles import fit_profiles
    from visitprofiles.sessions import whole_window
    from visitprofiles.settings import Settings
    from visitprofiles.simulation import Site, simulate
    from visitprofiles.sources.kafka.records import RecordBuffer

    settings = Settings()
    traffic = simulate(Site(), _START_MS, _END_MS, 100, clutter=True)
    lines = [line.encode() for line in traffic.lines["line"]]
    lines += [_FORWARDED_BEACON, b"[" + _JSON_LINE + b"]"]
    RecordBuffer().add([], 0)
    views = LogParser(settings).parse(lines, now_ms=_END_MS).views
    distinct_rows(views)
    fit_profiles(whole_window(views, settings), None, settings, now_ms=_END_MS, algorithm="mixture")
    evaluate(views, settings, as_deployed=False)
    train_twice()


if __name__ == "__main__":
    from visitprofiles.kernels import compile_for_shipping

    compile_for_shipping()
    use_every_kernel()
