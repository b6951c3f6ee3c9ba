"""A real broker with TLS, mutual TLS, SASL and ACLs, and a private authority for its certificates."""

import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

from perceptide.broker.server import HOST, Broker, free_port
from tests.brokers import TEST_PROPERTIES

PASSWORD = "sesame-4711"
KEY_PASSWORD = "key-0815"
SCOPE = "kafka"

_LOGIN = "org.apache.kafka.common.security.{}LoginModule required{};"


def _certificate(folder, name, *options):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-keyout", f"{name}.key"]
    command = ["openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", f"{name}.crt", *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@contextmanager
def secured_broker(folder):
    """Its certificate names 127.0.0.1 alone. Users other than `admin` start with no rights."""
    signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    _certificate(folder, "ca", "-nodes", "-addext", "keyUsage=keyCertSign")
    _certificate(folder, "stranger", "-nodes")
    _certificate(folder, "broker", "-nodes", *signed, "-addext", f"subjectAltName=IP:{HOST}")
    _certificate(folder, "client", "-passout", f"pass:{KEY_PASSWORD}", *signed)
    (folder / "broker.pem").write_text(
        (folder / "broker.key").read_text() + (folder / "broker.crt").read_text()
    )

    protocols = {"SASL": "SASL_SSL", "TLS": "SSL", "MUTUAL": "SSL", "CLEAR": "SASL_PLAINTEXT"}
    protocols |= {"OAUTH": "SASL_SSL", "OAUTHCLEAR": "SASL_PLAINTEXT"}
    addresses = {name: f"{HOST}:{free_port()}" for name in protocols}
    properties = TEST_PROPERTIES | {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": "ca.crt",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.sasl.plain.sasl.jaas.config": _LOGIN.format(
            "plain.Plain", f' user_admin="{PASSWORD}"'
        ),
        "listener.name.sasl.scram-sha-256.sasl.jaas.config": _LOGIN.format("scram.Scram", ""),
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": _LOGIN.format("scram.Scram", ""),
        "listener.name.clear.sasl.enabled.mechanisms": "SCRAM-SHA-256",
        "listener.name.clear.scram-sha-256.sasl.jaas.config": _LOGIN.format("scram.Scram", ""),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:admin;User:CN=client;User:ANONYMOUS",
    }
    # Kafka's own validator of unsigned tokens checks their subject, scope and expiry.
    unsigned = f' unsecuredLoginStringClaim_sub="admin" unsecuredValidatorRequiredScope="{SCOPE}"'
    for listener in "listener.name.oauth", "listener.name.oauthclear":
        properties |= {
            f"{listener}.sasl.enabled.mechanisms": "OAUTHBEARER",
            f"{listener}.oauthbearer.sasl.jaas.config": _LOGIN.format("oauthbearer.OAuthBearer", unsigned),
            # With this, a session ends when its token expires.
            f"{listener}.oauthbearer.connections.max.reauth.ms": "3600000",
        }
    users = dict.fromkeys(("admin", "guest", "worker"), PASSWORD)
    broker = Broker(folder, properties=properties, scram_users=users)
    for name, protocol in protocols.items():
        broker.properties["listeners"] += f",{name}://{addresses[name]}"
        broker.properties["listener.security.protocol.map"] += f",{name}:{protocol}"
    with broker:
        named = {name.lower(): address for name, address in addresses.items()}
        yield SimpleNamespace(folder=folder, plain=broker.address, **named)
