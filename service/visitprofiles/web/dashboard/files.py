"""The dashboard's scripts and styles, as they lie in the package."""

import re
from graphlib import TopologicalSorter
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

_FOLDER = files(__package__)
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w-]+\.js)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def read(name: str) -> str:
    return _FOLDER.joinpath(name).read_text(encoding="utf-8")


def chart_library() -> str:
    """Return plotly.js, which the plotly package ships. Its Python side is never imported."""
    script = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    return Path(str(script)).read_text(encoding="utf-8")


def stylesheet() -> str:
    names = ("theme", "layout", "answers", "controls", "figures", "tables", "profiles", "print")
    return "\n".join(read(f"styles/{name}.css") for name in names)


def joined_modules(entry: str) -> str:
    """Return `entry` after all that it imports, as one script. So top-level names must differ."""
    sources: dict[str, str] = {}
    waiting = [entry]
    while waiting:
        name = waiting.pop()
        if name not in sources:
            sources[name] = read(f"scripts/{name}")
            waiting += _IMPORT.findall(sources[name])
    needs = {name: _IMPORT.findall(source) for name, source in sources.items()}
    ordered = "\n".join(map(sources.__getitem__, TopologicalSorter(needs).static_order()))
    return _EXPORT.sub("", _IMPORT.sub("", ordered))
