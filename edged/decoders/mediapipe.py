"""MediaPipe's object detectors, whose anchors and box coding are in their metadata."""

import numpy as np

from edged.core.model import Tensors
from edged.core.prediction import Prediction
from edged.decoders.boxes import candidates, corners, logit, real, sigmoid, suppress
from edged.decoders.decoder import Context, Decoder, Evidence, ShapeMismatch
from edged.decoders.input_format import SIGNED
from edged.decoders.labels.order import Classes, has_background

_NEEDED = "anchors in its DETECTOR_METADATA, and two outputs: boxes [1, N, 4] and scores [1, N, classes]"
_SAME_OBJECT_IOU = 0.3  # MediaPipe's own.


class MediaPipe(Decoder):
    """Decodes the detectors of MediaPipe and its Model Maker."""

    name = "mediapipe"
    task = "detect"
    usual_scaling = SIGNED

    def __init__(self, evidence: Evidence) -> None:
        evidence.needed_picture()
        anchors, outputs = evidence.info.anchors, evidence.info.outputs
        if anchors is None or [each.shape[1:-1] for each in outputs] != [(len(anchors.boxes),)] * 2:
            raise ShapeMismatch(_NEEDED)
        self._anchors = anchors
        # With four classes the shapes are the same, and the metadata's names decide.
        self._boxes, self._scores = sorted(
            outputs, key=lambda each: (each.shape[2] != 4, each.metadata_name != "location")
        )
        count = self._scores.shape[2]
        if self._boxes.shape[2] != 4 or not count:
            raise ShapeMismatch(_NEEDED)
        self.classes = Classes((count,))
        self._first_class = int(count > 1 and has_background(evidence.labels, self.classes))
        self.reason = f"its metadata lists {len(anchors.boxes)} anchors for its boxes and scores"

    def decode(self, outputs: Tensors, context: Context) -> Prediction:
        """Gives the best box of each object."""
        anchors, stored = self._anchors, outputs[self._scores.name][0, :, self._first_class :]
        floor = logit(context.threshold) if anchors.logit_scores else context.threshold
        chosen = candidates(stored.max(axis=1), floor, self._scores)
        by_class = real(stored[chosen], self._scores)
        scores, classes = by_class.max(axis=1), by_class.argmax(axis=1) + self._first_class
        scores = sigmoid(scores) if anchors.logit_scores else scores

        coded = real(outputs[self._boxes.name][0, chosen], self._boxes)[:, [1, 0, 3, 2]] / anchors.scales
        centres, sizes = anchors.boxes[chosen, :2], anchors.boxes[chosen, 2:]
        growth = np.exp(coded[:, 2:]) if anchors.log_sizes else coded[:, 2:]
        boxes = corners(centres + coded[:, :2] * sizes, growth * sizes)
        kept = suppress(boxes, scores, classes, context.threshold, _SAME_OBJECT_IOU)
        return context.detections(boxes[kept], scores[kept], classes[kept])
