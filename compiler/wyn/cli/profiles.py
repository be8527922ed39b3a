"""`wyn profiles`"""

from __future__ import annotations

import click

from wyn.artifact.codec import find_profile, profile_to_json
from wyn.artifact.profile import BASELINES, FEATURES, PRESETS
from wyn.artifact.target import TargetName
from wyn.cli.options import TARGET


@click.command("profiles")
@click.argument("name", required=False)
@click.option("--device", is_flag=True, help="Print the profile of the device that `auto` takes.")
@click.option("--on", type=TARGET, help="Print that of this target's device instead.")
def command(name: str | None, device: bool, on: TargetName | None) -> None:
    """List the profiles, or print the one called NAME as JSON."""
    if device or on:
        if name:
            raise click.UsageError("give a profile's name or ask for a device's, not both")
        from wyn.runtime.devices import best_device, open_device

        print(profile_to_json((open_device(on) if on else best_device()).profile), end="")
    elif name:
        print(profile_to_json(find_profile(name)), end="")
    else:
        for profile in PRESETS.values():
            notes = ["default"] * (profile is BASELINES[profile.target])
            notes += [feature for feature in FEATURES if getattr(profile, feature)]
            print(f"{profile.name:<18}{profile.target:<8}{', '.join(notes)}")
