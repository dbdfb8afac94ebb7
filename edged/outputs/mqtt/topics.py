"""Names the topics, and defines a message."""

from dataclasses import dataclass

from edged.config.network import MqttConfig
from edged.core.payloads import Json, alert_json


@dataclass(frozen=True)
class Message:
    """An MQTT message, on its way out or in."""

    topic: str
    payload: bytes
    qos: int = 0
    retain: bool = False
    correlation: bytes | None = None  # Of MQTT 5, like the next two.
    response_topic: str | None = None
    event_id: str | None = None  # Of the event that a snapshot shows.


@dataclass(frozen=True)
class Topics:
    """The topics of one device."""

    prefix: str
    device: str

    def of(self, leaf: str) -> str:
        """One of the device's own topics."""
        return f"{self.prefix}/{self.device}/{leaf}"

    def camera(self, camera: str, leaf: str) -> str:
        """One of a camera's topics."""
        return self.of(f"camera/{camera}/{leaf}")

    def event(self, stored: Json) -> tuple[str, Json]:
        """The topic and the payload of a stored event or alert."""
        if stored["type"] == "alert":
            return self.of(f"alert/{stored['alert']}"), alert_json(stored)
        return self.camera(stored["camera"], "event"), stored

    def subscriptions(self, config: MqttConfig) -> set[str]:
        """The topics that the device listens to, apart from predict requests."""
        commands = {self.of("command")} if config.commands else set()
        return commands | ({f"{config.home_assistant.prefix}/status"} if config.home_assistant else set())

    @property
    def predict(self) -> str:
        """The start of every predict topic. A model's name follows."""
        return f"{self.prefix}/predict/"

    @property
    def replies(self) -> str:
        """The start of every response topic."""
        return f"{self.prefix}/replies/"
