"""Instructions in GLSL."""

from __future__ import annotations

from collections.abc import Sequence

from wyn.backends import gpu
from wyn.backends.glsl.declarations import (
    Declarations,
    GlslScope,
    from_word,
    literal,
    to_word,
    vector_type,
)
from wyn.backends.glsl.log import Log
from wyn.backends.text.expressions import Expression, call, compound, lanes_of, spelt
from wyn.backends.text.writer import Writer
from wyn.prims import machine
from wyn.prims.glsl import TYPES
from wyn.prims.machine import Memory
from wyn.prims.scalars import F32, I32, Number, Scalar
from wyn.prims.table import Prim
from wyn.ssa import ir


class GlslWriter(Writer):
    """Without a log, it leaves out the stores to buffers."""

    CONDITION, FOREVER = "({})", "for (;;)"

    def __init__(self, declarations: Declarations, body: ir.Block, log: Log | None = None) -> None:
        super().__init__(GlslScope(declarations.scope.taken), body)
        self.declarations, self._log = declarations, log

    def declaration(self, name: str, type: Scalar | str, value: str, *, changes: bool) -> str:
        written = TYPES[type] if isinstance(type, Scalar) else type
        return f"{written} {name}" + f" = {value}" * bool(value)

    def literal(self, scalar: Scalar, value: Number) -> str:
        return literal(scalar, value)

    def spell(self, prim: Prim, args: list[Expression]) -> Expression:
        assert prim.glsl is not None, f"{prim} has no spelling in GLSL"
        return spelt(prim, prim.glsl, args)

    def call(self, instruction: ir.Call) -> None:
        """Several results are `out` parameters."""
        name, results = self.declarations.names[instruction.function], instruction.results
        args = self.each(instruction.args)
        if len(results) == 1:
            self.hold(results[0], call(name, args))
            return
        for result in results:
            self.hold(result, Expression(""))
        self.line(f"{call(name, [*args, *self.each(results)]).text};")

    def operate(self, instruction: ir.Operate) -> None:
        results, names = instruction.results, self.declarations.names
        args = self.each(instruction.args)
        match instruction.operation:
            case machine.Load(memory) if memory.space == "storage":
                word = f"wyn_word({names[memory]}, {args[0].text})"
                self.define(results[0], compound(from_word(memory.element, word), args))
            case machine.LoadPart(memory, bits):
                part = f"wyn_part({names[memory]}, {args[0].text}, {bits})"
                self.define(results[0], compound(part, args))
            case machine.Load(memory):
                item = self._item(memory, args[0])
                is_bits = gpu.stored_type(memory) is not memory.element
                self.hold(results[0], Expression(from_word(F32, item) if is_bits else item))
            case machine.Store(memory) if memory.space == "storage":
                self._record(instruction, f"uint({args[0].text})", memory.element, args[1:])
            case machine.Store(memory):
                self.line(f"{self._item(memory, args[0])} = {args[1].text};")
            case machine.ImageStore():
                self._record(instruction, call("wyn_pixel", args[:2]).text, F32, args[2:])
            case machine.BoundLength(memory):
                self.values[results[0]] = Expression(f"wyn_length_{names[memory]}")
            case machine.LoadMember(block, member):
                lanes = self.declarations.member(block, member)
                for result, lane in zip(results, lanes, strict=True):
                    self.define(result, lane)
            case machine.ReadPort(port):
                lanes = lanes_of(self.inputs[port], port.lanes)
                self.values.update(zip(results, lanes, strict=True))
            case machine.WritePort(port) if port in self.outputs:
                value = call(vector_type(port.scalar, port.lanes), args)
                self.line(self.outputs[port].format(value.text))
            case machine.Discard() if not self._log:
                self.line("discard;")
            case machine.WritePort() | machine.Discard():
                pass  # The log stands in for what the stage gives.
            case machine.Derivative(axis):
                self.hold(results[0], call(f"dFd{axis}", args))
            case machine.ImageSize(image):
                level = args or [Expression("0")]
                size = call("textureSize", [Expression(names[image]), *level])
                self.unpack(results, size, "xy", "ivec2")
            case machine.ImageLoad(image):
                where = [call("ivec2", args[:2]), *(args[2:] or [Expression("0")])]
                texel = call("texelFetch", [Expression(names[image]), *where])
                self.unpack(results, texel, "rgba", vector_type(image.scalar, 4))
            case machine.Sample(image, sampler):
                where = [call("vec2", args[:2]), args[2]]
                texel = call("textureLod", [Expression(names[image, sampler]), *where])
                self.unpack(results, texel, "rgba", "vec4")
            case operation:
                raise AssertionError(f"{machine.describe(operation)} reached GLSL")

    def _item(self, memory: Memory, index: Expression) -> str:
        if index.constant is not None:
            index = self.constant(I32, gpu.tame_index(memory, index.constant))
        return f"{self.memories.get(memory) or self.declarations.names[memory]}[{index.text}]"

    def _record(
        self, store: ir.Operate, address: str, scalar: Scalar, values: Sequence[Expression]
    ) -> None:
        if not self._log:
            return
        run = self._log.run_of[store]
        if not (position := run.stores.index(store)):
            self.line(f"wyn_log[{run.start}] = {address};")
        for word, value in enumerate(values, run.start + 1 + position):
            self.line(f"wyn_log[{word}] = {to_word(scalar, value.text)};")
