"""Turns a program of single stages into the plan of its frame: its passes, and what they share.

`docs/rendering.md` has the rules. A key stands for one buffer or image. It is made from the slot if
the source gives one, and else it is the name.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from wyn.artifact.descriptor import (
    INDICES,
    KEYBOARD,
    SCREEN,
    Descriptor,
    Entry,
    Group,
    ImageBinding,
    Layout,
    Links,
    Parameter,
    Port,
    SharedImage,
    Wiring,
    fields_of,
    numbered,
)


def wired(descriptor: Descriptor) -> Descriptor:
    entries = [entry for entry in descriptor.entries if not entry.is_frame]
    if not any(entry.stage != "compute" or entry.images for entry in entries):
        return descriptor
    wirer = _Wirer(descriptor, entries)
    links = {entry.name: wirer.links(entry) for entry in entries}
    return replace(descriptor, wiring=Wiring(_order(entries, links), links, *wirer.images()))


def _slot(set: int | None, binding: int | None) -> str:
    return f"@{set or 0}:{binding or 0}"


def _previous(resource: str) -> str:
    return f"{resource}.previous"


def _target(port: Port) -> str:
    return port.target or f"attachment{port.location}"


def _attachments(entry: Entry) -> list[Port]:
    return numbered(entry.outputs) if entry.stage == "fragment" else []


def _own_key(entry: Entry, parameter: Parameter) -> str:
    names = {field.buffer for field in fields_of(parameter.layout)}
    bound = (b for b in entry.buffers if b.name in names and b.role in ("uniform", "storage"))
    return next((_slot(b.set, b.binding) for b in bound), parameter.name)


def _results(entry: Entry) -> dict[str, tuple[str, ...]]:
    def parts(layout: Layout, path: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
        yield "_".join([entry.name, "output", *path]), path
        for name, member in layout.members.items() if isinstance(layout, Group) else ():
            yield from parts(member, (*path, name))

    return dict(parts(entry.result, ())) if entry.result and fields_of(entry.result) else {}


class _Wirer:
    def __init__(self, descriptor: Descriptor, entries: Sequence[Entry]) -> None:
        self._entries, self._resources = entries, descriptor.resources
        self._bindings = [image for entry in entries for image in entry.images]
        self._ports = [port for entry in entries for port in _attachments(entry)]
        results = {name for entry in entries for name in _results(entry)}
        self._fed = {
            _own_key(e, p): p.name for e in entries for p in e.parameters if p.name in results
        }

    def links(self, entry: Entry) -> Links:
        own = {p.name: _own_key(entry, p) for p in entry.parameters}
        written = {buffer.name for buffer in entry.buffers if buffer.written}
        targets = {port.location: self._target_key(_target(port)) for port in _attachments(entry)}
        stored = [x for x in entry.images if x.kind == "storage_image" and x.access != "read"]
        return Links(
            values={name: self._fed.get(key, key) for name, key in own.items()},
            updates=tuple(
                p.name
                for p in entry.parameters
                if written & {x.buffer for x in fields_of(p.layout)}
            ),
            results=_results(entry),
            images={image.name: self._key(image) for image in entry.images},
            targets=tuple(map(targets.get, range(max([x or 0 for x in targets], default=-1) + 1))),
            painted=(*map(self._key, stored), *targets.values()),
            vertices=self._vertices(entry) if entry.stage == "fragment" else {},
            has_indices=INDICES in [*own, *(port.name for port in entry.inputs)],
        )

    def _vertices(self, fragment: Entry) -> dict[str, int | None]:
        def unfed(vertex: Entry) -> int | None:
            offered = {(port.location, port.scalar, port.lanes) for port in vertex.outputs}
            wanted = [
                (port.location, port.scalar, port.lanes) for port in numbered(fragment.inputs)
            ]
            return next((port[0] for port in wanted if port not in offered), None)

        position = self._entries.index(fragment)
        nearest = [*reversed(self._entries[:position]), *self._entries[position:]]
        return {entry.name: unfed(entry) for entry in nearest if entry.stage == "vertex"}

    def _key(self, image: ImageBinding) -> str:
        alike = [x for x in self._bindings if (x.set, x.binding) == (image.set, image.binding)]
        for view in reversed(alike):
            if view.resource:
                return _previous(view.resource) if view.previous else view.resource
        targets = {_target(port) for port in self._ports} - {SCREEN}
        for other in alike if image.kind == "texture" else ():
            if other.kind == "texture" and (other.name in targets or self._storage(other.name)):
                return self._target_key(other.name)
        return _slot(image.set, image.binding)

    def _storage(self, name: str) -> str | None:
        """The one storage image that has the name."""
        keys = {self._key(x) for x in self._bindings if (x.kind, x.name) == ("storage_image", name)}
        return keys.pop() if len(keys) == 1 else None

    def _target_key(self, name: str) -> str:
        is_own = name == SCREEN or any(resource.name == name for resource in self._resources)
        return name if is_own else self._storage(name) or name

    def images(self) -> tuple[dict[str, SharedImage], dict[str, str]]:
        """Whichever says most about an image comes first."""
        images: dict[str, SharedImage] = {}
        for each in self._resources:
            ages = (each.name, _previous(each.name))[: 1 + each.history]
            image = SharedImage("image", each.format, each.size, each.usages != ("sampled",))
            images |= dict.fromkeys(ages, image)
            images[each.name] = replace(image, previous=ages[1] if each.history else None)
        for x in self._bindings:
            if x.kind == "storage_image":
                images.setdefault(self._key(x), SharedImage("image", x.format, x.size, True))
        read = {SCREEN, *map(self._key, self._bindings)}
        for port in self._ports:
            key = self._target_key(_target(port))
            stored = {"f32": "rgba32float", "i32": "rgba32sint", "u32": "rgba32uint"}[port.scalar]
            stored = "rgba8unorm" if (key, port.scalar) == (SCREEN, "f32") else stored
            blended = "rgba16float" if stored == "rgba32float" else None  # As every device can.
            image = images.setdefault(key, SharedImage("image", stored, blended=blended))
            if port.target and not {key, _previous(key)} & read:
                images[key] = replace(image, is_unread=True)
        for x in self._bindings:
            image = SharedImage("keyboard" if x.name in KEYBOARD else "image")
            images.setdefault(
                self._key(x), SharedImage("sampler") if x.kind == "sampler" else image
            )
        aliases = [
            *((x.name, self._key(x)) for x in self._bindings),
            *((_target(port), self._target_key(_target(port))) for port in self._ports),
            *((each.name, each.name) for each in self._resources),
        ]
        twins = {key: image.previous for key, image in images.items() if image.previous}
        twins |= {old: key for key, old in twins.items()}
        for key, image in images.items():
            names = [name for own in (key, twins.get(key)) for name, x in aliases[::-1] if x == own]
            images[key] = replace(image, sources=tuple(dict.fromkeys(names)))
        return images, {name: key for name, key in aliases if images[key].kind != "sampler"}


def _order(entries: Sequence[Entry], links: dict[str, Links]) -> tuple[str, ...]:
    """Writers before readers. Several writers, and the members of a cycle, stay as they are."""
    passes = [entry for entry in entries if entry.stage != "vertex"]
    passes.sort(key=lambda entry: (entry.stage != "compute", SCREEN in links[entry.name].targets))
    reads: dict[str, set[str]] = {}
    writes: dict[str, set[str]] = {}
    for each in passes:
        feeder = [name for name, unfed in links[each.name].vertices.items() if unfed is None][:1]
        read, written = reads[each.name], writes[each.name] = set(), set(links[each.name].results)
        for entry in (each, *(x for x in entries if x.name in feeder)):
            own = links[entry.name]
            read |= {*own.values.values(), *(f"image {key}" for key in own.images.values())}
            read |= {port.name for port in numbered(entry.inputs) if entry.stage == "vertex"}
            written |= {own.values[name] for name in own.updates}
            written |= {f"image {key}" for key in own.painted if key != SCREEN}

    def waits_for(name: str, other: str) -> bool:
        is_earlier = waiting.index(other) < waiting.index(name)
        shared = writes[name] | reads[name] if is_earlier else reads[name] - writes[name]
        return other != name and not shared.isdisjoint(writes[other])

    ordered: list[str] = []
    waiting = list(reads)
    while waiting:
        ready = (x for x in waiting if not any(waits_for(x, other) for other in waiting))
        ordered.append(next(ready, waiting[0]))
        waiting.remove(ordered[-1])
    return tuple(ordered)
