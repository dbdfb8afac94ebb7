"""What the gate and `eco` make of hard clips. A replay has its own clock, so these do not vary."""

from collections.abc import Iterator
from pathlib import Path

from edged.config.camera import CameraConfig
from edged.config.model import ModelConfig
from edged.model.model import Model
from edged.pipeline.replay import Step, replay
from edged.runtime.workers import Workers
from scripts.benchmarking.rig import Rig
from scripts.benchmarking.table import Row
from tests.support import clips, needs

WIND_FROM_S = 20.0


def wind(_rig: Rig, _duration_s: float) -> Iterator[Row]:
    rate = _inferences_a_second(_replayed(needs.shared("data/scenes/wind.mp4")), WIND_FROM_S)
    work = f"trees in the wind, after {WIND_FROM_S:.0f} s"
    yield Row(work, f"{rate:.2f} inferences a second", "≤ 1.5", rate <= 1.5)


def clock(rig: Rig, _duration_s: float) -> Iterator[Row]:
    rate = 60 * _inferences_a_second(_replayed(clips.field_case(rig.folder, "clock")))
    yield Row(
        "an empty room with a clock in the picture", f"{rate:.1f} inferences a minute", "≤ 15", rate <= 15
    )


def passing(rig: Rig, _duration_s: float) -> Iterator[Row]:
    steps, (first_s, last_s) = _replayed(clips.passer_by(rig.folder), eco=True), clips.PASSING_S
    starts_s = [event.position_s for step in steps for event in step.events if event.type == "appeared"]
    found = len(starts_s) == 1 and first_s <= starts_s[0] <= last_s
    figure = f"{len(starts_s)} found" + "".join(f", at {start_s:.1f} s" for start_s in starts_s)
    target = f"exactly 1, at {first_s} to {last_s} s"
    yield Row("eco: a person who passes for 1 s between keyframes 4 s apart", figure, target, found)


def passes(_rig: Rig, _duration_s: float) -> Iterator[Row]:
    for name in clips.PASSES_S:
        video = needs.shared(f"data/passes/{name}.mp4")
        plain, eco = (clips.inferred_passes(name, _replayed(video, eco=eco)) for eco in (False, True))
        figure = f"{len(plain & eco)} of the {len(plain)} that the defaults infer"
        yield Row(f"eco: passes inferred in {name}", figure, "all", bool(plain) and plain <= eco)


def _replayed(video: Path, **settings: object) -> list[Step]:
    camera = CameraConfig(source="0", objects=["person"], **settings)
    with Workers() as workers:
        model = Model("ssd", ModelConfig(path=needs.shared(needs.SSD), threads=1), workers)
        model.wait_ready()
        return list(replay("camera", camera, model, video))


def _inferences_a_second(steps: list[Step], from_s: float = 0.0) -> float:
    """Each region of a frame is an inference. The last step is at the end of the clip."""
    count = sum(len(step.report.regions) for step in steps if step.report and step.position_s >= from_s)
    return count / (steps[-1].position_s - from_s)
