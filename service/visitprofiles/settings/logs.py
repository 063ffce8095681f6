"""Settings for turning log lines into page views."""

from typing import Literal

from pydantic import Field, SecretStr

from visitprofiles.settings.goals import GoalSettings


class LogSettings(GoalSettings):
    """Reading logs"""

    log_format: str | None = Field(
        None,
        description="Your nginx log_format, Apache LogFormat or W3C #Fields line, "
        "if the format is not recognised without it.",
    )
    json_fields: tuple[str, ...] = Field(
        (),
        description="Where your JSON or table keeps a field, as FIELD=KEY, such as time=meta.at.",
    )
    time_zone: str = Field(
        "UTC", description="Zone of times that are logged without one, such as Europe/Paris."
    )
    date_order: Literal["day-first", "month-first"] | None = Field(
        None, description="How to read a table's 01/02/2025, if none of its dates shows it."
    )
    visitor_key: SecretStr | None = Field(
        None, description="Secret key for hashing visitors. Required with Redis."
    )
    visitor_cookie: str | None = Field(None, description="Cookie that identifies a visitor.")
    visitor_field: str | None = Field(
        None,
        description="Variable, JSON key or column that identifies a visitor, such as remote_user.",
    )
    address_field: str | None = Field(
        None,
        description="Variable, JSON key or column with the client's address, "
        "such as http_cf_connecting_ip.",
    )
    trusted_proxies: tuple[str, ...] = Field(
        ("private",),
        description="Proxies whose X-Forwarded-For is trusted: "
        "networks, private, cloudflare or fastly.",
    )
    hosts: tuple[str, ...] = Field(
        (), description="Keep only these hosts, where the log names one. *.example.com works."
    )
    merge_hosts: bool = Field(False, description="Treat all hosts as one site.")
    page_parameters: tuple[str, ...] = Field(
        ("usual",),
        description="Query parameters that identify a page. "
        "usual: those of common platforms, such as p and id. *: all but tracking parameters.",
    )
    include_pages: tuple[str, ...] = Field(
        (), description="Keep only pages that match one of these regular expressions."
    )
    exclude_pages: tuple[str, ...] = Field(
        (), description="Drop pages that match one of these regular expressions."
    )
    real_pages: tuple[str, ...] = Field(
        (), description="Regular expressions for pages mistaken for assets or machine endpoints."
    )
    rewrite_pages: tuple[str, ...] = Field(
        (), description="Rules such as '^/order/[0-9]+ => /order', applied in order."
    )
    robot_agents: tuple[str, ...] = Field(
        (), description="Regular expressions for further user agents to drop."
    )
    human_agents: tuple[str, ...] = Field(
        (),
        description="Regular expressions for user agents mistaken for robots. ^$ keeps empty ones.",
    )
