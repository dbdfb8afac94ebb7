"""One row for each device on the broker."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from edged.cli.watch_text import plain, problem_words
from edged.core.errors import TooLarge
from edged.core.payloads import Json
from edged.outputs.mqtt.client.probe import Received

MAX_DEVICES = 100_000
_COLUMNS = (
    "device",
    "status",
    "health",
    "cameras",
    "watching",
    "cpu_percent",
    "temperature_c",
    "version",
    "problems",
)
_HEADINGS = ("DEVICE", "STATUS", "HEALTH", "CAMERAS", "WATCHING", "CPU %", "°C", "VERSION", "PROBLEMS")


class Fleet:
    """The latest status and health of each device."""

    def __init__(self) -> None:
        self._rows: dict[str, Json] = {}

    def hear(self, heard: Received) -> Json | None:
        """Takes in a message, and returns the device's row if that has changed."""
        *_, device, kind = heard.topic.split("/")
        if heard.payload == "":  # Its retained topics are being cleared.
            self._rows.pop(device, None)
            return None
        before = self._rows.get(device)
        if before is None and len(self._rows) >= MAX_DEVICES:
            raise TooLarge(f"there are over {MAX_DEVICES:,} devices; watch a narrower mqtt.prefix")
        news = {"status": plain(heard.payload, 16)} if kind == "status" else _from_health(heard.payload)
        row = self._rows[device] = (before or dict.fromkeys(_COLUMNS) | {"device": plain(device, 64)}) | news
        return None if row == before else row

    def rows(self) -> list[Json]:
        """A row for each device. Those that need attention come first."""
        return sorted(
            self._rows.values(),
            key=lambda row: (row["status"] == "online", row["health"] == "ok", row["device"]),
        )

    def summary(self) -> str:
        """One line that counts the devices by their state."""
        online = [row for row in self._rows.values() if row["status"] == "online"]
        degraded = sum(row["health"] == "degraded" for row in online)
        offline = sum(row["status"] == "offline" for row in self._rows.values())
        devices = "1 device" if len(self._rows) == 1 else f"{len(self._rows)} devices"
        return f"{devices}: {len(online)} online ({degraded} degraded), {offline} offline"


def table(rows: Iterable[Json]) -> list[str]:
    """The rows as aligned lines of text, under headings."""
    cells = [list(_HEADINGS), *map(_cells, rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]


def _cells(row: Json) -> list[str]:
    # The last health of a device that is offline is no longer true.
    known = ("device", "status", "version") if row["status"] == "offline" else _COLUMNS
    return ["-" if row[key] is None or key not in known else str(row[key]) for key in _COLUMNS]


def _from_health(health: Any) -> Json:
    row: Json = dict.fromkeys(_COLUMNS[2:]) | {"health": "unreadable"}
    with suppress(TypeError, LookupError, AttributeError):
        row["health"] = plain(health["state"], 16)
        row["problems"] = plain(problem_words(health))
        row["version"] = plain(health["version"], 16)
        for key in ("cpu_percent", "temperature_c"):
            row[key] = figure if isinstance(figure := health["system"].get(key), int | float) else None
        states = [camera["state"] for camera in health["cameras"].values()]
        row["cameras"] = f"{states.count('online')}/{len(states)}"
        reasons = [camera["reason"] for camera in health["cameras"].values()]  # An older edged gives none.
        why = ", ".join(sorted(set(filter(None, reasons))))
        row["watching"] = plain(f"{reasons.count(None)}/{len(reasons)} {why}".strip(), 64)
    return row
