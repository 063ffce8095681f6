"""The HTTP routes: lookups, the model, and metrics and probes."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException, Path, Query, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel, Field

from visitprofiles.experiment import ExperimentResult
from visitprofiles.model import PageList
from visitprofiles.profiles.message import History, ModelMessage, Profile
from visitprofiles.recommend import MAX_LIMIT
from visitprofiles.roles import IngestStatus, Service
from visitprofiles.store import StoreUnavailable
from visitprofiles.web.answers import LookupHandler
from visitprofiles.web.decoding import FORM, LIST_FIELDS, LookupRoute
from visitprofiles.web.limits import MAX_PAGES, MAX_TEXT
from visitprofiles.web.schemas import Lookup, Memberships, Problem, Recommendations, SessionLookup

_TOO_LARGE: dict[int | str, dict[str, Any]] = {
    413: {"model": Problem, "description": "The body is too large."}
}
_TEXT: dict[str, Any] = {"response_class": PlainTextResponse, "tags": ["Operations"]}
_FAILING = {
    "description": "The check failed.",
    "content": {"text/plain": {"schema": {"type": "string"}}},
}
_EXAMPLE = {"page": ["/docs/install", "/docs/configure"]}


class PageLists(BaseModel):
    total: int = Field(description="How many pages match.")
    lists: list[PageList] = Field(description="Of the busiest among them.")


def add_lookup_routes(router: APIRouter, handler: LookupHandler) -> None:
    async def recommendations(lookup: Annotated[Lookup, Query()]) -> Any:
        """The pages that a session is likeliest to want next, without those that it has seen."""
        return await handler.answer(lookup)

    async def recommendations_by_post(lookup: Lookup) -> Any:
        """The same from JSON or a form, which keeps addresses out of URLs and so out of logs."""
        return await handler.answer(lookup)

    async def memberships(lookup: Annotated[SessionLookup, Query()]) -> Any:
        """The profiles that a session belongs to, and how strongly."""
        return await handler.answer(lookup)

    async def memberships_by_post(lookup: SessionLookup) -> Any:
        """The same from JSON or a form, which keeps addresses out of URLs and so out of logs."""
        return await handler.answer(lookup)

    options: dict[str, Any] = {"route_class_override": LookupRoute, "tags": ["Lookups"]}
    for path, shape, answer, by_get, by_post in (
        ("/v1/recommendations", Lookup, Recommendations, recommendations, recommendations_by_post),
        ("/v1/memberships", SessionLookup, Memberships, memberships, memberships_by_post),
    ):
        options["response_model"] = answer
        extra = {"requestBody": {"content": _bodies(shape)}}
        router.add_api_route(path, by_get, methods=["GET"], **options)
        router.add_api_route(
            path, by_post, methods=["POST"], responses=_TOO_LARGE, openapi_extra=extra, **options
        )


def _bodies(shape: type[SessionLookup]) -> dict[str, Any]:
    """Describe both kinds of body, each with an example that works as it stands."""
    schema = shape.model_json_schema()
    encoding = {}
    for name, field in schema["properties"].items():
        # Swagger UI prefers a default to an example, and with neither it sends the word "string".
        default = field.pop("default")
        field["example"] = _EXAMPLE.get(name, "" if default is None else default)
        if name in LIST_FIELDS:
            # In a form, a list is a repeated field, so a list of one page is a lone page.
            listed = {key: field.pop(key) for key in ("type", "items", "maxItems")}
            field["anyOf"] = [listed, {"type": "string"}]
            encoding[name] = {"style": "form", "explode": True}
    form = {"schema": schema, "encoding": encoding}
    return {"application/json": {"example": _EXAMPLE}, FORM: form}


def add_model_routes(router: APIRouter, service: Service) -> None:
    no_model = _problem(503, "There is no model yet.")
    unchanged: dict[int | str, dict[str, Any]] = {304: {"description": "The model is the same."}}

    def message() -> ModelMessage:
        if service.model is None:
            raise HTTPException(503, "There is no model yet.", {"Retry-After": "5"})
        return service.model.message

    @router.get(
        "/v1/profiles", response_model=ModelMessage, responses=no_model | unchanged, tags=["Model"]
    )
    async def profiles(
        if_none_match: Annotated[str, Header(description="The `ETag` of an earlier answer.")] = "",
    ) -> Response:
        """The current model: the message that also goes to the profiles topic."""
        current = message()
        headers = {"ETag": f'"{current.version}"', "Cache-Control": "private, no-cache"}
        if headers["ETag"] in if_none_match:
            return Response(None, 304, headers)
        return Response(current.model_dump_json(), 200, headers, "application/json")

    @router.get(
        "/v1/profiles/{id}", responses=no_model | _problem(404, "No such profile."), tags=["Model"]
    )
    async def profile(id: Annotated[int, Path(description="The profile's `id`.")]) -> Profile:
        """One profile of the current model."""
        for candidate in message().profiles:
            if candidate.id == id:
                return candidate
        raise HTTPException(404, "The current model has no profile with that id.")

    @router.get("/v1/history", tags=["Model"])
    async def history() -> History:
        """Recent models: shares, validity and changes. Empty before the first model."""
        return service.model.profiles.history if service.model else History()

    @router.get("/v1/lists", tags=["Model"])
    async def lists(
        containing: Annotated[
            str, Query(max_length=MAX_TEXT, description="Text in a page's URL or title.")
        ] = "",
        pages: Annotated[int, Query(ge=1, le=MAX_PAGES, description="How many pages.")] = 10,
        limit: Annotated[int, Query(ge=1, le=MAX_LIMIT, description="A list's length.")] = 5,
    ) -> PageLists:
        """What each page recommends to a visitor who has seen no other. Empty before a model."""
        if (model := service.model) is None:
            return PageLists(total=0, lists=[])
        matching = await asyncio.to_thread(model.named_pages, containing)
        found = await asyncio.to_thread(list, model.page_lists(limit, matching[:pages]))
        return PageLists(total=len(matching), lists=found)

    @router.get("/v1/experiment", tags=["Model"])
    async def experiment() -> ExperimentResult:
        """Whether adapting helped: the lift over the holdout. `status` is `off` without one."""
        if service.model is None:
            return ExperimentResult.before_model(service.settings.holdout)
        return service.model.experiment_result

    @router.get(
        "/v1/ingest", responses=_problem(503, "Redis does not answer."), tags=["Operations"]
    )
    async def ingest() -> IngestStatus:
        """Lines read and dropped, and the lag, over all ingest processes."""
        try:
            return await service.ingest_status()
        except StoreUnavailable:
            raise HTTPException(503, "Redis does not answer.") from None


def _problem(status: int, description: str) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Problem, "description": description}}


def add_operations_routes(router: APIRouter, service: Service) -> None:
    @router.get("/metrics", **_TEXT)
    async def metrics() -> Response:
        """This process's metrics, for Prometheus."""
        return Response(
            generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4
        )

    @router.get("/healthz", responses={503: _FAILING}, **_TEXT)
    async def health() -> Response:
        """Whether every loop of this process is making progress. If not, restart it."""
        return _probe_response(service.healthy(), "stuck")

    @router.get("/readyz", responses={503: _FAILING}, **_TEXT)
    async def readiness() -> Response:
        """Whether this process can do the work of its roles."""
        return _probe_response(service.ready(), "not ready")


def _probe_response(is_ok: bool, otherwise: str) -> Response:
    return PlainTextResponse("ok\n") if is_ok else PlainTextResponse(f"{otherwise}\n", 503)
