"""The routes that describe the model and the log that feeds it."""

from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException, Path, Response

from visitprofiles.profiles.message import History, ModelMessage, Profile
from visitprofiles.roles import IngestStatus, Service
from visitprofiles.store import StoreUnavailable
from visitprofiles.web.schemas import Problem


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
