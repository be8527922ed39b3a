"""Checks the promises that `*` makes, and that storage images are threaded through their writes.

One forward pass gives every value its aliases, and records which roots are consumed on the way.
An image is consumed by a write, and by any call that returns an image, with or without `*`. A
render target is consumed by a draw, and by a function that draws to it or returns it. A raster
has a surface too, and so is shaded only once.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeAlias

from wyn.check import aliases, uniqueness_messages
from wyn.check.aliases import NONE, Aliases, FieldPath, Root, Roots, at, flat, leaves, starred
from wyn.check.bindings import is_read_only
from wyn.diagnostics.diagnostic import Diagnostic
from wyn.diagnostics.source import Span
from wyn.resolve import tree, types
from wyn.support.records import dataclass

_Function: TypeAlias = tree.Definition | tree.Lambda


@dataclass(frozen=True, slots=True)
class Consumption:
    span: Span
    """The value that is given up."""
    by: tree.Expr


def check_uniqueness(definition: tree.Definition) -> list[Diagnostic]:
    if definition.body is None or not _makes_promises(definition, definition.body):
        return []
    tracker = Tracker()
    tracker.check(definition)
    return list(tracker.faults.values())


def _makes_promises(definition: tree.Definition, body: tree.Expr) -> bool:
    """Most definitions have nothing to do with `*` or images, and need no tracking."""
    for expr in tree.walk(body):
        if isinstance(expr, tree.Call | tree.UpdateIndex):
            if aliases.holds_image(expr.type) or aliases.holds_surface(expr.type):
                return True
        elif (function := _function(expr)) and (_consumes(function) or starred(function.result)):
            return True
    return bool(starred(definition.result))


def _function(expr: tree.Expr) -> _Function | None:
    """The user's function that an expression names or is."""
    if isinstance(expr, tree.Reference):
        definition = expr.definition
        return definition if definition.params and not definition.is_library else None
    meaning = expr.local.value if isinstance(expr, tree.Use) else expr
    return meaning if isinstance(meaning, tree.Lambda) else None


def _consumes(function: _Function) -> bool:
    return any(map(starred, function.params))


class Tracker:
    def __init__(self) -> None:
        self.faults: dict[object, Diagnostic] = {}
        """At most one for each `Consumption`, or other cause."""
        self._variables: dict[tree.Local, Aliases] = {}
        self._consumed: dict[Root, Consumption] = {}
        self._scopes: list[tuple[str, dict[Root, Span]]] = []
        """The loops and lambdas around this point, each with its uses of outer roots."""
        self._unused_writes: dict[Root, Span] = {}
        self._taken: dict[_Function, list[list[FieldPath]]] = {}
        """The targets that a function consumes, in each of its parameters."""

    def check(self, definition: tree.Definition) -> None:
        values = [self._parameter(pattern) for pattern in definition.params]
        for position, value in enumerate(values):
            if definition.entry and is_read_only(definition.entry.parameters[position]):
                for root in flat(value):
                    root.owner = "a read-only image" if root.is_image else root.owner
            self.on_parameter(position, value)
        self._body(definition, values)
        for span in self._unused_writes.values():
            self.faults[span] = uniqueness_messages.dropped_image(span)

    def on_parameter(self, position: int, value: Aliases) -> None:
        """A subclass may mark the roots of the definition's parameters."""

    def on_carried(self, state: Root, carried: Roots, consumption: Consumption) -> None:
        """A subclass may inspect what replaces a consumed part of a loop's state."""

    # Roots

    def fresh(self, type: types.Type, sharing: Roots = NONE, targets: Roots = NONE) -> Aliases:
        """A new value, which may also be made of the roots that it is `sharing`. Any targets in it
        are new too, unless they are given."""

        def leaf(_: FieldPath, part: types.Type) -> Roots:
            if isinstance(part, types.Function):
                return sharing
            own = NONE
            if aliases.holds_surface(part):
                own = targets or frozenset({Root(len(self._scopes), is_target=True)})
            if part is types.SURFACE:
                return own
            is_image = part is types.STORAGE_IMAGE
            alike = frozenset(x for x in sharing if x.is_image == is_image and not x.is_target)
            if alike and not aliases.buffer_of(alike):
                return own | alike  # A new root would only tell it apart from the buffer itself.
            return own | alike | {Root(len(self._scopes), is_image)}

        return aliases.shaped(type, leaf)

    def _parameter(self, pattern: tree.Pattern) -> Aliases:
        value, stars = self.fresh(pattern.type), starred(pattern)
        for path, roots in leaves(value):
            for root in roots:
                root.origin = pattern.span
                if not (root.is_image or root.is_target) and not aliases.is_within(path, stars):
                    root.owner = "a parameter without `*`"
        self._bind(pattern, value)
        return value

    def _bind(self, pattern: tree.Pattern, value: Aliases) -> None:
        match pattern:
            case tree.Bind(_, local):
                self._variables[local] = value
            case tree.RecordPattern(_, fields):
                for name, field in fields.items():
                    self._bind(field, at(value, (name,)))
            case tree.VariantPattern(_, _, payload):
                targets = frozenset(root for root in flat(value) if root.is_target)
                for part in payload:
                    self._bind(part, self.fresh(part.type, flat(value), targets))
            case _:
                for part in tree.subpatterns(pattern):
                    self._bind(part, value)

    def _use(self, value: Aliases, span: Span) -> Aliases:
        for root in flat(value):
            if consumption := self._consumed.get(root):
                fault = uniqueness_messages.used_after(span, consumption.span, root)
                self.faults.setdefault(consumption, fault)
            for _, uses in self._scopes[root.depth :]:
                uses.setdefault(root, span)
        return value

    def consume(self, roots: Roots, consumption: Consumption) -> None:
        for root in sorted(roots, key=lambda root: root.origin.start if root.origin else -1):
            if root.owner:
                fault = uniqueness_messages.not_consumable(consumption.span, root)
            elif root.depth < len(self._scopes):
                scope = self._scopes[-1][0]
                fault = uniqueness_messages.consumed_inside(consumption.span, scope, root)
            else:
                self._consumed.setdefault(root, consumption)
                self._unused_writes.pop(root, None)
                continue
            self.faults.setdefault(consumption, fault)

    def _settle_writes(self, roots: Roots) -> None:
        for root in roots:
            self._unused_writes.pop(root, None)

    def _written(self, value: Aliases, span: Span) -> Aliases:
        self._unused_writes.update({root: span for root in flat(value) if root.is_image})
        return value

    @contextmanager
    def _scope(self, kind: str) -> Iterator[dict[Root, Span]]:
        self._scopes.append((kind, {}))
        yield self._scopes[-1][1]
        self._scopes.pop()

    # Expressions

    def visit(self, expr: tree.Expr) -> Aliases:
        if (function := _function(expr)) and _consumes(function):
            self.faults[expr] = uniqueness_messages.consuming_value(expr.span)
        return self._value(expr)

    def _value(self, expr: tree.Expr) -> Aliases:
        match expr:
            case tree.Use() | tree.Project():
                return self._place(expr)
            case tree.Reference(span, definition):
                value = self.fresh(expr.type)
                # Each mention of a constant raster makes one.
                for root in () if aliases.is_raster(expr.type) else flat(value):
                    root.owner, root.origin = "a constant", definition.span
                return value
            case tree.Call():
                return self._call(expr)
            case tree.Let(_, bindings, body):
                for pattern, bound in bindings:
                    is_named = isinstance(pattern, tree.Bind) and isinstance(bound, tree.Lambda)
                    self._bind(pattern, self._value(bound) if is_named else self.visit(bound))
                return self.visit(body)
            case tree.If(_, arms, otherwise):
                return self._branches(expr, [*arms, (None, otherwise)])
            case tree.Match(_, subject, cases):
                value = self.visit(subject)
                for case in cases:
                    self._bind(case.pattern, value)
                return self._branches(expr, [(case.guard, case.body) for case in cases])
            case tree.Loop():
                return self._loop(expr)
            case tree.Lambda():
                with self._scope("lambda") as captured:
                    self._body(expr, [self._parameter(pattern) for pattern in expr.params])
                return frozenset(captured)

        parts = self._together(tree.subexpressions(expr))
        match expr:
            case tree.Ascribe():
                return parts[0]
            case tree.RecordLiteral(_, fields):
                return dict(zip(fields, parts, strict=True))
            case tree.Variant():
                return flat(*parts)
            case tree.Index():
                return self.fresh(expr.type, flat(parts[0]))
            case tree.UpdateIndex(span, subject) if aliases.holds_image(expr.type):
                self.consume(flat(parts[0]), Consumption(subject.span, expr))
                return self._written(self.fresh(expr.type), span)
            case tree.UpdateField(_, _, path):
                updated = aliases.replaced(parts[0], tuple(f.name for f in path), parts[1])
                return aliases.shaped(
                    expr.type,
                    lambda path, part: flat(
                        self.fresh(part) if isinstance(part, types.Array) else at(updated, path)
                    ),
                )
        return self.fresh(expr.type)

    def _place(self, expr: tree.Use | tree.Project) -> Aliases:
        """A variable's field is used without the rest of the variable."""
        path: FieldPath = ()
        subject: tree.Expr = expr
        while isinstance(subject, tree.Project):
            path, subject = (subject.field.name, *path), subject.subject
        if isinstance(subject, tree.Use):
            return self._use(at(self._variables.get(subject.local, NONE), path), expr.span)
        return at(self.visit(subject), path)

    def _together(self, exprs: Sequence[tree.Expr]) -> list[Aliases]:
        """Values that are needed at once, so that a later one may not consume an earlier."""
        values = [self.visit(expr) for expr in exprs]
        for expr, value in zip(exprs[:-1], values, strict=False):
            self._use(value, expr.span)
        return values

    def _targets_taken(self, call: tree.Call, position: int) -> list[FieldPath]:
        callee, function = call.callee, _function(call.callee)
        if isinstance(callee, tree.Reference) and callee.definition.is_library:
            return starred(callee.definition.params[position]) if callee.definition.params else []
        if isinstance(function, tree.Definition) and function.body and function not in self._taken:
            inner = Tracker()
            inner._taken = self._taken
            inner.check(function)
        if function and function in self._taken:
            return self._taken[function][position]
        return [()] * (aliases.holds_surface(call.type) and not aliases.is_raster(call.type))

    def _body(self, function: _Function, parameters: list[Aliases]) -> None:
        assert function.body
        result, stars = self.visit(function.body), starred(function.result)
        self._settle_writes(flat(result))
        gone = {*self._consumed, *flat(aliases.surfaces(result, function.body.type))}
        self._taken[function] = [[path for path, xs in leaves(x) if xs & gone] for x in parameters]
        promised = flat(*[at(result, path) for path in stars])
        shared = [root for root in promised if root.owner or root.depth < len(self._scopes)]
        if shared and function.result:
            root = min(shared, key=lambda root: root.origin.start if root.origin else -1)
            last = function.body
            while isinstance(last, tree.Let):
                last = last.body
            self.faults[function] = uniqueness_messages.aliased_result(
                last.span, function.result.span, root
            )

    def _call(self, call: tree.Call) -> Aliases:
        closure = self._value(call.callee)
        args = self._together(call.args)
        self._use(closure, call.callee.span)
        self._settle_writes(flat(closure, *args))
        function = _function(call.callee)
        returns_image = aliases.holds_image(call.type)
        held = [(roots, call.callee.span) for _, roots in leaves(closure)]
        given = []
        for position, (arg, value) in enumerate(zip(call.args, args, strict=True)):
            stars = starred(function.params[position]) if function else []
            targets = aliases.surfaces(value, arg.type)
            for path, roots in leaves(value):
                is_image, drawn = all(root.is_image for root in roots), flat(at(targets, path))
                if aliases.is_within(path, stars) or (returns_image and is_image):
                    given.append((roots, Consumption(arg.span, call)))
                elif drawn and aliases.is_within(path, self._targets_taken(call, position)):
                    given.append((drawn, Consumption(arg.span, call)))
                    held.append((roots - drawn, arg.span))
                else:
                    held.append((roots, arg.span))
        self._give_up(given, held)
        return self._written(
            self.result(call, args, flat(*[roots for roots, _ in held])), call.span
        )

    def _give_up(
        self, given: list[tuple[Roots, Consumption]], held: list[tuple[Roots, Span]]
    ) -> None:
        """Consumes several values, which may overlap neither each other nor those still held."""
        for roots, consumption in given:
            self._use(roots, consumption.span)
            self.consume(roots, consumption)
        for roots, span in held:
            self._use(roots, span)

    def result(self, call: tree.Call, args: list[Aliases], held: Roots) -> Aliases:
        """What a call returns, given the roots of whatever it did not consume."""
        callee, function = call.callee, _function(call.callee)
        if isinstance(callee, tree.Reference) and callee.definition.is_library:
            return self.fresh(call.type, frozenset(root for root in held if root.is_target))
        stars = starred(function.result) if function else []
        return aliases.shaped(
            call.type,
            lambda path, part: flat(
                self.fresh(part, NONE if aliases.is_within(path, stars) else held)
            ),
        )

    def _branches(
        self, expr: tree.Expr, arms: Sequence[tuple[tree.Expr | None, tree.Expr]]
    ) -> Aliases:
        results, in_arms = [], {}
        for condition, body in arms:
            if condition:
                self.visit(condition)
            before = len(self._consumed)
            results.append(self.visit(body))
            if not aliases.holds_image(expr.type):
                self._settle_writes(flat(results[-1]))  # An end of an entry that yields `()`.
            while len(self._consumed) > before:
                root, consumption = self._consumed.popitem()
                in_arms[root] = consumption
        self._consumed |= in_arms
        joined = aliases.shaped(
            expr.type, lambda path, _: flat(*[at(result, path) for result in results])
        )
        # What one arm consumed and another yields lives on, but only in the result. Roots that
        # are in the same parts of it get one heir, or a chain of branches would pile them up.
        parts = list(leaves(joined))
        heirs: dict[object, Root] = {}

        def heir(root: Root) -> Root:
            if root not in self._consumed:
                return root
            kind = root.depth, root.buffer, *[path for path, roots in parts if root in roots]
            return heirs.setdefault(kind, replace(root))

        return aliases.shaped(
            expr.type, lambda path, _: frozenset(map(heir, flat(at(joined, path))))
        )

    def _loop(self, loop: tree.Loop) -> Aliases:
        """The body may consume parts of the state, and then the loop consumes their start."""
        initial, *items = self._together([loop.initial, *([loop.control] if loop.item else [])])
        with self._scope("loop") as outer_uses:
            state = self.fresh(loop.state.type)
            paths = {root: path for path, roots in leaves(state) for root in roots}
            for root, path in paths.items():
                root.buffer = aliases.buffer_of(at(initial, path))
            self._bind(loop.state, state)
            if loop.item:
                self._use(items[0], loop.control.span)
                self._bind(loop.item, self.fresh(loop.item.type, flat(*items)))
            else:
                self.visit(loop.control)
            after = self.visit(loop.body)
            carried = {root: flat(at(after, path)) for root, path in paths.items()}
            self._settle_writes(flat(after))
            consumed = self._consume_carried(carried, loop.body.span)

        starts = {root: flat(at(initial, path)) for root, path in paths.items()}
        kept = [(starts[root], loop.initial.span) for root in paths if root not in consumed]
        self._give_up(
            [
                (starts[root], replace(cause, span=loop.initial.span))
                for root, cause in consumed.items()
            ],
            [*kept, *[(frozenset({root}), span) for root, span in outer_uses.items()]],
        )
        depth = len(self._scopes)
        heirs = {
            root: replace(root, depth=depth) for root in flat(state, after) if root.depth > depth
        }

        def final(path: FieldPath, _: types.Type) -> Roots:
            reached = _reachable(flat(at(state, path)), carried)
            inherited = [
                starts[root] for root in reached if root in starts and root not in consumed
            ]
            if reached & consumed.keys():
                self._written(frozenset(heirs[r] for r in flat(at(state, path))), loop.span)
            return flat(frozenset(heirs.get(root, root) for root in reached), *inherited)

        return aliases.shaped(loop.type, final)

    def _consume_carried(self, carried: dict[Root, Roots], body: Span) -> dict[Root, Consumption]:
        """The parts of a loop's state that some round consumes.

        What is carried into such a part is consumed by the next round, so it must be consumable
        and shared with no other part.
        """
        consumed = {root: self._consumed[root] for root in carried if root in self._consumed}
        pending = list(consumed)
        for root in pending:
            cause = consumed[root]
            self.on_carried(root, carried[root], cause)
            self._give_up([(carried[root], replace(cause, span=body))], [])
            for source in carried:
                if source in carried[root] and source not in consumed:
                    consumed[source] = cause
                    pending.append(source)
        self._give_up(
            [], [(roots, body) for root, roots in carried.items() if root not in consumed]
        )
        return consumed


def _reachable(start: Roots, carried: dict[Root, Roots]) -> Roots:
    reached, pending = set(start), list(start)
    while pending:
        for root in carried.get(pending.pop(), NONE) - reached:
            reached.add(root)
            pending.append(root)
    return frozenset(reached)
