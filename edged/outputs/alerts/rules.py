"""Decides when each alert fires. It has no clock of its own, so the daemon and `replay` share it."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from edged.config.alerts import Range, When
from edged.config.schema import Config
from edged.core.events import Event
from edged.core.payloads import Json
from edged.events.clock import is_open

FIND_AGAIN_S = 30.0  # After a restart or an outage, what held before has this long to show again.
FORGET_S = 600.0  # What has been unknown for this long may have ended and begun again.
MAX_DOUBT_S = 60.0
WARM_UP_S = 3.0  # A count is too low until its objects are confirmed, which takes this and `confirm_s`.


class Observation(NamedTuple):
    """What is known of one camera."""

    state: Json
    is_watching: bool
    doubt_s: float = 0.0  # How much of the latest time may yet turn out not to have been watched.


Observations = Mapping[str, Observation]


class _Reading(NamedTuple):
    holds: bool | None  # None if that is not known.
    words: str = ""
    wait_s: float = 0.0  # Beyond `for_s`.


@dataclass
class _Episode:
    """A stretch in which a rule holds for one subject: a camera, `camera.zone`, or a part of `health`."""

    holds: bool | None
    since_s: float
    has_fired: bool = False
    follows_gap: bool = True  # Nothing was known just before.

    def follow(self, holds: bool | None, now_s: float) -> float:
        """Takes what is known now, and says for how long that has been so."""
        if holds != self.holds:
            self.holds, self.since_s, self.follows_gap = holds, now_s, self.holds is None
        over_after_s = FORGET_S if holds is None else FIND_AGAIN_S * self.follows_gap
        self.has_fired &= bool(holds) or now_s - self.since_s < over_after_s
        return now_s - self.since_s


class Rules:
    """Turns events, states and problems into events of the type `alert`. Not thread-safe."""

    def __init__(self, config: Config, stamp: Callable[[], Any], age_s: Callable[[Any], float]) -> None:
        """`stamp` marks the present moment, and `age_s` says how long ago such a mark was made."""
        self.config, self._stamp, self._age_s = config, stamp, age_s
        self._fired: dict[str, Any] = {}
        self._episodes: dict[str, dict[str, _Episode]] = {}  # By alert and subject.

    @property
    def memory(self) -> Json:
        """What must outlast a restart: when each alert last fired, and for which subjects that still hold."""
        return {
            name: {
                "fired": self._fired[name],
                "when": _identity(alert.when),
                "subjects": [key for key, each in self._episodes.get(name, {}).items() if each.has_fired],
            }
            for name, alert in self.config.alerts.items()
            if name in self._fired and (alert.cooldown_s or not alert.when.is_event)
        }

    def restore(self, memory: Json, now_s: float) -> None:
        """Takes the `memory` of an earlier run."""
        for name in memory.keys() & self.config.alerts.keys():
            self._fired[name] = memory[name]["fired"]
            if memory[name]["when"] == _identity(self.config.alerts[name].when):
                subjects = memory[name]["subjects"]
                self._episodes[name] = {key: _Episode(None, now_s, has_fired=True) for key in subjects}

    def configure(self, config: Config) -> None:
        """Applies a config. A rule that has changed starts afresh, and keeps its cooldown."""
        for name, old in self.config.alerts.items():
            if name not in config.alerts or config.alerts[name].when != old.when:
                self._episodes.pop(name, None)
        self.config = config

    def with_alerts(self, events: Sequence[Event]) -> Iterator[Event]:
        """Yields each event, and after it the alerts that it causes."""
        for event in events:
            yield event
            for name, alert in self.config.alerts.items():
                if _matches(alert.when, event) and self._is_open(name) and self._fire(name):
                    seen = event.camera, event.time, event.position_s, event.label, event.score
                    cause = Event("alert", *seen, event.track, event.box, zone=event.zone, event={})
                    yield self._named(cause, name, _event_words(event))

    def due(self, cameras: Observations, problems: Mapping[str, str], now_s: float) -> Iterator[Event]:
        """Yields the alerts whose count, label or problem has now held for long enough."""
        for name, alert in self.config.alerts.items():
            if (when := alert.when).is_event:
                continue
            episodes, is_open = self._episodes.setdefault(name, {}), self._is_open(name)
            found = _problems(name, when, problems) if when.problem else dict(self._readings(when, cameras))
            for subject in {**episodes, **found}:
                episode = episodes.setdefault(subject, _Episode(None, now_s))
                holds, words, wait_s = found.get(subject, _Reading(False))
                held_s = episode.follow(holds, now_s)
                episode.has_fired &= is_open
                is_due = holds and is_open and held_s >= (when.for_s or 0) + wait_s
                if is_due and not episode.has_fired and self._fire(name):
                    episode.has_fired = True
                    camera, _, zone = ("" if when.problem else subject).partition(".")
                    cause = Event("alert", camera, time.time(), now_s, "", 0, zone=zone or None)
                    lasted = f" (for {duration_words(held_s)})" if when.for_s else ""
                    yield self._named(cause, name, words + lasted)

    def _readings(self, when: When, cameras: Observations) -> Iterator[tuple[str, _Reading]]:
        for name, (state, is_watching, doubt_s) in cameras.items():
            zones = when.zone or [None, *(() if when.is_count else state.get("zone_labels", ()))]
            least_s = self.config.cameras[name].tracking.confirm_s + WARM_UP_S if when.under else 0.0
            wait_s = min(max(0.0, doubt_s), MAX_DOUBT_S) + max(0.0, least_s - (when.for_s or 0))
            for zone in zones if is_among(name, when.camera) else ():
                holds, words = _holds(when, state, zone)
                reading = _Reading(holds if is_watching else None, f"{name}: {words}", wait_s)
                yield f"{name}.{zone}" if zone else name, reading

    def _is_open(self, name: str) -> bool:
        return is_open(self.config.alerts[name].hours, self.config.location, time.time())

    def _fire(self, name: str) -> bool:
        """Starts an alert's cooldown, unless that is still running."""
        cooldown_s = self.config.alerts[name].cooldown_s
        if cooldown_s and name in self._fired and self._age_s(self._fired[name]) < cooldown_s:
            return False
        self._fired[name] = self._stamp()
        return True

    def _named(self, alert: Event, name: str, words: str) -> Event:
        message = self.config.alerts[name].message or words
        return replace(alert, alert=name, message=message, stamp=self._fired[name])


def is_among(value: object, wanted: Sequence[object] | None) -> bool:
    """Whether a rule's key lets this value through. Labels may be typed in any letter case."""
    return wanted is None or (
        value is not None and str(value).casefold() in {str(w).casefold() for w in wanted}
    )


def duration_words(seconds: float) -> str:
    """A length of time, as in 45 s or 10 min."""
    unit, length_s = ("h", 3600) if seconds >= 7200 else ("min", 60) if seconds >= 120 else ("s", 1)
    return f"{round(seconds) // length_s} {unit}"


def _identity(when: When) -> str:
    """Tells whether a stored rule is this one. Keys that a later version adds do not change it."""
    given = {key: value for key, value in when if value is not None}
    return repr(sorted(given.items()))


def _matches(when: When, event: Event) -> bool:
    if not when.is_event or event.type not in when.types or event.reason == "interrupted":
        return False
    if bool(event.already_there) not in (when.already_there or (False,)):
        return False
    return all(
        value in wanted if isinstance(wanted, Range) else is_among(value, wanted)
        for key, wanted in when
        if wanted and key != "already_there"
        for value in [getattr(event, key)]
    )


def _holds(when: When, state: Json, zone: str | None) -> tuple[bool | None, str]:
    """Whether a count or a label holds in a zone or in the whole view, and that in words."""
    labels = ({None: state["label"]} if "label" in state else {}) | state.get("zone_labels", {})
    present = state.get("zones", {}).get(zone) if when.zone else None if zone else state.get("objects")
    found = {label: n for label, n in (present or {}).items() if n and is_among(label, when.label)}
    things = ", ".join(f"{n} × {label}" for label, n in found.items())
    total, words = sum(found.values()), f"{things or 'no ' + ' or '.join(when.label or ['object'])}"
    words += f" in {zone or 'view'}"
    if when.is_count:
        is_enough = when.over is None or total > when.over
        return present is not None and is_enough and (when.under is None or total < when.under), words
    if total or zone not in labels:
        return bool(total), words
    return labels[zone] and is_among(
        labels[zone], when.label or ()
    ), f"{zone or 'the view'} is {labels[zone]}"


def _problems(name: str, when: When, problems: Mapping[str, str]) -> dict[str, _Reading]:
    """An alert does not tell of its own failure, since that would fail too."""
    return {
        part: _Reading(True, f"{part}: {message}")
        for part, message in problems.items()
        if part != f"alerts.{name}"
        and any(
            each.lower() == "any" or f"{part}.".lower().startswith(f"{each}.".lower())
            for each in when.problem or ()
        )
    }


def _event_words(event: Event) -> str:
    if event.type == "changed":
        return f"{event.camera}: {event.zone or 'the view'} is now {event.label}"
    words = [
        f"{event.camera}: {event.label}",
        event.kind and f"({event.kind})",
        "was recognized" if event.type == "classified" else event.type.replace("lingered", "lingered in"),
        event.zone or event.line,
        event.direction and f"going {event.way or event.direction}",
        f"at {event.speed_kmh:.0f} km/h" if event.speed_kmh else None,
        f"after {duration_words(event.duration_s)}" if event.duration_s and not event.speed_kmh else None,
    ]
    return " ".join(filter(None, words))
