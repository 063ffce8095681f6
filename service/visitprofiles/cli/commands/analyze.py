"""`visitprofiles analyze`"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from visitprofiles.analysis.request import Algorithm, Request
from visitprofiles.cli.flags import with_settings
from visitprofiles.cli.output_files import REPORT, OutputFile
from visitprofiles.cli.reading import LogFiles, log_parser, print_note, read_with_progress
from visitprofiles.cli.session_files import SessionsFile
from visitprofiles.errors import UserError
from visitprofiles.settings import (
    GoalSettings,
    LogSettings,
    ProfileSettings,
    RecommendSettings,
    SessionSettings,
    Settings,
)

_HTML = typer.Option(help="Also write the dashboard as one file.", dir_okay=False)
_SESSIONS_OUT = typer.Option(
    help="Also write each session with its profile, to a .csv, .parquet or .jsonl file.",
    dir_okay=False,
)
_SINCE = typer.Option(
    metavar="TIME",
    help="Leave out what came before: 2025-03-01, 2025-03-01T10:00, or 14d before the log's end.",
)
_UNTIL = typer.Option(metavar="TIME", help="Leave out what came at this time or later.")
_COMPARE = typer.Option(metavar="TIME", help="Show what changed from before this time to after.")


@with_settings(ProfileSettings, GoalSettings, LogSettings, SessionSettings, RecommendSettings)
def analyze(
    settings: Settings,
    logs: LogFiles,
    json: Annotated[bool, typer.Option("--json", help="Print the model message.")] = False,
    html: Annotated[Path | None, _HTML] = None,
    sessions_out: Annotated[Path | None, _SESSIONS_OUT] = None,
    since: Annotated[str | None, _SINCE] = None,
    until: Annotated[str | None, _UNTIL] = None,
    compare: Annotated[str | None, _COMPARE] = None,
    algorithm: Annotated[
        Algorithm | None, typer.Option(help="A medoid method, or the Markov mixture.")
    ] = None,
    sequences: Annotated[
        bool, typer.Option("--sequences", help="The files hold one ready-made session a line.")
    ] = False,
) -> None:
    """Find the usage profiles in whole log files."""
    request = Request(since, until, compare, algorithm, sequences)
    if html and sessions_out and html.resolve() == sessions_out.resolve():
        raise UserError("--html and --sessions-out name the same file.")
    report = OutputFile(html, REPORT, inputs=logs) if html else None
    table = SessionsFile(sessions_out, inputs=logs) if sessions_out else None

    names = [path.name if path != Path("-") else "standard input" for path in logs]
    with log_parser([] if sequences else logs, settings) as parse:
        from visitprofiles.analysis.running import run_analysis, sequences_of
        from visitprofiles.cli.model_table import comparison_table, model_table
        from visitprofiles.cli.terminal import output, working
        from visitprofiles.cli.warm_up import compile_meanwhile, train_twice

        compile_meanwhile(train_twice)
        read = partial(sequences_of, read_with_progress(logs, None)) if sequences else parse
        result = run_analysis(read, names, settings, request, working)
    for sentence in result.warnings:
        print_note(sentence)
    if json:
        print(result.to_json())
    else:
        output().print(model_table(result.message))
        if result.comparison:
            output().print(comparison_table(result.comparison))
    window = result.message.window
    is_span_empty = (since or until) and result.outcomes.get("page_view") and not window.start
    if not window.sessions and not is_span_empty:
        typer.echo("`visitprofiles check` shows why the lines were dropped.", err=True)
    if report:
        report.write(lambda path: path.write_text(result.to_html(), "utf-8"))
    if table:
        table.write(result.sessions)
