"""Cuts a stream of bytes into blocks of whole lines, each of which can be parsed alone."""

import codecs

from visitprofiles.logs.formats.templates import W3C_HEADER
from visitprofiles.logs.outcomes import MAX_LINE_BYTES
from visitprofiles.logs.scanning.batches import longest_line
from visitprofiles.logs.scanning.scanner import REPEATED_HEADER

BLOCK_BYTES = 4 << 20
"""Some 20,000 lines, which makes the parser's fixed cost for each batch negligible."""

_HEADER = W3C_HEADER.encode()


class Blocks:
    """The blocks of one file. `unfinished` is the start of a line whose end has not come."""

    def __init__(self) -> None:
        self.unfinished = b""
        self._header = b""
        self._is_new, self._is_flushed = True, False
        self._utf16: codecs.IncrementalDecoder | None = None

    def add(self, data: bytes) -> list[bytes]:
        """Return a batch with the lines that `data` completes, if any."""
        if self._is_new and data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            self._utf16 = codecs.getincrementaldecoder("utf-16")("replace")
        self._is_new = False
        if self._utf16:
            data = self._utf16.decode(data).encode()
        if self._is_flushed and data.startswith((b"\n", b"\r\n")):
            self.unfinished, data = b"", data.partition(b"\n")[2]
        self._is_flushed = False
        if b"\n" not in data:
            data = data[:-1].replace(b"\r", b"\n") + data[-1:]
        end = data.rfind(b"\n") + 1
        batch = []
        if end:
            batch = self._batch(self.unfinished, memoryview(data)[:end])
            self.unfinished = b""
        # A file truncated under its writer starts with zeros. A line too long need not be whole.
        unfinished = (self.unfinished + data[end:]).lstrip(b"\0")
        self.unfinished = unfinished[: 2 * longest_line(unfinished)]
        return batch

    def rest(self) -> list[bytes]:
        """Return a batch with the unfinished line, if any. If that then grows, it comes again."""
        self._is_flushed = bool(self.unfinished)
        return self._batch(self.unfinished) if self.unfinished else []

    def _batch(self, *parts: bytes | memoryview) -> list[bytes]:
        block = b"".join([self._header, *parts])
        if names := last_header(block, 0, len(block)):
            self._header = REPEATED_HEADER + names
        return [block]


def last_header(text: bytes | bytearray, start: int, stop: int) -> bytes | None:
    """Return the field names in the last W3C header among some lines, with a line end."""
    at = stop
    while (at := text.rfind(b"#", start, at)) >= 0:  # A search for one byte is far the quickest.
        at = max(text.rfind(b"\n", start, at) + 1, start)
        if text.startswith((_HEADER, codecs.BOM_UTF8 + _HEADER), at):
            line = text[at : min(at + MAX_LINE_BYTES, stop)].partition(b"\n")[0]
            return bytes(line.partition(_HEADER)[2]) + b"\n"
    return None


def single_lines(batch: list[bytes]) -> list[bytes]:
    """Return the lines of a batch one by one, without their line ends."""
    lines = [line for block in batch for line in block.splitlines()]
    return lines[1:] if lines and lines[0].startswith(REPEATED_HEADER) else lines
