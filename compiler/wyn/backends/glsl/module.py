"""A whole GLSL module: a shader for each kernel, and the kernels that run on Wasm."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from typing import Any, Final

from wyn.artifact.profile import PLAIN_WASM, Profile
from wyn.artifact.shaders import section
from wyn.backends import gpu
from wyn.backends.glsl.declarations import Declarations, Global, array, vector_type
from wyn.backends.glsl.log import Log
from wyn.backends.glsl.operations import GlslWriter
from wyn.backends.nesting import shallow
from wyn.backends.text.expressions import Expression
from wyn.backends.text.statements import run
from wyn.backends.text.writer import INDENT
from wyn.prims import machine
from wyn.prims.glsl import TYPES
from wyn.prims.machine import Memory, Port
from wyn.prims.scalars import F32
from wyn.ssa import ir, survey

_PREAMBLE: Final = (
    "#version 300 es\n// Compiled by Wyn.\nprecision highp float;\nprecision highp int;"
)
_OUTPUTS: Final = 4
"""Of four words each. Every device has so many colour attachments."""
_HELPERS: Final = {
    "wyn_word(": """uint wyn_word(highp usampler2D words, int at) {
    return texelFetch(words, ivec2(at & 2047, at >> 11), 0).x;
}""",
    "wyn_part(": """uint wyn_part(highp usampler2D words, int at, int bits) {
    int word = at / (32 / bits), shift = (at * bits) & 31;
    return (texelFetch(words, ivec2(word & 2047, word >> 11), 0).x >> shift) & ((1u << bits) - 1u);
}""",
    "wyn_pixel(": """uint wyn_pixel(int x, int y) {
    return uint(x | y) < 32768u ? uint((y << 16) | x) : ~0u;
}""",
    # Rows then lie from the top, and depth runs from 0 to 1, as on WebGPU.
    "wyn_place(": """void wyn_place(vec4 position) {
    gl_Position = vec4(position.x, -position.y, position.zw);
#ifndef WYN_CLIP_CONTROL
    gl_Position.z = 2.0 * position.z - position.w;
#endif
    gl_PointSize = 1.0;
}""",
}
_BUILTINS: Final = {
    "vertex_index": "uint(gl_VertexID)",
    "instance_index": "uint(gl_InstanceID)",
    "position": "gl_FragCoord",
    "front_facing": "gl_FrontFacing",
    "sample_index": "0u",  # The host refuses a target that has more.
    "num_workgroups": "wyn_grid",
    "workgroup_id": "wyn_group",
    "local_invocation_id": "wyn_local",
    "global_invocation_id": "wyn_global",
}
_WRITTEN_BUILTINS: Final = {"position": "wyn_place({});", "frag_depth": "gl_FragDepth = {};"}
_INVOCATION: Final = """\
uint wyn_thread = uint(gl_FragCoord.y) * 2048u + uint(gl_FragCoord.x), wyn_n = wyn_thread / {size}u;
uvec3 wyn_group = uvec3(wyn_n, wyn_n / wyn_grid.x, wyn_n / (wyn_grid.x * wyn_grid.y));
if (wyn_group.z >= wyn_grid.z) {{ discard; }}
wyn_group.xy -= wyn_group.yz * wyn_grid.xy;
uvec3 wyn_local = uvec3(wyn_thread % {size}u, 0u, 0u);
uvec3 wyn_global = wyn_group * uvec3({size}u, 1u, 1u) + wyn_local;"""


def emit(module: ir.Module, profile: Profile) -> tuple[str, int]:
    """The text, and the bytes of stack that its Wasm needs."""
    shaders, stack_bytes = _Shaders(shallow(module)), 0
    parts = [f"// Compiled by Wyn for the profile {profile.name!a}.\n", *shaders.sections()]
    if module.on_wasm:
        from wyn.backends import wasm

        binary, stack_bytes = wasm.emit(module.on_wasm, PLAIN_WASM)
        slots = {
            kernel.name: [[x.slot.set, x.slot.binding] for x in kernel.bindings if x.slot]
            for kernel in module.on_wasm.kernels
        }
        header = {"name": "", "stage": "wasm", "kernels": slots, "stack": stack_bytes}
        parts.append(section(header, base64.b64encode(binary).decode()))
    return "".join(parts), stack_bytes


def _cover(fragment: ir.Kernel) -> str:
    """The vertex shader of a triangle over the whole target. A `vec2f32` varying runs from 0 at
    the top left to 1 at the bottom right, and others are 0."""
    declared: dict[str, None] = {}
    lines = [
        "vec2 uv = vec2(gl_VertexID & 2, (gl_VertexID & 1) * 2);",
        "gl_Position = vec4(uv * 2.0 - 1.0, 0.0, 1.0);",
    ]
    for port in (port for port in fragment.inputs if not port.builtin):
        name = _port(port, "vertex", declared, is_input=False)
        type = vector_type(port.scalar, port.lanes)
        lines.append(f"{name} = {'uv' if type == 'vec2' else f'{type}(0)'};")
    return "\n".join([_PREAMBLE, *declared, "void main() {", *[INDENT + x for x in lines], "}"])


def _globals(body: ir.Block) -> Iterator[Global]:
    for each in survey.instructions(body):
        if isinstance(each, ir.Operate) and isinstance(each.operation, machine.Sample):
            yield each.operation.image, each.operation.sampler
    for resource in survey.resources(body):
        if not _is_local(resource) and getattr(resource, "kind", "") != "sampler":
            yield resource


def _is_local(resource: survey.Resource) -> bool:
    return isinstance(resource, Memory) and resource.space == "function"


class _Shaders:
    def __init__(self, module: ir.Module) -> None:
        self._kernels = list(map(gpu.with_whole_colours, module.kernels))
        declarations = self._declarations = Declarations()
        for function in module.functions:
            declarations.names[function] = declarations.scope.fresh(function.name)
        for body in [f.body for f in module.functions] + [k.body for k in self._kernels]:
            for resource in _globals(body):
                declarations.declare(resource)
        self._functions = {function: self._function(function) for function in module.functions}

    def sections(self) -> Iterator[str]:
        """A fragment stage that reports failed checks has a second shader, which only does that."""
        for kernel in self._kernels:
            log = Log(kernel.body)
            if kernel.stage != "compute":
                yield self._section(kernel, kernel.stage, None)
            if kernel.stage == "fragment":
                yield section({"name": kernel.name, "stage": "cover", "slots": {}}, _cover(kernel))
            if kernel.stage == "compute" or log.runs:
                yield self._section(
                    kernel, "compute" if kernel.stage == "compute" else "check", log
                )

    def _section(self, kernel: ir.Kernel, stage: str, log: Log | None) -> str:
        reached: dict[ir.Function, None] = {}

        def reach(body: ir.Block) -> None:
            for each in survey.instructions(body):
                if isinstance(each, ir.Call) and each.function not in reached:
                    reach(each.function.body)
                    reached[each.function] = None

        reach(kernel.body)
        used = dict.fromkeys(
            x for b in (kernel.body, *[f.body for f in reached]) for x in _globals(b)
        )
        interface, main = self._main(kernel, log)
        code = "\n\n".join([*map(self._functions.__getitem__, reached), main])
        declared = "\n".join([*map(self._declarations.texts.__getitem__, used), *interface])
        helpers = [text for call, text in _HELPERS.items() if call in code]
        slots = {name: slot for x in used for name, slot in self._declarations.slots[x].items()}
        header: dict[str, Any] = {"name": kernel.name, "stage": stage, "slots": slots}
        if log:
            header |= {"threads": kernel.workgroup_size, "words": log.words, "runs": log.describe()}
        return section(header, "\n\n".join(filter(None, [_PREAMBLE, declared, *helpers, code])))

    def _writer(self, body: ir.Block, log: Log | None = None) -> GlslWriter:
        out = GlslWriter(self._declarations, body, log)
        for memory in survey.resources(body):
            if isinstance(memory, Memory) and _is_local(memory):
                out.memories[memory] = out.scope.fresh(memory.name)
                out.line(f"{array(out.memories[memory], memory)};")
        return out

    def _function(self, function: ir.Function) -> str:
        out, yields = self._writer(function.body), function.body.yields
        names = [out.scope.fresh(param.name) for param in function.params]
        out.values.update(zip(function.params, map(Expression, names), strict=True))
        parameters = [f"{TYPES[p.type]} {n}" for p, n in zip(function.params, names, strict=True)]
        run(out, function.body.instructions)
        if len(yields) == 1:
            out.line(f"return {out.value(yields[0]).text};")
        for value in yields if len(yields) > 1 else ():
            parameters.append(f"out {TYPES[value.type]} {(name := out.scope.fresh('result'))}")
            out.line(f"{name} = {out.value(value).text};")
        type = TYPES[yields[0].type] if len(yields) == 1 else "void"
        header = f"{type} {self._declarations.names[function]}({', '.join(parameters)}) {{"
        return "\n".join([header, *out.lines, "}"])

    def _main(self, kernel: ir.Kernel, log: Log | None) -> tuple[list[str], str]:
        """What it declares, and its text."""
        out, interface = self._writer(kernel.body, log), dict[str, None]()
        for port in kernel.inputs:
            out.inputs[port] = (
                _BUILTINS[port.builtin]
                if port.builtin
                else _port(port, kernel.stage, interface, is_input=True)
            )
        for port in () if log else kernel.outputs:
            out.outputs[port] = (
                _WRITTEN_BUILTINS[port.builtin]
                if port.builtin
                else f"{_port(port, kernel.stage, interface, is_input=False)} = {{}};"
            )
        if kernel.stage == "compute":
            interface["uniform uvec3 wyn_grid;"] = None
            for line in _INVOCATION.format(size=kernel.workgroup_size).splitlines():
                out.line(line)
        if log:
            interface.update(dict.fromkeys(_open_log(out, log)))
        run(out, kernel.body.instructions)
        if log:
            _close_log(out, log, is_check=kernel.stage != "compute")
        return list(interface), "\n".join(["void main() {", *out.lines, "}"])


def _port(port: Port, stage: str, interface: dict[str, None], *, is_input: bool) -> str:
    """Declares it, and gives its name. Varyings are matched by theirs."""
    if is_input == (stage == "fragment"):
        name, qualifier = f"wyn_varying_{port.location}", "flat " * (port.scalar is not F32)
    else:
        name = f"wyn_{'attribute' if is_input else 'colour'}_{port.location}"
        qualifier = f"layout(location = {port.location}) "
    type = vector_type(port.scalar, port.lanes)
    interface[f"{qualifier}{'in' if is_input else 'out'} {type} {name};"] = None
    return name


def _vec4s(log: Log) -> int:
    return max(-(-log.words // 4), 1)


def _open_log(out: GlslWriter, log: Log) -> list[str]:
    count = 4 * _vec4s(log)
    out.line(f"uint wyn_log[{count}] = uint[]({', '.join(['~0u'] * count)});")
    outputs = min(_vec4s(log), _OUTPUTS)
    return ["uniform int wyn_page;", f"layout(location = 0) out uvec4 wyn_words[{outputs}];"]


def _close_log(out: GlslWriter, log: Log, *, is_check: bool) -> None:
    """A long log takes several passes, of which each yields one page."""
    if is_check:
        out.line("if (wyn_log[0] == ~0u) { discard; }")
    for vec4 in range(_vec4s(log)):
        page, output = divmod(vec4, _OUTPUTS)
        words = ", ".join(f"wyn_log[{word}]" for word in range(4 * vec4, 4 * vec4 + 4))
        guard = f"if (wyn_page == {page}) " * bool(page)
        out.line(f"{guard}wyn_words[{output}] = uvec4({words});")
