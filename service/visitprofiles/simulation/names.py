"""What the pages of the simulated site, an outdoor shop, are called."""

import numpy as np

COMMON_PAGES = ("", "search", "cart", "delivery", "about", "contact")
"""Pages that every profile shares, the home page first."""

SHELVES_PER_SECTION = 3

_SECTIONS = {
    "hiking": ("boots", "backpacks", "trails"),
    "cycling": ("bikes", "helmets", "routes"),
    "camping": ("tents", "stoves", "sleeping-bags"),
    "running": ("shoes", "watches", "training"),
    "climbing": ("ropes", "harnesses", "crags"),
    "kayaking": ("boats", "paddles", "rivers"),
    "skiing": ("skis", "goggles", "resorts"),
    "fishing": ("rods", "reels", "lakes"),
    "surfing": ("boards", "wetsuits", "beaches"),
    "birding": ("binoculars", "feeders", "reserves"),
    "sailing": ("dinghies", "jackets", "harbours"),
    "stargazing": ("telescopes", "mounts", "charts"),
}
CROWD_SECTION = ("festival", ("tickets", "talks", "travel"))

_FIRST_WORDS = (
    *("alder", "aspen", "basalt", "birch", "canyon", "cedar", "comet", "delta", "ember", "falcon"),
    *("fern", "fjord", "glacier", "granite", "heron", "juniper", "kestrel", "larch", "lynx"),
    *("maple", "meadow", "otter", "pine", "raven", "rowan", "sierra", "tundra", "willow"),
)
_SECOND_WORDS = ("bay", "creek", "crest", "grove", "pass", "peak", "point", "ridge", "rock", "vale")


def section_names(index: int) -> tuple[str, tuple[str, ...]]:
    """Return a section's name and those of its shelves. Past the list, names get a number."""
    lap, position = divmod(index, len(_SECTIONS))
    name, shelves = list(_SECTIONS.items())[position]
    return _numbered(name, lap), shelves


def item_names(count: int, rng: np.random.Generator) -> list[str]:
    """Return `count` different names, such as `granite-ridge`."""
    pairs = [f"{first}-{second}" for first in _FIRST_WORDS for second in _SECOND_WORDS]
    rng.shuffle(pairs)
    return [_numbered(pairs[item % len(pairs)], item // len(pairs)) for item in range(count)]


def _numbered(name: str, lap: int) -> str:
    return f"{name}-{lap + 1}" if lap else name
