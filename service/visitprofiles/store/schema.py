"""The layout of a site's keys in Redis. The names here are stored, so they never change.

Readers ignore fields that they do not know. Release 0.1.0 does not do so in a partition's state,
so a new fact about a partition needs a key of its own. docs/upgrading.md describes the layout.
"""

import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, Field, Json, TypeAdapter

from visitprofiles.store.contract import ChunkId, PartitionState, ProcessReport, ReadingRules

VERSION = 1
"""Raising it stops every process of an earlier release, so it is for changes that would mislead
them. Chunks and models carry versions of their own."""

SITE, WINDOW, MODEL, LEASE, RULES = "site", "window", "model", "lease", "rules"
REPORTS, MASKS, ERASURES, STAGED_MODEL = "reports", "masks", "erasures", "staged"
DIGESTS = ("digests:0", "digests:1")
CHUNK_FIELD = b"c"
MODEL_FIELD = "model"
MODEL_STATE_FIELDS = ("version", "announced")

OPEN_SESSION_TAGS = 64
"""Visitors share this many hash tags: enough to spread over a cluster's shards, and few enough
for one script to write many visitors."""
TIME_DIGITS = 13
"""A member of an open session is its time in milliseconds, in this width, and then its page."""

_CURSOR = re.compile(rb"(.*:)?\d+(@\d+)?")
"""The topic's id, the offset, and the leader epoch if it is known."""
_Count = Annotated[int, Field(ge=0, lt=2**63)]
_TimeMs = Annotated[int, Field(ge=0, lt=10**TIME_DIGITS)]


class _StoredPartition(BaseModel):
    updated_ms: _TimeMs
    lag: int = 0
    behind: bool = False
    reached_ms: _TimeMs = 0
    advice: list[str] = []


class _StoredRules(BaseModel):
    text: str
    epoch_ms: _TimeMs
    mask: _Count
    previous: str | None = None
    previous_mask: _Count
    last_chunk: Annotated[str, Field(pattern=r"^\d+-\d+$")]
    has_reset: bool


PROCESS_REPORT = TypeAdapter(ProcessReport)
_RULES_TEXT: TypeAdapter[Any] = TypeAdapter(Json[dict[str, Any]])


def site_key(site: str, name: str) -> str:
    """The braces are a hash tag, which puts all these keys in one slot."""
    return f"visitprofiles:{{{site}}}:{name}"


def open_session_prefix(site: str, tag: int) -> str:
    """Return what precedes the visitor in the keys of open sessions."""
    return f"visitprofiles:{{{site}:{tag}}}:"


def encode_partition(state: PartitionState) -> str:
    return _StoredPartition.model_construct(
        updated_ms=state.updated_ms,
        lag=state.lag,
        behind=state.behind,
        reached_ms=state.reached_ms,
        advice=state.advice,
    ).model_dump_json()


def encode_rules(rules: ReadingRules) -> list[str | int]:
    """Return the fields and values that the proposer decides."""
    names = ("text", "epoch_ms", "mask", "previous", "previous_mask")
    return [it for name in names if (at := getattr(rules, name)) is not None for it in (name, at)]


def decode_rules(flat: list[bytes]) -> ReadingRules:
    """Raises `ValueError`."""
    words = [word.decode() for word in flat]
    stored = _StoredRules.model_validate(dict(zip(words[::2], words[1::2], strict=True)))
    for text in (stored.text, stored.previous or "{}"):
        _RULES_TEXT.validate_python(text)
    fields: dict[str, Any] = dict(stored) | {"last_chunk": decode_chunk_id(stored.last_chunk)}
    return ReadingRules(**fields)


def decode_chunk_id(stream_id: str) -> ChunkId:
    written_ms, rank = stream_id.split("-")
    return int(written_ms), int(rank)


def _decode_cursor(data: bytes) -> str:
    if not _CURSOR.fullmatch(data):
        raise ValueError("not a cursor")
    return data.decode()


def _decode_partition(data: bytes) -> PartitionState:
    stored = _StoredPartition.model_validate_json(data)
    return PartitionState(
        stored.updated_ms, stored.lag, stored.behind, stored.reached_ms, stored.advice
    )


decode_count: Callable[[bytes], int] = TypeAdapter(_Count).validate_json

LEDGER: dict[str, tuple[Callable[[bytes], Any], Callable[[bytes], Any]]] = {
    "cursors": (int, _decode_cursor),
    "partitions": (int, _decode_partition),
    "counts": (bytes.decode, decode_count),
    "slices": (int, decode_count),
    "stored": (int, decode_count),
    "starts": (int, decode_count),
}
"""The ledger's hashes, each with decoders for its fields and values. They raise `ValueError`."""
