"""Classifiers: a softmax, sigmoids, or logits."""

import re
from math import prod

import numpy as np

from edged.core.model import ModelInfo, Tensor, Tensors
from edged.core.prediction import ClassScore, Prediction
from edged.core.quantization import dequantize
from edged.decoders.decoder import Context, Decoder, Evidence, ShapeMismatch
from edged.decoders.graph import UNIT_RANGE, activation, input_shapes
from edged.decoders.input_format import IMAGENET, UNIT, usual_for_backbone
from edged.decoders.labels.order import Classes, align

TOP_CLASSES = 5

_NEEDED = "one output of [1, classes]"
_PROBABILITIES = ("SOFTMAX", "LOGISTIC", UNIT_RANGE)
_LOGITS = ("FULLY_CONNECTED", "CONV_2D", "LOG_SOFTMAX")
_POOLS = ("AVERAGE_POOL_2D", "MAX_POOL_2D", "MEAN", "L2_NORMALIZATION")


class Classifier(Decoder):
    """Decodes one output of class scores."""

    name = "classify"
    task = "classify"

    def __init__(self, evidence: Evidence) -> None:
        self._output = evidence.only_output(_NEEDED)
        shape = self._output.shape
        self._count = prod(shape[1:]) if len(shape) > 1 else prod(shape)
        if self._count not in shape or not self._count:
            raise ShapeMismatch(_NEEDED)
        self._last = activation(evidence.info, self._output)
        self.classes = Classes((max(self._count, 2),))
        self.reason = f"its output is {self._count} scores from {self._last}"
        if self._count == 1 and evidence.labels and (named := align(evidence.labels, Classes((1,)))).fits:
            self.own_labels = (f"not {named.names[0]}", named.names[0])
        if picture := evidence.picture:  # Channels first is PyTorch's habit, and so is ImageNet's scaling.
            by_layout = IMAGENET if "CHW" in picture.layout else usual_for_backbone(evidence.info)
            self.usual_scaling = UNIT if picture.channels == "gray" else by_layout
        if _is_ultralytics(evidence):
            self.fit, self.usual_scaling = "crop", UNIT
        elif _is_teachable_machine(evidence.info):
            self.fit, self.one_scaling = "crop", True
        self._weigh(evidence)

    def _weigh(self, evidence: Evidence) -> None:
        """Decides whether the output holds scores. Embeddings and regressors have the same shape."""
        # One name beside one linear output is as likely that of a measurement.
        named = evidence.labels_fit(self.classes)
        if self._last == "ARG_MAX":
            raise ShapeMismatch("scores, not the number of the best class")
        if self._last in ("SOFTMAX", "LOG_SOFTMAX") or (named and self._last != "L2_NORMALIZATION"):
            return
        if any(prod(tensor.shape[1:]) == self._count > 1 for tensor in evidence.info.inputs):
            self.doubt = "it gives as many numbers as it takes, as an autoencoder does"
        elif self._last == "LOGISTIC" and self._count > 1:
            self.guess = "the sigmoids are taken for the scores of independent classes"
        elif self._last not in _PROBABILITIES:
            self.guess = f"the {self._count} outputs are taken for logits"
            if not self._is_known_data_set(evidence) and not self._is_named_logits():
                self.doubt = "with no softmax and no labels to match, it may be an embedding or a measurement"

    def _is_named_logits(self) -> bool:
        # An embedding is often cut from inside a scope of that name, as in Logits/AvgPool.
        return "logit" in self._output.name.lower() and self._last not in _POOLS

    def _is_known_data_set(self, evidence: Evidence) -> bool:
        """Whether the sizes are those of ImageNet, MNIST or CIFAR."""
        if evidence.picture is None or self._last == "L2_NORMALIZATION":
            return False
        small = evidence.picture.size in ((28, 28), (32, 32))
        return self._count in (1000, 1001) or (small and self._count in (10, 100))

    def decode(self, outputs: Tensors, context: Context) -> Prediction:
        """Gives the best classes, with scores between 0 and 1."""
        stored = outputs[self._output.name].reshape(-1)[: self._count]
        scores = dequantize(stored, self._output).astype(np.float64)
        if not np.isfinite(scores).all():
            scores = np.nan_to_num(scores, nan=0.0, posinf=1e30, neginf=-1e30)
        if self._are_logits(scores):
            logits = np.append(0, scores) if self._count == 1 else scores
            scores = np.exp(logits - logits.max())
            scores /= scores.sum()
        elif self._count == 1:
            scores = np.append(1 - scores, scores)
        return top_classes(scores, context)

    def _are_logits(self, scores: Tensor) -> bool:
        if self._last in _PROBABILITIES + _LOGITS:
            return self._last in _LOGITS
        in_range = scores.min() >= 0 and scores.max() <= 1
        return not (in_range and (self._count == 1 or abs(scores.sum() - 1) < 0.05))


def _is_ultralytics(evidence: Evidence) -> bool:
    """Whether it is a YOLO classifier: by its metadata, or by SiLU, joined branches and a final softmax."""
    names = [operator.name for operator in evidence.info.operators]
    silu = min(names.count("LOGISTIC"), names.count("MUL")) > 0.7 * names.count("CONV_2D") > 7
    backbone = silu and names.count("CONCATENATION") >= 4 and "SOFTMAX" in names[-3:]
    return backbone or evidence.export.get("task") == "classify"


def _is_teachable_machine(info: ModelInfo) -> bool:
    """Whether it is from Teachable Machine, whose head has 100 units on MobileNet's 1280 features.

    Compiling for the Edge TPU hides the layers, and leaves only the input's name to go by.
    """
    if info.for_edgetpu:
        return any(
            re.fullmatch(r"(serving_default_)?sequential_\d+_input.*", each.name) for each in info.inputs
        )
    layers = (input_shapes(info, each) for each in info.operators if each.name == "FULLY_CONNECTED")
    return any((100, 1280) in shapes for shapes in layers)


def top_classes(scores: Tensor, context: Context) -> Prediction:
    """Makes a classifier's prediction from the score of every class."""
    left, best = scores.astype(np.float64), []
    for _ in range(min(TOP_CLASSES, len(left))):  # Several times quicker than sorting a thousand.
        best.append(int(left.argmax()))
        left[best[-1]] = -np.inf
    found = (ClassScore(context.label(each), each, float(scores[each])) for each in best)
    return Prediction("classify", classes=tuple(found), scores=scores, labels=context.labels)
