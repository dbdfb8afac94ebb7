"""The JSON that users' programs parse."""

import json
import math
from datetime import UTC, datetime
from typing import Any

import numpy as np

from edged.core.events import Event
from edged.core.geometry import WHOLE
from edged.core.model import Tensor
from edged.core.prediction import Detection, Prediction
from edged.core.report import Report

Json = dict[str, Any]

LOOK_FIELDS = ("look", "look_box")  # Of an event. They are stored, and never leave the device.


def dumps(payload: object) -> str:
    """Compact, strict JSON."""
    return json.dumps(payload, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def timestamp(seconds: float) -> str:
    """Seconds since the epoch as RFC 3339 in UTC, to the millisecond."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def rounded(value: float, places: int = 4) -> float | None:
    """A number rounded for JSON, or None if it is not finite."""
    return round(float(value), places) if math.isfinite(value) else None


def tensor_json(tensor: Tensor) -> Any:
    """A tensor as nested lists, with null for what is not finite."""
    if tensor.dtype.kind in "SO":
        as_text = np.frompyfunc(lambda item: bytes(item).decode(errors="replace"), 1, 1)
        return np.asarray(as_text(tensor)).tolist()
    if tensor.dtype.kind == "f" and not (finite := np.isfinite(tensor)).all():
        return np.where(finite, tensor.astype(object), np.array(None)).tolist()
    return tensor.tolist()


def result_json(prediction: Prediction, model: str, size: tuple[int, int] | None) -> Json:
    """A result without its place in a stream, as for a single picture."""
    return {
        "model": model,
        "task": prediction.task,
        "size": list(size) if size else None,
        "inference_ms": rounded(prediction.inference_ms, 2),
        **_findings(prediction),
    }


def report_json(report: Report) -> Json:
    """The payload of a camera's `result` topic."""
    frame = report.frame
    crops = [[rounded(edge) for edge in region] for region in report.regions]
    return {
        "camera": report.camera,
        "frame": frame.index,
        "time": timestamp(frame.time),
        "position_s": rounded(frame.position_s, 3),
        **result_json(report.prediction, report.model, frame.picture.size),
        **({} if WHOLE in report.regions else {"regions": crops}),
    }


def event_json(event: Event, event_id: str, device: str, seq: int) -> Json:
    """The payload of a camera's `event` topic."""
    fields = vars(event) | {
        "time": timestamp(event.time),
        "position_s": rounded(event.position_s, 3),
        "score": rounded(event.score),
        "box": event.box and [rounded(edge) for edge in event.box],
        "picture_box": event.picture_box and [rounded(edge) for edge in event.picture_box],
        "kind_score": event.kind_score and rounded(event.kind_score),
        "duration_s": event.duration_s and rounded(event.duration_s, 3),
        "speed_kmh": event.speed_kmh and rounded(event.speed_kmh, 1),
    }
    present = {key: value for key, value in fields.items() if value is not None and key not in LOOK_FIELDS}
    if event.type == "changed":
        present["previous"] = event.previous
    return {"id": event_id, "device": device, "seq": seq, **present}


def alert_json(stored: Json) -> Json:
    """The payload of an `alert` topic, from the alert as the history lists it."""
    picture = {"picture": stored["picture"]} if "picture" in stored else {}
    return {key: stored.get(key) for key in ("id", "alert", "time", "message", "event")} | picture


def _findings(prediction: Prediction) -> Json:
    match prediction.task:
        case "detect":
            return {"detections": [_detection(found) for found in prediction.detections]}
        case "pose":
            return {"poses": [_detection(found) for found in prediction.detections]}
        case "classify":
            return {
                "classes": [
                    {"label": entry.label, "class": entry.class_id, "score": rounded(entry.score)}
                    for entry in prediction.classes
                ]
            }
        case "segment":
            return {
                "segments": [
                    {"label": entry.label, "class": entry.class_id, "share": rounded(entry.share)}
                    for entry in prediction.segments
                ]
            }
        case "image":
            assert prediction.image is not None
            return {"image": {"size": list(prediction.image.shape[1::-1])}}
        case "raw":
            return {"tensors": {name: tensor_json(tensor) for name, tensor in prediction.tensors.items()}}


def _detection(found: Detection) -> Json:
    payload: Json = {
        "label": found.label,
        "class": found.class_id,
        "score": rounded(found.score),
        "box": [rounded(edge) for edge in found.box],
        "track": found.track,
    }
    if found.kind is not None:
        payload |= {"kind": found.kind, "kind_score": rounded(found.kind_score or 0.0)}
    if found.keypoints is not None:
        payload["keypoints"] = {name: [rounded(v) for v in point] for name, point in found.keypoints.items()}
    if found.outline is not None:
        payload["outline"] = [[rounded(x), rounded(y)] for x, y in found.outline]
    return payload
