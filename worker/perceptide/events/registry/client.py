"""Requests to a Schema Registry, with each failure classed by its remedy."""

import math
import ssl
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import httpx2
import structlog
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

from perceptide.errors import PerceptideError, TryAgainLater
from perceptide.settings import RegistrySettings

log = structlog.get_logger()

TIMEOUT_SECONDS = 4
RETRY_SECONDS = 1
REPORT_SECONDS = 60
_NO_SUCH_SCHEMA = 40401, 40402, 40403
"""The registry's codes for a missing subject, version and id. Any other 404 means a wrong address."""


class NotFound(Exception):
    """The registry has answered that it has no such schema."""


class Definition(NamedTuple):
    """A schema with all that it refers to. Protobuf's are file descriptors in Base64."""

    kind: str
    text: str
    references: dict[str, str]
    """The referenced schemas by name, in dependency order."""


class Client:
    """Each call blocks, and raises NotFound, TryAgainLater in an outage, or PerceptideError if only the user
    can help. Safe to call from any thread."""

    def __init__(self, settings: RegistrySettings, clock: Callable[[], float] = time.monotonic) -> None:
        self._url, self._clock = settings.url, clock
        self._lock = threading.Lock()
        self._reported_at: float | None = None
        """When the present outage was last logged."""
        try:
            self._client = SchemaRegistryClient(_configuration(settings))
        except OSError as error:
            raise PerceptideError(
                f"Cannot use the files of --registry-ca, --registry-cert and --registry-key: {error}. "
                "They must be PEM, and the key must be the certificate's."
            ) from None

    def definition(self, schema_id: int) -> Definition:
        schema = self._ask(partial(self._client.get_schema, schema_id))
        # Some registries refuse this format for the other kinds, so the kind is found out first.
        form = "serialized" if schema.schema_type == "PROTOBUF" else None
        if form:
            schema = self._ask(partial(self._client.get_schema, schema_id, fmt=form))
        references: dict[str, str] = {}

        def add_references(of: Schema, within: frozenset[str | None]) -> None:
            for one in of.references or ():
                if one.name not in references and one.name not in within:
                    request = partial(
                        self._client.get_version, str(one.subject), one.version or 1, True, form
                    )
                    found = self._ask(request).schema
                    add_references(found, within | {one.name})
                    references[str(one.name)] = found.schema_str or ""

        if schema.schema_type != "JSON":  # JSON is read without its schema.
            add_references(schema, frozenset())
        return Definition(schema.schema_type or "AVRO", schema.schema_str or "", references)

    def register(self, subject: str, avro_schema: str) -> int:
        """The schema's id. Registering it again changes nothing."""
        try:
            return self._ask(partial(self._client.register_schema, subject, Schema(avro_schema)))
        except NotFound:
            raise self._stop(f"has no place for the subject {subject!r}. Check --registry") from None

    def _ask[T](self, request: Callable[[], T]) -> T:
        """Make a request. No error quotes the library's or the server's words, which might hold a secret."""
        try:
            with self._lock:
                self._client.clear_caches()  # They are unbounded, and mix up the formats of one schema.
                answer = request()
        except SchemaRegistryError as error:
            status = error.http_status_code
            if status in (408, 429) or (status >= 500 and status != 501):
                raise self._outage(f"HTTP status {status}", request) from None
            self._note_answer()
            if status == 404 and error.error_code in _NO_SUCH_SCHEMA:
                raise NotFound from None
            raise self._stop(f"answered with HTTP status {status}. {_remedy(status)}") from None
        except httpx2.RequestError as error:
            if problem := _tls_problem(error):
                raise self._stop(
                    f"could not be reached over TLS: {problem}. Check --registry, --registry-ca and "
                    "--registry-cert"
                ) from None
            raise self._outage(type(error).__name__, request) from None
        except ValueError, TypeError, AttributeError, KeyError:
            raise self._stop("gave an answer that no Schema Registry would. Check --registry") from None
        self._note_answer()
        return answer

    def _stop(self, what: str) -> PerceptideError:
        return PerceptideError(f"The schema registry at {self._url} {what}.")

    def _outage(self, reason: str, request: Callable[[], object]) -> TryAgainLater:
        last = -math.inf if self._reported_at is None else self._reported_at
        if self._clock() - last >= REPORT_SECONDS:
            self._reported_at = self._clock()
            log.warning("waiting for the schema registry", url=self._url, reason=reason)

        def is_over() -> bool:
            try:
                self._ask(request)
            except (NotFound, TryAgainLater) as error:
                return isinstance(error, NotFound)
            return True

        return TryAgainLater(RETRY_SECONDS, f"The schema registry at {self._url} is down: {reason}.", is_over)

    def _note_answer(self) -> None:
        if self._reported_at is not None:
            self._reported_at = None
            log.info("the schema registry answers again", url=self._url)


def _configuration(settings: RegistrySettings) -> dict[str, Any]:
    """The library's settings. Its retries are off, since nothing could interrupt its sleep between them."""
    configuration: dict[str, Any] = {"url": settings.url, "timeout": TIMEOUT_SECONDS, "max.retries": 0}
    files = {"ca": settings.ca, "certificate": settings.cert, "key": settings.key}
    configuration |= {f"ssl.{name}.location": str(path) for name, path in files.items() if path}
    if settings.password:
        configuration["basic.auth.user.info"] = f"{settings.username}:{settings.password.value}"
    if settings.token:
        configuration["bearer.auth.credentials.source"] = "STATIC_TOKEN"
        configuration["bearer.auth.token"] = settings.token.value
        configuration["bearer.auth.logical.cluster"] = ""
    return configuration


def _remedy(status: int) -> str:
    return {
        401: "Check --registry-username and --registry-password, or --registry-token",
        403: "The user needs the right to read the input's schemas, and to register any Avro output's",
        409: "The output's subject has a schema that the predictions' does not fit. Choose another --output",
        422: "It does not take the predictions' schema. Check that it is not read-only",
        501: "It cannot give Protobuf schemas with format=serialized, so it needs an upgrade",
    }.get(status, "Check --registry")


def _tls_problem(error: BaseException | None) -> str | None:
    """What is wrong with the certificates or the protocol. A connection that merely broke is an outage."""
    while error and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    if isinstance(error, ssl.SSLCertVerificationError):
        return error.verify_message
    reason = str(getattr(error, "reason", ""))
    return reason if any(word in reason for word in ("CERTIFICATE", "UNKNOWN_CA", "VERSION")) else None
