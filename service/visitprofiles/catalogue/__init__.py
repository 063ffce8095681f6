"""The pages that an operator offers, from a table, a sitemap or a feed.

`fetching` gets the bytes, `formats` and `feeds` make rows of them, `columns` says what a row means,
`listing` names its page as the log does, and `entries` holds the result. `reader` runs those steps,
again at each change.
"""

from visitprofiles.catalogue.entries import ListedPage
from visitprofiles.catalogue.limits import MAX_ROWS, CatalogueError
from visitprofiles.catalogue.listing import NOT_LISTED, Catalogue, Listing, main_hosts
from visitprofiles.catalogue.reader import CatalogueReader, CatalogueStatus, load_catalogue

__all__ = [
    "MAX_ROWS",
    "NOT_LISTED",
    "Catalogue",
    "CatalogueError",
    "CatalogueReader",
    "CatalogueStatus",
    "ListedPage",
    "Listing",
    "load_catalogue",
    "main_hosts",
]
