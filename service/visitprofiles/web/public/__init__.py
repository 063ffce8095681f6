"""All that a browser may reach: the widget, and lookups by pages alone.

Nothing here knows a visitor, so the answers need no token and any cache may keep them.
"""

from importlib.resources import files
from typing import Annotated, Any, Literal

import orjson
from fastapi import APIRouter, Header, HTTPException, Query, Response
from pydantic import BaseModel, ConfigDict, create_model
from starlette.routing import Route

from visitprofiles.logs.classifying.beacons import REFUSED_STATUS, BeaconType
from visitprofiles.roles import Service
from visitprofiles.web.answers import LookupHandler
from visitprofiles.web.decoding import LookupRoute
from visitprofiles.web.schemas import Lookup, PublicAnswer
from visitprofiles.web.static import StaticFile

_LISTS = "/public/recommendations"
_LIST_CACHING = "public, max-age=30"
"""Short, so that a page that sells out soon leaves the lists."""
_SCRIPT_CACHING = "public, max-age=3600, stale-while-revalidate=86400, stale-if-error=86400"
"""A browser that has the script goes on reporting views while the service is down."""
_PAGE_FIELDS: dict[str, Any] = {
    name: (field.annotation, field)
    for name, field in Lookup.model_fields.items()
    if name in ("page", "limit", "prefix", "host", "exclude")
}
"""The fields of a lookup that name no visitor."""


class _FromWidget(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    vp: Literal["list"] = "list"
    """Tells ingest, under any proxy's prefix, that this request in the log is no page view."""


PublicLookup = create_model("PublicLookup", __base__=_FromWidget, **_PAGE_FIELDS)


def add_public_routes(router: APIRouter, handler: LookupHandler, service: Service) -> None:
    async def public_recommendations(lookup: Annotated[PublicLookup, Query()]) -> Response:
        """The widget's list for a session that is given by its pages. The same for everyone."""
        fields = {name: getattr(lookup, name) for name in _PAGE_FIELDS}
        model = service.model
        found = await handler.answer(Lookup(**fields), is_public=True)
        answer = PublicAnswer(
            recommendations=found["recommendations"],
            audiences=found["audiences"],
            holdout=model.split.share if model else 0,
        )
        is_starting = found["source"] in ("no_model", "no_catalogue")
        headers = {"Cache-Control": "no-store" if is_starting else _LIST_CACHING}
        headers["X-Content-Type-Options"] = "nosniff"
        return Response(orjson.dumps(answer), 200, headers, "application/json")

    async def beacon(
        vp: Annotated[BeaconType, Query(description="What it reports.")],
        sec_fetch_site: Annotated[str, Header(include_in_schema=False)] = "same-origin",
    ) -> None:
        """Stores nothing. A beacon counts when ingest reads its line in the proxy's log."""
        if sec_fetch_site != "same-origin":
            raise HTTPException(REFUSED_STATUS, "A beacon must come from a page of this origin.")

    router.add_api_route(
        _LISTS,
        public_recommendations,
        response_model=PublicAnswer,
        route_class_override=LookupRoute,
        tags=["Widget"],
    )
    router.add_api_route(
        _LISTS, beacon, methods=["POST"], status_code=204, response_class=Response, tags=["Widget"]
    )
    script = StaticFile("text/javascript", widget_script, _SCRIPT_CACHING)
    router.routes.append(Route("/public/widget.js", script, methods=["GET"]))


def widget_script() -> bytes:
    """Return widget.js without its comment lines, blank lines and indentation."""
    lines = map(bytes.strip, files(__package__).joinpath("widget.js").read_bytes().splitlines())
    return b"".join(line + b"\n" for line in lines if line and not line.startswith(b"//"))
