"""`fps: max` with `motion: false`, on a stream that has more frames than the SSD can take."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from scripts.benchmarking.rig import REFERENCES, SETTLE_S, Heard, Rig
from scripts.benchmarking.table import Row, median_and_range
from scripts.benchmarking.visits import seconds
from tests.support import needs

TINY = "data/models/mobilenet_v1_0.25_128_quant.tflite"
FPS = 60
SATURATING_FPS = 120  # A fast host runs the SSD more than 60 times a second, and would wait for frames.


def throughput(rig: Rig, duration_s: float) -> Iterator[Row]:
    """Both figures set each result against its own inference, so the host's speed drops out."""
    clip = _fast_clip(rig, SATURATING_FPS)
    rig.edged("edged", needs.shared(needs.SSD), fps="max", motion=False)
    rig.play(clip, loop=True)
    time.sleep(SETTLE_S)
    windows = rig.windows(duration_s)
    results = [rig.heard("edged", "result", window) for window in windows]
    assert min(map(len, results)) > 1, "a window holds too few results; give more --seconds"
    shares, rate = [_running_share(each) for each in results], rig.results_a_second("edged", windows)
    idle_ms = 1000 * (1 - statistics.median(shares)) / rate
    figure = (
        f"{median_and_range(shares, 3, 'of the time')}; {rate:.1f} results a second, {idle_ms:.1f} ms apart"
    )
    yield Row("fps max, SSD: the model runs", figure, "≥ 0.88", statistics.median(shares) >= 0.88)
    delays_ms = [_p95_beyond_inference_ms(each) for each in results]
    figure = f"its own inference + {median_and_range(delays_ms, 1, 'ms')}"
    reached = statistics.median(delays_ms) <= 15
    yield Row("fps max, SSD: frame to subscriber, p95", figure, "≤ inference + 15 ms", reached)


def overhead(rig: Rig, duration_s: float) -> Iterator[Row]:
    """All of edged's CPU for a result, less that of a process that only decodes and invokes, beside it."""
    model, clip = needs.shared(TINY), _fast_clip(rig, FPS)
    rig.edged("edged", model, fps="max", motion=False, objects=None)
    rig.play(clip, loop=True)
    rig.start("floor", "-P", REFERENCES, "floor", model, rig.rtsp.url())
    rig.programs["floor"].wait_for_log("decoding")
    time.sleep(SETTLE_S)
    windows = rig.windows(duration_s)
    all_ms = [1000 * window.cores["edged"] / rig.results_a_second("edged", [window]) for window in windows]
    floor_ms = [1000 * window.cores["floor"] / FPS for window in windows]
    own_ms = [ours - floor for ours, floor in zip(all_ms, floor_ms, strict=True)]
    figure = (
        f"{median_and_range(own_ms, 2, 'ms')}, beside {statistics.median(floor_ms):.2f} "
        f"to decode and invoke; {rig.results_a_second('edged', windows):.0f} results a second"
    )
    yield Row("fps max, tiny model: own work a frame", figure, "≤ 4 ms", statistics.median(own_ms) <= 4)


def _running_share(results: list[Heard]) -> float:
    """Of the time from the first result to the last, which holds every inference but the first."""
    running_s = sum(result.value["inference_ms"] for result in results[1:]) / 1000
    return running_s / (results[-1].time - results[0].time)


def _p95_beyond_inference_ms(results: list[Heard]) -> float:
    delays_ms = [
        (each.time - seconds(each.value["time"])) * 1000 - each.value["inference_ms"] for each in results
    ]
    return statistics.quantiles(delays_ms, n=20, method="inclusive")[-1]


def _fast_clip(rig: Rig, fps: int) -> Path:
    """One visit, speeded up from 15 fps so that no frame repeats another."""
    options = f"-vf setpts=PTS*15/{fps},scale=640:360 -r {fps} -c:v libx264 -preset veryfast -bf 0 -g {fps}"
    return rig.excerpt(needs.shared("data/clips/busy720.mp4"), 22, 24, *options.split())
