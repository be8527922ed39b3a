"""The bytes that an entry moves, if each operator goes once over each array that it uses."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache
from typing import Final, TypeAlias

from wyn.egraph import ir
from wyn.egraph.fusion.chunks import CHUNK
from wyn.egraph.walk import arrays_used, plan_called
from wyn.schedule.residency import Residence

_Polynomial: TypeAlias = Counter[tuple[str, ...]]
"""The coefficient of each product of names."""

_MOST_TERMS: Final = 4


def traffic(residence: Residence) -> str:
    """Its terms of the highest degree. Of a branch, the side that has the higher counts."""
    terms = sorted(_of_block(residence.entry.body).items(), key=lambda x: (-len(x[0]), -x[1]))
    shown = [" * ".join([f"{n:,}", *names]) for names, n in terms[:_MOST_TERMS]]
    return " + ".join(shown + ["..."] * (len(terms) > _MOST_TERMS)) or "0"


@lru_cache(256)  # A tree of sub-plans would take exponential time.
def _of_block(block: ir.Block) -> _Polynomial:
    total: _Polynomial = Counter()
    for statement in block.statements:
        if isinstance(statement, ir.If):
            total.update(sorted(map(_of_block, statement.blocks), key=_degree)[-1])
        elif isinstance(statement, ir.Loop):
            rounds: _Polynomial = Counter([("rounds",)])
            if statement.count:  # The sizes in a chunk count as those of the whole.
                is_cut = statement.body.params[0].name == CHUNK
                rounds = Counter([()]) if is_cut else _of_size(statement.count, "rounds")
            total += _times(rounds, _of_block(statement.head) + _of_block(statement.body))
        elif function := plan_called(statement):
            total += _of_block(function.body)
        elif isinstance(statement, ir.Operator):
            is_update = isinstance(statement, ir.Scatter)
            for array in {*arrays_used(statement), *statement.results}:
                if array.shape and array.block.depth <= block.depth:
                    size: _Polynomial = Counter({(): array.type.bytes})
                    for axis in statement.shape if is_update else array.shape:
                        size = _times(size, _of_size(axis, "length"))
                    total += size
    return total


def _degree(polynomial: _Polynomial) -> tuple[int, int]:
    return max([(len(names), n) for names, n in polynomial.items()], default=(0, 0))


def _times(left: _Polynomial, right: _Polynomial) -> _Polynomial:
    product: _Polynomial = Counter()
    for x, a in left.items():
        for y, b in right.items():
            product[tuple(sorted(x + y))] += a * b
    return product


def _of_size(size: ir.Node, unknown: str) -> _Polynomial:
    """Roughly: a difference, a least or a greatest counts as its first operand."""
    if size.integer is not None:
        return Counter({(): max(size.integer, 0)})
    if isinstance(size.source, ir.Split):
        return _of_size(size.source.shape[0], unknown)
    name = size.prim.name if size.prim else None
    if name in ("add", "mul"):
        left, right = (_of_size(arg, unknown) for arg in size.args)
        return left + right if name == "add" else _times(left, right)
    if name in ("sub", "min", "max", "select"):
        return _of_size(size.args[0], unknown)
    return Counter([(size.name or unknown,)])
