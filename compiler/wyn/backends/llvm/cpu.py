"""LLVM IR for a CPU. `runtime/devices/native/workers.ll` calls a kernel for each invocation.

A function also returns whether its call must end, for a failed check or for Ctrl-C. Loops that may
be long ask for that now and then.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from wyn.artifact.artifact import KERNEL_MARK
from wyn.backends.layout import Layout
from wyn.backends.llvm.linkage import Linkage, stored_type
from wyn.backends.llvm.writer import Writer, alike, struct_of, type_of
from wyn.prims import machine
from wyn.prims.machine import Memory
from wyn.prims.scalars import Scalar, Vector
from wyn.ssa import ir, survey
from wyn.ssa.survey import Resource

_VARIABLE_BYTES: Final = 1024
"""A larger array lies in the stack that the host supplies, as a thread's own may be small."""
_ROUNDS_PER_POLL: Final = 4096
_ATTRIBUTES: Final = 'nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512"'
_DECLARATIONS: Final = [
    "declare i1 @wyn.poll(ptr) cold nounwind",
    "declare void @wyn.fail(ptr, i32, i32, i32, i32) cold nounwind",
]
_KERNEL: Final = (
    "ptr %worker, ptr %stack, ptr %bound, ptr %grid, i32 %x, i32 %y, i32 %z, i32 %local"
)


def emit(module: ir.Module) -> tuple[str, int]:
    """The text, and the bytes of stack that each worker needs."""
    linkage, layout = Linkage(module), Layout(module)
    parts = ["; Compiled by Wyn.", *_DECLARATIONS, *linkage.declarations()]
    parts += [_Writer(linkage, layout).function(function) for function in module.functions]
    for kernel in module.kernels:
        parts += [KERNEL_MARK + kernel.name, _Writer(linkage, layout).kernel(kernel)]
    return "\n".join(parts) + "\n", layout.stack_bytes


def _result_type(function: ir.Function) -> str:
    return struct_of([*[type_of(value.type) for value in function.body.yields], "i1"])


class _Writer(Writer):
    column = "llvm"

    def __init__(self, linkage: Linkage, layout: Layout) -> None:
        super().__init__()
        self._linkage, self._layout = linkage, layout
        self._bases: dict[Resource, str] = {**linkage.globals}  # type: ignore[dict-item]
        self._workgroup_size = 1
        self.entry += ["%fuel = alloca i32", f"store i32 {_ROUNDS_PER_POLL}, ptr %fuel"]

    def function(self, function: ir.Function) -> str:
        passed, result = self._linkage.passed[function.body], _result_type(function)
        self._bases.update({resource: f"%{self.fresh()}" for resource in passed})
        params = [*self._context(passed), *map(self.typed, function.params)]
        self.run(function.body)
        self.give_back(result, [*map(self.typed, function.body.yields)])
        self.begin("stop")
        stopped = self.emit(
            f"insertvalue {result} zeroinitializer, i1 true, {len(function.body.yields)}"
        )
        self.lines.append(f"ret {result} {stopped}")
        name = self._linkage.names[function]
        return self.definition(f"internal {result} {name}({', '.join(params)}) {_ATTRIBUTES}")

    def kernel(self, kernel: ir.Kernel) -> str:
        self._workgroup_size = kernel.workgroup_size
        for number, binding in enumerate(kernel.bindings):
            cell = self.emit(f"getelementptr ptr, ptr %bound, i32 {number}")
            self._bases[binding] = self.emit(f"load ptr, ptr {cell}")
        self.run(kernel.body)
        self.lines += ["ret i1 false", "stop:", "ret i1 true"]
        return self.definition(f'i1 @"wyn.kernel.{kernel.name}"({_KERNEL}) {_ATTRIBUTES}')

    def _context(self, passed: Sequence[Resource]) -> list[str]:
        return ["ptr %worker", "ptr %stack", *[f"ptr {self._base(x)}" for x in passed]]

    def _base(self, resource: Resource) -> str:
        if resource not in self._bases:
            assert isinstance(resource, Memory)
            name, size = f"%{self.fresh()}", (resource.length or 1) * resource.element.bytes
            place = f"getelementptr i8, ptr %stack, i64 {self._layout.offsets[resource]}"
            is_small = size <= _VARIABLE_BYTES
            self.entry.append(
                f"{name} = {f'alloca [{size} x i8], align 64' if is_small else place}"
            )
            self._bases[resource] = name
        return self._bases[resource]

    def _stop_if(self, condition: str) -> None:
        label = self.fresh()
        self.lines.append(f"br i1 {condition}, label %stop, label %{label}")
        self.begin(label)

    def each_round(self, loop: ir.Loop) -> None:
        inside = [type(each) for each in survey.instructions(loop.body)]
        if loop.is_brief and ir.Loop not in inside and ir.Call not in inside:
            return
        poll, go_on = self.fresh(), self.fresh()
        price = 64 if ir.Loop in inside or ir.Call in inside else 1
        left = self.emit(f"sub i32 {self.emit('load i32, ptr %fuel')}, {price}")
        is_due = self.emit(f"icmp slt i32 {left}, 0")
        self.lines += [
            f"store i32 {left}, ptr %fuel",
            f"br i1 {is_due}, label %{poll}, label %{go_on}",
        ]
        self.begin(poll)
        self.lines.append(f"store i32 {_ROUNDS_PER_POLL}, ptr %fuel")
        stops = self.emit("call i1 @wyn.poll(ptr %worker)")
        self.lines.append(f"br i1 {stops}, label %stop, label %{go_on}")
        self.begin(go_on)

    def call(self, instruction: ir.Call) -> Sequence[str]:
        function, result = instruction.function, _result_type(instruction.function)
        args = [
            *self._context(self._linkage.passed[function.body]),
            *map(self.typed, instruction.args),
        ]
        found = self.emit(f"call {result} {self._linkage.names[function]}({', '.join(args)})")
        *results, stops = self.fields(result, found, len(instruction.results) + 1)
        self._stop_if(stops)
        return results

    def _address(self, memory: Resource, element: str, index: ir.Value) -> str:
        """With its type. A vector of indices gives a vector of addresses."""
        address = self.emit(
            f"getelementptr {element}, ptr {self._base(memory)}, {self.typed(index)}"
        )
        return f"{alike(index.type, 'ptr')} {address}"

    def operate(self, instruction: ir.Operate) -> Sequence[str]:
        args, types = instruction.args, [result.type for result in instruction.results]
        match operation := instruction.operation:
            case machine.Load() | machine.Store() | machine.LoadPart() | machine.StorePart():
                size = getattr(operation, "bits", operation.memory.element.bits) // 8
                stored = stored_type(operation.memory.element, size)
                address = self._address(operation.memory, stored, args[0])
                if types:
                    return [self.load(address, stored, types[0], size)]
                self.lines.append(
                    f"store {self.narrowed(args[1], stored)}, {address}, align {size}"
                )
            case machine.LoadVec4(memory):
                if len(args) > 1:
                    return self._transposed(memory, args)
                stored = stored_type(memory.element)
                return self._neighbours(self._address(memory, f"[4 x {stored}]", args[0]), types)
            case machine.LoadMember(block, member):
                first = self.emit(f"getelementptr i8, ptr {self._base(block)}, i32 {member.offset}")
                return self._neighbours(f"ptr {first}", types)
            case machine.Lanewise(prim):
                return [self.compute(prim, args, types[0])]
            case machine.AcrossLanes(kind):
                return [self._across(kind, args, types[0])]
            case machine.AccessVector(memory, size):
                return self._access(memory, size, args, types)
            case machine.Fail():
                self.lines.append(
                    f"call void @wyn.fail(ptr %worker, {', '.join(map(self.typed, args))})"
                )
                self._stop_if("true")
            case machine.ReadPort(port):
                return self._builtin(port.builtin)
            case _:
                raise AssertionError(f"{type(operation).__name__} reached a CPU")
        return ()

    def _neighbours(self, first: str, types: Sequence[Scalar]) -> list[str]:
        stored = stored_type(types[0])
        addresses = [
            self.emit(f"getelementptr {stored}, {first}, i32 {n}") for n in range(len(types))
        ]
        return [self.load(f"ptr {address}", stored, types[0], 4) for address in addresses]

    def _transposed(self, memory: Memory, indices: Sequence[ir.Value]) -> list[str]:
        stored, width = stored_type(memory.element), len(indices)
        vec4, whole, joined = f"<4 x {stored}>", f"<{4 * width} x {stored}>", "poison"
        for lane, index in enumerate(indices):
            row = self.emit(f"load {vec4}, {self._address(memory, vec4, index)}, align 4")
            operands = f"{whole} {joined}, {vec4} {row}, i64 {4 * lane}"
            joined = self.emit(f"call {whole} @llvm.vector.insert({operands})")
        picks = [", ".join(f"i32 {4 * lane + n}" for lane in range(width)) for n in range(4)]
        both = f"{whole} {joined}, {whole} poison"
        return [self.emit(f"shufflevector {both}, <{width} x i32> <{each}>") for each in picks]

    def _builtin(self, name: str | None) -> list[str]:
        if name == "num_workgroups":
            cells = [self.emit(f"getelementptr i64, ptr %grid, i32 {axis}") for axis in range(3)]
            return [self.emit(f"load i32, ptr {cell}") for cell in cells]
        if name == "global_invocation_id":
            first = self.emit(f"mul i32 %x, {self._workgroup_size}")
            return [self.emit(f"add i32 {first}, %local"), "%y", "%z"]
        return {
            "workgroup_id": ["%x", "%y", "%z"],
            "local_invocation_id": ["%local", "0", "0"],
            "local_invocation_index": ["%local"],
        }[name or ""]

    def _across(self, kind: str, args: Sequence[ir.Value], result: Scalar) -> str:
        type, operands = type_of(result), [*map(self.typed, args)]
        if kind == "extract":
            return self.emit(f"extractelement {', '.join(operands)}")
        if kind == "any":
            return self.emit(f"call i1 @llvm.vector.reduce.or({operands[0]})")
        if kind == "first":
            return self.emit(f"call i32 @llvm.experimental.cttz.elts({operands[0]}, i1 false)")
        assert isinstance(result, Vector)
        if kind == "numbers":
            return f"<{', '.join(f'i32 {lane}' for lane in range(result.width))}>"
        vector = "poison"
        for lane, operand in enumerate(operands):
            vector = self.emit(f"insertelement {type} {vector}, {operand}, i32 {lane}")
        if kind == "collect":
            return vector
        picks = f"{alike(result, 'i32')} zeroinitializer"
        return self.emit(f"shufflevector {type} {vector}, {type} poison, {picks}")

    def _access(
        self, memory: Memory, size: int, args: Sequence[ir.Value], types: Sequence[Scalar]
    ) -> Sequence[str]:
        index, distance, mask, *values = args
        element, is_dense = stored_type(memory.element, size), not isinstance(index.type, Vector)
        stored, address = alike(mask.type, element), self._address(memory, element, index)
        if not isinstance(distance, ir.Constant):
            # Or strength reduction looks into the address, and computes it again in each round.
            address = f"{alike(index.type, 'ptr')} {self.emit(f'freeze {address}')}"
        moved = self.emit(f"getelementptr {element}, {address}, {self.typed(distance)}")
        address = f"{alike(index.type, 'ptr')} align {size} {moved}"
        if values:
            operands = f"{self.narrowed(values[0], stored)}, {address}, {self.typed(mask)}"
            self.lines.append(
                f"call void @llvm.masked.{'store' if is_dense else 'scatter'}({operands})"
            )
            return ()
        operands = f"{address}, {self.typed(mask)}, {stored} zeroinitializer"
        found = self.emit(
            f"call {stored} @llvm.masked.{'load' if is_dense else 'gather'}({operands})"
        )
        return [self.widened(self.emit(f"freeze {stored} {found}"), stored, types[0])]
