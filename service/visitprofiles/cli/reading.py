"""Reads the log files that a command was given."""

import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from visitprofiles.cli.split_reading import split_parser
from visitprofiles.settings import LogSettings

if TYPE_CHECKING:
    from visitprofiles.logs import Parsed

LOGS_HELP = "Logs, or tables of events, plain or compressed, in any order. - is standard input."

LogFiles = Annotated[list[Path], typer.Argument(metavar="LOG...", help=LOGS_HELP)]


def read_views(paths: Sequence[Path], settings: LogSettings) -> "Parsed":
    """Return the page views of all the files. Prints progress and advice on standard error."""
    with log_parser(paths, settings, is_busy=False) as parse:
        return with_notes(parse())


@contextmanager
def log_parser(
    paths: Sequence[Path], settings: LogSettings, is_busy: bool = True
) -> Iterator[Callable[[], "Parsed"]]:
    """Give a function that parses the files. Enter it before slow imports, to begin meanwhile."""
    with split_parser(paths, settings, is_busy) as parse_split:

        def parse() -> "Parsed":
            from visitprofiles.analysis.parsing import parse_all

            with _progress_bar(paths) as advance:
                parsed = parse_split(advance)
            return parsed or parse_all(read_with_progress(paths, settings), settings)

        yield parse


def with_notes(parsed: "Parsed") -> "Parsed":
    """Print what is wrong with the input."""
    from visitprofiles.analysis.parsing import warnings_on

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
def _progress_bar(paths: Sequence[Path]) -> Iterator[Callable[[int], object]]:
    if not sys.stderr.isatty():
        yield lambda count: None
        return
    from visitprofiles.cli.terminal import progress_bars

    are_files = all(path.is_file() for path in paths)
    total = sum(path.stat().st_size for path in paths) if are_files else None
    with progress_bars() as progress:
        yield partial(progress.advance, progress.add_task("Reading", total=total))
