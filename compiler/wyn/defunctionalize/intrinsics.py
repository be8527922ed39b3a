"""The table from the core's intrinsics to their first-order forms."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from wyn.core.ir import ArrayType, Failure, Function, Intrinsic, Op, Type
from wyn.defunctionalize.arrays import Arrays, length
from wyn.defunctionalize.context import Context
from wyn.defunctionalize.frames import Frames
from wyn.defunctionalize.images import Images
from wyn.defunctionalize.payloads import Payloads
from wyn.defunctionalize.sweeps import Sweeps
from wyn.defunctionalize.values import Closure, Value, map_leaves, scalar, scalars
from wyn.defunctionalize.writes import Writes
from wyn.egraph.bounds import Bounds
from wyn.egraph.ir import Node
from wyn.egraph.walk import SMALL_ARRAY
from wyn.prims.machine import Derivative
from wyn.prims.scalars import BOOL


def element_of(expr: Intrinsic) -> Type | None:
    """The type of the values that it puts into one array, or folds, if it does."""
    if expr.op in (Op.REDUCE, Op.REDUCE_COMM):
        return expr.type
    if expr.op is Op.UPDATE:
        return expr.args[-1].type
    if expr.op is Op.UPDATE_ALL and isinstance(values := expr.args[-1].type, ArrayType):
        return values.element
    if expr.op in (Op.TABULATE, Op.MAP, Op.SCAN, Op.SCATTER, Op.REDUCE_BY_INDEX):
        assert isinstance(expr.type, ArrayType)
        return expr.type.element
    return None


def intrinsics(
    context: Context,
    arrays: Arrays,
    call: Callable[..., Value],
    library: Callable[[str], Function],
    helper: Callable[[str, Node], Node],
) -> dict[Op, Callable[..., Value]]:
    """`call` applies a function value in place. Those with an `element_of` take its payloads,
    and derivatives the type of their function."""
    builder = context.builder
    writes = Writes(context, arrays, lambda keys: call(Closure(library("histogram.order")), keys))
    sweeps, images = Sweeps(context, arrays, writes.scatter), Images(context)

    frames = Frames(context, call)

    def differentiate(method: str, *args: object) -> Value:
        from wyn.defunctionalize.derivatives import Derivatives  # Most programs never load it.

        found: Value = getattr(Derivatives(context, arrays, writes, call, helper), method)(*args)
        return found

    def check(failure: Failure, condition: Node, *values: Value) -> Value:
        context.check(condition, failure, *map(scalar, values[:-1]))
        return values[-1]

    def reduce(payloads: Payloads, op: Value, ne: Value, xs: Value, *, commutes: bool) -> Value:
        return sweeps.reduce(partial(combine, op), ne, xs, commutes, payloads)

    def combine(op: Value, left: Value, right: Value) -> Value:
        with context.at(None), context.operating(True):
            return call(op, left, right)

    def tabulate(payloads: Payloads, size: Node, f: Value, xs: Value | None = None) -> Value:
        def element(index: Node) -> Value:
            with context.at(index, is_shown=True):
                return call(f, index if xs is None else arrays.element(xs, index))

        return sweeps.tabulate(size, element, "tabulate" if xs is None else "map", payloads)

    def has_room(size: Node) -> Node:
        fits = context.has_scratch or Bounds(lambda _: None).fits((size,))
        return builder.true if fits else builder.false

    def derivative(operation: Derivative, x: Node) -> Node:
        return builder.operate(operation, (x,), [x.type], share=True)[0]

    return {
        Op.INDEX: arrays.index,
        Op.SLICE: arrays.slice,
        Op.COPY: arrays.copy,
        Op.IOTA: arrays.iota,
        Op.REPLICATE: arrays.replicate,
        Op.ZIP: arrays.zip,
        Op.UNZIP: arrays.unzip,
        Op.TRANSPOSE: arrays.transpose,
        Op.FLATTEN: arrays.flatten,
        Op.TOTAL_LENGTH: arrays.total_length,
        Op.UNFLATTEN: arrays.unflatten,
        Op.TABULATE: tabulate,
        Op.MAP: lambda p, f, xs: tabulate(p, length(xs), f, xs),
        Op.REDUCE: partial(reduce, commutes=False),
        Op.REDUCE_COMM: partial(reduce, commutes=True),
        Op.SCAN: lambda p, op, ne, xs: sweeps.scan(partial(combine, op), ne, xs, p),
        Op.HAS_ROOM: has_room,
        Op.IS_DRAWING: lambda _: builder.false if context.has_scratch else builder.true,
        Op.IS_ZERO: lambda x: builder.constant(BOOL, all(n.value == 0 for n in scalars(x))),
        Op.IS_SHORT: lambda size: builder.constant(BOOL, size.high <= SMALL_ARRAY),
        Op.IS_NESTED: lambda _: builder.constant(BOOL, context.in_thread),
        Op.HAS_WORKGROUPS: lambda _: builder.constant(
            BOOL, context.has_scratch and context.profile.has_workgroups
        ),
        Op.DIGIT_BITS: lambda _: builder.i32(context.profile.tuning.digit_bits),
        Op.COMPACT: partial(sweeps.split, "filter"),
        Op.SORT_BY_DIGIT: partial(sweeps.split, "sort"),
        Op.UPDATE: lambda p, xs, *rest: writes.update(xs, rest[:-1], rest[-1], p),
        Op.UPDATE_ALL: lambda p, xs, at, values: writes.scatter(
            map_leaves(arrays.snapshot, xs), at, values, p
        ),
        Op.SCATTER: lambda p, xs, at, values: writes.scatter(xs, at, values, p),
        Op.REDUCE_BY_INDEX: lambda p, bins, op, ne, at, values: writes.histogram(
            bins, partial(combine, op), ne, at, values, p
        ),
        Op.OVERWRITE: writes.overwrite,
        Op.CHECK: check,
        Op.JVP2: partial(differentiate, "jvp2"),
        Op.VJP2: partial(differentiate, "vjp2"),
        Op.CUSTOM_JVP: partial(differentiate, "custom_jvp"),
        Op.ROOT_OF: lambda *xs: differentiate("root_of", *xs) if context.derivatives else xs[-1],
        Op.STOP_GRADIENT: lambda x: differentiate("stop_gradient", x) if context.derivatives else x,
        Op.DFDX: partial(derivative, Derivative("x")),
        Op.DFDY: partial(derivative, Derivative("y")),
        Op.TEXTURE_LOAD: images.load,
        Op.TEXTURE_SAMPLE: images.sample,
        Op.TEXTURE_SIZE: images.size,
        Op.NEW_SURFACE: frames.new,
        Op.DRAW: frames.draw,
        Op.SURFACE_LOAD: frames.load,
        Op.SURFACE_SAMPLE: frames.sample,
        Op.SURFACE_DEPTH: frames.depth,
        Op.SURFACE_DEPTHS: frames.depths,
        Op.IMAGE_LOAD: images.load,
        Op.IMAGE_STORE: images.store,
    }
