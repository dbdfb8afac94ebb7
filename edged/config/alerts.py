"""The `alerts` section."""

import math
from typing import Annotated, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from edged.config.hours import OpeningHours
from edged.config.values import Labels, Lower, Name, Number, Section, Text, as_list
from edged.core.events import Direction, EventType

MAX_ALERTS = 64
MAX_ADDRESSES = 16  # Different ones, in all alerts.
MAX_RETRY_S = 86400

Value = TypeVar("Value")
AnyOf = Annotated[tuple[Annotated[Value, Lower], ...], BeforeValidator(as_list), Field(min_length=1)]
Names = Annotated[tuple[Name, ...], BeforeValidator(as_list), Field(min_length=1)]
Count = Annotated[int, Field(ge=0)]
Seconds = Annotated[Number, Field(ge=0, le=31 * 86400)]


class Range(Section):
    """The numbers above `over` and below `under`."""

    over: Annotated[Number, Field(ge=0)] = -math.inf
    under: Annotated[Number, Field(gt=0)] = math.inf

    @model_validator(mode="before")
    @classmethod
    def _names_a_limit(cls, given: object) -> object:
        if not (given and isinstance(given, dict)):
            raise ValueError("say which side of the limit is meant, as in {over: 30} or {under: 30}")
        return given

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if self.over >= self.under:
            raise ValueError("no number is both over and under these; use two alerts")
        return self

    def __contains__(self, number: float | None) -> bool:
        return number is not None and self.over < number < self.under


class When(Section):
    """What an alert waits for: an event with these fields, a count or a label that holds, or a problem."""

    camera: Names | None = None
    type: AnyOf[EventType] | None = None
    zone: Names | None = None
    line: Names | None = None
    label: Labels | None = None
    kind: Labels | None = None
    previous: Labels | None = None
    direction: AnyOf[Direction] | None = None
    way: AnyOf[Literal["in", "out"]] | None = None
    already_there: AnyOf[bool] | None = None
    score: Range | None = None
    duration_s: Range | None = None
    speed_kmh: Range | None = None
    over: Count | None = None
    under: Annotated[Count, Field(gt=0)] | None = None
    for_s: Seconds | None = None
    problem: Labels | None = None  # Parts of `health`, or `any`.

    @property
    def is_count(self) -> bool:
        """Whether it names a number of objects."""
        return self.over is not None or self.under is not None

    @property
    def is_event(self) -> bool:
        """Whether it waits for an event, and not for something that holds."""
        return self.for_s is None and not (self.is_count or self.problem)

    @property
    def types(self) -> tuple[str, ...]:
        """The types of event that it means. Left out, they are those that give one alert for a visit."""
        if self.type:
            return self.type
        if self.line or self.direction or self.way:
            return ("crossed",)
        if self.speed_kmh or self.duration_s:
            return ("exited",) if self.speed_kmh or self.zone else ("left",)
        if self.zone:
            return ("entered", "changed")
        return ("classified",) if self.kind else ("appeared", "changed")


class AlertConfig(Section):
    """One alert: when it fires, and where it goes."""

    when: When
    hours: OpeningHours | None = None
    cooldown_s: Seconds = 0.0
    picture: bool = False
    message: Text | None = None
    send: Annotated[tuple[SecretStr, ...], BeforeValidator(as_list), Field(max_length=MAX_ADDRESSES)] = ()
    retry_s: Annotated[Number, Field(ge=10, le=MAX_RETRY_S)] = 21600.0
