"""What a row's columns mean, under the names and spellings that shops and spreadsheets use."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote, urljoin, urlsplit

import orjson

from visitprofiles.catalogue import limits
from visitprofiles.catalogue.entries import ListedPage

_NAMES = {
    "url": ("url", "link", "loc", "permalink"),
    "title": ("title", "name"),
    "image": ("image", "image_link", "image_url"),
    "available": ("available", "availability", "in_stock", "stock_status", "is_in_stock"),
    "pinned": ("pinned",),
    "tags": ("tags",),
}
"""Each meaning's column is the first of these that a row has."""
_MORE_TAGS = {"tag", "category", "categories", "keywords", "product_type", "brand"}
"""These count as tags, and pass through as well."""

_YES = {"true", "yes", "y", "t", "wahr", "vrai", "verdadero", "vero", "waar", "ja", "oui"}
_NO = {"false", "no", "n", "f", "falsch", "faux", "falso", "onwaar", "nein", "non"}
"""A spreadsheet saves TRUE and FALSE in its own language."""
_AVAILABLE = _YES | {"available", "instock", "limitedavailability", "onlineonly"}
_AVAILABLE |= {"preorder", "backorder", "onbackorder", "buildtoorder", "availablefororder"}
_UNAVAILABLE = _NO | {"unavailable", "notavailable", "outofstock", "soldout", "discontinued"}
_PINNED = _YES | {"x", "pinned"}
_NUMBER = re.compile(r"-?[0-9]{1,9}([.,][0-9]+)?")
_TAG_SEPARATOR = re.compile(r"[,;|>\n]")
_MAX_TAG_TEXT = limits.MAX_TAGS * limits.MAX_TITLE
_CONTROLS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_SAFE_IMAGE = re.compile(r"(https?://[\w-]|/(?!/))[\w.~:/?#@!$&*+,;=%-]*", re.ASCII)


class _Layout(NamedTuple):
    meanings: tuple[str | None, ...]
    """The column for each of `_NAMES`."""
    more_tags: list[str]
    others: list[str]


def _plain(column: str) -> str:
    return re.sub(r"[\s-]+", "_", column.strip().lower().removeprefix("g:").rstrip("?"))


def has_url_column(columns: Iterable[str]) -> bool:
    return any(_plain(column) in _NAMES["url"] for column in columns)


@lru_cache(64)
def _layout(columns: tuple[str, ...]) -> _Layout:
    by_name = {_plain(column): column for column in reversed(columns)}
    meanings = [
        next((by_name[name] for name in names if name in by_name), None)
        for names in _NAMES.values()
    ]
    more_tags = [column for column in columns if _plain(column) in _MORE_TAGS]
    return _Layout(tuple(meanings), more_tags, [it for it in columns if it not in meanings])


def url_of(cells: Mapping[Any, Any]) -> str:
    url = cells.get(_layout(tuple(cells)).meanings[0])
    return url.strip() if isinstance(url, str) else ""


def title_of(cells: Mapping[Any, Any]) -> str:
    return _text(cells.get(_layout(tuple(cells)).meanings[1]))


def read_row(
    cells: Mapping[Any, Any], page: str, link: str, note: Callable[[str, str], None]
) -> ListedPage:
    """`note` is told each problem, with an example. A doubt leaves a page unavailable."""
    layout = _layout(tuple(cells))
    url, title, image, available, pinned, tags = map(cells.get, layout.meanings)
    fields = {name: value for name in layout.others if (value := cells[name]) not in (None, "")}
    if fields and not _fits(fields):
        most = f"{limits.MAX_FIELDS_BYTES:,} bytes"
        note(f"have other columns of over {most}, which are cut", _text(url))
        fields = {}
    if (stock := _number(_text(available), _AVAILABLE, _UNAVAILABLE, 1)) is None:
        note("count as unavailable, since `available` is not true or false", _text(available))
    if (pin := _number(_text(pinned), _PINNED, _NO, 0)) is None:
        note("are not pinned, since `pinned` is not true, false or a number", _text(pinned))
    if (source := _image(image)) == "":
        note("have no image, since it is not an http or https URL or a path", _text(image))
    if isinstance(title, list | dict):
        note("have no title, since it is not text", _text(url))
        title = None
    return ListedPage(
        page=page,
        link=link,
        title=_text(title)[: limits.MAX_TITLE] or None,
        image=source or None,
        available=(stock or 0) > 0,
        pin=max(pin or 0.0, 0.0),
        tags=_tags([tags, *map(cells.get, layout.more_tags)]),
        fields=fields,
    )


def _fits(fields: dict[str, Any]) -> bool:
    try:
        # Nested as in an answer, since the writer has a limit on depth.
        return len(orjson.dumps([[[[fields]]]])) <= limits.MAX_FIELDS_BYTES
    except orjson.JSONEncodeError:
        return False


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, (list, dict)):
        return "[...]" if value else ""
    text = str(value).strip()
    return text if text.isprintable() else _CONTROLS.sub(" ", text).strip()


def _number(text: str, yes: set[str], no: set[str], if_blank: float) -> float | None:
    """Return 1 for a yes, 0 for a no, a number as it is, and None for anything else."""
    if not text:
        return if_blank
    if _NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    word = text.lower().rpartition("schema.org/")[2]
    word = word.replace(" ", "").replace("_", "").replace("-", "")
    return 1.0 if word in yes else 0.0 if word in no else None


def _tags(cells: list[Any]) -> tuple[str, ...]:
    """A cell is a list, or text such as `a, b`, `a > b` or `['a', 'b']`."""
    tags: list[str] = []
    for cell in cells:
        tags += (
            map(_tag, filter(None, cell))
            if isinstance(cell, list)
            else _split_tags(_text(cell)[:_MAX_TAG_TEXT])
        )
    return tuple(dict.fromkeys(filter(None, tags)))[: limits.MAX_TAGS]


@lru_cache(1024)
def _split_tags(text: str) -> tuple[str, ...]:
    return tuple(map(_tag, _TAG_SEPARATOR.split(text)))


def _tag(part: object) -> str:
    tag = _text(part).strip(" []{}'\"").lower()[: limits.MAX_TITLE]
    return tag if tag.strip(".") else ""


def _image(cell: object) -> str | None:
    """Return a URL that is safe in an attribute or in CSS, "" if there is none, or None."""
    text = _text(cell[0] if isinstance(cell, list) and cell else cell)
    if not text:
        return None
    if not _SAFE_IMAGE.fullmatch(text):
        try:
            scheme = "https:" if text.startswith("//") else ""
            whole = urljoin("/", urlsplit(scheme + text).geturl())
        except ValueError:
            return ""
        text = quote(whole, ":/?#@!$&*+,;=%") if text != "[...]" else ""
    return text if len(text) <= limits.MAX_IMAGE_URL and _SAFE_IMAGE.fullmatch(text) else ""
