"""Tries each pass on a model, and keeps those that make it faster and leave its answers as they were."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace

from edged.config.model import ModelConfig
from edged.core.errors import InputError, ModelError
from edged.core.frame import Picture
from edged.core.geometry import Size
from edged.core.prediction import Prediction
from edged.decoders.labels.sources import packed_labels, ultralytics_export
from edged.decoders.recognition import recognise
from edged.offline.optimizing.agreement import agreement, has_findings
from edged.offline.optimizing.bench import Bench, on_one_core, timed
from edged.offline.optimizing.calibration import find_sensitive, measure_ranges
from edged.offline.optimizing.pictures import cropped, patterns
from edged.optimize.advice import obstacle
from edged.optimize.graph import Declined, Graph, read_graph
from edged.optimize.passes import PASSES, PASSES_AFTER_QUANTIZING, Pass
from edged.optimize.passes.folding import fold_constants, fuse_activations
from edged.optimize.passes.quantize import float_layers, quantize
from edged.optimize.passes.resize import resize
from edged.tflite.depthwise import mended
from edged.tflite.model_file import read_model, read_model_bytes

LEAST_GAIN = 0.02  # Of the time. Less is within the noise of measuring.
LEAST_GAIN_MS = 0.02
LEAST_AGREEMENT = 0.85
MOST_EXACT_LOSS = 0.01  # Of agreement, by a pass that should change nothing.
LEAST_RESIZED_AGREEMENT = 0.5  # A smaller input is meant to see less.
FEWEST_WITH_FINDINGS = 4  # Pictures, of those that give the proof.
THRESHOLD = 0.25
PATTERN_THRESHOLD = 0.001  # Patterns show no objects, so a detector's faintest guesses are compared.

MAX_OPTIMIZED_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Step:
    """What came of one pass. A figure is None where it was not measured."""

    name: str
    before_ms: float | None = None
    after_ms: float | None = None
    agreement: float | None = None
    kept: bool = False
    note: str | None = None

    @property
    def is_faster(self) -> bool:
        """Whether it saves more time than chance could."""
        before, after = self.before_ms or 0, self.after_ms or 0
        return before - after >= max(LEAST_GAIN * before, LEAST_GAIN_MS)


class Optimizer:
    """Holds the best form of a model so far. Half of the pictures give ranges, and the others the proof."""

    def __init__(self, bench: Bench, graph: Graph, pictures: Sequence[Picture], size: Size | None) -> None:
        self.best: Graph | None = None  # None while it is the file itself.
        self._agreement = 1.0
        self._bench, self._graph, self._size = bench, graph, size
        self._threshold = THRESHOLD if pictures else PATTERN_THRESHOLD
        pictures = [cropped(picture, size) for picture in pictures] if size else pictures
        self.for_ranges = pictures[::2]
        self.for_proof = pictures[1::2] if pictures else list(patterns(size or bench.picture.size))
        self._original = self._reference = self._answers(None)

    def steps(self) -> Iterator[Step]:
        """Tries the passes that apply. Those after a change of size are compared with the resized model."""
        if self._size:
            yield self._resize(self._size)
        yield from filter(None, map(self._try, PASSES))
        fold_constants(folded := deepcopy(self.best or self._graph))
        if float_layers(folded):
            yield self._quantize(folded)
        yield from filter(None, map(self._try, PASSES_AFTER_QUANTIZING))

    def overall(self) -> Step:
        """Compares the best form with the file."""
        step = self._against_file("all", self.best)
        if not (step.is_faster or self._size):
            raise Declined("the changes together make it no faster on this machine")
        return replace(step, kept=True)

    def _resize(self, size: Size) -> Step:
        if not self._bench.recipe.decoder.startswith("yolo"):
            raise Declined("only YOLO and YOLOX models can take another size", fix="leave out --size")
        try:
            with _unforeseen_as_declined():
                resize(graph := deepcopy(self._graph), size)
            step = self._against_file(f"resize to {size[0]}x{size[1]}", graph)
        except ModelError as error:
            fix = "export it at that size, or leave out --size"
            raise Declined(f"the model cannot take this size: {error.problem}", fix=fix) from None
        if step.agreement is not None and step.agreement < LEAST_RESIZED_AGREEMENT:
            raise Declined(
                f"at this size its answers agree only {step.agreement:.0%}", fix="choose one nearer its own"
            )
        self.best, self._reference = graph, self._answers(graph)
        return replace(step, kept=True)

    def _try(self, change: Pass) -> Step | None:
        graph = deepcopy(self.best or self._graph)
        try:
            with _unforeseen_as_declined():
                for needed in change.needs:
                    needed(graph)
                before = _outline(graph)
                change.apply(graph)
            if _outline(graph) == before:
                return None
            return self._judge(change.name, graph, change.is_exact)
        except ModelError as error:
            return Step(change.name, note=error.problem)

    def _quantize(self, graph: Graph) -> Step:
        if not self.for_ranges:
            return Step("quantize", note="it needs --pictures")
        count = len(float_layers(graph))
        try:
            with _unforeseen_as_declined():
                fuse_activations(graph)
                ranges = measure_ranges(self._bench, graph, self.for_ranges)
                in_float = find_sensitive(self._bench, graph, ranges, self.for_ranges, self._threshold)
            quantize(graph, ranges, in_float)
            step = self._judge("quantize", graph, is_exact=False)
        except ModelError as error:
            return Step("quantize", note=error.problem)
        return replace(step, note=step.note or f"{len(in_float)} of {count} layers stay float as sensitive")

    def _judge(self, name: str, graph: Graph, is_exact: bool) -> Step:
        step = self._measured(name, self.best, graph, self._reference)
        least = max(LEAST_AGREEMENT, self._agreement - MOST_EXACT_LOSS if is_exact else 0)
        if step.agreement is None or step.agreement < least:
            return replace(step, note=f"the answers agree less than {least:.0%}")
        if not step.is_faster:
            return replace(step, note="no faster on this machine")
        self.best, self._agreement = graph, step.agreement
        return replace(step, kept=True)

    def _against_file(self, name: str, graph: Graph | None) -> Step:
        step = self._measured(name, None, graph, self._original)
        if self._size and not self.for_ranges:  # Faint guesses on patterns do not survive a change of scale.
            return replace(step, agreement=None, note="give --pictures to see what this size loses")
        return step

    def _measured(self, name: str, old: Graph | None, new: Graph | None, right: list[Prediction]) -> Step:
        with on_one_core(), self._bench.opened(new) as after:
            share = agreement(right, self._bench.answers(after, self.for_proof, self._threshold))
            with self._bench.opened(old) as before:
                return Step(name, *timed(before, after, self.for_proof[0]), share)

    def _answers(self, graph: Graph | None) -> list[Prediction]:
        """Gives answers to compare others with. Raises InputError if they are too empty to prove anything."""
        with self._bench.opened(graph) as model:
            answers = self._bench.answers(model, self.for_proof, self._threshold)
        if (count := sum(map(has_findings, answers))) >= FEWEST_WITH_FINDINGS:
            return answers
        distinct = len(self.for_ranges) + len(self.for_proof)
        raise InputError(
            f"{distinct} of the pictures differ from each other. Half are for the proof, and the "
            f"model finds something in {count} of those, where {FEWEST_WITH_FINDINGS} are needed"
            if self.for_ranges
            else "the model finds too little in made-up patterns for its answers to be compared",
            fix="give --pictures a few dozen pictures that show what it looks for",
        )


def _outline(graph: Graph) -> list[object]:
    return [(op.name, op.version, op.output.shape) for op in graph.ops]


@contextmanager
def _unforeseen_as_declined() -> Iterator[None]:
    """A file may leave out shapes and options that the runtime works out, and that the passes read."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise Declined(f"edged does not understand a part of the graph ({error!r})") from None


def original_graph(config: ModelConfig) -> Graph:
    """Reads a model, and packs in the labels that lie outside it. Raises Declined if it cannot be changed."""
    info = read_model(config.path)
    recipe = recognise(info, config)
    if reason := obstacle(info):
        raise Declined(reason)
    if recipe.picture is None:
        raise Declined("its input is not one picture, and the answers are compared on pictures")
    if len(data := read_model_bytes(config.path)) > MAX_OPTIMIZED_BYTES:
        raise Declined(f"it is larger than the limit of {MAX_OPTIMIZED_BYTES >> 20} MiB")
    files = dict(info.files)
    if recipe.labels and not recipe.reader.own_labels and not packed_labels(info, ultralytics_export(info)):
        files["labels.txt"] = "\n".join(recipe.labels).encode()
    try:
        return read_graph(bytes(mended(data, info)), files)
    except (ValueError, LookupError, TypeError, StopIteration):
        raise Declined("its tensors or its signature are not stored in the usual way") from None
