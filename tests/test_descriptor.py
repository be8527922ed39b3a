"""Descriptors and profiles as JSON."""

import json
from dataclasses import replace

import pytest

import wyn
from handmade import ADD, artifact, vector
from wyn.artifact.codec import (
    descriptor_from_json,
    descriptor_to_json,
    find_profile,
    profile_to_json,
)
from wyn.artifact.descriptor import Group, ImageBinding, Port, Resource
from wyn.artifact.plan import Alloc, Check, Copy, If, Read, Repeat, Set, Swap, While
from wyn.artifact.profile import PRESETS

STEPS = (
    Repeat("i", ("select", 1, "k", ("lt", "n", 4)), (ADD, Swap("out", "spare"))),
    While((Read("x", "out", 0),), "x", (Set({"k": 1}), Alloc("out", 16))),
    If("k", (Copy("xs", "out", 4, 0, 8),), (Check("k", 1, ("n",)),)),
)
DESCRIPTOR = replace(
    artifact(
        "wgsl",
        STEPS,
        result=Group("record", {"members": vector("out"), "unit": Group("tuple", {}, 1)}, 1),
        images=(ImageBinding("trail", "storage_image", 1, 0, "r32float", "write", (3, 2)),),
        outputs=(Port("colour", "f32", 4, location=0, target="screen"),),
    ).descriptor,
    resources=(Resource("trail", "r32float", ("sampled",), None, 1),),
)
TEXT = descriptor_to_json(DESCRIPTOR)


def test_round_trip():
    assert descriptor_from_json(TEXT) == DESCRIPTOR


def test_it_is_readable():
    assert TEXT.startswith('{\n  "format": 2,\n')
    assert '{"step": "swap", "first": "out", "second": "spare"}' in TEXT
    assert max(map(len, TEXT.splitlines())) <= 100


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 2', '"format": 99', "format 99.*upgrade Wyn"),
        ('"format": 2', '"version": 2', "not a Wyn descriptor"),
        ('"stage": "compute",', "", r"`entries\[0\]` lacks `stage`"),
        ('"stage": "compute"', '"stage": "mesh"', "should be one of compute, vertex, fragment"),
        ('"workgroup_size": 64', '"workgroup_size": true', "should be an integer"),
        ('"step": "swap"', '"step": "leap"', r"steps\[1\].step` should be one of"),
        ('"second": "spare"', '"second": "spear"', "unknown buffer `spear`"),
        ('"kernel": "add"', '"kernel": "sub"', "unknown kernel `sub`"),
        ('["lt", "n", 4]', '["lt", "n"]', "should give `lt` 2 operands"),
        ('"site": 1', '"site": 2', "site 2"),
        ('"doc"', '"dock"', "unknown key `dock`"),
        ('"entries": [', '"entries": [[', "is not JSON"),
    ],
)
def test_damage_is_named(old, new, message):
    assert old in TEXT
    with pytest.raises(wyn.FormatError, match=f"^add.json .*{message}"):
        descriptor_from_json(TEXT.replace(old, new), "add.json")


def test_no_wrong_value_anywhere_escapes_as_another_exception():
    def damaged(data):
        yield from (None, 1.5, [], {})
        if isinstance(data, dict):
            yield from (data | {key: bad} for key in data for bad in damaged(data[key]))
        elif isinstance(data, list):
            for i, item in enumerate(data):
                yield from ([*data[:i], bad, *data[i + 1 :]] for bad in damaged(item))

    refused = 0
    for data in damaged(json.loads(TEXT)):
        try:
            descriptor_from_json(json.dumps(data))
        except wyn.FormatError:
            refused += 1
    assert refused > 800


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_profile_from_a_file(tmp_path, encoding):
    path = tmp_path / "mine.json"
    path.write_text(profile_to_json(PRESETS["vulkan-full"]), encoding)
    assert find_profile(path) == find_profile(str(path)) == find_profile("vulkan-full")


def test_bad_profiles(tmp_path):
    with pytest.raises(wyn.FormatError, match=r"neither a file nor a profile.*webgpu-baseline"):
        find_profile("webgpu")
    path = tmp_path / "mine.json"
    path.write_text('{"name": "mine", "target": "wgsl", "max_workgroups": 0}')
    with pytest.raises(wyn.FormatError, match="`max_workgroups` should be at least 1"):
        find_profile(path)
