"""/metrics: `health` and the cameras' counts, read when Prometheus asks."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import get_args

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from edged.core.events import Direction, Event
from edged.core.payloads import Json
from edged.core.view import VIEWS
from edged.outputs.output import Device
from edged.pipeline.coverage import REASONS

_MIB = 2**20
_STAYS_S = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)
_SPEEDS_KMH = (5, *range(10, 101, 10), 120, 140)

# The metric's name, its key in `health`, the factor to base units, and its help. `_total` is a counter.
Figure = tuple[str, str, float, str]
_SYSTEM: tuple[Figure, ...] = (
    ("cpu_cores", "cpu_percent", 0.01, "Cores in use by all of edged's processes"),
    ("memory_bytes", "memory_mb", _MIB, "Memory of all of edged's processes"),
    ("temperature_celsius", "temperature_c", 1, "Temperature of the processor"),
    ("throttled", "throttled", 1, "1 while heat or low voltage slows the processor"),
    ("disk_free_bytes", "disk_free_mb", _MIB, "Free space where the state is kept"),
    ("clock_synced", "clock_synced", 1, "1 while the clock is synchronized"),
)
_MQTT: tuple[Figure, ...] = (
    ("mqtt_outbox_events", "outbox", 1, "Events waiting for the broker"),
    ("mqtt_dropped_events_total", "dropped", 1, "Events dropped from a full outbox"),
)
_CAMERA: tuple[Figure, ...] = (
    ("camera_watching", "watching", 1, "1 while there is evidence that the camera is watching"),
    ("camera_watched_seconds_total", "watched_s", 1, "Time for which it has watched"),
    ("camera_suppressed_total", "suppressed", 1, "Detections that marks have suppressed"),
    ("camera_source_fps", "source_fps", 1, "Frames received a second"),
    ("camera_inference_fps", "inference_fps", 1, "Frames inferred a second"),
    ("camera_frames_total", "frames", 1, "Frames received"),
    ("camera_reconnects_total", "reconnects", 1, "Times that the camera was opened again"),
    ("camera_latency_seconds", "latency_ms", 0.001, "From a frame's arrival to its result, lately"),
)
_MODEL: tuple[Figure, ...] = (
    ("model_loads_total", "loads", 1, "Times that the model was loaded"),
    ("model_inferences_total", "inferences", 1, "Inferences for cameras and callers"),
    ("model_errors_total", "errors", 1, "Inferences that failed"),
    ("model_inference_seconds", "inference_ms", 0.001, "Time of one inference, lately"),
)


class Metrics(Collector):
    """Collects the device's figures for Prometheus, and counts requests."""

    def __init__(self, device: Device, viewers: Callable[[], float], painted: Callable[[], float]) -> None:
        self._device, self._painted = device, painted
        self._registry = registry = CollectorRegistry()
        registry.register(self)
        Gauge("edged_http_viewers", "Open picture streams", registry=registry).set_function(viewers)
        self._requests = Counter("edged_http_requests", "Answers given", ["route", "code"], registry=registry)
        self._durations = Histogram(
            "edged_http_predict_seconds", "Time to answer :predict and :infer", ["model"], registry=registry
        )
        of_zone: Json = {"labelnames": ["camera", "zone", "label"], "registry": registry}
        self._entries = Counter("edged_zone_entries", "Entries into a zone", **of_zone)
        self._stays = Histogram(
            "edged_zone_stay_seconds", "Whole stays in a zone", buckets=_STAYS_S, **of_zone
        )
        self._speeds = Histogram("edged_zone_speed_kmh", "Speeds in a zone", buckets=_SPEEDS_KMH, **of_zone)

    def observe(self, events: Iterable[Event]) -> None:
        """Counts the entries, stays and speeds of zones. Any thread may call it."""
        for event in events:
            series = event.camera, event.zone, event.label
            if event.is_entry:
                self._entries.labels(*series).inc()
            if event.whole_stay_s is not None:
                self._stays.labels(*series).observe(event.whole_stay_s)
            if event.type == "exited" and event.speed_kmh is not None:
                self._speeds.labels(*series).observe(event.speed_kmh)

    @web.middleware
    async def count(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Counts each answer, and times the predict calls."""
        began = time.monotonic()
        answer = await handler(request)
        resource = request.match_info.route.resource  # Its pattern: callers' own paths would be endless.
        self._requests.labels(resource.canonical if resource else "unknown", answer.status).inc()
        if (request.method, answer.status) == ("POST", 200) and "model" in request.match_info:
            self._durations.labels(request.match_info["model"]).observe(time.monotonic() - began)
        return answer

    async def answer(self, request: web.Request) -> web.Response:
        """Answers /metrics in the format that the caller accepts."""
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(self._registry), headers={"Content-Type": content_type})

    def collect(self) -> Iterator[Metric]:
        """Yields the metrics that come from `health` and the cameras' states."""
        health = self._device.health()
        yield from _of_device(health, self._device.config.device)
        yield from _figures(_SYSTEM, None, {"": health["system"]})
        yield from _figures(_MQTT, None, {"": health["mqtt"]})
        yield _states("camera", health["cameras"], ("online", "offline", "paused"))
        yield _states("camera", health["cameras"], VIEWS, "view")
        yield _states("camera", health["cameras"], REASONS, "reason")
        yield from _figures(_CAMERA, "camera", health["cameras"])
        yield _states("model", health["models"], ("loading", "ready", "fallback", "failed"))
        yield from _figures(_MODEL, "model", health["models"])
        yield from _counts({camera: self._device.state(camera) for camera in self._device.config.cameras})
        yield CounterMetricFamily("edged_http_pictures_drawn", "JPEGs drawn for viewers", self._painted())


def _of_device(health: Json, device: str) -> Iterator[Metric]:
    info = GaugeMetricFamily("edged_info", "The device's name and version", labels=["device", "version"])
    info.add_metric([device, health["version"]], 1)
    problems = GaugeMetricFamily("edged_problem", "1 for each part that has a problem", labels=["part"])
    for part in {problem["part"] for problem in health["problems"]}:
        problems.add_metric([part], 1)
    applied = health["config"]["state"] == "applied"
    yield from (info, problems)
    yield GaugeMetricFamily("edged_healthy", "1 while nothing has a problem", health["state"] == "ok")
    yield GaugeMetricFamily("edged_config_applied", "1 while the file on disk is the one running", applied)
    yield GaugeMetricFamily("edged_uptime_seconds", "Since the daemon started", health["uptime_s"])


def _figures(figures: tuple[Figure, ...], label: str | None, parts: dict[str, Json]) -> Iterator[Metric]:
    """Yields a metric for each figure. A value that this machine cannot give is left out."""
    for name, key, factor, help_text in figures:
        family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        metric = family(f"edged_{name}", help_text)
        for part, values in parts.items():
            labels, value = {label: part} if label else {}, values.get(key)
            samples = [(labels, value)]
            if isinstance(value, dict):
                samples = [(labels | {"percentile": p.removeprefix("p")}, each) for p, each in value.items()]
            for own, number in samples:
                if number is not None:
                    metric.add_sample(f"edged_{name}", own, number * factor)
        yield metric


def _states(kind: str, parts: dict[str, Json], states: tuple[str, ...], key: str = "state") -> Metric:
    metric = GaugeMetricFamily(f"edged_{kind}_{key}", f"1 for the {kind}'s {key}", labels=[kind, key])
    for name, part in parts.items():
        if present := part.get(key):
            for state in dict.fromkeys((*states, present)):
                metric.add_metric([name, state], present == state)
    return metric


def _counts(states: dict[str, Json]) -> Iterator[Metric]:
    objects = GaugeMetricFamily("edged_objects", "Objects in view", labels=["camera", "label"])
    zones = GaugeMetricFamily("edged_zone_objects", "Objects in a zone", labels=["camera", "zone", "label"])
    lines = CounterMetricFamily(
        "edged_line_crossings", "Crossings of a line", labels=["camera", "line", "direction"]
    )
    gone_in = GaugeMetricFamily("edged_line_inside", "Gone in and not yet out", labels=["camera", "line"])
    zone_labels = GaugeMetricFamily(
        "edged_zone_label", "1 for the label of a zone's classifier", labels=["camera", "zone", "label"]
    )
    kinds = GaugeMetricFamily(
        "edged_latest_kind", "1 for the latest kind of each label", labels=["camera", "label", "kind"]
    )
    for camera, state in states.items():
        for metric, key in ((zone_labels, "zone_labels"), (kinds, "kinds")):
            for name, value in state.get(key, {}).items():
                if value is not None:
                    metric.add_metric([camera, name, value], 1)
        for label, count in state.get("objects", {}).items():
            objects.add_metric([camera, label], count)
        for zone, inside in state.get("zones", {}).items():
            for label, count in inside.items():
                zones.add_metric([camera, zone, label], count)
        for line, crossed in state.get("lines", {}).items():
            if "inside" in crossed:
                gone_in.add_metric([camera, line], crossed["inside"])
            for direction in crossed.keys() & get_args(Direction):
                lines.add_metric([camera, line, direction], crossed[direction])
    yield from (objects, zones, zone_labels, kinds, lines, gone_in)
