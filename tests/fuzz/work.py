"""Finds programs whose compiled work grows faster than the work of their source.

The interpreter counts operations and the elements that they make. Wasmtime counts instructions as
fuel, which must be turned on before the process first opens its Wasm device.
"""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np
import wasmtime

import wyn
from fuzz.oracle import Fault
from fuzz.programs import Build
from wyn.core.interpreter import evaluator
from wyn.core.interpreter.values import Array
from wyn.core.ir import Op
from wyn.runtime.values import map_arrays

SHAPES = [(160, 4), (4, 160), (48, 48)]
SCALE = 8
MOST_GROWTH = 4
"""Of the instructions for each operation, when the sizes grow by `SCALE`."""
_FUEL = 1 << 62
_OPERATORS = Op.MAP, Op.TABULATE, Op.REDUCE, Op.REDUCE_COMM, Op.SCAN, Op.REDUCE_BY_INDEX


@cache
def _stores():
    """All those that will be made."""
    stores, make_config, make_store = [], wasmtime.Config.__init__, wasmtime.Store.__init__

    def config(self):
        make_config(self)
        self.consume_fuel = True

    def store(self, engine):
        make_store(self, engine)
        self.set_fuel(_FUEL)
        stores.append(self)

    wasmtime.Config.__init__, wasmtime.Store.__init__ = config, store
    return stores


def _elements(value):
    if isinstance(value, Array):
        return 1 + len(value) * _elements(value.items[0]) if len(value) else 1
    return sum(map(_elements, value)) if isinstance(value, tuple) else 1


class _Counter:
    work = depth = 0

    @contextmanager
    def counting(self):
        applied, intrinsic = evaluator._applied, evaluator.Evaluator._intrinsic

        def count_applied(operation, operands):
            code = applied(operation, operands)

            def run(frame):
                self.work += 1
                return code(frame)

            return run

        def count_intrinsic(own, expr):
            operation = intrinsic(own, expr)
            return lambda *args: self._operate(expr.op, operation, args)

        with (
            mock.patch.object(evaluator, "_applied", count_applied),
            mock.patch.object(evaluator.Evaluator, "_intrinsic", count_intrinsic),
        ):
            yield

    def _operate(self, op, operation, args):
        """A row or a slice is a view. An update is in place, unless an operator's elements each
        make their own."""
        self.depth += op in _OPERATORS
        try:
            result = operation(*args)
        finally:
            self.depth -= op in _OPERATORS
        if op is Op.UPDATE and not self.depth:
            self.work += _elements(args[-1])
        elif op not in (Op.INDEX, Op.SLICE):
            self.work += _elements(result)
        return result


def _source_work(case, calls):
    counter, found = _Counter(), []
    with counter.counting():
        main = wyn.loads(case.source(), on="interp")["main"]
        for call in calls:
            arguments, counter.work = case.arguments(call), 0
            sizes = []
            map_arrays(
                lambda array, sizes=sizes: sizes.append(np.size(array)),
                (*arguments, main(*arguments)),
            )
            found.append(counter.work + sum(sizes) + 1)
    return found


def _compiled_work(program, case, call):
    before = sum(store.get_fuel() for store in _stores())
    known = len(_stores())
    program["main"](*case.arguments(call))
    return before + _FUEL * (len(_stores()) - known) - sum(x.get_fuel() for x in _stores())


def judge(case, tally=None):
    """As `oracle.judge`."""
    _stores()
    large = case.calls[-1]
    calls = replace(large, n=-(-large.n // SCALE), m=-(-large.m // SCALE)), large
    try:
        source = _source_work(case, calls)
        program = wyn.loads(case.source(), on="wasm", threads=1)
        if any(each.code == "copy-in-loop" for each in program.artifact.diagnostics):
            return None
        compiled = [_compiled_work(program, case, call) for call in calls]
    except (wyn.CompileError, wyn.RunError):
        return None
    if tally is not None:
        tally["programs compared"] += 1
    if compiled[1] * source[0] <= MOST_GROWTH * compiled[0] * source[1]:
        return None
    return Fault("work grows", f"source {source}, compiled {compiled}", Build("wasm"), large)
