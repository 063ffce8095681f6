"""What the roles of one process share."""

from typing import TYPE_CHECKING

from visitprofiles.roles.clock import now_ms
from visitprofiles.roles.health import Health
from visitprofiles.roles.metrics import Metrics
from visitprofiles.roles.status import IngestStatus, ingest_status
from visitprofiles.settings import Settings
from visitprofiles.store import MemoryStore, Store

if TYPE_CHECKING:
    from visitprofiles.recommend import Model


class Service:
    """Without a `store`, it has one in memory."""

    def __init__(self, settings: Settings, store: Store | None = None) -> None:
        self.settings = settings
        self.roles = frozenset(settings.role)
        self.store: Store = store or MemoryStore(settings)
        self.model: Model | None = None
        self.metrics = Metrics(lambda: self.model)
        self.health = Health(self.metrics)
        for role in self.roles:
            self.metrics.role.labels(role, settings.site).set(1)

    def adopt(self, model: "Model") -> None:
        """Serve `model` unless a newer one is held, as after a restore of an old snapshot."""
        if self.model is None or model.version > self.model.version:
            self.model = model

    def healthy(self) -> bool:
        """False when a loop is stuck, which a restart may cure. An outage is no such case."""
        return not self.health.stuck_loops()

    def ready(self) -> bool:
        """A server can always give its fallback. Other roles need Kafka and the store."""
        return "serve" in self.roles or (self.health.is_up("store") and self.health.is_up("kafka"))

    async def ingest_status(self) -> IngestStatus:
        """Raises `StoreUnavailable`."""
        return ingest_status(await self.store.ledger(), {}, now_ms())
