"""The service's own log: one JSON object a line, or text on a terminal."""

import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

import orjson

from visitprofiles.settings import ServiceSettings

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}


def start_logging(settings: ServiceSettings) -> None:
    style = settings.log_style
    is_text = style == "text" or (style == "auto" and sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(EventFormatter(is_text, settings.log_level == "debug"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("visitprofiles").setLevel(settings.log_level.upper())
    # aiokafka reports each retry of an outage, and at its debug level whole records.
    wanted = logging.INFO if settings.log_level == "debug" else logging.CRITICAL
    logging.getLogger("aiokafka").setLevel(wanted)


class EventFormatter(logging.Formatter):
    """An exception's own text may quote a log line, so only the debug level shows it."""

    def __init__(self, is_text: bool, quotes_errors: bool) -> None:
        super().__init__()
        self._is_text, self._quotes_errors = is_text, quotes_errors

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC)
        level, message = record.levelname.lower(), record.getMessage()
        facts = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info and record.exc_info[1]:
            facts |= self._describe(record.exc_info[1])
        if self._is_text:
            line = " ".join([message, *(f"{name}={value}" for name, value in facts.items())])
            shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)
            return f"{time.astimezone():%H:%M:%S} {level:<7} {shown}"
        event = {"time": time, "level": level, "logger": record.name, "message": message, **facts}
        return orjson.dumps(event, default=str, option=orjson.OPT_UTC_Z).decode()

    def _describe(self, error: BaseException) -> dict[str, Any]:
        frames = traceback.extract_tb(error.__traceback__)
        return {
            "error": repr(error) if self._quotes_errors else type(error).__name__,
            "traceback": [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames],
        }
