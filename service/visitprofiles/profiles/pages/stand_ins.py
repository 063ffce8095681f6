"""Names for the private pages of a warm start, so that a backup can do without their URLs.

A stand-in is the URL with a hash for each step that no public page has. It keeps its place in the
tree of paths, so a restored model gives every session the memberships that it gave before.
"""

import re
from collections.abc import Callable, Iterable
from hashlib import blake2b

from visitprofiles.profiles.pages.hierarchy import Hierarchy, is_dated
from visitprofiles.sessions.tree import STEP

_STEP = re.compile(STEP)
_HASHED = re.compile(r"\?? [0-9a-f]{16}")
"""No page has a space."""
_PLAIN_LENGTH = 3
"""A hash would not hide so short a step, which may be a month or a day that paths leave out."""


def withholder(public: Iterable[str], hierarchy: Hierarchy) -> Callable[[str], str]:
    """Return the function that gives a page its stand-in. A public page keeps its URL."""
    known = {*hierarchy.prefix, *(step for url in public for step in _STEP.findall(url))}

    def is_private(step: str) -> bool:
        is_plain = len(step) <= _PLAIN_LENGTH or is_dated(f"/{step}/")
        return not (step in known or is_plain or " " in step)

    return lambda url: _replace_steps(url, is_private)


class StandIns:
    """Those among the pages of a warm start. It is false when there is none, as after any fit."""

    def __init__(self, pages: Iterable[str], hierarchy: Hierarchy) -> None:
        self.names = {page for page in pages if " " in page and _HASHED.search(page)}
        self._hashed = {step for name in self.names for step in _HASHED.findall(name)}
        self._by_paths = hierarchy.kind == "paths"

    def __bool__(self) -> bool:
        return bool(self.names)

    def name_of(self, url: str) -> str:
        """Return what the warm start calls `url`, or would call it by its folders."""
        name = _replace_steps(url, lambda step: _hashed(step) in self._hashed)
        return name if self._by_paths or name in self.names else url


def retired(page: str) -> str:
    """Return a stand-in as a name that no URL leads to any more."""
    return _HASHED.sub(lambda step: step[0].replace(" ", " -"), page)


def _replace_steps(url: str, is_private: Callable[[str], bool]) -> str:
    return _STEP.sub(lambda step: _hashed(step[0]) if is_private(step[0]) else step[0], url)


def _hashed(step: str) -> str:
    digest = blake2b(step.encode(errors="replace"), digest_size=8).hexdigest()
    return f"? {digest}" if step.startswith("?") else f" {digest}"
