"""Makes the kernels and the plan of every entry, for one profile."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from wyn.artifact import descriptor, plan
from wyn.artifact.expression import variables_of
from wyn.artifact.profile import Profile
from wyn.artifact.wiring import wired
from wyn.check.interface import Handle, Interface, Resource
from wyn.egraph import ir
from wyn.egraph.walk import functions_called, is_frame_step, nested
from wyn.options import Options
from wyn.prims.machine import Image, Memory, Sample
from wyn.schedule.bindings import Bindings, Numbering, check_slots
from wyn.schedule.buffer_map import BufferMap
from wyn.schedule.control import plan_control
from wyn.schedule.failures import ending_on_failure
from wyn.schedule.feedback import feedback_of, screen_of
from wyn.schedule.invocations import describe_port, input_ports, output_ports, plan_invocations
from wyn.schedule.kernel import Binding, KernelCode
from wyn.schedule.launch import Launcher
from wyn.schedule.planner import Planner
from wyn.schedule.residency import Residence
from wyn.schedule.shared import STATUS, Shared
from wyn.support.records import dataclass


@dataclass(frozen=True, slots=True)
class Schedule:
    descriptor: descriptor.Descriptor
    kernels: list[KernelCode]
    residences: Sequence[Residence]
    lowered: Callable[[ir.Function], ir.Function]
    """Fits a further function to be called from these kernels."""


def schedule(
    residences: Sequence[Residence],
    resources: Sequence[Resource],
    profile: Profile,
    options: Options,
    root: str,
    legal_name: Callable[[str], str],
) -> Schedule:
    """`root` is the path of the compiled file. `legal_name` never gives the same name twice."""
    interfaces = [residence.entry.interface for residence in residences]
    numbering = Numbering(interfaces, resources)
    shared = Shared(profile, options, numbering, root)
    shared.draws = any(map(_draws, residences))
    all_bindings = [Bindings(interface, profile) for interface in interfaces]
    own = sum(interface.sliced is None for interface in interfaces)
    for group in (all_bindings[:own], all_bindings[own:]):
        for bindings in group:
            bindings.number("input", numbering)
        for bindings in group:
            bindings.number("output", numbering)
    for interface in interfaces if profile.target == "wgsl" else ():
        check_slots(interface, profile)
    names = [legal_name(interface.name) for interface in interfaces]
    planned = []
    for residence, bindings, name in zip(residences, all_bindings, names, strict=True):
        if bindings.constants.name not in bindings.blocks:
            bindings.number("constants", numbering)  # Kernels will bind them as a storage buffer.
        shared.in_graphics = residence.entry.interface.stage != "compute"
        launcher = Launcher(BufferMap(residence, bindings, shared), name, legal_name)
        if residence.entry.interface.per_invocation:
            result = plan_invocations(launcher)
        else:
            result = Planner(launcher, residence.levels, plan_control).entry()
        bindings.close_constants(profile, numbering, draws=_draws(residence))
        planned.append((launcher, result))
    if any(launcher.can_fail for launcher, _ in planned):
        shared.number_status()
    shared.table_room = math.inf  # The library's tables come later, and can have no buffer.
    entries = [_describe(launcher, result, root) for launcher, result in planned]
    kernels = [kernel for launcher, _ in planned for kernel in launcher.kernels]
    if profile.has_only_fragments:
        from wyn.schedule.fragments import assign_to_wasm

        assign_to_wasm(kernels, profile)
    images = tuple(
        descriptor.Resource(r.name, r.format, r.usages, r.size, r.history) for r in resources
    )
    draws = [draw for entry in entries for draw in plan.draws_in(entry.steps)]
    whole = descriptor.Descriptor(
        profile,
        tuple(entries[:own]),
        images,
        tuple(shared.sites),
        piecewise=tuple(entries[own:]),
        has_stencil=any(draw.stencil and draw.stencil.is_needed for draw in draws),
    )
    return Schedule(wired(whole), kernels, residences, shared.lowered)


def _draws(residence: Residence) -> bool:
    is_stage = residence.entry.interface.stage != "compute"
    return is_stage or any(map(is_frame_step, nested(residence.entry.body.statements)))


def _describe(launcher: Launcher, result: descriptor.Layout | None, root: str) -> descriptor.Entry:
    bindings, shared = launcher.buffer_map.bindings, launcher.buffer_map.shared
    interface = bindings.interface
    reached = {binding for kernel in launcher.kernels for binding in kernel.bindings}
    if shared.is_cpu and any(isinstance(step, plan.Check) for step in plan.nested(launcher.steps)):
        reached.add(shared.status())  # The module has no other way to report it.
    buffers = [*bindings.buffers.values(), *(b for m, b in shared.buffers.items() if m in reached)]
    is_graphics = interface.stage != "compute"
    kernels = [_describe_kernel(kernel, root) for kernel in launcher.kernels]
    steps, checker = tuple(launcher.steps), None
    if is_graphics and launcher.can_fail:
        status = shared.buffers[shared.status()]
        checker = descriptor.Checker(kernels.pop(), status.describe())
        buffers = [buffer for buffer in buffers if buffer is not status]
    elif not shared.is_cpu and launcher.can_fail and shared.status() in reached:
        steps = ending_on_failure(steps, STATUS, launcher.buffer_map.new_variable)
    attached = {
        x.name: x
        for k in launcher.kernels
        for x in k.bindings
        if isinstance(x, Image) and x.surface
    }
    layouts = [*(parameter.layout for parameter in bindings.parameters()), *filter(None, [result])]
    handles = [handle for layout in layouts for handle in descriptor.handles_of(layout)]
    is_frame = bool(handles) or any(isinstance(step, plan.FrameStep) for step in plan.nested(steps))
    if is_frame:
        from wyn.schedule.passes import Passes

        scalars = [x.name for x in buffers if launcher.buffer_map.is_scalars(x)]
        passes = Passes(launcher.kernels, {STATUS, *scalars})
        steps = passes.arranged(steps, {handle.name for handle in handles})
    images = _describe_images(interface) + tuple(map(_describe_attachment, attached.values()))
    leveled = _sampled_beyond_level_0(launcher.buffer_map.entry.body) if images else ()
    return descriptor.Entry(
        interface.name,
        interface.stage,
        interface.doc,
        bindings.parameters(),
        interface.written_result,
        result,
        tuple(buffer.describe() for buffer in buffers),
        bindings.constants.computed(),
        tuple(kernels),
        steps,
        tuple([replace(x, levels=True) if x.name in leveled else x for x in images]),
        tuple(map(describe_port, input_ports(interface).values())) if is_graphics else (),
        tuple(describe_port(*output) for output in output_ports(interface)),
        _frame_variables(bindings.parameters(), result) if shared.is_cpu else (),
        checker,
        is_frame,
        screen_of(bindings.parameters()),
        tuple(feedback_of(bindings.parameters(), result)) if is_frame and result else (),
        interface.sliced or (),
    )


def _sampled_beyond_level_0(body: ir.Block) -> set[str]:
    bodies = [body, *(function.body for function in functions_called(body.statements))]
    return {
        s.operation.image.name
        for block in bodies
        for s in nested(block.statements)
        if isinstance(s, ir.Operate) and isinstance(s.operation, Sample) and s.args[-1].value != 0
    }


def _describe_attachment(image: Image) -> descriptor.ImageBinding:
    slot = image.slot.set, image.slot.binding
    return descriptor.ImageBinding(
        image.name,
        image.kind,
        *slot,
        scalar=image.scalar.name,
        target=image.surface,
        attachment=image.attachment,
    )


def _frame_variables(
    parameters: Sequence[descriptor.Parameter], result: descriptor.Layout | None
) -> tuple[str, ...]:
    layouts = [*(parameter.layout for parameter in parameters), *filter(None, [result])]
    expressions = [
        expression
        for layout in layouts
        for field in descriptor.fields_of(layout)
        for expression in (*field.shape, field.offset, *field.strides, field.variable or 0)
    ]
    return tuple(dict.fromkeys(name for each in expressions for name in variables_of(each)))


def _describe_kernel(kernel: KernelCode, root: str) -> descriptor.Kernel:
    uses = tuple(
        descriptor.Use(name, "write" if _is_written(binding) else "read")
        for binding, name in kernel.bindings.items()
    )
    spans = [origin.span for origin in kernel.origins if origin.span]
    lines = sorted({span.position[0] for span in spans if span.source.path == root})
    return descriptor.Kernel(
        kernel.name, kernel.workgroup_size, uses, kernel.operator, tuple(lines)
    )


def _is_written(binding: Binding) -> bool:
    if isinstance(binding, Image):
        return binding.access != "read"
    return isinstance(binding, Memory) and binding.writable


def _describe_images(interface: Interface) -> tuple[descriptor.ImageBinding, ...]:
    handles = [p.binding for p in interface.parameters if isinstance(p.binding, Handle)]
    return tuple(
        descriptor.ImageBinding(
            handle.image.name,
            handle.image.kind,
            handle.image.slot.set,
            handle.image.slot.binding,
            handle.image.format,
            handle.image.access,
            handle.size,
            handle.resource,
            handle.previous,
        )
        for handle in handles
    )
