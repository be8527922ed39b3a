"""The command behind scripts/fuzz."""

import contextlib
import gc
import sys
import time

import click

from fuzz.campaign import Campaign
from fuzz.planted import PLANTS, WORK_PLANTS

BATCH = 20


@click.command()
@click.option("--programs", default=1000, show_default=True, help="Stop after this many.")
@click.option("--minutes", default=float("inf"), help="Or after this long.")
@click.option("--seed", type=int, default=lambda: int(time.time()), help="By default, the time.")
@click.option("--shrink", default=30.0, show_default=True, help="Seconds for shrinking a fault.")
@click.option(
    "--plant",
    type=click.Choice(sorted(PLANTS | WORK_PLANTS)),
    help="Add a bug; stop when it is found.",
)
@click.option("--small", is_flag=True, help="Short programs, on one executor each.")
@click.option("--derivatives", "differentiates", is_flag=True, help="Check `jvp` and `vjp`.")
@click.option("--work", is_flag=True, help="Check that compiling multiplies no work.")
def main(programs, minutes, seed, shrink, plant, small, differentiates, work):
    """Compares random programs on every executor with the interpreter."""
    gc.set_threshold(100_000)
    campaign, deadline = Campaign(shrink, small), time.monotonic() + minutes * 60
    with (
        (PLANTS | WORK_PLANTS)[plant]() if plant else contextlib.nullcontext(),
        contextlib.suppress(KeyboardInterrupt),
    ):
        for batch, start in enumerate(range(0, programs, BATCH), seed):
            if time.monotonic() > deadline or (plant and campaign.tally["faults"]):
                break
            click.echo(f"seed {batch}: {start} programs so far", err=True)
            run = campaign.differentiate if differentiates else campaign.run
            run = campaign.weigh if work else run
            for report in run(batch, min(BATCH, programs - start)):
                click.echo(report)
                if plant:
                    break
    click.echo(campaign.summary())
    sys.exit(campaign.tally["faults"] > 0)


main(prog_name="scripts/fuzz")
