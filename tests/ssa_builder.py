"""Builds SSA by hand, and runs it, to test the printers apart from the rest of the compiler."""

import math
from dataclasses import replace

import numpy as np

from wyn.artifact.artifact import Artifact
from wyn.artifact.descriptor import Descriptor
from wyn.artifact.profile import BASELINES
from wyn.backends import spirv, validate, wasm, wgsl
from wyn.prims import machine
from wyn.prims.machine import Constants, Memory, Port, Slot
from wyn.prims.scalars import BOOL, F32, I32, U32
from wyn.prims.table import prim
from wyn.runtime.devices import open_device
from wyn.runtime.devices.base import Binding, Launch, Region
from wyn.ssa import ir

GPU_ROUTES = ("wgsl", "spirv", "spirv-through-naga")
ROUTES = (*GPU_ROUTES, "wasm")


def value(x):
    """Python numbers stand for `bool`, `i32` and `f32` constants."""
    if isinstance(x, ir.Variable | ir.Constant):
        return x
    scalar = {bool: BOOL, int: I32, float: F32}[type(x)]
    return ir.Constant(scalar, scalar.fit(x))


def values(xs):
    return () if xs is None else tuple(map(value, xs if isinstance(xs, tuple | list) else [xs]))


def like(xs):
    return tuple(ir.Variable(x.type) for x in xs)


def unwrapped(results):
    return results[0] if len(results) == 1 else results


class Builder:
    def __init__(self):
        self.instructions = []
        self.functions = []
        self.ports = []

    def __call__(self, operator, *args, name=""):
        args = values(args)
        row = prim(operator, args[0].type)
        result = ir.Variable(row.result, name)
        self.instructions.append(ir.Compute(row, args, result))
        return result

    def operate(self, operation, args=(), types=()):
        results = tuple(map(ir.Variable, types))
        self.instructions.append(ir.Operate(operation, values(args), results))
        return unwrapped(results)

    def load(self, memory, index):
        return self.operate(machine.Load(memory), [index], [memory.element])

    def store(self, memory, index, x):
        self.operate(machine.Store(memory), [index, x])

    def store_all(self, memory, xs):
        for index, x in enumerate(xs):
            self.store(memory, index, x)

    def read(self, port):
        self.ports.append(port)
        return self.operate(machine.ReadPort(port), (), [port.scalar] * port.lanes)

    def ids(self, builtin="global_invocation_id"):
        return [self("to_i32", lane) for lane in self.read(Port("id", U32, 3, builtin))]

    def block(self, build, *args):
        outer, self.instructions = self.instructions, []
        yields = values(build(*args))
        block, self.instructions = ir.Block(self.instructions, yields), outer
        return block

    def branch(self, condition, then, otherwise=lambda: None):
        blocks = self.block(then), self.block(otherwise)
        results = like(blocks[0].yields)
        self.instructions.append(ir.If(value(condition), *blocks, results))
        return unwrapped(results)

    def loop(self, initial, test, body, names=()):
        initial = values(initial)
        params, results = like(initial), like(initial)
        for param, name in zip(params, names, strict=False):
            param.name = name
        blocks = self.block(test, *params), self.block(body, *params)
        self.instructions.append(ir.Loop(params, initial, *blocks, results))
        return unwrapped(results)

    def repeat(self, count, body):
        def step(i):
            body(i)
            return self("add", i, 1)

        self.loop(0, lambda i: self("lt", i, count), step, ["i"])

    def function(self, name, types, build):
        params = tuple(map(ir.Variable, types))
        self.functions.append(ir.Function(name, params, self.block(build, *params)))
        return self.functions[-1]

    def call(self, function, *args):
        results = like(function.body.yields)
        self.instructions.append(ir.Call(function, values(args), results))
        return unwrapped(results)

    def module(self, *bindings, size=1, stage="compute", outputs=()):
        body = ir.Block(self.instructions)
        kernel = ir.Kernel("main", stage, body, size, bindings, tuple(self.ports), tuple(outputs))
        return ir.Module(self.functions, [kernel])


def storage(binding, element=I32, writable=True, name="buffer", **options):
    return Memory(name, "storage", element, slot=Slot(0, binding), writable=writable, **options)


def dtype(scalar):
    return np.dtype(f"{'u' if scalar is BOOL else scalar.name[0]}{scalar.bytes}")


def target_of(route):
    return route.partition("-")[0]


def emit(module, target):
    """The printed module and its stack bytes."""
    profile = replace(BASELINES[target], int64=True, float64=True)
    if target == "wasm":
        return wasm.emit(module, profile)
    return {"wgsl": wgsl, "spirv": spirv}[target].emit(module, profile), 0


def assert_valid(module, target):
    code, _ = emit(module, target)
    assert validate.complaints(code, target, through_wgpu=True) == []
    return code


def run(route, module, *contents, grid=(1, 1, 1), wide=False):
    """Validates and runs the first kernel, and returns the contents of its bindings afterwards.

    A number stands for that many zeros. Tint has no 64-bit types, so `wide` leaves it out.
    """
    target, kernel = target_of(route), module.kernels[0]
    code, stack_bytes = emit(module, target)
    if wide and target == "wgsl":
        assert validate.naga(code) == []
    else:
        assert validate.complaints(code, target) == []
    device = open_device("wgsl" if route == "spirv-through-naga" else target)
    bindings, arrays, storages, pushed = [], [], [], b""
    with device.session():
        for binding, data in zip(kernel.bindings, contents, strict=True):
            if isinstance(binding, Constants):
                arrays.append(np.frombuffer(data, np.uint8))
                space, writable = "uniform" if binding.slot else "push", False
            else:
                items = [0] * data if isinstance(data, int) else data
                arrays.append(np.array(items, dtype(binding.element)))
                space, writable = "storage", binding.writable
            slot = binding.slot or Slot(0, 0)
            bindings.append(Binding(slot.set, slot.binding, space, writable, space == "push"))
            if space == "push":
                pushed = data
                storages.append(None)
            else:
                storages.append(device.allocate(arrays[-1].nbytes))
                device.write(storages[-1], arrays[-1].view(np.uint8))
        artifact = Artifact(code, Descriptor(device.profile, (), stack_bytes=stack_bytes))
        pipeline = device.load(artifact).pipeline(kernel.name, bindings)
        operands = tuple(n if held else None for n, held in enumerate(storages))
        device.run([Launch(pipeline, operands, pushed, grid)], storages)
        return [
            held and device.read([Region(held, 0, array.nbytes)])[0].view(array.dtype).tolist()
            for held, array in zip(storages, arrays, strict=True)
        ]


def same(x, y):
    """Tells zeros apart by sign, and takes any NaN for any other."""
    return (x != x and y != y) or (x == y and math.copysign(1, x) == math.copysign(1, y))
