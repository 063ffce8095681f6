"""Where log lines come from: Kafka (`kafka`) and files (`files`, `tails`)."""

from visitprofiles.sources.contract import (
    Batch,
    Items,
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
