"""The stored form of a model's parts: a format version, JSON, and named arrays. Never pickle."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from visitprofiles.errors import UserError


class NewerFormatError(UserError):
    """Something stored was written by a later release."""

    def __init__(self, what: str, found: int, known: int) -> None:
        super().__init__(
            f"The stored {what} has format version {found}, and this release reads up to {known}. "
            "Upgrade visitprofiles."
        )


def pack(version: int, fields: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """Return an uncompressed `.npz` file of `arrays`, with `fields` in it as JSON."""
    header = np.frombuffer(orjson.dumps({"version": version, "fields": fields}), np.uint8)
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, _header=header, **arrays)
    return file.getvalue()


def unpack(data: bytes, what: str, version: int) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Return what `pack` was given. Raises `NewerFormatError` for a format past `version`."""
    with np.load(io.BytesIO(data), allow_pickle=False) as file:
        header = orjson.loads(file["_header"].tobytes())
        if header["version"] > version:
            raise NewerFormatError(what, header["version"], version)
        return header["fields"], {name: file[name] for name in file if name != "_header"}
