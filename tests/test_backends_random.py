"""Random SSA gives on every route what a direct evaluation of it gives."""

import random

import pytest

from ssa_builder import ROUTES, Builder, run, storage, values
from wyn.prims import machine
from wyn.prims.scalars import I32
from wyn.ssa import ir

CELLS = 16
PROGRAMS_IN_MODULE = 6


class Generator:
    """Favours what the printers treat specially: values used once, swaps, and long chains."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.b = Builder()
        self.memory = storage(0)
        self.start = 0

    def pick(self, scope):
        choice = self.random.random()
        if choice < 0.15:
            return self.random.choice([0, 1, -1, 7, I32.lowest, I32.highest])
        return self.random.choice(scope[-3:] if choice < 0.6 else scope)

    def condition(self, scope):
        b = self.b
        test = b(self.random.choice(["lt", "le", "eq"]), self.pick(scope), self.pick(scope))
        return b("not", test) if self.random.random() < 0.3 else test

    def cell(self, scope):
        return self.b("add", self.b("and", self.pick(scope), CELLS - 1), self.start)

    def grow(self, scope, depth):
        scope = list(scope)
        simple = [self.compute] * 4 + [self.load, self.store]
        kinds = simple + [self.branch, self.loop, self.chain] * (depth > 0)
        for _ in range(self.random.randrange(7)):
            scope += values(self.random.choice(kinds)(scope, depth - 1))
        return scope

    def yielding(self, count, scope, depth):
        scope = self.grow(scope, depth)
        return [self.pick(scope) for _ in range(count)]

    def compute(self, scope, _):
        operator = self.random.choice(["add", "add", "sub", "mul", "xor", "select"])
        extra = [self.condition(scope)] if operator == "select" else []
        name = self.random.choice(["", "", "x"])
        return self.b(operator, self.pick(scope), self.pick(scope), *extra, name=name)

    def load(self, scope, _):
        return self.b.load(self.memory, self.cell(scope))

    def store(self, scope, _):
        total = self.b("add", self.b.load(self.memory, cell := self.cell(scope)), self.pick(scope))
        self.b.store(self.memory, cell, total)

    def branch(self, scope, depth):
        count = self.random.randrange(3)
        arms = [lambda: self.yielding(count, scope, depth)] * 2
        return self.b.branch(self.condition(scope), *arms)

    def chain(self, scope, _):
        count = self.random.randrange(3)

        def link(scope, remaining):
            scope = self.grow(scope, 0) if self.random.random() < 0.3 else scope
            if not remaining:
                return self.yielding(count, scope, 0)
            taken = self.b("eq", self.b("and", self.pick(scope), 15), remaining % 16)
            arms = [lambda: self.yielding(count, scope, 0), lambda: link(scope, remaining - 1)]
            if self.random.random() < 0.2:
                return self.b.branch(self.b("not", taken), *arms[::-1])
            return self.b.branch(taken, *arms)

        return link(scope, self.random.choice([2, 3, 18]))

    def loop(self, scope, depth):
        b, count, seen = self.b, self.random.randrange(4), []

        def test(i, *state):
            seen.extend(self.grow([*scope, i, *state], 0 if self.random.random() < 0.7 else depth))
            return b("lt", i, self.random.randrange(4))

        def body(i, *state):
            following = b("add", i, 1)
            return following, *self.yielding(count, [*seen, following, *state], depth)

        return b.loop([0, *(self.pick(scope) for _ in range(count))], test, body)

    def module(self):
        b = self.b
        for self.start in range(0, CELLS * PROGRAMS_IN_MODULE, CELLS):
            scope = self.grow([b.load(self.memory, self.start + n) for n in range(3)], 2)
            for cell, x in enumerate(scope[-4:], self.start):
                b.store(self.memory, cell, b("xor", b.load(self.memory, cell), x))
        return b.module(self.memory)


def evaluate(block, known, memory):
    def read(xs):
        return [x.value if isinstance(x, ir.Constant) else known[x] for x in xs]

    for each in block.instructions:
        match each:
            case ir.Compute():
                known[each.result] = each.prim.evaluate(*read(each.args))
            case ir.Operate(machine.Load()):
                known[each.results[0]] = memory[read(each.args)[0]]
            case ir.Operate(machine.Store()):
                index, memory[index] = read(each.args)
            case ir.If():
                taken = each.then if read([each.condition])[0] else each.otherwise
                known.update(zip(each.results, evaluate(taken, known, memory), strict=True))
            case ir.Loop():
                known.update(zip(each.params, read(each.initial), strict=True))
                while evaluate(each.test, known, memory)[0]:
                    known.update(zip(each.params, evaluate(each.body, known, memory), strict=True))
                known.update(zip(each.results, read(each.params), strict=True))
    return read(block.yields)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("seed", range(8))
def test_random_programs(route, seed, monkeypatch):
    if seed % 2:  # So that most branches are laid side by side.
        monkeypatch.setattr("wyn.backends.limits.MAX_NESTING", 8)
        monkeypatch.setattr("wyn.backends.nesting._LEFT_NESTED", 1)
    module = Generator(seed).module()
    initial = [
        random.Random(seed + n).randrange(-20, 20) for n in range(CELLS * PROGRAMS_IN_MODULE)
    ]
    expected = list(initial)
    evaluate(module.kernels[0].body, {}, expected)
    assert expected != initial
    assert run(route, module, initial) == [expected]
