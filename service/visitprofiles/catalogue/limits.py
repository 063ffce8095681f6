"""How large and how slow a catalogue may be. docs/catalogue.md states each limit."""

from visitprofiles.errors import UserError

MAX_BYTES = 256 * 2**20
"""Once decompressed, over all the sitemaps of an index. A Merchant feed has about 2 KB a page."""
MAX_ROWS = 500_000
"""Every process that serves or models holds them all, at about 1 KB each."""
MAX_SITEMAPS = 1000
MAX_COLUMNS = 200
MAX_XML_DEPTH = 64
MAX_JSON_BRACKETS = 5_000_000
"""Counted before parsing, since each takes 40 times its bytes once it is an object or a list."""
MAX_ROW_BYTES = 4 * 2**20
"""Of one tag or item of XML. A feed's item can hold a whole article."""
MAX_TITLE, MAX_TAGS, MAX_IMAGE_URL = 300, 32, 2048
MAX_FIELDS_BYTES = 16 * 1024
"""Of a page's other columns as JSON, since an answer can hold 100 pages."""
MAX_REDIRECTS = 5
SILENCE_SECONDS, FETCH_SECONDS = 30, 300
"""For a server to send more, and for all the files of a catalogue to arrive."""


class CatalogueError(UserError):
    """The catalogue as a whole can't be used."""


def too_large() -> CatalogueError:
    return CatalogueError(f"It is over {MAX_BYTES >> 20} MiB, once decompressed.")


def too_many_rows() -> CatalogueError:
    return CatalogueError(f"It has over {MAX_ROWS:,} rows.")
