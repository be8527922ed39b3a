"""A whole WGSL module: its declarations, functions and entry points."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from wyn.artifact.artifact import ENABLE_SUBGROUPS
from wyn.artifact.profile import Profile
from wyn.backends import gpu, limits
from wyn.backends.names import Scope
from wyn.backends.nesting import shallow
from wyn.backends.text.expressions import Expression, call
from wyn.backends.text.statements import run
from wyn.backends.text.writer import INDENT
from wyn.backends.wgsl import variables
from wyn.backends.wgsl.declarations import Declarations, array_type, struct
from wyn.backends.wgsl.expressions import FROM_BITS, vector_type
from wyn.backends.wgsl.operations import WgslWriter, fields
from wyn.prims.machine import Memory, Port
from wyn.prims.scalars import F16
from wyn.ssa import ir, survey


def emit(module: ir.Module, profile: Profile) -> str:
    module = shallow(module)
    limits.check_signatures(module)
    module = ir.Module(module.functions, list(map(gpu.with_whole_colours, module.kernels)))
    declarations = Declarations(module.kernels)
    locals_of = variables.locals_of(module, profile.max_variable_bytes)
    _declare(module, declarations, locals_of)

    def writer(body: ir.Block) -> WgslWriter:
        out = WgslWriter(declarations, body)
        if variables.must_share(body, profile.max_variable_bytes):
            out.spare = defaultdict(list)
        for memory in locals_of[body]:
            name = out.memories[memory] = out.scope.fresh(memory.name)
            out.line(f"var {name}: {array_type(memory)};")
        return out

    bodies = [
        *(_function(writer(f.body), f) for f in module.functions),
        *(_kernel(writer(k.body), k) for k in module.kernels),
    ]
    sections = [f"// Compiled by Wyn for the profile {profile.name!a}."]
    if profile.float16 and _uses_f16(module):
        sections.append("enable f16;")
    if any("subgroup" in (port.builtin or "") for k in module.kernels for port in k.inputs):
        sections.append(ENABLE_SUBGROUPS)
    if declarations.texts:
        sections.append("\n".join(declarations.texts))
    if any(f"{FROM_BITS}(" in body for body in bodies):
        sections.append(
            f"fn {FROM_BITS}(bits: u32) -> f32 {{\n{INDENT}return bitcast<f32>(bits);\n}}"
        )
    return "\n\n".join([*sections, *bodies]) + "\n"


def _uses_f16(module: ir.Module) -> bool:
    return any(
        isinstance(instruction, ir.Compute) and instruction.result.type is F16
        for body in [f.body for f in module.functions] + [k.body for k in module.kernels]
        for instruction in survey.instructions(body)
    )


def _declare(
    module: ir.Module, declarations: Declarations, locals_of: dict[ir.Block, list[Memory]]
) -> None:
    """Names all that is at module scope."""
    fresh = declarations.scope.fresh
    for kernel in module.kernels:
        for binding in kernel.bindings:
            declarations.declare(binding)
        if kernel.outputs:
            declarations.results[kernel] = fresh(f"{kernel.name}_outputs")
    for function in module.functions:
        name = declarations.names[function] = fresh(function.name)
        if len(function.params) > limits.MAX_GPU_PARAMETERS:
            declarations.arguments[function] = fresh(f"{name}_arguments")
        if len(function.body.yields) > 1:
            declarations.results[function] = fresh(f"{name}_results")

    for body, own in locals_of.items():
        for resource in survey.resources(body):
            if resource not in own:
                declarations.declare(resource)


def _carrier(name: str, values: Sequence[ir.Value]) -> str:
    members = zip(fields(len(values)), values, strict=True)
    return struct(name, [f"{field}: {value.type}" for field, value in members])


def _function(out: WgslWriter, function: ir.Function) -> str:
    structs = []
    if carrier := out.declarations.arguments.get(function):
        structs.append(_carrier(carrier, function.params))
        name = out.scope.fresh("arguments")
        parameters = [f"{name}: {carrier}"]
        names = [f"{name}.{field}" for field in fields(len(function.params))]
    else:
        names = [out.scope.fresh(param.name) for param in function.params]
        parameters = [f"{n}: {p.type}" for n, p in zip(names, function.params, strict=True)]
    out.values.update(zip(function.params, map(Expression, names), strict=True))

    run(out, out.body.instructions)
    yields, returns = out.body.yields, ""
    if carrier := out.declarations.results.get(function):
        structs.append(_carrier(carrier, yields))
        returns = f" -> {carrier}"
        out.line(f"return {call(carrier, out.each(yields)).text};")
    elif yields:
        returns = f" -> {yields[0].type}"
        out.line(f"return {out.value(yields[0]).text};")
    header = f"fn {out.declarations.names[function]}({', '.join(parameters)}){returns} {{"
    return "\n".join([*structs, header, *out.shared, *out.lines, "}"])


def _port(name: str, port: Port, stage: str, *, is_input: bool) -> str:
    where = f"@builtin({port.builtin})" if port.builtin else f"@location({port.location})"
    flat = " @interpolate(flat)" if gpu.is_flat(port, stage, is_input=is_input) else ""
    return f"{where}{flat} {name}: {vector_type(port.scalar, port.lanes)}"


def _kernel(out: WgslWriter, kernel: ir.Kernel) -> str:
    # In one struct, a thread's id would make the workgroup's id non-uniform too, to Tint.
    parameters = []
    inputs: dict[str | int | None, str] = {}
    for port in kernel.inputs:
        key = gpu.port_key(port)
        if key not in inputs:
            inputs[key] = out.scope.fresh(port.name)
            parameters.append(f"{INDENT}{_port(inputs[key], port, kernel.stage, is_input=True)},\n")
        out.inputs[port] = inputs[key]

    structs, returns = [], ""
    if carrier := out.declarations.results.get(kernel):
        variable, scope, members = out.scope.fresh("outputs"), Scope(), []
        for port in kernel.outputs:
            name = scope.fresh(port.name)
            members.append(_port(name, port, kernel.stage, is_input=False))
            out.outputs[port] = f"{variable}.{name}"
        structs.append(struct(carrier, members))
        returns = f" -> {carrier}"
        out.line(f"var {variable}: {carrier};")
        run(out, out.body.instructions)
        out.line(f"return {variable};")
    else:
        run(out, out.body.instructions)

    size = f" @workgroup_size({kernel.workgroup_size})" if kernel.stage == "compute" else ""
    listed = "".join(["\n", *parameters]) if parameters else ""
    header = f"@{kernel.stage}{size}\nfn {kernel.name}({listed}){returns} {{"
    return "\n".join([*structs, header, *out.shared, *out.lines, "}"])
