"""Reading source files, and caching the parser's tables."""

import os
import subprocess
import sys

import pytest

from wyn.errors import CompileError
from wyn.syntax import files, tables

TEXT = "-- caf\N{LATIN SMALL LETTER E WITH ACUTE}\ndef a = 1\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(tmp_path, encoding, newline):
    path = tmp_path / "a b.wyn"
    path.write_bytes(TEXT.replace("\n", newline).encode(encoding))
    source = files.read_source(path)
    assert (source.path, source.text) == (str(path), TEXT)


def test_a_stray_byte_leaves_the_rest_utf_8():
    assert files.decode("a", b"-- \xe9 \xce\xbb").text == "-- \xe9 \N{GREEK SMALL LETTER LAMDA}"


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


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Counts the builds of the tables, with an empty cache."""
    built, log = tables.tables(), []
    monkeypatch.setenv("WYN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("WYN_CACHE", raising=False)
    monkeypatch.setattr(tables, "_build", lambda: log.append(1) or built)

    def after_loading():
        assert tables.tables.__wrapped__() == built
        return len(log)

    return after_loading


def test_a_damaged_cache_is_replaced(tmp_path, builds):
    assert (builds(), builds()) == (1, 1)
    [path] = (tmp_path / "cache").iterdir()
    path.write_bytes(path.read_bytes().replace(b'"def"', b'"fed"'))
    assert (builds(), builds()) == (2, 2)


def test_a_cache_that_cannot_be_written(tmp_path, builds):
    (tmp_path / "cache").write_text("a file is in the way")
    assert (builds(), builds()) == (1, 2)


def test_caching_turned_off(tmp_path, builds, monkeypatch):
    monkeypatch.setenv("WYN_CACHE", "0")
    assert (builds(), builds()) == (1, 2)
    assert not (tmp_path / "cache").exists()


def test_only_the_first_process_imports_lark(tmp_path):
    script = "import sys, wyn.syntax.tables as t; t.tables(); print('lark' in sys.modules)"
    environment = os.environ | {"WYN_CACHE_DIR": str(tmp_path), "WYN_CACHE": "1"}
    command = [sys.executable, "-c", script]
    outputs = [subprocess.check_output(command, env=environment, text=True) for _ in range(2)]
    assert outputs == ["True\n", "False\n"]
