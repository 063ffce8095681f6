"""The command line. Commands import their work when run, so that `--help` is quick."""

import atexit
import ctypes
import errno
import gc
import io
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Annotated

from visitprofiles.errors import UserError

if TYPE_CHECKING:
    import typer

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
_M_ARENA_MAX = -8


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        print(f"visitprofiles {version('visitprofiles')}")
        sys.exit()


def create_app(commands: Iterable[str] = COMMANDS) -> "typer.Typer":
    import typer

    flag = typer.Option("--version", callback=_print_version, help="Show the version and exit.")

    def own_options(version: Annotated[bool, flag] = False) -> None:
        """Declares the options that come before a command."""

    app = typer.Typer(
        help="Usage profiles and recommendations from a site's access log.",
        callback=own_options,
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


def tune_process() -> None:
    gc.set_threshold(200_000)  # Imports and batches make many objects, and few cycles.
    # Our matrices are small, and OpenBLAS's threads spin for 0.1 s after each product.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Once glibc has freed a large block, it keeps smaller ones and spares their page faults.
    bytes(31 << 20)
    if sys.platform == "linux":
        # With an arena for each thread, glibc holds a sixth more memory, and is no faster.
        with suppress(AttributeError):
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def main() -> None:
    tune_process()
    # Registered first, this runs last. Unloading numba's and polars' modules takes 50 ms.
    succeeded = threading.Event()
    atexit.register(lambda: succeeded.is_set() and os._exit(0))
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows would write pipes in a legacy code page.
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    try:
        with _checking_output():
            named = [name for name in sys.argv[1:2] if name in COMMANDS]
            create_app(named or COMMANDS)(prog_name="visitprofiles")
    except UserError as error:
        sys.exit(f"Error: {error}")
    except SystemExit as end:
        if not end.code:
            succeeded.set()
        raise
