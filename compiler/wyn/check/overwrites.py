"""Finds the calls of `map` that overwrite a bound buffer.

Those are the last uses of a writable `*` storage parameter that keep its element type. A use is
the last exactly if it could consume the parameter, so each candidate is tracked as if it did, and
those that cause a fault are struck out.

A helper's `*` parameter may be such a buffer, so its maps count too. Overwriting an ordinary
array only yields the new one.
"""

from __future__ import annotations

from wyn.check.aliases import Aliases, Roots, flat, starred
from wyn.check.interface import Interface, Storage
from wyn.check.uniqueness import Consumption, Tracker
from wyn.resolve import tree, types

_UPDATES_IN_PLACE = ("scatter", "reduce_by_index", "hist")


def overwriting_maps(
    definition: tree.Definition, interface: Interface | None = None
) -> set[tree.Call]:
    """`interface` is that of an entry."""
    buffers = {position for position, pattern in enumerate(definition.params) if starred(pattern)}
    for position, parameter in enumerate(interface.parameters if interface else ()):
        if not isinstance(parameter.binding, Storage) or parameter.binding.access == "read":
            buffers.discard(position)
    struck_out: set[tree.Expr] = set()
    while buffers and definition.body and not definition.is_library:
        trial = _Trial(buffers, struck_out)
        trial.check(definition)
        culprits = {cause.by for cause in trial.faults if isinstance(cause, Consumption)}
        if not culprits & trial.maps:
            return trial.maps
        struck_out |= culprits
    return set()


class _Trial(Tracker):
    def __init__(self, buffers: set[int], struck_out: set[tree.Expr]) -> None:
        super().__init__()
        self._buffers = buffers
        self._struck_out = struck_out
        self.maps: set[tree.Call] = set()

    def on_parameter(self, position: int, value: Aliases) -> None:
        for root in flat(value):
            root.is_buffer = position in self._buffers and root.owner is None

    def result(self, call: tree.Call, args: list[Aliases], held: Roots) -> Aliases:
        result = super().result(call, args, held)
        callee = call.callee
        name = None
        if isinstance(callee, tree.Reference) and callee.definition.is_library:
            name = callee.definition.name
        if name in _UPDATES_IN_PLACE and _is_buffer(args[0]):
            return args[0]
        if name == "map" and _is_buffer(args[1]) and call not in self._struck_out:
            if not _same(call.type, call.args[1].type):
                return result
            self.maps.add(call)
            self.consume(flat(args[1]), Consumption(call.span, call))
        elif not any(root.is_buffer for root in flat(*args) - held):
            return result
        for root in flat(result) - held:
            root.is_buffer = True
        return result


def _is_buffer(value: Aliases) -> bool:
    return all(root.is_buffer for root in flat(value))


def _same(left: types.Type, right: types.Type) -> bool:
    left, right = types.head(left), types.head(right)
    if isinstance(left, types.Array) and isinstance(right, types.Array):
        same_size = types.size_head(left.size) == types.size_head(right.size)
        return same_size and _same(left.element, right.element)
    if isinstance(left, types.Record) and isinstance(right, types.Record):
        fields = right.fields
        return left.fields.keys() == fields.keys() and all(
            _same(field, fields[name]) for name, field in left.fields.items()
        )
    if isinstance(left, types.Vector | types.Matrix):
        return types.show(left) == types.show(right)
    return left is right
