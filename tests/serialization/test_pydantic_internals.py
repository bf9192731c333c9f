"""The two private parts of pydantic that Stoker relies on, because no public API does their job.

If a test here fails after an upgrade of pydantic, its message names the code to change.
"""

import pytest
from pydantic import BaseModel, Secret, TypeAdapter
from pydantic_core import SchemaSerializer, SchemaValidator

from stoker.serialization.signature import Signature


class Upload(BaseModel):
    data: bytes


def build(kind, **options):
    """A serializer or validator of `Upload`, from a schema that asks for base64."""
    schema = TypeAdapter(Upload).core_schema
    config = schema["config"] | {"ser_json_bytes": "base64", "val_json_bytes": "base64"}
    try:
        return kind(schema | {"config": config}, config, **options)
    except TypeError as error:
        pytest.fail(f"serialization/codec.py passes _use_prebuilt, which is gone: {error}")


def test_use_prebuilt_false_applies_our_settings_to_a_users_model():
    changed = "_use_prebuilt=False no longer does what serialization/codec.py needs."
    text = b'{"data":"YWJj"}'
    serializer = build(SchemaSerializer, _use_prebuilt=False)
    assert serializer.to_json(Upload(data=b"abc")) == text, changed
    assert build(SchemaValidator, _use_prebuilt=False).validate_json(text).data == b"abc", changed


def test_use_prebuilt_is_still_needed():
    needless = "pydantic now follows the schema, so serialization/codec.py can drop _use_prebuilt."
    assert build(SchemaValidator).validate_json('{"data":"YWJj"}').data != b"abc", needless


def test_a_generic_secret_is_recognised_by_the_name_of_its_serializer():
    def task(pin: Secret[int]): ...

    field = Signature(task, "task").json_schema()["properties"]["pin"]
    assert field.get("format") == "password", (
        "serialization/json_schema.py no longer recognises Secret[T], so forms would not mask it."
    )
