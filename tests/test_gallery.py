"""The gallery, drawn small on both GPU targets, against the interpreter's value for each pixel."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from wyn import stages
from wyn.api.reference import run_entry
from wyn.cli.main import execute
from wyn.core.interpreter.entries import supplied_parameters
from wyn.options import Options
from wyn.syntax.files import read_source

pytestmark = pytest.mark.sampled(3)

ROOT = Path(__file__).parent.parent
GALLERY = ROOT / "testfiles" / "gallery"

WIDTH, HEIGHT = 32, 18
TIME = 1.5
EVERY_PIXEL = [(x, y) for y in range(HEIGHT) for x in range(WIDTH)]
TOLERANCE = 2 / 255


def scattered(count):
    """Pixels from all over the picture, by the R2 sequence."""
    points = (0.5 + np.arange(count)[:, None] * [0.7548777, 0.5698403]) % 1
    return [(int(x * WIDTH), int(y * HEIGHT)) for x, y in points]


class Reference:
    """A program in the interpreter. Arguments go by name, and spare ones are ignored."""

    def __init__(self, name, **values):
        checked = stages.parse(read_source(GALLERY / f"{name}.wyn")).resolve().check()
        program = checked.monomorphize(Options()).program
        self.entries = {entry.interface.name: entry for entry in program.entries}
        self.values = {"iResolution": (WIDTH, HEIGHT), "iTime": TIME, **values}

    def run(self, entry, **values):
        values = self.values | values
        entry = self.entries[entry]
        return run_entry(
            entry, [values[each.name] for each in supplied_parameters(entry.interface)]
        )

    def shade(self, entry, pixels, **values):
        return {
            (x, y): self.run(entry, pixel=(x + 0.5, y + 0.5, 0, 1), **values).value
            for x, y in pixels
        }


@pytest.fixture(params=["wgsl", "spirv"])
def compare(request, tmp_path):
    def draw_and_compare(name, expected, *arguments):
        output = tmp_path / "picture.npy"
        common = ["--size", f"{WIDTH}x{HEIGHT}", "--time", str(TIME), "-t", request.param]
        source = str(GALLERY / f"{name}.wyn")
        assert execute(["render", source, "-o", str(output), *common, *arguments]) == 0
        picture = np.load(output)
        colours = np.clip(list(expected.values()), 0, 1)
        assert np.ptp(colours[:, :3], axis=0).min() > 0.2, "these pixels are too alike to tell"
        wrong = {
            (x, y): (picture[y, x], colour)
            for (x, y), colour in zip(expected, colours, strict=True)
            if not np.allclose(picture[y, x], colour, rtol=0, atol=TOLERANCE)
        }
        assert not wrong

    return draw_and_compare


@functools.cache
def painted(name, count, samples=1):
    return Reference(name, samples=samples).shade("paint", scattered(count))


@pytest.mark.parametrize(("name", "count"), [("raymarch", 40), ("chess", 40), ("lake", 24)])
def test_one_fragment_entry(compare, name, count):
    compare(name, painted(name, count))


def test_several_samples_to_a_pixel(compare):
    compare("newton", painted("newton", 100, samples=3), "samples=3")


def view():
    """Smooth, as devices filter with only a few bits of each weight."""
    y, x = np.mgrid[0:32, 0:64] / 32
    channels = [x / 2, y, 0.5 + 0.5 * np.sin(5 * x + 3 * y), np.ones_like(x)]
    return np.stack(channels, axis=-1).astype(np.float32)


@functools.cache
def rain():
    levels = [view()]
    while levels[-1].size > 4:
        height, width, _ = levels[-1].shape
        levels.append(levels[-1].reshape(max(height // 2, 1), -1, width // 2, 2, 4).mean((1, 3)))
    return Reference("rain", view=levels, lookup=None).shade("paint", scattered(150))


def test_a_texture_with_mip_levels(compare, tmp_path):
    np.save(tmp_path / "view.npy", view())
    compare("rain", rain(), f"view=@{tmp_path / 'view.npy'}")


@functools.cache
def marbles(frames):
    reference, pixels = Reference("marbles"), scattered(60)
    film = np.zeros((HEIGHT, WIDTH, 4), np.float32)
    for frame in range(frames):
        for (x, y), total in reference.shade("gather", pixels, so_far=film, iFrame=frame).items():
            film[y, x] = total
    return reference.shade("show", pixels, sums=film)


def test_a_render_target_with_history(compare):
    compare("marbles", marbles(3), "--frames", "3")


@functools.cache
def coral(frames):
    reference = Reference("coral")
    blank = chemicals = np.zeros((HEIGHT, WIDTH, 4), np.float32)
    for frame in range(frames):
        chemicals = reference.run("react", before=chemicals, now=blank, iFrame=frame).written["now"]
    relief = reference.run("emboss", now=chemicals, out=blank).written["out"]
    return reference.shade("show", EVERY_PIXEL, now=chemicals, shape=relief, iFrame=frames - 1)


@pytest.mark.slow
def test_compute_passes_with_history(compare):
    compare("coral", coral(5), "--frames", "5")


@functools.cache
def galaxies(count, frames):
    reference = Reference("galaxies")
    bodies = {"position": np.zeros((count, 3)), "velocity": np.zeros((count, 3))}
    for frame in range(frames):
        bodies = reference.run("advance", bodies=bodies, iFrame=frame).value
    counts = reference.run("expose", advance_output=bodies).value
    return reference.shade("show", EVERY_PIXEL, advance_output=bodies, expose_output=counts)


def test_buffer_feedback(compare):
    feedback = ["--feedback", "advance:bodies=advance_output", "--frames", "5"]
    compare("galaxies", galaxies(100, 5), "bodies=[100]body", *feedback)


def nearest_triangle(clip, x, y):
    """Its index and its corners' weights at a pixel, or None if a device might pick another."""
    across = (clip[..., 0] / clip[..., 3] + 1) * WIDTH / 2 - (x + 0.5)
    down = (1 - clip[..., 1] / clip[..., 3]) * HEIGHT / 2 - (y + 0.5)
    areas = np.cross(across, down)
    with np.errstate(divide="ignore", invalid="ignore"):
        flat = areas / areas.sum(axis=1, keepdims=True)
        depth = (flat * clip[..., 2] / clip[..., 3]).sum(axis=1)
    margin = flat.min(axis=1)
    candidates = np.flatnonzero((margin > -0.05) & (clip[..., 2] > 0).all(axis=1))
    if not candidates.size:
        return None
    nearest = candidates[depth[candidates].argmin()]
    weights = flat[nearest] / clip[nearest, :, 3]
    return (nearest, weights / weights.sum()) if margin[nearest] > 0.05 else None


@functools.cache
def basalt(side):
    reference = Reference("basalt", side=side)
    vertices = [
        reference.run("column", vertex=vertex, instance=instance).value
        for instance in range(side * side)
        for vertex in range(54)
    ]
    clip, p, normal, rim, cell = (
        np.reshape(output, (-1, 3, *np.shape(output[0]))) for output in zip(*vertices, strict=True)
    )
    expected = {}
    for x, y in scattered(100):
        if found := nearest_triangle(clip, x, y):
            i, weights = found
            smooth = {"p": weights @ p[i], "normal": weights @ normal[i], "rim": weights @ rim[i]}
            expected[x, y] = reference.run("stone", cell=cell[i, 0], **smooth).value
    assert len(expected) > 40
    return expected


@pytest.mark.slow
def test_instances_varyings_and_depth(compare):
    draw = ["--instances", "36", "--vertices", "54", "--depth", "less"]
    compare("basalt", basalt(6), "side=6", *draw)


def test_the_manual_shows_every_program():
    manual = (ROOT / "docs" / "gallery.md").read_text()
    names = sorted(path.stem for path in GALLERY.glob("*.wyn"))
    assert sorted(re.findall(r"^wyn render (\w+)\.wyn", manual, re.MULTILINE)) == names
    for name in names:
        assert f"(images/{name}.jpg)" in manual
        with Image.open(ROOT / "docs" / "images" / f"{name}.jpg") as image:
            image.verify()
