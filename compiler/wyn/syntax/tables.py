"""The LALR(1) tables of `grammar.lark`, which Lark builds and `tables.json` keeps.

Building takes half a second, and importing Lark longer than parsing a large shader. After changing
the grammar, run `scripts/write_tables.py`. Until then every process builds its own.
"""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Final, NamedTuple

from wyn.support.digest import digest_of

if TYPE_CHECKING:
    from lark.grammar import Rule as LarkRule

GRAMMAR: Final = Path(__file__).with_name("grammar.lark")
STORED: Final = Path(__file__).with_name("tables.json")


class Rule(NamedTuple):
    origin: str
    size: int
    method: str | None
    children: list[int]
    """Where its children are, from the top of the stack: -1 is the top, 0 an absent child."""


class Tables(NamedTuple):
    """An action is the state to shift to, or `~n` to reduce by rule `n`."""

    starts: dict[str, int]
    actions: list[dict[str, int]]
    gotos: list[dict[str, int]]
    defaults: list[int | None]
    """The action of each state that has only one reduction, and so needs no lookahead."""
    rules: list[Rule]
    first: dict[str, list[str]]
    """The tokens that can begin each nonterminal."""


@cache
def tables() -> Tables:
    stored = json.loads(STORED.read_bytes())
    if stored.pop("grammar") != grammar_digest():
        return build()
    return Tables(**stored | {"rules": [Rule(*rule) for rule in stored["rules"]]})


def grammar_digest() -> str:
    return digest_of(GRAMMAR.read_text("utf-8").encode())


def build() -> Tables:
    """Lark's numbers and orders vary from run to run. These do not."""
    from lark import Lark
    from lark.parsers.grammar_analysis import calculate_sets
    from lark.parsers.lalr_analysis import Shift

    lark = Lark(GRAMMAR.read_text("utf-8"), parser="lalr", start=["file", "expression"])
    table = lark.parse_interactive("", start="file").parser_state.parse_conf.parse_table
    spellings = {terminal.name: terminal.pattern.value for terminal in lark.terminals}
    numbers = {rule: number for number, rule in enumerate(lark.rules)}
    nonterminals = {rule.origin.name for rule in lark.rules}
    met: list[int] = []

    def renumbered(state: int) -> int:
        if state not in met:
            met.append(state)
        return met.index(state)

    starts = {goal: renumbered(state) for goal, state in sorted(table.start_states.items())}
    built = Tables(starts, [], [], [], [_rule(rule) for rule in lark.rules], {})
    for state in met:
        actions, gotos = {}, {}
        for symbol, (action, target) in sorted(table.states[state].items()):
            if symbol in nonterminals:
                gotos[str(symbol)] = renumbered(target)
            else:
                kind = str(spellings.get(symbol, symbol))
                actions[kind] = renumbered(target) if action is Shift else ~numbers[target]
        choices = set(actions.values())
        default = min(choices) if len(choices) == 1 and min(choices) < 0 else None
        built.actions.append(actions if default is None else {})
        built.gotos.append(gotos)
        built.defaults.append(default)
    first, _, _ = calculate_sets(lark.rules)  # type: ignore[no-untyped-call]
    for rule in lark.rules:
        kinds = [str(spellings.get(kind.name, kind.name)) for kind in first[rule.origin]]
        built.first[str(rule.origin.name)] = sorted(kinds)
    return built


def _rule(rule: LarkRule) -> Rule:
    size = len(rule.expansion)
    symbols = enumerate(rule.expansion, -size)
    children = []
    for absent in rule.options.empty_indices or [False] * size:
        if absent:
            children.append(0)
            continue
        position, symbol = next(symbols)
        if not getattr(symbol, "filter_out", False):
            children.append(position)
    return Rule(str(rule.origin.name), size, rule.alias and str(rule.alias), children)
