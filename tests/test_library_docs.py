"""docs/library.md says what the prelude says, and the prelude itself is well typed."""

import re
import runpy
from pathlib import Path

from wyn.check.program import check_prelude
from wyn.diagnostics.render import render

ROOT = Path(__file__).parent.parent
GENERATOR = runpy.run_path(str(ROOT / "scripts" / "document_library.py"))


def test_the_page_is_current():
    written = GENERATOR["PAGE"].read_text(encoding="utf-8")
    assert written == GENERATOR["page"](), "run scripts/document_library.py"


def test_every_public_name_is_documented():
    for path in ROOT.glob("prelude/*/*.wyn"):
        if path.parent.name == "internal":
            continue
        assert path in GENERATOR["public_files"]()
        section = GENERATOR["section"](path).replace(r"\|", "|")
        header = r"^(?:def|sig|functor|module type|module) (\w+|\(\S+?\))"
        for name in re.findall(header, path.read_text(encoding="utf-8"), re.MULTILINE):
            assert re.search(rf"`(functor |module (type )?)?{re.escape(name)}[(:`]", section), name


def test_every_declaration_checks_without_a_warning():
    assert [render(diagnostic) for diagnostic in check_prelude()] == []
