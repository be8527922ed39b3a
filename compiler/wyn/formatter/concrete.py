"""The concrete syntax tree: every token and comment, under the rules of the grammar."""

from __future__ import annotations

from typing import Final, NamedTuple, TypeAlias

from wyn.diagnostics.source import Source
from wyn.errors import CompileError
from wyn.support.records import dataclass
from wyn.syntax import parser
from wyn.syntax.lexer import scan
from wyn.syntax.tables import tables

_SPLICED: Final = ("many{", "list{", "commas{", "joined{", "lead", "lets", "names")
"""Repetitions, whose items become children of the rule that uses them."""


class Comment(NamedTuple):
    text: str
    is_trailing: bool
    """Whether it follows code on its line."""
    follows_blank: bool


@dataclass(slots=True, eq=False)
class Token:
    kind: str
    text: str
    comments: tuple[Comment, ...] = ()
    """Those between it and the token before."""
    follows_blank: bool = False


@dataclass(slots=True, eq=False)
class Node:
    """It has at least two children, unless it is the file."""

    kind: str
    """The rule's name in the grammar."""
    form: str | None
    """The alternative's."""
    children: list[Tree]


Tree: TypeAlias = Token | Node


def parse(source: Source) -> Node:
    _, actions, gotos, defaults, rules, _ = tables()
    is_spliced = [rule.origin.startswith(_SPLICED) for rule in rules]
    text, states, values = source.text, [tables().starts["file"]], list[list[Tree]]()
    kind, start, end, position = "", 0, 0, 0
    while True:
        action = defaults[states[-1]]
        if action is None:
            if not kind:
                kind, start, end = scan(text, position, actions[states[-1]])
            action = actions[states[-1]].get(kind)
            if action is None or len(states) > parser.DEEPEST:
                raise CompileError(parser.parse(source).diagnostics)
        if action >= 0:
            states.append(action)
            values.append([_token(kind, text[start:end], text[position:start], not position)])
            kind, position = "", end
            continue
        origin, size, form, _ = rules[~action]
        children = values[-size]
        if size > 1:
            for more in values[1 - size :]:
                children += more
            del states[1 - size :], values[1 - size :]
        if origin == "file":
            return Node(origin, form, children)
        if len(children) > 1 and not is_spliced[~action]:
            values[-1] = [Node(origin, form, children)]
        states[-1] = gotos[states[-2]][origin]


def _token(kind: str, text: str, gap: str, is_first: bool) -> Token:
    if "--" not in gap:
        return Token(kind, text, (), gap.count("\n") > 1)
    comments, blank, lines = [], False, gap.split("\n")
    for number, line in enumerate(lines):
        if line := line.strip(" \t\r\f\v"):
            comments.append(Comment(line, not number and not is_first, blank))
            blank = False
        elif 0 < number < len(lines) - 1:
            blank = True
    return Token(kind, text, tuple(comments), blank)
