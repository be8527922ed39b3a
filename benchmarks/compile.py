"""Times the compiler as a whole process, in multiples of B: `python -c "import click, lark"`.

Exits with 1 if a target is missed.
"""

from __future__ import annotations

import asyncio
import compileall
import os
import re
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from operator import truediv
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click

import wyn

TESTFILES = Path(__file__).parent.parent / "testfiles"
SHORT_LINES = range(15, 26)
SCENES = ("chess", "lake")
GROWTH = 10
_FRESH = count()


class Cost(NamedTuple):
    wall: float
    cpu: float
    memory: float


def short_programs() -> dict[str, str]:
    texts = {path.stem: path.read_text("utf-8") for path in TESTFILES.glob("workloads/*.wyn")}
    return {name: texts[name] for name in sorted(texts) if texts[name].count("\n") in SHORT_LINES}


def shader(copies: int) -> str:
    """Two scenes of the gallery and their library in one file. No two copies have equal code."""

    def read(name: str) -> str:
        text = (TESTFILES / f"gallery/{name}.wyn").read_text("utf-8")
        text = re.sub(r'= import "(\w+)"', lambda m: f"= {{\n{read(f'lib/{m[1]}')}}}", text)
        return re.sub(r'import "lib/common"|#\[.*?\]\s', "", text).replace("\nentry ", "\ndef ")

    scenes = read("lib/common") + "".join(
        f"module {each} = {{\n{read(each)}}}\n" for each in SCENES
    )
    modules, calls = [], []
    for number in range(copies):
        varied = re.sub(r"\b\d+\.\d*[1-9]\b", rf"\g<0>0{number}", scenes) if number else scenes
        modules.append(f"module copy{number} = {{\n{varied}}}\n")
        calls += [f"copy{number}.{name}.paint(pixel, size, time, samples)" for name in SCENES]
    return f"""{"".join(modules)}
#[fragment]
entry paint(#[builtin(frag_coord)] pixel: vec4f32, #[uniform(binding=0)] size: vec2f32,
            #[uniform(binding=1)] time: f32, #[uniform(binding=2)] samples: i32) vec4f32 =
  {" + ".join(calls)}
"""


def python(*arguments: str) -> Cost:
    start = time.perf_counter()
    child = os.posix_spawn(sys.executable, [sys.executable, *arguments], os.environ)
    _, status, usage = os.wait4(child, 0)
    if status:
        raise click.ClickException(f"`python {' '.join(arguments)}` failed")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)


def compiling(file: Path, target: str, text: str | None = None) -> Cost:
    """A new `text` gets a comment of its own, so that the cache does not have it."""
    if text is not None:
        file.write_text(f"{text}-- {next(_FRESH)}\n", "utf-8")
    return python("-m", "wyn", "compile", str(file), "-t", target)


async def editing(file: Path, edits: int) -> float:
    """The median time from a keystroke to its diagnostics. Each makes or mends an error."""
    from lsprotocol import types as lsp
    from pygls.lsp.client import LanguageClient

    client, published = LanguageClient("bench", "1"), asyncio.Queue()
    client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda news: published.put_nowait(news))
    await client.start_io(sys.executable, "-m", "wyn", "lsp")
    await client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities()))
    uri, text = file.as_uri(), shader(1)
    client.text_document_did_open(
        lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(uri, "wyn", 0, text))
    )
    await published.get()
    places = [
        lsp.Position(number, found.start())
        for number, line in enumerate(text.splitlines())
        if "--" not in line and (found := re.search(r"(?<= )\d\.\d", line))
    ]
    times = []
    for at in places[:: max(1, 2 * len(places) // edits)]:
        after = lsp.Position(at.line, at.character + 1)
        for where, typed in ((lsp.Range(at, at), "!"), (lsp.Range(at, after), "")):
            version = lsp.VersionedTextDocumentIdentifier(len(times) + 1, uri)
            change = lsp.TextDocumentContentChangePartial(where, typed)
            start = time.perf_counter()
            client.text_document_did_change(lsp.DidChangeTextDocumentParams(version, [change]))
            found = (await published.get()).diagnostics
            times.append(time.perf_counter() - start)
            if bool(found) != bool(typed):
                raise click.ClickException(f"wrong diagnostics for line {at.line + 1}: {found}")
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    return median(times)


def measure(file: Path, targets: Sequence[str], rounds: int) -> dict[tuple[str, str], Cost]:
    """B, and for each case the median of its ratios to a run just before it: a machine drifts."""
    short, large, huge = short_programs(), shader(1), shader(GROWTH)
    costs = defaultdict(list)

    def record(case: str, target: str, text: str | None, unit: Cost | None = None) -> Cost:
        if unit is None:
            costs["B", ""].append(unit := python("-c", "import click, lark"))
        cost = compiling(file, target, text)
        costs[case, target].append(Cost(*map(truediv, cost, unit)))
        return cost

    for turn in range(rounds):
        for target in targets:
            for name, text in short.items():
                record(name, target, text)
            record("cached", target, None)
            if target != "wasm":
                one = record("shader", target, large)
                record("cached shader", target, None)
                if turn % 3 == 0:
                    record("huge", target, huge, one)
    return {key: Cost(*map(median, zip(*found, strict=True))) for key, found in costs.items()}


def report(case: str, ratios: Sequence[float | None], most: float | None = None) -> bool:
    """Prints a row, and returns whether it meets its target."""
    is_met = all(ratio <= most for ratio in ratios if ratio and most)
    cells = "".join(f"{ratio:8.2f}" if ratio else " " * 8 for ratio in ratios)
    print(f"{case:36}{most or '':>8}{cells}{'' if is_met else '  missed'}")
    return is_met


@click.command(help=__doc__)
@click.option("-t", "--target", "targets", multiple=True, default=("spirv", "wgsl", "wasm"))
@click.option("--rounds", default=9, show_default=True, type=click.IntRange(1))
@click.option("--cpu", is_flag=True, help="Count CPU time, which is steadier on a busy machine.")
def main(targets: tuple[str, ...], rounds: int, cpu: bool) -> None:
    compileall.compile_dir(Path(wyn.__file__).parent, quiet=1)  # As installing does.
    with TemporaryDirectory() as folder:
        os.environ.update(WYN_CACHE="1", WYN_CACHE_DIR=folder)
        costs = measure(Path(folder, "program.wyn"), targets, rounds)
        edit = asyncio.run(editing(Path(folder, "program.wyn"), 10 * rounds))

    def ratios(case: str, of: str = "cpu" if cpu else "wall") -> list[float | None]:
        return [getattr(costs.get((case, target)), of, None) for target in targets]

    unit, text = costs["B", ""], shader(1)
    print(f"B is {1000 * unit.wall:.0f} ms, and {1000 * unit.cpu:.0f} ms of CPU time.")
    print(f"The shader has {len(text.splitlines())} lines and {len(text)} characters.\n")
    print(f"{'':36}{'at most':>8}{''.join(f'{target:>8}' for target in targets)}")
    short = {name: ratios(name) for name in short_programs()}
    for name, row in short.items():
        report(f"  {name}", row)
    by_target = list(zip(*short.values(), strict=True))
    met = [
        report("20 lines, the median, in B", list(map(median, by_target)), 2.5),
        report("20 lines, the slowest, in B", list(map(max, by_target)), 2.5),
        report("The shader, in B", ratios("shader"), 8),
        report("20 lines, cached, in B", ratios("cached"), 1),
        report("The shader, cached, in B", ratios("cached shader"), 1),
        report("Diagnostics after an edit, in B", [edit / unit.wall], 0.5),
        report(f"{GROWTH} shaders, in the time of one", ratios("huge"), 12),
        report(f"{GROWTH} shaders, in the memory of one", ratios("huge", "memory"), 12),
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
