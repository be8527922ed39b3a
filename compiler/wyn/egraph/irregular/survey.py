"""Which statements in a map's body would run for all its rows at once, and how they best can."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from math import prod
from typing import Final, Literal, TypeGuard

from wyn.artifact.profile import Profile
from wyn.egraph import ir
from wyn.egraph.fusion.regularity import is_uniform, operators_in, outermost
from wyn.egraph.fusion.sorts import sorting_pass
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness, suits_atomics
from wyn.egraph.walk import is_ordered, is_small, nested, operands, reachable
from wyn.prims.scalars import I32


def is_wide(value: Node) -> bool:
    """Whether it is an array that one thread should not copy."""
    return not is_small(value.shape)


def ragged(shape: Nodes, outer: Block) -> Nodes:
    """The first dimension, and the others up to the last that differs between rows."""
    while len(shape) > 1 and is_uniform(shape[-1:], outer):
        shape = shape[:-1]
    return shape


class Survey:
    def __init__(self, outer: ir.Sweep, live: Liveness, profile: Profile) -> None:
        self._outer, self._live, self._profile = outer, live, profile
        self._awaited: set[Node] = set()
        """The leaves in the body that exist only once an operator or a loop has run."""
        for statement in nested(outer.body.statements):
            self._awaited.update(() if self.is_at_hand(statement) else statement.results)
        shapes = {statement: self.long_shape(statement) for statement in self._flat(outer.body)}
        long = [statement for statement, shape in shapes.items() if shape]
        own = [x for x in long if not is_uniform(shapes[x], outer.body)]
        self.first_flat: Final = next(iter([x for x in own if self.is_early(x)] or long), None)
        """The first long statement that needs the rows laid end to end, with a size of each row's
        own if that is at hand. Folds alone need no such thing."""
        self._is_versioned = bool(shapes)
        shape = shapes[self.first_flat] if self.first_flat else ()
        self.sizes: Final = (
            tuple([x for x in shape if not is_uniform([x], outer.body)]) or shape[:1]
        )
        """Those of its sizes that differ between rows, or else its first."""
        self.shared_sizes: Final = tuple([x for x in shape if x not in self.sizes])
        made = [x.shape for x in self.first_flat.results] if self.first_flat else []
        stored = next((x for x in made if {*self.sizes} <= {*x}), ())
        self.stored_sizes: Final = tuple([x for x in stored if x not in self.sizes])
        """Those of the shared sizes that its array has too."""

    def statements(self, block: Block) -> list[ir.Statement]:
        return [s for s in block.statements if s in self._live.statements]

    def is_at_hand(self, statement: ir.Statement) -> bool:
        """Whether it is scalar work that needs no operator or loop to have run."""
        inside = list(nested([statement]))
        return (
            all(isinstance(s, ir.Read | ir.If | ir.Check | ir.Call) for s in inside)
            and not any(x.shape for s in inside for x in s.results)
            and self.are_at_hand(operands([statement]))
        )

    def are_at_hand(self, values: Iterable[Node]) -> bool:
        return self._awaited.isdisjoint(reachable(values))

    def is_early(self, statement: ir.Statement) -> bool:
        """Whether its sizes are at hand, and the conditions under which it runs."""
        around = [s for s in outermost(self._outer.body) if statement in nested([s])]
        conditions = [s.condition for s in around if isinstance(s, ir.If)]
        return self.are_at_hand([*self._shape_of(statement), *conditions])

    def long_shape(self, statement: ir.Statement) -> Nodes:
        """The sizes that it goes over, unless it is sure to be short."""
        shape = self._shape_of(statement)
        return shape if self._is_long(shape) or self.has_inner_rows(statement) else ()

    def has_inner_rows(self, statement: ir.Statement) -> TypeGuard[ir.Operator]:
        """Whether its elements have long operators, whose sizes not all the rows share. On a CPU
        they do not repay being weighed."""
        if self._profile.is_cpu or not isinstance(statement, ir.Operator) or not statement.shape:
            return False
        shapes = (inner.shape for inner in operators_in(statement.body))
        return any(self._is_long(x) and not is_uniform(x, self._outer.body) for x in shapes)

    def _flat(self, block: Block) -> Iterator[ir.Statement]:
        for statement in self.statements(block):
            if isinstance(statement, ir.If):
                for side in statement.blocks:
                    yield from self._flat(side)
            elif self._is_flat(statement):
                yield statement

    def _is_long(self, shape: Nodes) -> bool:
        return prod(size.high for size in shape) > self._profile.tuning.short_row

    def _is_flat(self, statement: ir.Statement) -> bool:
        is_long = isinstance(statement, ir.Scatter | ir.Split) and self._is_long(statement.shape)
        is_nest = self._held(statement) or self.has_inner_rows(statement)
        return is_long or any(map(is_wide, statement.results)) or bool(is_nest)

    def _held(self, statement: ir.Statement) -> Nodes:
        """The shape of a row's long operator, inside a loop or a sweep of a shared shape. All the
        rows may have the same, if each goes round its loop as often as it likes."""
        body = self._outer.body
        is_shared = isinstance(statement, ir.Sweep) and is_uniform(statement.shape, body)
        if not (is_shared or isinstance(statement, ir.Loop)):
            return ()
        shapes = (s.shape for s in nested([statement]) if isinstance(s, ir.Operator))
        known = (x for x in shapes if is_uniform(x, statement.blocks[0]) and self._is_long(x))
        is_free = isinstance(statement, ir.Loop) and not self._has_shared_count(statement)
        is_free = is_free and not self._profile.is_cpu
        return next((shape for shape in known if is_free or not is_uniform(shape, body)), ())

    def _shape_of(self, statement: ir.Statement) -> Nodes:
        """The sizes that it goes over, as far as they are known before it."""
        values = statement.initial if isinstance(statement, ir.Loop) else statement.results
        shape = next((x.shape for x in values if is_wide(x)), ())
        if isinstance(statement, ir.Sweep):
            shape = max(statement.shape, shape, key=len)
        elif isinstance(statement, ir.Operator) and self._is_long(statement.shape):
            shape = statement.shape
        if self._is_long(shape) and not is_uniform(shape, self._outer.body):
            return shape
        held = self._held(statement)
        return held if held and isinstance(statement, ir.Loop) else shape + held

    def _is_shared(self, fold: ir.Fold) -> bool:
        """Whether all the rows have the same operator."""
        used = [*fold.operator.results, *operands(fold.operator.statements)]
        depths = range(self._outer.body.depth, fold.operator.depth)
        return all(node.block.depth not in depths for node in reachable(used))

    def is_lifted(self, statement: ir.Statement) -> bool:
        if self._is_flat(statement):
            return True
        if isinstance(statement, ir.If):
            return any(self.is_lifted(s) for x in statement.blocks for s in self.statements(x))
        if not isinstance(statement, ir.Sweep) or not statement.fold or statement.stored:
            return False
        is_irregular = self._is_versioned or not is_uniform(statement.shape, self._outer.body)
        is_long = len(statement.shape) == 1 and self._is_long(statement.shape)
        return is_irregular and is_long and self._is_shared(statement.fold)

    @cached_property
    def has_own_rounds(self) -> bool:
        """Whether the rows of a GPU decide for themselves how often a loop goes round."""
        loops = [s for s in self._flat(self._outer.body) if isinstance(s, ir.Loop)]
        return not self._profile.is_cpu and not all(map(self._has_shared_count, loops))

    @property
    def short_row(self) -> int:
        """Such rounds wait for the host, which only longer rows repay."""
        tuning = self._profile.tuning
        return tuning.short_looping_row if self.has_own_rounds else tuning.short_row

    def _has_shared_count(self, loop: ir.Loop) -> bool:
        return loop.count is not None and is_uniform([loop.count], self._outer.body)

    @cached_property
    def method(self) -> Literal["flatten", "peel"] | None:
        """A CPU has few threads, so all but a few rows are better off with one each."""
        if not self._pays():
            return None
        can_peel = bool(self.sizes) and not self._is_sequential(self._outer.body)
        if not (can_peel and self._profile.is_cpu) and self._can_lift(self._outer.body, set()):
            return "flatten"
        return "peel" if can_peel else None

    def _pays(self) -> bool:
        outer, statements = self._outer, self.statements(self._outer.body)
        if (outer.fold and len(outer.shape) > 1) or is_ordered(outer):
            return False
        lifted = list(filter(self.is_lifted, statements))
        if self._is_versioned:
            sizes = [x for s in nested(lifted) for result in s.results for x in result.shape]
            sizes += [x for s in lifted if isinstance(s, ir.Operator) for x in s.shape]
            # With rows of one length a CPU has threads enough, whatever a filter makes of them.
            varying = self.sizes if self._profile.is_cpu else [*self.sizes, *sizes]
            is_regular = is_uniform(varying, outer.body) and not self.has_own_rounds
            is_short = prod(x.high for x in self.sizes + self.shared_sizes) <= self.short_row
            if (is_regular or is_short) and not any(map(self.has_inner_rows, nested(lifted))):
                return False
        return bool(lifted)

    def _walks(self, loop: ir.Loop) -> bool:
        return any(
            self._walks(s)
            if isinstance(s, ir.Loop)
            else isinstance(s, ir.Operator) and self._is_long(s.shape)
            for s in loop.head.statements + loop.body.statements
        )

    def _is_sequential(self, block: Block) -> bool:
        """Whether a row may spend its time in a loop that no further threads could speed up."""
        loops = [s for s in outermost(block) if isinstance(s, ir.Loop)]
        return any(
            not (self._walks(x) or (x.count and x.count.high <= self.short_row)) for x in loops
        )

    def _can_lift(self, block: Block, flat: set[Node]) -> bool:
        """`flat` gathers the arrays that a thread can only read."""
        for statement in self.statements(block):
            if not self.is_lifted(statement):
                can = _only_reads([statement], flat)
            elif isinstance(statement, ir.If):
                can = all(self._can_lift(side, flat) for side in statement.blocks)
            elif isinstance(statement, ir.Loop):
                can = self._can_lift_loop(statement, flat)
            else:
                can = isinstance(statement, ir.Operator) and self._can_join(statement, flat)
            if not can:
                return False
            flat.update(filter(is_wide, statement.results))
        return True

    def _can_lift_loop(self, loop: ir.Loop, flat: set[Node]) -> bool:
        if loop.count and loop.count.type is not I32:
            return False
        if any(size.block is loop.head for array in loop.state for size in array.shape[1:]):
            return False
        if split := sorting_pass(loop):
            return _only_reads(split.body.statements, flat)
        flat.update(filter(is_wide, loop.state))
        # Any round may copy the state, so it must walk as much anyway.
        is_linear = self._walks(loop) or (self._has_shared_count(loop) and not loop.reshapes)
        return is_linear and all(self._can_lift(block, flat) for block in loop.blocks)

    def _can_join(self, operator: ir.Operator, flat: set[Node]) -> bool:
        inside = [s for block in operator.blocks for s in block.statements]
        yielded = [x for block in operator.blocks for x in block.results]
        if not (flat.isdisjoint(yielded) and _only_reads(inside, flat)):
            return False
        if isinstance(operator, ir.Split):
            return operator.count is not None
        if fold := operator.fold:
            body, shape = self._outer.body, operator.shape
            is_segmented = isinstance(operator, ir.Sweep) and ragged(shape, body) == shape
            if not (self._is_shared(fold) and (is_segmented or is_uniform(fold.neutral, body))):
                return False
        if isinstance(operator, ir.Sweep):
            rows = [size for x in operator.stored for size in x.shape[len(operator.shape) :]]
            return is_uniform(rows, self._outer.body)
        shapes = {array.shape for array in operator.arrays}
        is_atomic = not operator.fold or self._profile.is_cpu or suits_atomics(operator.fold)
        inner = [x for write in operator.writes(operator.body.results) for x in write.indices[1:]]
        can_sort = len(operator.shape) == 1 and all(x.value is not None for x in inner)
        return (is_atomic or can_sort) and len(shapes) == 1


def _only_reads(statements: list[ir.Statement], arrays: set[Node]) -> bool:
    return all(
        arrays.isdisjoint([*statement.args, *(x for b in statement.blocks for x in b.results)])
        for statement in nested(statements)
        if not isinstance(statement, ir.Read)
    )
