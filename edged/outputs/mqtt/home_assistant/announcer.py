"""Tells Home Assistant what exists, and clears from the broker the retained topics that no longer do.

What has been announced is noted in the event log until its removal is confirmed. So a camera, an entity or a
device name also goes if it left the configuration while edged was stopped or the broker was away.
"""

import threading
from collections.abc import Mapping
from functools import partial

from edged.core.payloads import Json, dumps
from edged.events.log import EventLog
from edged.outputs.mqtt.client.identity import client_id
from edged.outputs.mqtt.client.send_queue import SendQueue
from edged.outputs.mqtt.topics import Message, Topics

Announced = dict[str, dict[str, str]]  # By retained topic: the platform of each entity that it describes.
_LAST_ANNOUNCER = "announcer"


class Announcer:
    """Keeps the broker's retained topics, and Home Assistant's entities, in step with the config."""

    def __init__(self, topics: Topics, log: EventLog, send_queue: SendQueue, host: str) -> None:
        self._log, self._send_queue = log, send_queue
        self._note = f"announced/{topics.of('')}"
        self._own_topics = [topics.of("status"), topics.of("health")]
        self._lock = threading.Lock()
        self._topics: list[str] = []
        self._discovery: Mapping[str, Json] = {}
        self._inherit(host)

    def update(self, topics: list[str], discovery: Mapping[str, Json]) -> None:
        """Takes the cameras' retained topics that are in use, and the discovery payload by its topic."""
        with self._lock:
            self._topics, self._discovery = self._own_topics + topics, discovery
            self._publish(self._noted())

    def repeat(self) -> None:
        """Sends the discovery payload again, for a Home Assistant that has restarted."""
        with self._lock:
            if self._topics:  # Before the first update, everything would look unused.
                self._publish(self._noted(), again=True)

    def clear(self, topic: str) -> None:
        """Has the next `update` or `repeat` clear a retained topic that it knows nothing of."""
        with self._lock:
            self._log.remember(self._note, self._noted() | {topic: {}})

    def knows(self, topic: str) -> bool:
        """Whether it remembers having published this topic."""
        return topic in self._noted()

    def _inherit(self, host: str) -> None:
        """Takes over what was announced under the last name, so that it is cleared.

        On another broker, or with a state folder copied from another board, that name may still be in use.
        """
        place = [client_id("", ""), host]
        last = self._log.recall(_LAST_ANNOUNCER)
        if last and last["place"] == place and last["note"] != self._note:
            self._log.remember(self._note, self._noted() | (self._log.recall(last["note"]) or {}))
            self._log.remember(last["note"], {})
        self._log.remember(_LAST_ANNOUNCER, {"place": place, "note": self._note})

    def _publish(self, noted: Announced, again: bool = False) -> None:
        current: Announced = {topic: {} for topic in self._topics}
        for topic, payload in self._discovery.items():
            current[topic] = {key: part["platform"] for key, part in payload["components"].items()}
        both = {topic: noted.get(topic, {}) | current.get(topic, {}) for topic in sorted(noted | current)}
        self._log.remember(self._note, both)
        for topic, payload in self._discovery.items():
            # An entity is removed by naming only its platform, once.
            gone = {key: {"platform": kind} for key, kind in both[topic].items() if key not in current[topic]}
            body = dumps(payload | {"components": payload["components"] | gone}).encode()
            then = partial(self._removed, topic, set(gone)) if gone else None
            self._send_queue.retain(Message(topic, body, 1, retain=True), then, again)
        # Entities go before their topics do, or Home Assistant would try to read the empty messages.
        for topic in sorted(noted.keys() - current.keys(), key=lambda topic: not noted[topic]):
            self._send_queue.retain(Message(topic, b"", 1, retain=True), partial(self._cleared, topic))

    def _cleared(self, topic: str) -> None:
        with self._lock:
            if topic not in self._topics and topic not in self._discovery:
                self._send_queue.forget(topic)
                self._log.remember(self._note, {t: v for t, v in self._noted().items() if t != topic})

    def _removed(self, topic: str, keys: set[str]) -> None:
        with self._lock:
            noted = self._noted()
            if topic in noted:
                noted[topic] = {key: kind for key, kind in noted[topic].items() if key not in keys}
                self._publish(noted)

    def _noted(self) -> Announced:
        return self._log.recall(self._note) or {}
