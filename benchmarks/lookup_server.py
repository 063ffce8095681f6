"""`visitprofiles`, with one more route that does a single Redis read and nothing else.

That route comes first, and passes through the same server, access rules and Redis client.
"""

from starlette.responses import Response
from starlette.routing import Route

from visitprofiles import cli
from visitprofiles.web import app, server


def create_app(service, settings):
    async def bare(request):
        views = await service.store.open_views(int(request.scope["query_string"]))
        return Response(
            b'{"visitor_found":true}' if views else b"{}", media_type="application/json"
        )

    application = app.create_app(service, settings)
    application.router.routes.insert(0, Route("/bare", bare))
    return application


if __name__ == "__main__":
    server.create_app = create_app
    cli.main()
