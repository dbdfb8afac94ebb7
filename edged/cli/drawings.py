"""The folder of `infer --save`. No file in it is ever replaced, so no input can be lost."""

import os
from itertools import count
from pathlib import Path

from edged.core.errors import EdgedError
from edged.core.files import make_private_folder, private_opener
from edged.core.frame import Picture
from edged.core.prediction import Prediction
from edged.imaging.draw import draw, encode_jpeg
from edged.offline.inputs import InputFile
from edged.offline.readers.arrays import Sample

QUALITY = 92
MAX_STEM_BYTES = 200


def background(sample: Sample) -> Picture | None:
    """The picture to draw on, shrunk to the size that is saved, since a whole batch waits in memory."""
    return Picture((draw(sample),)) if isinstance(sample, Picture) else None


def save_drawing(folder: Path, source: InputFile, picture: Picture | None, result: Prediction) -> Path | None:
    """Saves a drawn result as a new JPEG and returns its file, or None if there is no picture."""
    if result.image is not None:
        rgb = result.image
    elif picture:
        rgb = draw(picture, result)
    else:
        return None
    stem = os.fsdecode(os.fsencode(source.name.stem)[:MAX_STEM_BYTES])
    if source.number is not None:
        stem += f"-{source.number:06d}"
    try:
        return _write_new(folder / source.name.parent, stem, encode_jpeg(rgb, QUALITY))
    except OSError as error:
        fix = "choose another --save folder"
        raise EdgedError(f"cannot write in {folder}: {error.strerror}", fix=fix) from None


def _write_new(folder: Path, stem: str, jpeg: bytes) -> Path:
    make_private_folder(folder)
    path, numbers = folder / f"{stem}.jpg", count(2)
    while os.path.lexists(path):
        path = folder / f"{stem}-{next(numbers)}.jpg"
    with open(path, "xb", opener=private_opener) as file:
        file.write(jpeg)
    return path
