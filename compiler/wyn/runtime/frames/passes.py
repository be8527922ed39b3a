"""Render passes: the pipelines of their draws, and their commands."""

from __future__ import annotations

from dataclasses import astuple
from functools import partial
from typing import TYPE_CHECKING, Any, Final

import wgpu

from wyn.artifact import plan
from wyn.runtime.devices import webgpu_native as native
from wyn.runtime.formula import formula, formulas
from wyn.runtime.frames.target import Target
from wyn.runtime.walker import Walker

if TYPE_CHECKING:
    from wyn.runtime.frames.runner import FrameRunner

_COMMAND_BYTES: Final = 20


def colour_state(stored: str, factors: tuple[str, str] | None, writes: int = 1) -> dict[str, Any]:
    described: dict[str, Any] = {"format": stored, "write_mask": wgpu.ColorWrite.ALL * writes}
    if factors and not stored.endswith("int"):
        rgb = {"src_factor": factors[0], "dst_factor": factors[1], "operation": "add"}
        described["blend"] = {"color": rgb, "alpha": rgb | {"src_factor": "one"}}
    return described


class RenderPass:
    def __init__(self, runner: FrameRunner, step: plan.Pass) -> None:
        self._step, self._draws = step, [_Draw(runner, draw) for draw in step.draws]

    def __call__(self, walker: Walker) -> None:
        target = walker.handles[self._step.target]
        with_depth = any(draw.needs_depth(walker, target) for draw in self._draws)
        if with_depth or target.textures:
            calls = [x for draw in self._draws for x in draw.calls(walker, target, with_depth)]
            target.render(calls, with_depth=with_depth, is_last=self._step.is_last)


class _Draw:
    def __init__(self, runner: FrameRunner, draw: plan.Draw) -> None:
        self._runner, self._draw = runner, draw
        self._state, self._depth_test = (
            formulas(astuple(draw.state)),
            formula(draw.state.depth_test),
        )
        self._counts = formulas((draw.count, draw.vertices, draw.instances, draw.first))
        x = draw.stencil
        self._stencil = formulas(
            (x.reference, x.test, x.read_mask, x.write_mask, *x.front, *x.back) if x else ()
        )

    def needs_depth(self, walker: Walker, target: Target) -> bool:
        """A stage that sets the depth needs the attachment, even if that is then left alone."""
        is_tested = target.has_depth and self._depth_test(walker.variables)
        return bool(
            is_tested or self._draw.sets_depth or (target.has_stencil and self._draw.stencil)
        )

    def calls(self, walker: Walker, target: Target, with_depth: bool) -> list[native.Call]:
        runner, draw, variables = self._runner, self._draw, walker.variables
        state, stencil = (
            self._state(variables),
            self._stencil(variables) if target.has_stencil else (),
        )
        key = (
            draw.vertex,
            state,
            stencil[1:],
            with_depth,
            target.has_depth,
            target.depth_format,
            target.formats,
        )
        make = partial(self._pipeline, state, stencil[1:], target, with_depth)
        calls = [native.set_stencil_reference(reference) for reference in stencil[:1]]
        if draw.indices:
            calls.append(native.set_index_buffer(walker.storages[draw.indices].block.handle))
        (count, *counts), is_indexed = self._counts(variables), bool(draw.indices)
        for number in range(count):
            variables[draw.counter] = number
            bound = runner.bound(draw.vertex, "vertex", walker)
            bound += runner.bound(draw.fragment, "fragment", walker)
            calls += runner.pipelines.get(key, bound, make)
            if draw.commands:
                buffer, offset = (
                    walker.storages[draw.commands].block.handle,
                    _COMMAND_BYTES * number,
                )
                calls.append(native.draw_indirect(buffer, offset, is_indexed=is_indexed))
            else:
                calls.append(native.draw(*[x & 0xFFFFFFFF for x in counts], is_indexed=is_indexed))
        return calls

    def _pipeline(
        self,
        state: tuple[int, ...],
        stencil: tuple[int, ...],
        target: Target,
        with_depth: bool,
        layout: Any,
    ) -> Any:
        topology, front_face, cull, depth_test, depth_write, blend, color_write = state
        module, test = self._runner.shader, target.has_depth and plan.COMPARISONS[depth_test]
        depth = (_stencil_state(*stencil) if stencil else {}) | {
            "format": target.depth_format,
            "depth_write_enabled": bool(test and depth_write),
            "depth_compare": test or "always",
        }
        colours = [colour_state(x.format, plan.BLENDS[blend], color_write) for x in target.textures]
        return self._runner.gpu.native.create_render_pipeline(
            layout=layout,
            vertex={"module": module, "entry_point": self._draw.vertex},
            primitive={
                "topology": plan.TOPOLOGIES[topology],
                "front_face": plan.FRONT_FACES[front_face],
                "cull_mode": plan.CULLS[cull],
            },
            depth_stencil=depth if with_depth else None,
            multisample={"count": target.samples},
            fragment={"module": module, "entry_point": self._draw.fragment, "targets": colours},
        )


def _stencil_state(test: int, read_mask: int, write_mask: int, *actions: int) -> dict[str, Any]:
    def face(numbers: tuple[int, ...]) -> dict[str, str | None]:
        named = zip(("fail_op", "depth_fail_op", "pass_op"), numbers, strict=True)
        return {"compare": plan.COMPARISONS[test], **{k: plan.STENCIL_ACTIONS[n] for k, n in named}}

    return {
        "stencil_front": face(actions[:3]),
        "stencil_back": face(actions[3:]),
        "stencil_read_mask": read_mask,
        "stencil_write_mask": write_mask,
    }
