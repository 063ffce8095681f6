"""The command line. Commands import their work when run, so that `--help` is quick."""

import errno
import gc
import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated

import typer

from visitprofiles.errors import UserError

__all__ = ["create_app", "main"]

COMMANDS = (
    "demo",
    "run",
    "check",
    "analyze",
    "sessions",
    "recommend",
    "evaluate",
    "feed",
    "forget",
    "backup",
    "restore",
    "simulate",
    "documents",
)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        print(f"visitprofiles {version('visitprofiles')}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, help="Show the version and exit.")


def _own_options(version: Annotated[bool, _VERSION] = False) -> None:
    """Declares the options that come before a command."""


def create_app(commands: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        help="Usage profiles and recommendations from a site's access log.",
        callback=_own_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for name in commands:
        app.command(name)(getattr(import_module(f"visitprofiles.cli.commands.{name}"), name))
    return app


@contextmanager
def _checking_output() -> Iterator[None]:
    """Turn a full disk under standard output into a message. Output files report their own."""
    try:
        try:
            yield
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EPIPE):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes once more as it exits.
        if error.errno == errno.EPIPE:
            sys.exit(1)
        raise UserError(f"Can't write the output: {error.strerror}.") from None


def main() -> None:
    gc.set_threshold(200_000)  # Imports and batches make many objects, and few cycles.
    # Our matrices are small, and OpenBLAS's threads spin for 0.1 s after each product.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Once glibc has freed a large block, it keeps smaller ones and spares their page faults.
    bytes(31 << 20)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows would write pipes in a legacy code page.
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    try:
        with _checking_output():
            named = [name for name in sys.argv[1:2] if name in COMMANDS]
            create_app(named or COMMANDS)(prog_name="visitprofiles")
    except UserError as error:
        sys.exit(f"Error: {error}")
    finally:
        gc.freeze()  # Spares the collections that an exit would run over all of numba.
