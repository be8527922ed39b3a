"""The passes of a program's `Wiring` that a picture's settings choose."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from wyn.artifact.descriptor import INDICES, SCREEN, Entry, Wiring, numbered
from wyn.errors import ArgumentError
from wyn.scene.settings import Settings, listed


@dataclass(frozen=True, slots=True, eq=False)
class Pass:
    entry: Entry
    """A compute or fragment entry."""
    vertex: Entry | None = None
    """Of a fragment entry. None stands for the full-screen triangle."""

    @property
    def vertex_name(self) -> str:
        return self.vertex.name if self.vertex else ""

    @property
    def entries(self) -> tuple[Entry, ...]:
        return (self.entry,) if self.vertex is None else (self.vertex, self.entry)


def choose(every: Sequence[Entry], wiring: Wiring, settings: Settings) -> list[Pass]:
    """Draws that are named take the places of those to their target, in the order of naming."""
    named = [name for name in settings.draws if name]
    for name in (*settings.once, *settings.skip, *named, *(x[0] for x in settings.feedback)):
        find_entry(every, name)
    entries = {entry.name: entry for entry in every if entry.name not in settings.skip}

    def staged(stage: str, names: Sequence[str]) -> list[Entry]:
        fitting = [entry for entry in entries.values() if entry.stage == stage]
        return [find_entry(fitting, name, f"{stage} entry") for name in names]

    def target(name: str) -> str | None:
        targets = wiring.entries[name].targets
        return SCREEN if SCREEN in targets else next(filter(None, targets), None)

    order = [name for name in wiring.order if name in entries]
    on_screen = [name for name in entries if name in order and target(name) == SCREEN]
    if len(on_screen) > 1 and not settings.fragments:
        raise ArgumentError(f"{listed(on_screen)} all draw to the screen: choose with `--fragment`")
    shown, vertices = staged("fragment", settings.fragments or on_screen), settings.vertices
    if len(staged("vertex", vertices)) > 1 and len(vertices) != len(shown):
        raise ArgumentError("give `--vertex` once, or once for each `--fragment`")
    waiting = [
        _pass(entry, wiring, entries, vertices[n % len(vertices)] if vertices else None)
        for n, entry in enumerate(shown)
    ]
    passes = []
    for name in order:
        for _ in range(count := shown.count(entries[name])):
            passes.append(next(x for x in waiting if target(x.entry.name) == target(name)))
            waiting.remove(passes[-1])
        if not count and name not in on_screen:
            passes.append(_pass(entries[name], wiring, entries, None))
    return passes


def _pass(entry: Entry, wiring: Wiring, entries: dict[str, Entry], chosen: str | None) -> Pass:
    unfed = wiring.entries[entry.name].vertices
    offered = [name for name in unfed if name in entries and chosen in (None, name)]
    fitting = [entries[name] for name in offered if unfed[name] is None]
    if offered and not fitting:
        port = next(port for port in entry.inputs if port.location == unfed[offered[0]])
        culprit = f"`{chosen}` does not write" if chosen else "no vertex entry writes"
        raise ArgumentError(
            f"`{entry.name}` reads varying {port.location} as `{port.name}`, "
            f"which {culprit} with that type"
        )
    return Pass(entry, *fitting[:1])


def find_entry(entries: Sequence[Entry], name: str, kind: str = "entry") -> Entry:
    for entry in entries:
        if entry.name == name:
            return entry
    known = listed(entry.name for entry in entries)
    raise ArgumentError(f"the program has no {kind} `{name}`; it has {known}")


def index_buffers(passes: list[Pass], wiring: Wiring, given: Collection[str]) -> dict[str, str]:
    """Which given value indexes each vertex entry. Plain `indices` is for one mesh: the entries
    that have vertex buffers, if any do."""
    buffers = {
        x.vertex.name: {p.name for p in numbered(x.vertex.inputs)} for x in passes if x.vertex
    }
    own = {name: key for name in buffers if (key := f"{name}_{INDICES}") in given}
    if INDICES not in given:
        return own
    taken = [
        x.vertex_name for x in passes if any(wiring.entries[e.name].has_indices for e in x.entries)
    ]
    meshes = [name for name in buffers if buffers[name]] or list(buffers)
    meshes = [name for name in meshes if name not in (*own, *taken)]
    if len(meshes) > 1 and not set.intersection(*(buffers[name] for name in meshes)):
        raise ArgumentError(
            f"`{INDICES}` could be for any of {listed(meshes)}: "
            f"call it `{meshes[0]}_{INDICES}`, after its vertex entry"
        )
    return dict.fromkeys(meshes, INDICES) | own
