"""The top level of the config file."""

import socket
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from edged.config.alerts import MAX_ADDRESSES, MAX_ALERTS, AlertConfig
from edged.config.camera import CameraConfig
from edged.config.hook import Hook
from edged.config.installed import default_state_dir
from edged.config.model import ModelConfig
from edged.config.network import HttpConfig, MqttConfig
from edged.config.values import FilePath, Lower, Name, Number, Section, Switch, fit_name, pair

DEFAULT_EVENTS_MB = 200.0
FORMAT_VERSION = 1
MAX_CAMERAS = 32
MAX_MODELS = 16
RESERVED_NAMES = ("predict", "replies")

Latitude = Annotated[Number, Field(ge=-90, le=90)]
Longitude = Annotated[Number, Field(ge=-180, le=180)]
Location = Annotated[
    tuple[Latitude, Longitude],
    pair("expected degrees north and east, as in [52.5, 13.4] or [-34.6, -58.4]", ", "),
]


class HistoryConfig(Section):
    """How long past events are kept, and how much of the disk they may take."""

    keep_days: Annotated[Number, Field(gt=0, le=3650)] = 30.0
    keep_mb: Annotated[Number, Field(ge=1, le=1_000_000)] | None = None

    @property
    def events_mb(self) -> float:
        """How much of the disk the events may take."""
        return self.keep_mb or DEFAULT_EVENTS_MB


def default_device() -> str:
    """The device's name when the config gives none: the host name."""
    name = fit_name(socket.gethostname())
    return f"{name}-1" if name in RESERVED_NAMES else name


def _or_disabled(section: object) -> object:
    return {"enabled": False} if section is None else section


class Config(Section):
    """The whole configuration."""

    version: int = FORMAT_VERSION
    device: Name = Field(default_factory=default_device)
    state_dir: FilePath = Field(default_factory=default_state_dir)
    log_level: Annotated[Literal["debug", "info", "warning", "error"], Lower] = "info"
    health_interval_s: Annotated[Number, Field(ge=0.1, le=86400)] = 10.0
    mqtt: Annotated[MqttConfig, BeforeValidator(_or_disabled), Switch] = Field(default_factory=MqttConfig)
    http: Annotated[HttpConfig | None, Switch] = None
    on_event: Hook | None = None
    history: Annotated[HistoryConfig | None, Switch] = Field(default_factory=HistoryConfig)
    location: Location | None = None
    alerts: Annotated[dict[Name, AlertConfig], Field(max_length=MAX_ALERTS)] = {}
    models: Annotated[dict[Name, ModelConfig], Field(min_length=1, max_length=MAX_MODELS)]
    cameras: Annotated[dict[Name, CameraConfig], Field(max_length=MAX_CAMERAS)] = {}

    @field_validator("version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version != FORMAT_VERSION:
            raise ValueError(f"this edged reads version {FORMAT_VERSION} of the format; upgrade edged")
        return version

    @field_validator("alerts")
    @classmethod
    def _few_addresses(cls, alerts: dict[str, AlertConfig]) -> dict[str, AlertConfig]:
        if len({address for alert in alerts.values() for address in alert.send}) > MAX_ADDRESSES:
            raise ValueError(f"these send to more than the limit of {MAX_ADDRESSES} different addresses")
        return alerts

    @field_validator("device")
    @classmethod
    def _not_reserved(cls, device: str) -> str:
        if device in RESERVED_NAMES:
            raise ValueError(f"the topic {device} is shared by all devices; choose another name")
        return device
