"""Traversals of the graph, and the facts that they gather."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from math import prod
from typing import TypeGuard

from wyn.core.ir import LAWS
from wyn.diagnostics.source import Span
from wyn.egraph.ir import (
    Block,
    Call,
    Check,
    Draw,
    Fold,
    Function,
    If,
    Loop,
    Node,
    Nodes,
    Note,
    Operate,
    Operator,
    Read,
    Scatter,
    Statement,
    Sweep,
)
from wyn.prims import machine
from wyn.prims.scalars import Scalar

_EFFECTS = (
    machine.Store,
    machine.StoreVec4,
    machine.StoreMatrix,
    machine.Atomic,
    machine.CompareExchange,
    machine.Barrier,
    machine.WritePort,
    machine.ImageStore,
    machine.StorePart,
    machine.Fail,
    machine.Discard,
    machine.NewSurface,
    machine.Rename,
)
_UNKNOWN_TRIPS = 32
"""What a loop of unknown length is taken to cost, in rounds."""
_CALL_SIZE = 16
_LOCAL_ARRAY = 256
SMALL_FUNCTION = 24
"""The size up to which a function is inlined. Two calls exceed it, so call trees stay shared."""
SMALL_ARRAY = 32
"""The constant length up to which an operator is not worth running in parallel."""
CHEAP_COPY = 256
"""The constant length up to which a loop may copy an array in each round."""


def nested(statements: Iterable[Statement]) -> Iterator[Statement]:
    """The statements, each followed by all those inside it."""
    stack = list(statements)[::-1]
    while stack:
        statement = stack.pop()
        yield statement
        for block in statement.blocks[::-1]:
            stack += block.statements[::-1]


def operands(statements: Iterable[Statement]) -> Iterator[Node]:
    """All that the statements use, inside their blocks too."""
    for statement in nested(statements):
        yield from statement.args
        for block in statement.blocks:
            yield from block.results
        for result in statement.results:
            yield from result.shape


def reachable(roots: Iterable[Node], newer_than: int = -1) -> list[Node]:
    """The roots and what they are computed from, down to the leaves."""
    seen: dict[Node, None] = {}
    stack = list(roots)
    while stack:
        node = stack.pop()
        if node.id > newer_than and node not in seen:
            seen[node] = None
            stack += node.args
    return list(seen)


def slice_of(
    statements: Sequence[Statement], roots: Iterable[Node], given: Iterable[Node] = ()
) -> list[Statement]:
    """Those of the statements that the roots need, if some values are given."""
    allowed, wanted, seen, stack = set(statements), set(), set(given), list(roots)
    while stack:
        if (node := stack.pop()) not in seen:
            seen.add(node)
            stack += node.args
            if node.source in allowed and node.source not in wanted:
                wanted.add(node.source)
                stack += operands([node.source])
    return [statement for statement in statements if statement in wanted]


def operands_first(
    root: Node, done: Container[Node], is_leaf: Callable[[Node], bool] | None = None
) -> Iterator[Node]:
    """What `root` is computed from, and then `root`. The caller adds each to `done` in turn."""
    stack = [] if root in done else [root]
    while stack:
        node = stack[-1]
        for arg in node.args:
            if arg not in done and not (is_leaf and is_leaf(node)):
                stack.append(arg)
                break
        else:
            yield stack.pop()


def arrays_used(statement: Statement) -> list[Node]:
    return list(dict.fromkeys(node for node in operands([statement]) if node.shape))


def label(array: Node) -> str:
    """For messages: its name, or else the operator that made it and its line."""
    makers = [s for s in nested(filter(None, [array.source])) if isinstance(s, Operator)]
    origins = [origin for maker in makers[:1] for origin in maker.origins]
    span = array.source and array.source.span
    name = array.name or (origins[-1].name if origins else "array")
    return f"{name}_line_{span.position[0]}" if span and not array.name else name


def functions_called(statements: Iterable[Statement]) -> list[Function]:
    """Directly or not, with callees before their callers."""
    found: dict[Function, None] = {}

    def visit(body: Iterable[Statement]) -> None:
        for statement in nested(body):
            if isinstance(statement, Call) and statement.function not in found:
                visit(statement.function.body.statements)
                found[statement.function] = None

    visit(statements)
    return list(found)


def plan_called(statement: Statement) -> Function | None:
    function = statement.function if isinstance(statement, Call) else None
    return function if function and function.is_plan else None


def planned_bodies(body: Block) -> list[Block]:
    """An entry's and those of its sub-plans, with callers before their callees."""
    return [body, *[x.body for x in reversed(functions_called(body.statements)) if x.is_plan]]


def types_in(blocks: Sequence[Block]) -> set[Scalar]:
    """Those of all that the blocks and their callees take, compute or inherit."""
    called = functions_called(s for block in blocks for s in block.statements)
    bodies = [*blocks, *(function.body for function in called)]
    roots = [n for b in bodies for n in (*b.params, *b.results, *operands(b.statements))]
    return {node.type for node in reachable(roots)}


def lane_operators(fold: Fold) -> list[str | None]:
    """For each scalar, the primitive that folds it, if the operator does nothing else with it."""
    operator, names = fold.operator, list[str | None]()
    for number, result in enumerate(operator.results):
        own = set(operator.params[number :: fold.width])
        others = operator.results[:number] + operator.results[number + 1 :]
        is_alone = own.isdisjoint(reachable([*others, *operands(operator.statements)]))
        names.append(
            result.prim.name if result.prim and is_alone and {*result.args} == own else None
        )
    return names


def constant_size(shape: Nodes) -> int | None:
    sizes = [size.integer for size in shape if size.integer is not None]
    return prod(sizes) if len(sizes) == len(shape) else None


def is_small(shape: Nodes, limit: int = SMALL_ARRAY) -> bool:
    size = constant_size(shape)
    return size is not None and size <= limit


def has_long_arrays(function: Function) -> bool:
    """If so it is inlined, as they may deserve threads, or a buffer."""
    return any(
        (isinstance(statement, Operator) and not is_small(statement.shape, _LOCAL_ARRAY))
        or plan_called(statement)
        or not all(is_small(result.shape, _LOCAL_ARRAY) for result in statement.results)
        for statement in nested(function.body.statements)
    )


def count_of(loop: Loop | Sweep) -> Node:
    """The rounds of a counted loop, or of a sweep with one dimension."""
    count = loop.count if isinstance(loop, Loop) else loop.shape[0]
    assert count
    return count


def is_long_loop(statement: Statement) -> TypeGuard[Loop]:
    return isinstance(statement, Loop) and not (statement.count and is_small((statement.count,)))


def has_own_effect(statement: Statement) -> bool:
    """Whether it must run though its results go unused. Checks count, as do calls with them."""
    match statement:
        case Operate():
            return isinstance(statement.operation, _EFFECTS)
        case Check() | Draw():
            return True
        case Call(function):
            return function.has_effect
        case Scatter(arrays):
            return arrays[0].mutable
    return False


def must_report(statement: Statement) -> bool:
    """Whether it is a `trace` or a test of `--debug`, which runs even in work that is unused."""
    note = statement.failure if isinstance(statement, Check) else None
    return isinstance(note, Note) and (note.failure is None or note.failure in LAWS)


def is_blank(statement: Statement | None) -> bool:
    return isinstance(statement, Sweep) and statement.is_blank


def is_frame_step(statement: Statement) -> bool:
    """Whether only the host can do it."""
    operation = statement.operation if isinstance(statement, Operate) else None
    return isinstance(statement, Draw) or isinstance(operation, machine.NewSurface | machine.Rename)


def may_go_wrong(statement: Statement) -> bool:
    """Whether values that the program never gives it could make it fail, write or never end."""
    return has_own_effect(statement) or may_spin(statement)


def may_spin(statement: Statement) -> bool:
    """Whether it is a `while`, or calls a function that has one."""
    if isinstance(statement, Call):
        return statement.function.may_spin
    return isinstance(statement, Loop) and not statement.count


def is_lending(statement: Statement) -> bool:
    """Whether it is a call that passes an array, which may then be read at any index."""
    return isinstance(statement, Call) and any(arg.shape for arg in statement.arguments)


def is_ordered(statement: Statement) -> bool:
    """Whether it touches something that can change, so that it may be neither moved nor shared."""
    for inner in nested([statement]):
        if isinstance(inner, Operate | Draw) or (
            isinstance(inner, Call) and inner.function.operates
        ):
            return True
        if any(arg.mutable for arg in inner.args):
            return True
    return False


def is_traced(statement: Statement) -> bool:
    """Whether it prints."""
    return any(isinstance(s, Check) and isinstance(s.failure, Note) for s in nested([statement]))


def differentiates(statement: Statement) -> bool:
    """Whether it takes a screen derivative, which neighbouring fragments must take together."""
    return any(
        inner.function.differentiates
        if isinstance(inner, Call)
        else isinstance(inner, Operate) and isinstance(inner.operation, machine.Derivative)
        for inner in nested([statement])
    )


def size_and_cost(block: Block) -> tuple[int, int]:
    """How much code the block is, and how much work to run once, leaving out what it inherits."""
    repeats = {block: 1}
    size = cost = 0
    for statement in nested(block.statements):
        # A statement without results is too cheap to matter, unless it has blocks.
        home = statement.blocks[0].parent if statement.blocks else None
        home = home or (statement.results[0].block if statement.results else block)
        times = repeats.get(home, 1)
        for inner in statement.blocks:
            repeats[inner] = times * _trips(statement)
        if isinstance(statement, Call):
            size, cost = size + _CALL_SIZE, cost + times * statement.function.cost
        else:
            size, cost = size + 1, cost + times * (4 if isinstance(statement, Read) else 1)
    for node in reachable([*block.results, *operands(block.statements)]):
        if node.prim and node.block.depth >= block.depth:
            size, cost = size + 1, cost + repeats.get(node.block, 1) * node.prim.cost
    return size, cost


def _trips(statement: Statement) -> int:
    if isinstance(statement, Operator):
        known = constant_size(statement.shape)
    elif isinstance(statement, Loop):
        known = statement.count.integer if statement.count else None
    else:
        return 1
    return _UNKNOWN_TRIPS if known is None else known


def function_of(
    name: str, body: Block, span: Span | None = None, *, is_plan: bool = False
) -> Function:
    inside = list(nested(body.statements))
    callees = [statement.function for statement in inside if isinstance(statement, Call)]
    return Function(
        name,
        body,
        *size_and_cost(body),
        has_effect=any(map(has_own_effect, inside)),
        may_spin=any(map(may_spin, inside)),
        operates=any(callee.operates for callee in callees)
        or any(isinstance(statement, Operate) for statement in inside),
        writes=any(map(writes, body.statements)),
        differentiates=any(map(differentiates, body.statements)),
        span=span,
        is_plan=is_plan,
    )


def writes(statement: Statement) -> bool:
    """Whether it may change a bound buffer or an image."""
    return any(
        inner.function.writes
        if isinstance(inner, Call)
        else has_own_effect(inner) and not isinstance(inner, Check) and is_ordered(inner)
        for inner in nested([statement])
    )


def storage_of(array: Node) -> Node:
    """The earliest array whose storage this one surely has taken over."""
    while True:
        source = array.source
        position = source.results.index(array) if source else 0
        if isinstance(source, Scatter):
            array = source.arrays[position]
        elif isinstance(source, Loop) and not source.reshapes:
            array = source.initial[position]
        elif isinstance(source, If):
            first, second = (storage_of(block.results[position]) for block in source.blocks)
            return first if first is second else array
        else:
            return array


def outweighs(loop: Loop, array: Node) -> bool:
    """Whether a round has a nest with more long dimensions than the array, one of which grows with
    the count, as in a blocked factorisation. A copy in each round is then slight."""
    counted = {x for x in reachable(filter(None, [loop.count])) if not x.prim and x.value is None}

    def nests(statements: list[Statement], outer: Nodes) -> Iterator[Nodes]:
        for statement in statements:
            own = statement.shape if isinstance(statement, Operator) else ()
            yield (shape := (*outer, *[size for size in own if not is_small((size,), 4)]))
            for block in () if isinstance(statement, If) else statement.blocks:
                yield from nests(block.statements, shape)

    deeper = [x for x in nests(loop.body.statements, ()) if len(x) > len(array.shape)]
    return any(not counted.isdisjoint(reachable(shape)) for shape in deeper)
