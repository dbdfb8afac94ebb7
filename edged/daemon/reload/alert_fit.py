"""Finds the alerts that could never fire, by holding each rule against all that the cameras can report."""

import time
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from edged.config.alerts import AlertConfig, Range, When
from edged.config.camera import ANY_LABEL, CameraConfig
from edged.config.schema import Config
from edged.core.errors import KeyPath, suggestion
from edged.model.model import Model
from edged.outputs.alerts.rules import is_among
from edged.outputs.alerts.services import unusable
from edged.scene.debounce import UNKNOWN

Offer = dict[str, Any]  # One kind of event, count or label: the keys that it has, each with its values.

PARTS = ("config", "system", "state_dir", "outbox", "history", "marks", "output", "media")
_HINTS = {
    "lingered": "give the zone a linger_s",
    "classified": "give the camera a classify",
    "changed": "it comes from a classifier",
    "inferred": "give the camera record_commands: true",
    "kind": "it needs the camera's classify, and appeared has none yet",
    "speed_kmh": "only exited has one, in a zone with size_m",
    "duration_s": "only left, exited and lingered have one",
    "way": "it needs a line with in",
    "type": "name the type that is meant",
    "for_s": "it needs a detector or a classifier that runs all the time",
}


def alert_mistakes(
    config: Config, models: Mapping[str, Model], running: Config | None
) -> Iterator[tuple[KeyPath, str]]:
    """Each rule that could never fire and each address that Apprise refuses, with its key."""
    offers = [offer for name, camera in config.cameras.items() for offer in _offers(name, camera, models)]
    known = {address for alert in running.alerts.values() for address in alert.send} if running else set()
    new = list({address for alert in config.alerts.values() for address in alert.send} - known)
    refused = unusable(new) if new else []
    for name, alert in config.alerts.items():
        found = (
            _of_problem(name, alert.when, config) if alert.when.problem else _of_rule(alert, offers, config)
        )
        if mistake := next(found, None):
            yield ("alerts", name, *mistake[0]), f"this alert could never fire: {mistake[1]}"
        for index in (index for index, address in enumerate(alert.send) if address in refused):
            fix = "write it as Apprise's manual shows, in quotes, as in 'ntfys://ntfy.sh/TOPIC'"
            yield ("alerts", name, "send", index), f"Apprise does not accept this address; {fix}"


def _of_problem(name: str, when: When, config: Config) -> Iterator[tuple[KeyPath, str]]:
    parts = ["any", *PARTS]
    parts += [f"cameras.{each}.detail" for each, camera in config.cameras.items() if camera.detail]
    for section in ("cameras", "models", "alerts"):
        parts += [section, *(f"{section}.{each}" for each in getattr(config, section))]
    optional = {"mqtt": config.mqtt.enabled, "http": config.http, "on_event": config.on_event}
    parts += [part for part, is_on in optional.items() if is_on]
    parts.remove(f"alerts.{name}")
    for key in sorted(when.model_fields_set - {"problem", "for_s"}):
        yield ("when", key), "problem goes only with for_s; name a camera as in problem: cameras.door"
    for part in when.problem or ():
        if not is_among(part, parts):
            yield ("when", "problem"), f"there is no part {part} to tell of{_choices(part, parts)}"


def _of_rule(alert: AlertConfig, offers: list[Offer], config: Config) -> Iterator[tuple[KeyPath, str]]:
    """Narrows the offers key by key. The first key that none of them meets is the mistake."""
    when = alert.when
    given = {key: value for key, value in when if value is not None}
    if not given:
        yield ("when",), "say what it waits for, as in {camera: door, label: person}"
    for key in (
        () if when.is_event else sorted(given.keys() - {"camera", "zone", "label", "over", "under", "for_s"})
    ):
        yield ("when", key), f"{key} belongs to an event, and for_s, over and under to what holds; remove one"
    offers = [offer for offer in offers if ("for_s" in offer) != when.is_event]
    offers = [offer for offer in offers if when.label or when.is_event or "over" in offer]
    for key, wanted in (given | ({"type": when.types} if when.is_event else {})).items():
        offers = [offer for offer in offers if key in offer]
        if key in given and isinstance(wanted, tuple):
            values = list(dict.fromkeys(value for offer in offers for value in offer[key]))
            for value in (each for each in wanted if not _is_offered(each, values)):
                hint = (
                    f"; {_HINTS[value]}"
                    if key == "type" and value in _HINTS
                    else _choices(str(value), values)
                )
                yield ("when", key), f"nothing that it watches has the {key} {value}{hint or _hint(key)}"
        if isinstance(wanted, tuple):
            offers = [offer for offer in offers if any(_is_offered(each, offer[key]) for each in wanted)]
        if not offers:
            yield ("when", key), f"nothing that it watches has such a {key}{_hint(key)}"
    if when.over is not None and when.under is not None and when.under - when.over < 2:
        yield ("when", "under"), "no count is both over and under these; use two alerts"
    if when.under and not when.camera and len(config.cameras) > 1:
        yield ("when", "under"), "name the camera, since a count is of one"
    if isinstance(when.score, Range) and when.score.over >= 1:
        yield ("when", "score"), "a score is at most 1; write 80% as 0.8"
    cameras = {offer["camera"][0] for offer in offers}
    if not any(_share_hours(alert, config.cameras[name], config) for name in cameras):
        yield ("hours",), "its camera is closed throughout these hours"


def _offers(name: str, camera: CameraConfig, models: Mapping[str, Model]) -> Iterator[Offer]:
    model, base = models[camera.model or ""], {"camera": [name], "score": True}
    labels = camera.objects or _merged(camera, model)
    classified = {zone: _merged(camera, models[z.classify]) for zone, z in camera.zones.items() if z.classify}
    places: list[Offer] = [{"zone": [zone], "label": each} for zone, each in classified.items()]
    if camera.record_commands:
        yield base | {"type": ["inferred"], "label": [*labels, UNKNOWN, "nothing"]}
    if camera.on_command:
        return
    if model.task == "classify" and not camera.zones_only:
        places.append({"label": labels})
    for place in places:
        yield base | place | {"type": ["changed"], "previous": place["label"]}
        yield base | place | {"for_s": True}
    if model.task not in ("detect", "pose"):
        return
    count = {"camera": [name], "over": True, "under": True, "for_s": True}
    yield count | {"label": labels}
    base |= {"label": labels, "already_there": [True, False]}
    yield base | {"type": ["appeared"]}
    if camera.classify:
        base["kind"] = [kind for each in camera.classify.values() for kind in _labels(models[each])]
        yield base | {"type": ["classified"], "label": list(camera.classify)}
    yield base | {"type": ["left"], "duration_s": True}
    for key, zone in camera.zones.items():
        place = {"zone": [key], "label": zone.objects or labels}
        yield count | place
        yield base | place | {"type": ["entered"]}
        yield (
            base
            | place
            | {"type": ["exited"], "duration_s": True}
            | ({"speed_kmh": True} if zone.size_m else {})
        )
        if zone.linger_s:
            yield base | place | {"type": ["lingered"], "duration_s": True}
    for key, line in camera.lines.items():
        place = {"line": [key], "label": line.objects or labels, "direction": line.directions}
        yield base | place | {"type": ["crossed"]} | ({"way": ["in", "out"]} if line.way_in else {})


def _labels(model: Model) -> list[str]:
    """A model with no labels names its classes by number."""
    return [label for label in model.labels if label != UNKNOWN] or ["0"]


def _merged(camera: CameraConfig, model: Model) -> list[str]:
    members = {member for each in camera.merge.values() for member in each}
    return [*camera.merge, *(each for each in _labels(model) if not members & {each, ANY_LABEL})]


def _is_offered(value: object, values: Collection[object]) -> bool:
    return is_among(value, list(values)) or (str(value).isdecimal() and "0" in values)


def _choices(value: str, known: Collection[Any]) -> str:
    names = list(map(str, known))
    listed = f"; there are {', '.join(names[:12])}{', ...' * (len(names) > 12)}"
    return suggestion(value, names) or listed if names else ""


def _hint(key: str) -> str:
    return f"; {_HINTS[key]}" if key in _HINTS else ""


def _share_hours(alert: AlertConfig, camera: CameraConfig, config: Config) -> bool:
    """Looks at every minute of a week in summer and of one in winter."""
    weeks = (time.mktime((2030, month, 18, 0, 0, 0, 0, 0, -1)) for month in (6, 12))
    moments = (start + 60 * minute for start in weeks for minute in range(7 * 24 * 60))
    both = [hours for hours in (alert.hours, camera.hours) if hours]
    return any(all(hours.hold(now, config.location) for hours in both) for now in moments)
