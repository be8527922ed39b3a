"""Render passes: the pipelines of their draws, and their commands."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Final

import wgpu

from wyn.artifact import plan
from wyn.artifact.expression import Expression
from wyn.runtime.formula import formula
from wyn.runtime.frames.bindings import Compiled
from wyn.runtime.frames.target import Target
from wyn.runtime.walker import Walker
from wyn.support.records import field_names

if TYPE_CHECKING:
    from wyn.runtime.frames.runner import FrameRunner

_COMMAND_BYTES: Final = 20

Value = Callable[[Expression], int]


def encode_pass(
    attachments: dict[str, Any], draws: Sequence[Callable[[Any], None]], encoder: Any
) -> None:
    commands = encoder.begin_render_pass(**attachments)
    for draw in draws:
        draw(commands)
    commands.end()


def colour_state(stored: str, factors: tuple[str, str] | None, writes: int = 1) -> dict[str, Any]:
    described: dict[str, Any] = {"format": stored, "write_mask": wgpu.ColorWrite.ALL * writes}
    if factors and not stored.endswith("int"):
        rgb = {"src_factor": factors[0], "dst_factor": factors[1], "operation": "add"}
        described["blend"] = {"color": rgb, "alpha": rgb | {"src_factor": "one"}}
    return described


def run_pass(runner: FrameRunner, step: plan.Pass, walker: Walker) -> None:
    def value(expression: Expression) -> int:
        return formula(expression)(walker.variables)

    target = walker.handles[step.target]
    # A stage that sets the depth needs the attachment, even if that is then left alone.
    with_depth = any(
        x.sets_depth
        or (target.has_depth and value(x.state.depth_test))
        or (target.has_stencil and x.stencil)
        for x in step.draws
    )
    if with_depth or target.textures:
        draws = [
            x
            for draw in step.draws
            for x in _draws(runner, draw, walker, value, target, with_depth)
        ]
        attachments = target.attachments_for_pass(with_depth=with_depth, is_last=step.is_last)
        runner.gpu.record(partial(encode_pass, attachments, draws))


def _draws(
    runner: FrameRunner,
    draw: plan.Draw,
    walker: Walker,
    value: Value,
    target: Target,
    with_depth: bool,
) -> Iterator[Callable[[Any], None]]:
    state = {name: value(getattr(draw.state, name)) for name in field_names(plan.DrawState)}
    stencil = _stencil_state(draw.stencil, value) if draw.stencil and target.has_stencil else {}
    reference = value(draw.stencil.reference) if draw.stencil else 0
    formats = [target.depth_format, *[x.format for x in target.textures]]
    key = draw.vertex, str((state, stencil, formats)), target.has_depth, with_depth, target.samples
    make = partial(_pipeline, runner, draw, state, stencil, target, with_depth)
    counts = [value(x) & 0xFFFFFFFF for x in (draw.vertices, draw.instances, draw.first)]
    indirect, indices = (walker.storages[x] if x else None for x in (draw.commands, draw.indices))

    def encode(number: int, compiled: Compiled, commands: Any) -> None:
        compiled.set(commands)
        if stencil:
            commands.set_stencil_reference(reference)
        if indices:
            commands.set_index_buffer(indices.block.handle, "uint32")
        if indirect:
            issue = commands.draw_indexed_indirect if indices else commands.draw_indirect
            issue(indirect.block.handle, _COMMAND_BYTES * number)
        else:
            (commands.draw_indexed if indices else commands.draw)(*counts)

    for number in range(value(draw.count)):
        walker.variables[draw.counter] = number
        bound = runner.bound(draw.vertex, "vertex", walker)
        bound += runner.bound(draw.fragment, "fragment", walker)
        yield partial(encode, number, runner.pipelines.get(key, bound, make))


def _pipeline(
    runner: FrameRunner,
    draw: plan.Draw,
    state: Mapping[str, int],
    stencil: dict[str, Any],
    target: Target,
    with_depth: bool,
    layout: Any,
) -> Any:
    test = target.has_depth and plan.COMPARISONS[state["depth_test"]]
    depth = stencil | {
        "format": target.depth_format,
        "depth_write_enabled": bool(test and state["depth_write"]),
        "depth_compare": test or "always",
    }
    blend = plan.BLENDS[state["blend"]]
    return runner.gpu.native.create_render_pipeline(
        layout=layout,
        vertex={"module": runner.shader, "entry_point": draw.vertex},
        primitive={
            "topology": plan.TOPOLOGIES[state["topology"]],
            "front_face": plan.FRONT_FACES[state["front_face"]],
            "cull_mode": plan.CULLS[state["cull"]],
        },
        depth_stencil=depth if with_depth else None,
        multisample={"count": target.samples},
        fragment={
            "module": runner.shader,
            "entry_point": draw.fragment,
            "targets": [
                colour_state(x.format, blend, state["color_write"]) for x in target.textures
            ],
        },
    )


def _stencil_state(stencil: plan.Stencil, value: Value) -> dict[str, Any]:
    def face(numbers: tuple[Expression, ...]) -> dict[str, str | None]:
        actions = [plan.STENCIL_ACTIONS[value(x)] for x in numbers]
        named = zip(("fail_op", "depth_fail_op", "pass_op"), actions, strict=True)
        return {"compare": plan.COMPARISONS[value(stencil.test)], **dict(named)}

    return {
        "stencil_front": face(stencil.front),
        "stencil_back": face(stencil.back),
        "stencil_read_mask": value(stencil.read_mask),
        "stencil_write_mask": value(stencil.write_mask),
    }
