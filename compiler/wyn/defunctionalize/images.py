"""Textures and storage images. Targets differ outside an image, so every access is guarded."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from wyn.defunctionalize.context import Context
from wyn.defunctionalize.control import branch, switch
from wyn.defunctionalize.values import Choice, Value, scalars
from wyn.egraph.ir import Node, Nodes
from wyn.prims import machine
from wyn.prims.machine import Image
from wyn.prims.scalars import F32, I32

_COLOUR = (F32,) * 4


class Images:
    def __init__(self, context: Context) -> None:
        self._context, self._builder = context, context.builder

    def load(self, handle: Value, xy: Value, *level: Value) -> Value:
        builder, where = self._builder, scalars((xy, level))

        def read(image: Image) -> Value:
            self._context.loaded.add(image)
            return builder.branch(
                self._inside(image, where),
                lambda: builder.operate(machine.ImageLoad(image), where, [image.scalar] * 4),
                lambda: [builder.constant(image.scalar, 0)] * 4,
            )

        return self._using(handle, "texture", read)

    def store(self, handle: Value, xy: Value, colour: Value) -> Value:
        builder, args = self._builder, scalars((xy, colour))

        def write(image: Image) -> Value:
            inside = self._inside(image, args[:2])
            return builder.branch(inside, lambda: builder.operate(machine.ImageStore(image), args))

        self._using(handle, "storage_image", write)
        return handle

    def sample(self, texture: Value, sampler: Value, uv: Value, level: Value) -> Value:
        def read(image: Image, how: Image) -> Value:
            return self._builder.operate(machine.Sample(image, how), scalars((uv, level)), _COLOUR)

        return self._using(
            texture,
            "texture",
            lambda image: self._using(sampler, "sampler", lambda how: read(image, how)),
        )

    def size(self, handle: Value, level: Node) -> Value:
        def measure(image: Image) -> Value:
            return self._builder.operate(machine.ImageSize(image), (level,), (I32, I32))

        return self._using(handle, "texture", measure)

    def _black(self) -> Nodes:
        return (self._builder.constant(F32, 0),) * 4

    def load_clamped(self, image: Image, xy: Value) -> Nodes:
        """The nearest texel, which needs no guard."""
        builder, level = self._builder, self._builder.i32(0)
        pairs = zip(scalars(xy), self._size(image, (level,)), strict=True)
        where = [
            builder.op("max", builder.op("min", x, builder.op("sub", n, 1)), 0) for x, n in pairs
        ]
        return builder.operate(machine.ImageLoad(image), (*where, level), [image.scalar] * 4)

    def gather(self, image: Image, sampler: Image, xy: Value) -> Nodes:
        """The reds of the square of four texels that starts at `xy`, row by row, each clamped."""
        builder, (x, y) = self._builder, scalars(xy)
        if self._context.profile.has_only_fragments:
            xs, ys = ((at, builder.op("add", at, 1)) for at in (x, y))
            return tuple([self.load_clamped(image, (u, v))[0] for v in ys for u in xs])
        uv = [
            builder.op(
                "div", builder.op("add", builder.convert(at, F32), 1), builder.convert(n, F32)
            )
            for at, n in zip((x, y), self._size(image, (builder.i32(0),)), strict=True)
        ]
        args = *uv, builder.constant(F32, 0)
        found = builder.operate(machine.Sample(image, sampler, gathers=True), args, _COLOUR)
        return found[3], found[2], found[0], found[1]

    def _size(self, image: Image, level: Nodes) -> Nodes:
        """A surface's name may get another target, but not during a graphics stage."""
        is_fixed = not (image.surface and self._context.has_scratch)
        return self._builder.operate(machine.ImageSize(image), level, (I32, I32), share=is_fixed)

    def _inside(self, image: Image, where: Nodes) -> Node:
        return self._builder.all(*map(self._builder.within, where, self._size(image, where[2:])))

    def _using(self, handle: Value, kind: str, action: Callable[[Image], Value]) -> Value:
        if isinstance(handle, Node):
            images = [image for image in self._context.numbered_handles or () if image.kind == kind]
            # Without any, only the unused payload of a sum can be a handle.
            arms = [partial(action, image) for image in images]
            return switch(self._builder, handle, arms) if arms else self._black()
        if isinstance(handle, Choice):
            return branch(
                self._builder,
                handle.condition,
                lambda: self._using(handle.then, kind, action),
                lambda: self._using(handle.otherwise, kind, action),
            )
        assert isinstance(handle, Image)
        return action(handle)
