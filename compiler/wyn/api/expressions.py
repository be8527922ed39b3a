"""An expression in the scope of a file, for `wyn test` and `wyn repl`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from wyn import stages
from wyn.core.monomorphize.ground import Grounds, Substitution
from wyn.diagnostics.source import Source
from wyn.resolve import types


def extended(source: Source, lines: Sequence[str]) -> Source:
    return Source(source.path, "\n".join([source.text, *lines]))


def types_of(source: Source, expressions: Sequence[str]) -> list[str]:
    """As an entry could write them: open types take their defaults, and sizes are left out."""
    probes = [f"def wyn_it_{number} = {text}" for number, text in enumerate(expressions)]
    definitions = stages.parse(extended(source, probes)).resolve().check().program.definitions
    ground = Substitution(Grounds(), types.UNIT, types.UNIT, keeps_sizes=False)
    shown = [types.show(ground(each.type)) for each in definitions[-len(probes) :]]
    return [re.sub(r"\[[^]]*]", "[]", text) for text in shown]
