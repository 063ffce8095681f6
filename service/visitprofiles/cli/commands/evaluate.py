"""`visitprofiles evaluate`"""

from typing import Annotated

import typer

from visitprofiles.cli.flags import with_settings
from visitprofiles.cli.reading import LogFiles, log_parser, with_notes
from visitprofiles.settings import (
    LogSettings,
    ProfileSettings,
    RecommendSettings,
    SessionSettings,
    Settings,
    WindowSettings,
)


@with_settings(RecommendSettings, LogSettings, SessionSettings, WindowSettings, ProfileSettings)
def evaluate(
    settings: Settings,
    logs: LogFiles,
    json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
    deployed: Annotated[
        bool, typer.Option(help="Also replay the service, retraining on its moving window.")
    ] = True,
) -> None:
    """Score recommendations on a log's last sessions, beside the standard methods."""
    with log_parser(logs, settings) as parse:
        from visitprofiles import evaluation
        from visitprofiles.cli.catalogue_check import read_catalogue
        from visitprofiles.cli.evaluation_table import print_evaluation
        from visitprofiles.cli.terminal import output, progress_bars
        from visitprofiles.cli.warm_up import compile_meanwhile, train_twice

        compile_meanwhile(train_twice)
        catalogue = read_catalogue(settings)
        views = with_notes(parse()).views
    with progress_bars() as progress:
        task = progress.add_task("Evaluating", total=1)
        result = evaluation.evaluate(
            views,
            settings,
            catalogue=catalogue,
            as_deployed=deployed,
            advance=lambda share: progress.advance(task, share),
        )
    if json:
        print(result.model_dump_json(indent=2))
    else:
        print_evaluation(result, output())
