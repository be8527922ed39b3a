"""Sources and values as editors, spreadsheets and cameras save them, through the command line."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import png
import pytest
from PIL import Image

from wyn.cli.main import execute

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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_in_any_encoding(cli, encoding):
    Path("x.JSON").write_text("[\n\t1.5,\n\t-2\n]", encoding, newline="\r\n")
    assert echo(cli, "[]f32", "@x.JSON").out == "[1.5, -2.0]\n"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("[1,\r\n \N{MINUS SIGN}2]".encode(), "line 2 column 2, near `\N{MINUS SIGN}2]`"),
        ("[\N{MINUS SIGN}2]".encode("utf-16"), "U+2212 MINUS SIGN; write `-`"),
        ("[1,\xa02]".encode(), "NO-BREAK SPACE"),
        (b"[1,\xa02]", "not in UTF-8"),
        ("[1]".encode("utf-32"), "not in UTF-8"),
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


DEEP = [[0, 100, 1000, 40001]]


def test_sixteen_bits_of_grey_come_in_and_go_out(cli):
    Image.fromarray(np.uint16(DEEP)).save("deep.png")
    Image.fromarray(np.uint16(DEEP)).save("deep.tiff")
    assert echo(cli, "[][]i32", "@deep.tiff").out == f"{DEEP}\n"
    assert "u8 cannot hold a pixel's 0 to 65535" in echo(cli, "[][]u8", "@deep.png", status=1).err
    assert echo(cli, "[][]u16", "@deep.png").out == f"{DEEP}\n"
    cli("run", "same.wyn", "--on", "interp", "x=@deep.png", "-o", "out.png")
    assert np.asarray(Image.open("out.png")).tolist() == DEEP


@pytest.mark.parametrize(
    ("mode", "row", "rgba"),
    [
        ("RGB", [1, 257, 40001], [1, 257, 40001, 65535]),
        ("RGBA", [1, 257, 40001, 3], [1, 257, 40001, 3]),
        ("LA", [513, 7], [513, 513, 513, 7]),
    ],
)
def test_sixteen_bits_of_colour(cli, mode, row, rgba):
    png.from_array([row], f"{mode};16").save("deep.png")
    assert echo(cli, "[][]vec4u16", "@deep.png").out == f"[[@{rgba}]]\n"
    echo(cli, "[][]vec4f64", "@deep.png")
    cli("run", "same.wyn", "--on", "interp", "x=@deep.png", "-o", "out.npy")
    assert np.load("out.npy").tolist() == [[[level / 65535 for level in rgba]]]


def test_deep_colour_that_cannot_be_kept_is_refused(cli):
    Path("deep.ppm").write_bytes(b"P6 1 1 65535\n\0\1\1\1\xff\0")
    assert "more than 8 bits" in echo(cli, "[][]vec3f32", "@deep.ppm", status=1).err


@pytest.mark.parametrize("name", ["stack.tiff", "stack.gif", "stack.png"])
def test_every_page_is_read(cli, name):
    first, *others = [Image.fromarray(np.uint8([[n, 255]])) for n in (0, 100, 200)]
    first.save(name, save_all=True, append_images=others)
    assert echo(cli, "[][][]u8", f"@{name}").out == "[[[0, 255]], [[100, 255]], [[200, 255]]]\n"
    assert "@[200, 200, 200]" in echo(cli, "[][][]vec3u8", f"@{name}").out
    for type in ("[][]u8", "[][]vec3f32"):
        assert "it has 3 pages" in echo(cli, type, f"@{name}", status=1).err


@pytest.mark.parametrize(
    ("arrays", "type", "shown"),
    [
        ({"x": [1]}, "[]i64", "[1]"),
        ({"anything": [1]}, "[]i64", "[1]"),
        ({"y": [2], "x": [1]}, "[]i64", "[1]"),
        ({"x": 1}, "{x: i64}", "{x = 1}"),
        ({"x.a": 1, "x.b": 2, "y": 3}, "{a: i64, b: i64}", "{a = 1, b = 2}"),
        ({"any": np.array([(1, 2)], "i8,i8")}, "[](i64, i64)", "[(1, 2)]"),
    ],
)
def test_an_npz_file_gives_the_array_that_is_meant(cli, arrays, type, shown):
    np.savez("in.npz", **arrays)
    assert echo(cli, type, "@in.npz").out == f"{shown}\n"


def test_an_npz_file_that_is_ambiguous_or_damaged_is_refused(cli):
    np.savez_compressed("in.npz", a=[1], b=[2])
    assert "it holds `a`, `b`" in echo(cli, "[]i64", "@in.npz", status=1).err
    np.savez_compressed("in.npz", x=[1])
    whole = Path("in.npz").read_bytes()
    for place in range(0, len(whole), 7):
        Path("in.npz").write_bytes(whole[:place] + b"\xff" + whole[place + 1 :])
        assert execute(["run", "same.wyn", "--on", "interp", "x=@in.npz"]) in (0, 1)
