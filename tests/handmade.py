"""One small kernel written by hand for each target, so that devices are tested without a compiler.

target[i] = source[i] + k, for i < n; a source of 13 fails check 0 with the value i
"""

import subprocess
from dataclasses import replace
from functools import cache

import wyn
from ssa_builder import Builder, storage
from wyn.artifact.artifact import Artifact
from wyn.artifact.descriptor import (
    Buffer,
    Constant,
    Descriptor,
    Entry,
    Field,
    Kernel,
    Parameter,
    Site,
    Use,
)
from wyn.artifact.expression import ceiling_quotient
from wyn.artifact.plan import Dispatch
from wyn.artifact.profile import BASELINES
from wyn.backends.emit import emit
from wyn.prims import machine

WGSL = """
struct Constants { k: i32, n: u32 }
@group(0) @binding(0) var<storage, read> source: array<i32>;
@group(0) @binding(1) var<storage, read_write> result: array<i32>;
@group(0) @binding(2) var<storage, read_write> status: array<i32>;
@group(2) @binding(5) var<SPACE> constants: Constants;
@compute @workgroup_size(64)
fn add(@builtin(global_invocation_id) id: vec3u) {
    if id.x < constants.n {
        result[id.x] = source[id.x] + constants.k;
        if source[id.x] == 13 { status[0] = 1; status[2] = i32(id.x); }
    }
}
"""

SPIRV = """
OpCapability Shader; OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %add "add" %id; OpExecutionMode %add LocalSize 64 1 1
OpDecorate %id BuiltIn GlobalInvocationId; OpDecorate %ints ArrayStride 4
OpDecorate %block Block; OpMemberDecorate %block 0 Offset 0; OpDecorate %pair Block
OpMemberDecorate %pair 0 Offset 0; OpMemberDecorate %pair 1 Offset 4
OpDecorate %source DescriptorSet 0; OpDecorate %source Binding 0
OpDecorate %result DescriptorSet 0; OpDecorate %result Binding 1
OpDecorate %status DescriptorSet 0; OpDecorate %status Binding 2
SLOT
%void = OpTypeVoid; %main = OpTypeFunction %void; %bool = OpTypeBool; %int = OpTypeInt 32 1
%ivec3 = OpTypeVector %int 3; %ints = OpTypeRuntimeArray %int; %block = OpTypeStruct %ints
%pair = OpTypeStruct %int %int; %p_id = OpTypePointer Input %ivec3
%p_block = OpTypePointer StorageBuffer %block; %p_int = OpTypePointer StorageBuffer %int
%p_pair = OpTypePointer SPACE %pair
%zero = OpConstant %int 0; %one = OpConstant %int 1; %two = OpConstant %int 2
%unlucky = OpConstant %int 13
%id = OpVariable %p_id Input; %constants = OpVariable %p_pair SPACE
%source = OpVariable %p_block StorageBuffer; %result = OpVariable %p_block StorageBuffer
%status = OpVariable %p_block StorageBuffer
%add = OpFunction %void None %main; %start = OpLabel
%ids = OpLoad %ivec3 %id; %i = OpCompositeExtract %int %ids 0; %both = OpLoad %pair %constants
%k = OpCompositeExtract %int %both 0; %n = OpCompositeExtract %int %both 1
%inside = OpSLessThan %bool %i %n; OpSelectionMerge %end None
OpBranchConditional %inside %body %end; %body = OpLabel
%from = OpAccessChain %p_int %source %zero %i; %x = OpLoad %int %from; %sum = OpIAdd %int %x %k
%to = OpAccessChain %p_int %result %zero %i; OpStore %to %sum
%bad = OpIEqual %bool %x %unlucky; OpSelectionMerge %done None
OpBranchConditional %bad %fail %done; %fail = OpLabel
%flag = OpAccessChain %p_int %status %zero %zero; OpStore %flag %one
%value = OpAccessChain %p_int %status %zero %two; OpStore %value %i
OpBranch %done; %done = OpLabel; OpBranch %end; %end = OpLabel; OpReturn; OpFunctionEnd
"""


def cpu_module(descriptor):
    """It holds the plan or the workers' conventions, so the back end has to make it."""
    b = Builder()
    source, result, status, constants = bindings = [storage(number) for number in range(4)]

    def add(i):
        b.store(result, i, b("add", b.load(source, i), b.load(constants, 0)))
        unlucky = b("eq", b.load(source, i), 13)
        b.branch(unlucky, lambda: b.operate(machine.Fail(status), [0, i, 0, 0]))

    i = b.ids()[0]
    b.branch(b("lt", i, b.load(constants, 1)), lambda: add(i))
    ssa = b.module(*bindings, size=64)
    ssa.kernels[0].name = "add"
    return emit(ssa, descriptor)[0]


@cache
def module(target, space):
    if target == "wgsl":
        return WGSL.replace("SPACE", space)
    slot = "OpDecorate %constants DescriptorSet 2; OpDecorate %constants Binding 5"
    storage_class = {"push": "PushConstant", "uniform": "Uniform", "storage": "StorageBuffer"}
    text = SPIRV.replace("SLOT", "" if space == "push" else slot)
    text = text.replace("SPACE", storage_class[space]).replace(";", "\n")
    command = ["spirv-as", "--target-env", "vulkan1.1", "-", "-o", "-"]
    return subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout


BYTES = ("*", "n", 4)
ADD = Dispatch("add", (ceiling_quotient("n", 64), 1, 1))


def vector(buffer, length="n", stride=4):
    return Field("i32", (), (length,), buffer, 0, (stride,))


def artifact(target, steps=(ADD,), *, space="uniform", k="k", source="xs", limits=None, **changes):
    """`main(xs: []i32, k: i32) []i32`. The kernel reads `source`, which may be `spare`."""
    slot = (None, None) if space == "push" else (2, 5)
    uses = [(source, "read"), ("out", "write"), ("status", "write"), ("constants", "read")]
    entry = Entry(
        name="main",
        stage="compute",
        doc="Adds k.",
        parameters=(
            Parameter("xs", "[]i32", vector("xs")),
            Parameter("k", "i32", Field("i32", (), (), "constants", 8, (), "k")),
        ),
        result_type="[]i32",
        result=vector("out"),
        buffers=(
            Buffer("xs", "input", "storage", 0, 0, BYTES),
            Buffer("spare", "scratch", "storage", 0, 0, BYTES),
            Buffer("out", "output", "storage", 0, 1, BYTES),
            Buffer("status", "status", "storage", 0, 2, 20),
            Buffer("constants", "constants", space, *slot, 12),
        ),
        constants=(Constant(0, k), Constant(4, "n")),
        kernels=(Kernel("add", 64, tuple(Use(*use) for use in uses)),),
        steps=tuple(steps),
        variables=("n", "k", "m"),
    )
    sites = (Site("unlucky at {0}", "add.wyn", 3, 7, "x\n^"), Site("{0} {1}", "add.wyn", 4, 1, ""))
    profile = replace(BASELINES[target], **(limits or {}))
    descriptor = Descriptor(profile, (replace(entry, **changes),), sites=sites)
    return Artifact(cpu_module(descriptor) if profile.is_cpu else module(target, space), descriptor)


def program(*args, **kwargs):
    return wyn.Program.from_artifact(artifact(*args, **kwargs))
