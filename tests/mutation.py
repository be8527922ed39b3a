"""Damages the programs in testfiles/. Each result must compile, or get a diagnostic.

    python tests/mutation.py FIRST_SEED COUNT

A case is one declaration and those that it mentions, so that most of the time goes on the damage.
"""

import random
import re
import sys
import traceback
from collections import Counter
from functools import cache
from pathlib import Path

from wyn import stages
from wyn.artifact.profile import BASELINES
from wyn.core.depth import deep
from wyn.diagnostics.render import render
from wyn.errors import CompileError
from wyn.options import Options
from wyn.syntax import files, lexer, parser

ROOT = Path(__file__).parent.parent / "testfiles"
LONGEST = 1500
"""Characters of one case."""

PIECES = re.compile(r"\d+\.\d+|#?\w+|[-+*/%=!<>&^|.:]+|[#@]\[|\S")
ODDITIES = [
    *("0", "-1", "2147483647", "4294967296", "1e999", "0x", "1u8", "1i64", "0.5f16", "1f64", "1."),
    *("???", "_", "()", "[]", "{}", "@[1, 2]", "[1, 2]", "#a", "|x| x", "(+)", "f32", "true", "*"),
    *("$", "`", '"', "\\", ";", "//", "..", "?k.", "\t", "\r", "\0", "\xa0", "\u2212", "\ufeff"),
]


def kind(piece):
    """A piece that takes the place of one of its kind often leaves a program that parses."""
    if piece in lexer.KEYWORDS:
        return "keyword"
    if re.fullmatch(r"bool|(vec\d|mat[\dx]+)?[iuf]\d\d?", piece):
        return "type"
    if piece[-1].isalnum():
        return "number" if piece[0].isdigit() else "name"
    return "bracket" if piece[-1] in "()[]{}," else "operator"


@cache
def corpus():
    """Small programs with their paths, and the pieces of them all by kind."""
    programs = []
    for path in sorted(ROOT.rglob("*.wyn")):
        declarations = parser.parse(files.read_source(path)).declarations
        texts = [re.sub(r"--.*", "", each.span.text) for each in declarations]
        names = [getattr(getattr(each, "name", None), "text", None) for each in declarations]
        for number in range(len(texts)):
            chosen, words = [], set()
            for other in range(number, -1, -1):
                if other == number or names[other] is None or names[other] in words:
                    chosen.insert(0, texts[other])
                    words.update(PIECES.findall(texts[other]))
            if len(text := "\n".join(chosen)) <= LONGEST and "import" not in words:
                programs.append((str(path), text))
    pieces = {}
    for piece in PIECES.findall("\n".join(text for _, text in programs)):
        pieces.setdefault(kind(piece), []).append(piece)
    return programs, pieces


def damage(text, rng):
    programs, pieces = corpus()
    spans = [found.span() for found in PIECES.finditer(text)] or [(0, 0)]
    first = rng.randrange(len(spans))
    if kind(text[slice(*spans[first])] or "x") in ("bracket", "keyword"):
        first = rng.randrange(len(spans))  # Few changes to those get past the parser.
    start, end = spans[first]
    run_end = spans[min(first + rng.randrange(8), len(spans) - 1)][1]
    own = kind(text[start:end] or "x")
    match rng.randrange(8 if own in ("bracket", "keyword") else 24):
        case 0:
            return text[:start] + text[end:]
        case 1:
            return text[:start] + text[run_end:]
        case 2:
            return text[:run_end] + text[start:]
        case 3:
            return text[: rng.randint(start, end)]
        case 4:
            other = rng.choice(programs)[1]
            at = rng.randrange(len(other))
            return text[:start] + other[at : at + rng.randrange(60)] + text[end:]
        case 5:
            return text[:start] + chr(rng.randrange(256)) + text[start:]
        case 6 | 7:
            new = rng.choice(ODDITIES)
        case choice if choice % 2:
            new = rng.choice([p for p in PIECES.findall(text) if kind(p) == own] or ["x"])
        case _:
            new = rng.choice(pieces[own])
    return text[:start] + new + text[end:]


def case(seed):
    rng = random.Random(seed)
    path, text = rng.choice(corpus()[0])
    for _ in range(rng.choice((1, 1, 1, 2, 3))):
        text = damage(text, rng)
    options = Options(checks=rng.random() < 0.5, fill_holes=True, verify=True)
    return path, text, rng.choice(list(BASELINES.values())), options


def outcome(seed):
    """The code of the first error, or `compiled`. Any exception is a fault in the compiler."""
    path, text, profile, options = case(seed)
    try:
        stages.compile(files.decode(path, text.encode()), profile, options)
    except CompileError as error:
        assert all(map(render, error.diagnostics))
        return next(found.code for found in error.diagnostics if found.severity == "error")
    return "compiled"


@deep
def campaign(seeds):
    """Prints each fault, and counts the outcomes."""
    counts = Counter()
    for seed in seeds:
        try:
            counts[outcome(seed)] += 1
        except Exception:
            counts["fault"] += 1
            print(f"seed {seed}:\n{case(seed)[1]}\n{traceback.format_exc(-4)}", flush=True)
    return counts


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    counts = campaign(range(first, first + count))
    print(f"{count} cases from seed {first}:", dict(counts.most_common()))
    sys.exit("fault" in counts)
