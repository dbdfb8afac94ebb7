"""Makes a catalog model from its published file, with ranges that were measured once and are stored."""

import json
from importlib.resources import files
from pathlib import Path

from edged.core.errors import ModelError
from edged.core.files import write_atomically
from edged.core.geometry import Size
from edged.optimize.graph import Graph, read_graph, write_graph
from edged.optimize.passes import PASSES, PASSES_AFTER_QUANTIZING
from edged.optimize.passes.quantize import quantize
from edged.optimize.passes.resize import resize
from edged.tflite.model_file import read_model


def make(name: str, published: Path, labels: Path, target: Path, size: Size | None) -> None:
    """Writes the model, with its labels inside. It replaces only itself, to take another size."""
    try:
        if target.exists():
            present = _size_of(target)
            if not present or target.read_bytes() != _made(name, published, labels, present):
                raise ModelError(
                    f"{target} is not the catalog's file; move it away, or choose another folder"
                )
            if size in (None, present):
                return
        write_atomically(target, _made(name, published, labels, size), 0o644)
    except OSError as error:
        raise ModelError(f"cannot write {target}: {error.strerror}; choose another folder") from None


def float_graph(published: Path, size: Size | None = None) -> Graph:
    """Gives the graph as it is before quantizing."""
    graph = read_graph(published.read_bytes(), {})
    if size:
        resize(graph, size)
    for change in PASSES:
        change.apply(graph)
    return graph


def _made(name: str, published: Path, labels: Path, size: Size | None) -> bytes:
    measured = json.loads(files("edged.model").joinpath(f"ranges/{name}.json").read_bytes())
    graph = float_graph(published, size)
    quantize(graph, measured["ranges"], measured["in_float"])
    for change in PASSES_AFTER_QUANTIZING:
        change.apply(graph)
    graph.files[labels.name] = labels.read_bytes()
    return write_graph(graph)


def _size_of(model: Path) -> Size | None:
    try:
        _, height, width, _ = read_model(model).inputs[0].shape
    except (ModelError, ValueError, IndexError):
        return None
    return None if width % 32 or height % 32 else (width, height)
