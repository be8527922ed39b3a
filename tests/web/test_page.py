"""`wyn build --web`, and the page that it writes."""

import io
import json
import re
import zipfile
from pathlib import Path

import pytest

from web.browsing import WITHOUT_GPUS, canvas_pixels, eventually, rgb, settle

PLAIN = "#[fragment] entry paint(#[uniform(binding=0)] red: f32) f32 = red\n"
SITE = {"index.html", "manifest.json", "wyn-page.js", "wyn-webgl2.js", "wyn.d.ts", "wyn.js"}


def submit(page, entry, **values):
    form = page.locator(f"form[data-entry={entry}]")
    for name, text in values.items():
        form.locator(f"[data-parameter={name}]").fill(text)
    form.get_by_text("Run", exact=True).click()
    return form.locator("pre:not(:empty)").text_content()


def test_only_what_is_used_is_fetched(page, site, programs):
    site.requested.clear()
    page.goto(programs)
    assert settle(page) == ""
    assert sorted(re.sub(r"\.[0-9a-f]{12}", "", path) for path in site.requested) == [
        "/programs/",
        "/programs/manifest.json",
        "/programs/webgpu-baseline/calls.meta.json",
        "/programs/webgpu-baseline/calls.wgsl",
        "/programs/wyn-page.js",
        "/programs/wyn.js",
    ]


def test_names_hide_no_member_of_the_page(page, site, cli):
    Path("names.wyn").write_text(
        "#[compute] entry body(dataset: i32, append: i32) i32 = dataset - append\n"
        "#[compute] entry querySelector(addEventListener: i32) i32 = addEventListener\n"
    )
    cli("build", "names.wyn", "--web", "-j1", "-o", str(site.folder / "names"))
    page.goto(f"{site.url}/names/?on=wasm")
    assert settle(page) == ""
    assert submit(page, "body", dataset="5", append="2") == "3"
    assert submit(page, "querySelector", addEventListener="4") == "4"


def test_forms(page, programs):
    page.add_init_script(WITHOUT_GPUS)
    page.goto(programs)
    assert settle(page) == ""
    assert page.text_content("#device").startswith(
        "wasm-baseline on WebAssembly: there is no WebGPU"
    )
    assert submit(page, "scale", by="0.1") == "[0.1, 0.2, 0.3]"
    assert submit(page, "swap", pairs="[(1, -2.5e0), [0x10, 4],]") == "[(-2.5, 1), (4.0, 16)]"
    assert submit(page, "flip") == "[[1, 2, 3], [2, 3, 4], [3, 4, 5]]"
    assert submit(page, "widths", b="9007199254740992") == "(0, 9007199254740993, 1.0, false)"
    moved = submit(page, "move", ps='[{at = @[1, 2, 3], "alive": true}]', by="[0, 0, inf]")
    assert moved == "[{at = @[1.0, 2.0, inf], alive = false}]"
    assert submit(page, "count", n="300").endswith("198, 199, ... 100 more]")
    with page.expect_download() as download:
        page.locator("form[data-entry=count]").get_by_text("Save as JSON").click()
    assert json.loads(Path(download.value.path()).read_text()) == list(range(300))

    assert "in `xs`, `,` or `]` should be in place of `2`" in submit(page, "scale", xs="[1 2]")
    assert "should equal the length of `xs`" in submit(page, "add", ys="[1]")
    failure = submit(page, "pick", at="[3]")
    assert "index 3 is out of bounds" in failure and "calls.wyn:11:" in failure

    assert "</pre><b>bold</b>" in failure
    assert "each <b>element</b>. <img src=x" in page.text_content("form[data-entry=scale]")
    assert page.locator("b, img").count() == 0

    page.get_by_role("link", name="inputs").click()
    assert "there is no WebGPU here" in page.locator("#problem:not([hidden])").text_content()


def test_controls_mouse_keyboard_and_resizing(page, programs):
    """`programs/inputs.wyn` says what each band shows."""
    page.goto(f"{programs}?frames=1#inputs")
    assert settle(page) == ""

    def bands():
        picture = canvas_pixels(page)
        return picture[5, picture.shape[1] // 12 :: picture.shape[1] // 6].tolist()

    assert page.locator("#controls code").all_text_contents() == ["frame.gain", "tint", "lit"]
    page.wait_for_function(
        "(canvas = document.querySelector('canvas')).height === canvas.clientHeight"
    )
    box = page.locator("canvas").bounding_box()
    page.mouse.move(box["x"] + 30, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 50, box["y"] + 40)
    page.keyboard.down("a")
    page.get_by_label("tint[1]").fill("0.2")
    page.keyboard.press("Enter")
    eventually(lambda: bands()[4], [0, 51, 0])
    assert bands()[:3] == [[255, 255, 255], [255, 255, 255], [50, 40, 255]]

    page.keyboard.up("a")
    page.mouse.up()
    page.locator("[name='frame.gain'] [type=range]").fill("1")
    eventually(lambda: bands()[5], [255, 0, 0])
    assert bands()[:3] == [[0, 0, 255], [0, 0, 255], [50, 40, 0]]

    page.set_viewport_size({"width": 800, "height": 400})
    eventually(lambda: bands()[3][0], 200)
    page.get_by_text("Restart").click()
    eventually(lambda: bands()[3][2], 0)
    assert bands()[4] == [0, 51, 0]
    with page.expect_download() as download:
        page.get_by_text("Screenshot").click()
    assert download.value.suggested_filename == "inputs.png"
    saved = rgb(io.BytesIO(Path(download.value.path()).read_bytes()))
    assert saved[5, 60::133].tolist() == bands()

    page.get_by_text("Play").click()
    page.get_by_text(re.compile(r"frame ([3-9]|\d\d+) ")).wait_for()


def test_the_manual(page, site, cli, monkeypatch):
    manual = (Path(__file__).parent.parent.parent / "docs" / "web.md").read_text()
    blocks = re.findall(r"^```(\w+)\n(.*?)^```$", manual, re.MULTILINE | re.DOTALL)
    heat, glow, commands, html, _, resident = (text for _, text in blocks)
    monkeypatch.chdir(site.folder)
    Path("heat.wyn").write_text(heat)
    Path("glow.wyn").write_text(glow)
    cli(*commands.splitlines()[0].split()[1:], "-j1")
    more = f"{{ {resident}\nwindow.resident = data.join(' '); }}</script>"
    Path("site/index.html").write_text(html.replace("</script>", more))
    page.goto(f"{site.url}/site/")
    assert f"// {page.locator('output:not(:empty)').text_content()}\n" in html
    assert f"// {page.wait_for_function('window.resident').json_value()}\n" in resident
    eventually(lambda: canvas_pixels(page)[-1, 0, :2].tolist(), [255, 254])


def test_a_damaged_artifact_is_named(page, site, cli):
    Path("plain.wyn").write_text(PLAIN)
    cli("build", "plain.wyn", "-o", str(site.folder / "cut"), "--web", "--profile=webgpu-baseline")
    (module,) = site.folder.glob("cut/*/*.wgsl")
    module.write_text(module.read_text()[:-9])
    page.goto(f"{site.url}/cut/")
    assert f"`webgpu-baseline/{module.name}` is damaged" in settle(page)


def test_the_files_of_a_site(cli):
    def build(options, *more):
        Path("plain.wyn").write_text(f"-- render-options: {options}\n{PLAIN}")
        return cli("build", "plain.wyn", "--web", "-j1", "-o", "site", *more)

    assert build("red=0.5").err == ""
    folders = {"scenes", "webgpu-baseline", "webgpu-full", "webgl2-baseline"}
    assert {path.name for path in Path("site").iterdir()} == SITE | folders

    Path("site/index.html").write_text("Mine")
    assert "`site/index.html` is not Wyn's" in build("red=0.25").err
    assert Path("site/index.html").read_text() == "Mine"
    (scene,) = Path("site/scenes").iterdir()
    assert json.loads(scene.read_text()) == {"values": {"red": 0.25}}

    build("", "--bundle")
    assert set(zipfile.ZipFile("site/bundle.zip").namelist()) > SITE


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("rde=1", "of `plain.wyn`: nothing is called `rde`"),
        ("red=[1,2]", "`red` should be a scalar"),
        ("--blend mix", "in `plain.wyn:1`"),
        ("'red=1", "No closing quotation"),
    ],
)
def test_wrong_render_options_fail_the_build(cli, options, message):
    Path("plain.wyn").write_text(f"-- render-options: {options}\n{PLAIN}")
    arguments = "plain.wyn", "--web", "--profile=webgpu-baseline", "-o", "site"
    assert message in cli("build", *arguments, status=1).err
    assert not Path("site").exists()
