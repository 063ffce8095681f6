"""The table of sessions, with what a model says of each."""

import numpy as np
import polars as pl

from visitprofiles.arrays import Floats
from visitprofiles.logs.views import Channel, Device
from visitprofiles.profiles import ProfileModel
from visitprofiles.sessions import Window
from visitprofiles.sessions.export import session_table
from visitprofiles.sessions.goals import Conversions

_MIN_MEMBERSHIP = 0.01


def labelled_sessions(
    window: Window,
    conversions: Conversions,
    model: ProfileModel,
    *,
    numbered: bool,
    every_profile: bool = False,
) -> pl.DataFrame:
    """Add each session's `profile`, `membership`, `source`, `device` and `goals`.

    The first two are of its views before its first goal, on which the model was fitted. So is
    `profiles`, which has its membership of `every_profile`.
    """
    sessions, ids = window.sessions, [profile.id for profile in model.message.profiles]
    each = np.zeros((len(sessions), len(ids)), np.float32)
    if has_medoids := model.warm_start.served.n_profiles > 0:  # A mixture has none to measure from.
        each[conversions.has_before] = model.session_memberships(conversions.before)
    labels = np.column_stack([each, ~each.any(axis=1)]).argmax(axis=1)
    if model.labels is not None:
        labels[conversions.has_before] = model.labels
    memberships = np.full(len(sessions), np.nan)
    assigned = np.flatnonzero((labels < len(ids)) & has_medoids)
    memberships[assigned] = each[assigned, labels[assigned]]
    goals = [
        pl.when(pl.Series(met)).then(pl.lit(name)) for name, met in conversions.reached.items()
    ]
    table = session_table(sessions, numbered=numbered).with_columns(
        profile=pl.Series([*ids, None], dtype=pl.Int64).gather(labels),
        membership=pl.Series(memberships.round(4), nan_to_null=True),
        source=_names(Channel).gather(sessions.at_entry("channel")),
        device=_names(Device).gather(sessions.at_entry("device")),
        goals=pl.concat_list(goals or pl.lit(None, pl.String)).list.drop_nulls(),
    )
    if every_profile:
        table = table.with_columns(profiles=strongest_first(each, pl.Series("id", ids, pl.Int64)))
    if window.start_ms is None:  # Ready-made sequences have no times.
        return table.with_columns(pl.when(False).then(pl.col("start", "end")))
    return table


def strongest_first(memberships: Floats, names: pl.Series) -> pl.Series:
    """Return a list for each row of `[session, name]`, of the names with their `membership`."""
    rows, columns = np.nonzero(memberships >= _MIN_MEMBERSHIP)
    shares = pl.Series("membership", memberships[rows, columns].astype(float).round(4))
    pairs = pl.DataFrame(
        {"row": rows, "pair": pl.DataFrame([names.gather(columns), shares]).to_struct()}
    )
    lists = pairs[np.lexsort((-shares.to_numpy(), rows))].group_by("row").agg("pair")
    every_row = pl.DataFrame({"row": np.arange(len(memberships))})
    return every_row.join(lists, "row", "left", maintain_order="left")["pair"].fill_null([])


def _names(kinds: type[Channel | Device]) -> pl.Series:
    return pl.Series([kind.name.lower() if kind else None for kind in kinds])
