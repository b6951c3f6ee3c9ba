"""Records in Confluent's framing, whose schemas are in a Schema Registry. Only `--registry` imports this."""

from functools import cache
from typing import TYPE_CHECKING

from perceptide.errors import PerceptideError
from perceptide.settings import RegistrySettings

if TYPE_CHECKING:
    from perceptide.events.registry.catalogue import Catalogue

MAGIC = b"\0"
HEADER_BYTES = 5
"""A framed record begins with `MAGIC` and its schema's id, in four bytes with the highest first."""


@cache
def open_catalogue(settings: RegistrySettings) -> Catalogue:
    """The process's one catalogue for these settings. Opening it sends no request."""
    try:
        from perceptide.events.registry.catalogue import Catalogue
        from perceptide.events.registry.client import Client
    except ImportError as error:
        raise PerceptideError(
            f"--registry needs {error.name or 'more packages'}. "
            "Install the extra: pip install 'perceptide[registry]'"
        ) from error
    return Catalogue(Client(settings))
