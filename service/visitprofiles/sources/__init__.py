"""Where log lines come from: Kafka (`kafka`) and files (`files`, `tails`)."""

from visitprofiles.logs.scanning.lines import Items
from visitprofiles.sources.contract import (
    Batch,
    KafkaUnavailable,
    ModelTooLarge,
    ModelTopic,
    Progress,
    SeekResult,
    SessionRecord,
    SessionTopic,
    Source,
    TopicReplaced,
)
from visitprofiles.sources.lines import LineSource

__all__ = [
    "Batch",
    "Items",
    "KafkaUnavailable",
    "LineSource",
    "ModelTooLarge",
    "ModelTopic",
    "Progress",
    "SeekResult",
    "SessionRecord",
    "SessionTopic",
    "Source",
    "TopicReplaced",
]
