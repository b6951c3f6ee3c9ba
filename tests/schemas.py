"""Checks against the published JSON Schemas."""

import functools
import json
from pathlib import Path

import jsonschema

FOLDER = Path(__file__).parent.parent / "schemas"


def load_schema(name):
    return json.loads((FOLDER / f"{name}.schema.json").read_text())


@functools.cache
def validator(name):
    """For "event", "prediction", "dead-letter", "lesson", or "dead-letter#headers" for those on Kafka."""
    name, _, definition = name.partition("#")
    schema = load_schema(name)
    if definition:
        schema = {"definitions": schema["definitions"], "$ref": f"#/definitions/{definition}"}
    return jsonschema.Draft7Validator(schema)


def validate(name, value):
    """Raises unless `value`, an object or its JSON, fits the schema. Returns the object."""
    value = json.loads(value) if isinstance(value, bytes | str) else value
    validator(name).validate(value)
    return value
