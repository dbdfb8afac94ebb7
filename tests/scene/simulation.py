"""Scenes with known truth, as an imperfect detector would report them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from math import sin
from random import Random

from edged.core.geometry import WHOLE, area, intersection, share_inside
from edged.core.prediction import Detection, Prediction
from edged.scene.scene import Scene
from tests.scene.watching import camera

MIDDLE = {"middle": {"points": [[0.5, 0], [0.5, 1]]}}
STRIP = {"strip": {"points": [[0.6, 0], [0.7, 0], [0.7, 1], [0.6, 1]]}}


@dataclass(frozen=True)
class Mover:
    """Goes from one side of the frame to the other, over the line and through the zone."""

    start_s: float
    speed: float  # Frames a second; negative is leftwards.
    y: float
    size: tuple[float, float]
    sway: float = 0.0

    def box(self, now_s):
        (width, height), age_s = self.size, now_s - self.start_s
        x = (-width / 2 if self.speed > 0 else 1 + width / 2) + self.speed * age_s
        x += self.sway * self.speed * sin(2 * age_s) / 2
        y = self.y + self.sway * 0.1 * sin(1.3 * age_s)
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2

    @property
    def end_s(self):
        return self.start_s + (1 + self.size[0]) / abs(self.speed) + self.sway


def _row(rng, count, gap_s, speed, y, size, start_s=0.0, sway=0.0):
    movers = []
    for _ in range(count):
        start_s += rng.uniform(*gap_s)
        movers.append(Mover(start_s, speed(), y + rng.uniform(-0.1, 0.1) * size[1], size, sway))
    return movers


def conveyor(rng):
    return _row(rng, 15, (0.45, 1.0), lambda: 0.3, 0.5, (0.07, 0.1))


def conveyor_already_full(rng):
    """Faster, and with parts on it when first seen."""
    return _row(rng, 15, (0.35, 0.7), lambda: 0.4, 0.5, (0.05, 0.08), start_s=-1.2)


def road(rng):
    near = _row(rng, 8, (0.7, 2), lambda: rng.uniform(0.5, 0.6), 0.62, (0.12, 0.1))
    return near + _row(rng, 8, (0.7, 2), lambda: -rng.uniform(0.45, 0.55), 0.5, (0.1, 0.08))


def darts(rng):
    """Small and quick, each at its own speed and height."""
    speeds = [rng.choice((-1, 1)) * rng.uniform(0.3, 0.9) for _ in range(12)]
    return [Mover(rng.uniform(0, 10), speed, rng.uniform(0.1, 0.9), (0.04, 0.05)) for speed in speeds]


def pavement(rng):
    """People who pass in front of one another."""
    return [
        Mover(3 * turn + rng.uniform(0, 1), way * rng.uniform(0.12, 0.2), y, (0.09, 0.4), sway=0.25)
        for turn in range(4)
        for way, y in ((1, rng.uniform(0.5, 0.55)), (-1, rng.uniform(0.55, 0.6)))
    ]


def relay(rng):
    """Each comes in at the edge where the one before has only just gone out."""
    movers = [Mover(0, 0.4, 0.5, (0.1, 0.3))]
    for _ in range(7):
        movers.append(Mover(movers[-1].end_s + rng.uniform(0.2, 1), -movers[-1].speed, 0.5, (0.1, 0.3)))
    return movers


def noisy(rng, box):
    """Boxes that shake, go missing, go weak, change label and come twice."""
    if rng.random() < 0.07:
        return []
    sizes = (box[2] - box[0], box[3] - box[1]) * 2
    shaken = tuple(edge + rng.gauss(0, 0.05 * size) for edge, size in zip(box, sizes, strict=True))
    score = rng.uniform(0.3, 0.5) if rng.random() < 0.1 else rng.uniform(0.55, 0.9)
    found = [Detection("bus" if rng.random() < 0.05 else "car", 0, score, intersection(shaken, WHOLE))]
    if rng.random() < 0.05:
        x0, y0, x1, y1 = found[0].box
        found.append(Detection("car", 0, rng.uniform(0.3, 0.7), (x0, y0, x1, y1 - 0.4 * (y1 - y0))))
    return found


def cells(rng, box, grid=24):
    """As FOMO reports: the cell that holds the centre, and at times its neighbour too."""
    x, y = ((box[i] + box[i + 2]) / 2 * grid + rng.gauss(0, 0.15) for i in (0, 1))
    if rng.random() < 0.05 or not 0 <= x < grid:
        return []
    x0, x1, y0, y1 = int(max(0, x - 0.2)), int(x + 0.2) + 1, int(y - 0.2), int(y + 0.2) + 1
    return [Detection("car", 0, rng.uniform(0.55, 0.95), (x0 / grid, y0 / grid, x1 / grid, y1 / grid))]


def _detect(rng, movers, now_s, detector):
    boxes = [box for mover in movers if share_inside(box := mover.box(now_s), WHOLE) > 0.3]
    visible = [a for a in boxes if not any(b[3] > a[3] and share_inside(a, b) > 0.6 for b in boxes)]
    found = [detection for box in visible for detection in detector(rng, box) if area(detection.box)]
    if rng.random() < 0.05:
        x, y = rng.uniform(0, 0.9), rng.uniform(0, 0.9)
        found.append(Detection("car", 0, rng.uniform(0.25, 0.6), (x, y, x + 0.08, y + 0.08)))
    return Prediction("detect", tuple(found))


def mistakes(scenario: Callable, fps, seed, detector=noisy):
    """By how much each count of events is off, and under "objects" how many there truly were."""
    rng = Random(seed)
    movers = scenario(rng)
    scene = Scene("cam", camera(lines=MIDDLE, zones=STRIP))
    counted, now_s = Counter(), 0.0
    while now_s < max(mover.end_s for mover in movers) + 4:
        _, events = scene.update(_detect(rng, movers, now_s, detector), now_s, now_s)
        counted.update(event.direction or event.type for event in events if event.type != "left")
        now_s += rng.uniform(0.9, 1.1) / fps
    truth = Counter("right" if mover.speed > 0 else "left" for mover in movers)
    return Counter(
        objects=len(movers),
        tracks=abs(counted["appeared"] - len(movers)),
        crossings=sum(abs(counted[way] - truth[way]) for way in ("left", "right")),
        visits=abs(counted["entered"] - len(movers)),
    )


CASES = [
    *((scenario, noisy) for scenario in (conveyor, conveyor_already_full, road, darts, pavement, relay)),
    (conveyor, cells),
    (darts, cells),
]

if __name__ == "__main__":
    print("Errors per 100 objects, as tracks/crossings/visits")
    for scenario, detector in CASES:
        print(f"{scenario.__name__}, {detector.__name__}")
        for fps in (2, 3, 5, 10, 30):
            wrong = sum((mistakes(scenario, fps, seed, detector) for seed in range(1000, 1020)), Counter())
            shares = (100 * wrong[kind] / wrong["objects"] for kind in ("tracks", "crossings", "visits"))
            print(f"  {fps:2} fps:", "/".join(f"{share:.1f}" for share in shares))
