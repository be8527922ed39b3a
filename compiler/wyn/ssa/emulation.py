"""Replaces the 64-bit types that a profile lacks by the prelude's arithmetic on smaller ones.

    f64  =>  u64 (exact) or two f32 (fast);  then  i64, u64  =>  two u32

It works on finished kernels, so folding, ranges, fusion, buffers and the plan are the same as where
the types are native. The new code goes through the builder, which folds what constant operands and
unused halves leave.

Requires: no arrays.
Ensures: no value, memory or member of a missing type. Buffers keep their bytes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Final, TypeAlias

from wyn.artifact.profile import Profile
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import inline_function, pick
from wyn.egraph.walk import SMALL_FUNCTION, function_of, operands_first, types_in
from wyn.options import Options
from wyn.prims import machine
from wyn.prims.machine import Constants, Member, Memory
from wyn.prims.scalars import F32, F64, I64, U32, U64, Number, Scalar
from wyn.prims.table import Prim, prim
from wyn.schedule.kernel import Binding, KernelCode
from wyn.ssa.placement import place_nodes
from wyn.support.records import dataclass

Library: TypeAlias = Callable[[str], ir.Function]

_SIGNLESS: Final = {
    "add",
    "sub",
    "mul",
    "and",
    "or",
    "xor",
    "not",
    "eq",
    "shl",
    "popc",
    "clz",
    "ctz",
}
_COMPOSED: Final = {"rsqrt", "fma"}
"""With those that no GPU has in 64 bits, what `soft` defines by the other float primitives."""


@dataclass(frozen=True, slots=True)
class Scheme:
    module: str
    """Of the prelude. It has a function on `parts` for each primitive."""
    types: tuple[Scalar, ...]
    parts: tuple[Scalar, ...]
    """What stands for a value."""
    word: Scalar
    """What a memory holds in its place."""
    inlined: int
    """The size up to which a primitive's function is inlined."""

    @property
    def words(self) -> int:
        return 64 // self.word.bits


_INT64: Final = Scheme("int64", (I64, U64), (U32, U32), U32, 64)
_FLOAT64: Final = {
    "exact": Scheme("float64", (F64,), (U64,), U64, SMALL_FUNCTION),
    "fast": Scheme("float64_fast", (F64,), (F32, F32), U64, SMALL_FUNCTION),
}


def emulate(
    kernels: list[KernelCode], profile: Profile, library: Library, options: Options
) -> list[KernelCode]:
    types = cache(lambda body: types_in([body]))
    for scheme in (_FLOAT64[profile.float64_mode], _INT64):
        if profile.emulates(scheme.types[0]):
            kernels = list(map(_Emulator(scheme, library, options.optimize, types).kernel, kernels))
    return kernels


class _Emulator:
    """The new functions and bindings of a module."""

    def __init__(
        self,
        scheme: Scheme,
        library: Library,
        optimize: bool,
        types: Callable[[Block], set[Scalar]],
    ) -> None:
        self.scheme, self._library, self._optimize = scheme, library, optimize
        self._types_in = types
        self._functions: dict[ir.Function, ir.Function] = {}
        self._primitives: dict[Prim, ir.Function] = {}
        self._memories: dict[Memory, Memory] = {}
        self._blocks: dict[Constants, Constants] = {}

    def kernel(self, old: KernelCode) -> KernelCode:
        bindings = {self._binding(binding): name for binding, name in old.bindings.items()}
        types = {node.type for node in old.live.nodes}
        callees = [s.function for s in old.live.statements if isinstance(s, ir.Call)]
        is_affected = not types.isdisjoint(self.scheme.types) or any(
            self._affects(callee.body) for callee in callees
        )
        if not is_affected and bindings == old.bindings:
            return old
        body = self._body(old.body)
        return replace(old, body=body, live=Liveness(body), bindings=bindings)

    def _affects(self, body: Block) -> bool:
        return not self._types_in(body).isdisjoint(self.scheme.types)

    def _body(self, body: Block) -> Block:
        return _Body(self, Builder(optimize=self._optimize), body).build()

    def function(self, old: ir.Function) -> ir.Function:
        if old not in self._functions:
            is_affected = self._affects(old.body)
            self._functions[old] = (
                function_of(old.name, self._body(old.body)) if is_affected else old
            )
        return self._functions[old]

    def primitive(self, primitive: Prim) -> ir.Function:
        if primitive not in self._primitives:
            name, scalar = primitive.name, primitive.type
            is_composed = scalar is F64 and (name in _COMPOSED or not primitive.spirv)
            is_composed = is_composed and name != "round"  # Each scheme has a shorter one.
            module = "soft" if is_composed else self.scheme.module
            scalar = U64 if scalar is I64 and name in _SIGNLESS else scalar
            self._primitives[primitive] = self.function(self._library(f"{module}.{name}_{scalar}"))
        return self._primitives[primitive]

    def _binding(self, old: Binding) -> Binding:
        if isinstance(old, Memory):
            return self.memory(old)
        return self.block(old) if isinstance(old, Constants) else old

    def memory(self, old: Memory) -> Memory:
        scheme = self.scheme
        if old.element not in scheme.types:
            return old
        if old not in self._memories:
            self._memories[old] = replace(
                old,
                element=scheme.word,
                length=old.length and old.length * scheme.words,
                contents=tuple(w for x in old.contents for w in self.words(old.element, x)),
            )
        return self._memories[old]

    def words(self, scalar: Scalar, value: Number) -> list[Number]:
        word, bits = self.scheme.word, scalar.to_bits(value)
        return [word.fit(bits >> shift) for shift in range(0, 64, word.bits)]

    def block(self, old: Constants) -> Constants:
        if old not in self._blocks:
            members = [new for member in old.members for new in self.members(member)]
            self._blocks[old] = old if members == old.members else replace(old, members=members)
        return self._blocks[old]

    def members(self, old: Member) -> list[Member]:
        """One for each lane, if it is of a missing type."""
        if old.scalar not in self.scheme.types:
            return [old]
        names = [f"{old.name}_{lane}" for lane in "xyzw"] if old.lanes > 1 else [old.name]
        return [
            Member(names[lane], self.scheme.word, self.scheme.words, old.offset + 8 * lane)
            for lane in range(old.lanes)
        ]


class _Body:
    """Copies a kernel or a function. A pure node may turn into a call, so it is built in the block
    where elaboration would have put it."""

    def __init__(self, emulator: _Emulator, builder: Builder, body: Block) -> None:
        self._emulator, self._scheme, self._builder = emulator, emulator.scheme, builder
        self._body, self._live = body, Liveness(body)
        self._placement = place_nodes(body, self._live)
        self._parts: dict[Node, Nodes] = {}
        self._blocks: dict[Block, Block] = {}

    def build(self) -> Block:
        body = self._body

        def code(params: Nodes) -> Nodes:
            self._bind(body.params, params)
            return self._run(body, body.results)

        return self._builder.fill(self._builder.block_taking(self._types(body.params)), code)

    def _types(self, nodes: Iterable[Node]) -> list[Scalar]:
        return [part for node in nodes for part in self._parts_of(node.type)]

    def _parts_of(self, scalar: Scalar) -> tuple[Scalar, ...]:
        return self._scheme.parts if scalar in self._scheme.types else (scalar,)

    def _bind(self, old: Iterable[Node], new: Iterable[Node]) -> None:
        supply = iter(new)
        for node in old:
            parts = self._parts[node] = tuple(islice(supply, len(self._parts_of(node.type))))
            for part, suffix in zip(parts, _suffixes(parts), strict=True):
                if node.name and part.value is None:
                    part.name = part.name or node.name + suffix

    def _all(self, nodes: Iterable[Node]) -> Nodes:
        return tuple([part for node in nodes for part in self._value(node)])

    def _value(self, root: Node) -> Nodes:
        parts = self._parts
        for node in operands_first(root, parts):
            if node.value is not None:
                parts[node] = self._constant(node.type, node.value)
            else:
                assert node.prim, f"`{node.name}` is used outside its scope"
                with self._builder.inside(self._blocks[self._placement[node]]):
                    self._bind([node], self._apply(node.prim, self._all(node.args)))
        return parts[root]

    def _constant(self, scalar: Scalar, value: Number) -> Nodes:
        builder, scheme = self._builder, self._scheme
        if scalar not in scheme.types:
            return (builder.constant(scalar, value),)
        words = tuple(
            [builder.constant(scheme.word, w) for w in self._emulator.words(scalar, value)]
        )
        return self._decoded(words)

    def _decoded(self, words: Nodes) -> Nodes:
        return self._apply(prim("from_bits", U64), words) if F64 in self._scheme.types else words

    def _encoded(self, parts: Nodes) -> Nodes:
        return self._apply(prim("to_bits", F64), parts) if F64 in self._scheme.types else parts

    def _apply(self, primitive: Prim, args: Nodes) -> Nodes:
        builder, scheme = self._builder, self._scheme
        if primitive.type not in scheme.types and primitive.result not in scheme.types:
            return (builder.apply(primitive, args),)
        if primitive.name == "opaque":
            return args
        primitive = prim(primitive.name.removeprefix("rough_"), primitive.type)
        if primitive.name == "select":
            pairs = zip(args[: len(scheme.parts)], args[len(scheme.parts) : -1], strict=True)
            return tuple([builder.select(args[-1], x, y) for x, y in pairs])
        function = self._emulator.primitive(primitive)
        if function.size <= scheme.inlined or all(arg.value is not None for arg in args):
            return inline_function(builder, function, args)
        return builder.call(function, args)

    def _run(self, block: Block, wanted: Nodes) -> Nodes:
        self._blocks[block] = self._builder.block
        for statement in block.statements:
            if statement in self._live.statements:
                self._statement(statement)
        return self._all(wanted)

    def _alive(self, nodes: Nodes) -> list[int]:
        return [index for index, node in enumerate(nodes) if node in self._live.nodes]

    def _statement(self, old: ir.Statement) -> None:
        builder = self._builder
        match old:
            case ir.Call(function, args):
                callee = self._emulator.function(function)
                self._bind(old.results, builder.call(callee, self._all(args)))
            case ir.Operate(operation, args):
                self._bind(old.results, self._operate(operation, self._all(args), old.results))
            case ir.If(condition, then, otherwise):
                kept = self._alive(old.results)
                results = builder.branch(
                    self._value(condition)[0],
                    lambda: self._run(then, pick(then.results, kept)),
                    lambda: self._run(otherwise, pick(otherwise.results, kept)),
                )
                self._bind(pick(old.results, kept), results)
            case _:
                assert isinstance(old, ir.Loop), f"the scheduler left a {type(old).__name__}"
                self._loop(old)

    def _loop(self, old: ir.Loop) -> None:
        """A counter of a missing type joins the state of a `while`."""
        kept, count = self._alive(old.state), old.count
        state, initial = pick(old.state, kept), self._all(pick(old.initial, kept))
        end = self._value(count) if count else ()
        wide = count.type if count and count.type in self._scheme.types else None

        def test(params: Nodes) -> Node:
            if wide:
                return self._apply(prim("lt", wide), params[len(initial) :] + end)[0]
            self._bind(state, params)
            return self._run(old.head, old.head.results)[0]

        def body(params: Nodes, *counter: Node) -> Nodes:
            self._bind(state + old.body.params, params + counter)
            after = self._run(old.body, pick(old.body.results, kept))
            if wide:
                step = params[len(initial) :] + self._constant(wide, 1)
                after += self._apply(prim("add", wide), step)
            return after

        start = initial + (self._constant(wide, 0) if wide else ())
        final = self._builder.loop(start, end[0] if count and not wide else test, body)
        self._bind(pick(old.results, kept), final)

    def _operate(self, operation: machine.Operation, args: Nodes, results: Nodes) -> Sequence[Node]:
        builder, emulator, scheme = self._builder, self._emulator, self._scheme
        match operation:
            case machine.LoadMember(block, member):
                loaded = [
                    builder.operate(
                        machine.LoadMember(emulator.block(block), new), (), [new.scalar] * new.lanes
                    )
                    for new in emulator.members(member)
                ]
                if member.scalar not in scheme.types:
                    return loaded[0]
                return [part for words in loaded for part in self._decoded(words)]
            case machine.Load(memory) if memory.element in scheme.types:
                load = machine.Load(emulator.memory(memory))
                words = [
                    builder.operate(load, (at,), [scheme.word]) for at in self._places(args[0])
                ]
                return self._decoded(tuple([word for (word,) in words]))
            case machine.Store(memory) if memory.element in scheme.types:
                for write in zip(self._places(args[0]), self._encoded(args[1:]), strict=True):
                    builder.operate(machine.Store(emulator.memory(memory)), write)
                return ()
            case machine.BoundLength(memory) if memory.element in scheme.types:
                measure = machine.BoundLength(emulator.memory(memory))
                (length,) = builder.operate(measure, (), self._types(results))
                return [builder.op("shr", length, scheme.words - 1)]
        assert not any(node.type in scheme.types for node in results), machine.describe(operation)
        return builder.operate(operation, args, self._types(results))

    def _places(self, index: Node) -> Iterator[Node]:
        first = self._builder.op("mul", index, self._scheme.words)
        return (self._builder.op("add", first, word) for word in range(self._scheme.words))


def _suffixes(parts: Nodes) -> tuple[str, ...]:
    if len(parts) == 1:
        return ("",)
    return ("_head", "_tail") if parts[0].type is F32 else ("_low", "_high")
