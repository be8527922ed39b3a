"""A whole SPIR-V module: its functions and entry points."""

from __future__ import annotations

from itertools import product

from wyn.artifact.profile import Profile
from wyn.backends import gpu, limits
from wyn.backends.nesting import shallow
from wyn.backends.spirv.arenas import arenas
from wyn.backends.spirv.assembler import string
from wyn.backends.spirv.control import run
from wyn.backends.spirv.declarations import Declarations
from wyn.backends.spirv.grammar import (
    DONT_INLINE,
    EXECUTION_MODELS,
    NO_CONTROL,
    Capability,
    ExecutionMode,
)
from wyn.backends.spirv.inlining import kept_as_calls
from wyn.backends.spirv.writer import Writer
from wyn.prims.machine import CallExtern, Image, MatrixOperation, Memory
from wyn.ssa import ir, survey


def emit(module: ir.Module, profile: Profile) -> bytes:
    module = shallow(module)
    limits.check_signatures(module)
    declarations = Declarations(arenas(module.kernels, profile.max_workgroup_bytes))
    if profile.matrix_side and _wants_vulkan_model(module):
        declarations.capabilities.add(Capability.VULKAN_MEMORY_MODEL)
    kept = kept_as_calls(module)
    for function in module.functions:
        control = DONT_INLINE if function in kept else NO_CONTROL
        declarations.function_ids[function] = _function(Writer(declarations), function, control)
    # Vulkan has no module without an entry point.
    kernels = module.kernels or [ir.Kernel("nothing", "compute", ir.Block())]
    functions = [_kernel(Writer(declarations), gpu.with_whole_colours(k)) for k in kernels]
    # Pictures go through naga, which does not know the mode.
    has_images = any(isinstance(x, Image) for kernel in kernels for x in kernel.bindings)
    if profile.float_controls and not has_images and all(k.stage == "compute" for k in kernels):
        mode = ExecutionMode.SIGNED_ZERO_INF_NAN_PRESERVE
        for entry, width in product(functions, declarations.float_widths()):
            declarations.capabilities.add(Capability.SIGNED_ZERO_INF_NAN_PRESERVE)
            declarations.execution_modes.add("ExecutionMode", entry, mode, width)
    assert profile.int64 or Capability.INT64 not in declarations.capabilities
    assert profile.float64 or Capability.FLOAT64 not in declarations.capabilities
    return declarations.assemble()


def _wants_vulkan_model(module: ir.Module) -> bool:
    """Matrices need it, and with it what one workgroup shares in a buffer can stay in its cache.
    But naga does not know it, and an extern is linked under the older one."""
    bodies = [*(x.body for x in module.kernels), *(x.body for x in module.functions)]
    inside = (x for body in bodies for x in survey.instructions(body))
    operations = [x.operation for x in inside if isinstance(x, ir.Operate)]
    bindings = [x for kernel in module.kernels for x in kernel.bindings]
    return any(isinstance(x, MatrixOperation) for x in operations) or (
        any(isinstance(x, Memory) and x.coherent for x in bindings)
        and not any(isinstance(x, CallExtern | Image) for x in (*operations, *bindings))
        and all(kernel.stage == "compute" for kernel in module.kernels)
    )


def _function(out: Writer, function: ir.Function, control: int = NO_CONTROL) -> int:
    body = function.body
    module, params, yields = out.module, function.params, body.yields
    if len(params) > limits.MAX_GPU_PARAMETERS:
        types = [module.carrier([param.type for param in params])]
        parameters = [module.fresh("arguments")]
        out.unpack(params, parameters[0])
    else:
        types = [module.scalar(param.type) for param in params]
        parameters = [module.fresh(param.name) for param in params]
        out.ids.update(zip(params, parameters, strict=True))

    run(out, body.instructions)
    returned = module.carrier([value.type for value in yields])
    if yields:
        out.code.add("ReturnValue", out.pack(returned, out.each(yields)))
    else:
        out.code.add("Return")

    section, result = module.functions, module.fresh(function.name)
    signature = module.type("TypeFunction", returned, *types)
    section.add("Function", returned, result, control, signature)
    for declared, parameter in zip(types, parameters, strict=True):
        section.add("FunctionParameter", declared, parameter)
    section.add("Label", out.entry)
    section.extend(out.variables)
    section.extend(out.code)
    section.add("FunctionEnd")
    return result


def _kernel(out: Writer, kernel: ir.Kernel) -> int:
    module = out.module
    for binding in kernel.bindings:
        module.resource(binding)
    inputs: dict[str | int | None, int] = {}
    for port in kernel.inputs:
        key = gpu.port_key(port)
        if key not in inputs:
            inputs[key] = module.port(port, kernel.stage, is_input=True)
        out.inputs[port] = inputs[key]
    for port in kernel.outputs:
        out.outputs[port] = module.port(port, kernel.stage, is_input=False)

    function = _function(out, ir.Function(kernel.name, (), kernel.body))
    interface = *string(kernel.name), *inputs.values(), *out.outputs.values()
    module.entry_points.add("EntryPoint", EXECUTION_MODELS[kernel.stage], function, *interface)
    modes = module.execution_modes
    if kernel.stage == "compute":
        modes.add("ExecutionMode", function, ExecutionMode.LOCAL_SIZE, kernel.workgroup_size, 1, 1)
    elif kernel.stage == "fragment":
        modes.add("ExecutionMode", function, ExecutionMode.ORIGIN_UPPER_LEFT)
        if any(port.builtin == "frag_depth" for port in kernel.outputs):
            modes.add("ExecutionMode", function, ExecutionMode.DEPTH_REPLACING)
    return function
