"""Which vertex entry feeds a fragment entry."""

from __future__ import annotations

from collections.abc import Sequence

from wyn.artifact.descriptor import Entry, Port
from wyn.errors import ArgumentError


def numbered(ports: Sequence[Port]) -> list[Port]:
    return [port for port in ports if port.location is not None]


def unfed(fragment: Entry, vertex: Entry) -> Port | None:
    offered = {(port.location, port.scalar, port.lanes) for port in vertex.outputs}
    wanted = numbered(fragment.inputs)
    return next((p for p in wanted if (p.location, p.scalar, p.lanes) not in offered), None)


def no_varying(fragment: Entry, port: Port, culprit: str) -> ArgumentError:
    return ArgumentError(
        f"`{fragment.name}` reads varying {port.location} as `{port.name}`, "
        f"which {culprit} with that type"
    )


def vertex_for(fragment: Entry, entries: Sequence[Entry]) -> Entry | None:
    """Of those that write its varyings, the nearest before it in the source, or else the first."""
    position = entries.index(fragment)
    nearest = [*reversed(entries[:position]), *entries[position:]]
    vertices = [entry for entry in nearest if entry.stage == "vertex"]
    fitting = [vertex for vertex in vertices if unfed(fragment, vertex) is None]
    if vertices and not fitting and (port := unfed(fragment, vertices[0])):
        raise no_varying(fragment, port, "no vertex entry writes")
    return fitting[0] if fitting else None
