"""`visitprofiles check`"""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from visitprofiles.cli.flags import with_settings
from visitprofiles.cli.reading import LOGS_HELP, read_with_progress
from visitprofiles.errors import UserError
from visitprofiles.settings import LogSettings, RecommendSettings, SessionSettings, Settings
from visitprofiles.settings.service import KafkaSettings

if TYPE_CHECKING:
    from visitprofiles.logs.scanning.diagnosis import Diagnosis


@with_settings(KafkaSettings, LogSettings, SessionSettings, RecommendSettings)
def check(
    settings: Settings,
    logs: Annotated[list[Path] | None, typer.Argument(metavar="[LOG]...", help=LOGS_HELP)] = None,
    records: Annotated[
        int, typer.Option(min=1, help="How many of a topic's newest records to read.")
    ] = 20_000,
) -> None:
    """Show what is recognised in files or on a topic, what is dropped, and what to change."""
    if not logs and not settings.kafka:
        raise UserError("Name log files, or a broker with --kafka HOST:PORT.")

    from visitprofiles.analysis.parsing import NothingRecognised, classify_all
    from visitprofiles.catalogue import load_catalogue
    from visitprofiles.cli.check_advice import FRAMEWORKS
    from visitprofiles.cli.checkup import print_checkup
    from visitprofiles.logs import LogParser
    from visitprofiles.logs.scanning.diagnosis import UnreadLines
    from visitprofiles.logs.survey import Survey
    from visitprofiles.sessions import whole_window

    parser, catalogue = LogParser(settings), load_catalogue(settings)
    columns: dict[Path, str] = {}
    if logs:
        lines = read_with_progress(logs, settings, columns.__setitem__)
        batches = classify_all(parser, lines, settings)
    else:
        from visitprofiles.sources.kafka import peek

        newest = peek(settings, records)
        if not newest.items:
            raise UserError(f"The topic {settings.topic} holds no records.")
        batches = classify_all(parser, [newest.items], settings, newest.record_times_ms)
    written = [round(1000 * path.stat().st_mtime) if path.is_file() else 0 for path in logs or []]
    survey = Survey(parser.scanner, FRAMEWORKS, max(written, default=None))
    unread = UnreadLines()
    try:
        for classified in batches:
            survey.add(classified)
            unread.add(classified.lines)
    except NothingRecognised as error:
        if not (error.diagnosis and error.diagnosis.setting):
            raise
        _print_diagnosis(error.diagnosis)
        raise UserError("No line is in a known format. Check again with that setting.") from None
    window = whole_window(survey.parsed.views, settings)
    print_checkup(survey, window, columns)
    if catalogue:
        from visitprofiles.cli.catalogue_check import print_catalogue_check

        print_catalogue_check(catalogue, window)
    if diagnosis := unread.diagnosis():
        _print_diagnosis(diagnosis)


def _print_diagnosis(diagnosis: "Diagnosis") -> None:
    """The setting is neither wrapped nor indented, so that it can be copied or piped."""
    print(textwrap.fill(diagnosis.explanation, 80), flush=True)
    if diagnosis.setting:
        print(f"\n{diagnosis.setting}\n", flush=True)
