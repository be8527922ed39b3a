"""The passes of a frame: which entries run, what they share, and in what order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Final, TypeAlias

from wyn.artifact.descriptor import (
    Descriptor,
    Entry,
    Group,
    ImageBinding,
    Layout,
    Parameter,
    Port,
    fields_of,
)
from wyn.artifact.varyings import no_varying, numbered, unfed, vertex_for
from wyn.errors import ArgumentError
from wyn.scene.settings import Settings, listed

SCREEN: Final = "screen"
INDICES: Final = "indices"

Key: TypeAlias = str | tuple[int, int]
"""What entries share a buffer or an image by: its slot if the source gives one, else its name."""


@dataclass(frozen=True, slots=True, eq=False)
class Pass:
    entry: Entry
    """A compute or fragment entry."""
    vertex: Entry | None = None
    """Of a fragment entry. None stands for the full-screen triangle."""

    @property
    def entries(self) -> tuple[Entry, ...]:
        return (self.entry,) if self.vertex is None else (self.vertex, self.entry)


def target_of(port: Port) -> str:
    return port.target or f"attachment{port.location}"


def is_written(entry: Entry, parameter: Parameter) -> bool:
    names = {field.buffer for field in fields_of(parameter.layout)}
    return any(buffer.written and buffer.name in names for buffer in entry.buffers)


def result_parts(entry: Entry) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The names by which other entries read a result or its members, each with its path."""

    def parts(layout: Layout, path: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
        yield "_".join([entry.name, "output", *path]), path
        if isinstance(layout, Group):
            for name, member in layout.members.items():
                yield from parts(member, (*path, name))

    if entry.result is not None and fields_of(entry.result):
        yield from parts(entry.result, ())


class BufferKeys:
    """Tells which of the entries' parameters and results are one value."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        results = {name for entry in entries for name, _ in result_parts(entry)}
        self._fed = {
            _own_key(entry, parameter): parameter.name
            for entry in entries
            for parameter in entry.parameters
            if parameter.name in results
        }

    def of(self, entry: Entry, parameter: Parameter) -> Key:
        key = _own_key(entry, parameter)
        return self._fed.get(key, key)


def _own_key(entry: Entry, parameter: Parameter) -> Key:
    names = {field.buffer for field in fields_of(parameter.layout)}
    for buffer in entry.buffers:
        if buffer.name in names and buffer.role in ("uniform", "storage"):
            return buffer.set or 0, buffer.binding or 0
    return parameter.name


class ImageKeys:
    """Tells which of the entries' textures, storage images and targets are one image."""

    def __init__(self, descriptor: Descriptor) -> None:
        images = [image for entry in descriptor.entries for image in entry.images]
        self._resources = {resource.name for resource in descriptor.resources}
        self._views = {(x.set, x.binding): x for x in images if x.resource is not None}
        self._storage: dict[str, set[Key]] = {}
        self._textures: dict[tuple[int, int], list[str]] = {}
        for image in images:
            if image.kind == "storage_image":
                self._storage.setdefault(image.name, set()).add(self.of(image))
            elif image.kind == "texture":
                self._textures.setdefault((image.set, image.binding), []).append(image.name)
        outputs = [p for e in descriptor.entries if e.stage == "fragment" for p in e.outputs]
        self._targets = {target_of(port) for port in numbered(outputs)} - {SCREEN}

    def of(self, image: ImageBinding) -> Key:
        slot = image.set, image.binding
        view = self._views.get(slot)
        if view is not None and view.resource is not None:
            return previous(view.resource) if view.previous else view.resource
        if image.kind == "texture":
            for name in self._textures[slot]:
                if name in self._targets or len(self._storage.get(name, ())) == 1:
                    return self.of_target(name)
        return slot

    def of_target(self, name: str) -> Key:
        storage = self._storage.get(name, set())
        is_storage = len(storage) == 1 and name != SCREEN and name not in self._resources
        return next(iter(storage)) if is_storage else name


def previous(resource: str) -> str:
    return f"{resource}.previous"


def choose(descriptor: Descriptor, settings: Settings) -> list[Pass]:
    """Compute entries, then those that draw to images, then those that draw to the screen."""
    named = [name for name in settings.draws if name]
    for name in (*settings.once, *settings.skip, *named, *(x[0] for x in settings.feedback)):
        find_entry(descriptor.entries, name)
    entries = [entry for entry in descriptor.entries if entry.name not in settings.skip]
    fragments = [entry for entry in entries if entry.stage == "fragment"]
    offscreen = [e for e in fragments if all(port.target != SCREEN for port in e.outputs)]
    shown = [find_entry(fragments, name, "fragment entry") for name in settings.fragments]
    if not shown:
        shown = [entry for entry in fragments if entry not in offscreen]
        if len(shown) > 1:
            names = listed(entry.name for entry in shown)
            raise ArgumentError(f"{names} all draw to the screen: choose with `--fragment`")

    vertices = [entry for entry in entries if entry.stage == "vertex"]
    chosen = [find_entry(vertices, name, "vertex entry") for name in settings.vertices]
    if len(chosen) > 1 and len(chosen) != len(shown):
        raise ArgumentError("give `--vertex` once, or once for each `--fragment`")
    passes = [Pass(entry) for entry in entries if entry.stage == "compute"]
    passes += [Pass(e, vertex_for(e, entries)) for e in offscreen if e not in shown]
    for index, entry in enumerate(shown):
        vertex = chosen[index % len(chosen)] if chosen else vertex_for(entry, entries)
        if vertex is not None and (port := unfed(entry, vertex)):
            raise no_varying(entry, port, f"`{vertex.name}` does not write")
        passes.append(Pass(entry, vertex))
    return passes


def find_entry(entries: Sequence[Entry], name: str, kind: str = "entry") -> Entry:
    for entry in entries:
        if entry.name == name:
            return entry
    known = listed(entry.name for entry in entries)
    raise ArgumentError(f"the program has no {kind} `{name}`; it has {known}")


def index_buffers(passes: list[Pass], settings: Settings) -> dict[str, str]:
    """The name of the value that indexes each vertex entry. Plain `indices` is for one mesh: the
    entries that have vertex buffers, if any do."""
    vertices = {each.vertex.name: each.vertex for each in passes if each.vertex}
    own = {name: key for name in vertices if (key := f"{name}_{INDICES}") in settings.values}
    taken = {
        each.vertex.name
        for each in passes
        if each.vertex
        for entry in each.entries
        if INDICES in [x.name for x in entry.parameters] + [x.name for x in entry.inputs]
    }
    if INDICES not in settings.values:
        return own
    buffers = {name: {x.name for x in numbered(v.inputs)} for name, v in vertices.items()}
    meshes = [name for name in vertices if buffers[name]] or list(vertices)
    meshes = [name for name in meshes if name not in own and name not in taken]
    if len(meshes) > 1 and not set.intersection(*(buffers[name] for name in meshes)):
        raise ArgumentError(
            f"`{INDICES}` could be for any of {listed(meshes)}: "
            f"call it `{meshes[0]}_{INDICES}`, after its vertex entry"
        )
    return dict.fromkeys(meshes, INDICES) | own


def written_images(each: Pass, images: ImageKeys) -> list[Key]:
    stored = [x for entry in each.entries for x in entry.images if x.kind == "storage_image"]
    keys = [images.of(image) for image in stored if image.access != "read"]
    return keys + [images.of_target(target_of(port)) for port in numbered(each.entry.outputs)]


def in_order(passes: list[Pass], images: ImageKeys) -> list[Pass]:
    """Writers before readers. Several writers, and the members of a cycle, stay as they are."""
    buffers = BufferKeys([entry for each in passes for entry in each.entries])
    reads: dict[Pass, set[tuple[str, Key]]] = {}
    writes: dict[Pass, set[tuple[str, Key]]] = {}
    for each in passes:
        reads[each] = {("image", images.of(x)) for entry in each.entries for x in entry.images}
        writes[each] = {("image", key) for key in written_images(each, images)}
        writes[each] |= {("buffer", name) for name, _ in result_parts(each.entry)}
        if each.vertex is not None:
            reads[each] |= {("buffer", port.name) for port in numbered(each.vertex.inputs)}
        for entry in each.entries:
            for parameter in entry.parameters:
                side = writes if is_written(entry, parameter) else reads
                side[each].add(("buffer", buffers.of(entry, parameter)))

    def waits_for(each: Pass, other: Pass) -> bool:
        is_earlier = passes.index(other) < passes.index(each)
        shared = writes[each] | reads[each] if is_earlier else reads[each] - writes[each]
        return other is not each and not shared.isdisjoint(writes[other])

    ordered: list[Pass] = []
    waiting = list(passes)
    while waiting:
        ready = (x for x in waiting if not any(waits_for(x, other) for other in waiting))
        ordered.append(next(ready, waiting[0]))
        waiting.remove(ordered[-1])
    return ordered
