"""Nothing of the user's is replaced or dropped without a word."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

import wyn

TOTAL = "#[compute] entry main(xs: []f32) f32 = f32.sum(xs)"


@pytest.mark.parametrize(
    ("name", "contents", "command"),
    [
        ("heat.json", b"[1, 2, 3]", "compile heat.wyn"),
        ("heat.json", b'{"format": 1, "profile": "mine"}', "compile heat.wyn -o heat.spv"),
        ("heat.wgsl", b"// By hand.", "compile heat.wyn -t wgsl"),
        ("heat.wasm", b"\0asm\1\0\0\0", "compile heat.wyn -t wasm -o ."),
        ("heat.spv", bytes.fromhex("03022307 00000100 0b000800"), "compile heat.wyn"),
        ("manifest.json", b'{"format": "pwa"}', "build heat.wyn -j1 -o ."),
        ("wyn.js", b"let mine", "build heat.wyn -j1 --web -o ."),
        ("bundle.zip", b"PK\5\6" + bytes(18), "build heat.wyn -j1 --bundle -o ."),
    ],
)
def test_only_wyns_own_files_are_replaced(cli, name, contents, command):
    Path("heat.wyn").write_text(TOTAL)
    Path(name).write_bytes(contents)
    assert f"`{name}` is not Wyn's" in cli(*command.split(), status=2).err
    assert Path(name).read_bytes() == contents
    assert {path.name for path in Path().iterdir()} == {"heat.wyn", name}

    Path(name).unlink()
    cli(*command.split())
    Path("heat.wyn").write_text(TOTAL.replace("sum", "product"))
    cli(*command.split())


def test_a_file_that_is_named_is_replaced(cli):
    Path("heat.wyn").write_text(TOTAL)
    for name in ("mine.wgsl", "mine.zip"):
        Path(name).write_text("mine")
    cli("compile", "heat.wyn", "-o", "mine.wgsl")
    cli("build", "heat.wyn", "-j1", "-o", "mine.zip")
    assert "@compute" in Path("mine.wgsl").read_text() and zipfile.is_zipfile("mine.zip")


def test_a_mask_is_never_dropped():
    program = wyn.loads(
        f"{TOTAL}\n#[compute] entry rows(m: [][]f32) []f32 = map(f32.sum, m)\n"
        "#[compute] entry one(x: f32) f32 = x\n"
        "#[compute] entry pairs(ps: [](f32, f32)) f32 = ps[0].1",
        on="wasm",
    )
    masked = np.ma.masked_equal(np.float32([1, -9999, 3]), -9999)
    records = np.ma.array(np.zeros(1, "f4,f4"), mask=[(False, True)])
    for call, value in [
        (program.main, masked),
        (program.main, list(masked)),
        (program.rows, [masked, masked]),
        (program.one, np.ma.masked),
        (program.pairs, records),
        (program.to_device, masked),
    ]:
        with pytest.raises(wyn.ArgumentError, match="masked"):
            call(value)
    assert program.main(np.ma.array(np.float32([1, 3]))) == 4


def test_a_resident_value_compares_as_its_contents(target):
    program = wyn.loads(TOTAL, on=target)
    xs = program.to_device([1.0, 2.0])
    total = program.main(xs)
    assert total == 3 and total == program.main(xs) and total != 4 and 2 < total <= 3
    assert (total.item(), f"{total:.2f}", str(total), round(total)) == (3, "3.00", "3.0", 3)
    assert (total / 2, 1 - total, abs(-total)) == (1.5, -2, 3)
    assert (xs == [1, 5]).tolist() == [True, False] and xs.tolist() == [1, 2]
