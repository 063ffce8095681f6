"""What can become of a line, and the limits past which it is skipped."""

from enum import IntEnum, auto

MAX_LINE_BYTES = 65_536
MAX_BATCH_BYTES = 8 << 20
"""Twice what OpenTelemetry's receivers take by default, and eight times what Kafka does."""
MAX_URL_BYTES = 4_096
MAX_JSON_DEPTH = 32
MAX_ENVELOPES = 3
MAX_AHEAD_MS = 5 * 60_000


class Outcome(IntEnum):
    PAGE_VIEW = 0
    BLANK = auto()
    UNRECOGNISED = auto()
    LINE_TOO_LONG = auto()
    TOO_DEEP = auto()
    NOT_HTTP = auto()
    URL_TOO_LONG = auto()
    OTHER_HOST = auto()
    OTHER_METHOD = auto()
    ASSET = auto()
    MACHINE_ENDPOINT = auto()
    PREFETCH = auto()
    EXCLUDED = auto()
    OTHER_STATUS = auto()
    ROBOT = auto()
    NO_VISITOR = auto()
    FUTURE = auto()
    OTHER_EVENT = auto()
    BEACON = auto()


_DESCRIPTIONS = {
    Outcome.PAGE_VIEW: "A request for a page, which later rules may still drop",
    Outcome.BLANK: "An empty line, a comment or a header",
    Outcome.UNRECOGNISED: "In no known format, or cut short",
    Outcome.LINE_TOO_LONG: f"Over {MAX_LINE_BYTES:,} bytes (a batch: {MAX_BATCH_BYTES >> 20} MiB)",
    Outcome.TOO_DEEP: f"JSON nested over {MAX_JSON_DEPTH} deep, or over {MAX_ENVELOPES} envelopes",
    Outcome.NOT_HTTP: "The request is not HTTP",
    Outcome.URL_TOO_LONG: f"The URL is longer than {MAX_URL_BYTES:,} bytes",
    Outcome.OTHER_HOST: "For a host that the hosts setting leaves out",
    Outcome.OTHER_METHOD: "Not a GET",
    Outcome.ASSET: "An image, style, script, font, media or data file",
    Outcome.MACHINE_ENDPOINT: "A feed, login, health check, admin page or API call",
    Outcome.PREFETCH: "Fetched ahead by the browser",
    Outcome.EXCLUDED: "Left out by include_pages or exclude_pages",
    Outcome.OTHER_STATUS: "Answered with neither 2xx nor 304",
    Outcome.ROBOT: "The user agent is a robot's, or empty",
    Outcome.NO_VISITOR: "Has neither a client address nor a visitor id",
    Outcome.FUTURE: f"Dated over {MAX_AHEAD_MS // 60_000} minutes ahead",
    Outcome.OTHER_EVENT: "An application's event that is no page view",
    Outcome.BEACON: "The widget's report of a view, a goal, an arm, an impression or a click",
}

OUTCOMES = {outcome.name.lower(): _DESCRIPTIONS[outcome] for outcome in Outcome}
"""Each outcome's name and meaning, in the order of `Outcome`."""
