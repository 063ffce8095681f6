"""What the roles of one process share."""

import asyncio
import logging

from visitprofiles.archive import DamagedError, NewerFormatError
from visitprofiles.catalogue import Catalogue, CatalogueStatus
from visitprofiles.clock import now_ms
from visitprofiles.model import Model
from visitprofiles.roles.observability.health import Health
from visitprofiles.roles.observability.metrics import Metrics
from visitprofiles.roles.observability.status import REPORT_LIFE_MS, IngestStatus, ingest_status
from visitprofiles.roles.shared_rules import SharedRules
from visitprofiles.settings import Settings
from visitprofiles.store import Ledger, MemoryStore, Store

_log = logging.getLogger(__name__)


class Service:
    """Without a `store`, it has one in memory."""

    def __init__(self, settings: Settings, store: Store | None = None) -> None:
        self.settings = settings
        self.roles = frozenset(settings.role)
        self.store: Store = store or MemoryStore(settings)
        self.rules = SharedRules(settings, self.store)
        self.model: Model | None = None
        self.catalogue: Catalogue | None = None
        """The last good one."""
        wants_catalogue = bool(settings.catalogue) and self.roles != {"ingest"}
        self.catalogue_status = CatalogueStatus() if wants_catalogue else None
        self.catalogue_tried = asyncio.Event()
        """Set once the first read has ended, however it did."""
        self._no_catalogue = Catalogue.of([], settings) if wants_catalogue else None
        """Stands in until one is read, since any page could be sold out."""
        self.metrics = Metrics(lambda: self.model)
        self.health = Health(self.metrics)
        self.damaged_version = 0
        """The last stored model that was found damaged. A modeller may replace it."""
        self._too_new: tuple[int, NewerFormatError] | None = None
        """The last stored model whose format was too new, so that it is fetched only once."""
        self._loading = asyncio.Lock()
        for role in self.roles:
            self.metrics.role.labels(role, settings.site).set(1)

    async def serve_model(self, model: Model) -> None:
        """Serve `model` unless a newer one is held, as after a restore of an old snapshot."""
        while model.catalogue is not (catalogue := self.catalogue or self._no_catalogue):
            model = await asyncio.to_thread(model.with_catalogue, catalogue)
        if self.model is None or model.version > self.model.version:
            self.model = model

    async def serve_catalogue(self, catalogue: Catalogue) -> None:
        """Nothing changes until it has been applied, so an error leaves the last one serving."""
        while (held := self.model) is not None:
            applied = await asyncio.to_thread(held.with_catalogue, catalogue)
            if self.model is held:
                self.model = applied
                break
        self.catalogue = catalogue

    async def load_newer_model(self) -> None:
        """Adopt the stored model if it is newer. Raises `NewerFormatError`."""
        async with self._loading:
            version = (await self.store.model_state()).version
            held = self.model.version if self.model else 0
            if version <= held or version == self.damaged_version:
                return
            if self._too_new and self._too_new[0] == version:
                raise self._too_new[1].with_traceback(None)
            data = await self.store.load_model() or b""
            try:
                await self.serve_model(await asyncio.to_thread(self._read_model, data))
            except NewerFormatError as error:
                self._too_new = version, error
                raise
            except DamagedError:
                self.damaged_version = version
                self.health.damaged("model", "The next model will replace it.")

    def _read_model(self, data: bytes) -> Model:
        model = Model.from_bytes(data)
        wants_more = self.settings.recommend_utility_pages and "model" not in self.roles
        if wants_more and self.model is None and model.lacks_utility_pages:
            _log.warning("--recommend-utility-pages has no effect until the model role has it too.")
        return model.restricted(self.settings)

    async def read_ledger(self) -> Ledger:
        ledger = await self.store.ledger()
        if ledger.damaged:
            self.health.damaged("ledger", "The unreadable fields were deleted.", ledger.damaged)
        return ledger

    def healthy(self) -> bool:
        """False when a loop is stuck, which a restart may cure. An outage is no such case."""
        return not self.health.stuck_loops()

    def ready(self) -> bool:
        """A server needs a model and any catalogue, which are its fallback in an outage.

        Other roles need Kafka and the store.
        """
        if "serve" not in self.roles:
            return self.healthy() and self.health.all_up()
        has_catalogue = self.catalogue is not None or self.catalogue_status is None
        return self.healthy() and self.model is not None and has_catalogue

    async def ingest_status(self) -> IngestStatus:
        """Raises `StoreUnavailable`."""
        ledger = await self.read_ledger()
        reports = await self.store.reports(now_ms() - REPORT_LIFE_MS)
        return ingest_status(
            ledger,
            now_ms(),
            reports,
            self.model.message if self.model else None,
            self.catalogue_status,
        )
