"""Upper bounds on sizes, as expressions of what the host knows."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import partial, reduce
from itertools import filterfalse, permutations
from math import prod

from wyn.artifact.expression import Expression, apply, plus, times
from wyn.egraph.intervals import unwrapped
from wyn.egraph.ir import If, Loop, Node, Nodes, Split
from wyn.egraph.ranges import Ranges
from wyn.prims.scalars import I32

_USEFUL = 1 << 20
"""A numeric bound above this is more likely a type's range than a fact about the program."""
_AFFORDABLE = 1 << 26
"""Rather than make room for more elements than this on a guess, the size is read back."""
_DEPTH = 12
LONGEST_VARIABLE = 65_535
"""Tint's limit for an array that is not in a buffer."""


class Bounds:
    def __init__(self, known: Callable[[Node], Expression | None]) -> None:
        self._known = known
        self._loops: dict[Node, tuple[Loop, int]] = {}
        self._passed: dict[Node, list[Expression | None]] = {}

    def pass_in(self, param: Node, arg: Node) -> None:
        """Makes known one of the arguments that a sub-plan's parameter gets."""
        bounds = self._passed.setdefault(param, [])
        if arg.type is I32 and not arg.shape and (bound := self.upper(arg)) not in bounds:
            bounds.append(bound)

    def enter(self, loop: Loop) -> None:
        """Makes the loop's state known, which its nodes do not point back to."""
        self._loops.update({state: (loop, index) for index, state in enumerate(loop.state)})

    def capacity(self, shape: Nodes) -> Expression | None:
        """How many elements an array of this shape can have."""
        bounds = [bound for size in shape if (bound := self.upper(size)) is not None]
        for size, other in permutations(shape, 2):
            area = _area(size, other)
            if area and (most := self.upper(area)) is not None:
                rest = [*shape]
                rest.remove(size)
                rest.remove(other)
                if (each := self.capacity(tuple(rest))) is not None:
                    return times(most, each)
        return times(*bounds) if len(bounds) == len(shape) else None

    def fixed_capacity(self, shape: Nodes) -> int | None:
        """The same as a number, even where the host knows a tighter bound."""
        bounds = [x if isinstance(x := self.upper(size), int) else size.high for size in shape]
        return prod(bounds) if max(bounds, default=0) <= _USEFUL else None

    def fits(self, shape: Nodes) -> bool:
        """Whether an array of this shape can be a variable."""
        capacity = self.capacity(shape)
        return isinstance(capacity, int) and capacity <= LONGEST_VARIABLE

    def upper(self, node: Node, depth: int = _DEPTH) -> Expression | None:
        exact = node.integer if node.integer is not None else self._known(node)
        if exact is not None:
            return exact
        if node.high <= _USEFUL:
            return self._cap(node) or node.high
        if isinstance(node.source, Split):  # At any depth: the planner relies on it.
            return self.upper(node.source.shape[0], depth)
        bound = self._derived(node, depth - 1) if depth else None
        return None if isinstance(bound, int) and bound > _AFFORDABLE else bound

    def _cap(self, node: Node) -> Expression | None:
        """In `min(x, y)` with a known `y`, that is tighter than the most that `y` could be."""
        node = node.unclamped
        caps = (x for x in node.operands("min") if x.value is None and x.high == node.high)
        return next(filter(None, map(self._known, caps)), None)

    def _derived(self, node: Node, depth: int) -> Expression | None:
        def largest(*nodes: Node) -> Expression | None:
            x, y = (self.upper(each, depth) for each in nodes)
            return None if x is None or y is None else x if x == y else apply("max", x, y)

        if node.extent:
            return self.upper(node.extent, depth)
        if isinstance(node.source, If):
            index = node.source.results.index(node)
            return largest(node.source.then.results[index], node.source.otherwise.results[index])
        if isinstance(node.source, Loop):
            return self._carried(node.source, node.source.results.index(node), depth)
        if node in self._loops:
            return self._carried(*self._loops[node], depth)
        if not node.prim:
            passed = self._passed.get(node, [])
            known = [bound for bound in passed if bound is not None]
            return reduce(partial(apply, "max"), known) if known and known == passed else None
        name, args = node.prim.name, node.args
        if name in ("max", "select"):
            return largest(*args[:2])
        if name == "min":
            limits = [arg for arg in args if arg.low <= _USEFUL]  # Not one against overflow.
            bounds = [bound for arg in limits if (bound := self.upper(arg, depth)) is not None]
            return bounds[0] if len(bounds) == 1 else apply("min", *bounds) if bounds else None
        if name == "rem" and args[1].low > 0:
            return self.upper(args[1], depth)
        return self._arithmetic(node, depth)

    def _arithmetic(self, node: Node, depth: int) -> Expression | None:
        assert node.prim
        name, args = node.prim.name, node.args
        interval = unwrapped(node.prim, args) if args[0].type.is_integer else None
        # Wrapping downwards keeps a value under its bound; wrapping upwards would not.
        if not interval or interval[0] < node.type.lowest:
            return None
        first = self.upper(args[0], depth)
        if first is None or name.startswith("to_"):
            return first
        if name == "sub":
            return plus(first, -args[1].low) if args[1].low >= -_USEFUL else None
        if name in ("div", "shr", "and"):
            # What is divided may be any number, such as the end of a range with a long step.
            is_near = isinstance(first, int) or args[1].value is not None or name == "and"
            return first if args[0].low >= 0 and is_near else None
        second = self.upper(args[-1], depth)
        if second is not None and name == "add":
            return plus(first, second)
        if second is not None and name == "mul" and min(arg.low for arg in args) >= 0:
            return times(first, second)
        return None

    def _carried(self, loop: Loop, index: int, depth: int) -> Expression | None:
        """A size that never grows, is capped, or grows by a fixed step in a bounded count."""
        state, after = loop.state[index], loop.body.results[index]
        first = self.upper(loop.initial[index], depth)
        if first is None or Ranges().at_most(after, state):
            return first
        if (least := _floor(after, state)) is not None:
            return apply("max", first, least)
        step = growth(after, state)
        rounds = self.upper(loop.count, depth) if loop.count else None
        if step is None or rounds is None:
            later = self._in_any_round(loop).upper(after, depth // 2)
            return None if later is None else apply("max", first, later)
        return plus(first, times(apply("max", rounds, 0), step))

    def _in_any_round(self, loop: Loop) -> Bounds:
        """What is known of the present round, such as its counter, does not hold of the others."""
        other = copy(self)
        other._known = lambda x: self._known(x) if x.block.depth < loop.head.depth else None
        return other


def _area(size: Node, other: Node) -> Node | None:
    """The `a` of a size that is at most `a / max(other, 1)`."""
    for cap in filterfalse(is_against_overflow, _caps(size)[1:]):
        divisor = parts[1].operands("max") if (parts := cap.operands("div")) else ()
        is_guarded = bool(divisor) and divisor[1].value == 1
        if is_guarded and any(x.unclamped is divisor[0].unclamped for x in _caps(other)):
            return parts[0]
    return None


def is_against_overflow(cap: Node) -> bool:
    """Whether it is the greatest `i32`, perhaps divided by some sizes."""
    while parts := cap.operands("div"):
        cap = parts[0]
    return cap.value == I32.highest


def _caps(size: Node, depth: int = 3) -> list[Node]:
    """Itself, and what it is the least of."""
    parts = size.operands("min") if depth else ()
    return [size, *[cap for part in parts for cap in _caps(part, depth - 1)]]


def _floor(after: Node, before: Node, depth: int = 8) -> int | None:
    """A small `c` for which `after <= max(before, c)`, whichever way the branches go."""
    source = after.source
    if after.high <= _USEFUL or Ranges().at_most(after, before):
        return max(after.high, 0) if after.high <= _USEFUL else 0
    cases = after.operands("max") or after.operands("select")[:2]
    if isinstance(source, If):
        cases = tuple([side.results[source.results.index(after)] for side in source.blocks])
    elif isinstance(source, Split):
        cases = source.shape
    floors = [_floor(x, before, depth - 1) for x in cases or after.operands("min") if depth]
    known = [floor for floor in floors if floor is not None]
    return max(known) if known and (known == floors or not cases) else None


def growth(after: Node, before: Node) -> int | None:
    """The constant by which a size can exceed an earlier one."""
    if after is before:
        return 0
    if cases := after.operands("max") or after.operands("select")[:2]:
        steps = [0 if case.value == 0 else growth(case, before) for case in cases]
        return None if None in steps else max(step or 0 for step in steps)
    if (terms := after.operands("add")) and terms[1].integer is not None:
        step = growth(terms[0], before)
        return None if step is None else step + max(terms[1].integer, 0)
    return None
