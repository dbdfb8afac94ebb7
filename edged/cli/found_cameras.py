"""What `edged cameras` and `edged init` share: reading a host, searching it, and showing what was found."""

import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv6Address

import click

from edged.cli.printing import print_line, print_table
from edged.config.loader import state_dir_of
from edged.config.source import Trust
from edged.core.errors import SourceError
from edged.sources.discovery.found import FoundCamera, FoundStream

STREAM_HEADINGS = ("size", "codec", "fps", "source")

_KINDS = {"usb": "USB camera", "picamera": "Pi camera", "onvif": "ONVIF camera", "rtsp": "RTSP camera"}
_HOST = re.compile(r"(?i)(?:(?:http|rtsp)://)?(?:\[([0-9a-f:.]+)\]|(\w[\w.-]*))(?::(\d{1,5}))?/?", re.A)


def parse_host(text: str) -> tuple[str, int | None] | None:
    """The host and the port of HOST or HOST:PORT, also as a browser shows them. None for anything else."""
    with suppress(ValueError):
        return str(IPv6Address(text.strip())), None
    parts = _HOST.fullmatch(text.strip())
    if not parts or not 0 < int(parts[3] or 1) < 65536:
        return None
    return parts[1] or parts[2], int(parts[3]) if parts[3] else None


def search_host(host: str, port: int | None, username: str | None, password: str) -> FoundCamera:
    """The camera at a host, or an error that names the host. The command's config says what edged knows."""
    from edged.sources.discovery.search import find_streams
    from edged.sources.stream import LoginRefused
    from edged.sources.tls import trust_in

    state_dir = state_dir_of(click.get_current_context().params["config_path"])
    try:
        trust = trust_in(host, state_dir) if username else Trust()
        return find_streams(host, port, username, password, trust)
    except LoginRefused:
        if not username:
            raise SourceError(f"{host}: the camera needs a login; give its username and password") from None
        raise SourceError(
            f"{host}: the camera refused the login, so nothing more was tried; check it. "
            f"If ONVIF has accounts of its own there, skip it by naming the RTSP port, as in {host}:554"
        ) from None
    except SourceError as error:
        raise SourceError(f"{host}: {error}") from None


def title(camera: FoundCamera) -> str:
    """One line that tells a camera from the others."""
    return f"{_KINDS[camera.kind]} at {camera.address}" + (f" ({camera.name})" if camera.name else "")


def stream_row(stream: FoundStream) -> tuple[str, ...]:
    """The cells under STREAM_HEADINGS."""
    size = f"{stream.size[0]}x{stream.size[1]}" if stream.size else "-"
    return size, stream.codec or "-", f"{stream.fps:.3g}" if stream.fps else "-", stream.shown


def print_cameras(cameras: Iterable[FoundCamera]) -> None:
    """Prints each camera with a table of its streams."""
    for index, camera in enumerate(cameras):
        if index:
            print_line()
        print_line(title(camera))
        if camera.problem:
            print_line(f"Its streams are not known: {camera.problem}")
        else:
            print_table(STREAM_HEADINGS, map(stream_row, camera.streams))
