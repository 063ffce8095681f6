"""`visitprofiles sessions`"""

from visitprofiles.cli.flags import with_settings
from visitprofiles.cli.reading import LogFiles, read_views
from visitprofiles.settings import LogSettings, SessionSettings, Settings


@with_settings(LogSettings, SessionSettings)
def sessions(settings: Settings, logs: LogFiles) -> None:
    """Print each session as a line of JSON: visitor, start, end and pages."""
    import sys

    from visitprofiles.cli.session_lines import session_lines
    from visitprofiles.sessions import whole_window

    window = whole_window(read_views(logs, settings).views, settings)
    if not len(window.sessions):
        print("No sessions. `visitprofiles check` shows what became of the lines.", file=sys.stderr)
    for chunk in session_lines(window.sessions, numbered=settings.visitor_key is None):
        sys.stdout.write(chunk)
