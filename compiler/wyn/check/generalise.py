"""Let-polymorphism: a local function is generic in whatever its surroundings leave open.

Overloads that still wait on a generic type become part of the scheme, and each use poses them again
at its own types. So `let scale(v, k) = v * k` serves both vectors and scalars.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final

from wyn.check.schemes import Instance, Scheme
from wyn.check.solver import Overload, Solver, Want
from wyn.check.unify import every_part
from wyn.prims.scalars import F32
from wyn.resolve import types
from wyn.resolve.types import Function, Size, SizeVariable, Type, Variable, head, size_head
from wyn.support.records import dataclass

_MOST_OVERLOADS: Final = 2_000
"""They double with each function that uses the last twice. Past this, a function has one type."""

Unknowns = dict[Variable | SizeVariable, None]
"""An ordered set."""


@dataclass(frozen=True, slots=True)
class LocalScheme:
    type: Type
    generic: Unknowns
    overloads: list[Overload]

    def choices(self) -> Type:
        """One type that mentions all that a use chooses."""
        return types.tuple_of(
            [each if isinstance(each, Variable) else _sized(each) for each in self.generic]
        )

    def instantiate(self, solver: Solver) -> tuple[Type, Instance]:
        instance = Instance(Scheme(self.type), only=self.generic)
        for overload in self.overloads:
            assert overload.again
            found = overload.again(*map(instance.type, overload.operands))
            solver.expect(overload.span, found, Want(instance.type(overload.result)))
        return instance.type(self.type), instance


def _sized(size: SizeVariable) -> Type:
    return types.Vector(F32, size) if size.least_width else types.Array(types.UNIT, size)


def unknowns(among: Iterable[Type]) -> Unknowns:
    found: Unknowns = {}
    for part in (part for type in among for part in every_part(type)):
        for each in (part, *map(size_head, types.sizes(part))):
            if isinstance(each, Variable | SizeVariable):
                found[each] = None
    return found


def generalise(
    type: Type, waiting: list[Overload], outer: Iterable[Type], outer_sizes: Iterable[Size]
) -> LocalScheme | None:
    """`waiting` are the function's own overloads, and `outer` the types that it shares."""
    function = head(type)
    if not isinstance(function, Function) or len(waiting) > _MOST_OVERLOADS:
        return None
    involved = {each: unknowns([*each.operands, each.result]) for each in waiting}
    fixed = {*unknowns(outer), *map(size_head, outer_sizes)}
    fixed.update(*[involved[each] for each in waiting if not each.again])
    in_overloads = {unknown for each in involved.values() for unknown in each}
    free_in_result = [each for each in unknowns([function.result]) if each not in in_overloads]
    generic: Unknowns = {}
    users: dict[Variable | SizeVariable, list[Overload]] = {}
    for overload, its in involved.items():
        for unknown in its:
            users.setdefault(unknown, []).append(overload)
    reached, taken = [*unknowns(function.params), *free_in_result], set()
    for unknown in reached:
        if unknown not in fixed and unknown not in generic:
            generic[unknown] = None
            for overload in users.get(unknown, ()):
                taken.add(overload)
                reached += involved[overload]
    if not generic:
        return None
    for overload in taken:
        overload.is_resolved = True
    return LocalScheme(function, generic, [each for each in waiting if each in taken])
