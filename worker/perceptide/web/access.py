"""Who may see what. The dashboard and /predict show users' text; metrics and health never do."""

import hmac
import ipaddress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from bottle import HTTPError, parse_auth

PUBLIC_PATHS = ("/metrics", "/healthz", "/readyz")


@dataclass(frozen=True)
class Access:
    host: str
    """The name or address that the operator gave to listen on."""
    loopback: bool
    token: str | None = field(repr=False)

    def check(self, path: str, host_header: str, authorization: str) -> None:
        """Raises HTTPError unless the request may go on."""
        if self.loopback and not self.token:
            # A web page elsewhere can point its own name at this machine, but cannot change this header.
            if not self._names_this_machine(host_header):
                raise HTTPError(403, "Use localhost as the host name, or start the worker with a token.")
        elif path in PUBLIC_PATHS:
            return
        elif not self.token:
            raise HTTPError(403, "Beyond loopback, only metrics and health are served unless a token is set.")
        elif not hmac.compare_digest(_presented_token(authorization), self.token.encode()):
            challenge = {"WWW-Authenticate": 'Basic realm="perceptide", charset="UTF-8"'}
            raise HTTPError(401, "Send the token as a bearer token, or as the password.", headers=challenge)

    def _names_this_machine(self, host_header: str) -> bool:
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
            return name in ("localhost", self.host.lower()) or ipaddress.ip_address(name).is_loopback
        except ValueError:
            return False


def _presented_token(authorization: str) -> bytes:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode("latin-1")  # WSGI holds a header's bytes as Latin-1.
    _user, password = parse_auth(authorization) or ("", "")
    return password.encode()
