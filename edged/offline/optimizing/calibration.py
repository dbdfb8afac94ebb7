"""Measures what quantizing needs to know: the range of each value, and which layers do too much harm."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edged.core.frame import Picture
from edged.offline.optimizing.agreement import agreement
from edged.offline.optimizing.bench import Bench
from edged.optimize.graph import Graph, Op, Value, constant
from edged.optimize.passes.quantize import Ranges, float_layers, hidden_values, quantize

AIMED_AGREEMENT = 0.93  # Well above what is accepted, since the pictures may show only one scene.
MAX_FLOAT_LAYERS = 8
MAX_SPLITS = 32  # Each costs two trials.

_SEARCH_PICTURES = 16
_HEADROOM = 1.25


def measure_ranges(bench: Bench, graph: Graph, pictures: Sequence[Picture]) -> Ranges:
    """Gives the range to quantize each float value to."""
    probe, values = _with_extremes(graph)
    with bench.opened(graph) as model:
        outputs = bench.outputs(
            probe, (each for picture in pictures for each in model.prepare(picture).inputs.values())
        )
    extremes = np.array([each["extremes"] for each in outputs]).reshape(len(pictures), -1, 2)
    hidden, ranges = hidden_values(graph), {}
    for value, (lows, highs) in zip(values, extremes.transpose(1, 2, 0), strict=True):
        if value in hidden:  # Covering the rare extremes too would coarsen every step.
            ranges[value.name] = float(np.median(lows)), float(np.quantile(highs, 0.75))
        else:  # To cut off a last layer would cap the sizes and scores of what these pictures do not show.
            ranges[value.name] = float(lows.min() * _HEADROOM), float(highs.max() * _HEADROOM)
    # The input spans black to white, from which edged tells how to scale the pixels.
    ends = bench.picture.normalization.ends
    return ranges | {graph.inputs[0].name: (float(ends.min()), float(ends.max()))}


def find_sensitive(
    bench: Bench,
    graph: Graph,
    ranges: Ranges,
    pictures: Sequence[Picture],
    threshold: float,
    aim: float = AIMED_AGREEMENT,
) -> list[str]:
    """Names the layers to leave in float: the most harmful, until the rest keeps the answers."""
    few = pictures[:: -(-len(pictures) // _SEARCH_PICTURES)]
    with bench.opened(graph) as model:
        right = bench.answers(model, few, threshold)

    def agreement_without(in_float: Sequence[str]) -> float:
        quantize(trial := deepcopy(graph), ranges, in_float)
        with bench.opened(trial) as model:
            return agreement(right, bench.answers(model, few, threshold))

    layers = [layer.output.name for layer in float_layers(graph)]
    worst = _worst_first(layers, lambda run: agreement_without([each for each in layers if each not in run]))
    in_float: list[str] = []
    while len(in_float) < MAX_FLOAT_LAYERS and agreement_without(in_float) < aim:
        if (layer := next(worst, None)) is None:
            break
        in_float.append(layer)
    return in_float


def _worst_first(layers: list[str], agreement_of: Callable[[list[str]], float]) -> Iterator[str]:
    """Yields layers by the harm of quantizing each alone. Only the most harmful run of layers is halved."""
    runs, splits = [(0.0, layers)], 0
    while runs:
        _, run = heapq.heappop(runs)
        if len(run) == 1:
            yield run[0]
        elif (splits := splits + 1) <= MAX_SPLITS:
            for half in (run[: len(run) // 2], run[len(run) // 2 :]):
                heapq.heappush(runs, (agreement_of(half), half))


def _with_extremes(graph: Graph) -> tuple[Graph, list[Value]]:
    """Gives a graph whose one output is the least and the most of each value, so that none need be kept."""
    ops, values, extremes = [], [], []
    for op in graph.ops:
        ops.append(op)
        for value in op.outputs:
            if value.dtype == "float32" and value.shape:
                values.append(value)
                for name in ("REDUCE_MIN", "REDUCE_MAX"):
                    extremes.append(Value(name, ()))
                    axes = constant(range(len(value.shape)))
                    ops.append(Op(name, [value, axes], extremes[-1:], schema.ReducerOptionsT()))
    ops.append(
        Op("PACK", extremes, [Value("extremes", (len(extremes),))], schema.PackOptionsT(len(extremes)))
    )
    return replace(
        graph, ops=ops, outputs=ops[-1].outputs, metadata={}, signature=None, any_batch=False
    ), values
