"""TypeScript's types for the programs of a build."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Final

from wyn.artifact.descriptor import Entry, Field, Layout

_HANDLES: Final = {"target": "Target", "texture": "Texture", "sampler": "string"}
_ELEMENTS: Final = {"i": "Int", "u": "Uint", "f": "Float"}


def declarations(programs: Mapping[str, Sequence[Entry]]) -> str:
    """They merge with the empty interfaces of `wyn.d.ts`."""
    lines, named = ["", "export interface Programs {"], ["export interface SceneNames {"]
    for name, entries in programs.items():
        if all(entry.is_frame or (entry.result and not entry.images) for entry in entries):
            names = {json.dumps(p.name): None for entry in entries for p in entry.parameters}
            named.append(f"  {json.dumps(name)}: {' | '.join(names) or 'never'};")
        lines.append(f"  {json.dumps(name)}: {{")
        for entry in entries:
            if entry.result and (entry.is_frame or not entry.images):
                args = _object({p.name: _argument(p.layout) for p in entry.parameters})
                types = f"args: {args}; result: {_result(entry.result)}"
                lines.append(f"    {json.dumps(entry.name)}: {{ {types} }};")
        lines.append("  };")
    return "\n".join([*lines, "}", *named, "}", ""])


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
    if isinstance(layout, Field):
        return f"Either<{_on_host(layout)}>"
    if layout.handle:
        return _HANDLES[layout.handle.kind]
    return _group(layout.kind, {name: _result(x) for name, x in layout.members.items()})


def _on_host(field: Field) -> str:
    kind, bits = field.scalar[0], field.scalar[1:]
    is_big = kind != "f" and bits == "64"
    if not (field.shape or field.lanes):
        return "boolean" if kind == "b" else "bigint" if is_big else "number"
    if kind == "b" or field.scalar == "f16":
        return "HostArray"
    return f"HostArray<{'Big' * is_big}{_ELEMENTS[kind]}{bits}Array>"
