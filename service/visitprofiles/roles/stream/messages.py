"""The records of the sessions topic."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Literal

import numpy as np
import polars as pl
from pydantic import Field

from visitprofiles.arrays import Bools
from visitprofiles.experiment.arms import Arm
from visitprofiles.model import Model
from visitprofiles.profiles.audiences import AudienceClassifier
from visitprofiles.profiles.message import Part
from visitprofiles.profiles.session_table import labelled_sessions, strongest_first
from visitprofiles.sessions import Window
from visitprofiles.sessions.export import json_lines
from visitprofiles.sessions.goals import Conversions
from visitprofiles.settings import Settings
from visitprofiles.sources import SessionRecord

_MAX_PAGES = 200
"""So many URLs of the longest kind fit in a record of the size that brokers take by default."""
_ID = pl.format("{}-{}", "visitor", "id_ms")
_Share = Annotated[float, Field(gt=0, le=1)]


class SessionProfile(Part):
    id: int
    membership: _Share


class SessionAudience(Part):
    name: str
    membership: _Share


class SessionMessage(Part):
    """A finished session of a person. A later message with the same id replaces this one."""

    schema_version: Literal[1]
    """It rises only if a field is removed or changes its meaning."""
    id: str
    """The record's key. It stays when late lines extend the session."""
    replaces: list[str]
    """The ids of other sessions that late lines have joined to this one."""
    site: str
    visitor: str = Field(pattern=r"^[0-9]+$")
    """The keyed hash of the visitor. It is text, since it has more bits than a double."""
    start: datetime
    end: datetime
    """The times of the first and the last view."""
    views: int = Field(ge=1)
    pages: list[str | None] = Field(max_length=_MAX_PAGES)
    """The first views in order, with null for a page that is not public."""
    profile: int | None
    """The id of the nearest profile, judged by the views before the first goal."""
    membership: float | None
    """Of that profile."""
    profiles: list[SessionProfile]
    """The memberships of 0.01 or more, strongest first."""
    audiences: list[SessionAudience]
    """Strongest first, judged by all the views."""
    source: str | None
    """Where the visitor came from, such as search."""
    device: str | None
    goals: list[str]
    """The names of those that were reached."""
    arm: Arm | None
    """The visitor's arm of the experiment, if one runs. Act on no session of the holdout."""
    sampling_rate: _Share
    """The share of visitors whose sessions were being sent."""
    model_version: int
    """The model whose profiles are meant."""


def message_table(
    window: Window,
    news: pl.DataFrame,
    reached: Mapping[str, Bools],
    model: Model,
    settings: Settings,
) -> pl.DataFrame:
    """Return a `message` for each session of `news`, beside the columns that erasures go by."""
    chosen = news["session"].to_numpy()
    sessions = window.sessions.take(chosen).without_unused_urls()
    # With the visitor's other sessions left out, one could be given their goals.
    conversions = replace(
        Conversions.of(sessions, window.goal_hits, settings.timeout_ms),
        reached={name: met[chosen] for name, met in reached.items()},
    )
    table = labelled_sessions(
        replace(window, sessions=sessions),
        conversions,
        model.profiles,
        numbered=False,
        every_profile=True,
    )
    classifier = AudienceClassifier.of(model.profiles, settings.audience)
    audiences = np.zeros((len(sessions), 0), np.float32)
    if classifier.names:
        audiences = classifier.session_memberships(sessions).T
    arms = pl.Series(["treated", "holdout"]).gather(
        model.split.assign(sessions.visitors)[0].astype(int)
    )
    public, page = model.recommender.pages.urls.drop_nulls().implode(), pl.element()
    table = table.hstack(news).with_columns(
        schema_version=1,
        id=_ID,
        replaces=_ids(table["visitor"], news["replaced_ms"]),
        site=pl.lit(settings.site),
        views=pl.col("pages").list.len(),
        pages=pl.col("pages")
        .list.head(_MAX_PAGES)
        .list.eval(pl.when(page.is_in(public)).then(page)),
        audiences=strongest_first(audiences, pl.Series("name", classifier.names, pl.String)),
        arm=pl.when(model.split.share > 0).then(arms),
        sampling_rate=pl.lit(window.sampling_rate, pl.Float64),
        model_version=pl.lit(model.version, pl.Int64),
    )
    entry = {name: sessions.at_entry(name) for name in ("address", "agent", "flags")}
    return pl.DataFrame(
        {"visitor": sessions.visitors, "time_ms": sessions.starts_ms, **entry}
    ).with_columns(message=table.select(list(SessionMessage.model_fields)).to_struct())


def records_of(table: pl.DataFrame) -> list[SessionRecord]:
    """Encode a `message_table`."""
    messages = table["message"].struct.unnest()
    values = json_lines(messages).encode().splitlines()
    keys = messages["id"].cast(pl.Binary).to_list()
    return list(map(SessionRecord, table["visitor"].to_list(), keys, values))


def _ids(visitors: pl.Series, times_ms: pl.Series) -> pl.Series:
    """Return a list of ids for each visitor and list of times."""
    rows = pl.DataFrame([visitors, times_ms.alias("id_ms")]).with_row_index()
    each = rows.filter(pl.col("id_ms").list.len() > 0).explode("id_ms")
    ids = each.group_by("index").agg(ids=_ID)
    return rows.join(ids, "index", "left", maintain_order="left")["ids"].fill_null([])
