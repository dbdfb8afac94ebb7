"""`edged watch`: what a device, or a whole fleet, publishes."""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import click

from edged.cli.options import config_option, json_option
from edged.cli.watch_fleet import Fleet, table
from edged.cli.watch_text import describe
from edged.config.loader import load_config
from edged.config.network import MqttConfig
from edged.config.schema import Config
from edged.core.errors import EdgedError
from edged.outputs.mqtt.client.failures import BrokerError, address
from edged.outputs.mqtt.client.probe import Received, listen
from edged.outputs.mqtt.topics import Topics

REDRAW_S = 1.0
_LEAVES = ("status", "health", "camera/+/status", "camera/+/result", "camera/+/event", "alert/+")


@click.command("watch")
@config_option
@click.option("--fleet", is_flag=True, help="Show one row for each device on the broker.")
@json_option
def command(config_path: Path, fleet: bool, as_json: bool) -> None:
    """Show live results and events from the broker, until Ctrl-C."""
    config = load_config(config_path).config
    if not config.mqtt.enabled:
        raise EdgedError(f"{config_path} uses no broker, so there is nothing to watch; try `edged events`")
    with suppress(KeyboardInterrupt):
        if not fleet:
            _watch_device(config, as_json)
        elif as_json or not sys.stdout.isatty():
            _print_fleet(config.mqtt, as_json)
        else:
            _draw_fleet(config.mqtt)


def _watch_device(config: Config, as_json: bool) -> None:
    topics, health = Topics(config.mqtt.prefix, config.device), None
    for heard in _messages(config.mqtt, [topics.of(leaf) for leaf in _LEAVES]):
        if heard is None or heard.payload == "":
            continue
        if as_json:
            click.echo(json.dumps({"topic": heard.topic, "payload": heard.payload}))
            continue
        line = describe(heard, heard.topic.removeprefix(topics.of("")))
        if line != health:
            click.echo(f"{time.strftime('%H:%M:%S')}  {line}")
        if heard.topic == topics.of("health"):
            health = line


def _print_fleet(config: MqttConfig, as_json: bool) -> None:
    """For a pipe: the table once the retained messages are in, then each change of status or health."""
    fleet, shown = Fleet(), None
    for heard in _messages(config, _fleet_topics(config)):
        row = heard and fleet.hear(heard)
        if as_json:
            if row:
                click.echo(json.dumps(row))
        elif shown is None:
            if heard is None or not heard.retained:
                click.echo("\n".join([*table(fleet.rows()), fleet.summary()]))
                shown = {each["device"]: (each["status"], each["problems"]) for each in fleet.rows()}
        elif row and shown.get(row["device"]) != (news := (row["status"], row["problems"])):
            shown[row["device"]] = news
            click.echo(table([row])[1])


def _draw_fleet(config: MqttConfig) -> None:
    from rich.live import Live
    from rich.text import Text

    fleet, drawn_at = Fleet(), time.monotonic() - REDRAW_S / 2
    with Live(auto_refresh=False) as live:
        for heard in _messages(config, _fleet_topics(config)):
            if heard:
                fleet.hear(heard)
            if time.monotonic() - drawn_at > REDRAW_S:
                lines = [fleet.summary(), *table(fleet.rows()[: max(1, live.console.height - 3)])]
                live.update(Text("\n".join(lines), no_wrap=True, overflow="ellipsis"), refresh=True)
                drawn_at = time.monotonic()


def _fleet_topics(config: MqttConfig) -> list[str]:
    return [Topics(config.prefix, "+").of(leaf) for leaf in ("status", "health")]


def _messages(config: MqttConfig, filters: Sequence[str]) -> Iterator[Received | None]:
    """Says on standard error, once each time, that the broker is there or why it is not."""
    said = None
    for item in listen(config, filters):
        note = str(item) if isinstance(item, BrokerError) else f"watching {address(config)}; Ctrl-C ends"
        if note != said:
            print(said := note, file=sys.stderr)  # click.echo would write across the fleet's live table.
        if not isinstance(item, BrokerError):
            yield item
