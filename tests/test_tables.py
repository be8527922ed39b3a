"""CSV for `wyn run`, as spreadsheets save it and people type it."""

from pathlib import Path

import pytest

SOURCE = """
entry items(t: []{price: f32, count: i32, at: vec2f32, sold: bool})
  []{price: f32, count: i32, at: vec2f32, sold: bool} = t
entry column(t: []f32) []f32 = t
entry grid(t: [][]i64) [][]i64 = t
entry pairs(t: [](i32, f32)) [](i32, f32) = t
"""
CLEAN = "price,count,at.x,at.y,sold\n0.1,2,1.0,2.0,True\n-3.0,4,0.0,0.0,False\n"


def run(cli, entry, text, status=0):
    Path("p.wyn").write_text(SOURCE)
    Path("in.csv").write_bytes(text.encode())
    arguments = "run", "p.wyn", "-e", entry, "--on", "interp", "t=@in.csv", "-o", "out.csv"
    return cli(*arguments, status=status).err or Path("out.csv").read_text()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n").replace(",", ";"),
        "Stock, in May\n\n" + CLEAN.replace(",", "\t") + "\t\t\n",
        'Sold, name, Count, price, at.y, at.x\n1, "a, b", 2.0, .1, 2, 1\nFALSE, c, +4, -3e0, 0, 0',
    ],
)
def test_records(cli, text):
    assert run(cli, "items", text) == CLEAN


@pytest.mark.parametrize(
    ("entry", "text", "written"),
    [
        ("column", "1\n2.5\n", "1.0\n2.5\n"),
        ("column", "day,t\n2024-01-02,7\n", "7.0\n"),
        ("column", "height\n", ""),
        ("grid", "a,b\n1,9007199254740993\n3,4", "1,9007199254740993\n3,4\n"),
        ("pairs", "0,1\n2,nan", "0,1.0\n2,nan\n"),
        ("pairs", "0,1\n  \n2,3", "0,1.0\n2,3.0\n"),
        ("pairs", "# a,b\n1.000e+00,2\n1e+05,3\n", "1,2.0\n100000,3.0\n"),
        ("grid", ",a,b\n0,5,6\n1,7,8\n", "5,6\n7,8\n"),
        ("grid", ",0,1\n0,5,6\n", "5,6\n"),
        ("column", "Heights\n\nmetres\n1\n2\n\n", "1.0\n2.0\n"),
        ("column", "t,note\n1,a;b\n2,c;d\n", "1.0\n2.0\n"),
        ("column", 't,"a;b"\n1,"c;d"\n', "1.0\n"),
        ("column", "1\r\r\n2\r\r\n3\r\r\n", "1.0\n2.0\n3.0\n"),
    ],
)
def test_other_shapes(cli, entry, text, written):
    assert run(cli, entry, text) == written


@pytest.mark.parametrize(
    ("entry", "text", "message"),
    [
        ("pairs", "1;2,5\n", "line 1, column 2 has `2,5`, which is no `f32`: write numbers with a"),
        ("pairs", "1.5,2\n", "line 1, column 1 has `1.5`, which is no `i32`"),
        ("pairs", "1,2\n\n3,\n", "line 3, column 2 is empty"),
        ("grid", "1,2\n3,4,5\n", "line 2 has more than 2 columns"),
        ("column", "1,5\n2,5\n", "line 1 has 2 columns, and 1 are needed"),
        ("column", 't\n1\n""\n2\n', "line 3, column 1 is empty"),
        ("column", "1\n\n2\n", "line 2, column 1 is empty"),
        ("column", "height\nERR\n3\n", "line 2, column 1 has `ERR`"),
        ("column", 't,note\n1,"5 inch\n2,a\n', "line 2 opens a quote"),
        ("grid", "height\n1,5\n2,5\n", "line 2 has more than 1 columns"),
        ("items", "price,amount\n1,2\n", "no line names all of the columns `price`, `count`"),
    ],
)
def test_faults(cli, entry, text, message):
    assert message in run(cli, entry, text, status=1)
