"""Integers that depend on an element which does not exist, as affine forms in the unknowns."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from wyn.core.interpreter.values import Value
from wyn.prims.scalars import I32
from wyn.prims.table import Prim


@dataclass(frozen=True, slots=True)
class Unknown:
    """A scalar. Equal ones are sure to have equal values."""

    terms: frozenset[tuple[Hashable, int]]
    constant: int = 0


def unknown(key: Hashable = None) -> Unknown:
    return Unknown(frozenset([(object() if key is None else key, 1)]))


def apply(prim: Prim, args: list[Value]) -> Value:
    vague = [arg for arg in args if isinstance(arg, Unknown)]
    if not vague:
        return prim.evaluate(*args)
    if prim.type is I32 and prim.name in ("add", "sub"):
        return _combined(args[0], args[1], 1 if prim.name == "add" else -1)
    if prim.type is I32 and prim.name == "mul" and len(vague) == 1:
        return _combined(0, vague[0], args[args[0] is vague[0]])
    # Hashed now, as a chain of nested keys would be hashed again at each link.
    return unknown(hash((prim.name, *args)))


def _combined(left: Unknown | int, right: Unknown | int, times: int) -> Unknown | int:
    terms: dict[Hashable, int] = {}
    constant = 0
    for value, factor in ((left, 1), (right, times)):
        constant += factor * (value.constant if isinstance(value, Unknown) else value)
        for key, coefficient in value.terms if isinstance(value, Unknown) else ():
            terms[key] = int(I32.fit(terms.get(key, 0) + factor * coefficient))
    left_over = frozenset((key, coefficient) for key, coefficient in terms.items() if coefficient)
    constant = int(I32.fit(constant))
    return Unknown(left_over, constant) if left_over else constant
