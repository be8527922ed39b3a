"""The files that make a build a web site. They are the same for every build."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import Final

PAGE_NAME: Final = "index.html"

_FOLDER: Final = Path(__file__).parent
_RUNTIME: Final = _FOLDER / "runtime" / "index.js"
_LINK: Final = re.compile(r'^(import|export) (\{[^}]*\}) from "(.*)";\n', re.MULTILINE)
_EXPORT: Final = re.compile(r"^export ", re.MULTILINE)
_JSDOC: Final = re.compile(r"^ */\*\*(?:(?!\*/).)*\*/\n|/\*\*.*?\*/ ?", re.MULTILINE | re.DOTALL)


@cache
def site_files() -> dict[str, bytes]:
    return {
        "wyn.js": _joined(_RUNTIME).encode(),
        "wyn.d.ts": (_FOLDER / "runtime" / "wyn.d.ts").read_text("utf-8").encode(),
        "wyn-page.js": _joined(_FOLDER / "page" / "index.js").encode(),
        PAGE_NAME: (_FOLDER / "page" / PAGE_NAME).read_text("utf-8").encode(),
    }


def _joined(entry: Path) -> str:
    """One module with the exports of `entry`, in which each file follows those that it imports.

    The files then share a scope, so no two may declare one name, and none may rename an import.
    JSDoc is left out, as users have `wyn.d.ts`.
    """
    links, bodies, seen = [], [], {entry}

    def add(path: Path) -> None:
        text = path.read_text("utf-8")
        for kind, names, relative in _LINK.findall(text):
            other = (path.parent / relative).resolve()
            if kind == "export":
                links.append(f"export {names};")
            if other == _RUNTIME.resolve():
                links.append(f'import {names} from "./wyn.js";')
            elif other not in seen:
                seen.add(other)
                add(other)
        for pattern in (_LINK, _EXPORT, _JSDOC):
            text = pattern.sub("", text)
        bodies.append(re.sub(r"\n{3,}", "\n\n", text).strip())

    add(entry)
    header = f"// Wyn, joined from its web/{entry.parent.name} folder."
    return "\n\n".join(filter(None, [header, "\n".join(links), *bodies])) + "\n"
