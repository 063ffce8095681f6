"""The command line. Commands import their work when run, so that `--help` is quick."""

import gc
import sys
from importlib import import_module

import typer

from visitprofiles.errors import UserError

__all__ = ["create_app", "main"]

COMMANDS = (
    "demo",
    "run",
    "check",
    "analyze",
    "sessions",
    "evaluate",
    "feed",
    "simulate",
    "documents",
)


def create_app() -> typer.Typer:
    app = typer.Typer(
        help="Usage profiles and recommendations from a site's access log.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for name in COMMANDS:
        app.command(name)(getattr(import_module(f"visitprofiles.cli.commands.{name}"), name))
    return app


def main() -> None:
    gc.set_threshold(200_000)  # Imports and batches make many objects, and few cycles.
    try:
        create_app()(prog_name="visitprofiles")
    except UserError as error:
        sys.exit(f"Error: {error}")
    finally:
        gc.freeze()  # Spares the collections that an exit would run over all of numba.
