"""TypeScript's types for the programs of a build."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Final

from wyn.artifact.descriptor import Entry, Field, Layout

_HANDLES: Final = {"target": "Target", "texture": "Texture", "sampler": "string"}


def declarations(programs: Mapping[str, Iterable[Entry]]) -> str:
    """They merge with the empty `Programs` of `wyn.d.ts`."""
    lines = ["", "export interface Programs {"]
    for name, entries in programs.items():
        lines.append(f"  {json.dumps(name)}: {{")
        for entry in entries:
            if entry.result and (entry.is_frame or not entry.images):
                args = _object({p.name: _argument(p.layout) for p in entry.parameters})
                types = f"args: {args}; result: {_result(entry.result)}"
                lines.append(f"    {json.dumps(entry.name)}: {{ {types} }};")
        lines.append("  };")
    return "\n".join([*lines, "}", ""])


def _object(members: Mapping[str, str]) -> str:
    fields = "; ".join(f"{json.dumps(name)}: {type}" for name, type in members.items())
    return f"{{ {fields} }}" if fields else "Record<string, never>"


def _group(kind: str, members: Mapping[str, str]) -> str:
    return f"[{', '.join(members.values())}]" if kind == "tuple" else _object(members)


def _argument(layout: Layout) -> str:
    """An array of tuples or records is given as columns, or as rows."""
    if isinstance(layout, Field):
        return "Numbers"
    if layout.handle:
        return _HANDLES[layout.handle.kind]
    group = _group(layout.kind, {name: _argument(x) for name, x in layout.members.items()})
    return f"Rows<Readonly<{group}>>" if layout.rank else f"Readonly<{group}>"


def _result(layout: Layout) -> str:
    """Whether a leaf is on the device depends on the arguments."""
    if isinstance(layout, Field):
        return "any"
    if layout.handle:
        return _HANDLES[layout.handle.kind]
    return _group(layout.kind, {name: _result(x) for name, x in layout.members.items()})
