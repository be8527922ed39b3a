"""Which of a program's artifacts to run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from wyn.artifact.manifest import Listing, unknown_version
from wyn.artifact.profile import Profile, shortfalls
from wyn.artifact.target import EXECUTORS, TARGETS, TargetName
from wyn.errors import DeviceError, FormatError
from wyn.runtime.devices import hardware_gpus, open_device, openable
from wyn.runtime.devices.base import Device


def choose(
    name: str, listings: Sequence[Listing], profiles: Mapping[str, Profile], on: str
) -> Listing:
    """The first that the best device satisfies. If there is none, the error says why for each."""
    reasons, tried = [], []
    is_unknown = False
    for device in _devices(on, {listing.target for listing in listings}):
        tried.append(device.profile.target)
        for listing in listings:
            if listing.target != device.profile.target:
                continue
            if lacking := shortfalls(device.profile, profiles[listing.profile]):
                reasons.append(f"{device.name} lacks {', '.join(lacking)} for `{listing.profile}`")
            elif why := unknown_version(listing):
                reasons.append(why)
                is_unknown = True
            else:
                return listing
    if not reasons:
        built = ", ".join(f"`{listing.profile}`" for listing in listings) or "no profile"
        reasons.append(f"it is built for {built}, and for nothing that runs on {tried[0]}")
    message = f"no artifact of `{name}` can run here: {'; '.join(reasons)}"
    raise FormatError(message) if is_unknown else DeviceError(message)


def _devices(on: str, built: set[TargetName]) -> Iterator[Device]:
    """Under `auto`: hardware GPUs, then the CPU, and a software GPU only if no CPU's was built."""
    if on != "auto":
        yield open_device(cast(TargetName, on))
        return
    gpus = [target for target in built & {*EXECUTORS} if not TARGETS[target].is_cpu]
    if gpus:
        yield from hardware_gpus(gpus)
    yield from openable(built & {"native"})
    yield open_device("wasm")
    if not any(TARGETS[target].is_cpu for target in built):
        yield from (x for x in openable(sorted(gpus, reverse=True)) if x.is_software_gpu)
