"""The memory of a daemon and its workers, with one camera and with further models."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from scripts.benchmarking.rig import Rig
from scripts.benchmarking.table import Row
from scripts.benchmarking.visits import brisk_visit
from tests.support import needs
from tests.support.catalog import yolox_int8
from tests.support.process import free_port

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


def alerts(rig: Rig, duration_s: float) -> Iterator[Row]:
    """Two daemons on the same visits. One has an alert of each kind, and none of them fires."""
    keys = {"hours": "sunset-sunrise", "picture": True, "send": f"json://127.0.0.1:{free_port()}"}
    rules = [
        {"zone": "corner"},
        {"over": 9},
        {"zone": "corner", "for_s": 60},
        {"problem": "any", "for_s": 600},
    ]
    top = {
        "location": [52.5, 13.4],
        "alerts": {f"a{n}": {"when": when, **keys} for n, when in enumerate(rules)},
    }
    top["alerts"]["a0"].pop("hours")
    zones = {"corner": {"points": [[0, 0], [0.02, 0], [0, 0.02]]}}
    rig.edged("plain", yolox_int8(), zones=zones)
    rig.edged("alerts", yolox_int8(), top=top, zones=zones)
    rig.play(brisk_visit(rig), loop=True)
    samples = []
    for _ in range(4 * SAMPLES):
        time.sleep(duration_s / SAMPLES / 4)
        samples.append(rig.pss_mib("alerts") - rig.pss_mib("plain"))
    more = statistics.median(samples)
    yield Row("memory, alerts that are not firing", f"{more:+.1f} MiB", "< 3 MiB", more < 3)


def _most_mib(rig: Rig, name: str, model: Path, duration_s: float, cameras: int, models: int) -> float:
    rig.edged(name, model, cameras, models)
    rig.wait_for_cameras(name, cameras)
    samples = []
    for _ in range(SAMPLES):
        time.sleep(duration_s / SAMPLES)
        samples.append(rig.pss_mib(name))
    rig.stop(name)
    return max(samples)
