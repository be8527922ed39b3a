"""A program with externs, linked by `spirv-link` and run on Vulkan."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest

import wyn
from wyn.backends import validate

PROGRAM = """
#[linked("pick")] extern pick(m: mat2f32, pair: [2]f32) {column: vec2f32, bias: f32}
#[linked("scramble")] extern scramble(x: u32) u32

#[compute]
entry main(xs: []f32) ([]vec2f32, u32) =
  let picked = map(|x| pick(@[[0.0, 0.0], [x, 2.0 * x]], [x + 0.5, -1.0]), xs) in
  (map(|{column, bias}| column + bias, picked), u32.sum(map(|x| scramble(u32(x)), xs)))
"""

LIBRARY = """
    OpCapability Shader
    OpCapability Linkage
    OpMemoryModel Logical GLSL450
    OpDecorate %pick LinkageAttributes "pick" Export
    OpDecorate %scramble LinkageAttributes "scramble" Export
    %f32 = OpTypeFloat 32
    %u32 = OpTypeInt 32 0
    %two = OpConstant %u32 2
    %vec2 = OpTypeVector %f32 2
    %mat2 = OpTypeMatrix %vec2 2
    %pair = OpTypeArray %f32 %two
    %result = OpTypeStruct %vec2 %f32
    %picks = OpTypeFunction %result %mat2 %pair
    %scrambles = OpTypeFunction %u32 %u32

    %pick = OpFunction %result None %picks
    %m = OpFunctionParameter %mat2
    %p = OpFunctionParameter %pair
    %start = OpLabel
    %column = OpCompositeExtract %vec2 %m 1
    %item = OpCompositeExtract %f32 %p 0
    %both = OpCompositeConstruct %result %column %item
    OpReturnValue %both
    OpFunctionEnd

    %scramble = OpFunction %u32 None %scrambles
    %x = OpFunctionParameter %u32
    %body = OpLabel
    %flipped = OpBitwiseXor %u32 %x %two
    OpReturnValue %flipped
    OpFunctionEnd
"""


def test_a_linked_program_runs(tmp_path):
    artifact = wyn.compile(PROGRAM, profile="vulkan-baseline")
    with pytest.raises(wyn.DeviceError, match="link it with spirv-link"):
        wyn.Program.from_artifact(artifact)["main"]([1.0])

    (tmp_path / "main.spv").write_bytes(artifact.module)
    (tmp_path / "library.txt").write_text(LIBRARY)
    for command in (
        "spirv-as --target-env spv1.3 library.txt -o library.spv",
        "spirv-link --target-env spv1.3 main.spv library.spv -o linked.spv",
    ):
        subprocess.run(command.split(), cwd=tmp_path, check=True)
    linked = (tmp_path / "linked.spv").read_bytes()
    assert not validate.needs_linking(linked)
    assert validate.spirv_val(linked) == []

    xs = np.arange(1000, dtype=np.float32)
    vectors, total = wyn.Program.from_artifact(replace(artifact, module=linked))["main"](xs)
    assert np.array_equal(vectors, np.stack([2 * xs + 0.5, 3 * xs + 0.5], axis=1))
    assert total == (np.arange(1000) ^ 2).sum()
