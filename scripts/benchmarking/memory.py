"""The memory of a daemon and its workers, with one camera and with further models."""

import time
from collections.abc import Iterator
from pathlib import Path

from scripts.benchmarking.rig import Rig
from scripts.benchmarking.table import Row
from scripts.benchmarking.visits import brisk_visit
from tests.support import needs
from tests.support.catalog import yolox_int8

MODELS = 3
SAMPLES = 6


def memory(rig: Rig, duration_s: float) -> Iterator[Row]:
    """A further model's cost is that of giving each of three cameras its own, in place of one for all."""
    rig.rtsp.publish(brisk_visit(rig))
    ssd = needs.shared(needs.SSD)
    for name, model, most in (("defaults", yolox_int8(), 145), ("ssd", ssd, 160)):
        mib = _most_mib(rig, name, model, duration_s, cameras=1, models=1)
        yield Row(f"memory, one 720p camera, {name}", f"{mib:.0f} MiB", f"≤ {most} MiB", mib <= most)
    shared = _most_mib(rig, "shared", ssd, duration_s / 2, cameras=MODELS, models=1)
    own = _most_mib(rig, "own", ssd, duration_s / 2, cameras=MODELS, models=MODELS)
    further = (own - shared) / (MODELS - 1)
    figure = f"{further:.1f} MiB ({own:.0f} with {MODELS}, {shared:.0f} with one)"
    yield Row("memory, each further SSD model", figure, "≤ 20 MiB", further <= 20)


def _most_mib(rig: Rig, name: str, model: Path, duration_s: float, cameras: int, models: int) -> float:
    rig.edged(name, model, cameras, models)
    rig.wait_for_cameras(name, cameras)
    samples = []
    for _ in range(SAMPLES):
        time.sleep(duration_s / SAMPLES)
        samples.append(rig.pss_mib(name))
    rig.stop(name)
    return max(samples)
