"""Old releases of lavapipe end an invocation's loops after 65,535 rounds, without a word.

The probe replaces a count by that power of 3. It is written out, since a precompiled program is
loaded without the compiler.
"""

from __future__ import annotations

import struct
from functools import cache
from typing import Final

import numpy as np

from wyn.artifact.artifact import Artifact
from wyn.artifact.descriptor import Descriptor
from wyn.runtime.devices.base import Binding, Device, Launch, Region

_ROUNDS: Final = 70_000
_WGSL: Final = """
@group(0) @binding(0) var<storage, read_write> word: u32;
@compute @workgroup_size(1)
fn run() {
    var power = 1u;
    for (var left = word; left != 0u; left--) { power *= 3u; }
    word = power;
}
"""


def _spirv() -> bytes:
    run, void, signature, u32, boolean, block, to_block, to_u32, word = range(1, 10)
    zero, one, three, start, test, body, end = range(10, 17)
    place, count, left, power, goes_on, next_left, next_power, bound = range(17, 25)
    storage_buffer = 12
    instructions = [
        (17, 1),  # Capability Shader
        (14, 0, 1),  # MemoryModel Logical GLSL450
        (15, 5, run, int.from_bytes(b"run\0", "little")),  # EntryPoint GLCompute
        (16, run, 17, 1, 1, 1),  # ExecutionMode LocalSize
        (71, block, 2),  # Decorate Block
        (72, block, 0, 35, 0),  # MemberDecorate Offset
        (71, word, 34, 0),  # Decorate DescriptorSet
        (71, word, 33, 0),  # Decorate Binding
        (19, void),
        (33, signature, void),
        (21, u32, 32, 0),
        (20, boolean),
        (30, block, u32),
        (32, to_block, storage_buffer, block),
        (32, to_u32, storage_buffer, u32),
        (59, to_block, word, storage_buffer),  # Variable
        *[(43, u32, name, value) for name, value in ((zero, 0), (one, 1), (three, 3))],
        (54, void, run, 0, signature),  # Function
        (248, start),
        (65, to_u32, place, word, zero),  # AccessChain
        (61, u32, count, place),  # Load
        (249, test),  # Branch
        (248, test),
        (245, u32, left, count, start, next_left, body),  # Phi
        (245, u32, power, one, start, next_power, body),
        (171, boolean, goes_on, left, zero),  # INotEqual
        (246, end, body, 0),  # LoopMerge
        (250, goes_on, body, end),  # BranchConditional
        (248, body),
        (130, u32, next_left, left, one),  # ISub
        (132, u32, next_power, power, three),  # IMul
        (249, test),
        (248, end),
        (62, place, power),  # Store
        (253,),  # Return
        (56,),
    ]
    words = [0x07230203, 0x00010300, 0, bound, 0]
    for opcode, *operands in instructions:
        words += [opcode | 1 + len(operands) << 16, *operands]
    return struct.pack(f"<{len(words)}I", *words)


@cache
def cuts_loops_short(device: Device) -> bool:
    code = _WGSL if device.profile.target == "wgsl" else _spirv()
    with device.session():
        module = device.load(Artifact(code, Descriptor(device.profile, ())))
        pipeline = module.pipeline("run", [Binding(0, 0, "storage", True, False)])
        word = device.allocate(4)
        device.write(word, np.array([_ROUNDS], np.uint32).view(np.uint8))
        device.run([Launch(pipeline, (0,), b"", (1, 1, 1))], [word])
        (power,) = device.read([Region(word, 0, 4)])[0].view(np.uint32)
    return int(power) != pow(3, _ROUNDS, 1 << 32)
