"""kafka-python's exceptions as the interface's."""

import re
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
        # The text keeps a broker's code also where the library has wrapped its error in a general one.
        code = re.search(r"\[Error (\d+)\]", str(error))
        raise failure(doing, int(code[1]) if code else None, str(error) or type(error).__name__) from error
