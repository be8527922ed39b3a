"""PTX, by way of LLVM IR.

A kernel takes push constants as an array of words, and for any other binding an address and a size
in bytes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from wyn.backends.gpu import is_atomic, vec4_count
from wyn.backends.llvm.linkage import Linkage, stored_type
from wyn.backends.llvm.writer import MATRIX_REGISTERS, Writer, register_of, struct_of, type_of
from wyn.llvm import to_ptx
from wyn.prims import machine
from wyn.prims.machine import Constants, Member, Memory
from wyn.prims.scalars import F32, Matrix, Scalar
from wyn.prims.table import PRIMS, Prim
from wyn.ssa import ir
from wyn.ssa.survey import Resource

_GLOBAL, _SHARED = "addrspace(1)", "addrspace(3)"
_WARP: Final = 32
_UNROLLING: Final = '!0 = distinct !{!0, !{!"llvm.loop.unroll.full"}}'
_WMMA: Final = "@llvm.nvvm.wmma.m16n16k16"
_DIVIDE, _ROOT, _RECIPROCAL_ROOT = (PRIMS[name, F32] for name in ("div", "sqrt", "rsqrt"))
_SCOPES: Final = {
    "workgroup": 'syncscope("block") monotonic',
    "storage": 'syncscope("device") monotonic',
}


def emit(module: ir.Module) -> str:
    linkage = Linkage(module)
    parts = linkage.declarations(_GLOBAL, _SHARED)
    parts += [_Writer(linkage).function(function) for function in module.functions]
    parts += [_Writer(linkage).kernel(kernel) for kernel in module.kernels]
    return "// Compiled by Wyn.\n" + to_ptx("\n".join([*parts, _UNROLLING]))


def _is_pushed(resource: Resource) -> bool:
    return isinstance(resource, Constants) and resource.slot is None


def _type_of_base(resource: Resource) -> str:
    if isinstance(resource, Constants):
        return f"[{4 * vec4_count(resource)} x i32]" if _is_pushed(resource) else f"ptr {_GLOBAL}"
    assert isinstance(resource, Memory)
    space = {"storage": _GLOBAL, "constant": _GLOBAL, "workgroup": _SHARED}.get(resource.space, "")
    return f"ptr {space}"


def _result_type(function: ir.Function) -> str:
    return struct_of([type_of(value.type) for value in function.body.yields])


class _Writer(Writer):
    column = "ptx"

    def __init__(self, linkage: Linkage) -> None:
        super().__init__()
        self._linkage, self._workgroup_size = linkage, 1
        self._squares: dict[str, ir.Value] = {}
        """By the name of their root."""
        self._bases: dict[Resource, str] = {**linkage.globals}  # type: ignore[dict-item]

    def function(self, function: ir.Function) -> str:
        passed, result = self._linkage.passed[function.body], _result_type(function)
        self._bases.update({resource: f"%{self.fresh()}" for resource in passed})
        params = [*self._context(passed), *map(self.typed, function.params)]
        self.run(function.body)
        self.give_back(result, [*map(self.typed, function.body.yields)])
        name = self._linkage.names[function]
        return self.definition(f"internal {result} {name}({', '.join(params)}) nounwind convergent")

    def kernel(self, kernel: ir.Kernel) -> str:
        self._workgroup_size, params = kernel.workgroup_size, []
        for binding in kernel.bindings:
            name = self._bases[binding] = f"%{self.fresh()}"
            if _is_pushed(binding):
                params.append(f"{_type_of_base(binding)} {name}")
            else:
                params += [f"ptr {_GLOBAL} noalias align 16 {name}", f"i64 {name}.size"]
        self.run(kernel.body)
        self.lines.append("ret void")
        attributes = f'nounwind convergent "nvvm.maxntid"="{kernel.workgroup_size}"'
        return self.definition(
            f"ptx_kernel void @wyn_{kernel.name}({', '.join(params)}) {attributes}"
        )

    def compute(self, prim: Prim, args: Sequence[ir.Value], result: Scalar) -> str:
        """Divides by a root as graphics drivers do: it multiplies by the reciprocal root."""
        if prim is _DIVIDE and (square := self._squares.get(self.value(args[1]))):
            factor = super().compute(_RECIPROCAL_ROOT, (square,), F32)
            return self.emit(f"fmul contract {self.typed(args[0])}, {factor}")
        name = super().compute(prim, args, result)
        if prim is _ROOT:
            self._squares[name] = args[0]
        return name

    def _context(self, passed: Sequence[Resource]) -> list[str]:
        sizes = [x for x in passed if isinstance(x, Memory) and x.space == "storage"]
        return [*map(self._base, passed), *[f"i64 {self._bases[x]}.size" for x in sizes]]

    def _base(self, resource: Resource) -> str:
        """With its type."""
        if resource not in self._bases:
            assert isinstance(resource, Memory)
            name = self._bases[resource] = f"%{self.fresh()}"
            array = f"[{max(resource.length or 0, 4)} x {stored_type(resource.element)}]"
            self.entry.append(f"{name} = alloca {array}, align 16")
        return f"{_type_of_base(resource)} {self._bases[resource]}"

    def call(self, instruction: ir.Call) -> Sequence[str]:
        function, result = instruction.function, _result_type(instruction.function)
        args = [
            *self._context(self._linkage.passed[function.body]),
            *map(self.typed, instruction.args),
        ]
        found = self.emit(f"call {result} {self._linkage.names[function]}({', '.join(args)})")
        return self.fields(result, found, len(instruction.results))

    def _address(self, memory: Resource, element: str, index: str) -> str:
        address = self.emit(f"getelementptr {element}, {self._base(memory)}, {index}")
        return f"{_type_of_base(memory)} {address}"

    def operate(self, instruction: ir.Operate) -> Sequence[str]:
        args, types = instruction.args, [result.type for result in instruction.results]
        match operation := instruction.operation:
            case machine.Load() | machine.Store() | machine.Atomic() | machine.CompareExchange():
                return self._access(operation, args)
            case machine.LoadVec4(memory) | machine.StoreVec4(memory):
                return self._access_four(memory, args)
            case machine.BoundLength(memory):
                length = self.emit(f"udiv i64 {self._bases[memory]}.size, {memory.element.bytes}")
                return [self.emit(f"trunc i64 {length} to i32")]
            case machine.Barrier():
                self.lines.append("call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)")
                return ()
            case machine.Shuffle():
                kind, result = "f32" if types[0].is_float else "i32", type_of(types[0])
                operands = f"i32 -1, {', '.join(map(self.typed, args))}, i32 {_WARP - 1}"
                return [self.emit(f"call {result} @llvm.nvvm.shfl.sync.idx.{kind}({operands})")]
            case machine.LoadMember(block, member):
                return [self._member(block, member, lane) for lane in range(member.lanes)]
            case machine.ReadPort(port):
                return self._builtin(port.builtin)
            case machine.ZeroMatrix():
                return ["zeroinitializer"]
            case machine.LoadMatrix() | machine.StoreMatrix():
                return self._access_matrix(operation, args, types)
            case machine.MultiplyMatrices():
                layouts = ".".join(_layout(arg.type) for arg in args[:2])
                operands = ", ".join(x for arg in args for x in self._registers(arg))
                name = f"{_WMMA}.mma.{layouts}.f32.f32"
                return [self.emit(f"call {type_of(types[0])} {name}({operands})")]
        raise AssertionError(f"{type(operation).__name__} reached CUDA")

    def _registers(self, matrix: ir.Value) -> list[str]:
        """With their type."""
        assert isinstance(matrix.type, Matrix)
        fields = self.fields(type_of(matrix.type), self.value(matrix), MATRIX_REGISTERS)
        return [f"{register_of(matrix.type)} {field}" for field in fields]

    def _access_matrix(
        self,
        operation: machine.LoadMatrix | machine.StoreMatrix,
        args: Sequence[ir.Value],
        types: Sequence[Scalar],
    ) -> Sequence[str]:
        address = self._address(operation.memory, "<4 x i32>", self.typed(args[0]))
        if isinstance(operation, machine.StoreMatrix):
            operands = ", ".join([address, *self._registers(args[1]), f"i32 {4 * operation.pitch}"])
            self.lines.append(f"call void {_WMMA}.store.d.row.stride.f32.p3({operands})")
            return ()
        (matrix,) = types
        assert isinstance(matrix, Matrix)
        name = (
            f"{_WMMA}.load.{'a' if matrix.use == 'left' else 'b'}.{_layout(matrix)}.stride.f16.p3"
        )
        return [self.emit(f"call {type_of(matrix)} {name}({address}, i32 {8 * operation.pitch})")]

    def _access(
        self,
        operation: machine.Load | machine.Store | machine.Atomic | machine.CompareExchange,
        args: Sequence[ir.Value],
    ) -> Sequence[str]:
        memory, scalar = operation.memory, operation.memory.element
        stored, aligned = stored_type(scalar), f"align {scalar.bytes}"
        address = self._address(memory, stored, self.typed(args[0]))
        operands = ", ".join([address, *map(self.typed, args[1:])])
        if isinstance(operation, machine.Atomic):
            name = _atomic_name(operation.kind, scalar)
            return [self.emit(f"atomicrmw {name} {operands} {_SCOPES[memory.space]}")]
        if isinstance(operation, machine.CompareExchange):
            found = self.emit(f"cmpxchg {operands} {_SCOPES[memory.space]} monotonic")
            return self.fields(f"{{{stored}, i1}}", found, 2)
        volatile = "volatile " * is_atomic(memory)
        if isinstance(operation, machine.Store):
            self.lines.append(
                f"store {volatile}{self.narrowed(args[1], stored)}, {address}, {aligned}"
            )
            return ()
        if volatile:
            return [self.emit(f"load volatile {stored}, {address}, {aligned}")]
        return [self.load(address, stored, scalar, scalar.bytes)]

    def _access_four(self, memory: Memory, args: Sequence[ir.Value]) -> Sequence[str]:
        type = f"<4 x {stored_type(memory.element)}>"
        address = self._address(memory, type, self.typed(args[0]))
        if len(args) == 1:
            vector = self.emit(f"load {type}, {address}, align 16")
            return [self.emit(f"extractelement {type} {vector}, i32 {lane}") for lane in range(4)]
        vector = "poison"
        for lane, value in enumerate(args[1:]):
            vector = self.emit(f"insertelement {type} {vector}, {self.typed(value)}, i32 {lane}")
        self.lines.append(f"store {type} {vector}, {address}, align 16")
        return ()

    def _member(self, block: Constants, member: Member, lane: int) -> str:
        scalar, offset = member.scalar, member.offset + lane * member.scalar.bytes
        stored = stored_type(scalar)
        if not _is_pushed(block):
            return self.load(self._address(block, "i8", f"i32 {offset}"), stored, scalar, 4)
        type, words = f"<{scalar.bytes // 4} x i32>", "poison"
        for number in range(scalar.bytes // 4):
            word = self.emit(f"extractvalue {self._base(block)}, {offset // 4 + number}")
            words = self.emit(f"insertelement {type} {words}, i32 {word}, i32 {number}")
        return self.widened(self.emit(f"bitcast {type} {words} to {stored}"), stored, scalar)

    def _builtin(self, name: str | None) -> list[str]:
        def register(name: str) -> str:
            return self.emit(f"call i32 @llvm.nvvm.read.ptx.sreg.{name}()")

        if name in ("workgroup_id", "num_workgroups"):
            kind = "ctaid" if name == "workgroup_id" else "nctaid"
            return [register(f"{kind}.{axis}") for axis in "xyz"]
        local = register("tid.x")
        if name == "global_invocation_id":
            first = self.emit(f"mul i32 {register('ctaid.x')}, {self._workgroup_size}")
            return [
                self.emit(f"add i32 {first}, {local}"),
                register("ctaid.y"),
                register("ctaid.z"),
            ]
        return {
            "local_invocation_id": [local, "0", "0"],
            "local_invocation_index": [local],
            "subgroup_id": [self.emit(f"udiv i32 {local}, {_WARP}")],
            "subgroup_invocation_id": [self.emit(f"urem i32 {local}, {_WARP}")],
            "subgroup_size": [str(_WARP)],
            "num_subgroups": [str(-(-self._workgroup_size // _WARP))],
        }[name or ""]


def _layout(matrix: Scalar) -> str:
    return "col" if isinstance(matrix, Matrix) and matrix.by_columns else "row"


def _atomic_name(kind: str, scalar: Scalar) -> str:
    if kind in ("min", "max") and scalar.kind == "unsigned":
        return f"u{kind}"
    return "xchg" if kind == "exchange" else "fadd" if scalar.is_float else kind
