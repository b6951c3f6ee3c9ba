"""Where a cluster is and how to sign in to it. Importing this module is cheap."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from perceptide.kafka.clients.passthrough import check_setting

CLIENTS = ("kafka-python", "librdkafka")
SASL_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")


@dataclass(frozen=True)
class Tls:
    ca: Path | None = None
    """The authorities to trust. None trusts the system's."""
    cert: Path | None = None
    key: Path | None = None
    """None if `cert` holds the key too."""
    key_password: str | None = field(default=None, repr=False)
    check_host: bool = True


@dataclass(frozen=True)
class Sasl:
    mechanism: str
    username: str
    password: str = field(repr=False)


@dataclass(frozen=True)
class Connection:
    brokers: str
    """HOST:PORT, or several with commas between."""
    client: str = CLIENTS[0]
    tls: Tls | None = None
    sasl: Sasl | None = None
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Passed through to the client library."""

    def __post_init__(self) -> None:
        for name in self.settings:
            check_setting(name)

    @property
    def protocol(self) -> str:
        if self.sasl:
            return "SASL_SSL" if self.tls else "SASL_PLAINTEXT"
        return "SSL" if self.tls else "PLAINTEXT"

    @property
    def addresses(self) -> list[tuple[str, int]]:
        places = (address.rpartition(":") for address in self.brokers.split(","))
        return [(host.strip("[]"), int(port)) for host, _, port in places]
