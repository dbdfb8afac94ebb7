"""Messages as lines for people. Anyone on the broker can send them, so no shape or character is trusted."""

from operator import itemgetter
from typing import Any

from edged.core.text import printable
from edged.outputs.mqtt.client.probe import Received

MAX_TEXT = 300


def plain(value: object, limit: int = MAX_TEXT) -> str:
    """A value as short text, with every control character spelt out so that none reaches the terminal."""
    text = str(value)
    return printable(text[:limit]) + "…" * (len(text) > limit)


def describe(heard: Received, leaf: str) -> str:
    """One message as a line for people. `leaf` is its topic without the prefix and the device."""
    subject, _, kind = leaf.removeprefix("camera/").rpartition("/")
    to_words = {"result": _result, "event": event_words, "health": health_words}.get(kind, str)
    to_words = itemgetter("message") if leaf.startswith("alert/") else to_words
    try:
        words = to_words(heard.payload)
    except (TypeError, LookupError, ValueError, AttributeError, OverflowError):
        words = str(heard.payload)
    return plain(f"{subject or 'device'}  {kind:<6}  {words}")


def health_words(health: Any) -> str:
    """A health message as its state and its problems."""
    problems = problem_words(health)
    return f"{health['state']}: {problems}" if problems else str(health["state"])


def problem_words(health: Any) -> str:
    """The problems of a health message, each after its part."""
    return "; ".join(f"{problem['part']}: {problem['message']}" for problem in health["problems"])


def _result(result: Any) -> str:
    if "segments" in result:
        found = [f"{part['label']} {part['share']:.0%}" for part in result["segments"]]
    elif "tensors" in result:
        found = [f"{name} {values}" for name, values in result["tensors"].items()]
    elif "image" in result:
        found = ["a picture of {}×{}".format(*result["image"]["size"])]
    else:
        things = result.get("detections") or result.get("poses") or result.get("classes") or []
        found = [f"{_name(thing)} {thing['score']:.2f}" for thing in things]
    return f"{', '.join(found) or 'nothing'}  ({result['inference_ms']:.0f} ms)"


def event_words(event: Any) -> str:
    """Returns an event's payload as a few words."""
    if "alert" in event:
        return f"alert {event['alert']}: {event['message']}"
    words = [
        _name(event),
        event["type"],
        *(event[key] for key in ("zone", "line", "direction", "way", "kind") if event.get(key)),
    ]
    if event.get("previous"):
        words.append(f"from {event['previous']}")
    if "duration_s" in event:
        words.append(f"after {event['duration_s']:.1f} s")
    if "speed_kmh" in event:
        words.append(f"at {event['speed_kmh']:.1f} km/h")
    if event["type"] == "inferred":
        words.append(f"for {event.get('command_id', 'a command')}: {event.get('error', event['score'])}")
    if event.get("reason") == "interrupted":
        words.append("(interrupted)")
    return " ".join(words)


def _name(thing: Any) -> str:
    return f"{thing['label']} #{thing['track']}" if thing.get("track") else str(thing["label"])
