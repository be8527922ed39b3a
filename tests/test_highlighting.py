"""The TextMate grammar, run by the engine of VS Code, against the compiler's own lexer."""

import json
import subprocess
from pathlib import Path

from wyn.prims.scalars import SCALARS
from wyn.syntax import lexer

ROOT = Path(__file__).parent.parent
EXTENSION = ROOT / "editors/vscode"


def highlighted(*texts):
    (grammar,) = json.loads((EXTENSION / "package.json").read_text())["contributes"]["grammars"]
    command = ["node", ROOT / "tests/highlight.cjs", EXTENSION / grammar["path"]]
    return json.loads(subprocess.check_output(command, input=json.dumps(texts), text=True))


def having(tokens, *scopes):
    return [text for text, scope in tokens if scope.startswith(scopes)]


def test_every_keyword_and_type_is_known():
    types = [*SCALARS, "vec3f32", "vec2bool", "mat2x4f16", "mat3f32", "texture2d"]
    keywords, names = highlighted(" , ".join(sorted(lexer.KEYWORDS)), " ".join(types))
    scopes = "keyword", "storage", "constant.language", "variable.language"
    assert having(keywords, *scopes) == sorted(lexer.KEYWORDS)
    assert having(names, "support.type") == types


def test_the_gallery_has_the_floats_and_comments_that_the_compiler_sees():
    texts = [path.read_text("utf-8") for path in sorted(ROOT.glob("testfiles/gallery/*.wyn"))]
    for text, tokens in zip(texts, highlighted(*texts), strict=True):
        floats = [text[start:end] for kind, start, end in lexer.tokens(text) if kind == "FLOAT"]
        comments = [line[line.index("--") :] for line in text.splitlines() if "--" in line]
        assert floats and having(tokens, "constant.numeric.float") == floats
        assert having(tokens, "comment") == comments


def test_look_alikes_are_told_apart():
    (tokens,) = highlighted(
        "#[compute] entry if'(local: f32x) = t.0.1 +-- no\n"
        "local def g = match #on(1..4) case x -> h(.5, 0x1.8p4, 7u32)"
    )
    assert having(tokens, "entity.other.attribute-name") == ["compute"]
    assert having(tokens, "entity.name.function") == ["if'", "g", "h"]
    assert having(tokens, "constant.numeric") == ["1", "4", ".5", "0x1.8p4", "7u32"]
    assert having(tokens, "storage") == ["entry", "local", "def"]
    assert having(tokens, "comment", "support", "variable.other.enum") == ["-- no", "#on"]
