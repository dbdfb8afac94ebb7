"""The runs. Each gets a fresh rig and the seconds to measure for, and gives rows of the table."""

import math
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from scripts.benchmarking import usage
from scripts.benchmarking.decoding import decoding
from scripts.benchmarking.flat_out import overhead, throughput
from scripts.benchmarking.history import history
from scripts.benchmarking.memory import alerts, memory
from scripts.benchmarking.optimize import optimize
from scripts.benchmarking.replays import clock, passes, passing, wind
from scripts.benchmarking.rig import SETTLE_S, WINDOWS, Rig, Window
from scripts.benchmarking.saving import encoding, saving
from scripts.benchmarking.scale import scale
from scripts.benchmarking.table import Row, median_and_range
from scripts.benchmarking.tracking import tracking
from scripts.benchmarking.trigger import trigger
from scripts.benchmarking.visits import BRISK_S, PLACES, VISITS, brisk_visit, places_row, visits_row
from tests.support import needs
from tests.support.catalog import yolox_int8

BUSY_S, FAR_S = 139.0, 47.5  # Just short of the clips' ends.
STILL_S, NOISY_S = 10.0, 8.0  # The clips' lengths, so that every window holds the same work.
BUSY_WINDOW_S = 10.0
ROUNDS, STARTS = 3, 5


def busy(rig: Rig, duration_s: float) -> Iterator[Row]:
    """The whole clip's ratio is the mean of its windows' ratios; a median would leave out the busiest.

    The baseline's work is the same in each window, so a slow spell of the host counts for no more than
    its length.
    """
    _start_side_by_side(rig, **PLACES)
    rig.edged("ssd", needs.shared(needs.SSD), **PLACES)
    played_s = min(duration_s, BUSY_S)
    started = rig.play(_clip("busy720"), loop=False)
    windows = rig.windows(started + played_s - time.time(), math.ceil(played_s / BUSY_WINDOW_S))
    for name, target in (("defaults", 0.40), ("ssd", 0.65)):
        ratio = statistics.mean(_cpu_ratios(windows, name))
        figure = f"{ratio:.2f} ×; {_beside_baseline(rig, windows, name)}"
        yield Row(f"busy720, {name}: CPU", figure, f"≤ {target} × baseline", ratio <= target)
    for name in ("defaults", "eco", "ssd"):
        rig.stop(name)
        yield visits_row(f"busy720, {name}: visits", rig.events(name), started, played_s)
        if played_s > VISITS[-1][1]:
            yield places_row(f"busy720, {name}: zone and line", rig.events(name))


def still(rig: Rig, duration_s: float) -> Iterator[Row]:
    _start_side_by_side(rig)
    rig.play(_clip("still1080"), loop=True)
    time.sleep(3 * SETTLE_S)  # Decoding turns thrifty after a quiet spell, and at a keyframe.
    pid = rig.programs["eco"].process.pid
    before, windows = usage.wake_ups(pid), rig.windows(duration_s)
    rate = (usage.wake_ups(pid) - before) / sum(window.seconds for window in windows)
    yield Row("still1080, eco: wake-ups of all threads", f"{rate:.1f} a second", "≤ 10", rate <= 10)
    for name, target in (("defaults", 0.55), ("eco", 0.12)):
        ratios = _cpu_ratios(windows, name)
        figure = f"{median_and_range(ratios, 3, '×')}; {_beside_baseline(rig, windows, name)}"
        reached = statistics.median(ratios) <= target
        yield Row(f"still1080, {name}: CPU", figure, f"≤ {target} × baseline", reached)
        events = len(rig.events(name))
        yield Row(f"still1080, {name}: events", str(events), "none", events == 0)


def noisy(rig: Rig, duration_s: float) -> Iterator[Row]:
    rig.baseline("baseline", needs.shared(needs.SSD))
    rig.edged("defaults", yolox_int8())
    rig.play(_clip("noisy360"), loop=True)
    time.sleep(3 * SETTLE_S)
    windows = rig.windows(duration_s)
    ratios, target = _cpu_ratios(windows, "defaults"), 0.30
    figure = f"{median_and_range(ratios, 3, '×')}; {_beside_baseline(rig, windows, 'defaults')}"
    yield Row(
        "noisy360, defaults: CPU", figure, f"≤ {target} × baseline", statistics.median(ratios) <= target
    )


def cameras(rig: Rig, duration_s: float) -> Iterator[Row]:
    """Every camera shows the briskest visit, so that all of them want the model at once.

    Side by side the daemons would lack cores, so they take turns.
    """
    rig.rtsp.publish(brisk_visit(rig))
    rounds = [
        {
            count: _with_cameras(rig, f"round{turn}with{count}", count, duration_s / ROUNDS)
            for count in (1, 4, 10)
        }
        for turn in range(ROUNDS)
    ]
    mib = {count: statistics.median(each[count].mib for each in rounds) for count in rounds[0]}
    further = max((mib[count] - mib[1]) / (count - 1) for count in (4, 10))
    figure = f"{further:.1f} MiB ({mib[4]:.0f} with 4, {mib[10]:.0f} with 10)"
    yield Row("memory, each further camera", figure, "≤ 25 MiB", further <= 25)
    for count in (4, 10):
        growths = [each[count].cores / each[1].cores for each in rounds]
        figure = median_and_range(growths, 1, "× one camera")
        yield Row(f"{count} cameras: CPU", figure, f"≤ {count} ×", statistics.median(growths) <= count)
        least, most = (statistics.median(pick(each[count].rates) for each in rounds) for pick in (min, max))
        figure = f"{least:.1f} to {most:.1f} results a second"
        yield Row(f"{count} cameras: shares", figure, "least ≥ half of most", least >= most / 2 > 0)


def start(rig: Rig, _duration_s: float) -> Iterator[Row]:
    model, clip = needs.shared(needs.SSD), _clip("busy720")
    times_s: dict[str, list[float]] = {"edged": [], "baseline": []}
    for turn in range(STARTS):
        for kind, launch in (("edged", rig.edged), ("baseline", rig.baseline)):
            name, launched = f"{kind}{turn}", time.time()
            launch(name, model, source=str(clip))
            rig.wait_for_all("result")
            times_s[kind].append(rig.heard(name, "result")[0].time - launched)
            rig.stop(name)
    ratios = [ours / theirs for ours, theirs in zip(*times_s.values(), strict=True)]
    ours, theirs = (statistics.median(times) for times in times_s.values())
    figure = f"{median_and_range(ratios, 2, '×')}; {ours:.2f} s against {theirs:.2f}"
    yield Row("start to first result, from a file", figure, "≤ 2 × baseline", statistics.median(ratios) <= 2)


def importing(_rig: Rig, _duration_s: float) -> Iterator[Row]:
    code = "import time; began = time.perf_counter(); import edged; print(time.perf_counter() - began)"
    taken_ms = 1000 * statistics.median(
        float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(STARTS)
    )
    yield Row("`import edged`", f"{taken_ms:.1f} ms", "≤ 50 ms", taken_ms <= 50)


def far(rig: Rig, duration_s: float) -> Iterator[Row]:
    rig.edged("edged", yolox_int8())
    played_s = min(duration_s, FAR_S)
    started = rig.play(_clip("far1080"), loop=False)
    rig.measure(started + played_s - time.time())
    yield visits_row("far1080, defaults: visits", rig.events("edged"), started, played_s)


# Each with its usual seconds.
RUNS = {
    run.__name__: (run, duration_s)
    for run, duration_s in [
        (busy, BUSY_S),
        (still, WINDOWS * STILL_S),
        (noisy, WINDOWS * NOISY_S),
        (wind, 0),
        (clock, 0),
        (passing, 0),
        (passes, 0),
        (throughput, 20),
        (overhead, 20),
        (memory, 2 * BRISK_S),
        (alerts, 2 * BRISK_S),
        (cameras, ROUNDS * BRISK_S),
        (start, 0),
        (importing, 0),
        (far, FAR_S),
        (trigger, 20),
        (saving, BUSY_S),
        (encoding, 16),
        (scale, 0),
        (tracking, 0),
        (history, 0),
        (decoding, 0),
        (optimize, 0),
    ]
}


def _clip(name: str) -> Path:
    return needs.shared(f"data/clips/{name}.mp4")


def _start_side_by_side(rig: Rig, **camera: object) -> None:
    rig.baseline("baseline", needs.shared(needs.SSD))
    rig.edged("defaults", yolox_int8(), **camera)
    rig.edged("eco", yolox_int8(), eco=True, **camera)


def _cpu_ratios(windows: list[Window], name: str) -> list[float]:
    return [window.cores[name] / window.cores["baseline"] for window in windows]


def _beside_baseline(rig: Rig, windows: list[Window], name: str) -> str:
    both = (name, "baseline")
    cores = [statistics.mean(window.cores[each] for window in windows) for each in both]
    rates = [rig.results_a_second(each, windows) for each in both]
    return (
        f"{cores[0]:.1%} of a core against {cores[1]:.1%}; "
        f"{rates[0]:.1f} results a second against {rates[1]:.1f}; "
        f"{rig.pss_mib(name):.0f} MiB against {rig.pss_mib('baseline'):.0f}"
    )


class _Load(NamedTuple):
    cores: float
    mib: float
    rates: list[float]  # Each camera's results a second.


def _with_cameras(rig: Rig, name: str, count: int, duration_s: float) -> _Load:
    rig.edged(name, needs.shared(needs.SSD), cameras=count)
    rig.wait_for_cameras(name, count)
    time.sleep(1.0)
    window, mib = rig.measure(duration_s), rig.pss_mib(name)
    rig.stop(name)
    results = Counter(each.value["camera"] for each in rig.heard(name, "result", window))
    return _Load(window.cores[name], mib, [results[f"camera{n}"] / window.seconds for n in range(count)])
