"""confluent-kafka's exceptions as the interface's."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaError, KafkaException

from perceptide.clients.common import (
    CLUSTER_DENIED,
    FENCED_MEMBER_ID,
    OFFSET_OUT_OF_RANGE,
    complaints,
    failure,
)
from perceptide.errors import PerceptideError


def code_of(error: KafkaException) -> int:
    """The broker's code, also where librdkafka has put one of its own in its place."""
    code, text = error.args[0].code(), error.args[0].str()
    if code == KafkaError._AUTO_OFFSET_RESET and "out of range" in text:
        return OFFSET_OUT_OF_RANGE
    if code == KafkaError._FATAL and "group.instance.id" in text:
        return FENCED_MEMBER_ID
    return int(code)


@contextmanager
def translated(doing: str) -> Iterator[None]:
    """Translates what the cluster or the network can cause. Anything else is a bug, and passes unchanged."""
    try:
        yield
    except KafkaException as error:
        if code_of(error) == KafkaError._INVALID_ARG:
            raise
        if code_of(error) == KafkaError._BAD_COMPRESSION:
            raise PerceptideError(
                f"Cannot {doing}: a batch is damaged, or unpacks to more than receive.message.max.bytes "
                f"(100 MB by default). Raise that with --client-setting. ({error.args[0].str()})"
            ) from error
        raise failure(doing, code_of(error), error.args[0].str()) from error
    except NotImplementedError, RecursionError:
        raise
    except SystemError as error:
        if error.__cause__ and not isinstance(error.__cause__, KafkaException):
            raise  # One of our callbacks failed.
        # After a fatal error the library logs it, which wipes out the exception that it was raising.
        said = next((line for line in reversed(complaints.copy()) if "Fatal" in line), "a fatal error")
        raise failure(doing, CLUSTER_DENIED if "Cluster authorization" in said else None, said) from error
    except (BufferError, RuntimeError, TimeoutError) as error:
        raise failure(doing, None, str(error) or type(error).__name__) from error
