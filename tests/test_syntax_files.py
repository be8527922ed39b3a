"""Reading source files, and the parser's tables."""

import subprocess
import sys

import pytest

from wyn.errors import CompileError
from wyn.syntax import files, tables

TEXT = "-- caf\N{LATIN SMALL LETTER E WITH ACUTE}\ndef a = 1\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(tmp_path, encoding, newline):
    path = tmp_path / "a b.wyn"
    path.write_bytes(TEXT.replace("\n", newline).encode(encoding))
    source = files.read_source(path)
    assert (source.path, source.text) == (str(path), TEXT)


def test_a_stray_byte_leaves_the_rest_utf_8():
    text = files.decode("a", b"-- \xe9 \xce\xbb").text
    assert text == "-- \N{REPLACEMENT CHARACTER} \N{GREEK SMALL LETTER LAMDA}"


@pytest.mark.parametrize("encoding", ["utf-32", "utf-32-be", "utf-16-le"])
def test_a_rare_encoding_is_named_as_the_cause(encoding):
    with pytest.raises(CompileError, match="save it as UTF-8"):
        files.decode("a", TEXT.encode(encoding))


@pytest.mark.parametrize(
    ("name", "why"),
    [("missing", "no such file"), (".", "a folder"), ("binary", "binary"), ("huge", "16 MiB")],
)
def test_unreadable(tmp_path, name, why):
    (tmp_path / "binary").write_bytes(b"\x03\x02\x23\x07\x00\x00")
    with (tmp_path / "huge").open("wb") as huge:
        huge.truncate(files.LARGEST + 1)
    with pytest.raises(CompileError, match=why):
        files.read_source(tmp_path / name)


def test_the_stored_tables_are_those_of_the_grammar():
    assert tables.grammar_digest() in tables.STORED.read_text(), "run scripts/write_tables.py"
    assert tables.tables() == tables.build()


def test_a_changed_grammar_takes_effect_at_once(tmp_path, monkeypatch):
    changed = tmp_path / "grammar.lark"
    changed.write_text(tables.GRAMMAR.read_text().replace('"while"', '"whilst"'))
    monkeypatch.setattr(tables, "GRAMMAR", changed)
    assert any("whilst" in row for row in tables.tables.__wrapped__().actions)


def test_parsing_needs_neither_lark_nor_a_cache(monkeypatch):
    monkeypatch.setenv("WYN_CACHE", "0")
    script = "import sys, wyn.syntax.tables as t; t.tables(); print('lark' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
