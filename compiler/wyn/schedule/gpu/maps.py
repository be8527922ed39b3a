"""A sweep without a fold: a thread for each element, or for four, so that memory moves in quads."""

from __future__ import annotations

from wyn.egraph import ir
from wyn.egraph.ir import Node
from wyn.egraph.walk import arrays_used
from wyn.schedule.gpu.threads import across_grid, extents, one_each, suits_quads
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launcher
from wyn.schedule.places import QuadStores


def launch_map(launcher: Launcher, sweep: ir.Sweep) -> None:
    by_quads = suits_quads(sweep) and launcher.estate.shared.options.optimize

    def code(kernel: Kernel) -> None:
        builder, thread = kernel.builder, kernel.thread
        use_quads(kernel, sweep)
        shape = extents(kernel, sweep.shape)
        total = builder.product(shape)

        def single(position: Node) -> None:
            thread.element(sweep, builder.unravel(position, shape))

        def quad(number: Node) -> None:
            stores, first = QuadStores(builder), builder.op("mul", number, 4)
            for lane in range(4):
                at = builder.unravel(builder.op("add", first, lane), shape)
                thread.element(sweep, at, stores.add)
            stores.flush()

        if not by_quads:
            across_grid(kernel, total, single)
            return
        across_grid(kernel, builder.op("shr", total, 2), quad)
        whole, rest = builder.op("and", total, -4), builder.op("and", total, 3)
        builder.when(
            builder.op("eq", kernel.thread_number(), 0),
            lambda: builder.each(rest, lambda k: single(builder.op("add", whole, k))),
        )

    launcher.run(one_each(launcher, sweep, 4 if by_quads else 1), code)


def use_quads(kernel: Kernel, sweep: ir.Sweep) -> None:
    """Allows quads, except in a buffer that threads would both read by quads and write apart."""
    estate = kernel.estate
    kernel.quads = estate.shared.options.optimize
    written = {estate.holder(array) for array in sweep.results if array in estate.fields}
    for array in arrays_used(sweep):
        buffer = estate.holder(array)
        if buffer and (array.mutable or buffer in written):
            kernel.contended.add(buffer)
