"""Whether time and memory grow faster than the job: each at its usual size, and at ten times that."""

import json
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

from edged.config.camera import CameraConfig
from edged.config.loader import parse_config
from edged.core.events import Event
from edged.core.prediction import Detection, Prediction
from edged.core.problems import Problems
from edged.decoders.labels.files import parse_labels
from edged.events.clock import SystemClocks
from edged.events.log import EventLog
from edged.offline.readers.csv_arrays import read_csv
from edged.scene.scene import Scene
from scripts.benchmarking.table import Row

MOST_GROWTH = 12.5  # Tenfold, with a quarter for noise.
TRIES = 3

Job = Callable[[], object]


def _config(count: int, folder: Path) -> Job:
    zone = {"points": [[0.1, 0.1], [0.9, 0.1], [0.9, 0.9], [0.1, 0.9]]}
    camera = {"source": "rtsp://camera/stream", "zones": dict.fromkeys("abcd", zone)}
    config = {"models": {"m": {"path": "m.tflite"}}, "cameras": {f"c{n}": camera for n in range(count)}}
    content = json.dumps(config, indent=1).encode()
    return lambda: parse_config(content, folder / "edged.yaml")


def _labels(count: int, _folder: Path) -> Job:
    text = "".join(f"{number} label {number}\n" for number in range(count))
    return lambda: parse_labels(text, "labels.txt")


def _csv(count: int, folder: Path) -> Job:
    (path := folder / "rows.csv").write_text("a,b,c\n" + "0.5,1.25,-3\n" * count)
    return lambda: read_csv(path, {"x": 3})


def _event_log(count: int, folder: Path) -> Job:
    config = parse_config(b"models: {m: {path: m.tflite}}", folder / "edged.yaml").config
    batch = [Event("changed", "door", time.time(), 0.0, "open", 0.9)] * 100

    def fill_and_drain() -> None:
        state = {"state_dir": Path(tempfile.mkdtemp(dir=folder))}
        log = EventLog(config.model_copy(update=state), Problems(), SystemClocks())
        (cursor := log.cursor("mqtt")).open(count)
        for _ in range(count // len(batch)):
            log.append(batch)
        while rows := cursor.read(0, 20):
            cursor.acknowledge(rows[-1][0])
        log.close()

    return fill_and_drain


def _tracks(count: int, _folder: Path) -> Job:
    def seen(step: int) -> Prediction:
        corners = [(n % 7 / 8 + step / 1000, n // 7 / 8 + 0.05) for n in range(count)]
        return Prediction(
            "detect", tuple(Detection("a", 0, 0.9, (x, y, x + 0.05, y + 0.05)) for x, y in corners)
        )

    predictions = [seen(step) for step in range(100)]

    def follow() -> None:
        scene = Scene("door", CameraConfig(source="0"))
        for step, prediction in enumerate(predictions):
            scene.update(prediction, step / 5, 0.0)

    return follow


JOBS = {
    "a config of {} cameras": (_config, 3),
    "{} labels": (_labels, 1000),
    "a CSV of {} rows": (_csv, 5000),
    "{} events through the event log": (_event_log, 1000),
    "tracking {} objects": (_tracks, 4),
}


def scale(_rig: object, _duration_s: float) -> Iterator[Row]:
    for work, (make, usual) in JOBS.items():
        with tempfile.TemporaryDirectory() as folder:
            small, large = (_cost(make(count, Path(folder))) for count in (usual, 10 * usual))
        cpu, memory = large[0] / small[0], large[1] / small[1]
        yield Row(
            work.format(f"{10 * usual:,} against {usual:,}"),
            f"{cpu:.1f} × the CPU, {memory:.1f} × the memory",
            f"≤ {MOST_GROWTH} ×",
            max(cpu, memory) <= MOST_GROWTH,
        )


def _cost(job: Job) -> tuple[float, int]:
    """The least CPU seconds of a few tries, and the peak of the bytes that Python allocates."""
    spent = []
    for _ in range(TRIES):
        started = time.process_time()
        job()
        spent.append(time.process_time() - started)
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(spent), peak
