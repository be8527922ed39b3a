"""The core language as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Final

from wyn.core import ir
from wyn.prims.scalars import BOOL, I32, Scalar

_MAX_INDENT: Final = 40
"""Deeper code stays at this level, so that the text's size is linear in the program's."""


def show_type(type: ir.Type) -> str:
    match type:
        case Scalar():
            return type.name
        case ir.TupleType(items):
            return f"({', '.join([show_type(item) for item in items])})"
        case ir.ArrayType(element, size):
            return f"[{'' if size is None else size}]{show_type(element)}"
        case ir.FunctionType(params, result):
            return f"fn{show_type(ir.TupleType(params))} {show_type(result)}"
        case ir.HandleType(kind):
            return kind


def dump(program: ir.Program) -> str:
    """The entries, and then the functions that they reach."""
    printer = _Printer()
    entries = {entry.function: entry.interface.stage for entry in program.entries}
    for function in entries:
        printer.name(function)
    for function in printer.functions:  # Printing one adds those that it calls.
        printer.function(entries.get(function, "def"), function)
    return "".join(printer.pieces).lstrip("\n") + "\n"


class _Printer:
    def __init__(self) -> None:
        self.pieces: Final[list[str]] = []
        self.functions: Final[list[ir.Function]] = []
        self._names: dict[ir.Function | ir.Var, str] = {}
        self._function_counts: Counter[str] = Counter()
        self._variable_counts: Counter[str] = Counter()
        self._depth = 0

    def name(self, thing: ir.Function | ir.Var) -> str:
        if thing not in self._names:
            counts = self._variable_counts
            if isinstance(thing, ir.Function):
                self.functions.append(thing)
                counts = self._function_counts
            counts[thing.name] += 1
            is_first = thing.name and counts[thing.name] == 1
            self._names[thing] = thing.name if is_first else f"{thing.name}%{counts[thing.name]}"
        return self._names[thing]

    def function(self, keyword: str, function: ir.Function) -> None:
        self._variable_counts.clear()
        params, result = self._binders(function.params), show_type(function.body.type)
        self._write(f"\n\n{keyword} {self.name(function)}({params}) {result} =")
        self._block(function.body)

    def _binders(self, variables: Iterable[ir.Var]) -> str:
        return ", ".join([f"{self.name(var)}: {show_type(var.type)}" for var in variables])

    def _write(self, *parts: str | ir.Expr) -> None:
        for part in parts:
            if isinstance(part, str):
                self.pieces.append(part)
            else:
                self._expr(part)

    def _line(self, *parts: str | ir.Expr) -> None:
        self._write("\n" + "  " * min(self._depth, _MAX_INDENT), *parts)

    def _block(self, expr: ir.Expr) -> None:
        self._depth += 1
        while isinstance(expr, ir.Let):
            for var, value in expr.bindings:
                self._line(f"let {self._binders([var])} = ", value)
            expr = expr.body
        self._line(expr)
        self._depth -= 1

    def _list(self, opening: str, items: Iterable[ir.Expr], closing: str = ")") -> None:
        self._write(opening)
        for index, item in enumerate(items):
            self._write(", " if index else "", item)
        self._write(closing)

    def _expr(self, expr: ir.Expr) -> None:
        match expr:
            case ir.Var():
                self._write(self.name(expr))
            case ir.Const():
                suffix = "" if expr.type in (BOOL, I32) else show_type(expr.type)
                self._write(f"{expr.value}{suffix}".lower())
            case ir.Primitive():
                self._list(f"{expr.prim}(", expr.args)
            case ir.Project():
                self._write(expr.tuple, f".{expr.index}")
            case ir.Tuple():
                self._list("(", expr.items, ",)" if len(expr.items) == 1 else ")")
            case ir.Apply():
                self._write(expr.callee)
                self._list("(", expr.args)
            case ir.Global():
                self._write(self.name(expr.function))
            case ir.Intrinsic():
                self._list(f"@{(expr.failure or expr.op).name.lower()}(", expr.args)
            case ir.ExternCall():
                self._list(f'extern "{expr.symbol}"(', expr.args)
            case ir.Zero():
                self._write(f"@zero({show_type(expr.type)})")
            case ir.ArrayLiteral():
                self._list("[", expr.items, "]")
            case ir.Size():
                self._write(f"@size{_path(expr.path)}(", expr.value, ")")
            case ir.Resize():
                self._list(f"@resize{_path(expr.path)}(", (expr.value, expr.size))
            case _:
                self._compound(expr)

    def _compound(self, expr: ir.Expr) -> None:
        match expr:
            case ir.Lambda():
                self._write(f"|{self._binders(expr.params)}|")
                self._block(expr.body)
            case ir.If():
                self._write("if ")
                for index, (condition, branch) in enumerate(expr.arms):
                    if index:
                        self._line("else if ")
                    self._write(condition, " then")
                    self._block(branch)
                self._line("else")
                self._block(expr.otherwise)
            case ir.For() | ir.While():
                self._write(f"loop {self._binders([expr.state])} = ", expr.initial)
                if isinstance(expr, ir.For):
                    self._write(f" for {self.name(expr.counter)} < ", expr.count, " do")
                else:
                    self._write(" while ", expr.condition, " do")
                self._block(expr.body)
            case _:
                assert isinstance(expr, ir.Let)
                self._write("{")
                self._block(expr)
                self._line("}")


def _path(path: ir.Path) -> str:
    return "".join(["[]" if step == ir.ELEMENT else f".{step}" for step in path])
