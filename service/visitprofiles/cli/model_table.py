"""A model as a table for the terminal."""

from collections.abc import Callable

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from visitprofiles.analysis.comparison import Comparison
from visitprofiles.cli.terminal import plain, readable
from visitprofiles.profiles.message import Audience, ModelMessage, Profile, Validity, WindowSummary

_PAGES, _MIN_PAGE_WEIGHT = 3, 0.05
"""Shown for each profile, so that a typical model fits on one screen."""
_SOURCES, _DEVICES = 3, 2
_NOTABLE_ERRORS = 0.05
_COMPARED = ("Before", "After", "Points", "95% interval")
_SMALL_SHARE = 0.02
_Group = WindowSummary | Profile | Audience
_COLOURS = {"valid": "green", "invalid": "red", "unknown": "yellow"}


def model_table(message: ModelMessage) -> RenderableType:
    parts: list[RenderableType] = [_window(message.window)]
    if message.profiles:
        covered = f"{1 - message.unassigned_share:.0%} of sessions"
        parts += [f"{message.algorithm} puts {covered} in these profiles:", _profiles(message)]
    if context := _context(message):
        parts.append(context)
    parts.append(_validity(message.validity))
    return Group(*parts, *(plain(f"Note: {note}", "dim") for note in message.notes))


def _window(window: WindowSummary) -> Text:
    text = Text(_count(window.sessions, "session"), "bold")
    text.append(
        f", {_count(window.page_views, 'view')} of {_count(window.pages, 'page')}", "not bold"
    )
    if window.start and window.end:
        span = f", {window.start:%Y-%m-%d %H:%M} to {window.end:%Y-%m-%d %H:%M} UTC"
        text.append(span, "not bold")
    if robots := sum(window.dropped_sessions.values()):
        text.append(f" ({robots:,} more behaved like robots)", "not bold")
    return text


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _profiles(message: ModelMessage) -> Table:
    table = Table(
        Column("Id", justify="right"),
        Column("Profile", overflow="fold", ratio=2),
        *(Column(name, justify="right") for name in ("Share", "Views", "Within")),
        Column("Most viewed, by share of its sessions", no_wrap=True, ratio=3),
        box=box.SIMPLE_HEAD,
        expand=True,
        pad_edge=False,
        collapse_padding=True,
    )
    for profile in message.profiles:
        figures = (
            f"{profile.share:.1%}",
            f"{profile.mean_views:.1f}",
            f"{profile.intra_distance:.2f}",
        )
        table.add_row(str(profile.id), readable(profile.label, "bold"), *figures, _pages(profile))
    return table


def _pages(profile: Profile) -> Text:
    pages = profile.pages[:1] + [
        page for page in profile.pages[1:_PAGES] if page.weight >= _MIN_PAGE_WEIGHT
    ]
    return Text("\n").join(Text(f"{page.weight:4.0%} ") + readable(page.url) for page in pages)


def _context(message: ModelMessage) -> Table | None:
    """Return a row for the window, each profile and each audience, unless none has much to say."""
    window = message.window
    possible: list[tuple[object, str, Callable[[_Group], Text]]] = [
        (window.sources, "Sources", lambda it: _shares(it.sources, _SOURCES)),
        (window.devices, "Devices", lambda it: _shares(it.devices, _DEVICES)),
        (window.error_share, "Met a 5xx", _errors),
        (window.goals, "Goals, with 95% intervals", _goals),
    ]
    columns = {title: cell for is_known, title, cell in possible if is_known}
    if not (columns or message.audiences):
        return None
    table = Table(
        Column("Who", overflow="fold"),
        Column("Share", justify="right"),
        *(Column(title, overflow="fold") for title in columns),
        box=box.SIMPLE_HEAD,
        pad_edge=False,
    )
    rows: list[tuple[str, float, _Group]] = [("All", 1, window)]
    rows += [(f"Profile {it.id}", it.share, it) for it in message.profiles]
    rows += [(it.name, it.share, it) for it in message.audiences]
    for name, share, it in rows:
        table.add_row(plain(name, "bold"), f"{share:.1%}", *(cell(it) for cell in columns.values()))
    return table


def _shares(shares: dict[str, float], limit: int) -> Text:
    largest = [f"{name} {share:.0%}" for name, share in shares.items() if share >= 0.005]
    return Text(", ".join(largest[:limit]))


def _errors(group: _Group) -> Text:
    if group.error_share is None:
        return Text()
    return Text(f"{group.error_share:.1%}", "red" if group.error_share >= _NOTABLE_ERRORS else "")


def _goals(group: _Group) -> Text:
    return Text("\n").join(
        plain(f"{name} {goal.rate:.1%} ({goal.low:.1%} to {goal.high:.1%})")
        for name, goal in group.goals.items()
    )


def _validity(validity: Validity) -> Text:
    verdict = (validity.verdict.capitalize() + ". ", f"bold {_COLOURS[validity.verdict]}")
    text = Text.assemble(verdict, validity.explanation)
    if validity.chi_square is not None:
        text.append(
            f"\nChi-square {validity.chi_square:,.0f} on {validity.degrees_of_freedom} degrees of "
            f"freedom (critical value {validity.critical_value:,.1f}, p {validity.p_value:.2g}), "
            f"Cramér's V {validity.cramers_v:.2f}.",
            "dim",
        )
    return text


def comparison_table(comparison: Comparison) -> RenderableType:
    table = Table(
        Column(no_wrap=True),
        Column("Share of sessions", overflow="fold"),
        *(Column(name, justify="right", no_wrap=True) for name in _COMPARED),
        box=box.SIMPLE_HEAD,
        pad_edge=False,
    )
    for kind, differences in comparison.by_kind().items():
        for it in differences:
            digits = 2 if max(it.before, it.after) < _SMALL_SHARE else 1
            change, low, high = (f"{100 * x:+z.{digits}f}" for x in (it.change, it.low, it.high))
            table.add_row(
                kind.capitalize() + ("" if it.id is None else f" {it.id}"),
                readable(it.name),
                *(f"{share:.{digits}%}" for share in (it.before, it.after)),
                change + (" *" if it.significant else "  "),
                f"{low} to {high}",
                style="bold" if it.significant else None,
            )
    before, after = (_count(it.sessions, "session") for it in (comparison.before, comparison.after))
    title = f"\n{before} before {comparison.at:%Y-%m-%d %H:%M} UTC, and {after} after:"
    key = "* The interval leaves out 0. Where nothing changed, about one in 20 does so by chance."
    return Group(Text(title, "bold"), table, Text(key, "dim"))
