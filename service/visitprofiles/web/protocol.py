"""uvicorn's HTTP protocol, with a cap on a request's head, which it would hold at any size."""

import orjson
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from visitprofiles.web.limits import HEADERS_TOO_LONG, MAX_HEADER_BYTES, MAX_URL_BYTES, URL_TOO_LONG

_MAX_HEAD_BYTES = MAX_URL_BYTES + MAX_HEADER_BYTES
_LINGER_SECONDS = 1


class CappedProtocol(HttpToolsProtocol):
    url = b""
    _in_head = _refused = False
    _head_bytes = 0
    """Received for this request's head, after the packet that began it."""

    def data_received(self, data: bytes) -> None:
        if self._refused:
            return
        if self._in_head:
            self._head_bytes += len(data)
        super().data_received(data)
        if self._in_head and self._head_bytes > _MAX_HEAD_BYTES and not self._refused:
            self._refuse(*(URL_TOO_LONG if len(self.url) > MAX_URL_BYTES else HEADERS_TOO_LONG))

    def on_message_begin(self) -> None:
        self._in_head, self._head_bytes = True, 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._in_head = False
        super().on_headers_complete()

    def send_400_response(self, msg: str) -> None:
        """The parser also gives up on a URL that is merely long."""
        self._refuse(*(URL_TOO_LONG if len(self.url) > MAX_URL_BYTES else (400, msg)))

    def _refuse(self, status: int, detail: str) -> None:
        body = orjson.dumps({"detail": detail})
        head = b"content-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n"
        self.transport.write(STATUS_LINE[status] + head % len(body) + body)
        # Closing while the client still sends would reset the connection, and lose the answer.
        self._refused = True
        self.loop.call_later(_LINGER_SECONDS, self.transport.close)
