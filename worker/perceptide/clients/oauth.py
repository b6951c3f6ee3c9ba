"""Getting one access token: from an identity provider by client credentials (RFC 6749, 4.4), or from a file.

No error made here quotes a token, a secret or the body of a reply, so all of them may be logged.
"""

import base64
import json
import math
import re
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from perceptide.clients.connection import ClientCredentials
from perceptide.clients.interface import Interrupted
from perceptide.errors import PerceptideError

HTTP_SECONDS = 10
ASSUMED_LIFETIME_SECONDS = 300
"""For a token that does not say when it expires."""

_TOKEN = re.compile(r"[!-~]+")
_WRONG_CREDENTIALS = (400, 401, 403)
_TRY_LATER = (408, 429, *range(500, 600))
_ERROR_CODES = (
    "access_denied",
    "invalid_client",
    "invalid_grant",
    "invalid_request",
    "invalid_scope",
    "unauthorized_client",
    "unsupported_grant_type",
)


class WrongCredentials(PerceptideError):
    """The identity provider refuses the client's id, secret or scope."""


@dataclass(frozen=True)
class Token:
    value: str = field(repr=False)
    expires_at: float
    """In seconds since 1970."""

    @property
    def seconds_left(self) -> float:
        return self.expires_at - time.time()


def read_token(path: Path) -> Token:
    """The token in a file. Raises Interrupted if it has expired, or PerceptideError if there is none."""
    try:
        value = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise PerceptideError(f"Cannot read --oauth-token-file {path}: {error.strerror}.") from None
    if not _TOKEN.fullmatch(value):
        raise PerceptideError(f"--oauth-token-file {path} must hold one token, and nothing else.")
    token = Token(value, _expiry(value))
    if token.seconds_left <= 0:
        raise Interrupted(f"The token in {path} has expired. Check the program that renews that file.")
    return token


def request_token(client: ClientCredentials) -> Token:
    """A new token. Raises Interrupted if the provider is down, or PerceptideError if it gives none."""
    asked_at = time.time()
    status, fields = _post(client)
    if status in _TRY_LATER:
        raise Interrupted(f"The identity provider at {client.host} is unavailable (HTTP {status}).")
    if status in _WRONG_CREDENTIALS:
        code = f", {fields['error']}" if fields.get("error") in _ERROR_CODES else ""
        raise WrongCredentials(
            f"The identity provider at {client.host} refused the client {client.id!r} (HTTP {status}{code}). "
            "Check --sasl-username, --sasl-password and --oauth-scope."
        )
    value = fields.get("access_token")
    if status != 200 or not (isinstance(value, str) and _TOKEN.fullmatch(value)):
        raise PerceptideError(
            f"{client.host} answered with no access token (HTTP {status}). "
            "--oauth-url must be the identity provider's token endpoint."
        )
    lifetime = _seconds(fields.get("expires_in"))
    token = Token(value, asked_at + lifetime if lifetime else _expiry(value))
    if token.seconds_left <= 0:
        raise Interrupted(f"The token from {client.host} has already expired. Check this machine's clock.")
    return token


def _post(client: ClientCredentials) -> tuple[int, dict[str, Any]]:
    """The status of the provider's reply, and its fields."""
    import requests  # Here, so that a connection with no provider does not pay for the import.

    try:
        reply = requests.post(
            client.url,
            data={"grant_type": "client_credentials", "scope": client.scope},
            # The RFC has both encoded before they are joined, so that either may hold any character.
            auth=(quote(client.id, safe=""), quote(client.secret, safe="")),
            headers={"Accept": "application/json"},
            timeout=HTTP_SECONDS,
            allow_redirects=False,
        )
        return reply.status_code, _json_object(reply.content)
    except (OSError, ValueError) as error:
        # The outer errors quote the whole URL. The innermost says what happened.
        cause: BaseException = error
        while inner := cause.__cause__ or cause.__context__:
            cause = inner
    if isinstance(cause, ssl.SSLCertVerificationError):
        raise PerceptideError(
            f"The certificate of {client.host} is not trusted ({cause.verify_message}). "
            "Check --oauth-url, or name a PEM file of its authority in REQUESTS_CA_BUNDLE."
        )
    why = getattr(cause, "strerror", None) or type(cause).__name__
    raise Interrupted(f"Cannot reach the identity provider at {client.host} ({why}).")


def _expiry(token: str) -> float:
    """The `exp` claim, if the token is a JWT that has one. Verifying it is the broker's job."""
    try:
        claims = _json_object(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    except IndexError, ValueError:
        claims = {}
    return _seconds(claims.get("exp")) or time.time() + ASSUMED_LIFETIME_SECONDS


def _json_object(data: bytes) -> dict[str, Any]:
    try:
        parsed = json.loads(data)
    except ValueError, RecursionError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _seconds(value: Any) -> float | None:
    """A positive number, which some providers write as a string. None for anything else."""
    try:
        return float(value) if 0 < float(value) < math.inf else None
    except TypeError, ValueError, OverflowError:
        return None
