"""Plans an entry that works on whole arrays.

A parallel operator gets kernels of its own, and a branch or loop around one becomes a step of the
plan. The statements between them wait, and then run together in one thread: in the last kernel of
a reduction if they follow one.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from wyn.artifact import plan
from wyn.artifact.descriptor import Field, Layout
from wyn.artifact.expression import Expression, apply
from wyn.egraph import ir
from wyn.egraph.fusion.regularity import lone_fold
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.unbounded.survey import known_before
from wyn.egraph.walk import arrays_used, is_frame_step, storage_of
from wyn.prims.scalars import BOOL, I32, SCALARS
from wyn.schedule import merging
from wyn.schedule.common import common_work
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher, Recipe
from wyn.schedule.layout import with_sizes
from wyn.schedule.levels import Levels
from wyn.schedule.on_host import OnHost
from wyn.schedule.places import reinterpret

if TYPE_CHECKING:  # A compilation imports the algorithms of only one kind of device.
    from wyn.schedule.gpu.folds import Unfinished
    from wyn.schedule.nests.partials import Totals
    from wyn.schedule.subplans import Planned


class Planner:
    def __init__(
        self,
        launcher: Launcher,
        levels: Levels,
        control: Callable[[Planner, ir.If | ir.Loop | ir.Call], None],
    ) -> None:
        self.launcher, self.levels, self._control = launcher, levels, control
        self.buffer_map, self.host = launcher.buffer_map, launcher.buffer_map.host
        self.on_host = OnHost(self)
        is_free = levels.has_workgroups and not self.buffer_map.entry.interface.dispatch
        self._merges = is_free and self.buffer_map.shared.options.optimize
        self._unfinished: Unfinished | Totals | None = None
        self._waiting: list[ir.Statement] = []
        self._epilogue: list[Recipe] = []
        self._allocated: set[str] = set()
        self._counts: Nodes = ()
        """Those of the filters in scope."""
        self.exact_allocations: set[plan.Alloc] = set()
        """Those whose size is their array's own, rather than a bound on it."""
        self.subplans: dict[Hashable, Planned] = {}
        self.routines: list[plan.Step] = []

    def entry(self) -> Layout:
        """Gives the layout of the result."""
        buffer_map = self.buffer_map
        for array, field in buffer_map.handed_over.items():
            self.emit(
                plan.Swap(field.buffer, buffer_map.buffer_of(buffer_map.allocations.of[array]).name)
            )
        if not (self._merges and merging.plan_as_one(self)):
            self.block(buffer_map.entry.body)
            self._epilogue += self.publications()
        pending = {
            size: self.deferred(size) for size in dict.fromkeys(buffer_map.result_sizes.values())
        }
        self.flush(keeps_results=False)
        known = {size: read() for size, read in pending.items()}
        self.launcher.steps[:0] = self.routines
        assert buffer_map.bindings.result is not None
        return with_sizes(
            buffer_map.bindings.result,
            {name: known[size] for name, size in buffer_map.result_sizes.items()},
        )

    def publications(self) -> list[Recipe]:
        """What stores the entry's scalar results."""
        scalars = [(result, field) for result, field in self.buffer_map.outputs if not result.shape]
        for _, field in scalars:
            self._prepare_output(field.buffer)
        return [partial(_publish, *scalar) for scalar in scalars]

    def emit(self, *steps: plan.Step) -> None:
        self.launcher.steps += steps

    @contextmanager
    def nested(self) -> Iterator[list[plan.Step]]:
        """Collects the steps of a branch or a round."""
        self.flush()
        outer, counts, self.launcher.steps = self.launcher.steps, self._counts, []
        with self.host.scope():
            yield self.launcher.steps
            self.flush()
        self.launcher.steps, self._counts = outer, counts

    @contextmanager
    def only_if(self, flag: int) -> Iterator[list[plan.Step]]:
        """Like `nested`, for steps whose kernels do nothing unless a slot is set."""
        self.flush()
        outer = self.launcher.active
        self.launcher.active = (*outer, flag)
        with self.nested() as steps:
            yield steps
        self.launcher.active = outer

    def block(self, block: Block) -> None:
        live = self.buffer_map.live.statements
        self.statements(block, [s for s in block.statements if s in live])

    def statements(self, block: Block, rest: list[ir.Statement], count: int | None = None) -> None:
        """`rest` ends the block. With a `count` it takes only the first, and makes no region."""
        buffer_map, position, end = self.buffer_map, 0, count or len(rest)
        shared: list[Node] = []
        while position < end:
            statement, taken = rest[position], 0
            if not self.levels.is_planned(statement):
                if not self.on_host.run(statement):
                    self.postpone(statement)
                position += 1
                continue
            self.on_host.abbreviate(statement)
            if self._merges and count is None:
                taken = merging.plan_region_at(self, block, rest[position:])
            if not taken:
                reads = [self.deferred(node) for node in self._awaited(statement)]
                shared += self._share_work(statement)
                self._read(reads)
                if self.levels.has_workgroups:
                    taken = merging.plan_chain_at(self, block, rest[position:], end - position)
            if not taken:
                self._alone(statement)
            position += taken or 1
        for node in shared:  # Whatever follows the block may be reached without it.
            del buffer_map.slots[node]

    def _awaited(self, statement: ir.Statement) -> list[Node]:
        """A condition that must be read back, and the sizes that may as well come with it."""
        if not isinstance(statement, ir.If) or self.launcher.active:
            return []
        if self.host.expression(statement.condition) is not None:
            return []
        inside = (s for side in statement.blocks for s in side.statements)
        sizes = [
            size
            for operator in inside
            if isinstance(operator, ir.Operator)
            for array, _ in self.buffer_map.thread_arrays([operator])
            for size in known_before(operator, array.shape)
            if size.block.depth < statement.then.depth and self.host.bounds.upper(size) is None
        ]
        return [statement.condition, *dict.fromkeys(sizes)]

    def _read(self, reads: Sequence[Callable[[], Expression]]) -> None:
        """In one wait for the device."""
        if reads:
            self.flush()
        for read in reads:
            read()

    def _alone(self, statement: ir.Statement) -> None:
        if is_frame_step(statement):
            from wyn.schedule.draws import plan_frame_step

            self.prepare(statement)
            plan_frame_step(self, statement)
        elif isinstance(statement, ir.If | ir.Loop | ir.Call):
            self._control(self, statement)
        elif isinstance(statement, ir.Operator):
            self._launch(statement)

    def postpone(self, statement: ir.Statement) -> None:
        self.prepare(statement)
        self._waiting.append(statement)

    def _share_work(self, statement: ir.Statement) -> Nodes:
        """Computes once what each of the statement's threads would."""
        if not (self.buffer_map.shared.options.optimize and statement.blocks) or self.levels.on_cpu:
            return ()
        nodes = common_work(statement, self.buffer_map.slots, is_free=self._has_work())
        known = {x: value for x in nodes if (value := self.host.expression(x)) is not None}
        for node, value in known.items():
            self.host.define(node, value)
        if nodes := tuple([node for node in nodes if node not in known]):
            slots = [self.buffer_map.new_slot(node.type) for node in nodes]
            self.assign(slots, nodes)
            self.flush()
            self.buffer_map.slots.update(zip(nodes, slots, strict=True))
        return nodes

    def make_way(self, *operators: ir.Operator) -> None:
        for operator in operators:
            self.prepare(operator)
        self.flush()

    def _launch(self, operator: ir.Operator) -> None:
        self.make_way(operator)
        is_done = (
            isinstance(operator, ir.Sweep)
            and not operator.fold
            and (operator.is_blank or self._copy_directly(operator))
        )
        if not is_done:
            self._launch_kernels(operator)
        if isinstance(operator, ir.Split) and operator.count in self.buffer_map.slots:
            self._counts += operator.results[:1]

    def _launch_kernels(self, operator: ir.Operator) -> None:
        unfinished: Unfinished | Totals | None
        if self.levels.on_cpu:
            from wyn.schedule.cpu.launching import launch_on_cpu

            unfinished = launch_on_cpu(self.launcher, operator)
        elif not self.levels.has_workgroups:
            from wyn.schedule.fragments import launch_as_fragments

            unfinished = launch_as_fragments(self.launcher, operator)
        else:
            from wyn.schedule.gpu.launching import launch_on_gpu

            unfinished = launch_on_gpu(self.launcher, operator)
        if unfinished and any(total in self.buffer_map.used for total in unfinished.sweep.totals):
            self._unfinished = unfinished

    def _copy_directly(self, sweep: ir.Sweep) -> bool:
        """A sweep that only copies whole buffers needs no kernel, unless that is quicker."""
        buffer_map, copies = self.buffer_map, []
        for value, array in zip(sweep.yielded, sweep.stored, strict=True):
            read = value.source
            if not isinstance(read, ir.Read) or read.guard.value is None:
                return False
            source, target = buffer_map.dense_holder(read.array), buffer_map.dense_holder(array)
            whole = read.indices == sweep.body.params and read.array.shape[1:] == array.shape[1:]
            if not (
                source and target and whole and (size := buffer_map.bytes_of(array)) is not None
            ):
                return False
            if source is not target:
                sizes = [self.host.expression(extent) for extent in array.shape]
                if None in sizes:
                    return False
                copies.append(plan.Copy(source.name, target.name, size))
        reads_only = all(isinstance(statement, ir.Read) for statement in sweep.body.statements)
        crosses = {copy.source for copy in copies} & {copy.target for copy in copies}
        if not reads_only or crosses or self.launcher.active:
            return False
        is_large: Expression = 0
        if (least := buffer_map.profile.tuning.kernel_copy_bytes) and self.levels.has_workgroups:
            is_large = apply("le", least, copies[0].bytes) if copies else 0
        self.launcher.either(
            is_large, lambda: self._launch_kernels(sweep), lambda: self.emit(*copies)
        )
        return True

    def prepare(self, statement: ir.Statement) -> None:
        """Bounds its index space and the arrays that it makes, and allocates those that vary."""
        buffer_map = self.buffer_map
        # Even in one thread, a filter's shape is what bounds its count, which does not exist yet.
        if isinstance(statement, ir.Operator) and (
            isinstance(statement, ir.Split) or self.levels.is_planned(statement)
        ):
            self._bound(statement.shape)
            if isinstance(statement, ir.Sweep) and (fold := lone_fold(statement)):
                self._bound(fold.shape)
        # Those that it uses may have to be packed into one buffer, which needs their sizes too.
        for array in arrays_used(statement):
            if array in buffer_map.allocations.of and not buffer_map.profile.is_cpu:
                self._bound(array.shape)
        for array, _ in buffer_map.thread_arrays([statement]):
            # What the device knows may bound it better, unless the host cannot wait for that.
            if buffer_map.bytes_of(array) is None or not (
                self.launcher.active or buffer_map.is_variable(array)
            ):
                self._bound(known_before(statement, array.shape))
        self.prepare_outputs(statement)
        for array in (x for x in statement.results if x.shape and x not in buffer_map.fields):
            if _is_fresh(array) and not buffer_map.allocations.of[array].is_static:
                self._bound(array.shape)
                size = buffer_map.bytes_of(array)
                assert size is not None
                step = plan.Alloc(buffer_map.buffer_of(buffer_map.allocations.of[array]).name, size)
                if None not in map(self.host.expression, array.shape):
                    self.exact_allocations.add(step)
                self.emit(step)

    def prepare_outputs(self, statement: ir.Statement) -> None:
        """Allocates those that it writes straight to."""
        for array in statement.results:
            if array.shape and array in self.buffer_map.fields:
                self._prepare_output(self.buffer_map.fields[array].buffer)

    def _prepare_output(self, name: str) -> None:
        buffer = self.buffer_map.bindings.buffers[name]
        if buffer.bytes is None and name not in self._allocated:
            self._bound(tuple(self.buffer_map.sizes_in(buffer).values()))
            size = self.buffer_map.bytes_of_output(buffer)
            assert size is not None
            self._allocated.add(name)
            self.emit(plan.Alloc(name, size))

    def _bound(self, sizes: Sequence[Node]) -> None:
        for size in sizes:
            if self.host.bounds.upper(size) is None:
                self.require(size)

    def require(self, node: Node) -> Expression:
        """The value on the host, read back from the device if need be. With a size come the counts
        of filters, as what follows has to be bound anew anyway, and can then be fitted to them."""
        if self.host.expression(node) is None:
            wanted = dict.fromkeys([node] if node.type is BOOL else [node, *self._counts])
            self._read([self.deferred(x) for x in wanted])
        return self.deferred(node)()

    def deferred(self, node: Node) -> Callable[[], Expression]:
        """Like `require`, once the waiting work has been flushed."""
        if (known := self.host.expression(node)) is not None:
            return lambda: known
        slot = self.buffer_map.slots.get(node) if node.type.bits <= 32 else None
        if slot is None:
            slot = self.buffer_map.new_slot(I32)
            self.later(partial(_store_as_i32, node, slot))

        def read() -> Expression:
            hint = "condition" if node.type is BOOL else "size"
            variable = self.buffer_map.new_variable(node.name or hint)
            self.emit(plan.Read(variable, self.buffer_map.scalars.name, slot))
            self.host.define(node, variable)
            return variable

        return read

    def later(self, recipe: Recipe) -> None:
        """Adds code to the end of the work that waits for one thread."""
        self._epilogue.append(recipe)

    def assign(self, slots: Sequence[int], values: Nodes) -> None:
        def store(kernel: Kernel) -> None:
            for slot, value in zip(slots, kernel.thread.nodes(values), strict=True):
                kernel.slot(slot, value.type).store((), value)

        if slots:
            self.later(store)

    def _has_work(self) -> bool:
        return bool(self._unfinished or self._waiting or self._epilogue)

    def flush(self, *, keeps_results: bool = True) -> None:
        buffer_map, unfinished, statements = self.buffer_map, self._unfinished, self._waiting
        if not self._has_work():
            return
        defined = [
            *(unfinished.sweep.totals if unfinished else ()),
            *(r for s in statements for r in s.results),
        ]
        kept = [
            node for node in defined if keeps_results and not node.shape and node in buffer_map.used
        ]
        slots = [buffer_map.new_slot(node.type) for node in kept]
        self.assign(slots, tuple(kept))
        code = partial(_serial_code, unfinished, statements, self._epilogue)
        self._unfinished, self._waiting, self._epilogue = None, [], []
        if unfinished:
            work, size = [unfinished.sweep, *statements], unfinished.workgroup_size
            launch = Launch("finish", work, workgroup_size=size, finishes=True)
        else:
            launch = Launch("sequential", statements)
        self.launcher.run(launch, code)
        buffer_map.slots.update(zip(kept, slots, strict=True))


def _serial_code(
    unfinished: Unfinished | Totals | None,
    statements: list[ir.Statement],
    epilogue: list[Recipe],
    kernel: Kernel,
) -> None:
    builder, runs = kernel.builder, kernel.is_active()
    if unfinished:
        kernel.thread.bind(unfinished.sweep.totals, unfinished.totals(kernel))
        runs = builder.all(runs, builder.op("eq", kernel.builtin("local_invocation_id"), 0))

    def work() -> None:
        kernel.thread.statements(statements)
        for recipe in epilogue:
            recipe(kernel)

    builder.when(runs, work)


def _publish(result: Node, field: Field, kernel: Kernel) -> None:
    kernel.field(field).store((), kernel.thread.node(result))


def _store_as_i32(old: Node, slot: int, kernel: Kernel) -> None:
    builder, node = kernel.builder, kernel.thread.node(old)
    if node.type.bits == 64:
        node = builder.op("min", builder.op("max", node, 0), I32.highest)
        node = builder.convert(node, SCALARS[f"{node.type.name[0]}32"])
    kernel.slot(slot, I32).store((), reinterpret(builder, node, I32))


def _is_fresh(array: Node) -> bool:
    """Whether it needs storage, rather than taking over another array's."""
    return not isinstance(array.source, ir.Scatter | ir.Loop) and storage_of(array) is array
