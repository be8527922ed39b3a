"""The files of the playground."""

from __future__ import annotations

import importlib.metadata
import io
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from wyn.playground.packages import vendored
from wyn.resolve import prelude
from wyn.syntax.lexer import KEYWORDS
from wyn.web.site import PAGE_NAME, RUNTIME, static_files

_PACKAGE: Final = Path(__file__).parent.parent
_DATA: Final = prelude.ROOT.parent
"""The repository, or in an installed Wyn the package."""
_SCRIPTS: Final = ("wyn-compiler.js", "wyn-worker.js", "wyn-playground.js", "wyn-runner.js")
_GALLERY: Final = "testfiles/gallery"
_PICTURES: Final = ("docs/images/lake.jpg",)
_LIBRARIES: Final = ("click", "webencodings")
_UNUSED: Final = ("api", "cli", "docs", "prelude", "runtime", "testfiles", "viewer", "web")
_LESSON: Final = re.compile(r"`(\w+\.wyn)`:\s+```wyn\n(.*?)```", re.DOTALL)


def playground_files() -> dict[str, bytes]:
    packages, imports = vendored()
    files = static_files(*RUNTIME, *_SCRIPTS)
    (page,) = static_files("playground.html").values()
    contents = {"keywords": sorted(KEYWORDS), "files": _examples()}
    return packages | files | {
        PAGE_NAME: page.replace(b'"imports": {}', b'"imports": ' + json.dumps(imports).encode()),
        "wyn-python.zip": _zipped(dict(_python())),
        "examples/index.json": json.dumps(contents).encode(),
        **{f"examples/{path}": (_DATA / path).read_bytes() for path in _PICTURES},
    }  # fmt: skip


def _examples() -> dict[str, str]:
    lessons = _LESSON.findall((_DATA / "docs" / "tutorial.md").read_text("utf-8"))
    gallery = sorted((_DATA / _GALLERY).rglob("*.wyn"))
    return {f"tutorial/{name}": text for name, text in lessons} | {
        path.relative_to(_DATA).as_posix(): path.read_text("utf-8") for path in gallery
    }


def _python() -> Iterator[tuple[str, Path]]:
    """The compiler and the libraries that it needs, with their licences."""
    for path in _PACKAGE.rglob("*"):
        relative = path.relative_to(_PACKAGE)
        if path.is_file() and relative.parts[0] not in _UNUSED and path.suffix != ".pyc":
            yield f"wyn/{relative.as_posix()}", path
    for path in prelude.ROOT.rglob("*.wyn"):
        yield f"wyn/prelude/{path.relative_to(prelude.ROOT).as_posix()}", path
    for library in _LIBRARIES:
        for file in importlib.metadata.files(library) or ():
            if file.suffix == ".py" or "LICENSE" in file.name:
                yield file.as_posix(), Path(file.locate())


def _zipped(files: dict[str, Path]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, path in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), path.read_bytes(), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
