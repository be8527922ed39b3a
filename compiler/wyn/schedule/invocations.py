"""An entry whose body runs once in every invocation: a graphics stage, or a compute entry that
takes invocation ids. It is a single kernel, and its array operators are loops."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice

from wyn.artifact import descriptor, plan
from wyn.artifact.descriptor import Layout
from wyn.artifact.expression import Expression, ceiling_quotient, evaluate
from wyn.check.interface import (
    Builtin,
    DataType,
    Handle,
    Interface,
    Location,
    Record,
    Storage,
    Vector,
)
from wyn.defunctionalize.boundary import parameter_parts
from wyn.egraph.ir import Node
from wyn.prims import machine
from wyn.prims.machine import Port
from wyn.prims.scalars import I32, U32, Scalar
from wyn.schedule.failures import CHECKER, report_as_point, report_to_status, start_unfailed
from wyn.schedule.gpu.threads import DECLARED_WORKGROUP
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Grid, Launch, Launcher
from wyn.schedule.layout import with_sizes
from wyn.schedule.shared import unbounded


def _port(name: str, data: DataType | None, binding: Builtin | Location) -> Port:
    scalar, lanes = (data.scalar, data.width) if isinstance(data, Vector) else (data, 1)
    assert isinstance(scalar, Scalar)
    if isinstance(binding, Location):
        return Port(name, scalar, lanes, location=binding.number)
    # Named as the scheduler's own kernels name them, so that each is read once.
    return Port(binding.name, U32 if scalar is I32 else scalar, lanes, builtin=binding.name)


def input_ports(interface: Interface) -> dict[int, Port]:
    """By the number of the parameter."""
    return {
        number: _port(parameter.name, parameter.type, parameter.binding)
        for number, parameter in enumerate(interface.parameters)
        if isinstance(parameter.binding, Builtin | Location)
    }


def output_ports(interface: Interface) -> list[tuple[Port, str | None]]:
    """Each with its target, if it is a colour attachment."""
    result, outputs = interface.result, interface.outputs
    types = (
        [dict(result.fields)[n] for n in result.core_order]
        if isinstance(result, Record)
        else [result]
    )
    return [
        (
            _port(f"out_{binding.number}" if isinstance(binding, Location) else "", data, binding),
            getattr(binding, "target", None),
        )
        for data, binding in zip(types, outputs, strict=False)
    ]


def describe_port(port: Port, target: str | None = None) -> descriptor.Port:
    return descriptor.Port(
        port.name, port.scalar.name, port.lanes, port.builtin, port.location, target
    )


def plan_invocations(launcher: Launcher) -> Layout | None:
    """Gives the layout of the result, if it has one."""
    buffer_map = launcher.buffer_map
    interface, body = buffer_map.entry.interface, buffer_map.entry.body
    for result, field in buffer_map.outputs:
        if buffer_map.bindings.buffers[field.buffer].bytes is None:
            raise unbounded(result, interface.span)
    published = {
        name: buffer_map.new_slot(I32)
        for name, size in buffer_map.result_sizes.items()
        if buffer_map.host.expression(size) is None
    }

    def run(kernel: Kernel) -> None:
        if buffer_map.shared.in_graphics and launcher.can_fail:
            start_unfailed(kernel)
        kernel.vec4s = buffer_map.shared.options.optimize and buffer_map.profile.has_workgroups
        kernel.contended.update(
            filter(None, (buffer_map.holder(p) for p in body.params if p.mutable))
        )
        kernel.contended.update(
            buffer_map.bindings.buffers[f.buffer] for _, f in buffer_map.outputs
        )
        _bind_inputs(kernel)
        kernel.thread.run(body, ())

    def code(kernel: Kernel) -> None:
        run(kernel)
        _write_results(kernel, published)

    def checker(kernel: Kernel) -> None:
        if interface.stage == "vertex":
            run(kernel)
            report_as_point(kernel)
        else:
            code(kernel)
            report_to_status(kernel)

    if interface.stage != "compute":
        buffer_map.shared.has_status = False
        launcher.run(Launch(interface.stage, body.statements), code)
        buffer_map.shared.has_status = interface.stage == "fragment"
        if launcher.can_fail:
            launcher.run(Launch(CHECKER, body.statements), checker)
        buffer_map.shared.has_status = True
        launcher.steps.clear()
        return None
    launcher.run(Launch("invocations", body.statements, _grid(interface), DECLARED_WORKGROUP), code)
    sizes: dict[str, Expression] = {}
    for name, size in buffer_map.result_sizes.items():
        if (known := buffer_map.host.expression(size)) is None:
            known = buffer_map.new_variable("size")
            launcher.steps.append(plan.Read(known, buffer_map.scalars.name, published[name]))
        sizes[name] = known
    return buffer_map.bindings.result and with_sizes(buffer_map.bindings.result, sizes)


def _grid(interface: Interface) -> Grid:
    if interface.dispatch:
        return interface.dispatch
    handles = [p.binding for p in interface.parameters if isinstance(p.binding, Handle)]
    images = [handle for handle in handles if handle.image.kind == "storage_image"]
    if not images:
        return 1, 1, 1
    chosen = min(images, key=lambda handle: handle.image.access == "read")
    width, height = chosen.size or (f"{chosen.image.name}.width", f"{chosen.image.name}.height")
    return ceiling_quotient(width, DECLARED_WORKGROUP), height, 1


def _bind_inputs(kernel: Kernel) -> None:
    builder, entry = kernel.builder, kernel.buffer_map.entry
    interface, ports = entry.interface, input_ports(entry.interface)
    leaves = zip(entry.body.params[len(entry.sizes) :], parameter_parts(interface), strict=True)
    for param, (number, part) in leaves:
        if number in ports:
            lane = kernel.port(ports[number])[int(part.path[0]) if part.path else 0]
            kernel.thread.bind([param], [builder.convert(lane, param.type)])
        elif (
            isinstance(interface.parameters[number].binding, Storage)
            and interface.stage != "compute"
        ):
            _measure(kernel, param)


def _measure(kernel: Kernel, array: Node) -> None:
    """A graphics stage takes the length of a bound array from the binding."""
    field = kernel.buffer_map.fields[array]
    if isinstance(size := field.shape[0], str) and size not in kernel.variables:
        builder, memory = (
            kernel.builder,
            kernel.memory(kernel.buffer_map.bindings.buffers[field.buffer]),
        )
        (scalars,) = builder.operate(machine.BoundLength(memory), (), [I32])
        scalars.low, stride = 0, evaluate(field.strides[0], {})
        if stride >= memory.element.bytes and stride % memory.element.bytes == 0:
            kernel.variables[size] = builder.op("div", scalars, stride // memory.element.bytes)
        else:
            kernel.variables[size] = builder.op("div", builder.op("mul", scalars, 4), stride)


def _write_results(kernel: Kernel, published: dict[str, int]) -> None:
    buffer_map, thread = kernel.buffer_map, kernel.thread
    if buffer_map.entry.interface.stage != "compute":
        values = iter(thread.nodes(buffer_map.entry.body.results))
        for port, _ in output_ports(buffer_map.entry.interface):
            kernel.builder.operate(machine.WritePort(port), tuple(islice(values, port.lanes)))
    for result, field in buffer_map.outputs:
        place = replace(kernel.field(field), shape=thread.nodes(result.shape))
        if result.shape:
            thread.copy(thread.place(result), place)
        else:
            place.store((), thread.node(result))
    for name, slot in published.items():
        kernel.slot(slot, I32).store((), thread.node(buffer_map.result_sizes[name]))
