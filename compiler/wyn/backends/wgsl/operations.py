"""Instructions in WGSL. Only a read of what never changes may fold into its user."""

from __future__ import annotations

from typing import assert_never

from wyn.backends import gpu
from wyn.backends.limits import MAX_GPU_PARAMETERS
from wyn.backends.names import Scope
from wyn.backends.text.expressions import Expression, call, compound, lanes_of, spelt
from wyn.backends.text.writer import Writer
from wyn.backends.wgsl.declarations import Declarations
from wyn.backends.wgsl.expressions import literal, vector
from wyn.prims import machine
from wyn.prims.machine import Memory
from wyn.prims.scalars import F32, I32, U32, Number, Scalar
from wyn.prims.table import Prim
from wyn.ssa import ir


def fields(count: int) -> list[str]:
    """Of a struct that carries a function's results or arguments."""
    return [f"v{index}" for index in range(count)]


class WgslWriter(Writer):
    CONDITION, FOREVER = "{}", "loop"

    def __init__(self, declarations: Declarations, body: ir.Block) -> None:
        super().__init__(Scope(declarations.scope.taken), body)
        self.declarations = declarations

    def declaration(self, name: str, type: Scalar | str, value: str, *, changes: bool) -> str:
        return f"{'var' if changes else 'let'} {name}" + (f" = {value}" if value else f": {type}")

    def literal(self, scalar: Scalar, value: Number) -> str:
        return literal(scalar, value)

    def spell(self, prim: Prim, args: list[Expression]) -> Expression:
        template = prim.wgsl
        assert template is not None, f"{prim} has no spelling in WGSL"
        if prim.name in ("shl", "shr") and ((count := args[1].constant) or prim.type is U32):
            args = [args[0], self.constant(U32, count.value)] if count else args
            template = template.replace("u32({})", "{}")
        return spelt(prim, template, args)

    def operate(self, instruction: ir.Operate) -> None:
        _operate(self, instruction)

    def call(self, instruction: ir.Call) -> None:
        function, results = instruction.function, instruction.results
        args = self.each(instruction.args)
        if len(args) > MAX_GPU_PARAMETERS:
            args = [call(self.declarations.arguments[function], args)]
        returned = call(self.declarations.names[function], args)
        if not results:
            self.line(f"{returned.text};")
        elif len(results) == 1:
            self.hold(results[0], returned)
        else:
            self.unpack(results, returned, fields(len(results)))


def _operate(out: WgslWriter, instruction: ir.Operate) -> None:
    operation, results = instruction.operation, instruction.results
    args = out.each(instruction.args)
    names = out.declarations.names
    match operation:
        case machine.Load(memory, is_uniform=True):
            out.hold(results[0], call("workgroupUniformLoad", [_pointer(out, memory, args[0])]))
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
                out.hold(results[0], update)
            else:
                out.line(f"{update.text};")
        case machine.CompareExchange(memory):
            attempt = call("atomicCompareExchangeWeak", [_pointer(out, memory, args[0]), *args[1:]])
            out.unpack(results, attempt, ["old_value", "exchanged"])
        case machine.BoundLength(memory):
            length = f"arrayLength(&{names[memory]}){' * 4u' if memory.vec4s else ''}"
            out.define(results[0], Expression(f"i32({length})", depth=1))
        case machine.Barrier(orders_storage):
            if orders_storage:
                out.line("storageBarrier();")
            out.line("workgroupBarrier();")
        case machine.Shuffle():
            out.hold(results[0], call("subgroupShuffle", args))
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
            out.hold(results[0], call(f"dpd{axis}", args))
        case machine.ImageSize(image):
            size = call("textureDimensions", [Expression(names[image]), *args])
            out.unpack(results, call("vec2<i32>", [size]), "xy")
        case machine.ImageLoad(image):
            where = [Expression(names[image]), vector(I32, args[:2]), *args[2:]]
            out.unpack(results, call("textureLoad", where), "rgba")
        case machine.ImageStore(image):
            texel = [Expression(names[image]), vector(I32, args[:2]), vector(F32, args[2:])]
            out.line(f"{call('textureStore', texel).text};")
        case machine.Sample(image, sampler, gathers=True):
            red = [Expression("0"), Expression(names[image]), Expression(names[sampler])]
            out.unpack(results, call("textureGather", [*red, vector(F32, args[:2])]), "rgba")
        case machine.Sample(image, sampler):
            handles = [Expression(names[image]), Expression(names[sampler])]
            sample = call("textureSampleLevel", [*handles, vector(F32, args[:2]), args[2]])
            out.unpack(results, sample, "rgba")
        case machine.CallExtern() | machine.NewSurface() | machine.Rename():
            raise AssertionError(f"{machine.describe(operation)} reached WGSL")
        case _:
            assert not isinstance(operation, machine.CpuOperation | machine.MatrixOperation)
            assert_never(operation)


def _load(out: WgslWriter, memory: Memory, index: Expression, result: ir.Variable) -> None:
    loaded = _scalar(out, memory, index)
    if gpu.is_atomic(memory):
        loaded = Expression(f"atomicLoad(&{loaded.text})")
    elif gpu.stored_type(memory) is not memory.element:
        loaded = call(f"bitcast<{memory.element}>", [loaded])
    if memory.space == "constant" or (memory.space == "storage" and not memory.writable):
        out.define(result, loaded)
    else:
        out.hold(result, loaded)


def _name(out: WgslWriter, memory: Memory) -> str:
    return out.memories.get(memory) or out.declarations.names[memory]


def _element(out: WgslWriter, memory: Memory, index: Expression, stride: int = 1) -> Expression:
    if index.constant is not None:
        index = out.constant(I32, gpu.tame_index(memory, index.constant, stride))
    return compound(f"{_name(out, memory)}[{index.text}]", [index])


def _scalar(out: WgslWriter, memory: Memory, index: Expression) -> Expression:
    if not memory.vec4s:
        return _element(out, memory, index)
    if index.constant is not None:
        vec4, lane = divmod(gpu.tame_index(memory, index.constant), 4)
        return compound(f"{_name(out, memory)}[{vec4}i].{'xyzw'[lane]}", [])
    if index.depth:
        index = out.let("index", I32, index)
    return compound(f"{_name(out, memory)}[{index.text} >> 2u][{index.text} & 3i]", [index])


def _pointer(out: WgslWriter, memory: Memory, index: Expression) -> Expression:
    return Expression(f"&{_element(out, memory, index).text}")
