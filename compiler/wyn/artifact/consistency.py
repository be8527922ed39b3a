"""What the types of a descriptor cannot say: that its names and numbers refer to something."""

from __future__ import annotations

import base64
import dataclasses
from collections.abc import Iterable, Iterator

from wyn.artifact.descriptor import Descriptor, Entry, Wiring, fields_of
from wyn.artifact.manifest import Manifest, stays_inside
from wyn.artifact.plan import Alloc, Call, Check, Copy, Dispatch, Pass, Read, Routine, Swap, nested
from wyn.artifact.profile import FEATURES, Profile
from wyn.prims.scalars import SCALARS

_LEAST_LIMITS = {
    "push_constant_bytes": 0,
    "max_workgroup_bytes": 0,
    "matrix_side": 0,
    "vector_bytes": 16,
}
_MATRIX_SIDES = {"spirv": (8, 16), "cuda": (16,)}
_FOREIGN_FEATURES = {
    "spirv": ("simd", "relaxed_simd", "threads", "nan_min_max"),
    "wgsl": ("simd", "relaxed_simd", "threads", "float_atomics", "float_controls"),
    "glsl": FEATURES,
    "wasm": ("float16", "subgroups", "float_atomics", "float_controls", "nan_min_max"),
}
_FOREIGN_FEATURES |= {"native": _FOREIGN_FEATURES["wasm"], "cuda": _FOREIGN_FEATURES["spirv"]}


def profile_faults(profile: Profile) -> Iterator[str]:
    if not profile.name:
        yield "`name` is empty"
    for name in _FOREIGN_FEATURES[profile.target]:
        if getattr(profile, name):
            yield f"`{name}` is not a feature of {profile.target}"
    if profile.matrix_side not in (0, *_MATRIX_SIDES.get(profile.target, ())):
        yield f"`matrix_side` cannot be {profile.matrix_side} on {profile.target}"
    elif profile.matrix_side and not (profile.float16 and profile.subgroups):
        yield "`matrix_side` needs `float16` and `subgroups`"
    for name, value in dataclasses.asdict(profile).items():
        least = _LEAST_LIMITS.get(name, 1)
        if type(value) is int and value < least:
            yield f"`{name}` should be at least {least}"


def descriptor_faults(descriptor: Descriptor) -> Iterator[str]:
    yield from profile_faults(descriptor.profile)
    for entry in descriptor.entries + descriptor.piecewise:
        for fault in _entry_faults(entry, len(descriptor.sites)):
            yield f"entry `{entry.name}` {fault}"
    if wiring := descriptor.wiring:
        yield from (f"`wiring` {fault}" for fault in _wiring_faults(wiring, descriptor.entries))


def _wiring_faults(wiring: Wiring, entries: Iterable[Entry]) -> Iterator[str]:
    names = [entry.name for entry in entries if not entry.is_frame]
    yield from _unknown("entry", [*wiring.order, *wiring.entries], names)
    yield from (f"lacks `{name}`" for name in names if name not in wiring.entries)
    keys = [*wiring.names.values(), *(image.previous for image in wiring.images.values())]
    for links in wiring.entries.values():
        yield from _unknown("entry", list(links.vertices), names)
        yield from _unknown("parameter", list(links.updates), links.values)
        keys += [*links.images.values(), *links.targets, *links.painted]
    yield from _unknown("image", list(filter(None, keys)), wiring.images)


def manifest_faults(manifest: Manifest) -> Iterator[str]:
    for profile in manifest.profiles.values():
        yield from profile_faults(profile)
    for name, program in manifest.programs.items():
        for listing in program.artifacts:
            listed = manifest.profiles.get(listing.profile)
            if listed is None or listed.target != listing.target:
                yield f"`{name}` refers to the unknown {listing.target} profile `{listing.profile}`"
            for path in (listing.path, listing.descriptor_path):
                if not stays_inside(path):
                    yield f"the path {path!r} is refused, as it may leave the manifest's folder"


def _entry_faults(entry: Entry, sites: int) -> Iterator[str]:
    buffers = {buffer.name for buffer in entry.buffers}
    kernels = {kernel.name for kernel in entry.kernels}
    bindable = buffers | {image.name for image in entry.images}

    for buffer in entry.buffers:
        if buffer.initial is not None:
            try:
                base64.b64decode(buffer.initial, validate=True)
            except ValueError:
                yield f"gives `{buffer.name}` contents that are not Base64"

    layouts = [parameter.layout for parameter in entry.parameters]
    for layout in [*layouts, entry.result] if entry.result else layouts:
        for field in fields_of(layout):
            yield from _unknown("scalar", [field.scalar], SCALARS)
            yield from _unknown("buffer", [field.buffer], buffers)
            if len(field.strides) != len(field.shape) + len(field.lanes):
                yield f"has a field in `{field.buffer}` without one stride for each dimension"

    for kernel in entry.kernels:
        yield from _unknown("buffer", [use.name for use in kernel.uses], bindable)
    if checker := entry.checker:
        used = [use.name for use in checker.kernel.uses]
        yield from _unknown("buffer", used, bindable | {checker.status.name})

    routines: set[str] = set()
    for outermost in entry.steps:
        calls = [step.routine for step in nested([outermost]) if isinstance(step, Call)]
        yield from _unknown("routine", calls, routines)
        routines |= {outermost.name} if isinstance(outermost, Routine) else set()

    for step in nested(entry.steps):
        match step:
            case Call(lent=lent):
                yield from _unknown("buffer", [*lent, *lent.values()], buffers)
            case Dispatch(kernel=name, indirect=indirect):
                yield from _unknown("kernel", [name], kernels)
                yield from _unknown("buffer", [indirect.buffer] if indirect else [], buffers)
            case Swap(first=first, second=second) | Copy(source=first, target=second):
                yield from _unknown("buffer", [first, second], buffers)
            case Pass(draws=draws):
                for draw in draws:
                    yield from _unknown("kernel", [draw.vertex, draw.fragment], kernels)
                    yield from _unknown(
                        "buffer", [*filter(None, [draw.commands, draw.indices])], buffers
                    )
            case Read(buffer=name) | Alloc(buffer=name):
                yield from _unknown("buffer", [name], buffers)
            case Check(site=site) if not 0 <= site < sites:
                yield f"refers to site {site}, which does not exist"


def _unknown(kind: str, names: list[str], known: Iterable[str]) -> Iterator[str]:
    return (f"refers to the unknown {kind} `{name}`" for name in names if name not in known)
