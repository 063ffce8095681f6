"""What ingest needs from a source of lines."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from visitprofiles.arrays import Ints
from visitprofiles.logs.scanning.lines import Items


class KafkaUnavailable(Exception):
    """Kafka did not answer, or refused. It may work later."""


class ModelTooLarge(Exception):
    """The profiles topic refused a model for its size, which a retry alone will not change."""


class TopicReplaced(Exception):
    """The topic was recreated, so what was read since the last seek may have skipped records."""


class Progress(NamedTuple):
    """How far a batch has taken one partition."""

    partition: int
    items: int
    """How many of the batch's items are this partition's, which may be none."""
    cursor: str
    """Where to resume after them. Only the source knows what a cursor means."""
    lag: int
    """Records known to follow them."""
    is_behind: bool


@dataclass(frozen=True)
class Batch:
    """What one read got of all partitions."""

    items: Items
    progress: list[Progress]
    """In the order of the items."""
    record_times_ms: Ints | None = None
    offsets: Ints | None = None
    error: KafkaUnavailable | None = None
    """Why some partitions are missing."""


@dataclass(frozen=True)
class SeekResult:
    """Where reading begins. A partition that is offline is left out, until a later `seek`."""

    cursors: dict[int, str]
    lost_records: int = 0
    """Records between a stored cursor and the oldest that the source still has."""
    resets: int = 0
    """Stored cursors of a topic since recreated, or of a partition since truncated."""


class Source(Protocol):
    """Any call may raise `KafkaUnavailable`. After that, begin again with `join`."""

    async def join(self) -> None:
        """Wait until it is settled which partitions are ours."""

    async def seek(self, stored: Mapping[int, str], now_ms: int) -> SeekResult: ...

    async def read(self) -> Batch | None:
        """None asks for a new `join`."""

    async def confirm(self) -> None:
        """Raise `TopicReplaced` unless all that was read is safe to store."""

    def commit(self, cursors: Mapping[int, str]) -> None:
        """Tell lag monitors what is stored. It does not wait, and may fail silently."""

    async def close(self) -> None: ...


class ModelTopic(Protocol):
    async def last_message(self) -> bytes | None:
        """Return the site's last model, if the topic has one. Raises `KafkaUnavailable`."""

    async def send(self, message: bytes, is_newest: Callable[[], Awaitable[bool]]) -> bool:
        """Send `message`, if at the last moment it still `is_newest`.

        Raises `KafkaUnavailable` or `ModelTooLarge`.
        """


class SessionRecord(NamedTuple):
    visitor: int
    key: bytes
    value: bytes


class SessionTopic(Protocol):
    async def send(self, records: Sequence[SessionRecord]) -> None:
        """Return once the broker has them all, each visitor's in order.

        Raises `KafkaUnavailable`, and some may then have arrived.
        """
