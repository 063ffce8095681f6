"""What sites serve that is no page, and which query parameters choose a page.

A rule names whole segments, so that /blog/feed-your-cat and /api-guide stay pages.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from visitprofiles.logs.outcomes import Outcome
from visitprofiles.logs.views import Kind


class NonPage(NamedTuple):
    outcome: Outcome
    marker: Kind | None = None
    """What asking for it says about the client."""


EMBEDDED = NonPage(Outcome.ASSET, Kind.ASSET)
DOWNLOAD = NonPage(Outcome.ASSET)
_ICON = NonPage(Outcome.ASSET, Kind.ICON)
ENDPOINT = NonPage(Outcome.MACHINE_ENDPOINT)
_ROBOTS_TXT = NonPage(Outcome.MACHINE_ENDPOINT, Kind.ROBOTS_TXT)
_PROBE = NonPage(Outcome.MACHINE_ENDPOINT, Kind.PROBE)
_LOGIN = NonPage(Outcome.MACHINE_ENDPOINT, Kind.LOGIN)


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


USUAL_PARAMETERS = _set("""
    p page_id cat tag paged attachment_id post_type product product_cat id page pageid title curid
    article article_id post post_id category category_id catid categoryid product_id productid
    products_id cpath main_page id_product id_category id_cms controller route option view topic
    board item item_id sku pid node doc slug viewtopic.php?t viewforum.php?f showthread.php?t
    showthread.php?tid forumdisplay.php?f forumdisplay.php?fid watch?v index.php?path
""")
"""`script?name` counts only where the path ends in that segment."""

ROUTE_PARAMETER = re.compile(r"(?:q=)?/?[\w-]+/[\w./%~-]*")
"""A path in the query, as in /index.php?threads/tea.12/ or /?q=node/12. Forms escape a slash."""

TRACKING_PARAMETER = re.compile(
    r"utm_.*|mtm_.*|pk_.*|mc_[ce]id|_hs.*|_g[al]|.*clid|[gw]braid|gad_.*|srsltid|igshid|ref|_"
    r"|.*sess(?:ion)?_?id|sid|.*token|.*nonce"
)

_EMBEDDED_ENDINGS = _set("""
    css js mjs cjs wasm webmanifest htc woff woff2 ttf otf eot
    gif jpg jpeg jpe jfif png apng webp avif heic jxl svg svgz ico cur bmp xbm
""")
"""What a browser loads by itself to show a page."""
_DOWNLOAD_ENDINGS = _set("""
    map json xsl csv yml yaml tif tiff mp3 m4a aac ogg oga opus wav flac au aif aiff mid ra ram
    mp4 m4v m4s webm ogv mov avi mpg mpeg wmv flv mkv m3u8 mpd ts vtt srt swf class jar
    zip gz tgz bz2 xz zst tar rar 7z exe msi dmg pkg deb rpm apk iso bin
""")
_ICON_FILE = re.compile(r"favicon|^apple-(?:touch-)?icon|^android-chrome|\.(?:ico|webmanifest)$")
_ASSET_FOLDERS = _set("_next _nuxt _astro _image _vercel wp-includes wp-content")
_DOCUMENT_ENDINGS = _set("html htm pdf")
"""These are pages even in a folder of assets or of an API."""
_MACHINE_ENDINGS = _set("xml rss atom rdf ics axd asmx ashx svc env sql db dat bak ini log")
_API_FIRST = _set("api graphql rest rpc ajax jsonapi _api")
_MACHINE_FIRST = _API_FIRST | _set("""
    oauth oauth2 saml sso auth admin administrator actuator cdn-cgi
    feeds socket.io sockjs webhook webhooks phpmyadmin _ah __webpack_hmr
""")
_MACHINE_ALONE = _set("""
    health healthcheck health-check health_check status ping ready up metrics heartbeat ws
    server-status server-info nginx_status stub_status fpm-status
    health/live health/ready health/liveness health/readiness customer/section/load
""")
"""Only as the whole path: /health/sleep and /tag/metrics are pages."""
_MACHINE_ANYWHERE = _set("""
    wp-admin wp-json wp-login.php wp-cron.php wp-signup.php wp-comments-post.php wp-trackback.php
    cron.php api.php load.php ajax.php rest.php remote.php matomo.php piwik.php
    taskrunner.php css.php js.php jquery.php fetch.php thumb.php opensearch_desc.php message-bus
""")
_MACHINE_LAST = _set("""
    feed rss rss2 atom trackback healthz readyz livez _health
    login logout signin signout sign-in sign-out sign_in sign_out log-in log-out logon logoff
""")
_SCRIPT_ENDINGS = _set("php asp aspx jsp do action cgi cfm html htm")
_LISTINGS = _set("tag tags category categories topic topics wiki")
"""After one of these comes a subject, such as /tag/rss, /wiki/Node.js or /wiki/File:A.jpg."""
MANUALS = _set("""
    doc docs documentation reference manual guide guides developer developers help learn wiki
""")
"""Below one of these, /login and /api/users are what a page is about."""
_WIKI_TITLE = re.compile(r"/wiki/(?:[A-Z.]|%[C-F])[^/]*$")
_VERSIONED_API = re.compile(r"/api/v?[0-9]")
_MACHINE_QUERY = re.compile(
    r"&(?:(?:feed|rest_route|wc-ajax|wc-api|doing_wp_cron|_rsc|_data|preview|wordfence_\w+"
    r"|customize_changeset_uuid)[=&]|(?:format|type)=(?:feed|rss|atom|json)&|action=raw&)"
)
_PROBE_QUERY = re.compile(r"\.\.(?:/|%2F)|%00")
"""An attempt at a file. `shortening` takes a query without `..` and `%00` for harmless."""
_PROBED_SCRIPTS = _set("phpinfo php_info eval-stdin wp-config setup-config adminer xmlrpc")
"""Scanners try their backups too, such as wp-config.php~."""
_PROBE_SEGMENT = re.compile(
    r"\.(?:env(?:[._-].*)?|git|svn|hg|aws|ssh|docker|htpasswd|ds_store)"
    rf"|(?:{'|'.join(sorted(_PROBED_SCRIPTS))})\.php.*|wlwmanifest\.xml"
    r"|(?:backup|dump|db|database)\.sql|[\w.-]+\.(?:env|bak)"
)
MISSING_PAGES = ("th1s_1s_a_4o4", "404testpage", "nmaplowercheck")
"""How the names begin by which scanners learn what a site's error page looks like."""
_ATTACKED_FORMS = _set("wp-login.php wp-comments-post.php wp-trackback.php")
_ATTACKED_FOLDERS = _set("administrator phpmyadmin")
NAMES_IN_RULES = frozenset(["txt"]).union(
    *(_EMBEDDED_ENDINGS, _DOWNLOAD_ENDINGS, _MACHINE_ENDINGS, _ASSET_FOLDERS),
    *(_MACHINE_FIRST, _MACHINE_ALONE, _MACHINE_ANYWHERE, _MACHINE_LAST, _PROBED_SCRIPTS),
)
"""A path is a page if it has no word of these, no segment that starts with a dot, and none of
MISSING_PAGES. `shortening` relies on that."""
_CACHED_PATHS = 1024
"""Many new URLs differ from a recent one only in their query."""


def non_page(path: str, query: str, is_document: bool = False) -> NonPage | None:
    """Return what a canonical path is instead, if it is no page.

    `is_document` says that a browser showed the answer as HTML, so it is no file and no API.
    """
    other = _non_page_by_path(path, is_document)
    if not query or (other and other.outcome == Outcome.ASSET):
        return other
    if _PROBE_QUERY.search(query):
        return _PROBE
    return other or (ENDPOINT if _MACHINE_QUERY.search(f"&{query}&") else None)


@lru_cache(_CACHED_PATHS)
def _non_page_by_path(path: str, is_document: bool) -> NonPage | None:
    whole = path.lower().strip("/")
    segments = whole.split("/")
    first, last = segments[0], segments[-1]
    stem, dot, ending = last.rpartition(".")
    if not dot:
        ending = ""
    if is_document and first in _API_FIRST:
        first = ""
    if is_document and (ending in _EMBEDDED_ENDINGS or ending in _DOWNLOAD_ENDINGS):
        ending = ""
    if ending not in _EMBEDDED_ENDINGS and "/wiki/" in path and _WIKI_TITLE.search(path):
        whole = last = ending = ""
    elif len(segments) > 1 and segments[-2] in _LISTINGS and (ending in ("", "js") or ":" in last):
        last = ending = ""
    elif path[-1] != "/" and ending in _EMBEDDED_ENDINGS:
        return _ICON if _ICON_FILE.search(last) else EMBEDDED
    if ending in _DOCUMENT_ENDINGS:
        first = ""
    elif "." in whole and any(map(_PROBE_SEGMENT.fullmatch, segments)):
        return _PROBE
    if first in _ASSET_FOLDERS:
        return DOWNLOAD if ending or path[-1] == "/" else EMBEDDED
    if ending in _DOWNLOAD_ENDINGS and path[-1] != "/":
        return DOWNLOAD
    if last.startswith(MISSING_PAGES):
        return _PROBE
    is_named = (stem if ending in _SCRIPT_ENDINGS else last) in _MACHINE_LAST or (
        "/api/" in whole and not is_document and _VERSIONED_API.search(whole)
    )
    if (
        first in _MACHINE_FIRST
        or first.startswith(".")
        or (is_named and MANUALS.isdisjoint(segments))
        or ending in _MACHINE_ENDINGS
        or (ending == "txt" and len(segments) == 1)
        or whole in _MACHINE_ALONE
        or not _MACHINE_ANYWHERE.isdisjoint(segments)
    ):
        if last in _ATTACKED_FORMS or first in _ATTACKED_FOLDERS:
            return _LOGIN
        return _ROBOTS_TXT if path == "/robots.txt" else ENDPOINT
    return None
