"""The rows of the event log. Each type is a table, and its fields are the columns."""

import json
from collections import Counter
from dataclasses import fields
from datetime import datetime
from typing import Any, NamedTuple, Self

from edged.core.events import Event
from edged.core.payloads import LOOK_FIELDS, Json, dumps, timestamp

QUARTER_S = 900  # Counts are kept by the quarter hour, since every time zone's hours begin on one.
MAX_SPAN_S = 86400  # So that a query need not look further back for the spans that reach into its period.
NO_LINE = ""  # In place of a line's name, for the counts of a whole camera.
OF_ZONE = "zone:"  # Before a zone's name, in place of a line's.
FINE_BELOW_KMH = 20  # Speeds are counted to a tenth below this, and in whole km/h above.

_KEY_ORDER = ["id", "device", "seq", *(field.name for field in fields(Event))]
_FILES = ("picture", "picture_box", "clip")
_DAMAGED = dumps({"damaged": True})


class CountRow(NamedTuple):
    """How many objects crossed a line, or came into a camera's view, in a quarter hour."""

    start: int
    camera: str
    line: str
    label: str
    direction: str
    way: str  # As the line's `in` was at the time.
    kind: str  # Empty for all of the label. A row with a kind is a part of that one.
    epoch: int
    total: int

    @property
    def figures(self) -> Counter[str]:
        """Its total, in the form that a zone's figures have."""
        return Counter(total=self.total)

    def with_figures(self, figures: Counter[str]) -> Self:
        """The row with another total."""
        return self._replace(total=figures["total"])


class ZoneRow(NamedTuple):
    """What happened in a zone in a quarter hour."""

    start: int
    camera: str
    zone: str
    label: str
    kind: str
    epoch: int
    json: str = "{}"

    @property
    def figures(self) -> Counter[str]:
        """`entries`, whole `stays` and their `stay_ms`, the `peak`, and how many had each speed in km/h."""
        return Counter(json.loads(self.json))

    def with_figures(self, figures: Counter[str]) -> Self:
        """The row with other figures."""
        return self._replace(json=dumps(figures))


class SpanRow(NamedTuple):
    """A stretch of time through which a camera's line or zone was watched."""

    start: float
    camera: str
    line: str
    epoch: int
    end: float


class StateRow(NamedTuple):
    """A JSON document by its name."""

    name: str
    json: str


class EventRow(NamedTuple):
    """An event. Its common fields have columns, and `other` is the JSON of the rest."""

    number: int  # The order of arrival, which no clock can upset.
    epoch: int  # The stretch of the clock that dated it.
    in_history: int  # If 0, it is kept only until the outputs have it.
    time: float
    published_time: float | None  # What subscribers got, if `time` has been corrected since.
    box: str | None
    other: str | None
    id: str
    device: str
    seq: int
    type: str
    camera: str
    position_s: float
    label: str | None
    score: float
    track: int | None
    zone: str | None
    line: str | None
    direction: str | None
    way: str | None
    kind: str | None

    @classmethod
    def of(cls, payload: Json, number: int, epoch: int, in_history: bool) -> Self:
        """Makes the row of an event's payload."""
        rest = json.loads(dumps(payload).encode(errors="replace"))  # Only plain values pass SQLite unchanged.
        time, published = (_seconds(rest.pop(key, None)) for key in ("time", "published_time"))
        box, columns = rest.pop("box", None), [rest.pop(key, None) for key in _PAYLOAD_COLUMNS]
        texts = (dumps(value) if value else None for value in (box, rest))
        return cls._make((number, epoch, int(in_history), time, published, *texts, *columns))

    @property
    def is_damaged(self) -> bool:
        """Whether its fields are only what was left of it."""
        return self.other == _DAMAGED

    def as_damaged(self) -> Self:
        """What can still be said of a row that fails its checksum, whatever its columns now hold."""
        time = self.time if isinstance(self.time, float) and 0 <= self.time < 2**34 else 0.0
        payload = {key: str(getattr(self, key))[:256] for key in ("id", "camera", "type", "label")}
        payload |= {"time": timestamp(time), **json.loads(_DAMAGED)}
        return self.of(payload, self.number, self.epoch if isinstance(self.epoch, int) else 0, True)

    def payload(self) -> Json:
        """The event as the history lists it."""
        payload = self._all_fields() | {"time": timestamp(self.time)}
        payload.pop("stamp", None)
        if self.type == "appeared":  # It holds its files only for the `left` that follows a crash.
            payload = {key: value for key, value in payload.items() if key not in _FILES + LOOK_FIELDS}
        if self.published_time is not None:
            payload["published_time"] = timestamp(self.published_time)
        return {key: payload[key] for key in _KEY_ORDER if key in payload} | payload

    def published(self) -> Json:
        """The event as the outputs give it. It stays the same when its time is corrected."""
        payload = self.payload()
        payload["time"] = payload.pop("published_time", payload["time"])
        return payload

    def event(self) -> Event:
        """The event as the scene made it."""
        return Event.of(self._all_fields() | {"time": self.time})

    def shifted(self, seconds: float) -> Self:
        """The event at a corrected time. Shifted back again, it is as it was."""
        published = self.time if self.published_time is None else self.published_time
        time = round(self.time + seconds, 3)
        if abs(time - published) < 1:
            return self._replace(time=published, published_time=None)
        return self._replace(time=time, published_time=published)

    def to_sum(self) -> "Sum | None":
        """What the event adds to the history's counts or to a zone's figures, if anything."""
        if self.label is None or not self.in_history or self.is_damaged:
            return None
        if self.zone and self.type in ("entered", "exited"):
            row = ZoneRow(quarter_of(self.time), self.camera, self.zone, self.label, "", self.epoch)
            return row.with_figures(self._zone_figures())
        if self.zone or self.type not in ("crossed", "appeared", "changed"):
            return None
        if self.type != "crossed" and self._other().get("already_there"):
            return None
        series = self.camera, self.line or NO_LINE, self.label, self.direction or "", self.way or "", ""
        return CountRow(quarter_of(self.time), *series, self.epoch, 1)

    def _zone_figures(self) -> Counter[str]:
        event, figures = self.event(), Counter[str]()
        if event.is_entry:
            figures.update(entries=1)
        if event.whole_stay_s is not None:
            figures.update(stays=1, stay_ms=round(event.whole_stay_s * 1000))
        if (kmh := event.speed_kmh) is not None:
            figures[f"{kmh if kmh < FINE_BELOW_KMH else int(kmh + 0.5):g}"] = 1
        return figures

    def _other(self) -> Json:
        return json.loads(self.other) if self.other else {}

    def _all_fields(self) -> Json:
        columns = {key: value for key in _PAYLOAD_COLUMNS if (value := getattr(self, key)) is not None}
        return columns | ({"box": json.loads(self.box)} if self.box else {}) | self._other()


_PAYLOAD_COLUMNS = EventRow._fields[EventRow._fields.index("id") :]

Sum = CountRow | ZoneRow
Row = EventRow | Sum | SpanRow | StateRow  # No two have as many fields, by which salvage tells them apart.


def quarter_of(time: float) -> int:
    """The start of the quarter hour that holds a moment."""
    return int(time // QUARTER_S * QUARTER_S)


def _seconds(text: Any) -> float | None:
    return datetime.fromisoformat(text).timestamp() if text else None
