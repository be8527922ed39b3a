"""Productions that make arrays, and that take them apart."""

from fuzz.control import binding, is_open
from fuzz.generator import ANY_TYPE, NO_FUEL, production
from fuzz.operators import operator
from fuzz.terms import (
    BOOL,
    I32,
    Array,
    Product,
    Scalar,
    Size,
    Sum,
    escaped,
    holds,
    pair,
    term,
    weight,
)


def closed(g, type, scope):
    return Array(type.element, g.size(scope, type.size.estimate)) if is_open(type) else type


def opened(type):
    return Array(type.element, Size(None, type.size.estimate))


def source_of(g, element, scope, *, open=0.35):
    """A type for an array of `element` to consume, preferably that of a variable."""
    room = max(g.room(scope) // weight(element), 1)
    arrays = [value.type for value in scope.values if isinstance(value.type, Array)]
    size = g.recent([t.size for t in arrays if t.element == element and t.size.estimate <= room])
    type = Array(element, size if size and g.chance(0.6) else g.size(scope, room))
    return opened(type) if g.chance(open) else type


def element_for(g, size, scope):
    arrays = [value.type for value in scope.values if isinstance(value.type, Array)]
    room = max(g.room(scope) // max(size.estimate, 1), 1)
    held = g.recent([t.element for t in arrays if t.size == size and weight(t.element) <= room])
    return held if held and g.chance(0.7) else g.element_type(scope, room)


def lambda_over(g, result, arrays, scope, fuel):
    inner, names = scope.times(arrays[0].size.estimate), [g.name("x") for _ in arrays]
    for name, array in zip(names, arrays, strict=True):
        inner = inner.bind(name, array.element)
    return term(None, f"|{', '.join(names)}| {{}}", g.term(result, inner, fuel + 0.7))


def fold(g, type, scope, commutes=False):
    chosen = operator(g.random, type, commutes, scope)
    return escaped(f"{chosen.function}, {chosen.neutral}")


@production(22, Array)
def mapped(g, type, scope, fuel):
    count = 1 if is_open(type) else g.pick(1, 1, 1, 2, 2, 3)
    sources = [Array(element_for(g, type.size, scope), type.size) for _ in range(count)]
    inside, outside = g.split(fuel, 2)
    function = lambda_over(g, type.element, sources, scope, inside)
    template = f"map{count if count > 1 else ''}({{}}{', {}' * count})"
    return term(type, template, function, *g.terms(sources, scope, outside))


@production(16, Array)
def tabulated(g, type, scope, fuel):
    return g.tabulated(type, scope, fuel + 0.7)


@production(7, Array)
def stencil(g, type, scope, fuel):
    """Each element is made from two of another array, which is the hard case for fusion."""
    source = closed(g, type, scope)
    whole, i, left, right = term(source, g.name()), g.name("ix"), g.name("x"), g.name("x")
    inner = scope.bind_index(i, source.size).times(source.size.estimate)
    near = [element_of(g, type.element, whole, inner) for _ in (left, right)]
    inner = inner.bind(left, type.element).bind(right, type.element)
    each = f"let {left} = {{}} let {right} = {{}} in {{}}"
    template = f"(let {whole} = {{}} in tabulate({source.size.name}, |{i}| {each}))"
    first, second = g.split(fuel, 2)
    combined = g.term(type.element, inner, second + 0.7)
    return term(type, template, g.term(source, scope, first + 0.7), *near, combined)


@production(14, Array)
def by_rows(g, type, scope, fuel):
    """Operators on each row of a grid, perhaps in a branch, which the compiler tries to flatten."""
    grids = [v for v in scope.values if isinstance(v.type, Array) and v.type.size == type.size]
    grid = g.recent([v for v in grids if isinstance(v.type.element, Array)])
    if is_open(type) or not grid:
        return None
    row, i = g.name("x"), g.name("ix")
    inner = scope.bind_index(i, type.size).times(type.size.estimate).bind(row, grid.type.element)
    makers = [reduced, reduced, with_own_operator] + [summarised] * isinstance(type.element, Scalar)
    if isinstance(type.element, Array):
        makers = [scanned, scanned, with_own_operator, histogram, scattered, in_order, updated]

    def operated(scope, fuel):
        made = g.pick(*makers)(g, type.element, scope, fuel)
        return made or g.term(type.element, scope, fuel)

    def side(fuel):
        if g.chance(0.3):
            return chosen(fuel / 2)
        if g.chance(0.3):
            return binding(g, inner, fuel / 2 + 1, lambda last: operated(last, fuel / 2))
        return operated(inner, fuel) if g.chance(0.8) else g.leaf(type.element, inner)

    def chosen(fuel):
        test = g.term(BOOL, g.pick(inner, inner, scope), 1)
        return term(type.element, "(if {} then {} else {})", test, side(fuel), side(fuel))

    body = chosen(fuel / 2) if g.chance(0.6) else operated(inner, fuel)
    return term(type, f"tabulate({type.size.name}, |{i}| let {row} = {grid}[{i}] in {{}})", body)


def with_own_operator(g, type, scope, fuel):
    """A fold whose operator and neutral element are computed just before it."""
    element, own = type.element if isinstance(type, Array) else type, g.name()
    if not (isinstance(element, Scalar) and element.is_integer):
        return None
    name, source = ("reduce", source_of(g, type, scope)) if type == element else ("scan", type)
    body = g.pick(f"l + r - {own}", f"l ^ r ^ {own}", f"if r == {own} then l else r")
    folding = f"{name}(|l: {element}, r: {element}| {body}, {own}, {{}})"
    parts = g.term(element, scope, 1), g.term(source, scope, fuel)
    return term(type, f"(let {own} = {{}} in {folding})", *parts)


@production(3, Array)
def written_out(g, type, scope, fuel):
    size = closed(g, type, scope).size
    if size.name.isdigit() and 0 < size.estimate <= 8:
        items = g.terms([type.element] * size.estimate, scope, fuel)
        return term(type, f"[{', '.join(['{}'] * len(items))}]", *items)
    if size.name.isdigit() and size.estimate and isinstance(type.element, Scalar):
        items = [type.element.literal(g.number(type.element)) for _ in range(size.estimate)]
        return term(type, "{}", term(None, f"[{', '.join(items)}]"))
    if type.element == I32 and g.chance(0.6):
        return term(type, g.pick("iota({0})", "(2..<{0} + 2)", "({0}..>0)").format(size.name))
    return term(type, f"replicate({size.name}, {{}})", g.term(type.element, scope, fuel))


@production(8, Array)
def scanned(g, type, scope, fuel):
    joining = fold(g, type.element, scope)
    if not is_open(type) and g.chance(0.15):
        parts = g.terms([Array(BOOL, type.size), type], scope, fuel)
        return term(type, f"segmented_scan({joining}, {{}}, {{}})", *parts)
    name = g.pick("scan", "scan", "scan", "exclusive_scan")
    return term(type, f"{name}({joining}, {{}})", g.term(type, scope, fuel))


@production(5, Array)
def reordered(g, type, scope, fuel):
    if g.chance(0.3):
        return term(type, "rotate({}, {})", g.term(I32, scope, 0), g.term(type, scope, fuel))
    return term(type, g.pick("reverse({})", "reverse({})", "copy({})"), g.term(type, scope, fuel))


@production(0.3, Array)
def in_order(g, type, scope, fuel):
    key = lambda_over(g, Scalar("u8"), [type], scope, 0)
    return term(type, "sort_by_key({}, {})", key, g.term(type, scope, fuel))


@production(12, Array)
def transposed(g, type, scope, fuel):
    if not isinstance(type.element, Array):
        return None
    rows, columns, item = closed(g, type, scope).size, type.element.size, type.element.element
    if g.chance(0.25):
        flat = g.term(Array(type.element, rows), scope, fuel)
        return term(type, f"unflatten({rows.name}, {columns.name}, reverse(flatten({{}})))", flat)
    return term(type, "transpose({})", g.term(Array(Array(item, rows), columns), scope, fuel))


@production(12, Array)
def zipped(g, type, scope, fuel):
    match type.element:
        case Product("tuple", (first, second)):
            size = closed(g, type, scope).size
            parts = g.terms([Array(first, size), Array(second, size)], scope, fuel)
            return term(type, "zip({}, {})", *parts)


@production(1, Array)
def unzipped(g, type, scope, fuel):
    source = Array(pair(g.small_type(), type.element), type.size)
    return term(type, "unzip({}).1", g.term(source, scope, fuel))


@production(18, Array)
def filtered(g, type, scope, fuel):
    if not is_open(type):
        return None
    test = lambda_over(g, BOOL, [type], scope, fuel / 3)
    template = g.pick(*["filter({}, {})"] * 4, "partition({}, {}).0", "partition({}, {}).1")
    return term(type, template, test, g.term(type, scope, fuel * 2 / 3))


@production(7, Array)
def concatenated(g, type, scope, fuel):
    if not is_open(type):
        return None
    short = Array(type.element, Size(None, type.size.estimate // 4 + 1))
    return term(type, "concat({}, {})", *g.terms(g.random.sample([type, short], 2), scope, fuel))


@production(5, Array)
def flattened(g, type, scope, fuel):
    if not is_open(type):
        return None
    columns = g.size(scope, type.size.estimate)
    rows = Size(None, max(type.size.estimate * 4 // max(columns.estimate, 4), 1))
    return term(type, "flatten({})", g.term(Array(Array(type.element, columns), rows), scope, fuel))


@production(7, Array)
def sliced(g, type, scope, fuel):
    if not is_open(type):
        return None
    whole, cut = g.name(), g.name("k")
    part = g.pick(f"..{cut}", f"{cut}..", f"{cut} / 2..{cut}")
    template = (
        f"(let {whole} = {{}} let {cut} = clamp({{}}, 0, length({whole})) in {whole}[{part}])"
    )
    return term(type, template, g.term(type, scope, fuel), g.term(I32, scope, g.pick(0, 0, 1)))


@production(4, Array)
def ranged(g, type, scope, fuel):
    if not is_open(type) or type.element != I32:
        return None
    low, high, limit = g.name(), g.name(), g.size(scope, type.size.estimate).name
    form = g.pick("{0}..<{1}", "{0}...{1}", "{1}..>{0}", "{0}..{0} + 3..<{1}").format(low, high)
    template = f"(let ({low}, {high}) = ({{}} % 3, {{}} % ({limit} + 1)) in {form})"
    return term(type, template, *g.terms([I32, I32], scope, fuel))


@production(12, Array)
def of_known_size(g, type, scope, fuel):
    return g.term(closed(g, type, scope), scope, fuel + 1) if is_open(type) else None


@production(1, Array)
def cut_and_joined(g, type, scope, fuel):
    if is_open(type):
        return None
    cut = g.name("k")
    template = (
        f"(let {cut} = clamp({{}}, 0, {type.size.name}) in concat({{}}[{cut}..], {{}}[..{cut}]))"
    )
    return term(type, template, *g.terms([I32, type, type], scope, fuel))


def at_some_index(g, type, array, scope, use, otherwise):
    """`use` is given text for the array and for an index that is in bounds."""
    known = [name for name, size in scope.indices if size == array.type.size]
    if known and g.chance(0.85):
        i, n = g.recent(known), array.type.size.name
        near = [f"{n} - 1 - {i}", f"({i} + 1) % {n}", f"max({i} - 1, 0)", f"min({i} + 1, {n} - 1)"]
        template, *rest = use("{}", g.pick(i, i, f"{i} / 2", *near))
        return term(type, template, array, *rest)
    if g.chance(0.08):  # A check remains, and fails for the shortest inputs.
        template, *rest = use("{}", g.pick("0", "1", "1u32"))
        return term(type, template, array, *rest)
    whole, i = g.name(), g.name("j")
    n = f"length({whole})"
    guard, index = g.pick(
        (f"{n} > 0", f"i32.mod({i}, {n})"),
        (f"{n} > 0", f"i32.mod({i}, {n})"),
        (f"{n} != 0", g.pick("0", f"{n} - 1", f"clamp({i}, 0, {n} - 1)")),
        (f"0 <= {i} && {i} < {n}", i),
    )
    template, *rest = use(whole, index)
    fallback, *others = otherwise(whole)
    template = f"(let {whole} = {{}} let {i} = {{}} in if {guard} then {template} else {fallback})"
    return term(type, template, array, g.leaf(I32, scope), *rest, *others)


@production(9, *ANY_TYPE)
def indexed(g, type, scope, fuel):
    if is_open(type):
        return None
    arrays = [value for value in scope.values if isinstance(value.type, Array)]
    array = g.recent([value for value in arrays if value.type.element == type])
    if not array or g.chance(0.35):
        if isinstance(type, Array) and g.chance(0.7):
            return None
        array = g.term(source_of(g, type, scope), scope, fuel)
    return element_of(g, type, array, scope)


@production(0.25, NO_FUEL)
def neighbour(g, type, scope, fuel):
    """An element of a variable, near the index of an enclosing operator if there is one."""
    sizes = [size for _, size in scope.indices]
    arrays = [v for v in scope.values if isinstance(v.type, Array) and v.type.element == type]
    array = g.recent([v for v in arrays if v.type.size in sizes] or arrays * g.chance(0.4))
    return array and element_of(g, type, array, scope)


def element_of(g, type, array, scope):
    return at_some_index(
        g, type, array, scope, lambda a, i: [f"{a}[{i}]"], lambda _: ["{}", g.leaf(type, scope)]
    )


@production(8, Array)
def updated(g, type, scope, fuel):
    array, value = g.terms([type, type.element], scope, fuel)
    return at_some_index(
        g, type, array, scope, lambda a, i: [f"({a} with [{i}] = {{}})", value], lambda a: [a]
    )


@production(4, Array)
def updated_inside(g, type, scope, fuel):
    if not isinstance(type.element, Array):
        return None
    whole, width = g.name(), type.element.size.name
    place = f"i32.mod({{}}, length({whole})), i32.mod({{}}, {width})"
    update = (
        f"if length({whole}) > 0 && {width} > 0 then {whole} with [{place}] = {{}} else {whole}"
    )
    parts = g.terms([type, I32, I32, type.element.element], scope, fuel)
    return term(type, f"(let {whole} = {{}} in {update})", *parts)


@production(2, Array)
def updated_slice(g, type, scope, fuel):
    if is_open(type):
        return None
    cut = g.name("k")
    part = g.pick(f"..{cut}", f"{cut}..", f"{cut} / 2..{cut}")
    update = f"{{}} with [{part}] = {{}}[{part}]"
    template = f"(let {cut} = clamp({{}}, 0, {type.size.name}) in {update})"
    return term(type, template, *g.terms([I32, type, type], scope, fuel))


@production(6, Array)
def scattered(g, type, scope, fuel):
    """The indices are distinct, but some are out of bounds."""
    values = source_of(g, type.element, scope, open=0)
    i, n = g.name("ix"), values.size.name
    index = g.pick(i, f"{n} - 1 - {i}", f"{i} * 2 - 1", f"{i} ^ 1", f"({i} + 3) % {n}")
    keep = g.term(BOOL, scope.bind_index(i, values.size).times(values.size.estimate), fuel / 5)
    at = g.pick(
        f"tabulate({n}, |{i}| if {{}} then -1 else {index})",
        f"(let on = tabulate({n}, |{i}| {{}}) in "
        "map2(|b, r| if b then r - 1 else -1, on, scan((+), 0, map(|b| i32(b), on))))",
    )
    destination, written = g.terms([type, values], scope, fuel * 4 / 5)
    return term(type, f"scatter({{}}, {at}, {{}})", destination, keep, written)


@production(6, Array)
def histogram(g, type, scope, fuel):
    if holds(type, Sum):
        return None
    values = source_of(g, type.element, scope, open=0)
    at = g.pick("{}", f"map(|key| key % {g.pick(2, 5, 300)}, {{}})")
    template = f"reduce_by_index({{}}, {fold(g, type.element, scope, commutes=True)}, {at}, {{}})"
    return term(type, template, *g.terms([type, Array(I32, values.size), values], scope, fuel))


@production(9, Scalar, Product, Sum)
@production(2, Array)
def reduced(g, type, scope, fuel):
    if is_open(type):
        return None
    commutes = not holds(type, Sum) and g.chance(0.15)
    template = f"reduce{'_comm' * commutes}({fold(g, type, scope, commutes)}, {{}})"
    return term(type, template, g.term(source_of(g, type, scope), scope, fuel))


@production(3, Scalar)
def summarised(g, type, scope, fuel):
    array = g.array_type(scope, open=g.chance(0.7))
    if type == BOOL:
        test = lambda_over(g, BOOL, [array], scope, fuel / 2)
        return term(
            type, g.pick("all({}, {})", "any({}, {})"), test, g.term(array, scope, fuel / 2)
        )
    if type != I32:
        return None
    if array.element == I32 and g.chance(0.4):
        template = g.pick("argmax({})", "argmin({})", "i32(f32.sum(map(|x| f32(x % 16), {})))")
        return term(type, template, g.term(array, scope, fuel))
    return term(type, "length({})", g.term(array, scope, fuel))
