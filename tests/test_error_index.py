"""`docs/errors.md` has every diagnostic code, and each of its examples causes that code alone."""

import ast
import re
from pathlib import Path

import pytest

from wyn import stages
from wyn.artifact.profile import BASELINES
from wyn.errors import CompileError
from wyn.options import Options
from wyn.syntax.files import read_source

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs/errors.md").read_text("utf-8")
SECTIONS = dict(re.findall(r"^### `([a-z-]+)`\n(.*?)(?=^##+ |\Z)", PAGE, re.M | re.S))
TARGET_CODES = re.findall(r"^### `(.*)`", PAGE.partition("## Limits of a target")[2], re.M)


def codes_of(path, target):
    """The errors' codes, or without errors those of the warnings and holes."""
    try:
        source = read_source(path)
        checked = stages.parse(source).resolve().check()
        if target:
            artifact = stages.compile(source, BASELINES[target], Options())
            return {found.code for found in artifact.diagnostics}
    except CompileError as error:
        return {found.code for found in error.diagnostics if found.severity == "error"}
    return {found.code for found in (*checked.warnings, *checked.holes)}


@pytest.mark.parametrize("code", SECTIONS)
def test_example(code, tmp_path):
    examples = re.findall(r"```(wyn|python)\n(.*?)```", SECTIONS[code], re.S)
    assert examples
    for language, text in examples:
        program = eval(text) if language == "python" else text
        path = tmp_path / "example.wyn"
        path.write_bytes(program if isinstance(program, bytes) else program.encode())
        named = re.search(r"example\s+is\s+for\s+([\w-]+)", SECTIONS[code])
        target = named[1].lower().replace("-", "") if named else "wgsl"
        assert codes_of(path, target if code in TARGET_CODES else None) == {code}


def codes_in_source():
    """The strings that are assigned to a variable `code`, or passed to a parameter of that name."""
    files = (ROOT / "compiler").rglob("*.py")
    texts = {file: file.read_text("utf-8") for file in files}
    # Elsewhere, `code` is more likely the code of a kernel.
    reporting = [
        text
        for file, text in texts.items()
        if "Diagnostic" in text
        or {"syntax", "resolve", "check", "defunctionalize"} & set(file.parts[-3:])
    ]
    nodes = [node for text in reporting for node in ast.walk(ast.parse(text))]
    parameters = {"Diagnostic": ["code"]}
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and "code" in (
            names := [a.arg for a in node.args.args]
        ):
            parameters[node.name] = [name for name in names if name != "self"]
    bindings = []
    for node in nodes:
        if isinstance(node, ast.Call):
            callee = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
            bindings += zip(parameters.get(callee, ()), node.args, strict=False)
            bindings += [(keyword.arg, keyword.value) for keyword in node.keywords]
        elif isinstance(node, ast.Assign):
            targets, values = (
                getattr(side, "elts", [side]) for side in (node.targets[0], node.value)
            )
            bindings += zip(
                [getattr(target, "id", None) for target in targets], values, strict=False
            )
    return {code for name, value in bindings if name == "code" for code in strings(value)}


def strings(node):
    if isinstance(node, ast.IfExp):
        return strings(node.body) + strings(node.orelse)
    is_string = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return [node.value] if is_string and node.value.islower() else []


def test_the_page_lists_exactly_the_codes_in_the_source():
    assert set(SECTIONS) == codes_in_source()
