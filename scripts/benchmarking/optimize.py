"""What `edged optimize` and the catalog's int8 model gain in speed, keep in accuracy, and take in memory."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from edged.model.catalog import CATALOG
from scripts.benchmarking.rig import Rig
from scripts.benchmarking.table import Row, median_and_range
from tests.support import needs
from tests.support.catalog import INT8, as_downloaded, shared_file, yolox_int8

ROUNDS, TURNS = 5, 20

# A child's own peak starts from that of the process that forked it, so a small one stands between.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def optimize(rig: Rig, _duration_s: float) -> Iterator[Row]:
    """The SSD is optimized with no pictures, and YOLOX's ranges are from other pictures than COCO's."""
    as_downloaded(INT8, rig.folder)
    pull = _edged("models", "pull", INT8, "--size", "416x256", "--dir", rig.folder)
    mib = float(subprocess.check_output([sys.executable, "-c", _PEAK, *pull]))
    yield Row(f"peak memory of pulling {INT8}", f"{mib:.0f} MiB", "≤ 300 MiB", mib <= 300)

    yolox, ssd, fast_ssd = (
        shared_file(CATALOG[INT8].model),
        needs.shared(needs.SSD),
        rig.folder / "ssd.tflite",
    )
    subprocess.run(_edged("optimize", ssd, "-o", fast_ssd), check=True, stdout=subprocess.DEVNULL)
    yield _speed_row("YOLOX, int8 at 416×256", yolox, rig.folder / INT8 / f"{INT8}.tflite", least=4)
    yield _speed_row("the COCO SSD, optimized", ssd, fast_ssd, least=2)
    yield _accuracy_row("YOLOX, int8 at its own size", yolox, yolox_int8((416, 416)))
    yield _accuracy_row("the COCO SSD, optimized", ssd, fast_ssd)


def _speed_row(work: str, published: Path, optimized: Path, least: float) -> Row:
    interpreters = [_bare(published), _bare(optimized)]
    ms = np.array([[[_cpu_ms(each) for each in interpreters] for _ in range(TURNS)] for _ in range(ROUNDS)])
    gains = np.median(ms[..., 0] / ms[..., 1], axis=1).tolist()
    before, after = np.median(ms, axis=(0, 1))
    figure = f"{median_and_range(gains, 1, '×')}; {after:.1f} ms against {before:.1f}"
    return Row(f"{work}: speed in a bare interpreter", figure, f"≥ {least} ×", median(gains) >= least)


def _accuracy_row(work: str, published: Path, optimized: Path) -> Row:
    commands = (
        _edged("eval", model, needs.shared("data/coco"), "--json") for model in (published, optimized)
    )
    before, after = (json.loads(subprocess.check_output(command))["map50"] for command in commands)
    figure = f"{after / before:.1%}; {after:.3f} against {before:.3f}"
    return Row(f"{work}: mAP50 kept", figure, "≥ 93%", after / before >= 0.93)


def _bare(model: Path) -> Interpreter:
    interpreter = Interpreter(str(model), num_threads=1)
    interpreter.allocate_tensors()
    (given,) = interpreter.get_input_details()
    pixels = np.random.default_rng(0).integers(0, 256, given["shape"])
    interpreter.set_tensor(given["index"], pixels.astype(given["dtype"]))
    return interpreter


def _cpu_ms(interpreter: Interpreter) -> float:
    interpreter.invoke()  # Fills the caches, which the other model has just used.
    started = time.thread_time()
    interpreter.invoke()
    return (time.thread_time() - started) * 1000


def _edged(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "edged", *map(str, arguments)]
