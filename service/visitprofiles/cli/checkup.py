"""Prints what `check` found."""

from datetime import UTC, datetime
from typing import Any

import polars as pl
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from visitprofiles.cli.terminal import output, readable
from visitprofiles.logs import OUTCOMES
from visitprofiles.logs.survey import Survey
from visitprofiles.sessions import Sessions, Window

_BUSIEST = 10
_EXAMPLES = 3
_ENOUGH_VIEWS = 200


def print_checkup(survey: Survey, window: Window) -> None:
    console, views = output(), _views_of(window.sessions)
    sections: dict[str, Table | Text | None] = {
        "Format": _counts(survey.formats.most_common()),
        "Lines": _outcomes(survey),
        "Sessions": _sessions(window),
        "Busiest visitors": _counts([(survey.client(v), n) for v, n in _busiest(views, "visitor")]),
        "Busiest pages": _counts([(readable(p).plain, n) for p, n in _busiest(views, "page")]),
        "What to change": Text("\n\n".join([*survey.parsed.advice, *_advice(views)]) or "Nothing."),
    }
    for title, body in sections.items():
        if body is not None:
            console.print(title, style="bold")
            console.print(Padding(body, (0, 0, 1, 2), expand=False))


def _views_of(sessions: Sessions) -> pl.DataFrame:
    visitors, pages = sessions.visitors[sessions.owners], sessions.urls.gather(sessions.pages)
    return pl.DataFrame({"visitor": visitors, "page": pages})


def _busiest(views: pl.DataFrame, column: str) -> list[tuple[Any, ...]]:
    counts = views.group_by(column).len()
    return counts.sort("len", column, descending=[True, False]).head(_BUSIEST).rows()


def _table(*numbers: str) -> Table:
    """Return a table of some columns of numbers, then one of text that is cut to fit."""
    columns = [Column(name, justify="right", no_wrap=True) for name in numbers]
    return Table(
        *columns, Column(ratio=1), box=None, show_header=False, pad_edge=False, expand=True
    )


def _one_line(text: str, style: str = "") -> Text:
    return Text(text, style, no_wrap=True, overflow="ellipsis")


def _counts(rows: list[tuple[str, int]]) -> Table | None:
    table = _table("count")
    for text, count in rows:
        table.add_row(f"{count:,}", _one_line(text))
    return table if rows else None


def _outcomes(survey: Survey) -> Table:
    table, outcomes = _table("lines", "share"), survey.parsed.outcomes
    total = sum(outcomes.values())
    for name, meaning in OUTCOMES.items():
        if count := outcomes.get(name):
            table.add_row(f"{count:,}", f"{count / total:.1%}", f"{name}: {meaning}")
            for example in survey.examples(name, _EXAMPLES):
                table.add_row("", "", _one_line(f"  {example}", "dim"))
    return table


def _sessions(window: Window) -> Table | Text | None:
    rows = [(f"dropped as robots: {rule}", count) for rule, count in window.dropped.items()]
    if len(sessions := window.sessions):
        first, last = _utc(sessions.times_ms.min()), _utc(sessions.times_ms.max())
        kept = f"kept: {len(sessions.pages):,} views, {first} to {last} UTC"
        rows.insert(0, (kept, len(sessions)))
    return _counts(rows) or Text("None.")


def _utc(time_ms: int) -> str:
    return f"{datetime.fromtimestamp(time_ms / 1000, UTC):%Y-%m-%d %H:%M}"


def _advice(views: pl.DataFrame) -> list[str]:
    """Return the advice that takes a look at all the views together."""
    if views.is_empty():
        return ["No line became part of a session. The counts above show why."]
    hosts = views["page"].unique().str.extract(r"^([^/]+)").drop_nulls().n_unique()
    enough, pages = len(views) >= _ENOUGH_VIEWS, views["page"].n_unique()
    holds = {
        f"The log names {hosts} hosts, whose pages are kept apart. A client can send any name: "
        "list your own with --hosts, and add --merge-hosts if they are one site.": hosts > 1,
        "Most pages are viewed only once. If URLs hold ids or tokens, merge them with "
        "--rewrite-pages or narrow --page-parameters.": enough and pages > 0.8 * len(views),
        "Nearly all views are of one page. If a query parameter chooses the page, add it with "
        "--page-parameters.": enough and _busiest(views, "page")[0][1] > 0.9 * len(views),
        "One visitor makes over a quarter of the views. If it is a monitor, drop it with "
        "--robot-agents; if a proxy, add it to --trusted-proxies.": enough
        and _busiest(views, "visitor")[0][1] > 0.25 * len(views),
    }
    return [sentence for sentence, is_true in holds.items() if is_true]
