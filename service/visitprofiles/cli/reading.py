"""Reads the log files that a command was given."""

import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from visitprofiles.settings import LogSettings

if TYPE_CHECKING:
    from visitprofiles.logs import Parsed

LOGS_HELP = "Logs, or tables of events, plain or compressed, in any order. - is standard input."

LogFiles = Annotated[list[Path], typer.Argument(metavar="LOG...", help=LOGS_HELP)]


def read_views(paths: Sequence[Path], settings: LogSettings) -> "Parsed":
    """Return the page views of all the files. Prints progress and advice on standard error."""
    from visitprofiles.analysis.parsing import parse_all, warnings_on

    parsed = parse_all(read_with_progress(paths, settings), settings)
    for sentence in warnings_on(parsed):
        print_note(sentence)
    return parsed


def print_note(sentence: str) -> None:
    print(f"Note: {sentence}", file=sys.stderr)


def read_with_progress(
    paths: Sequence[Path],
    settings: LogSettings | None,
    explain: Callable[[Path, str], object] | None = None,
) -> Iterator[list[bytes]]:
    """Yield batches of lines, as `sources.files.read_lines` does."""
    from visitprofiles.sources.files import read_lines

    # Importing polars has reads resume after a signal, so Ctrl-C would not end the wait for a pipe.
    if sys.platform != "win32":
        signal.siginterrupt(signal.SIGINT, True)
    with _progress_bar(paths) as advance:
        yield from read_lines(paths, advance, settings, explain)


@contextmanager
def _progress_bar(paths: Sequence[Path]) -> Iterator[Callable[[int], object] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from visitprofiles.cli.terminal import progress_bars

    are_files = all(path.is_file() for path in paths)
    total = sum(path.stat().st_size for path in paths) if are_files else None
    with progress_bars() as progress:
        yield partial(progress.advance, progress.add_task("Reading", total=total))
