#!/usr/bin/env python3
"""Write docs/library.md from the doc comments of the prelude."""

from __future__ import annotations

import re
from pathlib import Path

from wyn.diagnostics.source import Source
from wyn.formatter import pages

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "library.md"

FIRST_FILES = (
    "global/arrays",
    "global/order",
    "global/segments",
    "global/maths",
    "global/geometry",
    "global/derivatives",
    "global/images",
    "global/frames",
    "scalars/numeric",
    "scalars/integer",
    "scalars/float",
    "modules/vec",
)

INTRODUCTION = """\
# The library

<!-- Generated from prelude/ by scripts/document_library.py. Edit the doc comments there. -->

These names need no import, and a program may define its own in place of any of them. Conversions
such as `f32(i)` and the operators are in the [specification](../SPECIFICATION.md).

| In a signature | Stands for |
|---|---|
| `A` to `E`, `R` | any type |
| `K` | a sort key: a scalar, or a tuple, record or vector of keys |
| `S`, `T`, `F` | any scalar type, any numeric one, any float one |
| `V`, `W` | any vector of floats, any vector of numbers |
| `vector<[n], F>` | a vector of any width, such as `vec3f32` |
| `matrix<[c], [r], F>` | a matrix of `c` columns and `r` rows, such as `mat2x4f32` |
"""

ATTRIBUTE = re.compile(
    r"^#\[(?P<lifting>\w+)(?:\((?P<repeated>.*)\))?\]\n(?=(?:local )?\w+ (?P<name>\w+))",
    re.MULTILINE,
)


def public_files() -> list[Path]:
    first = [ROOT / "prelude" / f"{name}.wyn" for name in FIRST_FILES]
    rest = [*ROOT.glob("prelude/modules/*.wyn"), *ROOT.glob("prelude/global/*.wyn")]
    return first + sorted(
        set(rest) - set(first), key=lambda path: (path.parent.name != "modules", path)
    )


def section(path: Path) -> str:
    """The attributes that make a function work on vectors show in its signature."""
    text = path.read_text("utf-8")
    text = text.replace("#[in_f32]\n", "")
    attributes = {found["name"]: found for found in ATTRIBUTE.finditer(text)}

    def lifted(signature: str, _: object) -> str:
        if signature.startswith(("type^", "type render_target")):  # Their fields are internal.
            return signature.partition(" =")[0]
        attribute = attributes.get(re.split(r"[(<:]", signature)[0])
        if attribute and attribute["lifting"] == "on_vectors":
            return re.sub(r"\bT\b", "W", re.sub(r"\bF\b", "V", signature))
        for name in re.findall(r"\w+", (attribute and attribute["repeated"]) or ""):
            signature = re.sub(rf"\b{name}: \w+", r"\g<0>~", signature)
        return signature

    return pages.section(Source(path.name, ATTRIBUTE.sub("", text), is_prelude=True), 2, lifted)


def page() -> str:
    return "\n".join([INTRODUCTION, *map(section, public_files())])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
