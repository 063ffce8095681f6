"""The topic of log lines, as a `Source`."""

import asyncio
import time
from collections.abc import Mapping
from typing import NamedTuple, Self

from aiokafka import errors

from visitprofiles.errors import UserError
from visitprofiles.settings import Settings
from visitprofiles.sources.contract import (
    Batch,
    KafkaUnavailable,
    Progress,
    SeekResult,
    TopicReplaced,
)
from visitprofiles.sources.kafka.cluster import (
    FAILURES,
    Cluster,
    abandon,
    at_start,
    attempt,
    unavailable,
)
from visitprofiles.sources.kafka.fetching import RETRY_SECONDS, FetchedPartition, Fetcher
from visitprofiles.sources.kafka.group import GroupMember
from visitprofiles.sources.kafka.offsets import PartitionStart, find_start, format_cursor, offset_of
from visitprofiles.sources.kafka.records import RecordBuffer
from visitprofiles.sources.kafka.wire import Leader, TopicMetadata

_SEEK_SECONDS = 3
"""How long a slow broker may keep the other brokers' partitions from being read."""
_REFUSALS = (
    errors.GroupAuthorizationFailedError,
    errors.TopicAuthorizationFailedError,
    errors.InvalidSessionTimeoutError,
    errors.InconsistentGroupProtocolError,
)


class _Search(NamedTuple):
    """For the place to begin reading a partition, given its stored cursor."""

    cursor: str | None
    now_ms: int
    leader: Leader
    task: asyncio.Task[PartitionStart]

    def has_succeeded(self) -> bool:
        return self.task.done() and not self.task.exception()


class KafkaSource:
    """A partition whose leader does not answer is left out of `seek`, and retried meanwhile.

    Once it answers, or when a position turns out to be invalid, `read` asks for a new `join`.
    """

    def __init__(self, settings: Settings, cluster: Cluster, topic: TopicMetadata) -> None:
        self._settings, self._cluster, self._topic = settings, cluster, topic
        # Sharing partitions makes sense only among processes that share a store.
        self._group = (
            (settings.group or f"visitprofiles-{settings.site}") if settings.redis else None
        )
        self._member: GroupMember | None = None
        self._assignment: list[int] | None = None
        self._fetcher = Fetcher(cluster)
        self._searches: dict[int, _Search] = {}
        self._search_errors: dict[int, BaseException] = {}
        self._described_at = 0.0
        self._has_read = False

    @classmethod
    async def open(cls, settings: Settings) -> Self:
        """Raises `UserError` if the brokers or the topic can't be reached."""
        cluster = Cluster(settings)
        try:
            with at_start():
                topic = await cluster.describe_log_topic()
            await asyncio.to_thread(RecordBuffer().add, [], 0)  # Compiles or loads its kernel.
            return cls(settings, cluster, topic)
        except BaseException:
            cluster.close()
            raise

    async def join(self) -> None:
        try:
            topic = await self._describe()
            if (topic.id, len(topic.leaders)) != (self._topic.id, len(self._topic.leaders)):
                await self._leave()  # A new member has new metadata, and forces a rebalance.
            self._topic = topic
            async with attempt(self._settings, 2 * self._settings.failover_seconds + 10):
                await self._wait_for_assignment()
        except KafkaUnavailable as error:
            await self._leave()
            self._check_refusal(error.__cause__)
            raise

    async def seek(self, stored: Mapping[int, str], now_ms: int) -> SeekResult:
        assert self._assignment is not None
        earlier, self._searches, self._search_errors = self._searches, {}, {}
        for number in set(self._assignment) & self._topic.leaders.keys():
            search = earlier.get(number)
            if search and search.has_succeeded() and search.cursor == stored.get(number):
                self._searches[number] = search
            else:
                self._search(number, stored.get(number), now_ms)
        abandon(*(search.task for search in earlier.values()))
        if tasks := [search.task for search in self._searches.values()]:
            await asyncio.wait(tasks, timeout=_SEEK_SECONDS)
        found = sorted(number for number, each in self._searches.items() if each.has_succeeded())
        starts = {number: self._searches.pop(number).task.result() for number in found}
        self._fetcher.seek({number: start.position for number, start in starts.items()})
        return SeekResult(
            {number: format_cursor(self._topic.id, at.position) for number, at in starts.items()},
            sum(start.lost_records for start in starts.values()),
            sum(start.is_reset for start in starts.values()),
        )

    async def read(self) -> Batch | None:
        is_reassigned = self._assignment is None or (
            self._member is not None and self._member.partitions is not self._assignment
        )
        is_found = any(search.has_succeeded() for search in self._searches.values())
        if is_reassigned or is_found:
            return None
        self._retry_searches()
        records, fetched = await self._fetcher.fetch(self._topic)
        is_failing = self._search_errors or self._fetcher.errors(self._topic)
        if is_failing and time.monotonic() - self._described_at > RETRY_SECONDS:
            await self.confirm()  # A leader that has merely moved is not an outage.
        failures = [*self._search_errors.values(), *self._fetcher.errors(self._topic).values()]
        if any(isinstance(each, errors.OffsetOutOfRangeError) for each in failures):
            return None
        self._has_read |= bool(fetched)
        if failures:
            self._check_refusal(failures[0])
        error = unavailable(self._settings, failures[0]) if failures else None
        progress = list(map(self._progress, fetched))
        return Batch(records.values, progress, records.times_ms, records.offsets, error)

    async def confirm(self) -> None:
        topic = await self._describe()
        if topic.id != self._topic.id:
            raise TopicReplaced
        if len(topic.leaders) == len(self._topic.leaders):
            self._topic = topic
        else:
            self._assignment = None

    def commit(self, cursors: Mapping[int, str]) -> None:
        if self._member:
            self._member.commit({number: offset_of(at) for number, at in cursors.items()})

    async def close(self) -> None:
        await self._leave()
        self._cluster.close()

    async def _wait_for_assignment(self) -> None:
        if self._group is None:
            self._assignment = sorted(self._topic.leaders)
            return
        if self._member is None:
            self._member = GroupMember(self._settings, self._cluster.client_options(), self._group)
            await self._member.start()
        while (assignment := await self._member.assignment(seconds=1)) is None:
            await self._describe()  # The rebalance may be waiting for a frozen broker.
        self._assignment = assignment

    def _search(self, number: int, cursor: str | None, now_ms: int, delay: float = 0) -> None:
        topic = self._topic

        async def search() -> PartitionStart:
            await asyncio.sleep(delay)
            return await find_start(self._cluster, topic, number, cursor, self._settings, now_ms)

        task = asyncio.create_task(search())
        self._searches[number] = _Search(cursor, now_ms, topic.leaders[number], task)

    def _retry_searches(self) -> None:
        for number, (cursor, now_ms, leader, task) in self._searches.items():
            if task.done():
                try:
                    task.result()
                except FAILURES as error:
                    self._search_errors[number] = error
            if task.done() or leader != self._topic.leaders[number]:
                abandon(task)
                self._search(number, cursor, now_ms, RETRY_SECONDS)

    def _progress(self, part: FetchedPartition) -> Progress:
        cursor = format_cursor(self._topic.id, part.next)
        return Progress(part.partition, part.records, cursor, part.lag, part.lag > 0)

    async def _describe(self) -> TopicMetadata:
        topic = await self._cluster.describe(self._settings.topic)
        self._described_at = time.monotonic()
        if self._member:
            self._member.keep_to(self._cluster.brokers)
        return topic

    async def _leave(self) -> None:
        abandon(*(search.task for search in self._searches.values()))
        self._fetcher.seek({})
        member, self._member, self._assignment, self._searches = self._member, None, None, {}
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
