"""Connecting to Kafka, and saying plainly why that failed."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaClient
from aiokafka.conn import create_conn
from aiokafka.errors import KafkaError
from aiokafka.helpers import create_ssl_context

from visitprofiles.errors import UserError
from visitprofiles.settings import KafkaSettings
from visitprofiles.sources.contract import KafkaUnavailable

FAILURES = (KafkaError, OSError)
REQUEST_SECONDS = 10
_CLOSING_SECONDS = 2


def client_options(settings: KafkaSettings) -> dict[str, Any]:
    """Return the arguments that all of aiokafka's clients take."""
    if not settings.kafka:
        raise UserError("Name the brokers with --kafka HOST:PORT.")
    return {"bootstrap_servers": settings.kafka.replace(" ", "").split(","), **_access(settings)}


async def connect(settings: KafkaSettings) -> AIOKafkaClient:
    """Return a client that has reached a broker. Raises `KafkaUnavailable` with the cause."""
    client = AIOKafkaClient(**client_options(settings))
    try:
        hosts = client.hosts
    except ValueError:
        raise UserError("Setting kafka must be HOST:PORT, with commas between brokers.") from None
    try:
        await client.bootstrap()
    except FAILURES:
        async with attempt(settings):  # `bootstrap` only logs why it failed.
            (await create_conn(*hosts[0][:2], **_access(settings))).close()
            raise
    return client


@asynccontextmanager
async def attempt(settings: KafkaSettings, seconds: float = 15) -> AsyncIterator[None]:
    """Put a deadline on a use of Kafka, and turn its failures into `KafkaUnavailable`."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except FAILURES as error:
        raise unavailable(settings, error) from error


def unavailable(settings: KafkaSettings, error: BaseException) -> KafkaUnavailable:
    reason = str(error).rstrip(".") or "no answer in time"
    return KafkaUnavailable(f"Kafka at {settings.kafka} failed: {reason}")


@contextmanager
def at_start() -> Iterator[None]:
    """Where there is no waiting for Kafka, its failure is the user's to fix."""
    try:
        yield
    except KafkaUnavailable as error:
        raise UserError(f"{error}. Check the address, TLS, SASL and permissions.") from None


async def closing(work: Awaitable[object]) -> None:
    """Give a client a moment to close. Without a broker it could take for ever."""
    with suppress(*FAILURES):
        await asyncio.wait_for(work, _CLOSING_SECONDS)


def _access(settings: KafkaSettings) -> dict[str, Any]:
    tls = settings.kafka_tls or settings.kafka_ca_file or settings.kafka_cert_file
    protocol = ("SASL_" if settings.kafka_sasl else "") + ("SSL" if tls else "PLAINTEXT")
    password = settings.kafka_password
    return {
        "client_id": "visitprofiles",
        "request_timeout_ms": REQUEST_SECONDS * 1000,
        "security_protocol": protocol,
        "ssl_context": _tls_context(settings) if tls else None,
        "sasl_mechanism": settings.kafka_sasl or "PLAIN",
        "sasl_plain_username": settings.kafka_username,
        "sasl_plain_password": password and password.get_secret_value(),
    }


def _tls_context(settings: KafkaSettings) -> Any:
    files = {
        "cafile": settings.kafka_ca_file,
        "certfile": settings.kafka_cert_file,
        "keyfile": settings.kafka_key_file,
    }
    try:
        return create_ssl_context(**files, password="")  # Without one, OpenSSL would prompt.
    except OSError as error:
        names = ", ".join(str(file) for file in files.values() if file)
        raise UserError(f"Can't load {names} as unencrypted PEM: {error}.") from None
