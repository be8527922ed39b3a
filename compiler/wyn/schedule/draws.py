"""Plans the steps of a frame. A draw gets a vertex kernel and a fragment kernel.

Counts that only the device knows go into a buffer, from which the draw is indirect. A vertex stage
can write nothing, so if it has checks, a compute kernel makes them first.

Indices go into an index buffer, unless they lie as one already. The vertex stage fetches them
itself if it needs its place among them, as `primitive_index` does, or if one could restart a strip.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Final, Literal

from wyn.artifact import plan
from wyn.artifact.expression import Expression, apply, ceiling_quotient, times
from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.egraph import ir
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.walk import functions_called, nested, operands, reachable, slice_of
from wyn.errors import CompileError
from wyn.prims import machine
from wyn.prims.machine import Port
from wyn.prims.scalars import BOOL, F32, I32, U32
from wyn.schedule.failures import report_to_status, start_unfailed
from wyn.schedule.gpu.threads import across_grid
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Recipe

if TYPE_CHECKING:
    from wyn.schedule.planner import Planner

_POSITION: Final = Port("position", F32, 4, builtin="position")
_FRONT: Final = Port("front_facing", BOOL, 1, builtin="front_facing")
_SAMPLE: Final = Port("sample_index", U32, 1, builtin="sample_index")
_DEPTH: Final = Port("frag_depth", F32, 1, builtin="frag_depth")
_INDICES: Final = [Port(name, U32, 1, builtin=name) for name in ("vertex_index", "instance_index")]
_MOST_VARYINGS: Final = 15
"""Vectors of four. WebGPU has 16, of which the builtins take one."""
_THREADS: Final = 64
_CHECKING_GROUPS: Final = 1024
_COMMAND_WORDS: Final = 5
_LISTS: Final = [n for n, name in enumerate(plan.TOPOLOGIES) if name.endswith("list")]


def plan_frame_step(planner: Planner, statement: ir.Statement) -> None:
    match statement:
        case ir.Draw():
            _Draw(planner, statement).plan()
        case ir.Operate(machine.NewSurface(surface), arguments):
            width, height, *settings = map(planner.require, arguments)
            planner.emit(
                plan.Target(surface.name, attachments_of(surface), width, height, *settings)
            )
        case ir.Operate(machine.Rename(pairs)):
            planner.flush()
            planner.emit(plan.Rename(dict(pairs)))


def attachments_of(surface: machine.Surface) -> tuple[plan.Attachment, ...]:
    return tuple([plan.Attachment(image.scalar.name, lanes) for image, lanes in surface.colours])


def _depends(block: Block, results: Nodes, param: Node) -> bool:
    needed = operands(slice_of(block.statements, results))
    return param in reachable([*results, *needed])


def _if_below(kernel: Kernel, number: Node, count: Node, block: Block, words: int) -> Nodes:
    builder = kernel.builder
    return builder.branch(
        builder.op("lt", number, kernel.thread.node(count)),
        lambda: kernel.thread.inline(block, [number]),
        lambda: [builder.constant(U32, 0)] * words,
    )


class _Draw:
    def __init__(self, planner: Planner, draw: ir.Draw) -> None:
        self._planner, self._launcher, self._draw = planner, planner.launcher, draw
        self._counter = planner.buffer_map.new_variable("draw")
        self._sets_depth = draw.fragment.results[2].value is not False
        self._varyings = list(self._pack())
        self._passed = (
            *draw.vertex.results[:4],
            *[draw.vertex.results[4 + n] for _, group in self._varyings for n in group],
        )
        self._has_index_buffer = (
            draw.indices.value != 0
            and draw.state[0].value in _LISTS
            and not planner.buffer_map.profile.has_only_fragments
            and not _depends(draw.vertex, self._passed, draw.vertex.params[1])
        )
        if len(self._varyings) > _MOST_VARYINGS:
            profile = planner.buffer_map.profile.name
            message = (
                f"the profile `{profile}` passes at most {4 * _MOST_VARYINGS} scalars to a fragment"
            )
            label, advice = (
                Label(draw.span) if draw.span else None,
                "pass an index, and look the rest up",
            )
            raise CompileError([Diagnostic("target-limit", message, label, help=advice)])

    def _pack(self) -> Iterator[tuple[Port, list[int]]]:
        """The words that the fragments use, by their positions, four to a port."""
        used, location = self._planner.buffer_map.used, 0
        for scalar in (F32, U32):
            words = enumerate(self._draw.fragment.params[6:])
            wanted = iter([n for n, word in words if word.type is scalar and word in used])
            while group := list(islice(wanted, 4)):
                yield Port(f"varying_{location}", scalar, len(group), location=location), group
                location += 1

    def plan(self) -> None:
        planner, draw = self._planner, self._draw
        numbers = tuple(map(planner.require, draw.state))
        state, rest = plan.DrawState(*numbers[:7]), numbers[7:]
        stencil = None
        if len(rest) > 1:  # Otherwise it is `()`.
            test, reference, read_mask, write_mask = rest[:4]
            stencil = plan.Stencil(test, reference, read_mask, write_mask, rest[4:7], rest[7:])
        most = planner.host.bounds.upper(draw.count)
        most = planner.require(draw.count) if most is None else most
        indices = self._index_buffer() if self._has_index_buffer else None
        planner.flush()
        wanted = draw.command.results[: 3 if indices else 2]
        counts = [x for node in wanted if (x := planner.host.expression(node)) is not None]
        commands = None
        if draw.command.statements or len(counts) < len(wanted) or draw.count.value != 1:
            commands, counts = self._write_commands(most), [0, 0, 0]
        inside = list(nested(draw.vertex.statements))
        inside += [s for f in functions_called(inside) for s in nested(f.body.statements)]
        if any(isinstance(statement, ir.Check) for statement in inside):
            launch = Launch("vertex checks", [], (_CHECKING_GROUPS, 1, 1), _THREADS)
            self._launcher.run(launch, self._check_vertices)
        vertex, fragment = (
            self._stage("vertex", self._vertex),
            self._stage("fragment", self._fragment),
        )
        step = plan.Draw(
            vertex,
            fragment,
            state,
            self._counter,
            most,
            counts[0],
            counts[1],
            self._sets_depth,
            commands,
            stencil,
            indices,
            counts[2] if indices else 0,
            self._per_sample,
        )
        planner.emit(plan.Pass(draw.surface.name, (step,)))

    @property
    def _per_sample(self) -> bool:
        return self._draw.fragment.params[5] in self._planner.buffer_map.used

    def _index_buffer(self) -> str:
        draw, planner, (index,) = self._draw, self._planner, self._draw.index.results
        read = index.source
        if isinstance(read, ir.Read) and read.indices == draw.index.params:
            holder = planner.buffer_map.dense_holder(read.array)
            if (
                holder
                and holder.role in ("input", "output", "scratch")
                and not planner.launcher.active
            ):
                return holder.name
        most = planner.host.bounds.upper(draw.indices)
        most = planner.require(draw.indices) if most is None else most
        planner.flush()

        def fetch(kernel: Kernel, place: Node) -> Nodes:
            return _if_below(kernel, place, draw.indices, draw.index, 1)

        return self._fill("indices", most, 1, fetch)

    def _write_commands(self, most: Expression) -> str:
        """Those past the true count draw nothing."""

        def command(kernel: Kernel, number: Node) -> Nodes:
            words = _if_below(kernel, number, self._draw.count, self._draw.command, 3)
            return words if self._has_index_buffer else words[:2]

        return self._fill("commands", most, _COMMAND_WORDS, command)

    def _fill(
        self, name: str, count: Expression, width: int, item: Callable[[Kernel, Node], Nodes]
    ) -> str:
        """A new buffer of items of `width` words, of which the last may be left as zeros."""
        buffer, count = self._planner.buffer_map.scratch(name, U32, None), apply("max", count, 0)
        self._planner.emit(plan.Alloc(buffer.name, size := times(count, 4 * width)))

        def code(kernel: Kernel) -> None:
            builder = kernel.builder
            kernel.extents[buffer] = size
            place = kernel.at(buffer, U32, 0, 1)

            def write(number: Node) -> None:
                words = (*item(kernel, number), *[builder.constant(U32, 0)] * width)[:width]
                for at, value in enumerate(words):
                    place.store((builder.op("add", builder.op("mul", number, width), at),), value)

            across_grid(kernel, kernel.count(count), write)

        groups = apply("min", ceiling_quotient(count, _THREADS), _CHECKING_GROUPS)
        self._launcher.run(Launch(name, [], (groups, 1, 1), _THREADS), code)
        return buffer.name

    def _fetched_index(self, kernel: Kernel, number: Node, vertex: Node) -> Node:
        draw, builder = self._draw, kernel.builder
        if draw.indices.value == 0:
            return builder.constant(U32, 0)
        (first,) = kernel.thread.inline(draw.command, [number], draw.command.results[2:])
        place = builder.op("add", builder.convert(first, I32), vertex)
        return kernel.thread.inline(draw.index, [place])[0]

    def _check_vertices(self, kernel: Kernel) -> None:
        builder, draw = kernel.builder, self._draw

        def one_draw(number: Node) -> None:
            vertices, instances, _ = kernel.thread.inline(draw.command, [number])
            shape = tuple(
                [
                    builder.convert(builder.op("min", x, I32.highest), I32)
                    for x in (instances, vertices)
                ]
            )

            def visit(position: Node) -> None:
                instance, vertex = builder.unravel(position, shape)
                index = self._fetched_index(kernel, number, vertex)
                kernel.thread.inline(draw.vertex, [number, vertex, instance, index], ())

            across_grid(kernel, builder.op("max", builder.product(shape), 0), visit)

        builder.each(kernel.thread.node(draw.count), one_draw)

    def _stage(self, stage: Literal["vertex", "fragment"], recipe: Recipe) -> str:
        shared, launcher = self._planner.buffer_map.shared, self._launcher

        def code(kernel: Kernel) -> None:
            if launcher.can_fail:
                start_unfailed(kernel)
            recipe(kernel)

        shared.in_graphics, shared.has_status = True, stage == "fragment"
        kernel = launcher.run(Launch(stage, [self._draw]), code)
        shared.in_graphics, shared.has_status, kernel.stage = False, True, stage
        launcher.steps.pop()  # The draw stands for its dispatch.
        return kernel.name

    def _vertex(self, kernel: Kernel) -> None:
        draw, builder = self._draw, kernel.builder
        number = builder.i32(0) if draw.count.value == 1 else kernel.count(self._counter)
        index, instance = (kernel.port(port)[0] for port in _INDICES)
        vertex = builder.i32(0) if self._has_index_buffer else builder.convert(index, I32)
        if not self._has_index_buffer:
            index = self._fetched_index(kernel, number, vertex)
        given = [number, vertex, builder.convert(instance, I32), index]
        values = iter(kernel.thread.inline(draw.vertex, given, self._passed))
        for port in (_POSITION, *[port for port, _ in self._varyings]):
            builder.operate(machine.WritePort(port), tuple(islice(values, port.lanes)))

    def _fragment(self, kernel: Kernel) -> None:
        draw, builder = self._draw, kernel.builder
        words = [builder.constant(word.type, 0) for word in draw.fragment.params[6:]]
        for port, group in self._varyings:
            for n, lane in zip(group, kernel.port(port), strict=True):
                words[n] = lane
        position = kernel.port(_POSITION)
        sample = kernel.port(_SAMPLE)[0] if self._per_sample else builder.constant(U32, 0)
        is_shown, keeps, sets_depth, depth, *colours = kernel.thread.inline(
            draw.fragment, [*position, *kernel.port(_FRONT), sample, *words]
        )
        inside = list(nested(draw.fragment.statements))
        if any(
            isinstance(s, ir.Check) or (isinstance(s, ir.Call) and s.function.has_effect)
            for s in inside
        ):
            builder.when(is_shown, lambda: report_to_status(kernel))
        lanes = iter(colours)
        for location, (image, width) in enumerate(draw.surface.colours):
            port = Port(f"out_{location}", image.scalar, width, location=location)
            builder.operate(machine.WritePort(port), tuple(islice(lanes, width)))
        if self._sets_depth:
            builder.operate(
                machine.WritePort(_DEPTH), (builder.select(sets_depth, depth, position[2]),)
            )
        keeps = builder.all(is_shown, keeps)
        builder.when(builder.op("not", keeps), lambda: builder.operate(machine.Discard(), ()))
