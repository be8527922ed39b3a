"""Finds the calls of `map` that overwrite a bound buffer.

Those are the last uses of a writable `*` storage parameter that keep its element type. A use is
the last exactly if it could consume the parameter, so each candidate is tracked as if it did, and
those that cause a fault are struck out.

A helper's `*` parameter may be such a buffer, so its maps count too. Overwriting an ordinary
array only yields the new one.
"""

from __future__ import annotations

from wyn.check.aliases import Aliases, Root, Roots, buffer_of, flat, starred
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
        culprits |= trial.culprits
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
        self.culprits: set[tree.Expr] = set()

    def on_parameter(self, position: int, value: Aliases) -> None:
        for root in flat(value):
            if position in self._buffers and root.owner is None:
                root.buffer = root

    def on_carried(self, state: Root, carried: Roots, consumption: Consumption) -> None:
        if buffer_of(carried) is not state.buffer:  # Only the first round would overwrite it.
            self.culprits.add(consumption.by)

    def result(self, call: tree.Call, args: list[Aliases], held: Roots) -> Aliases:
        result = super().result(call, args, held)
        callee = call.callee
        name = None
        if isinstance(callee, tree.Reference) and callee.definition.is_library:
            name = callee.definition.name
        if name in _UPDATES_IN_PLACE and buffer_of(args[0]):
            return args[0]
        given = flat(*args) - held
        is_candidate = name == "map" and buffer_of(args[1]) and call not in self._struck_out
        if is_candidate and _same(call.type, call.args[1].type):
            given = flat(args[1])
            self.maps.add(call)
            self.consume(given, Consumption(call.span, call))
        for root in flat(result) - held:
            root.buffer = buffer_of(given)
        return result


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
