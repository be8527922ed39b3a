"""Summaries of the resolved tree: what each definition refers to, and what its type is."""

from __future__ import annotations

from collections.abc import Iterable

from wyn.resolve import tree
from wyn.resolve.types import show


def dump(definitions: Iterable[tree.Definition]) -> str:
    lines = []
    for definition in definitions:
        lines.append(f"{definition.name} at {definition.span}\n")
        for used in dict.fromkeys(reference.definition for reference in definition.references):
            lines.append(
                f"  uses {used.name} {'of the library' if used.is_library else f'at {used.span}'}\n"
            )
    return "".join(lines)


def dump_types(definitions: Iterable[tree.Definition]) -> str:
    return "".join([f"{definition.name}: {show(definition.type)}\n" for definition in definitions])
