"""`edged init`: from a camera address and a broker to a working config."""

import shlex
import socket
import sys
from pathlib import Path

import click

from edged.cli.findings import user_option
from edged.cli.options import config_option
from edged.cli.printing import print_line
from edged.cli.setup.answers import TypedAddress, live_page_keys
from edged.cli.setup.folder import ConfigFolder
from edged.cli.setup.questions import DEFAULT_MODEL, ask_live_page
from edged.cli.setup.text import config_text
from edged.config.installed import is_for_service
from edged.config.loader import parse_config
from edged.config.schema import RESERVED_NAMES, default_device
from edged.config.values import fit_name, read_secret
from edged.core.errors import EdgedError
from edged.doctor.account import find_account

_FILE = click.Path(path_type=Path, readable=False)


def _name(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    if name is not None and (name != fit_name(name) or name in RESERVED_NAMES):
        raise click.BadParameter(f"use A-Z, a-z, 0-9, _ and -, and neither {' nor '.join(RESERVED_NAMES)}")
    return name


def _password(_context: click.Context, _option: click.Parameter, file: Path | None) -> str | None:
    """Reads a password from a file, since other users can see a command's arguments."""
    return read_secret(file) if file else None


@click.command("init")
@config_option
@click.option(
    "--camera", metavar="ADDRESS", help="An IP address, rtsp://..., /dev/video0, picamera or a file."
)
@click.option("--camera-username", metavar="NAME")
@click.option("--camera-password-file", "camera_password", type=_FILE, callback=_password, metavar="FILE")
@click.option("--camera-name", default="camera", show_default=True, callback=_name, metavar="NAME")
@click.option("--broker", metavar="ADDRESS", help="HOST, HOST:PORT, mqtts://HOST for TLS, or none.")
@click.option("--broker-username", metavar="NAME")
@click.option("--broker-password-file", "broker_password", type=_FILE, callback=_password, metavar="FILE")
@click.option("--broker-ca", type=_FILE, metavar="FILE", help="The certificate of a private CA.")
@click.option(
    "--model", metavar="NAME|FILE", help=f"From the catalog, or your own.  [default: {DEFAULT_MODEL}]"
)
@click.option(
    "--device", callback=_name, metavar="NAME", help="Its name in topics.  [default: the host name]"
)
@click.option(
    "--objects", metavar="LABELS", help="What to look for, as in person,car.  [default: everything]"
)
@click.option(
    "--live-page",
    type=click.Choice(["local", "network"]),
    is_flag=False,
    flag_value="local",
    help="Turn on the live page: for this device only, or for the network behind a token.",
)
@click.option("--home-assistant", is_flag=True, help="Announce the device to Home Assistant.")
@click.option("--keep-failed", is_flag=True, help="Keep an answer that fails, such as a camera that is off.")
@click.option("--force", is_flag=True, help="Replace a config without asking. It is kept as a backup.")
@user_option
def command(
    config_path: Path,
    camera: str | None,
    camera_username: str | None,
    camera_password: str | None,
    camera_name: str,
    broker: str | None,
    broker_username: str | None,
    broker_password: str | None,
    broker_ca: Path | None,
    model: str | None,
    device: str | None,
    home_assistant: bool,
    keep_failed: bool,
    force: bool,
    user: str | None,
    objects: str | None,
    live_page: str | None,
) -> None:
    """Write a first config, trying each answer.

    With both --camera and --broker it asks nothing.
    """
    from edged.cli.setup.interview import MODEL_NAME, Interview
    from edged.doctor.running import find_running

    may_ask = not (camera and broker)
    if may_ask and not (sys.stdin and sys.stdin.isatty()):
        raise click.UsageError("there is no terminal to ask in; give --camera and --broker")
    camera_answer = _given("camera", TypedAddress(camera or "", camera_username, camera_password))
    broker_answer = _given("broker", TypedAddress(broker or "", broker_username, broker_password, broker_ca))
    account = find_account(config_path, user)
    folder = ConfigFolder(config_path, account)
    folder.check_writable()
    if folder.holds_own_config() and not force:
        _get_consent(config_path, may_ask)

    running = find_running(config_path)
    interview = Interview(folder, account, running, may_ask, keep_failed)
    cameras = {camera_name: interview.camera(camera_name, camera_answer)}
    mqtt = interview.broker(device or default_device(), broker_answer)
    if home_assistant and not mqtt:
        raise click.UsageError("--home-assistant needs a broker")
    if home_assistant or (mqtt and may_ask and click.confirm("Announce this device to Home Assistant?")):
        mqtt["home_assistant"] = True
    models = {
        MODEL_NAME: interview.model(TypedAddress(model or DEFAULT_MODEL) if model or not may_ask else None)
    }
    cameras[camera_name]["objects"] = interview.objects(models[MODEL_NAME], objects) or None
    http = live_page_keys(live_page or (ask_live_page() if may_ask else None))

    outputs = {"mqtt": mqtt or False, "http": http}
    text = config_text({"device": device, **outputs, "models": models, "cameras": cameras})
    page = parse_config(text.encode(), config_path).config.http
    _tell_what_is_next(config_path, folder.save(text))
    if page and page.token:
        print_line(
            f"The live page will be at http://{socket.gethostname().partition('.')[0]}.local:{page.port}"
        )
    elif page:
        print_line(f"The live page will be at http://{page.listen}, for this device only.")
    if page:
        print_line("Once edged runs, `edged page` prints a link that signs you in.")


def _given(kind: str, answer: TypedAddress) -> TypedAddress | None:
    if not answer.address and answer != TypedAddress(""):
        raise click.UsageError(f"the other --{kind} flags need --{kind} itself")
    return answer if answer.address else None


def _get_consent(config_path: Path, may_ask: bool) -> None:
    if not may_ask:
        raise EdgedError(f"{config_path} holds a config already; add --force to replace it and keep a backup")
    click.confirm(f"{click.format_filename(config_path)} exists. Replace it, and keep a backup?", abort=True)


def _tell_what_is_next(config_path: Path, backup: Path | None) -> None:
    print_line()
    print_line(f"Wrote {config_path}." + (f" The file before it is now {backup}." if backup else ""))
    if is_for_service(config_path):
        print_line("Start it with: sudo systemctl restart edged")
    else:
        print_line(f"Start it with: edged run -c {shlex.quote(str(config_path))}")
