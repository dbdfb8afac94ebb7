"""The daemon's messages, one line each, for people."""

import json
import math
from collections import Counter

import click

from edged.core.payloads import Json
from scripts.conveyor.daemon import GATE_NAME

RESULT_EVERY_S = 1.0
MAX_LINE = 200  # Characters.


class Transcript:
    def __init__(self) -> None:
        self.counted: Counter[str] = Counter()  # Net crossings of the demo's own line, by label.
        self.position_s: float | None = None  # Of the latest result.
        self._result_shown_s = -math.inf
        self._counts_shown: dict[str, str] = {}  # By line.

    def show(self, topic: str, payload: bytes) -> None:
        """`topic` is without the prefix and the device."""
        kind = topic.rpartition("/")[2]
        if not payload:
            return
        if kind == "status":
            _print(topic, payload.decode(errors="replace"), "green" if payload == b"online" else "yellow")
        elif kind == "result":
            self._result(topic, json.loads(payload))
        elif kind == "state":
            self._state(topic, json.loads(payload))
        elif kind == "event":
            _print(topic, _event(json.loads(payload)), "cyan")
        elif kind == "health":
            health = json.loads(payload)
            _print(topic, _health(health), "green" if health["state"] == "ok" else "yellow")

    def _result(self, topic: str, result: Json) -> None:
        self.position_s = result["position_s"]
        if self.position_s >= self._result_shown_s + RESULT_EVERY_S:
            self._result_shown_s = self.position_s
            _print(topic, f"{result['position_s']:.1f} s: {_findings(result)} ({result['inference_ms']} ms)")

    def _state(self, topic: str, state: Json) -> None:
        for name, line in state.get("lines", {}).items():
            on, back = ("right", "left") if "right" in line else ("down", "up")
            net = Counter({label: n[on] - n[back] for label, n in line["by_label"].items()})
            if name == GATE_NAME:
                self.counted = net
            by_label = ", ".join(f"{label} {count}" for label, count in sorted(net.items()))
            counts = f"{name}: {line[on]} {on}, {line[back]} {back}" + (by_label and f" ({by_label})")
            if counts != self._counts_shown.get(name):
                self._counts_shown[name] = counts
                _print(topic, counts, "magenta")


def _findings(result: Json) -> str:
    if "image" in result:
        return "a picture of {}×{}".format(*result["image"]["size"])
    if "tensors" in result:
        return json.dumps(result["tensors"])
    found = next(result[key] for key in ("detections", "poses", "classes", "segments") if key in result)
    return (
        ", ".join(f"{_name(one)} {one.get('score', one.get('share')) or 0:.0%}" for one in found) or "nothing"
    )


def _name(thing: Json) -> str:
    return f"{thing['label']} #{thing['track']}" if thing.get("track") else thing["label"]


def _event(event: Json) -> str:
    words = [_name(event), event["type"], event.get("line") or event.get("zone")]
    if "direction" in event:
        words.append(f"going {event['direction']}")
    if "duration_s" in event:
        words.append(f"after {event['duration_s']:.1f} s")
    if event.get("previous"):
        words.append(f"from {event['previous']}")
    return " ".join(filter(None, words))


def _health(health: Json) -> str:
    system = health["system"]
    figures = [
        *((camera.get("inference_fps"), "inferences a second") for camera in health["cameras"].values()),
        (system["cpu_percent"], "% of a core"),
        (system["memory_mb"], "MB"),
    ]
    problems = [f"{problem['part']}: {problem['message']}" for problem in health["problems"]]
    details = problems or [f"{value:.0f} {unit}" for value, unit in figures if value is not None]
    return f"{health['state']}: {', '.join(details)}"


def _print(topic: str, text: str, colour: str | None = None) -> None:
    shown = "".join(letter if letter.isprintable() else " " for letter in text[:MAX_LINE])
    cut = "..." if len(text) > MAX_LINE else ""
    click.echo(click.style(f"{topic:<20}", dim=True) + click.style(shown + cut, fg=colour))
