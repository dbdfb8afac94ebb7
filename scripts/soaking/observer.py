"""What a subscriber to the broker knows of the device."""

import json
from datetime import datetime

from tests.support.broker import Message, Mosquitto

TOPICS = "edged/soak/"
DAMAGE_REPORT = "the event log was damaged"
TOO_SLOW = "it is too slow to watch"


class Observer:
    def __init__(self, broker: Mosquitto) -> None:
        self.events: dict[str, dict] = {}
        self.troubled: set[str] = set()  # The parts that `health` has named.
        self.expects_damage = False  # Once there has been any, `health` may tell of it for a day.
        self.was_too_slow = False  # As `health` has said, since the progress was last forgotten.
        self._latest: dict[str, Message] = {}
        self._frames_rose = False
        client = broker.subscribe(f"{TOPICS}#").client
        client.on_message = self._on_message
        client.on_disconnect = lambda *_: self._latest.clear()

    def latest(self, topic: str) -> dict | str | None:
        message = self._latest.get(topic)
        return message and message.value

    def amiss(self, span: tuple[float, float], config_sha256: str, scene_is_still: bool) -> str | None:
        """What shows that the device is not yet back at work. `span` runs from the fault's end to now."""
        health, result = self.latest("health"), self.latest("camera/belt/result")
        for topic in ("status", "camera/belt/status"):
            if (status := self.latest(topic)) != "online":
                return f"{topic} is {status}"
        if not _is_within(health, span):
            return "no new health"
        # A file that could not be saved is told of for a minute, and an alert until its next try. The last
        # lap waits for that to pass.
        if problems := [
            each for each in self.problems(health) if each["part"] not in ("media", "alerts.part")
        ]:
            return f"health tells of {problems}"
        if (health["config"]["state"], health["config"]["sha256"]) != ("applied", config_sha256):
            return "the config on disk is not the one that runs"
        if health["mqtt"]["outbox"] or health["on_event"]["waiting"]:
            return "events are waiting"
        if self.latest("camera/belt/state") is None:
            return "no state"
        # While nothing moves, edged rightly infers nothing.
        if not (_is_within(result, span) or (scene_is_still and self._frames_rose)):
            return "no new result"
        return None

    def problems(self, health: dict) -> list[dict]:
        """Without the report of damage that the soak has done."""
        return [each for each in health["problems"] if not (self.expects_damage and is_damage_report(each))]

    def forget_progress(self) -> None:
        self._latest.pop("health", None)
        self._frames_rose = self.was_too_slow = False

    def _on_message(self, _client, _data, message) -> None:
        topic = message.topic.removeprefix(TOPICS)
        if topic == "health":
            health, before = json.loads(message.payload), self.latest("health")
            self._frames_rose = bool(before) and _frames(health) > _frames(before)
            self.troubled |= {problem["part"] for problem in health["problems"]}
            self.was_too_slow |= any(each["message"].startswith(TOO_SLOW) for each in health["problems"])
        elif topic.endswith("/event"):
            event = json.loads(message.payload)
            self.events[event["id"]] = event
        self._latest[topic] = Message(message.topic, message.payload, message.retain, message.qos, None)


def is_damage_report(problem: dict) -> bool:
    return problem["part"] == "history" and problem["message"].startswith(DAMAGE_REPORT)


def _frames(health: dict) -> int:
    return health["cameras"].get("belt", {}).get("frames", 0)


def _is_within(payload: dict | None, span: tuple[float, float]) -> bool:
    """By the device's clock, so this also shows that a step has taken effect."""
    return bool(payload) and span[0] <= datetime.fromisoformat(payload["time"]).timestamp() <= span[1]
