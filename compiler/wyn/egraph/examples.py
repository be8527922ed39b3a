"""The values of an integer node in two runs: with every unknown at its least, and at its greatest.

Most of the claims that `ranges` is asked to prove are false. An example shows that at once, where
the search for a proof would use up its budget. A bad example can only cost a proof.
"""

from __future__ import annotations

from collections.abc import Sequence

from wyn.egraph.ir import Examples, Node, Split
from wyn.egraph.linear import Linear


def is_refuted(goal: Linear, facts: Sequence[Linear]) -> bool:
    """Whether the goal is negative in a run in which no fact is."""
    return any(_is_negative(goal, run) and _is_possible(facts, run) for run in (0, 1))


def runs(x: Node, y: Node, facts: Sequence[Linear]) -> list[tuple[int, int]]:
    """The values of two nodes in each run in which they exist and no fact is negative."""
    xs, ys = x.examples or _examples(x), y.examples or _examples(y)
    return [
        (first, second)
        for run, (first, second) in enumerate(zip(xs, ys, strict=True))
        if first is not None and second is not None and _is_possible(facts, run)
    ]


def _is_possible(facts: Sequence[Linear], run: int) -> bool:
    return not facts or all(_is_negative(fact, run) is False for fact in facts)


def _is_negative(form: Linear, run: int) -> bool | None:
    total = form.constant
    for atom, factor in form.terms.items():
        value = (atom.examples or _examples(atom))[run]
        if value is None:
            return None
        total += factor * value
    return total < 0


def _examples(root: Node) -> Examples:
    stack = [root]
    while stack:
        node = stack[-1]
        least, greatest = [], []
        for each in _inputs(node):
            if not each.examples:
                stack.append(each)
                break
            least.append(each.examples[0])
            greatest.append(each.examples[1])
        else:
            node.examples = _value(node, least, node.low), _value(node, greatest, node.high)
            stack.pop()
    assert root.examples
    return root.examples


def _inputs(node: Node) -> tuple[Node, ...]:
    """What is made of floats counts as an unknown."""
    if node.prim:
        return () if node.prim.type.is_float else node.args
    if node.extent:
        return (node.extent,)
    return node.source.shape if isinstance(node.source, Split) else ()


def _value(node: Node, inputs: list[int | None], extreme: int) -> int | None:
    if not inputs:
        return extreme
    if None in inputs:
        return None
    assert inputs[0] is not None
    if node.prim:
        value = int(node.prim.evaluate(*inputs))
    else:
        value = min(extreme, inputs[0] - bool(node.extent))
    return value if node.low <= value <= node.high else None
