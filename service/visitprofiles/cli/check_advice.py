"""The advice of `check` that takes a look at a whole log."""

import shlex
from collections.abc import Iterator

import numpy as np
import polars as pl

from visitprofiles.logs.classifying.endpoints import TRACKING_PARAMETER
from visitprofiles.logs.survey import Survey
from visitprofiles.logs.views import IS_VIEW, Kind
from visitprofiles.sessions import Sessions, Window
from visitprofiles.sessions.aliases import page_hashes

FRAMEWORKS = {
    "_rsc=": ("Next.js", "[?&]_rsc=", None),
    "/_next/data/": ("Next.js", "^/_next/data/", r"^/_next/data/[^/]+(/.*)\.json.* => \1"),
    "/page-data.json": ("Gatsby", r"/page-data\.json$", r"^/page-data(/.*)page-data\.json => \1"),
    "/_payload.json": ("Nuxt", r"/_payload\.json$", r"/_payload\.json => /"),
    "/__data.json": ("SvelteKit", r"/__data\.json$", r"/__data\.json => /"),
    "_data=routes": ("Remix", "[?&]_data=routes", None),
}
"""By what its router asks for in place of a page: its name, and the rules that count those."""

_ENOUGH_VIEWS = 200
_UNSEEN_SHARE = 0.2
"""Steps that the log hides are worth a word when they are this many for each view that it shows."""
_ENOUGH_STEPS = 5
_MERGED_PAGES = 8
"""A parameter with fewer values is more likely a sort order or a language."""
_SEARCH_PARAMETERS = ["q", "s", "query", "search", "keyword", "keywords", "term"]


def advice_on(survey: Survey, window: Window) -> list[str]:
    sessions = window.sessions
    if not len(sessions):
        return [*survey.parsed.advice, "No line became part of a session. The counts show why."]
    return [
        *survey.parsed.advice,
        *survey.clock_advice(),
        *window.dropped.notes(len(sessions.pages)),
        *_on_shares(sessions),
        *_on_navigation(survey, sessions),
        *_on_queries(survey, sessions),
    ]


def _on_shares(sessions: Sessions) -> list[str]:
    hosts = sessions.urls.str.extract(r"^([^/]+)").drop_nulls().n_unique()
    views = len(sessions.pages)
    enough = views >= _ENOUGH_VIEWS
    by_visitor = np.bincount(sessions.visitor_numbers, sessions.lengths)
    holds = {
        f"The log names {hosts} hosts, whose pages are kept apart. A client can send any name: "
        "list your own with --hosts, and add --merge-hosts if they are one site.": hosts > 1,
        "Most pages are viewed only once. If URLs hold ids or tokens, merge them with "
        "--rewrite-pages or narrow --page-parameters.": enough and len(sessions.urls) > 0.8 * views,
        "Nearly all views are of one page. If a query parameter chooses the page, add it with "
        "--page-parameters.": enough and np.bincount(sessions.pages).max() > 0.9 * views,
        "One visitor makes over a quarter of the views. If it is a monitor, drop it with "
        "--robot-agents; if a proxy, add it to --trusted-proxies.": enough
        and by_visitor.max() > 0.25 * views,
    }
    return [sentence for sentence, is_true in holds.items() if is_true]


def _on_navigation(survey: Survey, sessions: Sessions) -> Iterator[str]:
    """Say where a script changes the page, so that the log shows only the first of each visit."""
    least = max(_ENOUGH_STEPS, _UNSEEN_SHARE * len(sessions.pages))
    text, count = max(survey.mentions.items(), key=lambda mention: mention[1])
    if count >= least:
        name, pattern, rewrite = FRAMEWORKS[text]
        flags = f"--real-pages {shlex.quote(pattern)}"
        flags += f" --rewrite-pages {shlex.quote(rewrite)}" if rewrite else ""
        yield (
            f"{name} changes pages by script, so the log shows only the first page of a visit. "
            f"To count its {count:,} requests with {text} as views, add {flags}. They include "
            "prefetches, unless the log has the header that marks those."
        )
    elif (unseen := _shown_but_not_requested(survey.parsed.views, sessions)) >= least:
        yield (
            f"{unseen:,} pages drew assets but were never requested, so a script or a cache "
            "showed them. Send your application's own page events, or name the requests that "
            "stand for a page with --real-pages and --rewrite-pages."
        )


def _shown_but_not_requested(rows: pl.DataFrame, sessions: Sessions) -> int:
    """Count the site's pages that referred a person's assets without a view by that person."""
    hashes = page_hashes(sessions.urls)
    viewed = {"visitor": sessions.visitors[sessions.owners], "referrer": hashes[sessions.pages]}
    people = pl.DataFrame(viewed)
    assets = rows.filter(kind=Kind.ASSET.value).select("visitor", "referrer").unique()
    assets = assets.join(people, on="visitor", how="semi").join(people, on="referrer", how="semi")
    return len(assets.join(people, on=["visitor", "referrer"], how="anti"))


def _on_queries(survey: Survey, sessions: Sessions) -> Iterator[str]:
    """Say where most views of a page have a dropped parameter, whose values visitors share."""
    people = pl.Series(sessions.visitors).implode()
    queries = survey.dropped_queries.filter(pl.col("visitor").is_in(people))
    views = survey.parsed.views.filter(IS_VIEW, pl.col("visitor").is_in(people))
    parameter = pl.col("parameter")
    values = (
        queries.with_columns(parameter=pl.col("query").str.split("&"))
        .explode("parameter")
        .with_columns(name=parameter.str.extract(r"^([^=]*)=").str.to_lowercase().fill_null("*"))
        .group_by("page", "name", "parameter")
        .agg(views=pl.len(), is_shared=pl.col("visitor").n_unique() > 1)
    )
    candidates = (
        values.group_by("page", "name")
        .agg(pl.col("views", "is_shared").sum(), values=pl.len())
        .join(views.group_by("page").len(), on="page")
        .filter(
            pl.col("values") >= _MERGED_PAGES,
            2 * pl.col("views") > pl.col("len"),
            (pl.col("is_shared") >= 2) | (pl.col("name") == "*"),
            ~pl.col("name").is_in(_SEARCH_PARAMETERS),
        )
        .sort("views", "page", "name", descending=True)
    )
    found = candidates.select("page", "name", "values").iter_rows()
    for page, name, count in [row for row in found if not TRACKING_PARAMETER.fullmatch(row[1])][:3]:
        setting = shlex.quote(f"{page.rpartition('/')[2]}?{name}")
        yield (
            f"{count:,} different queries count as the one page {page}. If they choose the page, "
            f"add --page-parameters usual --page-parameters {setting}."
        )
