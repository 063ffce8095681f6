"""Texts from a folder or a JSON Lines file."""

import json
from dataclasses import dataclass, field
from html.parser import HTMLParser
from pathlib import Path

from visitprofiles.errors import UserError

_HTML = (".html", ".htm")
_SUFFIXES = (".txt", ".md", ".rst", *_HTML)


@dataclass(frozen=True)
class Collection:
    names: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Each file or line that could not be read, with the reason."""


def read_collection(path: Path, text_field: str = "text") -> Collection:
    """Read the text and HTML files under a folder, or one JSON object a line, named by its `id`."""
    try:
        collection = _read_folder(path) if path.is_dir() else _read_lines(path, text_field)
    except OSError as error:
        raise UserError(f"Can't read {path}: {error.strerror}.") from error
    if not collection.texts:
        wanted = f"a folder of {', '.join(_SUFFIXES)} files, or a JSON Lines file"
        cause = "".join(f" {reason}." for reason in collection.skipped[:1])
        raise UserError(f"No documents in {path}.{cause} Give {wanted}.")
    return collection


def _read_folder(folder: Path) -> Collection:
    collection = Collection()
    for path in sorted(folder.rglob("*")):
        name, suffix = path.relative_to(folder).as_posix(), path.suffix.lower()
        if suffix not in _SUFFIXES or "/." in f"/{name}" or not path.is_file():
            continue
        try:
            text = path.read_text("utf-8-sig")
        except (UnicodeError, OSError) as error:
            collection.skipped.append(f"{name}: {_reason(error)}")
        else:
            collection.names.append(name)
            collection.texts.append(_VisibleText.of(text) if suffix in _HTML else text)
    return collection


def _read_lines(path: Path, text_field: str) -> Collection:
    collection = Collection()
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                record = json.loads(line.decode("utf-8-sig"))
            except (ValueError, RecursionError) as error:
                collection.skipped.append(f"Line {number}: {_reason(error)}")
                continue
            if isinstance(record, dict) and isinstance(record.get(text_field), str):
                collection.names.append(str(record.get("id", f"line {number}")))
                collection.texts.append(record[text_field])
            else:
                collection.skipped.append(f"Line {number}: no text in the field {text_field!r}")
    return collection


def _reason(error: Exception) -> str:
    if isinstance(error, OSError):
        return str(error.strerror)
    return "not UTF-8" if isinstance(error, UnicodeError) else "not JSON"


class _VisibleText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self._pieces: list[str] = []
        self._hidden = False

    @classmethod
    def of(cls, html: str) -> str:
        parser = cls()
        parser.feed(html.replace("<![", "<!"))  # The parser gives up at an unknown marked section.
        parser.close()
        return " ".join(parser._pieces)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._hidden = tag in ("script", "style")

    def handle_endtag(self, tag: str) -> None:
        self._hidden = False

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self._pieces.append(data)
