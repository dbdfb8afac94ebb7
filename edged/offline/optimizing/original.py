"""The graph of a user's model, ready to be changed."""

from edged.config.model import ModelConfig
from edged.decoders.labels.sources import packed_labels, ultralytics_export
from edged.decoders.recognition import recognise
from edged.optimize.advice import obstacle
from edged.optimize.graph import Declined, Graph, read_graph
from edged.tflite.depthwise import mended
from edged.tflite.model_file import read_model, read_model_bytes

MAX_OPTIMIZED_BYTES = 64 * 2**20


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
