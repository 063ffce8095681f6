"""The words that say what a page is about, in any script."""

import re
from array import array
from collections.abc import Iterable, Sequence
from itertools import takewhile
from unicodedata import category, normalize
from urllib.parse import unquote

import numpy as np
from scipy.sparse import csr_array

from visitprofiles.catalogue import Listing
from visitprofiles.logs.classifying.urls import without_spelling

_MARKS = "".join(each for each in map(chr, range(0x300, 0x2000)) if category(each)[0] == "M")
"""Vowel signs and accents, which `\\w` leaves out."""
_CHINESE_AND_JAPANESE = "\u3041-\u30fa\u30fc\u3400-\u9fff"
_SOUTHEAST_ASIAN = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_UNSPACED = re.compile(f"([{_CHINESE_AND_JAPANESE}]+)|([{_SOUTHEAST_ASIAN}]+)")
_WORD = re.compile(rf"[\w{_MARKS}]+")
_CAMEL_CASE = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z]{2})")
_ENDING = re.compile(r"\.[A-Za-z][A-Za-z0-9]{1,4}$")
_MIN_TITLE_WORDS = 3
"""A folder with this many words is a title, as in `/how-to-fold-maps/123`."""


def slug(url: str) -> str:
    """Return the part of a URL that names its page: a title, the last step or a query's values."""
    path, _, query = without_spelling(url).partition("?")
    *folders, last = path.split("/")[1:] or [""]
    titles = [folder for folder in folders if folder.count("-") >= _MIN_TITLE_WORDS - 1]
    names = [pair.partition("=")[2] for pair in query.split("&")] if query else []
    return normalize("NFKC", unquote(" ".join([*titles, *(names or [_ENDING.sub("", last)])])))


def page_text(url: str, listing: Listing | None) -> str:
    """Return a page's slug, with its title and tags if a catalogue has them."""
    if text := listing and listing.text(url):
        return normalize("NFKC", f"{slug(url)} {text}")
    return slug(url)


def phrase(text: str) -> list[str]:
    """Return the runs of letters and digits in `text`."""
    return _WORD.findall(text.replace("_", " "))


def page_words(url: str, listing: Listing | None = None) -> list[str]:
    """Return a page's distinct words, in lower case. This is the one source of them.

    Numbers and single letters are none. In scripts without spaces, every two or three characters
    in a row stand for a word.
    """
    text = _CAMEL_CASE.sub(" ", page_text(url, listing)).lower()
    if not text.isascii():
        text = _UNSPACED.sub(_character_grams, text)
    return list(dict.fromkeys(word for word in phrase(text) if word[1:] and not word.isdigit()))


def _character_grams(run: re.Match[str]) -> str:
    text, size = run[0], 2 if run[1] else 3
    starts = range(max(len(text) - size, 0) + 1)
    return "".join(f" {text[start : start + size]} " for start in starts)


def whole_word(word: str, texts: Iterable[str]) -> str:
    """Extend a piece of a script without spaces, as far as the `texts` that have it agree."""
    if not _UNSPACED.fullmatch(word):
        return word
    runs = [run[0] for text in texts for run in _UNSPACED.finditer(text) if word in run[0]]
    before = _common_start([run.partition(word)[0][::-1] for run in runs])[::-1]
    return before + word + _common_start([run.partition(word)[2] for run in runs])


def _common_start(texts: list[str]) -> str:
    agreed = takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))
    return "".join(column[0] for column in agreed)


def word_table(urls: Sequence[str], listing: Listing | None = None) -> tuple[list[str], csr_array]:
    """Return the words of these pages, and a `[page, word]` table of ones."""
    return table_of_words(page_words(url, listing) for url in urls)


def table_of_words(of_pages: Iterable[Sequence[str]]) -> tuple[list[str], csr_array]:
    numbers: dict[str, int] = {}
    columns, offsets = array("q"), array("q", [0])
    for words in of_pages:
        columns.extend([numbers.setdefault(word, len(numbers)) for word in words])
        offsets.append(len(columns))
    cells = np.ones(len(columns), np.float32), np.array(columns), np.array(offsets)
    return list(numbers), csr_array(cells, (len(offsets) - 1, len(numbers)))
