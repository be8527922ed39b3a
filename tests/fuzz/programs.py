"""Whole programs, each with the calls to make and the ways to compile it."""

import re
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from fuzz import arrays, control, edges, scalars  # noqa: F401 (they register the productions)
from fuzz.generator import Generator
from fuzz.operators import COMPOSE
from fuzz.terms import BOOL, F32, I32, Array, Product, Scope, Size, Sum, Term, holds, pair, term
from wyn.runtime.devices import openable

SHAPES = [(4500, 2), (1100, 3), (300, 9), (300, 9), (40, 40), (9, 9), (3, 1300), (9, 300)]
"""The most that `n` and `m`, the sizes of the inputs, can be."""
SMALL_SHAPES = [(9, 4), (4, 9), (20, 3)]
_ATTRIBUTES = {"bound": "#[storage(binding=0)] "}


@dataclass(frozen=True)
class Build:
    on: str
    optimize: bool = True
    checks: bool = True
    single_stage: bool = False
    limits: str = "baseline"
    """Or `device`, or `cramped`, under which short arrays take the paths of long ones."""


@dataclass(frozen=True)
class Call:
    n: int
    m: int
    seed: int


@dataclass(frozen=True)
class Case:
    parameters: dict
    consumed: frozenset
    helpers: tuple
    body: Term
    calls: tuple
    builds: tuple

    def _live_text(self):
        helpers, body = "", str(self.body)
        for header, definition in reversed(self.helpers):
            if header[len("def ") :].split("(")[0] + "(" in helpers + body:
                helpers = f"{header} =\n  {definition}\n{helpers}"
        return COMPOSE * ("compose(" in helpers + body) + helpers, body.replace("\n", "\n  ")

    def used_parameters(self):
        words = set(re.findall(r"\w+", self._live_text()[1]))
        words |= {array for size, array in [("n", "xs"), ("m", "zs")] if size in words}
        return {name: type for name, type in self.parameters.items() if name in words}

    def source(self):
        helpers, body = self._live_text()
        declared = ", ".join(
            f"{_ATTRIBUTES.get(name, '')}{name}: {'*' * (name in self.consumed)}{_sized(type)}"
            for name, type in self.used_parameters().items()
        )
        return f"{helpers}#[compute]\nentry main({declared}) {self.body.type} =\n  {body}\n"

    def arguments(self, call):
        sizes = {"n": call.n, "m": call.m}
        return [
            _value(np.random.default_rng([call.seed, *name.encode()]), type, (), sizes)
            for name, type in self.used_parameters().items()
        ]


def _sized(type):
    return f"[{type.size.name}]{_sized(type.element)}" if isinstance(type, Array) else str(type)


def _value(rng, type, shape, sizes):
    match type:
        case Array(element, size):
            return _value(rng, element, (*shape, sizes.get(size.name, size.estimate)), sizes)
        case Product("vector", members):
            return _value(rng, members[0], (*shape, len(members)), sizes)
        case Product(kind, members):
            values = tuple(_value(rng, member, shape, sizes) for member in members)
            return dict(zip(type.fields, values, strict=True)) if kind == "record" else values
    if type == BOOL:
        return np.asarray(rng.random(shape) < 0.5)
    spread = rng.choice([5, 12, 12, 100, 1000] + [2**40] * (type != F32))
    dtype = {"i": "int", "u": "uint", "f": "float"}[type.name[0]] + type.name[1:]
    values = np.asarray(rng.integers(-spread // 4, spread, shape)).astype(dtype)
    return np.where(rng.random(shape) < 0.1, np.float32("nan"), values) if type == F32 else values


def random_case(random, small=False, shapes=None):
    """A `small` case has few operators, short arrays and one build, so it is soon judged."""
    g = Generator(random)
    g.fuels = (1, 1.5, 2, 3) if small else (2, 3, 5, 8, 12)
    most_n, most_m = random.choice(shapes or (SMALL_SHAPES if small else SHAPES))
    n, m = Size("n", most_n), Size("m", most_m)
    parameters = {
        "a": I32,
        "b": _plain(g.small_type),
        "fixed": Array(I32, Size("4", 4)),
        "zs": Array(I32, m),
        "grid": Array(Array(g.pick(I32, I32, _plain(g.small_type)), m), n),
        "ys": Array(_plain(g.small_type), n),
        "xs": Array(I32, n),
    }
    g.theme = g.pick(None, None, *(parameters[name] for name in ("xs", "xs", "ys", "grid")))
    scope = Scope().bind_size(m).bind_size(n)
    for name in random.sample(list(parameters), len(parameters)):
        scope = scope.bind(name, parameters[name])
    steps = [control.binding] * (g.pick(0, 0, 0, 1) if small else g.pick(0, 1, 1, 2, 2, 3, 4))
    if g.chance(0.15):
        rows = parameters["grid"]
        steps.append(partial(_on_rows, g.pick(rows, rows, Array(rows.element.element, n))))
    if g.chance(0.1):
        parameters["bound"] = bound = Array(_plain(g.small_type), g.pick(n, m))
        access = partial(_access, bound)
        steps = [*random.sample([*steps, access, access], len(steps) + 2), access]
    body = _body(g, scope, len(scope.values), steps)
    consumed = frozenset(name for name in ("xs", "ys", "grid") if g.chance(0.15))
    calls = [
        (most_n - random.randrange(most_n // 3), most_m - random.randrange(most_m // 3 + 1)),
        (random.randint(2, min(most_n, 9)), random.randint(2, min(most_m, 9))),
        (random.randint(1, 4), random.randint(1, 3)),
        g.pick((0, 0), (0, 2), (3, 0), (1, 1), (0, 1), (1, 0)),
    ]
    calls = tuple(Call(*sizes, random.getrandbits(16)) for sizes in reversed(calls))
    builds = _builds(g)
    builds = (builds[g.chance(0.2)],) if small else builds
    return Case(parameters, consumed, tuple(g.helpers), body, calls, builds)


def _plain(make_type):
    """No sum crosses an entry's boundary."""
    while holds(type := make_type(), Sum):
        pass
    return type


def _on_rows(type, g, scope, fuel, rest):
    """Returns operators on the rows of a grid. Chance alone seldom gives them the grid's shape."""
    rows, body = arrays.by_rows(g, type, scope, fuel), rest(scope)
    return term(pair(type, body.type), "({}, {})", rows, body)


def _access(type, g, scope, fuel, rest):
    """Binds the contents of the bound buffer, and then writes it. The buffer is in no scope, so
    that no two threads write it at once."""
    name, buffer = g.name(), term(None, "bound")
    inner = scope.bind(name, type)
    write = g.pick(arrays.scattered, arrays.histogram)(g, type, inner, fuel)
    write = replace(write, type=None, children=(buffer, *write.children[1:]))
    read = g.pick("copy(bound)", "reverse(bound)", "map(|x| x, bound)")
    body = rest(inner)
    return term(body.type, f"(let {name} = {read} let _ = {{}} in\n{{}})", write, body)


def _body(g, scope, inputs, steps):
    """Some bindings, and then a result that returns a few of them as well."""
    fuel = g.pick(*g.fuels)
    if steps:
        return steps[0](g, scope, fuel, lambda inner: _body(g, inner, inputs, steps[1:]))
    type = _plain(lambda: g.array_type(scope, open=True) if g.chance(0.2) else g.any_type(scope))
    if g.chance(0.15):
        results = [edges.checked(g, scope, fuel)]
    elif g.chance(0.1):
        results = [edges.computed_rows(g, _plain(g.small_type), scope, fuel + 1)]
    else:
        results = [g.term(type, scope, fuel)]
    for value in scope.values[inputs:]:
        is_data = value.template[0] == "v" and not isinstance(value.type, control.Function)
        if is_data and not holds(value.type, Sum) and len(results) < 5 and g.chance(0.6):
            results.append(value)
    if len(results) == 1:
        return results[0]
    type = pair(*(result.type for result in results))
    return term(type, type.template(), *results)


def _builds(g):
    """The targets of each kind of machine share kernels, and take turns."""
    gpu = Build(
        g.pick("spirv", "wgsl"),
        optimize=g.chance(0.8),
        checks=g.chance(0.5),
        single_stage=g.chance(0.08),
        limits=g.pick("baseline", "baseline", "cramped", "cramped", "device"),
    )
    cpu = Build(
        "wasm",
        optimize=not gpu.optimize or g.chance(0.75),
        checks=g.chance(0.5),
        limits=g.pick("baseline", "device", "cramped", "cramped"),
    )
    cpu = replace(cpu, on=g.pick("wasm", "native"))
    return cpu, replace(gpu, on="cuda") if g.chance(1 / 3) and _has_cuda() else gpu


@cache
def _has_cuda():
    return any(openable(["cuda"]))
