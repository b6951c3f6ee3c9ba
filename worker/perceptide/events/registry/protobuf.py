"""Reading Protobuf, with classes that are made from the registry's file descriptors."""

import base64
import binascii
import re
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from perceptide.errors import PerceptideError

_BUILT_IN = re.compile(r"((?:google/protobuf|google/type|confluent|confluent/types?)/\w+)\.proto")
"""The imports that serializers do not register."""
_JSON_TYPES = "google/protobuf/struct.proto"
_WRAPPERS = "google/protobuf/wrappers.proto"
_FIRST_MESSAGE = b"\0"
"""Short for the indexes [0]."""


def protobuf_reader(text: str, references: Mapping[str, str]) -> Callable[[bytes], Any]:
    """A reader for one schema. A record begins with the indexes of its message type in the file."""
    pool, file = DescriptorPool(), _parse(text)
    file.name = "perceptide/record.proto"
    _add(pool, file, references, set())
    classes: dict[bytes, type[Message]] = {}

    def add_classes(messages: Any, prefix: str, path: tuple[int, ...]) -> None:
        for index, message in enumerate(messages):
            name, indexes = f"{prefix}.{message.name}".lstrip("."), (*path, index)
            key = b"".join(map(_zigzag, (len(indexes), *indexes)))
            classes[key] = GetMessageClass(pool.FindMessageTypeByName(name))
            add_classes(message.nested_type, name, indexes)

    add_classes(file.message_type, file.package, ())
    classes[_FIRST_MESSAGE] = classes[_zigzag(1) + _zigzag(0)]
    lengths = sorted(set(map(len, classes)))

    def read(payload: bytes) -> Any:
        for length in lengths:  # No key begins with another, since each begins with its count.
            if message := classes.get(payload[:length]):
                return _document(message.FromString(payload[length:]))
        raise ValueError("its indexes name no message of the schema")

    return read


def _zigzag(number: int) -> bytes:
    """A number that is not negative, as a zigzag varint."""
    rest, encoded = 2 * number, bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


def _parse(text: str) -> FileDescriptorProto:
    try:
        return FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except binascii.Error:
        raise PerceptideError(
            "The schema registry gave a Protobuf schema as source text, although it was asked for "
            "format=serialized. Use a release of the registry that supports that format."
        ) from None


def _add(pool: DescriptorPool, file: FileDescriptorProto, references: Mapping[str, str], added: set) -> None:
    """Add a file to the pool, after all that it imports."""
    for name in file.dependency:
        if name not in added:
            added.add(name)
            imported = _parse(references[name]) if name in references else _built_in(name)
            imported.name = name
            _add(pool, imported, references, added)
    pool.Add(file)


def _built_in(name: str) -> FileDescriptorProto:
    if not (found := _BUILT_IN.fullmatch(name)):
        raise ValueError(f"it imports {name}, which is not among its references")
    package = "confluent_kafka.schema_registry." if name.startswith("confluent/") else ""
    module = import_module(f"{package}{found[1].replace('/', '.')}_pb2")
    return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)


def _document(message: Message) -> dict[str, Any]:
    """The fields that are set, under their names in the schema. In proto3 a plain default is not set."""
    return {
        field.name: value if type(value) is str else _field(field, value)
        for field, value in message.ListFields()
    }


def _field(field: Any, value: Any) -> Any:
    if not field.is_repeated:
        return _single(field, value)
    if isinstance(value, Mapping):
        values = field.message_type.fields_by_name["value"]
        return {str(key): _single(values, value[key]) for key in sorted(value)}
    return [_single(field, item) for item in value]


def _single(field: Any, value: Any) -> Any:
    if field.enum_type:
        known = field.enum_type.values_by_number.get(value)
        return known.name if known else value
    if not field.message_type:
        return value
    file = field.message_type.file.name
    if file == _JSON_TYPES:
        return json_format.MessageToDict(value)
    return value.value if file == _WRAPPERS else _document(value)
