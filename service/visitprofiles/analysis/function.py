"""`visitprofiles.analyze`"""

import io
import os
import warnings
from collections.abc import Iterable, Iterator
from glob import glob
from pathlib import Path
from typing import Any, Protocol, TypeAlias, get_origin, runtime_checkable

import polars as pl

from visitprofiles.analysis.parsing import few_unread, parse_all
from visitprofiles.analysis.request import Algorithm, Request, Time
from visitprofiles.analysis.result import Analysis
from visitprofiles.analysis.running import run_analysis, sequences_of
from visitprofiles.errors import UserError
from visitprofiles.logs import Parsed
from visitprofiles.sessions import Sessions
from visitprofiles.settings import Settings
from visitprofiles.settings.loading import load_settings
from visitprofiles.sources.file_reader import frame_lines
from visitprofiles.sources.files import read_lines


@runtime_checkable
class PandasFrame(Protocol):
    """Stands for pandas' DataFrame, so that pandas need not be installed."""

    @property
    def iloc(self) -> Any: ...
    @property
    def columns(self) -> Any: ...


Frame: TypeAlias = pl.DataFrame | pl.LazyFrame | PandasFrame
Log: TypeAlias = str | os.PathLike[str] | Frame


def analyze(
    logs: Log | Iterable[Log],
    *,
    since: Time | None = None,
    until: Time | None = None,
    compare: Time | None = None,
    algorithm: Algorithm | None = None,
    sequences: bool = False,
    config: str | os.PathLike[str] | None = None,
    **settings: object,
) -> Analysis:
    """Find the usage profiles in logs, as the command `visitprofiles analyze` does.

    `logs` is a path, a pattern such as "logs/*.gz", a polars or pandas frame of events, or a list
    of those. `since` and `until` choose a span, and `compare` a time to measure changes across.
    Each is a datetime, a date, text such as "2025-03-01", or a length before the log's end such
    as "7d". `settings` are the command's other flags, such as `goal=["signup=POST /signup"]`.

    Raises `UserError` for a wrong setting or input, and warns of lines that could not be read.
    """
    request = Request(since, until, compare, algorithm, sequences)
    given = {
        name: [value] if isinstance(value, str) and _repeats(name) else value
        for name, value in settings.items()
        if value is not None
    }
    loaded = load_settings(given, Path(config) if config else None, None)
    inputs = list(_inputs(logs))
    if not inputs:
        raise UserError("Name at least one log.")
    if sequences and not all(isinstance(each, Path) for each in inputs):
        raise UserError("With sequences=True, give files, not a DataFrame.")

    def batches() -> Iterator[list[bytes]]:
        for each in inputs:
            if isinstance(each, Path):
                yield from read_lines([each], settings=None if sequences else loaded)
            else:
                yield from frame_lines(each, loaded)

    def read() -> Parsed | Sessions:
        return sequences_of(batches()) if sequences else parse_all(batches(), loaded)

    names = [each.name if isinstance(each, Path) else "a DataFrame" for each in inputs]
    result = run_analysis(read, names, loaded, request)
    for sentence in result.warnings:
        if sentence != few_unread(result.outcomes):
            warnings.warn(sentence, stacklevel=2)
    return result


def _inputs(logs: object) -> Iterator[Path | Frame]:
    if isinstance(logs, str | os.PathLike):
        path = Path(logs).expanduser()
        matches = [] if path.exists() else sorted(glob(str(path)))  # noqa: PTH207
        yield from [Path(match) for match in matches] or [path]
    elif isinstance(logs, pl.DataFrame | pl.LazyFrame | PandasFrame):
        yield logs
    elif isinstance(logs, Iterable) and not isinstance(logs, dict | io.IOBase):
        for each in logs:
            yield from _inputs(each)
    else:
        raise UserError(f"A log must be a path or a DataFrame, not {type(logs).__name__}.")


def _repeats(name: str) -> bool:
    field = Settings.model_fields.get(name)
    return field is not None and get_origin(field.annotation) is tuple
