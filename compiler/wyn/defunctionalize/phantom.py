"""The size that a map's function would give to any row, for when there are no rows to ask.

An integer is followed as an affine form in what depends on the row, so that `xs[i..i + k]` has `k`
elements. `wyn.core.interpreter.shapes` does the same for the interpreter.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import reduce
from typing import Final

from wyn.defunctionalize.context import Context
from wyn.egraph import ir
from wyn.egraph.ir import Node
from wyn.prims.scalars import I32
from wyn.support.records import dataclass

_DEEPEST: Final = 200


@dataclass(frozen=True, slots=True)
class _Form:
    constant: Node
    terms: dict[Hashable, Node]
    """The coefficient of each unknown. The value is known if they are all 0."""


class Phantom:
    def __init__(
        self, context: Context, depth: int, given: dict[Node, _Form] | None = None
    ) -> None:
        """What is defined at `depth` or deeper exists only in a row."""
        self._context, self._builder, self._depth = context, context.builder, depth
        self._forms: Final = given or {}
        self._level = 0

    def size(self, extent: Node) -> tuple[Node, Node]:
        """Its value, and whether that is known."""
        form = self._form(extent)
        return form.constant, self._is_known(form)

    def _is_known(self, *forms: _Form) -> Node:
        builder = self._builder
        return builder.all(*[builder.op("eq", x, 0) for form in forms for x in form.terms.values()])

    def _only_if(self, is_known: Node, value: Node, node: Node) -> _Form:
        builder = self._builder
        if is_known is builder.true:
            return _Form(value, {})
        return _Form(
            value, {(self, node): builder.select(is_known, builder.i32(0), builder.i32(1))}
        )

    def _unknown(self, node: Node) -> _Form:
        return self._only_if(self._builder.false, self._builder.constant(node.type, 0), node)

    def _form(self, node: Node) -> _Form:
        if node not in self._forms:
            if node.block.depth < self._depth:
                return _Form(node, {})
            self._forms[node] = self._unknown(node)  # Claims may lead back to it.
            if self._level < _DEEPEST:
                self._level += 1
                form, claims = self._follow(node), self._context.claims.get(node, ())
                self._forms[node] = self._claimed(node, [*map(self._form, claims), form])
                self._level -= 1
        return self._forms[node]

    def _follow(self, node: Node) -> _Form:
        builder, source = self._builder, node.source
        if node.prim:
            return self._primitive(node, list(map(self._form, node.args)))
        match source:
            case ir.If(condition, then, otherwise):
                at = source.results.index(node)
                yes, no = (self._form(side.results[at]) for side in (then, otherwise))
                return self._either(node, yes, no, self._form(condition))
            case ir.Read(array, _, indices) if (
                array.block.depth < self._depth and not array.mutable
            ):
                forms = list(map(self._form, indices))
                places = tuple([form.constant for form in forms])
                fits = builder.all(
                    self._is_known(*forms), *map(builder.within, places, array.shape)
                )
                return self._only_if(fits, builder.read(array, fits, places), node)
            case ir.Call(function, args):
                passed = zip(function.body.params, args, strict=True)
                given = {param: self._form(arg) for param, arg in passed if not arg.shape}
                result = function.body.results[source.results.index(node)]
                return Phantom(self._context, function.body.depth, given)._form(result)
            case ir.Loop(initial, _, body):
                at = source.results.index(node)
                first = self._form(initial[at])
                inside = Phantom(
                    self._context, self._depth, self._forms | {source.state[at]: first}
                )
                after = inside._form(body.results[at])
                return self._only_if(self._agree(first, after), first.constant, node)
        return self._unknown(node)

    def _claimed(self, node: Node, forms: Sequence[_Form]) -> _Form:
        """The first of them that is known."""
        builder = self._builder

        def first(one: _Form, other: _Form) -> _Form:
            has_one = self._is_known(one)
            value = builder.select(has_one, one.constant, other.constant)
            return self._only_if(builder.op("or", has_one, self._is_known(other)), value, node)

        return reduce(first, forms)

    def _primitive(self, node: Node, forms: list[_Form]) -> _Form:
        builder, prim = self._builder, node.prim
        assert prim
        if prim.name == "select":
            return self._either(node, forms[0], forms[1], forms[2])
        value, zero = builder.apply(prim, tuple([form.constant for form in forms])), builder.i32(0)
        if prim.type is I32 and prim.name in ("add", "sub"):
            left, right = (form.terms for form in forms)
            terms = {
                key: builder.apply(prim, (left.get(key, zero), right.get(key, zero)))
                for key in left | right
            }
        elif prim.type is I32 and prim.name == "mul" and not all(form.terms for form in forms):
            factor, other = sorted(forms, key=lambda form: len(form.terms))
            terms = {key: builder.op("mul", x, factor.constant) for key, x in other.terms.items()}
        else:
            return self._only_if(self._is_known(*forms), value, node)
        return _Form(value, {key: x for key, x in terms.items() if x is not zero})

    def _agree(self, one: _Form, other: _Form) -> Node:
        builder = self._builder
        return builder.all(
            self._is_known(one, other), builder.op("eq", one.constant, other.constant)
        )

    def _either(self, node: Node, then: _Form, otherwise: _Form, condition: _Form) -> _Form:
        builder, taken = self._builder, condition.constant
        chosen = builder.select(taken, self._is_known(then), self._is_known(otherwise))
        is_known = builder.select(self._is_known(condition), chosen, self._agree(then, otherwise))
        return self._only_if(
            is_known, builder.select(taken, then.constant, otherwise.constant), node
        )
