"""What lookups take and give. Answers are plain dictionaries, which are the quickest to write."""

from typing import Annotated, NotRequired, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from visitprofiles.experiment import Arm
from visitprofiles.recommend import MAX_LIMIT, Recommendation
from visitprofiles.roles.observability.lookup_metrics import AnswerSource
from visitprofiles.web.limits import MAX_PAGES, MAX_TEXT

_Text: TypeAlias = Annotated[str, Field(max_length=MAX_TEXT)]
_documented = with_config(ConfigDict(use_attribute_docstrings=True))


def _whole(number: object) -> object:
    """In JSON, 5.0 is an integer."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


class SessionLookup(BaseModel):
    """A session, named by its visitor, by its pages, or both."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    ip: _Text | None = None
    """The visitor's address, as the log has it."""
    user_agent: _Text | None = None
    """The visitor's `User-Agent` header."""
    visitor_id: _Text | None = None
    """The visitor's cookie or user id, where the service is set to read one from the log."""
    page: Annotated[tuple[str, ...], Field(max_length=MAX_PAGES)] = ()
    """Paths or URLs just viewed, oldest first. They add what the log has not yet delivered."""

    def list_options(self) -> tuple[int, str, str, tuple[str, ...]]:
        """Return the `limit`, `prefix`, `host` and `exclude` of the list that is wanted."""
        return 0, "", "", ()


class Lookup(SessionLookup):
    """A session, and which pages to recommend for it."""

    limit: Annotated[int, Field(ge=1, le=MAX_LIMIT), BeforeValidator(_whole)] = 10
    """How many pages to give, at most."""
    prefix: _Text = ""
    """Give only pages whose path starts with this, such as `/blog/`."""
    host: _Text = ""
    """Give pages of this host, where the log names hosts. By default, the session's own."""
    exclude: Annotated[tuple[str, ...], Field(max_length=MAX_PAGES)] = ()
    """Paths or URLs to leave out, such as those in the cart or already on the screen."""

    def list_options(self) -> tuple[int, str, str, tuple[str, ...]]:
        return self.limit, self.prefix, self.host, self.exclude


@_documented
class Membership(TypedDict):
    id: int
    label: str
    membership: float
    """From 0 to 1."""


@_documented
class AudienceMembership(TypedDict):
    name: str
    membership: float
    """From about 0.5, for a session that is half like the audience, to 1."""


@_documented
class Memberships(TypedDict):
    profiles: list[Membership]
    """Strongest first, down to 0.01. Empty when the session is like no profile."""
    audiences: list[AudienceMembership]
    """The named audiences that the session is in, strongest first. They need no model."""
    source: AnswerSource
    """What the answer rests on.

    - `session`: the visitor's open session, and any `page`.
    - `pages`: `page` alone.
    - `popular`: nothing is known of the session.
    - `store_unavailable`: Redis did not answer, so `page` alone or else popularity.
    - `no_model`: there is no model yet, and only `audiences` can be filled.
    - `no_catalogue`: the catalogue has not been read yet, so no page is recommended.
    """
    visitor_found: bool
    """Whether the visitor has an open session."""
    unknown_pages: list[str]
    """The values of `page` that are no page, or none that the model may name. A rare page is
    among them, and still counts."""
    model_version: int | None
    arm: NotRequired[Arm]
    """With a holdout, for a lookup that names a visitor. In `holdout`, every list is empty."""


@_documented
class Recommendations(Memberships):
    recommendations: list[Recommendation]
    """Best first."""


@_documented
class Link(TypedDict):
    url: str
    """A path on the site, which starts with one slash."""
    title: str
    """Plain text: the catalogue's, or else made from the path."""
    image: str | None
    """From the catalogue."""


@_documented
class PublicAnswer(TypedDict):
    recommendations: list[Link]
    """Best first."""
    audiences: list[AudienceMembership]
    """The named audiences that these pages put a session in, strongest first."""
    holdout: float
    """The share of visitors who must be shown none of this. The browser draws its own arm."""


@_documented
class Problem(TypedDict):
    detail: str
    """What was wrong, and what to do."""
