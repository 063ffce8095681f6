"""Which pages may be recommended, by their URLs and the catalogue."""

from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from visitprofiles.arrays import Bools
from visitprofiles.catalogue import Listing
from visitprofiles.logs.classifying.urls import TOKEN
from visitprofiles.logs.patterns import Patterns
from visitprofiles.profiles.pages.public_pages import holds_mail_address, matching
from visitprofiles.profiles.pages.sections import without_hosts
from visitprofiles.settings import RecommendSettings

_SUFFIX = r"(\.(html?|php|aspx?|jsp))?"
_LANGUAGE = (
    r"(/(ar|cs|da|de|el|en|es|fi|fr|he|hu|it|ja|ko|nl|no|pl|pt|ro|ru|sv|th|tr|uk|vi|zh)"
    r"([-_][a-z]{2})?)?"
)
_TASKS = (
    "search|search[-_]?results?|catalogsearch|(shopping|view)?[-_]?cart|basket|checkouts?"
    "|order[-_]?(received|confirm(ation|ed)|completed?|success)|thanks|thank[-_]?you"
    "|(my[-_]?)?accounts?|log[-_]?(in|out)|sign[-_]?(in|out|up)"
    "|register|(forgot|reset|lost)[-_]?password|password[-_]?reset|wishlist"
)
_UTILITY_PAGES = {
    "home": rf"^{_LANGUAGE}(/((index|default|home){_SUFFIX}/?)?)?$",
    "pagination": r"/page[-/]?\d+/?(\?|$)|[?&](page|paged|pg|offset|start)=\d+(&|$)",
    # Deeper down, these words are subjects: /docs/guides/search is an article.
    "task": rf"^(/[^/?]+)?/({_TASKS}){_SUFFIX}/?(\?|$)",
    "step of a task": rf"^{_LANGUAGE}(/(shop|store|customer))?/({_TASKS})/",
    # With a slash, q holds a route: /?q=node/12 is an article.
    "search in the query": r"[?&](s=|query=|search=|q=[^/&]*(&|$))",
    "task in the query": rf"[?&](route=|main_page=|controller=|q=(user/)?|/)({_TASKS})",
    "tool of a wiki": r"(/|title=)special(:|%3A)",
}
_TAXONOMIES = "tags?|tagged|category|categories|authors?|product[-_](tag|category)"
_DATE = r"(19|20)\d\d(/(0?[1-9]|1[0-2])(/[0-3]?\d)?)?"
_END = r"(/(index\.html?)?|\.html?)?$"
_LISTINGS = {
    # Posts can be filed under a category: /category/news/2016/a-post and /category/news/1-a.html.
    "taxonomy": rf"^(/[^/?]+){{0,2}}/({_TAXONOMIES})(/[^/?]+)?{_END}",
    "nested category": r"^(/[^/?]+)?/(product-)?category(/[^/?.\d-]+(-[^/?.\d-]+)?){2,3}/?$",
    # Under any other folder, such as /product/2016, a number is an id.
    "date": rf"^{_LANGUAGE}(/(index\.php|blog|news|posts|date|archives?))?/{_DATE}{_END}",
    "archive": rf"^(/[^/?]+)?/archives?{_END}|/\d{{4}}_\d\d_\d\d_archive\.html$",
    "label": r"^/search/label/",
    "in the query": r"^[^?]*/(index\.php)?\?((cat|tag|author|category_name)=[^&]*|m=\d{4,8})$",
    "category of a wiki": r"(/|title=)category(:|%3A)",
}
"""These only list other pages. A catalogue says for itself which such pages are worth a link."""
_allowed: WeakKeyDictionary[Listing, Bools] = WeakKeyDictionary()


def host_of(url: str) -> str:
    """Return a page's host, which is empty where the log names none."""
    return url.partition("/")[0]


def matches_rules(
    urls: pl.Series, settings: RecommendSettings, listing: Listing | None = None
) -> Bools:
    """Mark the pages that the patterns allow, and the catalogue offers. A null is not allowed."""
    if listing is None:
        is_page = _is_page(urls)
        if not settings.recommend_utility_pages:
            is_page &= ~is_utility(urls) & ~_found(urls, _LISTINGS)
        return is_page & matches_settings(urls, settings)
    offered: Bools = np.append(offered_entries(listing), False)[listing.places_of(urls)]
    return offered


def offered_entries(listing: Listing) -> Bools:
    """Mark the entries of a catalogue that may be recommended now."""
    return allowed_entries(listing) & listing.available


def allowed_entries(listing: Listing) -> Bools:
    """Mark those that may be when available. A sitemap lists the cart too, but a pin is meant."""
    if (allowed := _allowed.get(listing)) is None:
        urls, settings = listing.pages, listing.settings
        allowed = _is_page(urls) & matches_settings(urls, settings) & ~holds_mail_address(urls)
        if not settings.recommend_utility_pages:
            allowed &= ~is_utility(urls) | (listing.pins > 0)
        _allowed[listing] = allowed
    return allowed


def _is_page(urls: pl.Series) -> Bools:
    return ~urls.str.contains(TOKEN, literal=True).fill_null(True).to_numpy()


def is_utility(urls: pl.Series) -> Bools:
    return _found(urls, _UTILITY_PAGES)


def _found(urls: pl.Series, patterns: dict[str, str]) -> Bools:
    pattern = "(?i)" + "|".join(patterns.values())
    return without_hosts(urls).str.contains(pattern).fill_null(False).to_numpy()


def matches_settings(urls: pl.Series, settings: RecommendSettings) -> Bools:
    """Mark the pages that the operator's own patterns allow."""
    allowed = ~matching(urls, Patterns("recommend_never", settings.recommend_never))
    if settings.recommend_only:
        allowed &= matching(urls, Patterns("recommend_only", settings.recommend_only))
    return allowed
