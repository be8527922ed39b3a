"""Sources and values as editors, spreadsheets and cameras save them, through the command line."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parent.parent
PICK = (
    'import "bibliothèque"\n-- 日本語\n#[compute]\nentry main(xs: []f32, i: i32) f32 =\n\tk * xs[i]'
)
SAME = "#[compute] entry main(x: {0}) {0} = x"


def echo(cli, type, value, status=0):
    Path("same.wyn").write_text(SAME.format(type))
    return cli("run", "same.wyn", "--on", "interp", f"x={value}", status=status)


def test_accents_and_spaces_in_paths_under_an_ascii_locale(tmp_path):
    folder = tmp_path / "été 2"
    folder.mkdir()
    (folder / "bibliothèque.wyn").write_bytes(b"def k = 2.0 -- caf\xe9")
    (folder / "à b.wyn").write_text(PICK, "utf-16", newline="\r\n")
    (folder / "données.json").write_text("[1, 2]", "utf-8-sig")
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    env = os.environ | locale | {"PYTHONPATH": str(ROOT / "compiler")}

    def python(*arguments):
        return subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            encoding="utf-8",
        )

    run = ["-m", "wyn", "run", "été 2/à b.wyn", "--on", "wasm", "xs=@été 2/données.json"]
    assert python(*run, "i=1").stdout == "4.0\n"
    place, line, carets = python(*run, "i=2").stderr.splitlines()[1:]
    assert place == " --> été 2/à b.wyn:5:6"
    assert line.index("xs[i]") == carets.index("^^^^^")
    script = "import sys, wyn; print(wyn.load(sys.argv[1], on='wasm').main([3.0], 0))"
    assert python("-c", script, "été 2/à b.wyn").stdout == "6.0\n"


def test_an_empty_file_compiles(cli, target):
    Path("empty.wyn").touch()
    assert cli("compile", "empty.wyn", "-t", target).err == ""
    cli("validate", "empty.wyn", "-t", target)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["absent.wyn"], 1, "no such file"),
        (["."], 1, "it is a folder"),
        (["binary.wyn"], 1, "binary file"),
        (["fine.wyn", "-o", "fine.wyn/out.spv"], 1, "Not a directory"),
        (["fine.wyn", "-o", "fine.wyn"], 2, "would overwrite the input"),
    ],
)
def test_a_bad_path_gets_one_line(cli, arguments, status, message):
    Path("fine.wyn").write_text(SAME.format("i32"))
    Path("binary.wyn").write_bytes(bytes(range(256)))
    (line,) = cli("compile", *arguments, status=status).err.strip().splitlines()
    assert message in line


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_json_in_any_encoding(cli, encoding):
    Path("x.JSON").write_text("[\n\t1.5,\n\t-2\n]", encoding, newline="\r\n")
    assert echo(cli, "[]f32", "@x.JSON").out == "[1.5, -2.0]\n"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("[1,\r\n \N{MINUS SIGN}2]".encode(), "line 2 column 2, near `\N{MINUS SIGN}2]`"),
        ("[\N{MINUS SIGN}2]".encode("utf-16"), "U+2212 MINUS SIGN; write `-`"),
        (b"[1,\xa02]", "NO-BREAK SPACE"),
        ("{\N{LEFT DOUBLE QUOTATION MARK}a".encode(), "LEFT DOUBLE QUOTATION MARK"),
        (b"// mine\n[1]", "no comments"),
        (b"[1, 2,\n]", "no comma after the last"),
        (b"[1., 2.]", "a digit on each side"),
        (b"{'a': 1}", "double quotes"),
        (b"", "it is empty"),
    ],
)
def test_faults_in_json_are_named(cli, data, message):
    Path("x.json").write_bytes(data)
    assert message in echo(cli, "[]f32", "@x.json", status=1).err


def test_a_pasted_character_in_a_literal_is_named(cli):
    assert "MINUS SIGN" in echo(cli, "[]f32", "[\N{MINUS SIGN}2]", status=1).err


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a b.PNG", "P"),
        ("é.png", "LA"),
        ("x.png", "1"),
        ("x.bmp", "RGB"),
        ("x.gif", "P"),
        ("x.tiff", "CMYK"),
    ],
)
def test_images_of_any_mode(cli, name, mode):
    Image.fromarray(np.uint8([[0, 255]])).convert(mode).save(name)
    assert echo(cli, "[][]vec3f32", f"@{name}").out == "[[@[0.0, 0.0, 0.0], @[1.0, 1.0, 1.0]]]\n"


def test_a_photograph_is_turned_upright(cli):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.uint8([[0, 255]])).save("turned.png", exif=exif)
    assert echo(cli, "[][]u8", "@turned.png").out == "[[0], [255]]\n"


def test_a_truncated_image_is_refused(cli):
    Image.effect_noise((64, 64), 50).save("whole.png")
    Path("cut.png").write_bytes(Path("whole.png").read_bytes()[:200])
    assert "truncated" in echo(cli, "[][]u8", "@cut.png", status=1).err
