"""Array operators as fragment passes, for a GPU that has no compute stage.

A fragment cannot write where it likes. It yields what it would have stored, and the host puts that
in place afterwards. So each store of a kernel must run at most once, and no thread sees its own.
Any other kernel runs on Wasm.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Final

from wyn.artifact.expression import Expression, apply, ceiling_quotient
from wyn.artifact.profile import Profile
from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import functions_called, nested
from wyn.errors import CompileError
from wyn.prims import machine
from wyn.prims.machine import Constants, Image, Memory
from wyn.schedule.gpu.threads import across_grid, bound, extents
from wyn.schedule.kernel import Binding, Kernel, KernelCode
from wyn.schedule.launch import Launch, Launcher
from wyn.schedule.nests.partials import Partials, Totals
from wyn.schedule.sums import Whole, accumulate, summed

_CHUNK: Final = 64
_MOST_CHUNKS: Final = 4096
"""One fragment folds them all."""
_MOST_STORES: Final = 128
"""A kernel runs again for every dozen or so."""
_TEXTURE_UNITS: Final = 16


def launch_as_fragments(launcher: Launcher, operator: ir.Operator) -> Totals | None:
    if isinstance(operator, ir.Scatter):
        _each(launcher, operator, lambda k, at: k.thread.write(operator, at, k.thread.apply_writes))
        return None
    assert isinstance(operator, ir.Sweep)
    totals = _launch_fold(launcher, operator) if operator.fold else None
    if operator.stored or not operator.fold:  # Last, as it may overwrite what the fold reads.
        _each(launcher, operator, lambda kernel, at: kernel.thread.element(operator, at))
    return totals


def _each(
    launcher: Launcher,
    operator: ir.Operator,
    visit: Callable[[Kernel, Nodes], object],
    rank: int | None = None,
) -> None:
    """A thread for each index of the first `rank` dimensions."""
    shape = operator.shape[:rank]

    def code(kernel: Kernel, number: Node) -> None:
        builder, sizes = kernel.builder, extents(kernel, shape)
        is_inside = builder.op("lt", number, builder.product(sizes))
        builder.when(is_inside, lambda: visit(kernel, builder.unravel(number, sizes)))

    _run(launcher, operator.kind if rank else "map", operator, bound(launcher, shape), code)


def _run(
    launcher: Launcher,
    name: str,
    operator: ir.Operator,
    count: Expression,
    code: Callable[[Kernel, Node], object],
) -> None:
    buffer_map = launcher.buffer_map
    if all(buffer_map.is_variable(array) for array, _ in buffer_map.thread_arrays([operator])):
        launch = Launch(name, [operator], (count, 1, 1))
        launcher.run(launch, lambda kernel: code(kernel, kernel.thread_number()))
    else:  # Each thread has a slice of scratch, so there are only so many.
        launch = Launch(name, [operator], (launcher.groups(count, 1, operator), 1, 1))
        launcher.run(launch, lambda k: across_grid(k, k.count(count), lambda n: code(k, n)))


def _launch_fold(launcher: Launcher, sweep: ir.Sweep) -> Totals | None:
    assert sweep.fold
    if len(sweep.shape) > 1:

        def row(kernel: Kernel, outer: Nodes) -> None:
            start, length = kernel.builder.i32(0), kernel.thread.node(sweep.shape[-1])
            kernel.thread.deliver(sweep, outer, _fold(kernel, sweep, outer, start, length))

        _each(launcher, sweep, row, -1)
        return None
    count = apply("min", ceiling_quotient(bound(launcher, sweep.shape), _CHUNK), _MOST_CHUNKS)
    count = launcher.variable("chunks", apply("max", count, 1))
    partials = Partials(launcher.buffer_map, sweep.fold, _MOST_CHUNKS)

    def chunk(kernel: Kernel, number: Node) -> None:
        builder, total = kernel.builder, kernel.builder.op("max", kernel.extent(sweep.shape[0]), 0)
        each = builder.op("add", builder.quotient(total, kernel.count(count)), 1)
        start = builder.op("mul", number, each)
        length = builder.op("min", builder.op("sub", total, start), each)
        partials.store(kernel, number, _fold(kernel, sweep, (), start, length))

    _run(launcher, sweep.kind, sweep, count, chunk)
    return Totals(sweep, partials, count)


def _fold(kernel: Kernel, sweep: ir.Sweep, outer: Nodes, start: Node, length: Node) -> Nodes:
    builder, thread, fold = kernel.builder, kernel.thread, sweep.fold
    assert fold

    def step(total: Nodes, index: Node, _: Whole) -> Nodes:
        at = *outer, builder.op("add", start, index)
        return thread.combine(
            fold, total, thread.inline(sweep.body, at, sweep.body.results[: sweep.width])
        )

    return accumulate(builder, summed(fold), thread.nodes(fold.neutral), length, step)


def assign_to_wasm(kernels: Sequence[KernelCode], profile: Profile) -> None:
    """Refuses a kernel that can run on neither."""
    for kernel in kernels:
        kernel.on_wasm = next(_obstacles(kernel), "")
        textures = [x for x in kernel.bindings if _is_texture(x)]
        if kernel.stage != "compute" and any(
            (isinstance(x, Image) and x.access != "read")
            or (isinstance(x, Memory) and x.writable and not x.atomic)
            for x in textures
        ):
            problem = "writes a buffer or an image in a graphics stage"
        elif kernel.on_wasm and any(isinstance(x, Image) for x in textures):
            problem = f"uses an image, and {kernel.on_wasm.removeprefix('it ')}"
        elif len(textures) > _TEXTURE_UNITS and not kernel.on_wasm:
            problem = f"reads {len(textures)} arrays and images, more than {_TEXTURE_UNITS}"
        else:
            continue
        message = f"`{kernel.name}` {problem}, which the profile `{profile.name}` cannot do"
        label, advice = Label(kernel.span) if kernel.span else None, "WebGPU can: use its profiles"
        raise CompileError([Diagnostic("target-limit", message, label, help=advice)])


def _is_texture(binding: Binding) -> bool:
    return not isinstance(binding, Constants) and getattr(binding, "kind", "") != "sampler"


def _obstacles(kernel: KernelCode) -> Iterator[str]:
    live = [s for s in nested(kernel.body.statements) if s in kernel.live.statements]
    looped = {inner for s in live if isinstance(s, ir.Loop) for inner in nested([s])}
    stores: list[tuple[Binding, Node]] = []

    def has_stored(access: ir.Statement) -> bool:
        if not (place := _place_of(access)):
            return False
        return any(
            written is place[0] and (None in (at.value, place[1].value) or at is place[1])
            for written, at in stores
        )

    for statement in live:
        operation = getattr(statement, "operation", None)
        if isinstance(statement, ir.Call):
            called = functions_called([statement])
            inside = [s for f in called for s in nested(f.body.statements)]
            if any(
                isinstance(getattr(s, "operation", None), _STORES) and _place_of(s) for s in inside
            ):
                yield "it writes in a function that is not inlined"
            if any(map(has_stored, inside)):
                yield "it reads what it has written"
        elif not isinstance(operation, _STORES):
            if has_stored(statement):
                yield "it reads what it has written"
        elif place := _place_of(statement):
            stores.append(place)
            if statement in looped:
                yield "it writes in a loop"
            if isinstance(operation, machine.StorePart):
                yield "it writes values of under 32 bits"
    if len(stores) > _MOST_STORES:
        yield f"each thread writes more than {_MOST_STORES} values"


_STORES: Final = machine.Store, machine.StorePart, machine.ImageStore


def _place_of(statement: ir.Statement) -> tuple[Binding, Node] | None:
    """The buffer or image that it loads or stores, and where."""
    match getattr(statement, "operation", None):
        case (
            machine.Load(memory)
            | machine.Store(memory)
            | machine.LoadPart(memory)
            | machine.StorePart(memory)
        ) if memory.space == "storage":
            return memory, statement.args[0]
        case machine.ImageLoad(image) | machine.ImageStore(image):
            return image, statement.args[0]
    return None
