"""Productions for bindings, branches, loops and functions, at every type."""

from dataclasses import replace

from fuzz.generator import ANY_TYPE, production
from fuzz.terms import (
    BOOL,
    I32,
    Array,
    Function,
    Scope,
    Size,
    Sum,
    escaped,
    fits,
    pair,
    term,
    weight,
)

ROUNDS = 5


def is_open(type):
    return isinstance(type, Array) and type.size.name is None


def introduce(g, name, type, scope):
    """The scope with a new variable, and the text that names its size if that is open."""
    if not is_open(type):
        return scope.bind(name, type), ""
    size = Size(g.name("k"), type.size.estimate)
    inner = scope.bind_size(size).bind(name, Array(type.element, size))
    # Lengths outgrow their estimates, and a loop could square one in each round. Such a call fails
    # in the interpreter and is discarded. Unlike a cut, a check gives the compiler no bound.
    is_modest = f"length({name}) <= {4 * size.estimate + 16}"
    return inner, f"let {size.name} = assert({is_modest}, length({name})) in "


def binding(g, scope, fuel, rest):
    """A `let` around what `rest` makes of the new scope."""
    name = g.name()
    if g.chance(0.12):
        value, type = g.pick(closure, helper)(g, scope, fuel)
        inner, naming = scope.bind(value if type.sizes else name, type), ""
        if type.sizes:
            return rest(inner)
    elif g.chance(0.12):
        value, estimate = derived_size(g, scope, fuel)
        inner, naming = scope.bind_size(Size(name, estimate)), ""
    else:
        type = g.array_type(scope, open=True) if g.chance(0.2) else g.any_type(scope)
        value = g.term(type, scope, fuel)
        inner, naming = introduce(g, name, type, scope)
    body = rest(inner)
    return term(body.type, f"(let {name} = {{}} in {naming}\n{{}})", value, body)


def derived_size(g, scope, fuel):
    size, other = g.size(scope, g.room(scope)), g.size(scope, g.room(scope))
    if scope.indices and g.chance(0.5):
        index, size = g.recent(scope.indices)
        return term(None, g.pick(index, f"{index} + 1", f"{size.name} - {index}")), size.estimate
    n = size.name
    if g.chance(0.5):
        template = g.pick(f"clamp({{}}, 0, {n})", f"i32.mod({{}}, {n} + 1)")
        return term(None, template, g.term(I32, scope, fuel)), size.estimate
    formula = g.pick(f"max({n} - 1, 0)", f"{n} / 2", f"{n} + 1", f"{n} * 2", f"{n} + {other.name}")
    return term(None, formula), max(size.estimate, other.estimate) + 1


@production(8, *ANY_TYPE)
def let(g, type, scope, fuel):
    first, second = g.split(fuel, 2)
    made = binding(g, scope, first + 0.4, lambda inner: g.term(type, inner, second + 0.4))
    return replace(made, type=type)


def signature(g, scope):
    repeats = g.pick(scope.repeats, max(size.estimate for size in scope.sizes) * scope.repeats)
    inner = replace(scope, repeats=max(repeats, 1))
    parameters = tuple(g.any_type(inner) for _ in range(g.pick(1, 1, 2, 3)))
    return Function(parameters, g.pick(I32, parameters[0], g.any_type(inner)), inner.repeats)


def function_body(g, type, scope, fuel):
    scope, declared = replace(scope, repeats=type.repeats), []
    for parameter in type.parameters:
        scope = scope.bind(name := g.name("p"), parameter)
        declared.append(f"{name}: {parameter}")
    return ", ".join(declared), g.term(type.result, scope, fuel)


def closure(g, scope, fuel):
    type = signature(g, scope)

    def capturing(inner):
        declared, body = function_body(g, type, inner, fuel)
        return term(type, f"(|{escaped(declared)}| {{}})", body)

    def one():
        return binding(g, scope, fuel / 2, capturing) if g.chance(0.35) else capturing(scope)

    if g.chance(0.5):
        return one(), type
    return term(type, "(if {} then {} else {})", g.term(BOOL, scope, fuel / 2), one(), one()), type


def helper(g, scope, fuel):
    type = replace(signature(g, scope), sizes="".join(f"{size.name}, " for size in scope.sizes))
    outside = Scope()
    for size in scope.sizes:
        outside = outside.bind_size(size)
    for value in scope.values:
        if isinstance(value.type, Function) and value.type.sizes:
            outside = outside.bind(value.template, value.type)
    declared, body = function_body(g, type, outside, fuel)
    name = g.name("helper")
    g.helpers.append((f"def {name}({type.sizes.replace(',', ': i32,')}{declared})", body))
    return name, type


@production(25, *ANY_TYPE)
def call(g, type, scope, fuel):
    functions = [value for value in scope.values if isinstance(value.type, Function)]
    callee = g.recent(
        [f for f in functions if fits(f.type.result, type) and f.type.repeats >= scope.repeats]
    )
    if not callee:
        return None
    arguments = g.terms(callee.type.parameters, scope, fuel)
    holes = ", ".join(["{}"] * len(arguments))
    return term(type, f"{callee}({callee.type.sizes}{holes})", *arguments)


@production(6, *ANY_TYPE)
def branch(g, type, scope, fuel):
    test = g.term(BOOL, scope, fuel / 4 + 0.7)
    return term(type, "(if {} then {} else {})", test, *g.terms([type] * 2, scope, fuel * 3 / 4))


@production(3, *ANY_TYPE)
def related_branches(g, type, scope, fuel):
    """The outer comparison may or may not decide the inner one."""
    integer = g.scalar_type()
    if not integer.is_integer:
        return None
    x, y = g.name(), g.name()
    inner = scope.bind(x, integer).bind(y, integer)

    def comparison():
        constants = [integer.literal(g.number(integer)) for _ in "lr"]
        left, right = (
            g.pick(v, v, v, c, f"({v} {g.pick(*'++--*/%&')} {c})", f"min({x}, {y})", f"({x} - {y})")
            for v, c in zip(g.random.sample([x, y], 2), constants, strict=True)
        )
        return f"{left} {g.pick('<', '<', '<=', '>', '>=', '==', '!=')} {right}"

    first, second, third = (f"if {comparison()} then" for _ in range(3))
    branches = f"{first} ({second} {{}} else {{}}) else {third} {{}} else {{}}"
    values = g.terms([integer] * 2, scope, fuel / 2) + g.terms([type] * 4, inner, fuel / 2)
    return term(type, f"(let ({x}, {y}) = ({{}}, {{}}) in {branches})", *values)


@production(2, *ANY_TYPE)
def match_sum(g, type, scope, fuel):
    sums = [value.type for value in scope.values if isinstance(value.type, Sum)]
    matched, name = g.recent(sums) or Sum(g.scalar_type(), g.scalar_type()), g.name()
    left, right = scope.bind(name, matched.left), scope.bind(name, matched.right)
    arms = f"case #left({name}) if {{}} -> {{}} case #right({name}) -> {{}} case _ -> {{}}"
    return term(
        type,
        f"(match {{}} {arms})",
        g.term(matched, scope, fuel / 4),
        g.term(BOOL, left, 0),
        *(g.term(type, inner, fuel / 4) for inner in (left, right, scope)),
    )


@production(1, *ANY_TYPE)
def match_number(g, type, scope, fuel):
    template = "(match {} % 4 case 0 -> {} case 1 | 3 -> {} case _ -> {})"
    return term(type, template, *g.terms([I32, type, type, type], scope, fuel))


@production(6, *ANY_TYPE)
def loop(g, type, scope, fuel):
    """Carries the result, and often other values that may trade places with it."""
    if g.room(scope) < weight(type) * 2:
        return None
    types = [type, *(g.pick(type, g.any_type(scope)) for _ in range(g.pick(0, 0, 1, 1, 2)))]
    names, inner, namings = [g.name("s") for _ in types], scope, ""
    for name, carried in zip(names, types, strict=True):
        inner, naming = introduce(g, name, carried, inner)
        namings += naming
    initial = g.terms(types, scope, fuel / 4)
    holes, pattern, i = ", ".join(["{}"] * len(types)), ", ".join(names), g.name("ix")
    room = g.room(scope) // max(map(weight, types))
    if any(map(is_open, types)):
        room = min(room, 3)
    if g.chance(0.3):
        inner = inner.bind(i, I32).times(ROUNDS)
        header = f"({pattern}, {i}) = ({holes}, 0) while {i} < {g.pick(2, 3, ROUNDS)}"
        header, driver = f"{header} && ({namings}{{}})", g.term(BOOL, inner, fuel / 4 + 0.5)
        holes += f", {i} + 1"
    else:
        form, driver, inner = counted(g, i, scope, inner, max(room, 1), fuel / 4)
        header = f"({pattern}) = ({holes}) for {form}"

    def next_state(last):
        return term(pair(*types), f"({holes})", *g.terms(types, last, fuel + 0.5))

    body = binding(g, inner, fuel / 4 + 0.5, next_state) if g.chance(0.3) else next_state(inner)
    first = ".0" if "," in holes else ""
    template = f"(loop {header} do {namings}\n{{}}){first}"
    return term(type, template, *initial, driver, replace(body, type=None))


@production(3, Array)
def relaxation(g, type, scope, fuel):
    """A `while` on a reduced value around a `for`, which is submitted in batches."""
    if is_open(type) or scope.repeats > 1 or g.room(scope) < weight(type) * 4:
        return None
    state, again, i, j, x = (g.name(prefix) for prefix in ("s", "s", "ix", "ix", "ix"))
    outer = scope.bind(state, type).bind(i, I32).times(3)
    inner = outer.bind(again, type).bind(j, I32).times(3)
    each = outer.bind_index(x, type.size).times(type.size.estimate)
    test = f"{i} < 3 && i32.sum(tabulate({type.size.name}, |{x}| {{}})) % 4 != 1"
    step = f"loop {again} = {{}} for {j} < {{}} % 4 do {{}}"
    return term(
        type,
        f"(loop ({state}, {i}) = ({{}}, 0) while {test} do\n({step}, {i} + 1)).0",
        g.term(type, scope, fuel / 4),
        g.term(I32, each, 1),
        g.term(type, outer, fuel / 4),
        g.pick(term(I32, "3"), g.leaf(I32, scope)),
        g.term(type, inner, fuel / 2 + 1),
    )


@production(8, Array)
def dwindling(g, type, scope, fuel):
    """A `while` on a reduced value, which filters its state."""
    if not is_open(type) or scope.repeats > 1 or g.room(scope) < weight(type) * 4:
        return None
    state, i, x = g.name("s"), g.name("ix"), g.name("x")
    each = scope.bind(i, I32).bind(x, type.element).times(3 * type.size.estimate)
    test = f"{i} < 3 && i32.sum(map(|{x}| {{}}, {state})) % 4 != 1"
    step = f"filter(|{x}| {{}}, map(|{x}| {{}}, {state}))"
    template = f"(loop ({state}, {i}) = ({{}}, 0) while {test} do\n({step}, {i} + 1)).0"
    parts = g.terms([I32, BOOL, type.element], each, fuel / 2 + 2)
    return term(type, template, g.term(type, scope, fuel / 2), *parts)


def counted(g, i, scope, inner, room, fuel):
    """The header of a `for`, the term in it, and the scope of the body."""
    if g.chance(0.25):
        array = g.array_type(scope, min(room, 50), open=g.chance(0.3))
        inner = inner.bind(i, array.element).times(array.size.estimate)
        return f"{i} in {{}}", g.term(array, scope, fuel), inner
    if g.chance(0.4):
        inner = inner.bind(i, I32).times(ROUNDS)
        return f"{i} < {{}} % {ROUNDS}", g.term(I32, scope, fuel), inner
    size = g.size(scope, min(room, 50) if scope.repeats == 1 else room)
    return f"{i} < {{}}", term(None, size.name), inner.bind_index(i, size).times(size.estimate)
