"""The published JSON Schemas, against what the compiler writes and what the codec refuses."""

import json
import runpy
from functools import cache
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

import wyn
from test_descriptor import TEXT
from wyn.artifact.codec import descriptor_from_json, descriptor_to_json, profile_to_json
from wyn.artifact.profile import PRESETS

ROOT = Path(__file__).parent.parent


@cache
def schema(name):
    document = json.loads((ROOT / "docs" / "schemas" / f"{name}.schema.json").read_text())
    Draft202012Validator.check_schema(document)
    return Draft202012Validator(document)


def test_the_schemas_are_up_to_date():
    for path, text in runpy.run_path(ROOT / "scripts" / "write_schemas.py")["schemas"]().items():
        assert path.read_text() == text, "run scripts/write_schemas.py"


def test_every_step_and_a_program_that_draws():
    schema("descriptor").validate(json.loads(TEXT))
    drawn = wyn.compile(ROOT / "testfiles" / "gallery" / "coral.wyn", "webgpu-baseline").descriptor
    assert drawn.resources
    schema("descriptor").validate(json.loads(descriptor_to_json(drawn)))


def test_profiles():
    for profile in PRESETS.values():
        schema("profile").validate(json.loads(profile_to_json(profile)))
    assert schema("profile").is_valid({"name": "phone", "target": "wgsl"})
    assert not schema("profile").is_valid({"name": "phone", "target": "metal"})


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"format": 2', '"format": 99'),
        ('"step": "swap"', '"step": "jump"'),
        ('"lt"', '"gt"'),
        ('["lt", "n", 4]', '["lt", "n"]'),
        ('"role": "input"', '"role": 3'),
        ('"counter": "i",', ""),
        ('"counter": "i",', '"counter": "i", "stride": 2,'),
    ],
)
def test_the_schema_refuses_what_the_codec_does(old, new):
    assert old in TEXT
    damaged = TEXT.replace(old, new)
    assert not schema("descriptor").is_valid(json.loads(damaged))
    with pytest.raises(wyn.FormatError):
        descriptor_from_json(damaged)
