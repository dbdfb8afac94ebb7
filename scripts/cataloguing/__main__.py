"""The command line of scripts/catalog."""

import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np

from edged.config.model import ModelConfig
from edged.core.frame import Picture
from edged.imaging.pictures import read_picture, size_for_model
from edged.model import catalog
from edged.model.making import float_graph
from edged.model.model import Model
from edged.offline.optimizing.bench import Bench
from edged.offline.optimizing.calibration import find_sensitive, measure_ranges
from edged.offline.optimizing.optimizer import THRESHOLD
from edged.offline.optimizing.pictures import sampled
from edged.runtime.workers import Workers
from edged.sources.reader import read_video
from scripts.cataloguing.instructions import count_instructions
from tests.device.arm import BOARDS
from tests.support import needs
from tests.support.catalog import INT8, as_downloaded, shared_file, source_of, yolox_int8

ROUNDS, RUNS = 15, 5
FRAMES_A_CLIP = 3
AIMED_AGREEMENT = 0.95  # More than `edged optimize` asks, since these ranges serve cameras that gave none.
# Neither data/coco nor data/scenes, on which the models are scored.
PICTURES = ("images/*.jpg", "images/*.bmp")
CLIPS = ("homes/*.mp4", "doors/*.mp4", "clips/one-by-one-person-detection.mp4")


@click.group()
def main() -> None:
    """Measures what the catalog stores, from the shared test data."""


@main.command()
@click.option("--write", is_flag=True, help="Also put the figures into edged/model/catalog.py.")
def figures(write: bool) -> None:
    """Measures each model's speed, and each detector's accuracy. It wants an idle machine."""
    entries = {
        name: entry for name, entry in catalog.CATALOG.items() if entry.cpu_ms and source_of(entry.model)
    }
    with tempfile.TemporaryDirectory() as folder:
        for name in entries:
            as_downloaded(name, Path(folder))
        paths = {name: catalog.pull(name, Path(folder)).model for name in entries}
        click.echo("| model | cpu_ms | listed | mAP50 | listed |\n| --- | --- | --- | --- | --- |")
        for name, cpu_ms in _cpu_ms(paths).items():
            listed = entries[name].accuracy
            map50 = _map50(paths[name]) if listed and "AP50" in listed.metric else None
            accuracy = f"{map50} | {listed.value}" if map50 else " | "
            click.echo(f"| {name} | {cpu_ms:g} | {entries[name].cpu_ms:g} | {accuracy} |")
            if write:
                _write(name, "cpu_ms=", cpu_ms)
            if write and map50:
                _write(name, "accuracy=Accuracy(", map50)


@main.command()
def ranges() -> None:
    """Measures the ranges of each model that is made on the device, and writes edged/model/ranges."""
    pictures = sampled(_pictures(), (catalog.MADE_SIDE,) * 2)
    for name, entry in catalog.CATALOG.items():
        if entry.is_made:
            graph = float_graph(published := shared_file(entry.model))
            with Workers() as workers:
                bench = Bench(ModelConfig(path=published), workers, lambda _done, _total: None)
                measured = measure_ranges(bench, graph, pictures)
                in_float = find_sensitive(bench, graph, measured, pictures, THRESHOLD, AIMED_AGREEMENT)
            lines = (
                f"{json.dumps(value)}: [{low:.4g}, {high:.4g}]" for value, (low, high) in measured.items()
            )
            text = f'{{"in_float": {json.dumps(in_float)},\n"ranges": {{\n' + ",\n".join(lines) + "\n}}\n"
            (needs.ROOT / f"edged/model/ranges/{name}.json").write_text(text)
            click.echo(f"{name}: {len(measured)} ranges from {len(pictures)} pictures; in float: {in_float}")


@main.command()
@click.option("--board", type=click.Choice(list(BOARDS)), default="pi4", show_default=True)
def instructions(board: str) -> None:
    """Counts the ARM instructions of YOLOX as published and as made, under emulation. It takes minutes."""
    published = shared_file(catalog.CATALOG[INT8].model).resolve()
    models = {"int8, 416x256": yolox_int8(), "published": published, "int8": yolox_int8((416, 416))}
    for name, model in models.items():
        click.echo(f"{name}: {count_instructions(model, board) / 1e6:.0f} million")


def _cpu_ms(paths: dict[str, Path]) -> dict[str, float]:
    """The models take turns, so that a busy moment falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in paths}
    picture = Picture((np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8),))
    with Workers() as workers:
        models = {
            name: Model(name, ModelConfig(path=path, threads=1), workers) for name, path in paths.items()
        }
        for model in models.values():
            model.wait_ready()
        for _ in range(ROUNDS):
            for name, model in models.items():
                prepared = model.prepare(picture)
                times[name] += [model.submit(prepared).result().thread_ms for _ in range(RUNS)]
    return {name: float(f"{statistics.median(each):.2g}") for name, each in times.items()}


def _map50(model: Path) -> float:
    command = [sys.executable, "-m", "edged", "eval", model, needs.shared("data/coco"), "--json"]
    return round(json.loads(subprocess.check_output(command))["map50"], 2)


def _write(name: str, before: str, figure: float) -> None:
    source = Path(catalog.__file__)
    pattern = rf'(?s)("{re.escape(name)}": Entry\(.*?{re.escape(before)})[\d.]+'
    source.write_text(re.sub(pattern, rf"\g<1>{figure:g}", source.read_text(), count=1))


def _pictures():
    data = needs.shared("data")
    for path in sorted(path for pattern in PICTURES for path in data.glob(pattern)):
        yield read_picture(path, size_for_model()).picture
    for path in sorted(path for pattern in CLIPS for path in data.glob(pattern)):
        step = sum(1 for _ in read_video(path)) // FRAMES_A_CLIP
        yield from (frame.picture for frame in read_video(path) if frame.index % step == step // 2)


main(prog_name="scripts/catalog")
