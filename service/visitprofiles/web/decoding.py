"""Reads a lookup from a query, a form or JSON, and says what is wrong with a request."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, get_type_hints
from urllib.parse import unquote_plus

import orjson
from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from visitprofiles.web.limits import MAX_BODY_BYTES

FORM = "application/x-www-form-urlencoded"
LIST_FIELDS = ("page", "exclude")
_PRIVATE = (b"content-type", b"application/json"), (b"cache-control", b"no-store")
_CACHED_PAIRS, _MAX_CACHED_PAIR = 4096, 512
"""Agents and pages repeat, and undoing their escapes would be a tenth of a lookup."""
_MAX_FIELDS = 20
"""More than any lookup has, so the rest need not be read to refuse it."""
_MAX_PROBLEMS = 5
"""Named in one answer, so that a large bad request does not get a large answer."""


class LookupRoute(APIRoute):
    """A route with one parameter, `lookup`, whose answer needs no checking.

    FastAPI documents it as usual. Its general request handler would cost more than the lookup.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._shape: type[BaseModel] = get_type_hints(self.endpoint)["lookup"]
        self._validate, self.app = self._shape.__pydantic_validator__.validate_python, self._respond

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["method"] == "POST":
                lookup = await _decode_body(Request(scope, receive), self._shape)
            else:
                lookup = self._validate(_fields(scope["query_string"]))
        except ValidationError as error:
            raise HTTPException(422, describe(error.errors())) from None
        answer = await self.endpoint(lookup)
        if isinstance(answer, Response):
            await answer(scope, receive, send)
            return
        body = orjson.dumps(answer)
        headers = [(b"content-length", b"%d" % len(body)), *_PRIVATE]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})


def describe(problems: Sequence[Any]) -> str:
    """Put pydantic's errors in words, without the values: they may be addresses."""
    return " ".join(
        f"{'.'.join(map(str, problem['loc']))[:60] or 'The body'}: {problem['msg']}."
        for problem in problems[:_MAX_PROBLEMS]
    )


async def _decode_body(request: Request, shape: type[BaseModel]) -> BaseModel:
    body = await _read_body(request)
    is_form = request.headers.get("content-type", "").lower().startswith(FORM)
    # curl labels any body a form unless it is told otherwise.
    if is_form and not body.lstrip().startswith(b"{"):
        return shape.model_validate(_fields(body))
    return shape.model_validate_json(body, strict=True)


def _fields(encoded: bytes) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for pair in filter(None, encoded.decode(errors="replace").split("&")):
        if "%" in pair or "+" in pair:
            name, value = (_cached_pair if len(pair) < _MAX_CACHED_PAIR else _unescaped_pair)(pair)
        else:
            name, _, value = pair.partition("=")
        if name in LIST_FIELDS:
            fields.setdefault(name, []).append(value)
        elif name in fields:
            raise HTTPException(
                422, f"{name[:60]}: Only `page` and `exclude` may be given more than once."
            )
        else:
            fields[name] = value
            if len(fields) > _MAX_FIELDS:
                break
    return fields


def _unescaped_pair(pair: str) -> tuple[str, str]:
    name, _, value = pair.partition("=")
    return unquote_plus(name), unquote_plus(value)


_cached_pair = lru_cache(_CACHED_PAIRS)(_unescaped_pair)


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    try:
        async for part in request.stream():
            body += part
            if len(body) > MAX_BODY_BYTES:
                raise HTTPException(413, f"The body is over {MAX_BODY_BYTES} bytes.")
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None
    return bytes(body)
