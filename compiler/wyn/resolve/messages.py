"""The wording of errors about names, written types and modules."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Final

from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.diagnostics.source import Span
from wyn.resolve.prelude import vector_functions
from wyn.syntax.ast import Binary, Name

_FOREIGN_TYPES: Final = {
    **{"int": "i32", "uint": "u32", "float": "f32", "double": "f64"},
    **{f"{shape}{n}": f"{shape}{n}f32" for shape in ("vec", "mat") for n in (2, 3, 4)},
    **{f"{sign}vec{n}": f"vec{n}{sign}32" for sign in "iu" for n in (2, 3, 4)},
}
_IN_A_UNIFORM: Final = "an entry receives it as a parameter, as in `#[uniform(binding=0)] {}`"
_FOREIGN_VALUES: Final = {
    **dict.fromkeys(("inversesqrt", "inverseSqrt"), "Wyn calls it `f32.rsqrt`"),
    **dict.fromkeys(
        ("dpdx", "ddx", "dpdy", "ddy"), "the derivatives are `f32.dFdx` and `f32.dFdy`"
    ),
    **dict.fromkeys(
        ("texture", "texture2D", "textureLod", "textureSample", "textureSampleLevel"),
        "write `texture_sample(texture, sampler, uv, level)`",
    ),
    **dict.fromkeys(("texelFetch", "textureLoad"), "write `texture_load(texture, xy, level)`"),
    **dict.fromkeys(("imageStore", "textureStore"), "write `image with [xy] = colour`"),
    **dict.fromkeys(("floatBitsToUint", "bitcast"), "see `f32.to_bits` and `f32.from_bits`"),
    **dict.fromkeys(("gl_FragCoord", "fragCoord"), "add `#[builtin(frag_coord)] at: vec4f32`"),
    **dict.fromkeys(("fold", "foldl"), "write `reduce(op, ne, xs)`, or a `loop` over `xs`"),
    **dict.fromkeys(("break", "continue"), "a `loop` ends early by the condition of its `while`"),
    "return": "there is no `return`: a function's body is its result",
    "saturate": "write `clamp(x, 0.0, 1.0)`",
    "select": "write `if c then a else b`",
    "fmod": "write `x % y`, or `f32.mod(x, y)` for the sign of `y`",
    "range": "write `iota(n)` or `a..<b`",
    "indices": "write `iota(length(xs))`",
    "not": "negation is `!`",
    "True": "write `true`",
    "False": "write `false`",
    "PI": "write `f32.pi`",
    "++": "arrays are joined by `concat(xs, ys)`",
    "iTime": _IN_A_UNIFORM.format("iTime: f32"),
    "iFrame": _IN_A_UNIFORM.format("iFrame: i32"),
    "iMouse": _IN_A_UNIFORM.format("iMouse: vec4f32"),
    "iResolution": _IN_A_UNIFORM.format("iResolution: vec3f32"),
}


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def near(name: str, candidates: Iterable[str], likeness: float = 0.65) -> str | None:
    from difflib import get_close_matches  # Only a faulty program pays for the import.

    folded = {other.lower(): other for other in sorted(candidates) if other != name}
    matches = get_close_matches(name.lower(), folded, n=1, cutoff=likeness)
    return f"did you mean `{folded[matches[0]]}`?" if matches else None


def unknown(name: Name, what: str, candidates: list[str], is_math: bool) -> Diagnostic:
    text = name.text
    help = near(text, candidates)
    if what == "value" and is_math:
        help = f"write `f32.{text}`, or put `open f32` at the top of the file"
        help += f"; for vectors, `vec.{text}`" if text in vector_functions() else ""
    elif what in ("value", "operator") and text in _FOREIGN_VALUES:
        help = near(text, candidates, 0.85) or _FOREIGN_VALUES[text]
    elif what == "value" and re.fullmatch(r"mat\d(x\d)?(f\d\d)?", text):
        help = "a matrix is written by its columns, as in `@[[a, b], [c, d]]`"
    elif what == "value" and "vec" in text and text in _FOREIGN_TYPES:
        help = "a vector is written `@[x, y, z]`"
    elif what in ("value", "type") and text in _FOREIGN_TYPES:
        help = f"Wyn calls it `{_FOREIGN_TYPES[text]}`"
    message = f"there is no {what} named `{text}`"
    if what == "type":
        return Diagnostic("unknown-type", message, Label(name.span), help=help)
    if what == "value":
        message = f"`{text}` is not defined"
    return Diagnostic("unknown-name", message, Label(name.span), help=help)


def type_parameter_as_value(name: Name) -> Diagnostic:
    message = f"`{name.text}` is a type parameter, and no function"
    help = f"to convert a scalar to it, write `convert(x)`, or `(convert(x): {name.text})`"
    return Diagnostic("unknown-name", message, Label(name.span), help=help)


def foreign_slice(stop: Name) -> Diagnostic:
    return Diagnostic(
        "unknown-type",
        f"there is no type named `{stop.text}`",
        Label(stop.span),
        help="a `:` gives a type: a slice is written `xs[i..j]`",
    )


def foreign_comment(name: Name) -> Diagnostic:
    return Diagnostic(
        "unknown-name",
        f"`{name.text}` is not defined",
        Label(name.span),
        help="`//` divides integers: comments start with `--`",
    )


def entry_as_value(name: Name, entry: Span) -> Diagnostic:
    return Diagnostic(
        "entry-as-value",
        f"`{name.text}` is an entry, so only the host can call it",
        Label(name.span),
        (Label(entry, "declared here"),),
        "move its body into a `def`, and call that from both places",
    )


def unknown_member(
    module: Span, space: str, name: Name, members: Iterable[str], home: str | None
) -> Diagnostic:
    return Diagnostic(
        "unknown-member",
        f"module `{module.text}` has no {space} named `{name.text}`",
        Label(name.span),
        help=f"write `{home}.{name.text}`" if home else near(name.text, members),
    )


def hidden_member(module: Span, name: Name) -> Diagnostic:
    return Diagnostic(
        "unknown-member",
        f"the module type of `{module.text}` does not list `{name.text}`",
        Label(name.span),
        help=f"add `{name.text}` to the module type",
    )


def not_a_module(span: Span) -> Diagnostic:
    return Diagnostic("not-a-module", f"`{span.text}` is not a module with members", Label(span))


def not_a_value(span: Span) -> Diagnostic:
    return Diagnostic(
        "not-a-value",
        f"`{span.text}` is a module, not a value",
        Label(span),
        help=f"select one of its members, as in `{span.text}.name`",
    )


def not_a_functor(span: Span) -> Diagnostic:
    return Diagnostic("not-a-functor", "this module takes no argument", Label(span))


def duplicate(what: str, name: Name, first: Span) -> Diagnostic:
    return Diagnostic(
        "duplicate-name",
        f"the {what} `{name.text}` appears twice",
        Label(name.span),
        (Label(first, "first here"),),
    )


def uneven_alternatives(name: str, lacking: Span, binder: Span) -> Diagnostic:
    return Diagnostic(
        "uneven-alternatives",
        f"`{name}` is not bound by every alternative",
        Label(lacking, f"this does not bind `{name}`"),
        (Label(binder, "but this does"),),
    )


def unused(name: str, span: Span) -> Diagnostic:
    return Diagnostic(
        "unused-binding",
        f"`{name}` is never used",
        Label(span),
        help=f"remove it, or call it `_{name}`",
        severity="warning",
    )


def negated_base(power: Binary) -> Diagnostic:
    base, exponent = power.left.span.text, power.right.span.text
    is_short = len(base + exponent) < 40 and "\n" not in base + exponent
    base, exponent = (base, exponent) if is_short else ("-x", "y")
    return Diagnostic(
        "negated-base",
        "the minus sign belongs to the base of this power",
        Label(power.left.span),
        help=f"write `-({base[1:].strip()} ** {exponent})`, or `({base}) ** {exponent}` if that "
        "is meant",
        severity="warning",
    )


def hides_opened(name: str, definition: Span, opening: Span) -> Diagnostic:
    return Diagnostic(
        "hidden-by-def",
        f"this `{name}` hides the one that is opened below it",
        Label(definition),
        (Label(opening, f"this has a `{name}` too"),),
        "rename it, or put it below the other to say that it is meant to",
        severity="warning",
    )


def cycle(what: str, name: str, span: Span) -> Diagnostic:
    return Diagnostic("cycle", f"the {what} `{name}` is defined in terms of itself", Label(span))


def import_cycle(span: Span, paths: list[str]) -> Diagnostic:
    paths = paths if len(paths) <= 6 else [*paths[:3], "...", *paths[-2:]]
    return Diagnostic(
        "import-cycle",
        f"files import each other: {' -> '.join(paths)}",
        Label(span),
        help="move what they share into a file that imports neither",
    )


def bad_import(span: Span, reason: str) -> Diagnostic:
    advice = "a path starts at the importing file's folder, or with an installed Python package"
    return Diagnostic("bad-import", reason, Label(span), help=advice)


def type_arguments(span: Span, name: str, wanted: list[str], problem: str) -> Diagnostic:
    return Diagnostic(
        "type-arguments",
        f"the type `{name}` {problem}",
        Label(span),
        help=f"write it as `{name}<{', '.join(wanted)}>`" if wanted else None,
    )


def unused_size(name: Name) -> Diagnostic:
    return Diagnostic(
        "unused-size", f"the type does not use its size `{name.text}`", Label(name.span)
    )


def undetermined_size(name: str, use: Span, binder: Span) -> Diagnostic:
    return Diagnostic(
        "undetermined-size",
        f"nothing gives the size `{name}` a value",
        Label(use, "needed here"),
        (Label(binder, "not the length of any array that is passed or bound"),),
        f"annotate an array as `[{name}]...`, or make it a parameter `{name}: i32`",
    )


def needs_lifting(name: Name, lifting: str) -> Diagnostic:
    content = "a function" if lifting == "^" else "an existential size"
    return Diagnostic(
        "lifted-type",
        f"`{name.text}` contains {content}",
        Label(name.span),
        help=f"declare it with `type{lifting}`",
    )


def lifted_element(span: Span, lifting: str) -> Diagnostic:
    content = "a function" if lifting == "^" else "an existential size"
    return Diagnostic(
        "lifted-type",
        f"an array's element cannot be a type that may contain {content}",
        Label(span),
    )


def too_lifted(actual: Name, lifting: str, wanted: Name) -> Diagnostic:
    return Diagnostic(
        "lifted-type",
        f"`{actual.text}` is a `type{lifting}`, which its module type does not allow",
        Label(actual.span),
        (Label(wanted.span, "required here"),),
    )


def existential_parameter(span: Span) -> Diagnostic:
    return Diagnostic(
        "existential-parameter",
        "a parameter cannot have an existential size",
        Label(span),
        help="write `[]`, which accepts an array of any size",
    )


def misplaced_unique(span: Span) -> Diagnostic:
    return Diagnostic(
        "misplaced-unique", "`*` can mark only the type of a parameter or a result", Label(span)
    )


def missing_members(span: Span, missing: list[tuple[str, Name]]) -> Diagnostic:
    """Each comes with what kind of member it is."""
    shown = missing[:3]
    listed = ", ".join([f"no {what} `{name.text}`" for what, name in shown])
    rest = f", and lacks {len(missing) - len(shown)} more" if missing != shown else ""
    return Diagnostic(
        "missing-member",
        f"this module has {listed}{rest}",
        Label(span),
        tuple([Label(name.span, "its module type requires this") for _, name in shown]),
    )


def wrong_kind_of_member(span: Span, what: str, name: Name) -> Diagnostic:
    return Diagnostic(
        "signature-mismatch",
        f"`{name.text}` in this module is not {what}",
        Label(span),
        (Label(name.span, "as its module type requires"),),
    )


def bad_refinement(span: Span) -> Diagnostic:
    return Diagnostic(
        "bad-refinement", f"the module type has no open type `{span.text}`", Label(span)
    )


def lone_sig(name: Name) -> Diagnostic:
    return Diagnostic(
        "missing-body", f"`{name.text}` has a `sig` but no `def` beside it", Label(name.span)
    )


def bodiless_module(name: Name) -> Diagnostic:
    return Diagnostic(
        "missing-body",
        f"the module `{name.text}` has no body",
        Label(name.span),
        help="add `= { ... }`",
    )


def past_limit(span: Span, what: str, limit: int, unit: str) -> Diagnostic:
    return Diagnostic("too-large", f"{what} passes the limit of {limit:,} {unit}", Label(span))
