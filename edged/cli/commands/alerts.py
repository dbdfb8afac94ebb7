"""`edged alerts test`: tries an alert."""

import sys
from pathlib import Path

import click

from edged.cli.options import config_option
from edged.cli.printing import print_line
from edged.config.loader import load_config
from edged.core.errors import suggestion
from edged.daemon.control import ask
from edged.outputs.alerts.services import Notification, place_of, send


@click.group("alerts")
def command() -> None:
    """Try an alert."""


@command.command("test")
@config_option
@click.argument("name")
def test(config_path: Path, name: str) -> None:
    """Send an alert now, and say what each service answered.

    A running daemon gives the picture, and publishes the alert over MQTT.
    """
    config = load_config(config_path).config
    if not (alert := config.alerts.get(name)):
        hint = suggestion(name, config.alerts) or f"; its alerts are: {', '.join(config.alerts) or 'none'}"
        raise click.UsageError(f"{config_path} has no alert named {name}{hint}")
    if not (told := ask(config_path, f"test_alert {name}")):
        print_line("edged is not running, so this test has no picture and does not go over MQTT")
    elif config.mqtt.enabled:
        print_line(f"the daemon publishes it on alert/{name}")
    if told and alert.picture and not told["picture"]:
        print_line("there is no picture: its camera is private or offline, or the rule has no camera")
    payload = told or {"id": "", "alert": name, "message": f"This is a test of {name}"}
    notification = Notification.of(
        config.device, payload, Path(path) if (path := payload.get("picture")) else None
    )
    answers = []
    for address in alert.send:
        answers.append(answer := send(address, notification))
        print_line(f"{place_of(address, alert.send)}: {answer.words}")
    if not all(answer.is_sent for answer in answers) or (told is None and not answers):
        sys.exit(1)
