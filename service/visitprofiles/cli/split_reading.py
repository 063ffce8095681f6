"""Parses long logs in several processes, since threads wait too much for the interpreter lock.

Each process reads one stretch of the files. The extra ones are started before this one has
imported numba and polars, so that all of them do that at the same time.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import IO, TYPE_CHECKING

from visitprofiles.cli import tune_process
from visitprofiles.errors import UserError
from visitprofiles.settings import LogSettings

if TYPE_CHECKING:
    from visitprofiles.logs import Parsed

Progress = Callable[[int], object]

_BYTES_EACH = 64 << 20
"""Less takes no longer to parse than a process takes to start."""
_HEAD_START_BYTES = 64 << 20
"""What this process parses while another starts, and later sends its rows."""
_MAX_PROCESSES = 4
"""Each takes some 200 MB, and a container may have far fewer cores than it can see."""


@contextmanager
def split_parser(
    paths: Sequence[Path], settings: LogSettings
) -> Iterator[Callable[[Progress], "Parsed | None"]]:
    """Start the processes, and give a function that parses the first stretch and waits for them.

    That returns None if the files are better read whole, as they are if anything is wrong.
    """
    is_split = settings.time_zone == "UTC" and all(map(_is_file, paths))
    sizes = [path.stat().st_size for path in paths] if is_split else []
    count = min(os.cpu_count() or 1, _MAX_PROCESSES, sum(sizes) // _BYTES_EACH)
    if count < 2:
        yield lambda progress: None
        return
    each = (sum(sizes) - _HEAD_START_BYTES) // count
    bounds = [sum(sizes) - later * each for later in reversed(range(count))]
    outputs: list[IO[bytes]] = []

    def parse(progress: Progress) -> "Parsed | None":
        def advance(size: int) -> None:
            progress(size * sum(sizes) // bounds[0])

        with processes, suppress(UserError, OSError, EOFError, pickle.UnpicklingError):
            if len(outputs) == count - 1:
                own = _parse_stretch(paths, sizes, 0, bounds[0], settings, advance)
                return _merged([own, *map(_received, outputs)])
        return None

    with ExitStack() as processes:
        with suppress(OSError):  # A limit on processes or pipes.
            for start, stop in pairwise(bounds):
                task = paths, sizes, start, stop, settings
                outputs.append(processes.enter_context(_started(task)))
        yield parse


def _is_file(path: Path) -> bool:
    """Another process would find something else under /dev/stdin."""
    return path.is_file() and path != Path("-") and path.absolute().parts[1] not in ("dev", "proc")


@contextmanager
def _started(task: object) -> Iterator[IO[bytes]]:
    """Give the output of a process that calls `_parse_stretch` with these arguments."""
    command = [sys.executable, "-P", "-m", __name__]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, pipesize=1 << 20) as process:
        assert process.stdin and process.stdout
        try:
            with process.stdin:
                pickle.dump(task, process.stdin)
            yield process.stdout
        finally:
            process.kill()


def _parse_stretch(
    paths: Sequence[Path],
    sizes: Sequence[int],
    start: int,
    stop: int,
    settings: LogSettings,
    progress: Progress = lambda size: None,
) -> "Parsed":
    from visitprofiles.analysis.parsing import parse_all
    from visitprofiles.logs import Parsed
    from visitprofiles.sources.stretches import read_stretch

    batches = read_stretch(paths, sizes, start, stop, settings, progress)
    first = next(batches, None)
    return parse_all(chain([first], batches), settings, threads=1) if first else Parsed()


def _send(parsed: "Parsed", output: IO[bytes]) -> None:
    """A frame takes six times as long to pickle as its arrays, with each page once."""
    from visitprofiles.sessions.table import distinct_pages

    views = parsed.views.rechunk()
    numbers = {column.name: column.to_numpy() for column in views.drop("page")}
    message = replace(parsed, views=views.clear()), numbers, distinct_pages(views["page"])
    pickle.dump(message, output, pickle.HIGHEST_PROTOCOL)
    output.flush()


def _received(output: IO[bytes]) -> "Parsed":
    from visitprofiles.logs.views import views_frame

    parsed: Parsed
    parsed, numbers, (urls, pages) = pickle.load(output)
    return replace(parsed, views=views_frame(numbers | {"page": urls.gather(pages)}))


def _merged(parts: list["Parsed"]) -> "Parsed | None":
    from visitprofiles.logs import Parsed

    longest = max(parts, key=lambda part: sum(part.outcomes.values()))
    return replace(Parsed.merged(parts), advice=longest.advice) if longest.outcomes else None


if __name__ == "__main__":
    tune_process()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with suppress(UserError, OSError, EOFError):
        _send(_parse_stretch(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    os._exit(0)
