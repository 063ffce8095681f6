"""Parses long logs in several processes, since threads wait too much for the interpreter lock.

Each process reads one stretch of the files. The extra ones are started before this one has
imported numba and polars, so that all of them do that at the same time.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

from visitprofiles.cli import tune_process
from visitprofiles.errors import UserError
from visitprofiles.settings import LogSettings

if TYPE_CHECKING:
    from visitprofiles.logs import Parsed
    from visitprofiles.logs.advice import Adviser

Progress = Callable[[int], object]


class _Stretch(NamedTuple):
    parsed: "Parsed"
    adviser: "Adviser"


_BYTES_EACH = 100 << 20
"""Less takes no longer to parse than a process takes to start."""
_HEAD_START_BYTES = 64 << 20
"""What this process parses while another starts, and later sends its rows."""
_MAX_PROCESSES = 4
"""Each takes some 200 MB, and a container may have far fewer cores than it can see."""


@contextmanager
def split_parser(
    paths: Sequence[Path], settings: LogSettings, is_busy: bool = False
) -> Iterator[Callable[[Progress], "Parsed | None"]]:
    """Start the processes, and give a function that parses the first stretch and waits for them.

    That returns None if the files are better read whole, as they are if anything is wrong. A
    caller that `is_busy` with other imports first gets less to parse than the others.
    """
    are_files = all(path.is_file() and path != Path("-") for path in paths)
    files = [(path.resolve(), path.stat()) for path in paths] if are_files else []
    size = sum(status.st_size for _, status in files)
    count = min(os.cpu_count() or 1, _MAX_PROCESSES, size // _BYTES_EACH)
    if count < 2 or settings.time_zone != "UTC":  # Local times have to be read in order.
        yield lambda progress: None
        return
    each = (size + (_HEAD_START_BYTES if is_busy else -_HEAD_START_BYTES)) // count
    bounds = [size - later * each for later in reversed(range(count))]
    outputs: list[IO[bytes]] = []

    def parse(progress: Progress) -> "Parsed | None":
        def advance(read: int) -> None:
            progress(read * size // bounds[0])

        with processes, suppress(UserError, OSError, EOFError, pickle.UnpicklingError):
            if len(outputs) == count - 1:
                own = _parse_stretch(files, 0, bounds[0], settings, advance)
                return _merged([own, *map(_received, outputs)])
        return None

    with ExitStack() as processes:
        with suppress(OSError):  # A limit on processes or pipes.
            for start, stop in pairwise(bounds):
                outputs.append(processes.enter_context(_started(files, start, stop, settings)))
        yield parse


@contextmanager
def _started(*arguments: object) -> Iterator[IO[bytes]]:
    """Give the output of a process that calls `_parse_stretch` with these arguments."""
    command = [sys.executable, "-P", "-m", __name__]
    pipe = subprocess.PIPE
    # In a group of its own it gets no Ctrl-C, and so prints no traceback. It is killed here.
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, pipesize=1 << 20, process_group=0)
    with process:
        assert process.stdin and process.stdout
        try:
            with process.stdin:
                pickle.dump(arguments, process.stdin)
            yield process.stdout
        finally:
            process.kill()


def _parse_stretch(
    files: Sequence[tuple[Path, os.stat_result]],
    start: int,
    stop: int,
    settings: LogSettings,
    progress: Progress = lambda size: None,
) -> _Stretch:
    from visitprofiles.analysis.parsing import classify_all
    from visitprofiles.logs import LogParser, Parsed
    from visitprofiles.sources.stretches import read_stretch

    parser, batches = LogParser(settings), read_stretch(files, start, stop, settings, progress)
    if not (first := next(batches, None)):
        return _Stretch(Parsed(), parser.adviser)
    classified = classify_all(parser, chain([first], batches), settings, threads=1)
    return _Stretch(Parsed.merged([each.parsed for each in classified]), parser.adviser)


def _send(stretch: _Stretch, output: IO[bytes]) -> None:
    """A frame takes six times as long to pickle as its arrays, with each page once."""
    from visitprofiles.sessions.table import distinct_pages

    views = stretch.parsed.views.rechunk()
    numbers = {column.name: column.to_numpy() for column in views.drop("page")}
    parsed = replace(stretch.parsed, views=views.clear())
    message = parsed, stretch.adviser, numbers, distinct_pages(views["page"])
    pickle.dump(message, output, pickle.HIGHEST_PROTOCOL)
    output.flush()


def _received(output: IO[bytes]) -> _Stretch:
    from visitprofiles.logs.views import views_frame

    parsed, adviser, numbers, (urls, pages) = pickle.load(output)
    views = views_frame(numbers | {"page": urls.gather(pages)})
    return _Stretch(replace(parsed, views=views), adviser)


def _merged(stretches: list[_Stretch]) -> "Parsed | None":
    from visitprofiles.logs import Parsed

    parsed, adviser = Parsed.merged([each.parsed for each in stretches]), stretches[0].adviser
    for later in stretches[1:]:
        adviser.add(later.adviser)
    return replace(parsed, advice=adviser.advice()) if parsed.outcomes else None


if __name__ == "__main__":
    tune_process()
    with suppress(UserError, OSError, EOFError):
        _send(_parse_stretch(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    os._exit(0)
