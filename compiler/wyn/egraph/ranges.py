"""Decides comparisons of integers from symbolic ranges, such as `0 <= i < n`.

Each fact is a linear form that is known not to be negative. A goal is proved by subtracting facts
until the numeric bounds of what is left suffice. The search is incomplete and has a fixed budget.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, starmap
from operator import attrgetter, eq, le, lt
from typing import Final

from wyn.egraph.examples import is_refuted, runs
from wyn.egraph.ir import Block, Node, Split
from wyn.egraph.linear import Forms, Linear

_AGE = attrgetter("id")
_TESTS = {"lt": lt, "le": le, "eq": eq}
_STEPS = 32
"""A proof seldom takes half as many, and a search that fails takes them all."""
_DEPTH = 4
_FACTS = 24
"""Only the innermost assumptions are used."""


class Knowledge:
    """What the conditions around a block say of integers, and what has been worked out from it."""

    def __init__(self, facts: tuple[Linear, ...] = (), gaps: tuple[Linear, ...] = ()) -> None:
        self.facts: Final = facts
        """The innermost first."""
        self.gaps: Final = gaps
        """Forms that are not zero."""
        self.wrapping: Final[dict[Node, bool]] = {}
        """Whether each node may wrap."""
        self.forms: Final = Forms()
        """Those that do not wrap."""
        self.comparisons: Final[dict[tuple[str, Node, Node], bool | None]] = {}


class Assumptions:
    """Learns from each block's conditions once, when they are first needed."""

    def __init__(self) -> None:
        self._known: Final[dict[Block, Knowledge]] = {}
        self._nothing: Final = Knowledge()

    def everywhere(self) -> Ranges:
        return Ranges(self._nothing)

    def ranges(self, block: Block) -> Ranges:
        known, unread = self._nothing, []
        for scope in block.outwards():
            if scope in self._known:
                known = self._known[scope]
                break
            unread.append(scope)
        for scope in reversed(unread):
            if scope.assumed:
                known = Ranges(known).learn(scope.assumed, known.gaps)
            self._known[scope] = known
        return Ranges(known)


class Ranges:
    """Answers one question."""

    def __init__(self, known: Knowledge | None = None) -> None:
        self._known, self._steps = known or Knowledge(), _STEPS

    def compare(self, name: str, x: Node, y: Node) -> bool | None:
        """The truth of `lt`, `le` or `eq`, if it can be shown."""
        answers = self._known.comparisons
        if (name, x, y) not in answers:
            answers[name, x, y] = self._compare(name, x, y)
        return answers[name, x, y]

    def _compare(self, name: str, x: Node, y: Node) -> bool | None:
        if len({_TESTS[name](*run) for run in runs(x, y, self._known.facts)}) > 1:
            return None
        gap = self._difference(y, x)
        if name == "eq":
            if not gap.terms:
                return gap.constant == 0
            apart = self._holds(gap.shifted(-1)) or self._holds(gap.scaled(-1).shifted(-1))
            return False if apart else None
        gap = gap.shifted(-(name == "lt"))
        if self._holds(gap):
            return True
        return False if self._holds(gap.scaled(-1).shifted(-1)) else None

    def at_most(self, x: Node, y: Node) -> bool:
        is_likely = all(starmap(le, runs(x, y, self._known.facts)))
        return is_likely and self._holds(self._difference(y, x))

    def learn(self, assumed: Mapping[Node, bool], gaps: Sequence[Linear]) -> Knowledge:
        """What it knows, together with these conditions and the gaps that are still open."""
        new: list[Linear] = []
        unsettled = []
        for condition, truth in islice(assumed.items(), _FACTS):
            if condition.prim and condition.prim.type.is_integer:
                self._steps = _STEPS
                gap = self._difference(*condition.args[::-1]).shifted(
                    -(condition.prim.name == "lt")
                )
                if condition.prim.name != "eq":
                    new.append(gap if truth else gap.scaled(-1).shifted(-1))
                elif truth:
                    new += [gap, gap.scaled(-1)]
                else:
                    unsettled.append(gap)
        self._add(new)
        # An inequality may turn `x != y` into `x < y`.
        atoms = {atom for fact in new for atom in fact.terms}
        for gap in unsettled + [gap for gap in gaps if not atoms.isdisjoint(gap.terms)]:
            self._steps = _STEPS
            self._add([side.shifted(-1) for side in (gap, gap.scaled(-1)) if self._holds(side)])
        return Knowledge(self._known.facts, (*unsettled, *gaps)[:_FACTS])

    def _add(self, facts: Sequence[Linear]) -> None:
        if facts:
            self._known = Knowledge((*facts, *self._known.facts)[:_FACTS])

    def _difference(self, x: Node, y: Node) -> Linear:
        return self._exact(x).plus(self._exact(y), -1)

    def _exact(self, node: Node) -> Linear:
        form = self._known.forms.of(node, accept=self._never_wraps)
        if self._steps < 0:  # A question with more of its budget left may see further.
            self._known.forms.forget()
        return form

    def _never_wraps(self, node: Node, form: Linear) -> bool:
        wrapping = self._known.wrapping
        if node in wrapping:
            return not wrapping[node]
        low, high = node.type.lowest, node.type.highest
        fits = (form.high <= high or self._holds(form.scaled(-1).shifted(high), 2)) and (
            form.low >= low or self._holds(form.shifted(-low), 2)
        )
        if fits or self._steps >= 0:
            wrapping[node] = not fits
        return fits

    def _holds(self, goal: Linear, depth: int = _DEPTH) -> bool:
        """Whether `goal >= 0`."""
        if goal.low >= 0:
            return True
        self._steps -= 1
        if depth == 0 or self._steps < 0 or is_refuted(goal, self._known.facts):
            return False
        # Newer nodes are defined in terms of older ones, so they are eliminated first.
        for atom in sorted(goal.terms, key=_AGE, reverse=True):
            factor = goal.terms[atom]
            for fact in self._bounds(atom, factor > 0):
                times, rest = divmod(factor, fact.terms[atom])
                if rest == 0 and self._holds(goal.plus(fact, -times), depth - 1):
                    return True
            if (cases := _cases(atom)) and all(
                self._holds(goal.plus(self._difference(case, atom), factor), depth - 1)
                for case in cases
            ):
                return True
        return False

    def _bounds(self, atom: Node, from_below: bool) -> Iterator[Linear]:
        for fact in self._known.facts:
            factor = fact.terms.get(atom)
            if factor and (factor > 0) == from_below:
                yield fact
        if from_below:
            for operand in atom.operands("max"):
                yield Linear({atom: 1}).plus(self._exact(operand), -1)
            return
        if (terms := atom.operands("add")) and terms[1].low >= 0:  # Wrapping only lowers it.
            yield self._exact(terms[0]).plus(self._exact(terms[1])).plus(Linear({atom: 1}), -1)
        for limit, strict in _limits(atom):
            yield self._exact(limit).plus(Linear({atom: 1}, strict), -1)


def _cases(atom: Node) -> tuple[Node, ...]:
    """The nodes of which it equals one."""
    return atom.args[:2] if atom.prim and atom.prim.name in ("min", "max", "select") else ()


def _limits(atom: Node) -> Iterator[tuple[Node, bool]]:
    """Nodes that it does not exceed, and whether it is even less."""
    if atom.extent:
        yield atom.extent, True
        yield from [(cap, True) for cap in atom.extent.operands("min")]
        if (args := atom.extent.operands("max")) and args[1].high <= 0:
            yield args[0], True  # There is an index, so the extent is not the 0.
    if isinstance(atom.source, Split):
        yield atom.source.shape[0], False
    name, args = atom.prim and atom.prim.name, atom.args
    if name == "rem" and args[1].low > 0:
        yield args[1], True
    elif name in ("div", "shr") and min(args[0].low, args[1].low) >= 0:
        yield args[0], False
    elif name in ("min", "and"):
        yield from [(arg, False) for arg in args if name == "min" or arg.low >= 0]
