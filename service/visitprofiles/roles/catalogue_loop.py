"""Keeps a process's catalogue up to date, and the last good one serving while it is broken."""

import asyncio
import logging
import time
from datetime import UTC, datetime

from visitprofiles.catalogue import Catalogue, CatalogueError, CatalogueReader, CatalogueStatus
from visitprofiles.clock import now_ms
from visitprofiles.roles.loops import until_stopped
from visitprofiles.roles.service import Service

_POLL_SECONDS = 0.5
"""A file is read once it has been still for this long."""
_FIRST_RETRY_SECONDS = 2.0
"""It doubles up to `--catalogue-refresh`, so that a site that starts late is soon read."""
_log = logging.getLogger(__name__)


class CatalogueLoop:
    def __init__(self, service: Service, reader: CatalogueReader) -> None:
        self._service, self._reader = service, reader
        self._retry_seconds = _FIRST_RETRY_SECONDS
        self._due = 0.0
        self._matched: Catalogue | None = None
        """The last that was held against a model's pages."""
        self._rules = service.rules.settings
        self._last_seen = self._last_read = reader.file_versions()
        for result in ("changed", "unchanged", "failed"):
            service.metrics.catalogue_reads.labels(result)

    async def run(self, stop: asyncio.Event) -> None:
        while not stop.is_set():
            await until_stopped(stop, self.step())
            wait_seconds = min(_POLL_SECONDS, self._service.settings.catalogue_refresh)
            await until_stopped(stop, asyncio.sleep(wait_seconds))

    async def step(self) -> None:
        versions = await asyncio.to_thread(self._reader.file_versions)
        is_still, self._last_seen = versions == self._last_seen, versions
        has_changed = versions != self._last_read or self._rules is not self._service.rules.settings
        if is_still and (has_changed or time.monotonic() >= self._due):
            self._last_read = versions
            await self.refresh()
        await self._warn_of_mismatch()

    async def _warn_of_mismatch(self) -> None:
        catalogue, model = self._service.catalogue, self._service.model
        if catalogue is None or catalogue is self._matched or model is None:
            return
        pages = model.recommender.pages
        if not pages.urls.is_null().all():
            self._matched = catalogue
            if reason := await asyncio.to_thread(catalogue.mismatch, pages.urls, pages.sessions):
                _log.warning("%s", reason)

    async def refresh(self) -> None:
        service, wait_seconds = self._service, self._service.settings.catalogue_refresh
        self._rules = service.rules.settings
        try:
            catalogue = await asyncio.to_thread(self._reader.read, self._rules)
            await self._use(catalogue)
            self._retry_seconds = _FIRST_RETRY_SECONDS
        except Exception as error:  # Even a bug must leave the last catalogue serving.
            self._fail(error)
            wait_seconds = min(self._retry_seconds, wait_seconds)
            self._retry_seconds = 2 * wait_seconds
        self._due = time.monotonic() + wait_seconds
        service.catalogue_tried.set()

    async def _use(self, catalogue: Catalogue) -> None:
        service, status = self._service, self._service.catalogue_status
        metrics, is_new = service.metrics, catalogue is not service.catalogue
        if is_new:
            await service.serve_catalogue(catalogue)
            available = int(catalogue.entries.table["available"].sum())
            status = CatalogueStatus(pages=len(catalogue.entries), available=available)
            metrics.catalogue_pages.labels("true").set(available)
            metrics.catalogue_pages.labels("false").set(status.pages - available)
            facts = {"pages": status.pages, "available": available}
            _log.info("New catalogue.", extra=facts)
            for sentence in catalogue.problems.sentences():
                _log.warning("In the catalogue, %s", sentence)
        assert status is not None
        if status.error:
            _log.info("The catalogue can be read again.")
        read_at = datetime.fromtimestamp(now_ms() / 1000, UTC)
        service.catalogue_status = status.model_copy(update={"read_at": read_at, "error": None})
        metrics.catalogue_reads.labels("changed" if is_new else "unchanged").inc()
        metrics.dependency_up.labels("catalogue").set(1)

    def _fail(self, error: Exception) -> None:
        service, is_bug = self._service, not isinstance(error, CatalogueError)
        text = f"Reading the catalogue raised {type(error).__name__}." if is_bug else str(error)
        status = service.catalogue_status or CatalogueStatus()
        if text != status.error:
            result = "The last good one is still served"
            result = result if service.catalogue else "Nothing is recommended until it is read"
            _log.error("%s %s.", text, result, exc_info=error if is_bug else None)
        service.catalogue_status = status.model_copy(update={"error": text})
        service.metrics.catalogue_reads.labels("failed").inc()
        service.metrics.dependency_up.labels("catalogue").set(0)
