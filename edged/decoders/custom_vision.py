"""Azure Custom Vision's detectors: selected boxes, scores and classes in three named outputs."""

from edged.core.model import Tensors
from edged.core.prediction import Prediction
from edged.core.quantization import dequantize
from edged.decoders.decoder import Context, Decoder, Evidence, ShapeMismatch
from edged.decoders.input_format import PIXELS
from edged.decoders.labels.order import Classes

_NAMES = ("detected_boxes", "detected_scores", "detected_classes")


class CustomVision(Decoder):
    """Decodes boxes of x0, y0, x1, y1 in fractions, whose classes count from 0."""

    name = "custom_vision"
    task = "detect"
    reason = "its outputs have the names that Azure Custom Vision gives them"
    usual_scaling = PIXELS
    one_scaling = True
    classes = Classes(background=False)

    def __init__(self, evidence: Evidence) -> None:
        evidence.needed_picture()
        by_name = {tensor.name.removesuffix(":0"): tensor for tensor in evidence.info.outputs}
        if not by_name.keys() >= set(_NAMES):
            raise ShapeMismatch(f"the outputs {', '.join(_NAMES)}")
        self._outputs = [by_name[name] for name in _NAMES]

    def decode(self, outputs: Tensors, context: Context) -> Prediction:
        """Gives the boxes that reach the threshold."""
        boxes, scores, classes = (dequantize(outputs[each.name], each) for each in self._outputs)
        return context.detections(boxes.reshape(-1, 4), scores.reshape(-1), classes.reshape(-1))
