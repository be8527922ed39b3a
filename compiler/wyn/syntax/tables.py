"""The LALR(1) tables of `grammar.lark`: built by Lark, and cached as plain data.

Building takes most of a second, and importing Lark longer than parsing a large shader, so a
process that finds the cache does neither. The cache is JSON under a checksum, never a pickle.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wyn.cache_directory import cache_directory

if TYPE_CHECKING:
    from lark.grammar import Rule as LarkRule

_GRAMMAR = Path(__file__).with_name("grammar.lark")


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
    directory = cache_directory()
    if directory is None:
        return _build()
    version = _checksum(_GRAMMAR.read_bytes() + Path(__file__).read_bytes())
    path = directory / f"grammar-{version[:16].decode()}"
    found = _load(path)
    if found is None:
        found = _build()
        _store(path, found)
    return found


def _checksum(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


def _load(path: Path) -> Tables | None:
    try:
        checksum, _, payload = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    if checksum != _checksum(payload):
        return None
    loaded = Tables(*json.loads(payload))
    return loaded._replace(rules=[Rule(*rule) for rule in loaded.rules])


def _store(path: Path, built: Tables) -> None:
    """A cache that cannot be written costs only time."""
    payload = json.dumps(built, separators=(",", ":")).encode()
    draft = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(_checksum(payload) + b"\n" + payload)
        draft.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()


def _build() -> Tables:
    from lark import Lark
    from lark.parsers.grammar_analysis import calculate_sets
    from lark.parsers.lalr_analysis import Shift

    lark = Lark(_GRAMMAR.read_text("utf-8"), parser="lalr", start=["file", "expression"])
    table = lark.parse_interactive("", start="file").parser_state.parse_conf.parse_table
    spellings = {terminal.name: terminal.pattern.value for terminal in lark.terminals}
    numbers = {rule: number for number, rule in enumerate(lark.rules)}
    nonterminals = {rule.origin.name for rule in lark.rules}

    built = Tables(dict(table.start_states), [], [], [], [_rule(rule) for rule in lark.rules], {})
    for state in range(len(table.states)):
        actions, gotos = {}, {}
        for symbol, (action, target) in table.states[state].items():
            if symbol in nonterminals:
                gotos[str(symbol)] = target
            else:
                kind = str(spellings.get(symbol, symbol))
                actions[kind] = target if action is Shift else ~numbers[target]
        choices = set(actions.values())
        default = min(choices) if len(choices) == 1 and min(choices) < 0 else None
        built.actions.append(actions if default is None else {})
        built.gotos.append(gotos)
        built.defaults.append(default)
    first, _, _ = calculate_sets(lark.rules)  # type: ignore[no-untyped-call]
    for symbol, kinds in first.items():
        if not symbol.is_term:
            built.first[str(symbol.name)] = [str(spellings.get(k.name, k.name)) for k in kinds]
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
