"""From `find` or a camera's bare address to the address of one stream."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

import click

from edged.cli.found_cameras import STREAM_HEADINGS, parse_host, search_host, stream_row, title
from edged.cli.printing import print_line, print_table
from edged.cli.setup.answers import TypedAddress

FIND = "find"

# Other names could as well be a mistyped file's, and nothing is looked for unless the user clearly asks.
_PLAINLY_A_HOST = r"(?i)\d+(\.\d+){3}|.*:.*|localhost|.+\.(local|lan|home|home\.arpa|internal|fritz\.box)"


def bare_host(address: str) -> tuple[str, int | None] | None:
    """The host and port, if the address is only that."""
    if "://" in address or os.path.lexists(address) or not (server := parse_host(address)):
        return None
    if server[0].lower() == "picamera":  # The number after it is no port.
        return None
    return server if server[1] or re.fullmatch(_PLAINLY_A_HOST, server[0]) else None


def choose_camera() -> str | None:
    """Looks for cameras and asks which one. Gives its source, or the bare address of a network camera."""
    from edged.sources.discovery.search import find_cameras

    print_line("Looking for cameras...")
    if not (cameras := list(find_cameras())):
        print_line("No camera was found. A network camera answers only with ONVIF on, so type its address.")
        return None
    return cameras[_choose("Camera to use", ("camera",), [(title(camera),) for camera in cameras])].address


def with_stream(answer: TypedAddress, may_ask: bool) -> TypedAddress:
    """Replaces a bare address by that of a stream: the smallest, unless the user picks another."""
    if not (server := bare_host(answer.address)):
        return answer
    streams = search_host(*server, answer.username, answer.password or "").streams
    chosen = 0
    if may_ask and len(streams) > 1:
        print_line(
            "The smallest stream costs the least CPU. Take a larger one only for things that are far away."
        )
        chosen = _choose("Stream to use", STREAM_HEADINGS, [stream_row(stream) for stream in streams])
    print_line(f"Using {streams[chosen].shown}")
    return replace(answer, address=streams[chosen].source)


def _choose(question: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> int:
    print_table(("", *headings), [(number, *row) for number, row in enumerate(rows, 1)])
    number: int = click.prompt(question, type=click.IntRange(1, len(rows)), default=1)
    return number - 1
