"""Objects followed over time, and what happens to them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from edged.core.geometry import Box

EventType = Literal[
    "appeared", "left", "entered", "exited", "crossed", "changed", "lingered", "classified", "inferred"
]
# Only the first is sent. The others make a classifier's label in the state null, and bring it back.
LabelEventType = Literal["changed", "cleared", "restored"]
Direction = Literal["left", "right", "up", "down"]


@dataclass(frozen=True)
class Track:
    """An object that is being followed, where it was last seen."""

    number: int | None  # Given when the track is confirmed.
    label: str
    score: float
    box: Box
    undecided: bool = False  # Not yet confirmed, lately missed, or part of the way to an event.
    speed: float = 0.0  # In sizes of its box a second.


@dataclass(frozen=True)
class Event:
    """Something that happened in a camera's view. All the events of one track carry the same label."""

    type: EventType | LabelEventType | Literal["alert"]
    camera: str
    time: float  # Seconds since the epoch.
    position_s: float
    label: str
    score: float
    track: int | None = None
    box: Box | None = None
    duration_s: float | None = None
    reason: Literal["gone", "interrupted"] | None = None
    zone: str | None = None
    line: str | None = None
    direction: Direction | None = None
    previous: str | None = None
    already_there: bool | None = None  # The track's object stood there when the camera was first looked at.
    found_inside: bool | None = None  # It stood in this zone then or when that was drawn: no entry was seen.
    speed_kmh: float | None = None
    kind: str | None = None  # What a second model takes the object for.
    kind_score: float | None = None
    way: Literal["in", "out"] | None = None  # On a line with `in`.
    command_id: str | int | float | None = None  # Of the `infer` command that it records,
    error: str | None = None  # and why that was refused.
    # Paths below the media folder. `appeared` holds them unpublished, for the `left` that follows a crash.
    picture: str | None = None
    picture_box: Box | None = None  # Where the object is in that picture.
    clip: str | None = None
    # On `appeared`, and never published: what the object looked like and where, should it be marked as wrong.
    look: str | None = None
    look_box: Box | None = None
    # Only of an alert, which is stored like an event. It has no `seq` of its own, and no camera's topic.
    alert: str | None = None  # Its name.
    message: str | None = None
    event: Mapping[str, Any] | None = None  # If empty, the log puts in the event that came before it.
    stamp: Mapping[str, Any] | None = None  # When it fired, by the log's clock. It is not published.

    @property
    def is_entry(self) -> bool:
        """Whether an object came into a zone, and was not just found there."""
        return self.type == "entered" and not self.found_inside

    @property
    def whole_stay_s(self) -> float | None:
        """The length of the stay in a zone that it ends, if both its beginning and its end were seen."""
        return self.duration_s if self.type == "exited" and not (self.found_inside or self.reason) else None

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Self:
        """Makes an event of its fields as JSON gives them. Other keys are ignored."""
        known = {key: value for key, value in stored.items() if key in cls.__dataclass_fields__}
        known |= {key: tuple(value) for key, value in known.items() if isinstance(value, list)}
        return cls(**known)


def published(events: Iterable[Event]) -> list[Event]:
    """The events that users receive. The others only change the state."""
    return [event for event in events if event.type not in ("cleared", "restored")]
