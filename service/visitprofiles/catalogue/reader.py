"""Reads a catalogue, and reads it again when it changes."""

import time
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from visitprofiles.catalogue import limits
from visitprofiles.catalogue.columns import has_url_column
from visitprofiles.catalogue.fetching import (
    Document,
    FolderOrigin,
    Missing,
    origin_of,
    shown,
)
from visitprofiles.catalogue.formats import CellRows, decompressed, read_rows
from visitprofiles.catalogue.limits import CatalogueError
from visitprofiles.catalogue.listing import Catalogue
from visitprofiles.errors import UserError
from visitprofiles.settings import Settings

CUT_SHORT_SECONDS = 60
"""How long a table that looks half written must stay as it is, to be believed."""


class CatalogueStatus(BaseModel):
    """The catalogue that this process serves."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    pages: int = 0
    available: int = 0
    read_at: datetime | None = None
    """When it was last found to be up to date. Null until one is read, and lists are then empty."""
    error: str | None = None
    """Why the latest read failed. The last good catalogue is still served."""


def load_catalogue(settings: Settings) -> Catalogue | None:
    """Return the catalogue that the settings name, if any. Raises `CatalogueError`."""
    return CatalogueReader(settings.catalogue).read(settings) if settings.catalogue else None


class _Part(NamedTuple):
    """One file of a catalogue."""

    document: Document
    size: int
    """Once decompressed."""
    sitemaps: list[str]
    """The URLs that it names, if it is an index."""
    rows: CellRows | None = None
    """None once they have been used, since they take much room."""


class CatalogueReader:
    """Holds the bytes of each file, so that a change to one sitemap fetches no other."""

    def __init__(self, setting: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._origin, self._clock = origin_of(setting), clock
        self._parts: dict[str, _Part] = {}
        self._parsed: Catalogue | None = None
        """What those parts give."""
        self._changed_at = 0.0
        self._accepted: tuple[Catalogue, bytes] | None = None
        """The last that was returned, and its file."""

    def file_versions(self) -> list[object]:
        """Return what differs once a local file has been written to, without reading any."""
        if not isinstance(self._origin, FolderOrigin):
            return []
        return [*map(self._origin.version, self._parts or [self._origin.root])]

    def read(self, settings: Settings) -> Catalogue:
        """Return the same object until the files or `settings` change. Raises `CatalogueError`."""
        try:
            parts, foreign = self._fetch_all()
            is_new = parts.keys() != self._parts.keys() or any(
                part.rows is not None for part in parts.values()
            )
            if is_new or not self._parsed or self._parsed.settings is not settings:
                self._parsed = _catalogue_of(parts.values(), foreign, settings)
                self._changed_at = self._clock()
            self._parts = {location: part._replace(rows=None) for location, part in parts.items()}
            return self._unless_cut_short(self._parsed)
        except CatalogueError as error:
            raise type(error)(f"Can't read the catalogue {self._origin.name}. {error}") from None

    def _fetch_all(self) -> tuple[dict[str, _Part], list[str]]:
        """Return the parts by location, and the sitemaps that only another host has."""
        origin, parts, foreign, rows = self._origin, {}, [], 0
        room, deadline = limits.MAX_BYTES, time.monotonic() + limits.FETCH_SECONDS
        queue, urls = [origin.root], {origin.root: ""}
        for location in queue:
            try:
                parts[location] = part = self._fetch(location, room, deadline)
            except CatalogueError as error:
                if isinstance(error, Missing) and not origin.owns(urls[location]):
                    foreign.append(urls[location])
                    continue
                place = f"In {shown(urls[location])}: " if parts else ""
                raise type(error)(f"{place}{error}") from None
            room, rows = room - part.size, rows + len(part.rows or ())
            for url in part.sitemaps[: 2 * limits.MAX_SITEMAPS]:
                if (sitemap := origin.locate(url)) not in urls:
                    queue.append(sitemap)
                    urls[sitemap] = url
            if max(len(queue) - 1, len(part.sitemaps)) > limits.MAX_SITEMAPS:
                raise CatalogueError(f"It lists over {limits.MAX_SITEMAPS:,} sitemaps.")
            if rows > limits.MAX_ROWS:
                raise limits.too_many_rows()
        return parts, foreign

    def _fetch(self, location: str, room: int, deadline: float) -> _Part:
        held = self._parts.get(location)
        document = self._origin.fetch(location, held.document if held else None, room, deadline)
        if held and held.document.data == document.data:
            return held._replace(document=document)
        return _parsed(document, room)

    def _unless_cut_short(self, catalogue: Catalogue) -> Catalogue:
        """A table has no closing mark, so half of one can be read without an error."""
        data = self._parts[self._origin.root].document.data
        if self._accepted and self._accepted[0] is not catalogue:
            is_recent = self._clock() - self._changed_at < CUT_SHORT_SECONDS
            if is_recent and _looks_cut_short(catalogue, data, *self._accepted):
                raise CatalogueError(
                    "It looks half written, since it is only the start of the last one. "
                    f"It will be used if it stays like this for {CUT_SHORT_SECONDS} s."
                )
        self._accepted = catalogue, data
        return catalogue


def _parsed(document: Document, room: int) -> _Part:
    data = decompressed(document.data, room)
    try:
        rows, are_sitemaps = read_rows(data)
    except UserError as error:  # The reader of tables knows nothing of catalogues.
        raise CatalogueError(str(error)) from None
    if are_sitemaps:
        return _Part(document, len(data), [row["link"] for row in rows if row.get("link")], [])
    return _Part(document, len(data), [], rows)


def _catalogue_of(parts: Iterable[_Part], foreign: list[str], settings: Settings) -> Catalogue:
    files: list[CellRows] = []
    for part in parts:
        files.append(part.rows or _parsed(part.document, limits.MAX_BYTES).rows or [])
        if sum(map(len, files)) > limits.MAX_ROWS:
            raise limits.too_many_rows()
    rows = files[0] if len(files) == 1 else [row for file in files for row in file]
    catalogue = Catalogue.of(rows, settings)
    for url in foreign:
        catalogue.problems.note("are left out, since they are sitemaps on other hosts", url)
    if not catalogue.entries:
        raise _why_empty(rows, catalogue)
    return catalogue


def _looks_cut_short(new: Catalogue, data: bytes, old: Catalogue, old_data: bytes) -> bool:
    """It is a table of the first pages in order: under half, or up to the middle of a line."""
    if data.rstrip().endswith((b">", b"]")):
        return False
    if len(new.entries) >= len(old.entries):
        is_mid_line = old_data[len(data) : len(data) + 1].strip() and not data.endswith(b"\n")
        return bool(is_mid_line) and old_data.startswith(data)
    whole = new.entries.table["page"].head(max(len(new.entries) - 1, 1))
    is_mid_line = old_data.endswith(b"\n") and not data.endswith((b"\n", b"}"))
    return whole.equals(old.entries.table["page"].head(len(whole))) and (
        2 * len(new.entries) < len(old.entries) or is_mid_line
    )


def _why_empty(rows: CellRows, catalogue: Catalogue) -> CatalogueError:
    if rows and not any(map(has_url_column, rows)):
        return CatalogueError("No row has a `url`.")
    for problem, examples in catalogue.problems.examples.items():
        if "left out" in problem:
            return CatalogueError(f"It lists no page. Its rows {problem}, such as {examples[0]!r}.")
    return CatalogueError("It lists no page.")
