"""The routes that answer for one session."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from visitprofiles.web.answers import Answers
from visitprofiles.web.decoding import FORM, LookupRoute
from visitprofiles.web.schemas import Lookup, Memberships, Problem, Recommendations, SessionLookup

_TOO_LARGE: dict[int | str, dict[str, Any]] = {
    413: {"model": Problem, "description": "The body is too large."}
}


def add_lookup_routes(router: APIRouter, answers: Answers) -> None:
    async def recommendations(lookup: Annotated[Lookup, Query()]) -> Recommendations:
        """The pages that a session is likeliest to want next, without those that it has seen."""
        return await answers.recommendations(lookup)

    async def recommendations_by_post(lookup: Lookup) -> Recommendations:
        """The same from JSON or a form, which keeps addresses out of URLs and so out of logs."""
        return await answers.recommendations(lookup)

    async def memberships(lookup: Annotated[SessionLookup, Query()]) -> Memberships:
        """The profiles that a session belongs to, and how strongly."""
        return await answers.memberships(lookup)

    async def memberships_by_post(lookup: SessionLookup) -> Memberships:
        """The same from JSON or a form, which keeps addresses out of URLs and so out of logs."""
        return await answers.memberships(lookup)

    options: dict[str, Any] = {"route_class_override": LookupRoute, "tags": ["Lookups"]}
    for path, shape, by_get, by_post in (
        ("/v1/recommendations", Lookup, recommendations, recommendations_by_post),
        ("/v1/memberships", SessionLookup, memberships, memberships_by_post),
    ):
        extra = {"requestBody": {"content": {FORM: {"schema": _form_schema(shape)}}}}
        router.add_api_route(path, by_get, methods=["GET"], **options)
        router.add_api_route(
            path, by_post, methods=["POST"], responses=_TOO_LARGE, openapi_extra=extra, **options
        )


def _form_schema(shape: type[SessionLookup]) -> dict[str, Any]:
    """In a form, a list of one page and a lone page are the same."""
    schema = shape.model_json_schema()
    schema["properties"]["page"]["type"] = ["array", "string"]
    return schema
