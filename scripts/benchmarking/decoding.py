"""What decoding a pose or a segmentation costs, beside the inference that it follows."""

import statistics
import time
from collections.abc import Iterator

from edged.config.model import ModelConfig
from edged.core.frame import Picture
from edged.imaging.pictures import decode_picture
from edged.model.model import Model
from edged.runtime.workers import Workers
from scripts.benchmarking.table import Row
from tests.support import needs

MOST_SHARE = 0.25
FRAMES = 200
FLOOR = 0.25  # What a camera decodes with at its default threshold.

MODELS = {
    "YOLOv8n pose at 224": "yolov8n_pose_int8.tflite",
    "YOLOv8n segmentation at 256": "yolov8n_seg_256_int8.tflite",
}


def decoding(_rig: object, _duration_s: float) -> Iterator[Row]:
    """Gives a row for each model, on a picture of a bus and four people."""
    data = needs.shared("data/images/bus.jpg").read_bytes()
    picture = decode_picture(data, "bus.jpg", (1080, 1080)).picture
    for work, name in MODELS.items():
        with Workers() as workers:
            model = Model(name, ModelConfig(path=needs.shared(f"data/models/{name}"), threads=1), workers)
            model.wait_ready()
            decode_ms, inference_ms, objects = _measure(model, picture)
        share = decode_ms / inference_ms
        yield Row(
            f"decoding {work}, {objects} objects",
            f"{share:.2f} × its inference ({decode_ms:.2f} ms against {inference_ms:.1f})",
            f"< {MOST_SHARE} ×",
            share < MOST_SHARE and objects > 0,
        )


def _measure(model: Model, picture: Picture) -> tuple[float, float, int]:
    """Gives the median CPU time of decoding, the median inference, and the count of objects."""
    prepared, decodes_ms, inferences_ms = model.prepare(picture), [], []
    for _ in range(FRAMES):
        outputs = model.submit(prepared).result()
        started = time.thread_time()
        prediction = model.finish(prepared, outputs, FLOOR)
        decodes_ms.append(1000 * (time.thread_time() - started))
        inferences_ms.append(outputs.inference_ms)
    return statistics.median(decodes_ms), statistics.median(inferences_ms), len(prediction.detections)
