"""The machine's operations in WGSL. Only a read of what never changes may fold into its user."""

from __future__ import annotations

from typing import assert_never

from wyn.backends import gpu
from wyn.backends.wgsl.expressions import Expression, call, compound, constant, lanes_of, vector
from wyn.backends.wgsl.writer import Writer
from wyn.prims import machine
from wyn.prims.machine import Memory
from wyn.prims.scalars import F32, I32
from wyn.ssa import ir


def operate(out: Writer, instruction: ir.Operate) -> None:
    operation, results = instruction.operation, instruction.results
    args = out.each(instruction.args)
    names = out.declarations.names
    match operation:
        case machine.Load(memory):
            _load(out, memory, args[0], results[0])
        case machine.Store(memory):
            place = _scalar(out, memory, args[0])
            if gpu.is_atomic(memory):
                out.line(f"atomicStore(&{place.text}, {args[1].argument});")
            else:
                out.line(f"{place.text} = {args[1].text};")
        case machine.LoadVec4(memory):
            out.unpack(results, _element(out, memory, args[0], stride=4), "xyzw")
        case machine.StoreVec4(memory):
            place = _element(out, memory, args[0], stride=4)
            out.line(f"{place.text} = {vector(memory.element, args[1:]).text};")
        case machine.Atomic(memory, kind):
            update = call(f"atomic{kind.capitalize()}", [_pointer(out, memory, args[0]), args[1]])
            if out.uses[results[0]]:
                out.values[results[0]] = out.let(results[0].name, update)
            else:
                out.line(f"{update.text};")
        case machine.CompareExchange(memory):
            attempt = call("atomicCompareExchangeWeak", [_pointer(out, memory, args[0]), *args[1:]])
            out.unpack(results, attempt, ["old_value", "exchanged"])
        case machine.BoundLength(memory):
            length = f"arrayLength(&{names[memory]}){' * 4u' if memory.vec4s else ''}"
            out.define(results[0], Expression(f"i32({length})", depth=1))
        case machine.Barrier():
            out.line("workgroupBarrier();")
        case machine.Shuffle():
            out.values[results[0]] = out.let(results[0].name, call("subgroupShuffle", args))
        case machine.LoadMember(block, member):
            for result, lane in zip(results, out.declarations.member(block, member), strict=True):
                out.define(result, lane)
        case machine.ReadPort(port):
            out.values.update(zip(results, lanes_of(out.inputs[port], port.lanes), strict=True))
        case machine.WritePort(port):
            out.line(f"{out.outputs[port]} = {vector(port.scalar, args).text};")
        case machine.Discard():
            out.line("discard;")
        case machine.Derivative(axis):
            out.values[results[0]] = out.let(results[0].name, call(f"dpd{axis}", args))
        case machine.ImageSize(image):
            size = call("textureDimensions", [Expression(names[image]), *args])
            out.unpack(results, call("vec2<i32>", [size]), "xy")
        case machine.ImageLoad(image):
            where = [Expression(names[image]), vector(I32, args[:2]), *args[2:]]
            out.unpack(results, call("textureLoad", where), "rgba")
        case machine.ImageStore(image):
            texel = [Expression(names[image]), vector(I32, args[:2]), vector(F32, args[2:])]
            out.line(f"{call('textureStore', texel).text};")
        case machine.Sample(image, sampler):
            handles = [Expression(names[image]), Expression(names[sampler])]
            sample = call("textureSampleLevel", [*handles, vector(F32, args[:2]), args[2]])
            out.unpack(results, sample, "rgba")
        case machine.CallExtern() | machine.NewSurface() | machine.Rename():
            raise AssertionError(f"{machine.describe(operation)} reached WGSL")
        case _:
            assert not isinstance(operation, machine.CpuOperation), "it is for a CPU"
            assert_never(operation)


def _load(out: Writer, memory: Memory, index: Expression, result: ir.Variable) -> None:
    loaded = _scalar(out, memory, index)
    if gpu.is_atomic(memory):
        loaded = Expression(f"atomicLoad(&{loaded.text})")
    elif gpu.stored_type(memory) is not memory.element:
        loaded = call(f"bitcast<{memory.element}>", [loaded])
    if memory.space == "constant" or (memory.space == "storage" and not memory.writable):
        out.define(result, loaded)
    else:
        out.values[result] = out.let(result.name, loaded)


def _name(out: Writer, memory: Memory) -> str:
    return out.memories.get(memory) or out.declarations.names[memory]


def _element(out: Writer, memory: Memory, index: Expression, stride: int = 1) -> Expression:
    if index.constant is not None:
        index = constant(I32, gpu.tame_index(memory, index.constant, stride))
    return compound(f"{_name(out, memory)}[{index.text}]", [index])


def _scalar(out: Writer, memory: Memory, index: Expression) -> Expression:
    if not memory.vec4s:
        return _element(out, memory, index)
    if index.constant is not None:
        vec4, lane = divmod(gpu.tame_index(memory, index.constant), 4)
        return compound(f"{_name(out, memory)}[{vec4}i].{'xyzw'[lane]}", [])
    if index.depth:
        index = out.let("index", index)
    return compound(f"{_name(out, memory)}[{index.text} >> 2u][{index.text} & 3i]", [index])


def _pointer(out: Writer, memory: Memory, index: Expression) -> Expression:
    return Expression(f"&{_element(out, memory, index).text}")
