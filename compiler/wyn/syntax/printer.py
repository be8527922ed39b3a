"""The syntax tree as S-expressions, which show how the parser grouped and desugared a program."""

from __future__ import annotations

from dataclasses import fields, is_dataclass
from typing import NamedTuple

from wyn.syntax import ast

_WIDTH = 100
_DEEPEST_INDENT = 60
_HIDDEN = ("span", "doc")


class _Group(NamedTuple):
    opener: str
    parts: list[_Group | str]
    closer: str
    line: str | None
    """The whole group on one line, if that is short."""


def dump(file: ast.File) -> str:
    return "".join(f"{show(declaration)}\n" for declaration in file.declarations)


def show(node: object) -> str:
    """Any node: `(Kind part ...)`, with `[...]` for a sequence and `_` for an absent part."""
    lines: list[str] = []
    pending: list[tuple[_Group | str, int, str]] = [(_measure(node), 0, "")]
    while pending:
        part, indent, closers = pending.pop()
        margin = " " * min(indent, _DEEPEST_INDENT)
        line = part if isinstance(part, str) else part.line
        if isinstance(part, str) or (line and (len(margin + line) <= _WIDTH or not part.parts)):
            lines.append(f"{margin}{line}{closers}")
            continue
        *others, last = part.parts
        head = part.opener
        if others and isinstance(others[0], str) and head != "[":
            head += f" {others.pop(0)}"
        lines.append(margin + head)
        pending.append((last, indent + 2, part.closer + closers))
        pending += [(other, indent + 2, "") for other in reversed(others)]
    return "\n".join(lines)


def _measure(root: object) -> _Group | str:
    """Turns nodes into groups, children first. A sum of many terms is too deep for recursion."""
    done: list[_Group | str] = []
    pending: list[tuple[object, int | None]] = [(root, None)]
    while pending:
        node, count = pending.pop()
        if count is not None:
            first = len(done) - count
            done[first:] = [_group(node, done[first:])]
        elif (text := _leaf(node)) is not None:
            done.append(text)
        else:
            children = _children(node)
            pending.append((node, len(children)))
            pending += [(child, None) for child in reversed(children)]
    return done[0]


def _children(node: object) -> tuple[object, ...]:
    if isinstance(node, tuple):
        return node
    assert is_dataclass(node)
    return tuple(getattr(node, field.name) for field in fields(node) if field.name not in _HIDDEN)


def _group(node: object, parts: list[_Group | str]) -> _Group:
    if isinstance(node, tuple):
        opener, gap, closer = "[", "", "]"
    elif isinstance(node, ast.Binary | ast.Unary):
        opener, gap, closer = f"({parts.pop(0)}", " ", ")"
    else:
        opener, gap, closer = f"({type(node).__name__}", " " if parts else "", ")"
    texts = [part if isinstance(part, str) else part.line for part in parts]
    line = f"{opener}{gap}{' '.join(filter(None, texts))}{closer}"
    return _Group(opener, parts, closer, line if all(texts) and len(line) <= _WIDTH else None)


def _leaf(node: object) -> str | None:
    match node:
        case None | "":
            return "_"
        case bool(value) | ast.BoolLiteral(value):
            return str(value).lower()
        case str() | int():
            return str(node)
        case ast.Name(text) | ast.Variable(ast.Name(text)) | ast.NamePattern(ast.Name(text)):
            return text
        case ast.Path(names) | ast.NamedType(ast.Path(names), ()):
            return ".".join(name.text for name in names)
        case ast.IntLiteral() | ast.FloatLiteral():
            return f"{node.value}{node.suffix or ''}"
        case ast.Text(text):
            return f'"{text}"'
        case ast.Generic(name, is_size):
            return f"[{name.text}]" if is_size else name.text
    return None
