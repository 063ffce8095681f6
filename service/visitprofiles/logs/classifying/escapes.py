"""Undoes the backslash escapes that servers and JSON put into logged text."""

import re

_BACKSLASH = ord("\\")
"""`in` finds a number among bytes ten times as fast as it finds bytes."""
_ESCAPE = re.compile(rb'\\x([0-9a-fA-F]{2})|((?:\\u[0-9a-fA-F]{4})+)|\\(["\\])')


def unescape(value: bytes) -> bytes:
    return _ESCAPE.sub(_unescaped, value) if _BACKSLASH in value else value


def _unescaped(match: re.Match[bytes]) -> bytes:
    if match[1]:
        return bytes([int(match[1], 16)])
    if match[2]:
        units = bytes.fromhex(match[2].replace(b"\\u", b"").decode())
        return units.decode("utf-16-be", "replace").encode()
    return match[3]
