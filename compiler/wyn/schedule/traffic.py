"""The bytes that an entry moves, if each operator goes once over the elements that it uses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache, reduce
from typing import Final, TypeAlias

from wyn.egraph import ir
from wyn.egraph.fusion.chunks import CHUNK
from wyn.egraph.linear import linear
from wyn.egraph.walk import SMALL_ARRAY, nested, plan_called
from wyn.prims.scalars import Scalar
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
            for scalar, shape in _touched(statement):
                size: _Polynomial = Counter({(): scalar.bytes})
                total += reduce(_times, [_of_size(axis, "length") for axis in shape], size)
    return total


def _touched(operator: ir.Operator) -> Iterator[tuple[Scalar, ir.Nodes]]:
    """The part of each array that it writes, and of each that it reads."""
    if isinstance(operator, ir.Scatter):
        yield from [(operator.arrays[n].type, operator.shape) for n in operator.targets]
    else:
        yield from [(array.type, array.shape) for array in operator.results if array.shape]
    inside = [s for block in operator.blocks for s in block.statements]
    parts: dict[ir.Node, list[ir.Nodes]] = {}
    for statement in nested(inside):
        for array in statement.args:
            if array.shape and array.block.depth < operator.body.depth:
                part = _part(statement, operator) if isinstance(statement, ir.Read) else array.shape
                parts.setdefault(array, []).append(part)
    yield from [(array.type, max(shapes, key=len)) for array, shapes in parts.items()]


def _part(read: ir.Read, operator: ir.Operator) -> ir.Nodes:
    """An index that never changes touches one place, and a counter as many as it counts."""
    sizes, depth = list[ir.Node](), operator.body.depth
    for index, whole in zip(read.indices, read.array.shape, strict=True):
        match [atom.extent for atom in linear(index).terms if atom.block.depth >= depth]:
            case []:
                pass
            case [ir.Node() as count] if count.block.depth < depth:
                sizes.append(count)
            case _ if isinstance(operator, ir.Scatter):
                return operator.shape
            case _:
                sizes.append(whole)
    return tuple(sizes)


def _degree(polynomial: _Polynomial) -> tuple[int, int]:
    return max([(len(names), n) for names, n in polynomial.items()], default=(0, 0))


def _times(left: _Polynomial, right: _Polynomial) -> _Polynomial:
    product: _Polynomial = Counter()
    for x, a in left.items():
        for y, b in right.items():
            product[tuple(sorted(x + y))] += a * b
    return product


def _of_size(size: ir.Node, unknown: str) -> _Polynomial:
    """Roughly: a difference, a least or a greatest counts as its first operand, or a small cap."""
    if size.integer is not None:
        return Counter({(): max(size.integer, 0)})
    if isinstance(size.source, ir.Split):
        return _of_size(size.source.shape[0], unknown)
    name = size.prim.name if size.prim else None
    if name in ("add", "mul"):
        left, right = (_of_size(arg, unknown) for arg in size.args)
        return left + right if name == "add" else _times(left, right)
    if name == "min" and size.args[1].integer is not None and size.high <= SMALL_ARRAY:
        return _of_size(size.args[1], unknown)
    if name in ("sub", "min", "max", "select"):
        return _of_size(size.args[0], unknown)
    return Counter([(size.name or unknown,)])
