import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import click
import pytest

from scripts.soaking.disk import enter_private_mounts
from scripts.soaking.plan import Episode, plan
from scripts.soaking.soak import Soak
from scripts.soaking.world import World

MAX_FAILURES_SHOWN = 30
_POSITIVE = click.FloatRange(min=0.5)


@click.command(context_settings={"show_default": True})
@click.option("--seed", default=1, help="Decides the scene, the faults and their lengths.")
@click.option("--minutes", default=45.0, type=_POSITIVE, help="For the faults. A lap without any follows.")
@click.option(
    "--every", "every_s", default=10.0, type=_POSITIVE, help="Seconds from fault to fault, on average."
)
@click.option(
    "--recovery", "recovery_s", default=10.0, type=_POSITIVE, help="The most seconds to recover in."
)
@click.option("--only", default="", help="A pattern for the names of the faults, such as damage|mqtt.")
def main(seed: int, minutes: float, every_s: float, recovery_s: float, only: str) -> None:
    """Runs edged through faults on loopback, and checks its promises. Exits 1 if one is broken.

    It needs Mosquitto, MediaMTX, libfaketime, gcc, and either root or user namespaces.
    """
    try:
        enter_private_mounts()
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        folder = Path(tempfile.mkdtemp(prefix="edged-soak-"))
        click.echo(f"Seed {seed}. The logs are in {folder}, and stay there if a check fails.")
        with World() as world:
            world.open(folder, seed)
            soak = Soak(world, recovery_s)
            episodes = plan(seed, round(minutes * 60 / every_s), 1.2 * every_s, only)
            _run(soak, episodes, every_s, minutes * 60)
            click.echo("\n".join(["", *soak.figures(), ""]))
    except pytest.skip.Exception as missing:
        raise click.ClickException(str(missing)) from None
    for failure in soak.failures[:MAX_FAILURES_SHOWN]:
        click.echo(f"FAILED: {failure}")
    if soak.failures:
        sys.exit(f"{len(soak.failures)} checks failed. The logs are in {folder}.")
    shutil.rmtree(folder)
    click.echo("Every check passed.")


def _run(soak: Soak, episodes: list[Episode], every_s: float, limit_s: float) -> None:
    try:
        soak.await_work()
        started = time.monotonic()
        for index, episode in enumerate(episodes):
            time.sleep(max(0.0, started + index * every_s - time.monotonic()))
            if (elapsed_s := int(time.monotonic() - started)) > limit_s:
                break
            click.echo(f"{elapsed_s // 60:3}:{elapsed_s % 60:02}  {episode}: ", nl=False)
            click.echo(soak.suffer(episode))
        soak.count_a_lap()
        soak.audit()
    except AssertionError as error:
        soak.failures.append(str(error))


main(prog_name="scripts/soak")
