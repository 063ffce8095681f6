"""The stored form of a model. Every stored name is declared here, or in `stored_profiles` or
`stored_records`, apart from the code's own.

The exception is the message, the history and the experiment's result, which are stored as they are
published. Their names are fixed by the API, and their optional fields stay optional.

To add a field: declare it in a schema, add its line to the writing and the reading function,
and give earlier models a value for it in the last of `UPGRADES`, or in a new step if that one has
been released.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars.exceptions import PolarsError
from pydantic import BaseModel, NonNegativeInt, ValidationError

from visitprofiles import archive
from visitprofiles.model.records import Records
from visitprofiles.model.stored_checks import require
from visitprofiles.model.stored_profiles import (
    StoredProfiles,
    check_profiles,
    read_profiles,
    write_profiles,
)
from visitprofiles.model.stored_records import (
    RECORD_ARRAYS,
    StoredRecords,
    read_records,
    write_records,
)
from visitprofiles.profiles import ProfileModel
from visitprofiles.profiles.pages.public_pages import holds_mail_address
from visitprofiles.recommend.serving.blending import EXAMPLE_SIZE
from visitprofiles.recommend.serving.recommender import Recommender
from visitprofiles.recommend.signals import COVERAGE_PRIOR, PRIOR, with_later_signals
from visitprofiles.recommend.tables import (
    START,
    Context,
    PageTable,
    Rows,
    row_keys,
    spelling_hashes,
    split_keys,
)
from visitprofiles.recommend.training.counts import Counts
from visitprofiles.recommend.training.decayed_counts import DecayedCounts, PageCounts
from visitprofiles.recommend.training.holdout_scores import HoldoutScores
from visitprofiles.sessions.aliases import holds_token
from visitprofiles.sessions.counted import CountedSessions

Arrays: TypeAlias = dict[str, NDArray[Any]]


def _to_version_2(fields: dict[str, Any], arrays: Arrays) -> None:
    fields["rules"] = None
    fields["part_groups"] = fields["skip_rules"] = []
    spellings = arrays["page_spellings"] = arrays["page_hashes"].copy()
    named = [page for page, url in enumerate(fields["urls"]) if url]
    spellings[named] = spelling_hashes(fields["urls"][page] for page in named)

    # With no referrers to go by, pages stay public as they do in a log that has none.
    urls = pl.Series(fields["urls"], dtype=pl.String)
    is_step = arrays["row_keys"] < row_keys(Context.SEEN)
    is_stepped_to = np.zeros(len(urls), bool)
    is_stepped_to[arrays["row_pages"][np.repeat(is_step, np.diff(arrays["row_starts"]))]] = True
    is_private = holds_mail_address(urls) | (holds_token(urls) & ~is_stepped_to)
    # Labels cut long URLs short. The next model labels the profiles that are still there anew.
    history = fields["profiles"]["history"]
    starts = [url[:22] for url in urls.filter(pl.Series(is_private))]
    history["labels"] = {
        id_: "Rarely viewed pages" if any(start in label for start in starts) else label
        for id_, label in history["labels"].items()
    }
    fields["urls"] = urls.scatter(np.flatnonzero(is_private), None).to_list()
    public = arrays["page_is_public"] = urls.is_not_null().to_numpy()
    arrays["showable"] &= public
    arrays["page_linked"] = arrays["page_visitors"] * public
    arrays["page_linked_bits"] = arrays["page_witnesses"] * public
    arrays["page_address_bits"] = arrays["page_witnesses"]

    history["days"] = []
    records, record_arrays = write_records(Records())
    fields["records"] = records.model_dump(mode="json")
    arrays |= record_arrays

    arrays["coverage"] = COVERAGE_PRIOR
    signals = with_later_signals(arrays["coefficients"], arrays["examples"])
    arrays["coefficients"], arrays["examples"] = signals
    until_ms = fields["memory"][0]
    fields["memory"] = until_ms, until_ms
    arrays["counted_cells"], arrays["counted_sizes"] = np.zeros((2, 0), np.int64)
    memory = fields["profiles"]["memory"]
    memory["held_out_test"] = memory["searched"] = None
    if memory["hierarchy"]:
        memory["hierarchy"] |= {"skips_dates": False, "word_weight": 0, "word_votes": {}}


UPGRADES: list[Callable[[dict[str, Any], Arrays], None]] = [_to_version_2]
"""Step `i` changes the fields and arrays of version `i + 1`, in place, into those of the next.

So appending a step raises the version that is written. `fields["profiles"]` is `StoredProfiles`.
"""
_PROFILES_CONTAINER_VERSION = 1


class _Fields(BaseModel):
    profiles: StoredProfiles
    """Stored as an archive of its own, in the array of this name."""
    urls: list[str | None]
    """Those of the decayed counts. The recommender has the ones that `page_is_public` marks."""
    sections: dict[str, int]
    part_groups: list[NonNegativeInt]
    skip_rules: list[str]
    memory: tuple[int, int]
    """The decayed counts' `until_ms`, and their sessions' `since_ms`."""
    live: tuple[float, float]
    """Hits and steps."""
    end_ms: int
    rules: str | None
    records: StoredRecords


_ARRAYS: dict[str, tuple[str, tuple[str | int, ...]]] = {
    "page_hashes": ("int64", ("pages",)),
    "page_spellings": ("int64", ("pages",)),
    "page_visitors": ("int32", ("pages",)),
    "page_witnesses": ("uint64", ("pages",)),
    "page_address_bits": ("uint64", ("pages",)),
    "page_linked": ("int32", ("pages",)),
    "page_linked_bits": ("uint64", ("pages",)),
    "page_is_public": ("bool", ("pages",)),
    "page_sessions": ("float32", ("pages",)),
    "showable": ("bool", ("pages",)),
    "remembered_sessions": ("float32", ("pages",)),
    "row_keys": ("int64", ("rows",)),
    "row_totals": ("float32", ("rows",)),
    "row_starts": ("int32", ("rows + 1",)),
    "row_pages": ("int32", ("entries",)),
    "row_chances": ("float32", ("entries",)),
    "coefficients": ("float64", PRIOR.shape),
    "coverage": ("float64", COVERAGE_PRIOR.shape),
    "count_keys": ("int64", ("counts",)),
    "count_values": ("float32", ("counts",)),
    "counted_cells": ("int64", ("cells",)),
    "counted_sizes": ("int64", ("cells",)),
    "examples": ("float32", ("examples", EXAMPLE_SIZE)),
    "example_weights": ("float32", ("examples",)),
    **RECORD_ARRAYS,
}
"""Each array's type and shape. Dimensions of one name must agree."""


def write(
    profiles: ProfileModel,
    recommender: Recommender,
    decayed: DecayedCounts,
    holdout: HoldoutScores,
    end_ms: int,
    rules: str | None,
    records: Records,
) -> bytes:
    pages, rows = recommender.pages, recommender.rows
    stored_records, record_arrays = write_records(records)
    fields = _Fields(
        profiles=write_profiles(profiles),
        urls=decayed.counted.pages.urls.to_list(),
        sections=recommender.sections,
        part_groups=sorted(recommender.part_groups),
        skip_rules=sorted(recommender.skip_rules),
        memory=(decayed.until_ms, decayed.sessions.since_ms),
        live=(holdout.live_hits, holdout.live_steps),
        end_ms=end_ms,
        rules=rules,
        records=stored_records,
    ).model_dump(mode="json", by_alias=True)
    nested = archive.pack(_PROFILES_CONTAINER_VERSION, fields.pop("profiles"), {})
    arrays: Arrays = {
        "profiles": np.frombuffer(nested, np.uint8),
        "page_hashes": pages.hashes,
        "page_spellings": pages.spelling_hashes,
        "page_visitors": pages.visitors,
        "page_witnesses": pages.visitor_bits,
        "page_address_bits": pages.address_bits,
        "page_linked": pages.linked,
        "page_linked_bits": pages.linked_bits,
        "page_is_public": pages.urls.is_not_null().to_numpy(),
        "page_sessions": pages.sessions,
        "showable": recommender.showable,
        "remembered_sessions": decayed.counted.pages.sessions,
        "row_keys": rows.keys,
        "row_totals": rows.totals,
        "row_starts": rows.starts,
        "row_pages": rows.pages,
        "row_chances": rows.chances,
        "coefficients": recommender.coefficients,
        "coverage": recommender.coverage,
        "count_keys": decayed.counted.counts.keys,
        "count_values": decayed.counted.counts.values,
        "counted_cells": decayed.sessions.cells,
        "counted_sizes": decayed.sessions.sizes,
        "examples": holdout.examples,
        "example_weights": holdout.weights,
        **record_arrays,
    }
    return archive.pack(len(UPGRADES) + 1, fields, arrays)


def read(
    data: bytes,
) -> tuple[ProfileModel, Recommender, DecayedCounts, HoldoutScores, int, str | None, Records]:
    """Return what `write` was given, from any version up to this release's."""
    version, raw, arrays = archive.unpack(data, "model", len(UPGRADES) + 1)
    try:
        nested = arrays.pop("profiles").tobytes()
        raw["profiles"] = archive.unpack(nested, "model", _PROFILES_CONTAINER_VERSION).fields
        for upgrade in UPGRADES[version - 1 :]:
            upgrade(raw, arrays)
        fields = _Fields.model_validate(raw)
        check_profiles(fields.profiles)
        _check_shapes(arrays, len(fields.urls))
        _check_values(arrays, fields.urls)
        records = read_records(fields.records, arrays)
    except ValidationError as error:  # Its own text would quote the stored pages.
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise archive.DamagedError("model", f"{place}: {first['msg']}") from None
    except KeyError as error:
        raise archive.DamagedError("model", f"{error} is missing") from error
    except (AttributeError, IndexError, TypeError, ValueError, PolarsError) as error:
        # An upgrade works on values that have not been checked yet.
        raise archive.DamagedError("model", type(error).__name__) from error

    profiles = read_profiles(fields.profiles)
    pages = PageTable(
        hashes=arrays["page_hashes"],
        spelling_hashes=arrays["page_spellings"],
        urls=pl.Series("url", fields.urls, pl.String),
        visitors=arrays["page_visitors"],
        visitor_bits=arrays["page_witnesses"],
        address_bits=arrays["page_address_bits"],
        linked=arrays["page_linked"],
        linked_bits=arrays["page_linked_bits"],
        sessions=arrays["page_sessions"],
    )
    rows = Rows(
        keys=arrays["row_keys"],
        totals=arrays["row_totals"],
        starts=arrays["row_starts"],
        pages=arrays["row_pages"],
        chances=arrays["row_chances"],
    )
    recommender = Recommender(
        pages=pages.with_urls_of(arrays["page_is_public"]),
        showable=arrays["showable"],
        sections=fields.sections,
        profiles=profiles.message.profiles,
        rows=rows,
        coefficients=arrays["coefficients"],
        coverage=arrays["coverage"],
        part_groups=frozenset(fields.part_groups),
        skip_rules=frozenset(fields.skip_rules),
    )
    counted = PageCounts(
        replace(pages, sessions=arrays["remembered_sessions"]),
        Counts(arrays["count_keys"], arrays["count_values"]),
    )
    holdout = HoldoutScores(arrays["examples"], arrays["example_weights"], *fields.live)
    until_ms, since_ms = fields.memory
    sessions = CountedSessions(arrays["counted_cells"], arrays["counted_sizes"], since_ms)
    decayed = DecayedCounts(counted, until_ms, sessions)
    return profiles, recommender, decayed, holdout, fields.end_ms, fields.rules, records


def _check_shapes(arrays: Arrays, n_pages: int) -> None:
    sizes = {"pages": n_pages, "rows + 1": arrays["row_keys"].size + 1}
    for name, (dtype, dimensions) in _ARRAYS.items():
        array = arrays[name]
        require(array.dtype == dtype and array.ndim == len(dimensions), f"{name} has another type")
        for dimension, size in zip(dimensions, array.shape, strict=True):
            expected = (
                sizes.setdefault(dimension, size) if isinstance(dimension, str) else dimension
            )
            require(size == expected, f"{name} has the wrong shape")
        if array.dtype.kind == "f":
            require(np.isfinite(array).all(), f"{name} is not finite")
            is_signed = name in ("coefficients", "coverage", "examples")
            require(is_signed or (array >= 0).all(), f"{name} is negative")


def _check_values(arrays: Arrays, urls: list[str | None]) -> None:
    """Check every number that is used as a position, since kernels check none."""
    require(len(urls) <= START, "there are too many pages")
    for name in ("page_hashes", "row_keys", "count_keys", "counted_cells"):
        require((arrays[name][1:] > arrays[name][:-1]).all(), f"{name} is not sorted")
    keys = arrays["row_keys"]
    require(((keys >= 0) & (keys < row_keys(len(Context)))).all(), "row_keys is out of range")
    starts, pages = arrays["row_starts"], arrays["row_pages"]
    is_rising = starts[0] == 0 and starts[-1] == len(pages) and (starts[1:] >= starts[:-1]).all()
    require(is_rising, "row_starts is out of range")
    require(((pages >= 0) & (pages < len(urls))).all(), "row_pages is out of range")
    context, first, second, page = split_keys(arrays["count_keys"])
    in_range = (first < len(urls)) & ((second < len(urls)) | (second == START)) & (page < len(urls))
    require(
        (in_range & (context >= 0) & (context <= Context.SEEN)).all(), "count_keys is out of range"
    )
    public = arrays["page_is_public"]
    require(all(compress(urls, public.tolist())), "a public page has no URL")
    require(public[arrays["showable"]].all(), "a showable page is not public")
