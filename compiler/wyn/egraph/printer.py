"""The graph as text. A pure node is shown just before the first statement that needs it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from wyn.egraph import ir
from wyn.egraph.ir import Block, Node
from wyn.egraph.liveness import Liveness
from wyn.egraph.walk import functions_called, nested
from wyn.prims.machine import describe


def bodies(entries: Iterable[ir.Entry]) -> list[tuple[str, Block]]:
    """Of the entries and all that they call, each with a heading."""
    found = [(f"{e.interface.stage} {e.interface.name}", e.body) for e in entries]
    called = functions_called(statement for _, body in found for statement in body.statements)
    return [(f"function {function.name}", function.body) for function in called] + found


def dump(entries: Iterable[ir.Entry], note: Callable[[Node], str] = lambda _: "") -> str:
    return "\n".join(show(heading, body, note) for heading, body in bodies(entries))


def show(heading: str, body: Block, note: Callable[[Node], str] = lambda _: "") -> str:
    printer = _Printer(Liveness(body, whole_sweeps=True), note)
    printer.block(heading, body, 0)
    return "\n".join(printer.lines) + "\n"


def kind(statement: ir.Statement) -> str:
    if isinstance(statement, ir.Operator):
        return statement.kind
    return type(statement).__name__.lower()


def census(entries: Iterable[ir.Entry]) -> Counter[str]:
    """How many live statements there are of each kind, and pure nodes of each primitive."""
    counts: Counter[str] = Counter()
    for heading, body in bodies(entries):
        live = Liveness(body)
        counts["function"] += heading.startswith("function")
        counts.update(kind(s) for s in nested(body.statements) if s in live.statements)
        counts.update(node.prim.name for node in live.nodes if node.prim)
    return counts


class _Printer:
    def __init__(self, live: Liveness, note: Callable[[Node], str]) -> None:
        self._live, self._note = live, note
        self.lines: list[str] = []
        self._names: dict[Node, str] = {}
        self._shown: set[Node] = set()

    def block(self, heading: str, block: Block, depth: int) -> None:
        outer = set(self._shown) if block.depth > 1 else set()
        params = f"({self._declare(block.params)})" if block.params else ""
        self._say(depth, f"{heading}{params}:")
        for statement in block.statements:
            if statement in self._live.statements:
                self._statement(statement, depth + 1)
        if results := [result for result in block.results if result in self._live.nodes]:
            self._say(depth + 1, f"yield {self._use(results, depth + 1)}")
        self._shown = outer

    def _statement(self, statement: ir.Statement, depth: int) -> None:
        what, labels = kind(statement), ["body", "operator", "post"]
        match statement:
            case ir.Call(function):
                what += f" {function.name}"
            case ir.Check(_, failure):
                what += f" {failure.name.lower()}"
            case ir.Operate(operation):
                what = describe(operation)
            case ir.If():
                labels = ["then", "else"]
            case ir.Loop():
                labels = ["head", "body"]
        sizes = [size for result in statement.results for size in result.shape if size.prim]
        self._use(sizes, depth)
        args = self._use(statement.args, depth)
        results = f"{self._declare(statement.results)} = " if statement.results else ""
        where = f"  -- line {statement.span.position[0]}" if statement.span else ""
        self._say(depth, f"{results}{what} {args}".rstrip() + where)
        for label, block in zip(labels, statement.blocks, strict=False):
            self.block(label, block, depth + 1)

    def _use(self, nodes: Iterable[Node], depth: int) -> str:
        roots = list(nodes)
        stack = roots[::-1]
        while stack:
            node = stack[-1]
            missing = [arg for arg in node.args if arg.prim and arg not in self._shown]
            if missing:
                stack += reversed(missing)
            elif stack.pop().prim and node not in self._shown:
                self._shown.add(node)
                operands = ", ".join(map(self._name, node.args))
                self._say(depth, f"{self._name(node)} = {node.prim} {operands}")
        return ", ".join(map(self._name, roots))

    def _declare(self, nodes: Iterable[Node]) -> str:
        return ", ".join(
            f"{self._name(node)}: {''.join(f'[{self._name(size)}]' for size in node.shape)}"
            f"{node.type}{self._note(node)}"
            for node in nodes
        )

    def _name(self, node: Node) -> str:
        if node.value is not None:
            return str(node.value).lower()
        if node not in self._names:
            prefix = node.name or ("table" if node.table else "")
            self._names[node] = f"%{prefix}{'.' if prefix else ''}{len(self._names)}"
        return self._names[node]

    def _say(self, depth: int, text: str) -> None:
        self.lines.append("  " * depth + text)
