"""Turns a recipe for a kernel's code into a kernel and the steps that run it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import field
from typing import TYPE_CHECKING

from wyn.artifact import plan
from wyn.artifact.expression import Expression, apply, plus, round_up, times
from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.egraph import ir
from wyn.egraph.walk import functions_called, may_spin, nested
from wyn.errors import CompileError
from wyn.prims.machine import Memory
from wyn.prims.scalars import U32
from wyn.schedule.bindings import Buffer
from wyn.schedule.buffer_map import BufferMap, largest
from wyn.schedule.cpu.work import kernel_work
from wyn.schedule.failures import report_to_status, start_unfailed
from wyn.schedule.kernel import Arrangement, Kernel, KernelCode
from wyn.schedule.shared import STATUS
from wyn.support.records import dataclass

if TYPE_CHECKING:
    from wyn.schedule.nests.mapping import Mapping

Grid = tuple[Expression, Expression, Expression]
Recipe = Callable[[Kernel], object]

_SCRATCH_BUDGET = 256 << 20
"""What the threads of one kernel may take for one array of their own."""


@dataclass
class Launch:
    operator: str
    statements: Sequence[ir.Statement]
    """Those whose work it does."""
    grid: Grid = (1, 1, 1)
    workgroup_size: int = 1
    busy: Expression | None = None
    """If only the threads numbered below some bound have work, that bound."""
    indirect: plan.Indirect | None = None
    finishes: bool = False
    """Whether earlier kernels have done nearly all of the first statement."""
    mapping: Mapping | None = None


@dataclass
class Launcher:
    buffer_map: BufferMap
    first_name: str
    legal_name: Callable[[str], str]
    steps: list[plan.Step] = field(default_factory=list)
    """Of the block of the plan that is being built."""
    kernels: list[KernelCode] = field(default_factory=list)
    active: tuple[int, ...] = ()
    """As in `Arrangement`."""
    _went_backwards: bool = True

    def __post_init__(self) -> None:
        inside = list(nested(self.buffer_map.entry.body.statements))
        inside += [s for f in functions_called(inside) for s in nested(f.body.statements)]
        self.can_fail = any(isinstance(s, ir.Check) for s in inside)

    def variable(self, hint: str, value: Expression) -> Expression:
        """Names a value, to keep the expressions that use it short."""
        if not isinstance(value, tuple):
            return value
        name = self.buffer_map.new_variable(hint)
        self.steps.append(plan.Set({name: value}))
        return name

    def turn(self) -> bool:
        """Whether the next pass over an array should go backwards. Passes take turns, so that each
        starts with what the last one left in the cache."""
        self._went_backwards = not self._went_backwards
        return self._went_backwards

    def either(
        self,
        condition: Expression,
        then: Callable[[], object],
        otherwise: Callable[[], object] = tuple,
    ) -> None:
        """Leaves a choice of kernels to the plan, unless it is known now."""
        if isinstance(condition, int):
            (then if condition else otherwise)()
            return
        outer, sides = self.steps, []
        for side in (then, otherwise):
            self.steps = []
            side()
            sides.append(tuple(self.steps))
        self.steps = outer
        outer.append(plan.If(condition, *sides))

    def groups(self, wanted: Expression, size: int, statement: ir.Statement) -> Expression:
        """As many of the wanted workgroups as a grid, and the scratch that they need, allow."""
        buffer_map = self.buffer_map
        wanted = apply("min", wanted, buffer_map.profile.max_workgroups)
        budget = min(_SCRATCH_BUDGET, buffer_map.profile.max_binding_bytes)
        arrays = [x for x, _ in buffer_map.thread_arrays([statement])]
        sizes = [buffer_map.bytes_of(x) for x in arrays if not buffer_map.is_variable(x)]
        if known := [each for each in dict.fromkeys(sizes) if each is not None]:
            room = apply("div", budget // size, apply("max", largest(known), 1))
            wanted = apply("min", wanted, apply("max", room, 1))
        return wanted

    def run(self, launch: Launch, recipe: Recipe) -> KernelCode:
        threads = times(*launch.grid, launch.workgroup_size)
        if launch.busy is not None:
            threads = apply("min", threads, launch.busy)
        arrangement = Arrangement(launch.workgroup_size, threads, active=self.active)
        name = self.first_name
        if self.kernels:
            name = self.legal_name(f"{name}_{len(self.kernels) + 1}_{launch.operator.split()[-1]}")
        kernel, code = self._build(name, launch, arrangement, recipe)
        for buffer in arrangement.slices.values():
            self.steps.append(plan.Alloc(buffer.name, _extent(kernel, buffer)))
        unpacking: list[plan.Step] = []
        if (excess := _storage_count(code) - self.buffer_map.profile.max_storage_buffers) > 0:
            written = {buffer for buffer, memory in kernel.memories.items() if memory.writable}
            arrangement.packed, unpacking = self._pack(kernel, code, excess, written)
            kernel, code = self._build(name, launch, arrangement, recipe)
        for buffer, memory in kernel.memories.items():
            buffer.written |= memory.writable
        code.operator = launch.operator
        if launch.mapping:
            code.mapping = tuple(launch.mapping.describe(is_cpu=self.buffer_map.profile.is_cpu))
        if self.buffer_map.shared.is_cpu:
            own = launch.statements[launch.finishes :]
            code.work, code.is_bounded = kernel_work(self.buffer_map, own, code.body, threads)
        operators = [s for s in nested(launch.statements) if isinstance(s, ir.Operator)]
        code.origins = tuple(dict.fromkeys(o for s in operators for o in s.origins))
        self.kernels.append(code)
        self.steps += [plan.Dispatch(name, launch.grid, launch.indirect), *unpacking]
        return code

    def _build(
        self, name: str, launch: Launch, arrangement: Arrangement, recipe: Recipe
    ) -> tuple[Kernel, KernelCode]:
        watchful = self.can_fail and any(map(may_spin, nested(launch.statements)))
        kernel = Kernel(self.buffer_map, arrangement, watchful)
        shared = self.buffer_map.shared
        is_pass = shared.profile.has_only_fragments and not shared.in_graphics
        if watchful and not shared.in_graphics:
            kernel.watch()
        elif is_pass and self.can_fail:
            start_unfailed(kernel)
        recipe(kernel)
        if is_pass and shared.is_noted_in(kernel.body):
            report_to_status(kernel)
        return kernel, kernel.finished(name)

    def _pack(
        self, kernel: Kernel, code: KernelCode, excess: int, written: set[Buffer]
    ) -> tuple[dict[Buffer, tuple[Buffer, Expression]], list[plan.Step]]:
        """Gets under the limit on bindings, by copying the smallest buffers into shared ones."""
        buffer_map = self.buffer_map
        groups = [
            [buffer]
            for buffer, memory in kernel.memories.items()
            if memory in code.bindings
            and buffer.role in ("input", "output", "scratch")
            and not buffer_map.is_scalars(buffer)
        ]
        if len(groups) <= excess or code.stage != "compute":
            raise self._too_many(code)

        def weight(group: list[Buffer]) -> tuple[int, int]:
            large = sum(not isinstance(kernel.extents[buffer], int) for buffer in group)
            return large, sum(buffer in written for buffer in group)

        for _ in range(excess):
            groups.sort(key=weight)
            groups[:2] = [groups[0] + groups[1]]
        packed: dict[Buffer, tuple[Buffer, Expression]] = {}
        unpacking: list[plan.Step] = []
        for group in (group for group in groups if len(group) > 1):
            arena = buffer_map.scratch("packed", U32, None)
            copies: list[plan.Step] = []
            end: Expression = 0
            for buffer in group:
                size = round_up(_extent(kernel, buffer), 8)
                packed[buffer] = arena, end
                copies.append(plan.Copy(buffer.name, arena.name, size, 0, end))
                if buffer in written:
                    unpacking.append(plan.Copy(arena.name, buffer.name, size, end, 0))
                end = self.variable("packed", plus(end, size))
            self.steps += [plan.Alloc(arena.name, end), *copies]
        return packed, unpacking

    def _too_many(self, code: KernelCode) -> CompileError:
        profile, interface = self.buffer_map.profile, self.buffer_map.entry.interface
        message = (
            f"`{interface.name}` needs {_storage_count(code)} storage buffers at once, "
            f"and the profile `{profile.name}` allows {profile.max_storage_buffers}"
        )
        advice = "keep arrays of one length in one array of records, or choose another profile"
        if STATUS in code.bindings.values():
            advice += "; one of them reports failed checks, and `--no-checks` leaves it out"
        return CompileError(
            [Diagnostic("too-many-bindings", message, Label(interface.span), help=advice)]
        )


def _extent(kernel: Kernel, buffer: Buffer) -> Expression:
    size = kernel.extents[buffer]
    assert size is not None, "the planner bounds every array before it launches a kernel"
    return size


def _storage_count(code: KernelCode) -> int:
    return sum(isinstance(binding, Memory) for binding in code.bindings)
