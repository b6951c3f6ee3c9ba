"""TLS settings as Python's `ssl` module takes them."""

import ssl

from perceptide.errors import PerceptideError
from perceptide.kafka.clients.connection import Tls


def ssl_context(tls: Tls) -> ssl.SSLContext:
    """Raises PerceptideError for a file that cannot be used."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = tls.check_host
    try:
        if tls.ca:
            context.load_verify_locations(tls.ca)
        else:
            context.load_default_certs()
    except OSError as error:
        raise PerceptideError(f"--tls-ca {tls.ca} holds no readable PEM certificate ({error}).") from error
    if tls.cert:
        try:
            # Given no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(tls.cert, tls.key, tls.key_password or "")
        except (OSError, ValueError) as error:
            raise PerceptideError(
                f"Cannot use the certificate {tls.cert} with the key in {tls.key or tls.cert} ({error}). "
                "Both must be PEM and belong together, and an encrypted key needs its --tls-key-password."
            ) from error
    return context
