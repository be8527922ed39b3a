"""Functions that are written as text rather than printed from SSA.

The text is Wasm's instructions in order, with three shorthands: `#1` is an `i32.const`, `$x`
pushes a local or a global, and `>x` pops into one. `call` takes a function's name.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Final

from wyn.backends.wasm import encoding
from wyn.backends.wasm.writer import Linkage
from wyn.support.records import dataclass

_NUMBER: Final = re.compile(r"#(-?\d+)")


@dataclass(frozen=True, slots=True)
class Routine:
    name: str
    parameters: str
    """Names, each with `:i64` unless it is an `i32`. Likewise `locals`, which start as 0."""
    text: str
    locals: str = ""
    results: tuple[str, ...] = ()
    globals: str = ""
    """Those that it needs beyond the module's own, declared like `parameters`."""

    @property
    def signature(self) -> bytes:
        return encoding.function_type(_typed(self.parameters).values(), self.results)

    def code(self, linkage: Linkage) -> bytes:
        own = _typed(self.locals)
        slots = {name: ("global", index) for name, index in linkage.globals.items()}
        slots |= {name: ("local", n) for n, name in enumerate(_typed(self.parameters) | own)}

        def expanded(words: Iterator[str]) -> Iterator[str]:
            for word in words:
                if word[0] in "$>":
                    space, index = slots[word[1:]]
                    yield from (f"{space}.{'get' if word[0] == '$' else 'set'}", str(index))
                elif word == "call":
                    yield from (word, str(linkage.functions[next(words)]))
                else:
                    yield word

        text = _NUMBER.sub(r"i32.const \1", self.text)
        code = encoding.assemble_words(expanded(iter(text.split())))
        return encoding.function_body(own.values(), code)


def globals_of(routines: Iterable[Routine]) -> dict[str, str]:
    return _typed(" ".join(routine.globals for routine in routines))


def _typed(declarations: str) -> dict[str, str]:
    parts = (declaration.partition(":") for declaration in declarations.split())
    return {name: value_type or "i32" for name, _, value_type in parts}
