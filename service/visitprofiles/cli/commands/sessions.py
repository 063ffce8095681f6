"""`visitprofiles sessions`"""

import sys
from typing import Annotated

import typer

from visitprofiles.cli.flags import with_settings
from visitprofiles.cli.reading import LogFiles, read_views
from visitprofiles.settings import LogSettings, SessionSettings, Settings

_DROPPED = typer.Option("--dropped", help="Print the dropped sessions instead, with a reason.")


@with_settings(LogSettings, SessionSettings)
def sessions(
    settings: Settings, logs: LogFiles, dropped: Annotated[bool, _DROPPED] = False
) -> None:
    """Print each session as a line of JSON: visitor, start, end and pages."""
    views = read_views(logs, settings).views

    from visitprofiles.cli.session_files import session_lines
    from visitprofiles.sessions import whole_window
    from visitprofiles.sessions.export import session_table

    window = whole_window(views, settings)
    chosen, extra = window.sessions, {}
    if dropped:
        chosen, extra = window.dropped.sessions, {"reason": window.dropped.reasons}
    if not len(chosen):
        print("No sessions. `visitprofiles check` shows what became of the lines.", file=sys.stderr)
    table = session_table(chosen, numbered=settings.visitor_key is None)
    sys.stdout.writelines(session_lines(table.with_columns(**extra)))
