"""Serves files that are held in memory."""

import asyncio
import gzip
from collections.abc import Callable
from hashlib import blake2b

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

_HEADERS = {
    "Vary": "Accept-Encoding",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Content-Security-Policy": "frame-ancestors 'none'",
}


class StaticFile:
    """An ASGI application. It makes its content on first use, off the event loop."""

    def __init__(
        self, content_type: str, content: bytes | Callable[[], bytes], caching: str = "no-cache"
    ) -> None:
        self._content_type, self._content, self._caching = content_type, content, caching
        self._encodings: tuple[str, bytes, bytes] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._encodings is None:
            self._encodings = await asyncio.to_thread(self._encode)
        await self._respond(Headers(scope=scope), *self._encodings)(scope, receive, send)

    def _respond(self, asked: Headers, tag: str, plain: bytes, packed: bytes) -> Response:
        headers = _HEADERS | {"ETag": f'W/"{tag}"', "Cache-Control": self._caching}
        if tag in asked.get("if-none-match", ""):
            return Response(None, 304, headers)
        if "gzip" in asked.get("accept-encoding", ""):
            return Response(packed, 200, headers | {"Content-Encoding": "gzip"}, self._content_type)
        return Response(plain, 200, headers, self._content_type)

    def _encode(self) -> tuple[str, bytes, bytes]:
        plain = self._content() if callable(self._content) else self._content
        return blake2b(plain, digest_size=8).hexdigest(), plain, gzip.compress(plain, 3)
