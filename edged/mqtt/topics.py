"""The names of the topics, and a message on one."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Message:
    topic: str
    payload: bytes
    qos: int = 0
    retain: bool = False
    correlation: bytes | None = None  # Of MQTT 5, like the next.
    response_topic: str | None = None


@dataclass(frozen=True)
class Topics:
    prefix: str
    device: str

    def of(self, leaf: str) -> str:
        return f"{self.prefix}/{self.device}/{leaf}"

    def camera(self, camera: str, leaf: str) -> str:
        return self.of(f"camera/{camera}/{leaf}")

    @property
    def predict(self) -> str:
        """What comes before a model's name."""
        return f"{self.prefix}/predict/"

    @property
    def replies(self) -> str:
        """What every response topic starts with."""
        return f"{self.prefix}/replies/"
