"""Puts the page together, under a Content-Security-Policy that allows only its own parts."""

import base64
import hashlib
import html
import re
from collections.abc import Mapping, Sequence
from string import Template

from pydantic import BaseModel
from pydantic_core import to_json

from visitprofiles.logs import OUTCOMES
from visitprofiles.model import Model
from visitprofiles.profiles.message import ModelMessage
from visitprofiles.web.dashboard import files

_SCRIPT = "text/javascript; charset=utf-8"
_REPORTED_LISTS, _LIST_PAGES = 5000, 5
"""They add about 1.4 MB and 0.3 s to a report. The pages beyond them have few of a site's views."""


def assets() -> dict[str, tuple[str, bytes]]:
    """Return the live page's files by URL path, each with its content type."""
    library = files.chart_library()
    page = _page(
        library,
        mode="live",
        allowed="script-src 'self'; connect-src 'self'; style-src 'self'",
        head='<link rel="stylesheet" href="static/dashboard.css">',
        scripts='<script type="module" src="static/live.js"></script>',
    )
    texts = {
        "/": ("text/html; charset=utf-8", page),
        "/static/dashboard.css": ("text/css; charset=utf-8", files.stylesheet()),
        "/static/plotly.js": (_SCRIPT, library),
        "/static/live.js": (_SCRIPT, files.joined_modules("live.js")),
    }
    return {path: (kind, text.encode()) for path, (kind, text) in texts.items()}


def render_report(
    message: ModelMessage,
    *,
    logs: Sequence[str] = (),
    outcomes: Mapping[str, int] | None = None,
    warnings: Sequence[str] = (),
    comparison: BaseModel | None = None,
    lists: Model | None = None,
) -> str:
    """Return one model as a page that needs no other file and makes no request.

    `logs` names the input, `outcomes` counts its lines, and `warnings` says what is wrong with it.
    `lists` is the model to take every page's recommendations from.
    """
    style, library = files.stylesheet(), files.chart_library()
    script = files.joined_modules("report.js")
    lines = {"outcomes": dict(outcomes), "descriptions": OUTCOMES} if outcomes else None
    shown = {"model": message, "logs": logs, "lines": lines, "warnings": warnings}
    shown |= {"comparison": comparison, "lists": lists and _busiest_lists(lists)}
    data = to_json(shown, inf_nan_mode="null").decode()
    data = data.replace("<", "\\u003c")  # A URL can't end the element.
    return _page(
        library,
        mode="report",
        allowed=f"script-src {_digest(library)} {_digest(script)}; style-src {_digest(style)}",
        head=f"<style>{style}</style>",
        scripts=f'<script id="data" type="application/json">{data}</script>\n'
        f'<script id="chart-library" type="text/plain">{library}</script>\n'
        f'<script type="module">{script}</script>',
    )


def _busiest_lists(model: Model) -> dict[str, object]:
    """Return each list as a page and its recommendations, by position in one table of pages."""
    named = model.named_pages()
    positions: dict[tuple[str, str | None], int] = {}
    lists = []
    for each in model.page_lists(_LIST_PAGES, named[:_REPORTED_LISTS]):
        pages = [(each["page"], each["title"])]
        pages += [(page["url"], page["title"]) for page in each["recommendations"]]
        lists.append([positions.setdefault(page, len(positions)) for page in pages])
    return {"total": len(named), "pages": list(positions), "lists": lists}


def notebook_frame(report: str) -> str:
    """Return HTML that shows a report in a notebook, with no access to the notebook's page."""
    return (
        '<iframe title="visitprofiles report" sandbox="allow-scripts" '
        f'style="width: 100%; height: 760px; border: 0" srcdoc="{html.escape(report)}"></iframe>'
    )


def _page(library: str, *, mode: str, allowed: str, head: str, scripts: str) -> str:
    """`allowed` ends with the style sources. plotly adds an empty style element, and fills it."""
    closed = "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:"
    # plotly also adds a style sheet for maps, which the policy refuses, unless its id is taken.
    map_styles = re.findall(r'getElementById\("([0-9a-f]{64})"\)', library)
    head += "".join(f'<template id="{taken}"></template>' for taken in map_styles)
    return Template(files.read("page.html")).substitute(
        mode=mode, policy=f"{closed}; {allowed} {_digest('')}", head=head, scripts=scripts
    )


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
