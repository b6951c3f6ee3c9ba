"""kafka-python's exceptions as the interface's."""

from collections.abc import Iterator
from contextlib import contextmanager

from perceptide.kafka.clients.failures import failure, unreadable_header


@contextmanager
def translated(doing: str) -> Iterator[None]:
    """Catches every Exception, because a client that is shutting down raises built-in ones too."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise unreadable_header(doing) from error
    except Exception as error:
        code = None if isinstance(error, OSError) else getattr(error, "errno", None)
        raise failure(doing, code, str(error) or type(error).__name__) from error
