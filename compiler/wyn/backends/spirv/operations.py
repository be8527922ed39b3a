"""Primitives and the machine's operations in SPIR-V."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import assert_never

from wyn.backends import gpu
from wyn.backends.spirv import grammar
from wyn.backends.spirv.declarations import STORAGE_CLASSES, block_class
from wyn.backends.spirv.grammar import IMAGE_OPERAND_LOD, Capability, Scope, Semantics
from wyn.backends.spirv.writer import Writer
from wyn.prims import machine
from wyn.prims.machine import Aggregate, Constants, Image, Member, Memory
from wyn.prims.scalars import F32, I32, U32, U64, Matrix, Scalar
from wyn.ssa import ir


def compute(out: Writer, instruction: ir.Compute) -> None:
    prim, args = instruction.prim, instruction.args
    assert prim.spirv is not None, f"{prim} has no spelling in SPIR-V"
    if len(args) == 2 and isinstance(right := args[1], ir.Constant):
        tame = gpu.tame_operand(prim, right)
        args = args if tame == right.value else (args[0], ir.Constant(right.type, tame))
    ids = out.each(args)
    if prim.name == "select":
        ids = [ids[2], ids[0], ids[1]]
    elif prim.name in ("shl", "shr") and prim.type.bits == 64:  # naga wants a 32-bit count.
        ids[1] = out.emit("UConvert", out.module.scalar(U32), ids[1])
    family, _, name = prim.spirv.rpartition(".")
    if family:
        out.define(instruction.result, "ExtInst", out.module.glsl, grammar.GLSL[name], *ids)
    else:
        out.define(instruction.result, name, *ids)


def operate(out: Writer, instruction: ir.Operate) -> None:
    operation, args, results = instruction.operation, instruction.args, instruction.results
    module = out.module
    operands: tuple[int, ...]
    match operation:
        case machine.Load(memory):
            _load(out, memory, _scalar(out, memory, args[0]), results[0])
        case machine.Store(memory):
            pointer, value = _scalar(out, memory, args[0]), out.value(args[1])
            if gpu.is_atomic(memory):
                out.code.add("AtomicStore", pointer, *_relaxed(out, memory), value)
            else:
                out.code.add("Store", pointer, value, *_sharing(out, memory))
        case machine.LoadVec4(memory):
            vec4 = module.vector(memory.element, 4)
            operands = _vec4(out, memory, args[0]), *_sharing(out, memory)
            out.unpack(results, out.emit("Load", vec4, *operands))
        case machine.StoreVec4(memory):
            operands = _vec4(out, memory, args[0]), out.vector(memory.element, args[1:])
            out.code.add("Store", *operands, *_sharing(out, memory))
        case machine.ZeroMatrix():
            declared = module.scalar(results[0].type)
            out.ids[results[0]] = module.composite(declared, [module.constant(F32, 0.0)])
        case machine.LoadMatrix(memory, pitch):
            layout = _layout(out, results[0].type, memory, pitch)
            out.define(results[0], "CooperativeMatrixLoadKHR", _vec4(out, memory, args[0]), *layout)
        case machine.StoreMatrix(memory, pitch):
            operands = _vec4(out, memory, args[0]), out.value(args[1])
            layout = _layout(out, args[1].type, memory, pitch)
            out.code.add("CooperativeMatrixStoreKHR", *operands, *layout)
        case machine.MultiplyMatrices():
            out.define(results[0], "CooperativeMatrixMulAddKHR", *out.each(args))
        case machine.Atomic(memory, "add") if memory.element is F32:
            module.capabilities.add(Capability.ATOMIC_FLOAT32_ADD)
            operands = _scalar(out, memory, args[0]), *_relaxed(out, memory), out.value(args[1])
            out.define(results[0], "AtomicFAddEXT", *operands)
        case machine.Atomic(memory, kind):
            sign = "S" if memory.element.kind == "signed" else "U"
            prefix = {"add": "I", "min": sign, "max": sign}.get(kind, "")
            operands = _scalar(out, memory, args[0]), *_relaxed(out, memory), out.value(args[1])
            out.define(results[0], f"Atomic{prefix}{kind.capitalize()}", *operands)
        case machine.CompareExchange(memory):
            pointer = _scalar(out, memory, args[0])
            scope, relaxed = _relaxed(out, memory)
            expected, new = out.each(args[1:])
            operands = pointer, scope, relaxed, relaxed, new, expected
            out.define(results[0], "AtomicCompareExchange", *operands)
            out.define(results[1], "IEqual", out.ids[results[0]], expected)
        case machine.BoundLength(memory):
            length = out.emit("ArrayLength", module.scalar(U32), out.memory(memory), 0)
            if memory.vec4s:
                length = out.emit("IMul", module.scalar(U32), length, module.constant(U32, 4))
            out.define(results[0], "Bitcast", length)
        case machine.Barrier(orders_storage):
            scope = module.constant(U32, Scope.WORKGROUP)
            order = Semantics.ACQUIRE_RELEASE | Semantics.WORKGROUP_MEMORY
            order |= Semantics.UNIFORM_MEMORY * orders_storage
            order |= Semantics.MAKE_AVAILABLE_AND_VISIBLE * module.has_vulkan_model
            out.code.add("ControlBarrier", scope, scope, module.constant(U32, order))
        case machine.Shuffle():
            module.capabilities.add(Capability.GROUP_NON_UNIFORM_SHUFFLE)
            scope = module.constant(U32, Scope.SUBGROUP)
            out.define(results[0], "GroupNonUniformShuffle", scope, *out.each(args))
        case machine.LoadMember(block, member):
            _load_member(out, block, member, results)
        case machine.ReadPort(port):
            declared = module.vector(port.scalar, port.lanes)
            out.unpack(results, out.emit("Load", declared, out.inputs[port]))
        case machine.WritePort(port):
            out.code.add("Store", out.outputs[port], out.vector(port.scalar, args))
        case machine.Derivative(axis):
            out.define(results[0], f"DPd{axis}", out.value(args[0]))
        case machine.ImageSize(image):
            module.capabilities.add(Capability.IMAGE_QUERY)
            opcode = "ImageQuerySizeLod" if args else "ImageQuerySize"
            size = out.emit(opcode, module.vector(U32, 2), _handle(out, image), *out.each(args))
            out.unpack(results, out.emit("Bitcast", module.vector(I32, 2), size))
        case machine.ImageLoad(image):
            operands = _handle(out, image), out.vector(I32, args[:2])
            if image.kind == "texture":
                operands += IMAGE_OPERAND_LOD, out.value(args[2])
            opcode = "ImageFetch" if image.kind == "texture" else "ImageRead"
            out.unpack(results, out.emit(opcode, module.vector(image.scalar, 4), *operands))
        case machine.NewSurface() | machine.Rename():
            raise AssertionError(f"{machine.describe(operation)} is a step of the plan")
        case machine.Discard():
            out.code.add("Kill")
            out.start(module.fresh())  # What follows is never reached, but needs a block.
        case machine.ImageStore(image):
            where, texel = out.vector(I32, args[:2]), out.vector(F32, args[2:])
            out.code.add("ImageWrite", _handle(out, image), where, texel)
        case machine.Sample(image, sampler, gathers):
            declared = module.type("TypeSampledImage", module.image_type(image))
            pair = out.emit("SampledImage", declared, _handle(out, image), _handle(out, sampler))
            operands = module.vector(F32, 4), pair, out.vector(F32, args[:2])
            if gathers:
                sample = out.emit("ImageGather", *operands, module.constant(I32, 0))
            else:
                level = IMAGE_OPERAND_LOD, out.value(args[2])
                sample = out.emit("ImageSampleExplicitLod", *operands, *level)
            out.unpack(results, sample)
        case machine.CallExtern():
            scalars = iter(out.each(args))
            packed = [_assemble(out, shape, scalars) for shape in operation.parameters]
            declared = module.shape_type(operation.result)
            returned = out.emit("FunctionCall", declared, module.extern(operation), *packed)
            for result, path in zip(results, _paths(operation.result), strict=True):
                if path:
                    out.define(result, "CompositeExtract", returned, *path)
                else:
                    out.ids[result] = returned
        case _:
            assert not isinstance(operation, machine.CpuOperation), "it is for a CPU"
            assert_never(operation)


def _relaxed(out: Writer, memory: Memory) -> tuple[int, int]:
    widest = Scope.QUEUE_FAMILY if out.module.has_vulkan_model else Scope.DEVICE
    scope = widest if memory.space == "storage" else Scope.WORKGROUP
    return out.module.constant(U32, scope), out.module.constant(U32, Semantics.RELAXED)


def _sharing(out: Writer, memory: Memory) -> tuple[int, ...]:
    """The operand by which a barrier orders an access."""
    is_marked = out.module.has_vulkan_model and (memory.space == "workgroup" or memory.coherent)
    return (grammar.NON_PRIVATE_POINTER,) * is_marked


def _layout(out: Writer, matrix: Scalar, memory: Memory, pitch: int) -> tuple[int, ...]:
    assert isinstance(matrix, Matrix)
    numbers = [out.module.constant(U32, n) for n in (int(matrix.by_columns), pitch)]
    return *numbers, *_sharing(out, memory)


def _access(out: Writer, memory: Memory, pointee: int, *indices: int) -> int:
    if memory.space == "storage":
        indices = out.module.constant(I32, 0), *indices
    pointer = out.module.pointer(STORAGE_CLASSES[memory.space], pointee)
    return out.emit("AccessChain", pointer, out.memory(memory), *indices)


def _index(out: Writer, memory: Memory, index: ir.Value, stride: int = 1) -> int:
    if isinstance(index, ir.Constant):
        return out.module.constant(I32, gpu.tame_index(memory, index, stride))
    return out.ids[index]


def _scalar(out: Writer, memory: Memory, index: ir.Value) -> int:
    module = out.module
    pointee = module.scalar(gpu.stored_type(memory))
    memory, position = _in_arena(out, memory, index, 1)
    if not memory.vec4s:
        return _access(out, memory, pointee, position)
    vec4 = out.emit("ShiftRightArithmetic", module.scalar(I32), position, module.constant(I32, 2))
    lane = out.emit("BitwiseAnd", module.scalar(I32), position, module.constant(I32, 3))
    return _access(out, memory, pointee, vec4, lane)


def _vec4(out: Writer, memory: Memory, index: ir.Value) -> int:
    pointee = out.module.vector(memory.element, 4)
    memory, position = _in_arena(out, memory, index, 4)
    return _access(out, memory, pointee, position)


def _in_arena(out: Writer, memory: Memory, index: ir.Value, stride: int) -> tuple[Memory, int]:
    module, position = out.module, _index(out, memory, index, stride)
    whole, start = module.arenas.get(memory, (memory, 0))
    if start:
        offset = module.constant(I32, start // stride)
        position = out.emit("IAdd", module.scalar(I32), position, offset)
    return whole, position


def _load(out: Writer, memory: Memory, pointer: int, result: ir.Variable) -> None:
    stored = gpu.stored_type(memory)
    if gpu.is_atomic(memory):
        out.define(result, "AtomicLoad", pointer, *_relaxed(out, memory))
    elif stored is memory.element:
        out.define(result, "Load", pointer, *_sharing(out, memory))
    else:
        out.define(result, "Bitcast", out.emit("Load", out.module.scalar(stored), pointer))


def _load_member(
    out: Writer, block: Constants, member: Member, results: Sequence[ir.Variable]
) -> None:
    module = out.module
    variable = module.resource(block)

    def load(declared: int, *path: int) -> int:
        indices = [module.constant(I32, index) for index in path]
        pointer = module.pointer(block_class(block), declared)
        return out.emit("Load", declared, out.emit("AccessChain", pointer, variable, *indices))

    def word(offset: int) -> int:
        return load(module.scalar(U32), 0, *divmod(offset // 4, 4))

    if block in module.member_indices:
        declared = module.vector(member.scalar, member.lanes)
        out.unpack(results, load(declared, module.member_indices[block][member]))
        return
    for lane, result in enumerate(results):
        offset = member.offset + lane * member.scalar.bytes
        bits = word(offset)
        if member.scalar.bits == 64:
            wide = module.scalar(U64)
            high = out.emit("UConvert", wide, word(offset + 4))
            high = out.emit("ShiftLeftLogical", wide, high, module.constant(U32, 32))
            bits = out.emit("BitwiseOr", wide, out.emit("UConvert", wide, bits), high)
        out.define(result, "Bitcast", bits)


def _handle(out: Writer, image: Image) -> int:
    return out.emit("Load", out.module.image_type(image), out.module.resource(image))


def _assemble(out: Writer, shape: Scalar | Aggregate, scalars: Iterator[int]) -> int:
    if isinstance(shape, Scalar):
        return next(scalars)
    parts = [_assemble(out, part, scalars) for part in shape.parts]
    return out.emit("CompositeConstruct", out.module.shape_type(shape), *parts)


def _paths(shape: Scalar | Aggregate) -> list[tuple[int, ...]]:
    """The indices that lead to each scalar."""
    if isinstance(shape, Scalar):
        return [()]
    return [(index, *path) for index, part in enumerate(shape.parts) for path in _paths(part)]
