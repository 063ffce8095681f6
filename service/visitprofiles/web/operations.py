"""Metrics and probes, which every role has."""

from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from visitprofiles.roles import Service

_TEXT: dict[str, Any] = {"response_class": PlainTextResponse, "tags": ["Operations"]}
_FAILING = {"description": "It is not.", "content": {"text/plain": {"schema": {"type": "string"}}}}


def add_operations_routes(router: APIRouter, service: Service) -> None:
    @router.get("/metrics", **_TEXT)
    async def metrics() -> Response:
        """This process's metrics, for Prometheus."""
        return Response(
            generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4
        )

    @router.get("/healthz", responses={503: _FAILING}, **_TEXT)
    async def health() -> Response:
        """Whether every loop of this process is turning. If not, restart it."""
        return _verdict(service.healthy(), "stuck")

    @router.get("/readyz", responses={503: _FAILING}, **_TEXT)
    async def readiness() -> Response:
        """Whether this process can do the work of its roles."""
        return _verdict(service.ready(), "not ready")


def _verdict(is_well: bool, otherwise: str) -> Response:
    return PlainTextResponse("ok\n") if is_well else PlainTextResponse(f"{otherwise}\n", 503)
