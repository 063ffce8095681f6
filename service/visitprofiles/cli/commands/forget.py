"""`visitprofiles forget`"""

from typing import TYPE_CHECKING, Annotated

import typer

from visitprofiles.cli.flags import SITE_STORE, with_settings
from visitprofiles.errors import UserError
from visitprofiles.settings import Settings

if TYPE_CHECKING:
    from visitprofiles.roles.forgetting import Erased

_ID = typer.Option(metavar="ID", help="The visitor's cookie or user id, as the log has it.")
_IP = typer.Option(metavar="ADDRESS", help="The address of a visitor who has no id.")
_AGENT = typer.Option(metavar="TEXT", help="That visitor's whole user agent.")


@with_settings(also=SITE_STORE)
def forget(
    settings: Settings,
    visitor_id: Annotated[str | None, _ID] = None,
    ip: Annotated[str | None, _IP] = None,
    user_agent: Annotated[str | None, _AGENT] = None,
) -> None:
    """Erase a visitor's views from a site's Redis, for good."""
    if ip is None and (visitor_id is None or user_agent is not None):
        raise UserError("Name the visitor: --visitor-id ID, or --ip ADDRESS --user-agent TEXT.")
    if settings.redis and not settings.visitor_key:
        raise UserError("Set VISITPROFILES_VISITOR_KEY to the service's key, which finds visitors.")

    import asyncio

    from visitprofiles.cli.site_store import site_store
    from visitprofiles.roles.forgetting import Person, erase

    async def work() -> "Erased":
        async with site_store(settings) as store:
            return await erase(Person(visitor_id, ip, user_agent), settings, store)

    erased = asyncio.run(work())
    if erased.open_views or erased.window_views or erased.window_markers:
        print(f"Views erased from open sessions: {erased.open_views:,}")
        print(
            f"The next model erases the visitor from the window: {erased.window_views:,} of its "
            f"views, and {erased.window_markers:,} other requests, such as for assets"
        )
    else:
        print(
            f"Site {settings.site} holds nothing of this visitor. If it should, check the values."
        )
    print("Their lines up to now will be skipped, if they are read again from Kafka.")
    if erased.views_with_ids:
        raise UserError(
            f"Views from this address and agent that have a visitor id: {erased.views_with_ids:,}. "
            "They may be someone else's, so they stay. To erase them, give --visitor-id."
        )
