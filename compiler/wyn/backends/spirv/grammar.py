"""The numbers of the SPIR-V specification that we use."""

from __future__ import annotations

from enum import IntEnum
from typing import Final

MAGIC: Final = 0x07230203
VERSION: Final = 0x00010300


def _numbered(runs: dict[int, str]) -> dict[str, int]:
    """Each key is the number of the first of a run of consecutive names."""
    return {
        name: number
        for first, names in runs.items()
        for number, name in enumerate(names.split(), first)
    }


OPCODES: Final = _numbered(
    {
        5: "Name MemberName",
        10: "Extension ExtInstImport ExtInst",
        14: "MemoryModel EntryPoint ExecutionMode Capability",
        19: "TypeVoid TypeBool TypeInt TypeFloat TypeVector TypeMatrix TypeImage TypeSampler",
        27: "TypeSampledImage TypeArray TypeRuntimeArray TypeStruct",
        32: "TypePointer TypeFunction",
        41: "ConstantTrue ConstantFalse Constant ConstantComposite",
        54: "Function FunctionParameter FunctionEnd FunctionCall",
        59: "Variable",
        61: "Load Store",
        65: "AccessChain",
        68: "ArrayLength",
        71: "Decorate MemberDecorate",
        80: "CompositeConstruct CompositeExtract",
        83: "CopyObject",
        86: "SampledImage",
        88: "ImageSampleExplicitLod",
        95: "ImageFetch ImageGather",
        98: "ImageRead ImageWrite",
        103: "ImageQuerySizeLod ImageQuerySize",
        109: "ConvertFToU ConvertFToS ConvertSToF ConvertUToF UConvert SConvert FConvert",
        124: "Bitcast",
        127: "FNegate IAdd FAdd ISub FSub IMul FMul UDiv SDiv FDiv UMod",
        164: "LogicalEqual",
        166: "LogicalOr LogicalAnd LogicalNot Select IEqual",
        176: "ULessThan SLessThan ULessThanEqual SLessThanEqual FOrdEqual",
        184: "FOrdLessThan",
        188: "FOrdLessThanEqual",
        194: "ShiftRightLogical ShiftRightArithmetic ShiftLeftLogical",
        197: "BitwiseOr BitwiseXor BitwiseAnd Not",
        205: "BitCount",
        207: "DPdx DPdy",
        224: "ControlBarrier",
        227: "AtomicLoad AtomicStore AtomicExchange AtomicCompareExchange",
        234: "AtomicIAdd",
        236: "AtomicSMin AtomicUMin AtomicSMax AtomicUMax AtomicAnd AtomicOr AtomicXor",
        245: "Phi LoopMerge SelectionMerge Label Branch BranchConditional Switch",
        252: "Kill Return ReturnValue",
        345: "GroupNonUniformShuffle",
        4456: "TypeCooperativeMatrixKHR CooperativeMatrixLoadKHR CooperativeMatrixStoreKHR",
        4459: "CooperativeMatrixMulAddKHR",
        6035: "AtomicFAddEXT",
    }
)

GLSL: Final = _numbered(
    {
        2: "RoundEven Trunc FAbs",
        8: "Floor Ceil",
        13: "Sin Cos Tan Asin Acos Atan",
        25: "Atan2 Pow Exp Log Exp2 Log2 Sqrt InverseSqrt",
        38: "UMin SMin",
        41: "UMax SMax",
        50: "Fma",
        79: "NMin NMax",
    }
)

EXECUTION_MODELS: Final = {"vertex": 0, "fragment": 4, "compute": 5}
IMAGE_FORMATS: Final = {None: 0, "rgba32float": 1, "rgba16float": 2, "r32float": 3, "rgba8unorm": 4}
BUILTINS: Final = {
    "position": 0,
    "frag_coord": 15,
    "front_facing": 17,
    "sample_index": 18,
    "frag_depth": 22,
    "num_workgroups": 24,
    "workgroup_id": 26,
    "local_invocation_id": 27,
    "global_invocation_id": 28,
    "local_invocation_index": 29,
    "num_subgroups": 38,
    "subgroup_id": 40,
    "subgroup_invocation_id": 41,
    "vertex_index": 42,
    "instance_index": 43,
}

NO_CONTROL: Final = 0
UNROLL: Final = 1
DONT_INLINE: Final = 2
LOGICAL_GLSL450: Final = (0, 1)
LOGICAL_VULKAN: Final = (0, 3)
NON_PRIVATE_POINTER: Final = 0x20
MATRIX_USES: Final = {"left": 0, "right": 1, "sum": 2}
DIM_2D: Final = 1
IMAGE_OPERAND_LOD: Final = 2
LINKAGE_IMPORT: Final = 1


class Capability(IntEnum):
    SHADER = 1
    LINKAGE = 5
    FLOAT16 = 9
    FLOAT64 = 10
    INT64 = 11
    SAMPLE_RATE_SHADING = 35
    IMAGE_QUERY = 50
    GROUP_NON_UNIFORM = 61
    GROUP_NON_UNIFORM_SHUFFLE = 65
    SIGNED_ZERO_INF_NAN_PRESERVE = 4466
    VULKAN_MEMORY_MODEL = 5345
    COOPERATIVE_MATRIX = 6022
    ATOMIC_FLOAT32_ADD = 6033


EXTENSIONS: Final = {
    Capability.SIGNED_ZERO_INF_NAN_PRESERVE: "SPV_KHR_float_controls",
    Capability.VULKAN_MEMORY_MODEL: "SPV_KHR_vulkan_memory_model",
    Capability.COOPERATIVE_MATRIX: "SPV_KHR_cooperative_matrix",
    Capability.ATOMIC_FLOAT32_ADD: "SPV_EXT_shader_atomic_float_add",
}


class StorageClass(IntEnum):
    UNIFORM_CONSTANT = 0
    INPUT = 1
    UNIFORM = 2
    OUTPUT = 3
    WORKGROUP = 4
    PRIVATE = 6
    FUNCTION = 7
    PUSH_CONSTANT = 9
    STORAGE_BUFFER = 12


class Decoration(IntEnum):
    BLOCK = 2
    ARRAY_STRIDE = 6
    BUILT_IN = 11
    FLAT = 14
    COHERENT = 23
    NON_WRITABLE = 24
    NON_READABLE = 25
    LOCATION = 30
    BINDING = 33
    DESCRIPTOR_SET = 34
    OFFSET = 35
    LINKAGE_ATTRIBUTES = 41


class ExecutionMode(IntEnum):
    ORIGIN_UPPER_LEFT = 7
    DEPTH_REPLACING = 12
    LOCAL_SIZE = 17
    SIGNED_ZERO_INF_NAN_PRESERVE = 4461


class Scope(IntEnum):
    DEVICE = 1
    WORKGROUP = 2
    SUBGROUP = 3
    QUEUE_FAMILY = 5


class Semantics(IntEnum):
    RELAXED = 0
    ACQUIRE_RELEASE = 0x8
    UNIFORM_MEMORY = 0x40
    WORKGROUP_MEMORY = 0x100
    MAKE_AVAILABLE_AND_VISIBLE = 0x6000
