"""The questions. An address is never offered again as a default, since it may hold a password."""

import re
from collections.abc import Sequence
from pathlib import Path

import click

from edged.cli.printing import print_line, print_table
from edged.cli.setup.answers import NO_BROKER, TypedAddress
from edged.cli.setup.camera_search import FIND, bare_host, choose_camera
from edged.model.catalog import CATALOG, DEFAULT_DETECTOR

DEFAULT_MODEL = DEFAULT_DETECTOR
_SHOWN_LABELS = 20


def ask_camera() -> TypedAddress:
    """Asks for the camera, and for its login if it is on the network."""
    click.echo("\nThe camera: its IP address, rtsp://HOST/PATH, /dev/video0, picamera, or a video file.")
    click.echo(f"Type {FIND} to look for cameras on this device and on the local network.")
    address = None
    while not address:
        address = click.prompt("Camera address (without the login)").strip()
        if address.lower() == FIND:
            address = choose_camera()
    needs_login = bare_host(address) or re.match(r"(?i)(rtsp|http|rtmp)s?://[^@]*$", address)
    return TypedAddress(address, *_ask_login("Camera")) if needs_login else TypedAddress(address)


def ask_broker() -> TypedAddress:
    """Asks for the broker, its login, and its CA if it uses TLS."""
    click.echo("\nThe MQTT broker: HOST, HOST:PORT, or mqtts://HOST for TLS. Type none to do without one.")
    address = click.prompt("Broker address", default="localhost").strip()
    if address.lower() == NO_BROKER:
        return TypedAddress(address)
    username, password = (None, None) if "@" in address else _ask_login("Broker")
    is_tls = address.lower().startswith(("mqtts:", "ssl:"))
    ca = _ask_optional("File of its CA's certificate (Enter for a public CA)") if is_tls else None
    return TypedAddress(address, username, password, Path(ca) if ca else None)


def ask_model() -> TypedAddress:
    """Shows the catalog, and asks for one of its models or a file."""
    click.echo()
    for_cameras = [(name, entry) for name, entry in CATALOG.items() if entry.task != "raw"]
    rows = [(name, entry.licence, entry.description) for name, entry in for_cameras]
    print_table(("model", "licence", "what it sees"), rows)
    return TypedAddress(click.prompt("Model to download, or a .tflite file", default=DEFAULT_MODEL).strip())


def ask_objects(labels: Sequence[str]) -> str:
    """Asks which of the model's labels matter."""
    more = f" and {len(labels) - _SHOWN_LABELS} more" if len(labels) > _SHOWN_LABELS else ""
    click.echo()
    if labels:
        print_line(f"The model knows {', '.join(labels[:_SHOWN_LABELS])}{more}.")
    return _ask_optional("What to look for, with commas between (Enter for everything)")


def ask_live_page() -> str | None:
    """Asks whether to serve the live page. Gives `local` or `network`, for who may see it."""
    if not click.confirm("\nTurn on the live page, to see the camera and draw zones in a browser?"):
        return None
    shared = click.confirm("Open it to other devices on your network, behind a token?", default=True)
    return "network" if shared else "local"


def ask_after_failure() -> str:
    """Asks what to do with an answer that failed: `c` to change, `t` to try again, `k` to keep."""
    choice: str = click.prompt(
        "Change the answer (c), try it again (t), or keep it as it is (k)?",
        type=click.Choice(["c", "t", "k"], case_sensitive=False),
        default="c",
        show_choices=False,
    )
    return choice


def _ask_login(what: str) -> tuple[str | None, str | None]:
    if not (username := _ask_optional(f"{what} username (Enter for none)")):
        return None, None
    return username, click.prompt(f"{what} password", default="", show_default=False, hide_input=True)


def _ask_optional(question: str) -> str:
    answer: str = click.prompt(question, default="", show_default=False)
    return answer.strip()
