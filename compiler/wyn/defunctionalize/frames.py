"""Render targets and draws.

A target's surface is static, like any handle: it is a name in the plan, which the host gives
textures. Drawing changes them in place, in the order of the statements.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import fields
from functools import partial
from itertools import islice
from typing import Final

from wyn.artifact.plan import DrawState
from wyn.core.ir import Failure
from wyn.defunctionalize.context import Context
from wyn.defunctionalize.control import using
from wyn.defunctionalize.images import Images
from wyn.defunctionalize.sweeps import in_thread
from wyn.defunctionalize.values import Value, items, rebuilt, scalars
from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.egraph import ir
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.walk import differentiates, functions_called, is_frame_step, nested
from wyn.errors import CompileError
from wyn.prims import machine
from wyn.prims.machine import Image, Surface
from wyn.prims.scalars import BOOL, F32, I32, U32, U64, Scalar

_MOST_ATTACHMENTS: Final = 4
"""WebGPU allows 32 bytes a pixel, which is four in half precision."""
_FLOAT32: Final = 4
"""The number of the format `#rgba32float`."""
_BLEND: Final = [field.name for field in fields(DrawState)].index("blend")


class Frames:
    def __init__(self, context: Context, call: Callable[..., Value]) -> None:
        """`call` applies a function value in place."""
        self._context, self._builder, self._call = context, context.builder, call
        self._images = Images(context)

    def new(self, widths: Node, blank: Value, settings: Value) -> Value:
        lanes = [int(digit) for digit in str(widths.integer or "")]
        parts = self._data(blank, "a target's colour")
        starts = [sum(lanes[:n]) for n in range(len(lanes))]
        kinds = [parts[start].type for start in starts if start < len(parts)]
        if (
            9 in lanes
            or len(lanes) > _MOST_ATTACHMENTS
            or any(x is BOOL or x.bits > 32 for x in kinds)
        ):
            raise self._context.refusal(
                "draw-type",
                "a target cannot hold this type",
                f"it holds up to {_MOST_ATTACHMENTS} numbers or vectors, of at most 32 bits",
            )
        *_, format, _, samples = scalars(settings)
        profile, has_integers = self._context.profile, any(not x.is_float for x in kinds)
        is_wide = kinds and format.value == _FLOAT32 and not profile.float32_multisampling
        if samples.value == 4 and (has_integers or is_wide):
            what = "integers" if has_integers else "`#rgba32float`"
            raise self._context.refusal(
                "target-limit",
                f"the profile `{profile.name}` has no multisampling for {what}",
                "use another format, or one sample",
            )
        surface = self._context.surface(list(zip(kinds, lanes, strict=True)))
        self._builder.operate(machine.NewSurface(surface), scalars(settings))
        return surface

    def _data(self, value: Value, what: str) -> Nodes:
        if isinstance(value, tuple):
            return tuple([node for item in value for node in self._data(item, what)])
        if isinstance(value, Node):
            return (value,)
        raise self._context.refusal(
            "draw-type",
            f"{what} holds an array, a function or a handle",
            "it may have scalars, vectors, matrices, tuples and records; capture anything else",
        )

    def load(self, handle: Value, blank: Value, xy: Value) -> Value:
        return self._each(
            handle, blank, lambda image: self._images.load(image, xy, self._builder.i32(0))
        )

    def sample(
        self, handle: Value, blank: Value, xy: Value, sampler: Value, uv: Value, level: Value
    ) -> Value:
        def read(image: Image) -> Value:
            if image.scalar is not F32:
                return self._images.load(image, xy, self._builder.i32(0))
            return self._images.sample(image, sampler, uv, level)

        return self._each(handle, blank, read)

    def depth(self, handle: Value, xy: Value) -> Value:
        def read(surface: Surface) -> Value:
            return self._images.load_clamped(surface.depth, xy)[0]

        return using(self._builder, handle, read)

    def depths(self, handle: Value, xy: Value) -> Value:
        return using(self._builder, handle, lambda x: self._images.gather(x.depth, x.nearest, xy))

    def _each(self, handle: Value, blank: Value, read: Callable[[Image], Value]) -> Value:
        def whole(surface: Surface) -> Value:
            found = [x for image, lanes in surface.colours for x in scalars(read(image))[:lanes]]
            return rebuilt(blank, found) if found else blank

        return using(self._builder, handle, whole)

    def draw(
        self,
        handle: Value,
        state: Value,
        draws: Node,
        geometry: Value,
        vertex: Value,
        fragment: Value,
    ) -> Value:
        (is_filled, *numbers), (counts, length, index) = scalars(state), items(geometry)
        (indices,) = scalars(length)
        if is_filled.value is not None and not is_filled.value:
            raise self._context.refusal(
                "target-limit",
                f"the profile `{self._context.profile.name}` can only fill triangles",
                "draw their edges with `rasterize_lines`, or their corners with `rasterize_points`",
            )
        self._context.check(is_filled, Failure.FILL)

        def onto(surface: Surface) -> Value:
            context, builder = self._context, self._builder
            if numbers[_BLEND].value and {x.scalar.is_float for x, _ in surface.colours} == {False}:
                raise context.refusal(
                    "draw-type", "integers cannot be blended", "draw into a target of floats"
                )
            had_scratch, context.has_scratch = context.has_scratch, False
            with in_thread(context):
                blocks = [
                    builder.fill(builder.block_over((size,)), partial(self._scalars_of, function))
                    for size, function in ((draws, counts), (indices, index))
                ]
                blocks += self._stages(surface, vertex, fragment)
            context.has_scratch = had_scratch
            builder.append(ir.Draw(surface, tuple(numbers), draws, indices, *blocks), ())
            return builder.false

        using(self._builder, handle, onto)
        return handle

    def _scalars_of(self, function: Value, args: Nodes) -> Nodes:
        return scalars(self._call(function, *args))

    def _stages(self, surface: Surface, vertex: Value, fragment: Value) -> tuple[Block, Block]:
        builder, call = self._builder, self._call
        vertices = builder.block_taking([I32, I32, I32, U32])
        with builder.inside(vertices), self._context.at(*vertices.params[:3], is_shown=True):
            position, value = items(call(vertex, *vertices.params))
            passed = self._data(value, "a vertex's value")
            words = [word for node in passed for word in self._words(node)]
            vertices.results = (*scalars(position), *words)
        fragments = builder.block_taking([F32] * 4 + [BOOL, U32] + [word.type for word in words])
        with builder.inside(fragments), self._context.at_pixel(fragments.params):
            supply = iter(fragments.params[6:])
            received = rebuilt(value, [self._from_words(node.type, supply) for node in passed])
            *settings, colour = items(
                call(fragment, received, fragments.params[:4], *fragments.params[4:6])
            )
            colours = scalars(colour)[: sum(lanes for _, lanes in surface.colours)]
            fragments.results = (*scalars(tuple(settings)), *colours)
        return vertices, fragments

    def _words(self, node: Node) -> Nodes:
        """Between the stages there are only `f32`, which is interpolated, and `u32`."""
        builder = self._builder
        if node.type is BOOL:
            return (builder.select(node, builder.constant(U32, 1), builder.constant(U32, 0)),)
        if node.type.is_float or node.type.bits == 32:
            return (builder.convert(node, F32 if node.type.is_float else U32),)
        whole = builder.convert(node, U64)
        return builder.convert(whole, U32), builder.convert(builder.op("shr", whole, 32), U32)

    def _from_words(self, type: Scalar, supply: Iterator[Node]) -> Node:
        builder = self._builder
        if type is BOOL:
            return builder.op("eq", next(supply), 1)
        if type.is_float or type.bits == 32:
            return builder.convert(next(supply), type)
        low, high = (builder.convert(word, U64) for word in islice(supply, 2))
        return builder.convert(builder.op("or", low, builder.op("shl", high, 32)), type)


def check_frame(body: Block, is_compute: bool) -> None:
    """That it draws only between its operators, and takes derivatives only in fragments."""

    def refuse(statement: ir.Statement, code: str, message: str, advice: str) -> CompileError:
        label = Label(statement.span) if statement.span else None
        return CompileError([Diagnostic(code, message, label, help=advice)])

    for outer in nested(body.statements):
        is_repeated = isinstance(outer, ir.Operator | ir.Draw)
        inside = (
            [s for block in outer.blocks for s in nested(block.statements)] if is_repeated else []
        )
        if step := next(filter(is_frame_step, inside if is_compute else [outer]), None):
            message = "this draws inside an operator, a callback or a graphics stage"
            raise refuse(
                step, "draw-place", message, "draw in the entry's body, or in a `loop` there"
            )
        if isinstance(outer, ir.Draw):
            inside += [s for f in functions_called(inside) for s in nested(f.body.statements)]
            images = [
                getattr(s.operation, "image", None) for s in inside if isinstance(s, ir.Operate)
            ]
            if any(image and image.surface == outer.surface.name for image in images):
                message = "this draw reads the target that it draws to"
                raise refuse(outer, "use-after-consume", message, "read another target")
    if is_compute and (found := next(_stray_derivatives(body), None)):
        message = "a screen derivative is available only in a fragment callback"
        raise refuse(found, "derivative-stage", message, "take it there")


def _stray_derivatives(block: Block) -> Iterator[ir.Statement]:
    for statement in filter(differentiates, block.statements):
        blocks = statement.blocks[:-1] if isinstance(statement, ir.Draw) else statement.blocks
        for inner in blocks:
            yield from _stray_derivatives(inner)
        if not blocks:
            yield statement
