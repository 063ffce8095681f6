"""What is known of a window's pages: their paths, their sections, and which may be named."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from visitprofiles.arrays import Bools, Ints
from visitprofiles.sessions import PagePath, Sessions, url_path

_SECTION_LEVELS = 4


@dataclass(frozen=True)
class Catalogue:
    """Every list and array is in the order of the sessions' `urls`."""

    urls: list[str]
    paths: list[PagePath]
    visitors: Ints
    public: Bools
    """Whether enough people viewed the page that naming it gives nobody away."""

    @classmethod
    def of(cls, sessions: Sessions, min_visitors: int) -> Self:
        urls, visitors = sessions.urls.to_list(), sessions.page_visitors
        return cls(urls, [url_path(url) for url in urls], visitors, visitors >= min_visitors)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {url: page for page, url in enumerate(self.urls)}

    @cached_property
    def sections(self) -> tuple[list[str], csr_array]:
        """The folders that hold a public page, and a pages-by-folders table of who is in which."""
        parents: dict[PagePath, int] = {}
        page_parents = [
            parents.setdefault(_folder(url, path), len(parents))
            for url, path in zip(self.urls, self.paths, strict=True)
        ]
        folders: dict[PagePath, int] = {}
        pairs = [
            (parent, folders.setdefault(path[:depth], len(folders)))
            for path, parent in parents.items()
            for depth in range(1, len(path) + 1)
        ]
        rows, columns = np.array(pairs, np.int32).reshape(-1, 2).T
        shape = (len(parents), len(folders))
        table = csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)[page_parents]
        named = np.flatnonzero(self.public @ table)
        paths = list(folders)
        return ["/".join(paths[folder]) + "/" for folder in named], table[:, named]


def _folder(url: str, path: PagePath) -> PagePath:
    """Return the folder that holds a page, with the slash of a hostless URL on its first step."""
    location, mark, _ = url.partition("?")
    steps = path[: len(path) - len(mark) - (not location.endswith("/"))][:_SECTION_LEVELS]
    return ("/" + steps[0], *steps[1:]) if steps and url.startswith("/") else steps
