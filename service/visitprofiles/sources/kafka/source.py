"""The topic of log lines, as a `Source`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from aiokafka import AIOKafkaClient, errors

from visitprofiles.errors import UserError
from visitprofiles.settings import Settings
from visitprofiles.sources.contract import Batch, KafkaUnavailable, Reading, Start, TopicReplaced
from visitprofiles.sources.kafka import topics
from visitprofiles.sources.kafka.connecting import at_start, attempt, closing, connect, unavailable
from visitprofiles.sources.kafka.fetching import Fetched, fetch
from visitprofiles.sources.kafka.group import Member
from visitprofiles.sources.kafka.offsets import cursor, extents, offset_of, start_from

_BATCH_RECORDS = 40_000
_MIN_BYTES, _MAX_BYTES = 1 << 18, 1 << 24
_BUSY_WAIT_MS, _IDLE_WAIT_MS = 50, 150
"""How long a broker with nothing new may hold up the records of the others."""
_REFUSALS = (
    errors.GroupAuthorizationFailedError,
    errors.TopicAuthorizationFailedError,
    errors.InvalidSessionTimeoutError,
    errors.InconsistentGroupProtocolError,
)


class KafkaSource:
    def __init__(self, settings: Settings, client: AIOKafkaClient, topic: topics.Topic) -> None:
        self._settings, self._client, self._topic = settings, client, topic
        # Sharing partitions makes sense only among processes that share a store.
        self._group = (
            (settings.group or f"visitprofiles-{settings.site}") if settings.redis else None
        )
        self._member: Member | None = None
        self._assignment: list[int] | None = None
        self._offsets: dict[int, int] = {}
        """The next to read, with the partition that has waited longest first."""
        self._max_bytes = _MIN_BYTES
        self._wait_ms = 0
        self._has_read = False

    @classmethod
    async def open(cls, settings: Settings) -> Self:
        """Raises `UserError` if the brokers or the topic can't be reached."""
        with at_start():
            client = await connect(settings)
            try:
                return cls(settings, client, await topics.require(client, settings))
            except BaseException:
                await closing(client.close())
                raise

    async def join(self) -> None:
        try:
            topic = await self._describe()
            if (topic.id, len(topic.leaders)) != (self._topic.id, len(self._topic.leaders)):
                await self._leave()  # A new member has new metadata, and forces a rebalance.
            self._topic = topic
            async with attempt(self._settings, 2 * self._settings.failover_seconds + 10):
                if self._member is None:
                    self._member = Member(self._settings, self._group, topic.leaders)
                    await self._member.start()
                self._assignment = await self._member.assignment()
        except KafkaUnavailable as error:
            await self._leave()
            self._check_refusal(error.__cause__)
            raise

    async def seek(self, stored: Mapping[int, str], now_ms: int) -> Start:
        assert self._member and self._assignment is not None
        ours = [number for number in self._assignment if number in self._topic.leaders]
        async with attempt(self._settings):
            found = await extents(self._member.consumer, ours, self._settings, now_ms)
        start = start_from(stored, self._topic.id, found)
        self._offsets = {number: offset_of(at) for number, at in start.cursors.items()}
        return start

    async def read(self) -> Reading | None:
        if not self._member or self._member.partitions is not self._assignment:
            return None
        wanted = (self._settings.topic, self._topic.leaders, self._offsets, self._max_bytes)
        fetched, failures = await fetch(self._client, *wanted, self._wait_ms)
        if any(isinstance(failure, errors.OffsetOutOfRangeError) for failure in failures):
            return None
        trouble = unavailable(self._settings, failures[0]) if failures else None
        if trouble and not fetched:
            self._check_refusal(failures[0])
            raise trouble
        self._has_read = True
        self._plan_next(fetched)
        return Reading([self._batch(part) for part in fetched], trouble)

    async def confirm(self) -> None:
        topic = await self._describe()
        if topic.id != self._topic.id:
            raise TopicReplaced
        if len(topic.leaders) == len(self._topic.leaders):
            self._topic = topic
        else:
            self._assignment = []  # No member's list, so the next read asks for a join.

    def commit(self, cursors: Mapping[int, str]) -> None:
        if self._member:
            self._member.commit({number: offset_of(at) for number, at in cursors.items()})

    async def close(self) -> None:
        await self._leave()
        await closing(self._client.close())

    def _plan_next(self, fetched: list[Fetched]) -> None:
        for part in fetched:
            if part.next_offset > self._offsets[part.partition]:
                del self._offsets[part.partition]
                self._offsets[part.partition] = part.next_offset
        self._wait_ms = _IDLE_WAIT_MS
        if records := sum(len(part.values) for part in fetched):
            self._wait_ms = 0 if any(part.lag for part in fetched) else _BUSY_WAIT_MS
            # Codecs differ tenfold, so the size of a fetch follows that of a record.
            wanted = sum(part.size for part in fetched) * _BATCH_RECORDS // records
            self._max_bytes = max(min(wanted, 2 * self._max_bytes, _MAX_BYTES), _MIN_BYTES)

    def _batch(self, part: Fetched) -> Batch:
        at = cursor(self._topic.id, part.next_offset)
        return Batch(
            part.partition, part.values, at, part.lag, part.lag > 0, part.times_ms, part.offsets
        )

    async def _describe(self) -> topics.Topic:
        try:
            return await topics.describe(self._client, self._settings, self._settings.topic)
        except KafkaUnavailable:
            with suppress(KafkaUnavailable):  # Every broker that we knew may have moved.
                stale, self._client = self._client, await connect(self._settings)
                await closing(stale.close())
            raise

    async def _leave(self) -> None:
        member, self._member = self._member, None
        if member:
            await member.close()

    def _check_refusal(self, error: BaseException | None) -> None:
        """Until something has been read, a refusal is a mistake in the settings."""
        if isinstance(error, _REFUSALS) and not self._has_read:
            raise UserError(
                f"{unavailable(self._settings, error)}. Check that this user may read the topic "
                f"{self._settings.topic} in the group {self._group}, that no other program uses "
                "that group, and that the broker allows a session of --failover-seconds."
            )
