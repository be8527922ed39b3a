"""Productions at the edges: lengths that are computed, ends of ranges, and checks that may fail."""

from fuzz.arrays import closed, element_for, lambda_over, opened, source_of
from fuzz.control import is_open
from fuzz.generator import production
from fuzz.terms import BOOL, I32, RARE_INTEGERS, U32, Array, Size, escaped, term

CHECKED = "-- checked"
"""Ends the line before an operation whose value is returned, so that its check must stay."""


@production(9, Array)
def refitted(g, type, scope, fuel):
    """Its length is computed, and comes out as the one that is wanted."""
    if is_open(type):
        return None
    whole, cut, n = g.name(), g.name("k"), type.size.name
    if g.chance(0.6):
        other = lambda_over(g, BOOL, [type], scope, fuel / 3)
        made = g.pick(
            f"let (yes, no) = partition({cut}, {whole}) in concat(no, yes)",
            f"concat(filter({cut}, {whole}), filter(|x| !{cut}(x), {whole}))",
            f"concat(filter({cut}, {whole}), {whole})[..{n}]",
        )
        binding = f"let {cut}: ({escaped(type.element)}) -> bool = {{}}"
    else:
        other, binding = g.term(I32, scope, 1), f"let {cut} = clamp({{}}, 0, {n})"
        made = f"concat({whole}, {whole})[{cut}..{cut} + {n}]"
    stated = f" :> [{n}]{escaped(type.element)}" * g.chance(0.5)
    template = f"(let {whole} = {{}} {binding} in ({made}){stated})"
    return term(type, template, g.term(type, scope, fuel * 2 / 3), other)


def computed_rows(g, element, scope, fuel):
    """A map whose rows each work out their own length. Often they agree."""
    rows = g.size(scope, min(g.room(scope), 40))
    source = Array(element_for(g, rows, scope), rows)
    width = Size(None, max(min(g.room(scope) // max(rows.estimate, 1), 9), 1))
    function = lambda_over(g, Array(element, width), [source], scope, fuel / 2)
    type = Array(Array(element, width), rows)
    return term(type, "map({}, {})", function, g.term(source, scope, fuel / 2))


@production(2, Array)
def joined_rows(g, type, scope, fuel):
    if not is_open(type) or type.size.estimate < 9:
        return None
    rows = computed_rows(g, type.element, scope, fuel)
    return term(type, "flatten(map({}, {}))", *rows.children)


@production(5, Array)
def inner_slice(g, type, scope, fuel):
    if is_open(type) or not isinstance(type.element, Array):
        return None
    rows, width, cut = type.size.name, type.element.size.name, g.name("k")
    wide = f"map(|row| concat(row, row), {{}})[..{rows}, {cut}..{cut} + {width}]"
    parts = g.term(I32, scope, 0), g.term(type, scope, fuel)
    return term(type, f"(let {cut} = clamp({{}}, 0, {width}) in {wide})", *parts)


@production(3, Array)
def range_at_an_end(g, type, scope, fuel):
    if not is_open(type) or type.element not in (I32, U32, *RARE_INTEGERS):
        return None
    integer, near = type.element, g.name()
    (low, high), step = map(integer.literal, integer.limits), integer.literal(g.pick(2, 3, 100))
    form = g.pick(
        f"{high} - {near}...{high}",
        f"{high} - {near}..<{high}",
        f"{low} + {near}..>{low}",
        f"{low}...{low} + {near}",
        f"{high} - {step} - {near}..{high} - {near}...{high}",
        f"{low} + {step} + {near}..{low} + {near}...{low}",
        f"{low}..{integer.literal(sum(integer.limits) // 2)}...{high}",
    )
    return term(type, f"(let {near} = {integer}({{}} & 7) in {form})", g.term(I32, scope, fuel))


def checked(g, scope, fuel):
    """An operation that fails for some inputs. It has a line to itself."""
    element = g.pick(I32, I32, Array(I32, g.size(scope, 9)))
    array = opened(closed(g, source_of(g, element, scope), scope))
    xs, ys, i, j = (g.name() for _ in range(4))
    options = [
        (element, f"{xs}[{i}]"),
        (array, f"{xs}[{i}..{j}]"),
        (I32, f"length({xs}[{i}..{j}])"),
        (array, f"{xs} with [{i}] = {ys}[{j}]"),
        (array, f"map2(|x, _| x, {xs}, {ys})"),
        (I32, f"length(zip({xs}, {ys}))"),
        (I32, f"assert({i} < {j}, {j})"),
        (Array(I32, array.size), f"map(length, map(|k| iota(k & {i}), indices({xs})))"),
        (Array(array, array.size), f"tabulate({j}, |k| {xs}[..min(k * {i}, 1)])"),
        (I32, f"length([{xs}, {ys}][{i} & 1])"),
        (I32, f"length((if {i} < 2 then -2147483647 else 0)..<1 + ({j} & 1))"),
    ]
    if element != I32:
        options.append((array, f"{xs}[.., {i}..{j}]"))
    type, operation = g.pick(*options)
    bindings = f"let ({xs}, {ys}) = ({{}}, {{}}) let ({i}, {j}) = ({{}} % 4, {{}} % 5) in"
    parts = g.terms([array, array, I32, I32], scope, fuel)
    return term(type, f"({bindings} {CHECKED}\n{operation}\n)", *parts)
