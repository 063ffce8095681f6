"""`visitprofiles recommend`"""

import sys
from typing import Annotated

import typer

from visitprofiles import clock
from visitprofiles.cli.flags import with_settings
from visitprofiles.cli.reading import LogFiles, log_parser, print_note, with_notes
from visitprofiles.errors import UserError
from visitprofiles.settings import (
    LogSettings,
    ProfileSettings,
    RecommendSettings,
    SessionSettings,
    Settings,
)


@with_settings(RecommendSettings, LogSettings, SessionSettings, ProfileSettings)
def recommend(
    settings: Settings,
    logs: LogFiles,
    limit: Annotated[int, typer.Option(min=1, max=100, help="Pages in each list.")] = 10,
) -> None:
    """Print every page's list, as one JSON object a line, for a site's build or for review."""
    with log_parser(logs, settings) as parse:
        import orjson

        from visitprofiles.cli.catalogue_check import read_catalogue
        from visitprofiles.cli.terminal import working
        from visitprofiles.cli.warm_up import compile_meanwhile, train_twice
        from visitprofiles.model import train
        from visitprofiles.sessions import whole_window

        compile_meanwhile(train_twice)
        catalogue = read_catalogue(settings)
        window = whole_window(with_notes(parse()).views, settings)
    sessions = window.sessions
    if reason := catalogue and catalogue.mismatch(sessions.urls, sessions.page_visitors):
        print_note(reason)
    with working("Training"):
        model = train(window, None, settings, now_ms=clock.now_ms(), catalogue=catalogue)
    if not model.recommender.index.showable.any():
        raise UserError(
            "There is nothing to recommend: "
            + (
                "no page of the catalogue is available and allowed by the patterns."
                if catalogue
                else f"no linked page that the patterns allow has {settings.min_page_visitors} "
                "visitors. Give a longer log, or a sitemap as --catalogue."
            )
        )
    for page_list in model.page_lists(limit):
        sys.stdout.buffer.write(orjson.dumps(page_list, option=orjson.OPT_APPEND_NEWLINE))
