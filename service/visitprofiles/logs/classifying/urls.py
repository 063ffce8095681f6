"""One spelling for each path, query and host."""

import re
from functools import lru_cache
from urllib.parse import quote_from_bytes, unquote, unquote_to_bytes
from zlib import crc32

from visitprofiles.logs.classifying.escapes import unescape

TOKEN = "{token}"
"""Stands for a token in a page. Real URLs have their braces escaped."""

_UNRESERVED = re.compile(r"[\w.~-]", re.ASCII)
_SAFE = "/:@!$&()*+,;=?%"
_NEEDED_ESCAPE = rb"%(?:[0189A-F][0-9A-F]|2[0-9A-CF]|3[A-F]|[46]0|5[B-E]|7[B-DF])"
_PLAIN = re.compile(rb"(?:[\w.~/:@!$&()*+,;=?-]++|%s)*+" % _NEEDED_ESCAPE)
_PERCENT = re.compile(r"(?:%[89a-fA-F][0-9a-fA-F])+|%([0-9a-fA-F]{2})?")
"""Escapes beyond ASCII are taken by the run, as many languages have dozens in a URL."""
_ESCAPED_CHARACTER = re.compile(r"%[C-F][0-9A-F](?:%[89AB][0-9A-F])+")
_SESSION_ID = re.compile(r";(?:jsessionid|phpsessid|sid)=[^/]*|/\((?:[A-Z]\(\w+\))+\)", re.I)
_HOST = re.compile(rb"((?:[a-z0-9][a-z0-9_-]*\.)*[a-z0-9][a-z0-9_-]*)\.?(?::[0-9]{1,5})?")
_CANONICAL = re.compile(rb"(?=/)(?:/[\w~-][\w.~-]*+)*+/?(?:\?%s)?" % _PLAIN.pattern)
"""The commonest target, which needs no work."""
_INDEX_FILES = tuple(
    f"/{name}.{ending}"
    for name in ("index", "default", "Default")
    for ending in ("html", "htm", "shtml", "php", "asp", "aspx", "jsp")
)
_ABSOLUTE = re.compile(rb"(?:https?|wss?)://(?:[^/?#]*@)?([^/?#]*)/?", re.I)
_ENCODED_WHOLE = re.compile(rb"(?:https?(?:%3A|:))?%2F", re.I)


def decoded_whole(url: bytes) -> bytes:
    """Undo the escaping of a whole URL, which an application may take from a query as it is."""
    return unquote_to_bytes(url) if _ENCODED_WHOLE.match(url) else url


def split_absolute(target: bytes) -> tuple[bytes, bytes] | None:
    """Return the host and the rest of an absolute URL."""
    match = _ABSOLUTE.match(target)
    return (match[1], b"/" + target[match.end() :]) if match else None


def split_target(target: bytes) -> tuple[str, str, str]:
    """Return a target's canonical path, its query, and its route.

    A route is a fragment that starts with `/` or `!/`, by which a single-page app names a page.
    """
    if _CANONICAL.fullmatch(target):
        path, _, query = target.decode().partition("?")
        return path, query, ""
    location, _, fragment = target.partition(b"#")
    path, _, query = escaped(location).partition("?")
    route = fragment.partition(b"#")[0].removeprefix(b"!")
    return resolved(path), query, escaped(route) if route[:1] == b"/" and route[1:] else ""


def without_spelling(page: str) -> str:
    """Return what all spellings of a page share: no `www.`, index file or trailing slash."""
    if "." not in page and "?" not in page:
        return page.removesuffix("/")
    location, mark, query = page.partition("?")
    if location.endswith(_INDEX_FILES):
        location = location.rpartition("/")[0]
    return location.removeprefix("www.").removesuffix("/") + mark + query


def page_hash(page: str) -> int:
    """Return the hash by which a referrer is matched to a page, on any host. It is never 0."""
    return crc32(without_spelling(page[page.find("/") :]).encode()) or 1


def canonical_host(host: bytes) -> str:
    """Return the name in lower case without its port, or nothing if it is no host name."""
    return _canonical_host(host) if len(host) < 260 else ""


@lru_cache(1024)
def _canonical_host(host: bytes) -> str:
    match = _HOST.fullmatch(host.lower())
    return match[1].decode() if match else ""


def escaped(text: bytes) -> str:
    """Return `text` with percent escapes, in upper case, for just the bytes that need them.

    Quotes, brackets, backslashes and control characters are among those.
    """
    if _PLAIN.fullmatch(text):
        return text.decode()
    return _PERCENT.sub(_respelled, quote_from_bytes(unescape(text), _SAFE))


def _respelled(match: re.Match[str]) -> str:
    if not match[1]:
        return "%25" if match[0] == "%" else match[0].upper()
    character = chr(int(match[1], 16))
    return character if _UNRESERVED.match(character) else match[0].upper()


def decoded(url: str) -> str:
    """Return `/caf%C3%A9` as `/café`. Escapes of ASCII, spaces and invisible characters stay."""

    def shown(escapes: re.Match[str]) -> str:
        character = unquote(escapes[0], errors="surrogateescape")
        return character if character.isprintable() else escapes[0]

    return _ESCAPED_CHARACTER.sub(shown, url)


def resolved(path: str) -> str:
    """Return `path` without dot segments, doubled slashes and session ids.

    It starts with exactly one slash, so no browser reads a host in it.
    """
    if ";" in path or "/(" in path:
        path = _SESSION_ID.sub("", path)
    if "//" not in path and "/." not in path and path.startswith("/"):
        return path
    segments: list[str] = []
    for segment in path.split("/"):
        if segment == "..":
            del segments[-1:]
        elif segment not in ("", "."):
            segments.append(segment)
    ending = "/" if segments and path.endswith(("/", "/.", "/..")) else ""
    return "/" + "/".join(segments) + ending
