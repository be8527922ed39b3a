"""The playground, as a visitor uses it. One tab serves all, as loading Python takes seconds."""

import pytest

from web.browsing import canvas_pixels, eventually, settle
from wyn.cli.main import execute

FLAT = "#[fragment] entry paint() vec3f32 = @[{}]"
ENDLESS = "loop x = {0} while x > 0.5 do x * x"


@pytest.fixture(scope="module")
def address(site):
    assert execute(["playground", "-o", str(site.folder / "playground")]) == 0
    return f"{site.url}/playground/"


@pytest.fixture(scope="module")
def visit(browser, address):
    page, errors, hosts = browser.new_page(), [], set()
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
    page.set_viewport_size({"width": 900, "height": 500})
    page.goto(f"{address}?size=8x4")
    assert settle(page) == ""
    yield page
    page.close()
    assert not errors and hosts == {address.split("/")[2]}


def edit(page, text):
    page.locator(".cm-content").press("Control+a")
    page.keyboard.insert_text(text)
    return settle(page)


def test_an_edit_shows_and_an_error_is_marked(visit):
    assert edit(visit, FLAT.format("1.0, 0.2, 0.0")) == ""
    eventually(lambda: canvas_pixels(visit)[1, 1].tolist(), [255, 51, 0])
    assert "error[" in edit(visit, "-- 𝛑\n" + FLAT.format("1.0, nothing, 0.0"))
    assert visit.text_content(".cm-lintRange-error") == "nothing"


def test_types_and_listings(visit):
    edit(visit, "entry main(xs: []f32) f32 = let half = 0.5 in f32.sum(xs) * half")
    box = visit.get_by_text("0.5", exact=True).bounding_box()
    visit.mouse.move(box["x"] - 40, box["y"] + 8)
    assert visit.text_content(".cm-tooltip pre") == "half: f32"
    for view, part in [
        ("WGSL", "@compute"),
        ("GLSL", "#version"),
        ("Explain", "main"),
        ("SSA", "mul"),
    ]:
        visit.get_by_label(view).check()
        settle(visit)
        assert part in visit.text_content("#listing")
    visit.get_by_label("Result").check()
    visit.fill("textarea", "[1, 2, 4]")
    visit.click("form button")
    eventually(lambda: visit.text_content("form pre"), "3.5")


def test_a_form_beside_a_frame_takes_ranges(visit):
    frame = "entry frame(screen: render_target<vec4f32>) render_target<vec4f32> =\n"
    frame += "  fullscreen(screen, |_| @[0.0, 0.2, 1.0, 1.0])\n"
    assert edit(visit, frame + "entry same(xs: []i32) []i32 = xs") == ""
    eventually(lambda: canvas_pixels(visit)[1, 1].tolist(), [0, 51, 255])
    for text, shown in {
        "0..<3": "[0, 1, 2]",
        "-1...1": "[-1, 0, 1]",
        "3..>1": "[3, 2]",
        "3..<1": "[]",
        "1..3..<8": "[1, 3, 5, 7]",
        "1..3..>-8": "[]",
        "6..3...0": "[6, 3, 0]",
        "0..<1.5": "SyntaxError: in `xs`, an integer should be in place of `1.5`",
        "0..<2_000_000_000": "RangeError: in `xs`, a range has over 16777216 elements",
    }.items():
        visit.fill("textarea", text)
        visit.click("form button")
        eventually(lambda: visit.text_content("form pre"), shown)
    edit(visit, frame)
    assert not visit.is_visible("form")


def test_only_the_last_of_quick_edits_counts(visit):
    edit(visit, FLAT.format("0.0, 0.0, 0.0").removesuffix("0.0]"))
    visit.keyboard.type("1.0] * 0.2")
    assert settle(visit) == ""
    eventually(lambda: canvas_pixels(visit)[1, 1].tolist(), [0, 0, 51])


def test_endless_loops_stop(visit):
    shader = "#[fragment] entry paint(#[varying(0)] uv: vec2f32) f32 = "
    assert "stopped after 20000 rounds" in edit(visit, shader + ENDLESS.format("uv.x + 1.0"))
    edit(visit, "entry main(y: f32) f32 = " + ENDLESS.format("y"))
    visit.fill("textarea", "1")
    visit.click("form button")
    visit.click("#stop")
    eventually(lambda: visit.text_content("form pre"), "Error: it was stopped")
    visit.fill("textarea", "0.25")
    visit.click("form button")
    eventually(lambda: visit.text_content("form pre"), "0.25")
    visit.click("#run")


def test_an_example_with_imports_and_an_image(visit):
    visit.select_option("#examples", label="gallery/rain")
    assert settle(visit) == ""
    assert canvas_pixels(visit).std() > 5


def test_a_link_waits_for_the_visitor_and_work_is_kept(visit):
    text = "-- <img src=x onerror=alert(1)>\n" + FLAT.format("0.0, 1.0, 0.0")
    edit(visit, text)
    visit.click("#share")
    visit.goto(visit.input_value("#link"))
    visit.wait_for_selector("#held")
    visit.reload()
    assert settle(visit) == ""
    assert visit.inner_text(".cm-content").split() == text.split()
    assert visit.is_visible("#held") and not visit.is_visible("canvas")
    visit.locator(".cm-content").press("Control+Enter")
    visit.wait_for_selector("canvas")
    eventually(lambda: canvas_pixels(visit)[1, 1].tolist(), [0, 255, 0])
    visit.set_viewport_size({"width": 360, "height": 640})
    assert visit.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("name", ["index.html", "examples/index.json"])
def test_a_file_of_the_users_is_not_replaced(cli, tmp_path, address, name):
    (tmp_path / "examples").mkdir()
    (tmp_path / name).write_text("Mine")
    assert "is not Wyn's" in cli("playground", "-o", ".", status=2).err
    assert (tmp_path / name).read_text() == "Mine"


def test_a_page_compiles_what_its_build_lacks(page, site, address, programs):
    (site.folder / "sources" / "lib").mkdir(parents=True)
    (site.folder / "sources" / "lib" / "two.wyn").write_text("def two = 2")
    (site.folder / "sources" / "late.wyn").write_text(
        'import "lib/two"\nentry f(x: i32) i32 = x * two'
    )
    page.goto(f"{site.url}/blank.html")
    script = """async () => {
      const { openManifest } = await import("/playground/wyn.js");
      const { Compiler } = await import("/playground/wyn-compiler.js");
      const built = await openManifest("/programs", { compile: new Compiler().from("/sources") });
      return (await built.load("late")).run("f", { x: 21 });
    }"""
    assert page.evaluate(script) == 42
