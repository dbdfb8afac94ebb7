"""One model file in its worker: loading it, the picture that it is tried on, and decoding its outputs."""

import logging

import cv2
import numpy as np

from edged.config.model import ModelConfig
from edged.core.errors import ModelError
from edged.core.frame import Pixels
from edged.core.model import ModelInfo, Tensors
from edged.core.picture_input import Placement
from edged.core.prediction import Prediction
from edged.decoders.custom import Custom
from edged.decoders.decoder import Context, OutOfRange
from edged.decoders.recognition import Recipe
from edged.imaging.fit import TensorFiller
from edged.model.batching import Batcher
from edged.runtime.self_check import Probe
from edged.runtime.workers import Workers
from edged.tflite.depthwise import faulty_weights

_EVERY_SCORE = -1000.0  # As a threshold. It lets negative scores through, so that they are seen.
_PATCHES = 7  # Along each side.

log = logging.getLogger(__name__)


class Engine:
    """One model file, with its runner and the means to fill its input and decode its outputs."""

    def __init__(self, info: ModelInfo, recipe: Recipe, config: ModelConfig, workers: Workers) -> None:
        if recipe.reader.flaw:
            raise ModelError(f"{info.path.name} cannot be used: {recipe.reader.flaw}")
        if faulty := faulty_weights(info):
            log.warning(
                "%s has %d depthwise layers whose weights lack a scale for each channel, which makes the "
                "runtime's answers random. edged has mended them in memory; the file is unchanged.",
                info.path.name,
                len(faulty),
            )
        self.info, self.recipe = info, recipe
        self.filler, probe = None, None
        if picture := recipe.picture:
            self.filler = TensorFiller(picture)
            values = self.filler.fill(_patches(picture.size))
            if "N" in picture.layout:
                values = np.repeat(values, max(1, picture.tensor.shape[0]), axis=0)
            probe = Probe([values], self._check_probe_outputs)
        self.runner = workers.open(info, config, probe)
        self.batcher = Batcher(info, self.runner, has_batch_axis=not picture or "N" in picture.layout)

    def decode(self, outputs: Tensors, context: Context) -> Prediction:
        """Decodes the model's outputs. Raises ModelError if they are not what its decoder expects."""
        name, decoder = self.info.path.name, self.recipe.reader
        try:
            with np.errstate(all="ignore"):  # A broken model's NaNs are dropped, not logged for every frame.
                return decoder.decode(outputs, context)
        except OutOfRange as seen:
            raise ModelError(
                f"{name}, read by decoder {decoder.name}, gave {seen}",
                fix="export the model again, or set `decoder` to its family, raw or a class of your own",
            ) from None
        except (ValueError, IndexError, TypeError):  # The shapes in a file are only a claim.
            gives = ", ".join(str(list(values.shape)) for values in outputs.values())
            raise ModelError(
                f"{name} gave {gives}, which decoder {decoder.name} cannot read",
                fix="set `decoder` to raw or to a class of your own",
            ) from None

    def _check_probe_outputs(self, outputs: Tensors) -> None:
        # A user's own decoder may keep state, so it is shown only real pictures.
        if self.recipe.task == "raw" or isinstance(self.recipe.reader, Custom):
            return
        if all(
            each.size and each.dtype.kind == "f" and not np.isfinite(each).any() for each in outputs.values()
        ):
            raise ModelError(
                f"{self.info.path.name} gave nothing but NaN or infinity for a picture",
                fix="check `normalize`, or export the model again",
            )
        self.decode(outputs, Context(Placement(), (), _EVERY_SCORE, strict=True))


def _patches(size: tuple[int, int]) -> Pixels:
    """Soft patches of colour. A plain picture would hide a fault that multiplies by the wrong number."""
    colours = np.arange(_PATCHES * _PATCHES * 3) ** 2 * 37 % 256
    return np.asarray(cv2.resize(colours.astype(np.uint8).reshape(_PATCHES, _PATCHES, 3), size), np.uint8)
