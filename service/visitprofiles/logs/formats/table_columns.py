"""Which of a table's columns hold which field, by their names.

Names are compared by their letters and digits alone, so `Page URL` is `pageUrl` and `page_url`.
"""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from visitprofiles.logs.formats.custom import custom_keys
from visitprofiles.logs.formats.fields import Field, by_name, chosen_names, fold
from visitprofiles.logs.formats.json_formats import JSON_FORMATS
from visitprofiles.logs.outcomes import MAX_JSON_DEPTH
from visitprofiles.settings import LogSettings

DATES = "date event_date day"
"""Each can be a whole time, or the day of a clock in another column."""
REQUESTS = "request request_line request_uri"
"""A client can write any host into these, so it is not the site's."""
VAGUE_EVENTS = "hit_type type name"
"""These name the event only if some value in them is a page view's name."""
WEAK_IDS = "user username session_id ga_session_id idvisit visit_id session"
"""A server's log has better ways to tell visitors apart."""

_NAMES = {
    Field.TIME: "derived_tstamp | timestamp time datetime ts event_timestamp event_time "
    "event_datetime event_ts timestamp_utc time_utc datetime_utc timestamp_ms time_ms "
    "timestamp_micros unix_time epoch occurred_at viewed_at visited_at visit_time hit_time "
    "request_timestamp | collector_tstamp | server_time | client_event_time | original_timestamp "
    f"| created_at | sent_at | received_at | request_time | time_of_day | {DATES}",
    Field.URL: "amplitude_page_location | url page_url page_location current_url full_url href "
    "request_url document_location | amplitude_page_url | request request_line | request_uri "
    "| uri | cs_uri_stem | path page_path pathname url_path page_urlpath request_path "
    "| amplitude_page_path | page",
    Field.METHOD: "method http_method request_method request_verb",
    Field.QUERY: "query_string url_query page_urlquery",
    Field.HOST: "x_host_header host_header | hostname page_hostname page_urlhost domain_name "
    "| host",
    Field.STATUS: "status status_code http_status response_code elb_status_code",
    Field.ADDRESS: "ip ip_address client_ip request_ip user_ip user_ipaddress remote_ip "
    "remote_addr remote_address visit_ip | remote_host",
    Field.USER_AGENT: "user_agent raw_user_agent http_user_agent",
    Field.VISITOR_ID: "visitor_id visitor client_id anonymous_id user_pseudo_id domain_userid "
    "idvisitor full_visitor_id cookie_id | device_id | distinct_id | amplitude_id | person_id "
    f"| user_id | uid | customer_id | {WEAK_IDS.replace(' ', '|')}",
    Field.REFERRER: "referrer referer page_referrer referrer_url referer_url http_referer "
    "document_referrer | amplitude_previous_page_location",
    Field.EVENT: f"se_action | event_name | event | event_type | action | {VAGUE_EVENTS}",
}
"""A bar divides names by preference. Those between two bars have an equal claim."""
_CONTAINERS = ("", "properties", "event_properties", "event_params", "context_page", "context")
"""What exports nest their columns in, by preference."""
_NESTED = (Field.TIME, Field.URL, Field.ADDRESS, Field.USER_AGENT, Field.VISITOR_ID, Field.REFERRER)
"""A `status` or `method` among an event's properties is the site's own, and not HTTP's."""
_NOT_COLUMNS = (Field.MESSAGE, Field.TAIL)
_CACHED_NAMES = 4096


class Role(NamedTuple):
    field: Field
    rank: tuple[int, int]
    """A lower one is preferred. It is negative for a column that a setting names."""


@lru_cache(_CACHED_NAMES)
def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def is_among(name: str, names: str) -> bool:
    return plain_name(name) in map(plain_name, names.split())


@cache
def _usual_roles() -> dict[str, Role]:
    roles: dict[str, Role] = {}
    for field, tiers in _NAMES.items():
        for depth, container in enumerate(_CONTAINERS if field in _NESTED else _CONTAINERS[:1]):
            for tier, names in enumerate(tiers.split("|")):
                for name in names.split():
                    roles.setdefault(plain_name(container + name), Role(field, (tier, depth)))
    # A server's JSON log keeps its keys when it is exported as a table.
    for tier, (key, field) in enumerate(by_name(*(it.keys for it in JSON_FORMATS)).items(), 100):
        roles.setdefault(plain_name(key), Role(_as_column(field), (tier, 0)))
    return roles


def _as_column(field: Field) -> Field:
    """The parser finds a request line, a path or a whole URL in the same field."""
    return Field.URL if field == Field.REQUEST else field


class ColumnNames:
    """The usual names, and before them those that the settings give."""

    def __init__(self, settings: LogSettings) -> None:
        chosen = chosen_names(settings)
        keys = chosen | custom_keys(settings, chosen) | chosen
        self.given = {key: _as_column(it) for key, it in keys.items() if it not in _NOT_COLUMNS}
        """By folded name."""
        self._roles = _usual_roles() | {
            plain_name(key): Role(field, (-1, at))
            for at, (key, field) in enumerate(self.given.items())
        }
        self._starts = {name[:end] for name in self._roles for end in range(1, len(name))}

    def role(self, name: str) -> Role | None:
        role = self._roles.get(plain_name(name))
        if role and role.rank[0] < 0 and fold(name) in self.given:  # Of `url` and `$url`, say.
            return Role(self.given[fold(name)], (-2, role.rank[1]))
        return role

    def fields(self, names: list[str]) -> set[Field]:
        return {role.field for role in map(self.role, names) if role}

    def includes(self, name: str) -> bool:
        return plain_name(name) in self._roles

    def may_lie_within(self, name: str) -> bool:
        return plain_name(name) in self._starts and name.count(".") < MAX_JSON_DEPTH

    def is_header(self, names: list[str]) -> bool:
        """Whether a row names a time, and a URL or a column that one can be nested in."""
        fields = self.fields(names) | self.fields([f"{name}.url" for name in names])
        return {Field.TIME, Field.URL} <= fields
