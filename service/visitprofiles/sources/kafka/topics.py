"""A topic's identity and leaders.

A recreated topic has the same name, and may have the same offsets: only its id tells it apart.
The id came with version 10 of the Metadata request, which aiokafka does not declare.
"""

from typing import Any, NamedTuple

from aiokafka import AIOKafkaClient
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.client import ConnectionGroup
from aiokafka.errors import TopicAlreadyExistsError, UnknownTopicOrPartitionError, for_code
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
)

from visitprofiles.errors import UserError
from visitprofiles.settings import KafkaSettings
from visitprofiles.sources.contract import KafkaUnavailable
from visitprofiles.sources.kafka.connecting import attempt, client_options, closing, unavailable

_TEXT = CompactString("utf-8")
_NODES = CompactArray(Int32)
_ID = (("id_high", Int64), ("id_low", Int64))


def _rows(*fields: tuple[str, Any]) -> Any:
    return CompactArray(*fields, tagged_fields=())


class _Response10(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    _PARTITIONS = _rows(
        ("error_code", Int16),
        *((name, Int32) for name in ("partition", "leader", "leader_epoch")),
        *((name, _NODES) for name in ("replicas", "isr", "offline_replicas")),
    )
    _TOPIC = (("error_code", Int16), ("topic", _TEXT), *_ID, ("is_internal", Boolean))
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", _rows(("node_id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT))),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        ("topics", _rows(*_TOPIC, ("partitions", _PARTITIONS), ("operations", Int32))),
        ("operations", Int32),
        tagged_fields=(),
    )


class _Request10(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 10, _Response10
    SCHEMA = Schema(
        ("topics", _rows(*_ID, ("topic", _TEXT))),
        *((name, Boolean) for name in ("create", "cluster_operations", "topic_operations")),
        tagged_fields=(),
    )


class _Describe(Request[MetadataRequest_v4 | _Request10]):  # type: ignore[misc]
    """Unlike aiokafka's own request, it never has the broker create the topic."""

    API_KEY = 3

    def __init__(self, name: str) -> None:
        self._name = name

    def build(self, version: Any) -> Any:
        if version is _Request10:
            return version([(0, 0, self._name)], False, False, False)
        return version([self._name], False)


class Topic(NamedTuple):
    id: str
    """Zeros, from a broker older than Kafka 2.8."""
    leaders: dict[int, int]


class MissingTopic(KafkaUnavailable):
    pass


async def describe(client: AIOKafkaClient, settings: KafkaSettings, name: str) -> Topic:
    async with attempt(settings):
        node = client.get_random_node()
        # On a connection of its own, it does not queue behind a fetch that waits for records.
        await client.ready(node, group=ConnectionGroup.COORDINATION)
        response = await client.send(node, _Describe(name), group=ConnectionGroup.COORDINATION)
    (topic,) = response.to_object()["topics"]
    if topic["error_code"] == UnknownTopicOrPartitionError.errno:
        raise MissingTopic(f"Kafka at {settings.kafka} has no topic named {name}")
    if topic["error_code"]:
        raise unavailable(settings, for_code(topic["error_code"])(name))
    identity = "".join(f"{topic.get(half, 0) % 2**64:016x}" for half, _ in _ID)
    return Topic(identity, {each["partition"]: each["leader"] for each in topic["partitions"]})


async def require(client: AIOKafkaClient, settings: KafkaSettings) -> Topic:
    """Describe the topic of log lines. Raises `UserError` if there is none."""
    try:
        return await describe(client, settings, settings.topic)
    except MissingTopic as error:
        raise UserError(
            f"{error}. Name the topic with --topic, or create it, as `visitprofiles feed` does."
        ) from None


async def ensure(
    client: AIOKafkaClient, settings: KafkaSettings, name: str, partitions: int, **configs: str
) -> None:
    """Create a topic if it is missing, with the broker's default number of replicas."""
    try:
        await describe(client, settings, name)
    except MissingTopic:
        admin = AIOKafkaAdminClient(**client_options(settings))
        try:
            async with attempt(settings):
                await admin.start()
                response = await admin.create_topics([NewTopic(name, partitions, -1, {}, configs)])
                ((_, code, *_),) = response.topic_errors
                if code not in (0, TopicAlreadyExistsError.errno):
                    raise for_code(code)(f"creating the topic {name}") from None
        finally:
            await closing(admin.close())
