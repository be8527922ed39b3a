"""Hand-built SSA gives the right answers on every route to a device."""

import itertools
import math
import struct
import sys

import numpy as np
import pytest

from ssa_builder import GPU_ROUTES, ROUTES, Builder, run, same, storage, target_of, values
from wyn.prims import machine
from wyn.prims.machine import Constants, Member, Memory, Slot
from wyn.prims.scalars import BOOL, F32, F64, I32, I64, SCALARS, U32, U64
from wyn.prims.table import PRIMS
from wyn.ssa import ir

pytestmark = pytest.mark.sampled(3)

everywhere = pytest.mark.parametrize("route", ROUTES)
on_gpus = pytest.mark.parametrize("route", GPU_ROUTES)


@pytest.fixture
def deep_recursion():
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(20_000)
    yield
    sys.setrecursionlimit(limit)


def operands_in_domain(row):
    """Values on which every target's spelling is defined, and that tell signedness apart."""
    scalar = row.type
    if scalar is BOOL:
        samples = [False, True]
    elif scalar.is_integer:
        samples = [scalar.fit(x) for x in (1, 6, -7, scalar.lowest + 3, scalar.highest - 1)]
    elif row.name in ("asin", "acos"):
        samples = [0.25, -0.75]
    elif row.name in ("sqrt", "rsqrt", "log", "log2", "pow") or row.result.kind == "unsigned":
        samples = [0.25, 2.5, 3.0]
    else:
        samples = [0.25, 2.5, -1.5]
    columns = [[False, True] if operand is BOOL else samples for operand in row.operands]
    if row.name in ("shl", "shr"):
        columns[1] = [0, 5, scalar.bits - 1]
    return list(itertools.product(*columns))


def reaches_back_ends(row):
    if any(scalar.bits < 32 for scalar in (*row.operands, row.result)):
        return False
    resizes = row.type.is_integer and row.result.is_integer and row.type.bits != row.result.bits
    return not resizes or row.type.kind == row.result.kind


@everywhere
@pytest.mark.parametrize("scalar", [BOOL, I32, U32, F32, I64, U64, F64], ids=repr)
@pytest.mark.parametrize("constants", ["none", "second", "all"])
def test_every_spelled_row(route, scalar, constants):
    wide = scalar.bits == 64
    rows = [
        row
        for row in PRIMS.values()
        if row.type is scalar and reaches_back_ends(row) and getattr(row, target_of(route))
    ]
    held = [s for s in SCALARS.values() if s.bits >= 32 and s is not BOOL]
    outputs = {s: storage(index + 1, s) for index, s in enumerate(held)}
    expected = {s: [] for s in held}
    source, samples, b = (
        storage(0, U32 if scalar is BOOL else scalar, writable=False),
        [],
        Builder(),
    )

    def operand(position, type_, x):
        if constants == "all" or (constants, position) == ("second", 1):
            return ir.Constant(type_, x)
        samples.append(x)
        loaded = b.load(source, len(samples) - 1)
        one = ir.Constant(source.element, source.element.fit(1))
        return b("eq", loaded, one) if type_ is BOOL else loaded

    for row in rows:
        wide |= row.result.bits == 64
        for args in operands_in_domain(row):
            result = b(row.name, *map(operand, itertools.count(), row.operands, args))
            if row.result is BOOL:
                result = b("select", 1, 0, result)
            b.store(outputs[result.type], len(expected[result.type]), result)
            expected[result.type].append((row, args))

    used = [s for s in held if expected[s]]
    module = b.module(source, *(outputs[s] for s in used))
    found = run(route, module, samples or 1, *(len(expected[s]) for s in used), wide=wide)
    for s, results in zip(used, found[1:], strict=True):
        for (row, args), result in zip(expected[s], results, strict=True):
            wanted = row.evaluate(*args)
            if row.cost > 1 and s.is_float:
                wanted = pytest.approx(wanted, rel=1e-3, abs=1e-3)
            assert result == wanted or (result != result and wanted != wanted), (row, args)


@everywhere
@pytest.mark.parametrize("scalar", [F32, F64, I32, I64, U64], ids=repr)
@pytest.mark.parametrize("in_table", [False, True])
def test_literals_are_exact(route, scalar, in_table):
    if scalar.is_float:
        random = np.random.default_rng(1).integers(0, 1 << scalar.bits, 200, np.uint64).tolist()
        largest = float(np.finfo(f"f{scalar.bytes}").max)
        numbers = [0.0, -0.0, 0.1, 7.038531e-26, 1e20, largest, -largest, math.inf, -math.inf]
        numbers = [*map(scalar.fit, numbers), math.nan, *map(scalar.from_bits, random)]
    else:
        numbers = [scalar.lowest, scalar.lowest + 1, scalar.fit(-1), 0, 64, scalar.highest]
    out, b = storage(0, scalar), Builder()
    if in_table:
        table = Memory("table", "constant", scalar, len(numbers), contents=tuple(numbers))
        b.repeat(len(numbers), lambda i: b.store(out, i, b.load(table, i)))
    else:
        b.store_all(out, [ir.Constant(scalar, x) for x in numbers])
    (found,) = run(route, b.module(out), len(numbers), wide=scalar.bits == 64)
    assert [(x, y) for x, y in zip(found, numbers, strict=True) if not same(x, y)] == []


@everywhere
def test_loop_parameters_change_together(route):
    out, b = storage(0), Builder()
    state = b.loop(
        (0, 1, 2, 3, 0, 1),
        lambda i, *_: b("lt", i, b.load(out, 0)),
        lambda i, x, y, z, p, q: (b("add", i, 1), y, z, b("add", x, i), q, b("add", p, q)),
    )
    b.store_all(out, state)
    x, y, z, p, q = 1, 2, 3, 0, 1
    for i in range(10):
        x, y, z, p, q = y, z, x + i, q, p + q
    assert run(route, b.module(out), [10] * 6) == [[10, x, y, z, p, q]]


@everywhere
def test_body_sees_values_of_the_test(route):
    out, b, seen = storage(0), Builder(), []

    def test(n, steps):
        seen.append(b("shr", n, 1))
        return b("lt", 1, n)

    def body(n, steps):
        even = b("eq", b("and", n, 1), 0)
        following = b.branch(even, lambda: seen[0], lambda: b("add", b("mul", n, 3), 1))
        return following, b("add", steps, 1)

    b.store(out, 0, b.loop((b.load(out, 0), 0), test, body)[1])
    assert run(route, b.module(out), [27]) == [[111]]


@everywhere
def test_nested_loops_start_afresh(route):
    out, b = storage(0), Builder()

    def row(n):
        _, total = b.loop(
            (0, 0), lambda i, _: b("lt", i, n), lambda i, s: (b("add", i, 1), b("add", s, i))
        )
        b.store(out, n, total)

    b.repeat(6, row)
    assert run(route, b.module(out), 6) == [[0, 0, 1, 3, 6, 10]]


@everywhere
def test_a_load_stays_before_a_later_store(route):
    out, b = storage(0), Builder()
    old = b("add", b.load(out, 0), 1)
    b.store(out, 0, 100)
    b.store(out, 1, old)
    assert run(route, b.module(out), [5, 0]) == [[100, 6]]


@everywhere
@pytest.mark.parametrize("arms", [3, 17, 60, 61, 300])
@pytest.mark.parametrize("side", ["else", "then"])
def test_chains_of_any_length(route, arms, side, deep_recursion):
    out, b = storage(0), Builder()
    x = b.ids()[0]

    def chain(k, total):
        if k == arms:
            return -1
        total = b("add", total, x) if k % 2 else total

        def leaf():
            b.store(out, b("add", x, arms + 1), k)
            return total

        if side == "else":
            return b.branch(b("eq", x, k), leaf, lambda: chain(k + 1, total))
        return b.branch(b("lt", k, x), lambda: chain(k + 1, total), leaf)

    b.store(out, x, chain(0, 7))
    (found,) = run(route, b.module(out), 2 * arms + 2, grid=(arms + 1, 1, 1))
    assert found == [*(7 + k * ((k + 1) // 2) for k in range(arms)), -1, *range(arms), 0]


@everywhere
def test_functions_and_their_memories(route):
    out, b = storage(0), Builder()
    shared = Memory("shared", "private", I32, 2)
    table = Memory("table", "constant", BOOL, 3, contents=(True, False, True))

    def inner(x):
        mine = Memory("mine", "function", I32, 5)
        b.repeat(5, lambda i: b.store(mine, i, b("mul", i, x)))
        b.store(shared, 1, b.load(mine, 4))
        return b.load(mine, x), b.load(table, x)

    callee = b.function("inner", [I32], inner)

    def outer(x):
        mine = Memory("mine", "function", I32, 5)
        b.repeat(5, lambda i: b.store(mine, i, b("add", i, 100)))
        square, flag = b.call(callee, x)
        b.store(out, x, b("select", square, b.load(mine, x), flag))

    caller = b.function("outer", [I32], outer)
    b.repeat(3, lambda i: b.call(caller, i))
    b.store(out, 3, b.load(shared, 1))
    assert run(route, b.module(out), 4) == [[0, 101, 4, 8]]


@everywhere
def test_a_function_of_many_values(route):
    out, b = storage(0), Builder()
    reverse = b.function("reverse", [I32] * 300, lambda *xs: xs[::-1])
    b.store_all(out, b.call(reverse, *range(300)))
    assert run(route, b.module(out), 300) == [list(range(300))[::-1]]


@everywhere
def test_the_grid(route):
    out, b = storage(0), Builder()
    x, y, z = b.ids()
    digits = [b.ids("local_invocation_id")[0], *b.ids("workgroup_id"), *b.ids("num_workgroups")]
    number = b.ids()[0]
    for digit in digits:
        number = b("add", b("mul", number, 10), digit)
    b.store(out, b("add", x, b("mul", 8, b("add", y, b("mul", 3, z)))), number)
    module = b.module(out, size=4)
    cells = itertools.product(range(5), range(3), range(8))
    expected = [int(f"{x}{x % 4}{x // 4}{y}{z}235") for z, y, x in cells]
    assert run(route, module, 120, grid=(2, 3, 5)) == [expected]
    assert run(route, module, 120, grid=(2, 0, 5)) == [[0] * 120]


@on_gpus
@pytest.mark.parametrize("scalar", [I32, U32], ids=repr)
def test_atomics(route, scalar):
    kinds = ["add", "min", "max", "and", "or", "xor"]
    out, b = storage(0, scalar, atomic=True), Builder()
    operand = ir.Constant(scalar, scalar.fit(-3))
    for index, kind in enumerate(kinds):
        b.store(out, 6 + index, b.operate(machine.Atomic(out, kind), [index, operand], [scalar]))
    b.store(out, 12, b.load(out, 0))
    updated = [PRIMS[kind, scalar].evaluate(6, operand.value) for kind in kinds]
    assert run(route, b.module(out), [6] * 13) == [[*updated, *[6] * 6, 3]]


@pytest.mark.parametrize("route", ["wgsl", "spirv"])
def test_compare_exchange(route):
    out, b = storage(0, atomic=True), Builder()

    def attempt(expected, _):
        args = [0, expected, b("add", expected, 3)]
        return b.operate(machine.CompareExchange(out), args, [I32, BOOL])

    b.loop((-1, False), lambda _, done: b("not", done), attempt)
    assert run(route, b.module(out, size=8), [1], grid=(5, 1, 1)) == [[121]]


@on_gpus
def test_vec4s_and_barriers(route):
    source, out, b = storage(0, writable=False, vec4s=True), storage(1, vec4s=True), Builder()
    tile = Memory("tile", "workgroup", I32, 16)
    x = b.ids("local_invocation_id")[0]
    for lane, item in enumerate(b.operate(machine.LoadVec4(source), [x], [I32] * 4)):
        b.store(tile, b("add", b("mul", x, 4), lane), item)
    b.operate(machine.Barrier())
    length = b.operate(machine.BoundLength(source), (), [I32])
    lanes = [
        b.load(tile, b("sub", 15, x)),
        b.load(source, b("add", x, 3)),
        b.load(source, 6),
        length,
    ]
    b.operate(machine.StoreVec4(out), [x, *lanes])
    found = run(route, b.module(source, out, size=4), range(16), 16)[1]
    assert found == [item for x in range(4) for item in (15 - x, x + 3, 6, 16)]


def run_block(route, members, pushed=False, wide=False):
    """Copies every word of the members out, and checks that each came from its own offset."""
    block, out, b = (
        Constants("block", members, None if pushed else Slot(1, 2)),
        storage(0, U32),
        Builder(),
    )
    words, expected = [], []
    for member in members:
        lanes = b.operate(machine.LoadMember(block, member), (), [member.scalar] * member.lanes)
        for lane in values(lanes):
            lane = b("to_bits", lane) if member.scalar.is_float else lane
            if member.scalar.bits == 64:
                words += [b("to_u32", lane), b("to_u32", b("shr", lane, ir.Constant(U64, 32)))]
            else:
                words.append(lane if lane.type is U32 else b("to_u32", lane))
        start = member.offset // 4
        expected += range(start, start + member.lanes * member.scalar.bytes // 4)
    b.store_all(out, words)
    count = max(expected) + 1
    data = struct.pack(f"<{count}I", *(0x40000000 + word for word in range(count)))
    found = run(route, b.module(out, block), len(words), data, wide=wide)[0]
    assert [word - 0x40000000 for word in found] == expected


WITH_GAPS = [
    Member("a", F32, 1, 12),
    Member("a", I32, 2, 24),
    Member("target", F32, 3, 48),
    Member("", U32, 1, 60),
    Member("gap", F32, 4, 96),
]


@everywhere
@pytest.mark.parametrize(
    "members",
    [
        WITH_GAPS,
        [Member("unaligned", F32, 3, 4), Member("next", I32, 2, 20)],
        [Member(f"m{index}", I32, 1, 8 * index) for index in range(1100)],
    ],
    ids=["gaps", "unaligned", "many"],
)
def test_uniform_blocks(route, members):
    run_block(route, members)


@everywhere
@pytest.mark.parametrize("lanes", [2, 3])
def test_wide_members(route, lanes):
    run_block(route, [Member("n", U64, 1, 8), Member("v", F64, lanes, 32)], wide=True)


def test_push_constants():
    run_block("spirv", WITH_GAPS, pushed=True)


@everywhere
def test_dead_code_with_impossible_constants(route):
    out, b = storage(0), Builder()
    small = Memory("small", "function", I32, 2)
    empty = Memory("empty", "constant", F32, 0)
    x = b.load(out, 0)

    def never():
        b.store(small, b("add", 2, 3), b("div", x, b("sub", 1, 1)))
        b.store(out, -1, b("shl", b.load(small, -1), 40))
        b.store(out, 1, b("to_i32", b("div", b.load(empty, 0), 0.0)))
        b.store(out, 1, b("to_i32", b("sqrt", b("div", -1.0, 0.0))))
        b.store(out, 1, b("div", I32.lowest, -1))

    b.branch(b("lt", x, 0), never)
    b.store_all(out, [b("add", I32.highest, x), b("mul", I32.highest, 2), b("shl", 1, 31)])
    assert run(route, b.module(out), [1, 0, 0]) == [[I32.lowest, -2, I32.lowest]]


def test_wasm_reuses_locals():
    out, b = storage(0), Builder()
    x = b.load(out, 0)
    for _ in range(51_000):
        x = b("add", x, 1)
    b.store(out, 0, x)
    assert run("wasm", b.module(out), [5]) == [[51_005]]
