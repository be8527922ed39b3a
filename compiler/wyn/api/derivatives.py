"""`wyn.vjp`, and entries as differentiable functions of PyTorch and JAX."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial, update_wrapper
from typing import Any

import numpy as np

from wyn.api import Recipe
from wyn.artifact.descriptor import Field, Layout, fields_of
from wyn.artifact.expression import evaluate
from wyn.errors import ArgumentError
from wyn.runtime.entry_point import EntryPoint
from wyn.runtime.packing import DTYPES
from wyn.runtime.pipelines.inference import ShapeInference
from wyn.runtime.values import assemble, check_arguments, members_of


def vjp(entry: EntryPoint, *names: str) -> EntryPoint:
    """An entry that takes the same arguments and then the adjoint of the result, and gives a dict
    with the adjoints of the named parameters: by default, of all that hold floats."""
    recipe, signature = _recipe_of(entry), entry.signature
    floating = [p.name for p in signature.parameters if any(map(_is_float, fields_of(p.layout)))]
    for name in names:
        if name not in floating:
            raise ArgumentError(f"`{name}` is not a parameter of `{signature}` that holds floats")
    if not floating:
        raise ArgumentError(f"no parameter of `{signature}` holds floats")
    chosen = tuple(dict.fromkeys(names or floating))
    return replace(recipe, options=replace(recipe.options, vjp=(signature.name, chosen)))()[
        signature.name
    ]


def for_torch(entry: EntryPoint) -> Callable[..., Any]:
    """The entry as a function of tensors, through a `torch.autograd.Function`."""
    import torch

    flat = _Flattened(entry)

    def tensors(arrays: Sequence[Any], given: Sequence[Any]) -> list[Any]:
        device = next((x.device for x in given if torch.is_tensor(x)), None)
        return [torch.from_dlpack(_shareable(array)).to(device) for array in arrays]

    def detached(values: Sequence[Any]) -> list[Any]:
        return [x.detach() if torch.is_tensor(x) else x for x in values]

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(*leaves: Any) -> tuple[Any, ...]:
            return tuple(tensors(flat.forward(detached(leaves)), leaves))

        @staticmethod
        def setup_context(context: Any, inputs: Any, output: Any) -> None:
            context.constants = [None if torch.is_tensor(x) else x for x in inputs]
            context.save_for_backward(*[x if torch.is_tensor(x) else None for x in inputs])
            context.mark_non_differentiable(*[x for x in output if not x.is_floating_point()])

        @staticmethod
        def backward(context: Any, *seeds: Any) -> Any:
            saved = zip(context.saved_tensors, context.constants, strict=True)
            leaves = [constant if tensor is None else tensor for tensor, constant in saved]
            return pull(context.needs_input_grad, *leaves, *seeds)

    class Adjoint(torch.autograd.Function):
        """As a function of its own it is in the graph, so a second derivative is no silent zero."""

        @staticmethod
        def forward(needed: Sequence[bool], *both: Any) -> tuple[Any, ...]:
            leaves, seeds = both[: len(needed)], both[len(needed) :]
            found = flat.backward(detached(leaves), detached(seeds), needed)
            return tuple(
                None if x is None else tensors([x], [leaf])[0].to(leaf.dtype)
                for x, leaf in zip(found, leaves, strict=True)
            )

        @staticmethod
        def setup_context(context: Any, inputs: Any, output: Any) -> None:
            """It keeps nothing."""

        @staticmethod
        def backward(context: Any, *seeds: Any) -> Any:
            raise ArgumentError("`for_torch` gives first derivatives: take a `grad` in Wyn first")

    pull: Callable[..., Any] = Adjoint.apply
    apply: Callable[..., Any] = Function.apply
    return flat.wrapping(apply)


def for_jax(entry: EntryPoint) -> Callable[..., Any]:
    """The entry as a function with a `jax.custom_vjp`. It also works under `jit` and `vmap`."""
    import jax

    flat = _Flattened(entry)

    def call(function: Callable[..., Any], shapes: Callable[[], Any], *args: Any) -> list[Any]:
        if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(args)):
            likes = [jax.ShapeDtypeStruct(*each) for each in shapes()]
            return list(jax.pure_callback(function, likes, *args, vmap_method="sequential"))
        return [jax.numpy.from_dlpack(_shareable(array)) for array in function(*args)]

    def run(*given: Any) -> Any:
        places = [n for n, x in enumerate(given) if isinstance(x, jax.Array)]
        varied = [n for n in places if _is_float(flat.fields[n])]

        def merged(arrays: Sequence[Any]) -> list[Any]:
            return list((dict(enumerate(given)) | dict(zip(places, arrays, strict=True))).values())

        def forward(*arrays: Any) -> list[Any]:
            def shapes() -> Any:
                return flat.result_shapes(merged(arrays), jax.core.Tracer)

            return call(lambda *xs: flat.forward(merged(xs)), shapes, *arrays)

        def backward(arrays: Sequence[Any], seeds: Sequence[Any]) -> tuple[Any, ...]:
            leaves, needed = merged(arrays), [n in varied for n in range(len(given))]
            likes = [(leaves[n].shape, leaves[n].dtype) for n in varied]
            fields = zip(seeds, flat.result_fields, strict=True)
            seeds = [x if _is_float(f) else np.zeros(x.shape, DTYPES[f.scalar]) for x, f in fields]

            def pull(arrays: Sequence[Any], seeds: Sequence[Any]) -> list[Any]:
                found = flat.backward(merged(arrays), seeds, needed)
                return [np.asarray(found[n], x) for n, (_, x) in zip(varied, likes, strict=True)]

            found = dict(zip(varied, call(pull, lambda: likes, arrays, seeds), strict=True))
            return tuple(map(found.get, places))

        function = jax.custom_vjp(forward)
        function.defvjp(lambda *arrays: (forward(*arrays), arrays), backward)
        return function(*[given[n] for n in places])

    return flat.wrapping(run)


class _Flattened:
    """An entry and its adjoints, as functions of one array for each field."""

    def __init__(self, entry: EntryPoint) -> None:
        _recipe_of(entry)
        self._entry, self._parameters = entry, entry.signature.parameters
        assert entry.signature.result
        self._result: Layout = entry.signature.result
        self.fields = [field for p in self._parameters for field in fields_of(p.layout)]
        self.result_fields = fields_of(self._result)
        self._owners = [p.name for p in self._parameters for _ in fields_of(p.layout)]
        self._vjp = cache(partial(vjp, entry))

    def wrapping(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*args: object, **kwargs: object) -> Any:
            pairs = zip(self._entry.signature.in_order(args, kwargs), self._parameters, strict=True)
            leaves = [leaf for value, p in pairs for leaf in _leaves(value, p.layout, p.name)]
            return assemble(self._result, function(*leaves))

        return update_wrapper(wrapper, self._entry, updated=())

    def _arguments(self, leaves: Sequence[Any]) -> list[Any]:
        supply = iter(leaves)
        return [assemble(parameter.layout, supply) for parameter in self._parameters]

    def forward(self, leaves: Sequence[Any]) -> list[Any]:
        return list(_leaves(self._entry(*self._arguments(leaves)), self._result, "the result"))

    def backward(
        self, leaves: Sequence[Any], seeds: Sequence[Any], needed: Sequence[bool]
    ) -> list[Any]:
        names = dict.fromkeys(x for x, wanted in zip(self._owners, needed, strict=True) if wanted)
        found = self._vjp(*names)(*self._arguments(leaves), assemble(self._result, seeds))
        every = [
            leaf
            for p in self._parameters
            for leaf in (
                _leaves(found[p.name], p.layout, p.name) if p.name in names else fields_of(p.layout)
            )
        ]
        return [leaf if wanted else None for leaf, wanted in zip(every, needed, strict=True)]

    def result_shapes(self, leaves: Sequence[Any], unknown: type[Any]) -> list[tuple[Any, Any]]:
        """With the dtypes. Of a leaf of the type `unknown`, only the shape is at hand."""
        name, artifact = self._entry.signature.name, self._entry.program.artifact
        pairs = list(zip(leaves, self.fields, strict=True))
        stand_ins = [
            np.broadcast_to(DTYPES[f.scalar].type(), x.shape) if isinstance(x, unknown) else x
            for x, f in pairs
        ]
        variables = check_arguments(self._parameters, self._arguments(stand_ins)).variables
        entries = [x for x in (artifact.descriptor.entries if artifact else ()) if x.name == name]
        hidden = {f.variable for x, f in pairs if isinstance(x, unknown)}
        try:
            known = {variable: n for variable, n in variables.items() if variable not in hidden}
            known |= ShapeInference(entries[0]).sure_variables(known) if entries else {}
            return [
                ((*[evaluate(size, known) for size in f.shape], *f.lanes), DTYPES[f.scalar])
                for f in self.result_fields
            ]
        except KeyError:
            raise ArgumentError(
                f"the shape of the result of `{name}` depends on values that JAX is tracing: make "
                "those arguments static, or call it outside `jit` and `vmap`"
            ) from None


def _recipe_of(entry: EntryPoint) -> Recipe:
    if not isinstance(entry, EntryPoint):
        raise ArgumentError(f"this takes an entry of a program, not a {type(entry).__name__}")
    signature, recipe = entry.signature, entry.program.recipe
    if signature.result is None or signature.is_frame or signature.written:
        raise ArgumentError(f"`{signature.name}` draws or writes a buffer, so it has no derivative")
    if not isinstance(recipe, Recipe) or recipe.options.vjp:
        raise ArgumentError("a derivative needs the source: take the entry from `wyn.load`")
    return recipe


def _is_float(field: Field) -> bool:
    return DTYPES[field.scalar].kind == "f"


def _leaves(value: Any, layout: Layout, path: str) -> Iterator[Any]:
    if isinstance(layout, Field):
        yield value
        return
    members = members_of(value, layout, layout.rank, path)
    for name, member in layout.members.items():
        yield from _leaves(members[name], member, f"{path}.{name}")


def _shareable(value: Any) -> Any:
    """A NumPy scalar has no DLPack."""
    return np.array(value) if isinstance(value, np.generic) else value
