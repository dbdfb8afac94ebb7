"""Where a model's labels come from: the config, else the model file, else a file beside it."""

from pathlib import Path

from edged.config.model import ModelConfig
from edged.core.errors import InputError, blaming
from edged.core.model import ModelInfo
from edged.core.text import decode_in_child, read_bytes
from edged.decoders.labels.files import (
    MAX_LABEL_FILE_BYTES,
    LabelList,
    labels_from,
    parse_document,
    parse_labels,
)

_USUAL_NAMES = (
    *("labels.txt", "labelmap.txt", "label_map.txt", "labelmap.pbtxt", "label_map.pbtxt"),
    *("classes.txt", "dict.txt"),
)


def places_beside(model: Path) -> list[Path]:
    """Where training tools put a model's labels. The first file that is there counts."""
    own = (f"{model.stem}_labels.txt", f"{model.stem}.txt")
    return [model.with_name(name) for name in (*_USUAL_NAMES, *own)]


def labels_beside(model: Path) -> Path | None:
    """The label file beside a model, if there is one."""
    return next(filter(Path.is_file, places_beside(model)), None)


def configured_labels(config: ModelConfig) -> LabelList | None:
    """Reads the list or file that the `labels` key gives."""
    if isinstance(config.labels, Path):
        with blaming("labels", file=config.labels):
            return read_label_file(config.labels)
    return labels_from(config.labels, "the `labels` list") if config.labels else None


def packed_labels(info: ModelInfo, export: dict[str, object]) -> LabelList | None:
    """Reads the labels that are packed inside the model file."""
    if "names" in export:
        return labels_from(export, f"the names inside {info.path.name}")
    tied = [name for tensor in info.outputs for name in tensor.files if name in info.files]
    loose = [name for name in info.files if "label" in name.lower()]
    # Metadata also ties score calibrations to an output, and translations after the first language.
    for name in [name for name in tied if "calibration" not in name.lower()] + loose:
        origin = f"{name} inside {info.path.name}"
        if 0 < len(info.files[name].strip()) <= MAX_LABEL_FILE_BYTES:
            return parse_labels(decode_in_child(info.files[name], origin), origin)
    return None


def ultralytics_export(info: ModelInfo) -> dict[str, object]:
    """The notes that Ultralytics packs into a model, under a name that differs between versions."""
    for name, data in info.files.items():
        if "meta" in name.lower():
            try:
                notes = parse_document(decode_in_child(data, name), name)
            except InputError:
                continue
            if isinstance(notes, dict) and "names" in notes:
                return notes
    return {}


def exported_size(export: dict[str, object]) -> tuple[int, int] | None:
    """Gives the width and height that Ultralytics' notes say a model was exported for."""
    match export.get("imgsz"):
        case [int(height), int(width)] if min(height, width) >= 32:
            return width, height
    return None


def read_label_file(path: Path) -> LabelList:
    """Reads a file of labels, in any encoding."""
    return parse_labels(decode_in_child(read_bytes(path, MAX_LABEL_FILE_BYTES), str(path)), str(path))
