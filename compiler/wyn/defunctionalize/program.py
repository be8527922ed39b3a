"""Turns the monomorphic core into a first-order program.

Ensures: no function is a value, every call is saturated, and every value is a scalar or an array of
scalars. An entry takes and returns the leaves of `wyn.defunctionalize.boundary`, as buffers hold
them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from wyn.artifact.profile import Profile
from wyn.check.bindings import slot_of
from wyn.check.interface import (
    Builtin,
    DataType,
    Handle,
    Interface,
    Parameter,
    Record,
    Storage,
    Target,
    Vector,
    targets_in,
)
from wyn.core import ir as core
from wyn.defunctionalize.boundary import RESULT, Part, parameter_parts, parts, size_variables
from wyn.defunctionalize.context import Codec, Context, TooLarge
from wyn.defunctionalize.control import rename
from wyn.defunctionalize.evaluator import Evaluator
from wyn.defunctionalize.frames import check_frame
from wyn.defunctionalize.notes import Notes
from wyn.defunctionalize.scalars import held_as, stored_as
from wyn.defunctionalize.values import (
    HEAVIEST,
    Closure,
    Leaf,
    TooHeavy,
    Value,
    View,
    items,
    leaves,
    manifest,
    rebuilt,
    scalars,
    wrap,
)
from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.diagnostics.source import Source, Span
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Block, Node
from wyn.egraph.strided import with_strided_states
from wyn.egraph.walk import is_frame_step, nested, writes
from wyn.errors import CompileError
from wyn.options import Options
from wyn.prims.machine import Image
from wyn.prims.scalars import BOOL, F32, I32, Scalar

_NODES_IN_ANY_PROGRAM = 100_000
_NODES_PER_EXPRESSION = 50
_POSITION = Builtin("position")


class Defunctionalizer:
    def __init__(
        self, source: Source, program: core.Program, profile: Profile, options: Options
    ) -> None:
        self._program, self._options = program, options
        self._builder = Builder(optimize=options.optimize)
        start = Span(source, 0, 0)
        most_nodes = _NODES_IN_ANY_PROGRAM + _NODES_PER_EXPRESSION * program.size
        self._context = Context(
            self._builder, profile, start, options.is_parallel(profile), most_nodes
        )
        self.logs = (
            options.locates or options.debug or any(entry.traces for entry in program.entries)
        )
        if self.logs:
            self._context.notes = Notes(self._builder, options.pixel)
        self._evaluator = Evaluator(self._context, program.library)

    def run(self) -> tuple[ir.Program, tuple[Diagnostic, ...]]:
        """With a warning for each entry that the target cannot have."""
        entries, omitted = [], []
        for entry in self._program.entries:
            profile = self._context.profile
            built = self._entry(entry) if profile.draws or not _needs_gpu(entry.interface) else None
            if built and (
                profile.draws or not any(map(is_frame_step, nested(built.body.statements)))
            ):
                entries.append(built)
            else:
                omitted.append(_left_out(entry.interface, profile, draws=built is not None))
        program = ir.Program(entries, self._program.resources)
        if self._options.optimize:
            program = with_strided_states(program, self._builder, self._context.promised)
        return program, tuple(omitted)

    def library(self, name: str) -> ir.Function:
        """A prelude function on scalars, for a later stage that finds it needs one."""
        function = self._program.library(name)
        self._context.checks, self._context.discarded = False, self._builder.fresh_id()
        self._context.notes = self._context.entry = None
        args = tuple(self._evaluator.zero(param.type, param) for param in function.params)
        special = self._evaluator.calls.specialise(Closure(function), args)
        assert special
        return special.function

    def _entry(self, entry: core.Entry) -> ir.Entry:
        """Which bound buffers change, and which written images are read, shows only in the
        building. It is then built again."""
        mutable: set[int] = set()
        if self._context.notes and entry.interface.stage == "fragment":
            entry = _with_position(entry)
        while True:
            try:
                body = self._body(entry, mutable)
            except TooLarge:
                most = self._context.most_nodes
                raise self._context.refusal(
                    "code-size",
                    f"the program expands to more than its limit of {most:,} operations",
                    "functions that return or write long arrays are inlined here: "
                    "call them from fewer places, or in a `loop`",
                ) from None
            except TooHeavy:
                raise self._context.refusal(
                    "code-size",
                    f"a function value holds more than the limit of {HEAVIEST:,} other values",
                    "a function that captures another twice doubles: repeat it with a `loop`",
                ) from None
            written = {body.params.index(buffer) for buffer in self._context.written}
            if entry.interface.stage == "vertex" and any(map(writes, body.statements)):
                raise _written_by_vertex(entry.interface)
            widened = self._with_readable_images(entry.interface)
            if written <= mutable and widened == entry.interface:
                check_frame(body, entry.interface.stage == "compute")
                return ir.Entry(entry.interface, size_variables(entry.interface), body)
            mutable |= written
            entry = core.Entry(widened, entry.function)

    def _with_readable_images(self, interface: Interface) -> Interface:
        def widen(parameter: Parameter) -> Parameter:
            match parameter.binding:
                case Handle(Image(access="write") as image) if image in self._context.loaded:
                    handle = replace(parameter.binding, image=replace(image, access="readwrite"))
                    return replace(parameter, binding=handle)
            return parameter

        return replace(interface, parameters=tuple(map(widen, interface.parameters)))

    def _body(self, entry: core.Entry, mutable: set[int]) -> Block:
        builder, context, interface = self._builder, self._context, entry.interface
        context.span, context.written, context.loaded = interface.span, [], set()
        context.checks = self._options.checks
        context.has_scratch = interface.stage == "compute"
        context.in_thread = interface.per_invocation
        is_planned = not (interface.per_invocation or self._options.single_stage)
        context.entry = entry.function if is_planned else None
        context.taken_slots = frozenset(
            filter(None, [slot_of(p.binding) for p in interface.parameters])
        )
        if self._program.stores_handles:
            bindings = [parameter.binding for parameter in interface.parameters]
            context.numbered_handles = tuple([b.image for b in bindings if isinstance(b, Handle)])
        body = Block(builder.root)
        with builder.inside(body):
            args = self._arguments(entry, body, mutable)
            with self._at_invocation(interface, args):
                result = self._evaluator.call_in_place(Closure(entry.function), *args)
            context.span = builder.span = interface.span
            data = self._as_data(interface.result, result, RESULT)
            outputs = zip(parts(interface.result, ""), leaves(data), strict=True)
            body.results = tuple([self._output(leaf, p.scalar) for p, leaf in outputs if p.scalar])
            builder.span = None
        return body

    def _at_invocation(
        self, interface: Interface, args: list[Value]
    ) -> AbstractContextManager[None]:
        given = {p.binding: arg for p, arg in zip(interface.parameters, args, strict=True)}
        if not (self._context.notes and interface.per_invocation):
            return nullcontext()
        if interface.stage == "fragment":
            return self._context.at_pixel(scalars(given[_POSITION]))
        number = given.get(Builtin("global_invocation_id"))
        return self._context.at(*scalars(number) if number else [None], is_shown=True)

    def _arguments(self, entry: core.Entry, body: Block, mutable: set[int]) -> list[Value]:
        builder, interface = self._builder, entry.interface
        sizes = {name: builder.leaf(body, I32, name) for name in size_variables(interface)}
        for size in sizes.values():
            size.low = 0
        params = list(sizes.values())
        supplies: list[list[Leaf]] = [[] for _ in interface.parameters]
        for number, part in parameter_parts(interface):
            name = interface.parameters[number].name
            shape = tuple([sizes[s] if isinstance(s, str) else builder.i32(s) for s in part.shape])
            params.append(
                builder.leaf(body, stored_as(part.scalar or BOOL), _name(name, part), shape)
            )
            params[-1].mutable = len(params) - 1 in mutable
            is_size = name in sizes and not part.path and not shape and part.scalar is I32
            supplies[number].append(
                sizes[name] if is_size else self._input(params[-1], part, interface, number)
            )
        body.params = tuple(params)
        return [
            self._handle(parameter.binding.image)
            if isinstance(parameter.binding, Handle)
            else self._argument(parameter.type, var, parameter.name, iter(supply), sizes)
            for parameter, var, supply in zip(
                interface.parameters, entry.function.params, supplies, strict=True
            )
        ]

    def _argument(
        self,
        data: DataType | None,
        var: core.Expr,
        way: str,
        supply: Iterator[Leaf],
        sizes: dict[str, Node],
    ) -> Value:
        if not targets_in(data, way):
            return rebuilt(self._evaluator.zero(var.type, var), supply)
        assert isinstance(var.type, core.TupleType)
        members = [core.Zero(type, var.span) for type in var.type.items]
        if isinstance(data, Target):
            attachments = [(held_as(scalar), lanes) for scalar, lanes in data.attachments()]
            blank = self._evaluator.zero(members[0].type, var)
            size = sizes[f"{way}.width"], sizes[f"{way}.height"]
            return blank, size, self._context.surface(attachments, way)
        assert isinstance(data, Record)
        named = zip(data.core_order, members, strict=True)
        return tuple(
            [self._argument(dict(data.fields)[n], x, f"{way}.{n}", supply, sizes) for n, x in named]
        )

    def _handle(self, image: Image) -> Value:
        numbered = self._context.numbered_handles
        if numbered is None or image.kind == "storage_image":
            return image
        return self._builder.i32(
            [each for each in numbered if each.kind == image.kind].index(image)
        )

    def _input(self, param: Node, part: Part, interface: Interface, number: int) -> Leaf:
        builder, scalars, scalar = self._builder, self._evaluator.scalars, part.scalar
        self._context.span = interface.parameters[number].span
        if scalar is None:
            unit = builder.false
            return View(BOOL, param.shape, lambda *_: unit, param.block) if param.shape else unit
        leaf = wrap(builder, param)
        if not isinstance(leaf, View):
            return scalars.from_stored(leaf, scalar)
        if scalar.bits < 32:
            leaf = _mapped(leaf, held_as(scalar), self._codec(scalar).decode)
            self._context.codecs[param] = self._codec(scalar)
        binding = interface.parameters[number].binding
        if isinstance(binding, Storage) and binding.access != "read":
            stored = None if param.mutable else leaf.stored
            return replace(leaf, stored=stored, buffers=((builder.true, param),))
        return leaf

    def _output(self, leaf: Leaf, scalar: Scalar) -> Node:
        if isinstance(leaf, Node):
            return self._evaluator.scalars.to_stored(leaf, scalar)
        if scalar.bits < 32:
            leaf = _mapped(leaf, stored_as(scalar), self._codec(scalar).encode)
        return manifest(self._builder, leaf)

    def _codec(self, scalar: Scalar) -> Codec:
        scalars = self._evaluator.scalars
        return Codec(
            lambda x: scalars.from_stored(x, scalar), lambda x: scalars.to_stored(x, scalar)
        )

    def _as_data(self, data: DataType, result: Value, way: str) -> Value:
        """An image in a result stands for the writes to it. A target leaves under a name."""
        if isinstance(data, Target):
            rename(self._builder, items(result)[-1], way)
            return ()
        if isinstance(data, Record) and data.fields:
            named = zip(data.core_order, items(result), strict=True)
            return tuple([self._as_data(dict(data.fields)[n], x, f"{way}.{n}") for n, x in named])
        if isinstance(result, tuple):
            return result
        return result if isinstance(result, Node | View) else self._builder.false


def _with_position(entry: core.Entry) -> core.Entry:
    interface, function = entry.interface, entry.function
    if any(parameter.binding == _POSITION for parameter in interface.parameters):
        return entry
    added = Parameter("wyn_position", Vector(F32, 4), "vec4f32", _POSITION, False, interface.span)
    var = core.Var(core.TupleType((F32,) * 4), interface.span, "")
    return core.Entry(
        replace(interface, parameters=(*interface.parameters, added)),
        replace(function, params=(*function.params, var)),
    )


def _needs_gpu(interface: Interface) -> bool:
    has_images = any(
        isinstance(p.binding, Handle) or targets_in(p.type, "") for p in interface.parameters
    )
    return has_images or interface.stage != "compute"


def _left_out(interface: Interface, profile: Profile, draws: bool) -> Diagnostic:
    why = "uses images" if interface.stage == "compute" else f"is a {interface.stage} stage"
    is_frame = draws or any(targets_in(p.type, "") for p in interface.parameters)
    why = "draws" if is_frame else why
    return Diagnostic(
        "frame-left-out" if is_frame else "entry-left-out",
        f"`{interface.name}` {why}, so it is left out of the module for `{profile.target}`",
        Label(interface.span),
        help="compile with `-t wgsl` or `-t spirv` to get it",
        severity="warning",
    )


def _written_by_vertex(interface: Interface) -> CompileError:
    message = f"`{interface.name}` writes a buffer or an image, which a vertex stage cannot do"
    advice = "write it in a compute entry, or work on a `copy` of the buffer"
    return CompileError([Diagnostic("target-limit", message, Label(interface.span), help=advice)])


def _mapped(leaf: View, element: Scalar, convert: Callable[[Node], Node]) -> View:
    return View(element, leaf.shape, lambda guard, at: convert(leaf.read(guard, at)), leaf.block)


def _name(parameter: str, part: Part) -> str:
    steps = ["xyzw"[step] if isinstance(step, int) else step for step in part.path]
    return "_".join([parameter, *steps])
