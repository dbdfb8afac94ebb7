"""Pictures, folders, videos and arrays that a user names, as one stream of samples for a model."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from edged.core.errors import EdgedError, InputError, SourceError
from edged.core.frame import Picture
from edged.core.payloads import Json, rounded
from edged.imaging import pictures
from edged.model.model import Model
from edged.offline.readers import arrays
from edged.offline.readers.folders import is_folder, walk
from edged.offline.samples import checked, sample_inputs

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".flv", ".wmv"}
    | {".3gp", ".ogv", ".mjpg", ".mjpeg", ".h264", ".264", ".h265", ".265", ".hevc", ".y4m"}
)

OnError = Callable[[EdgedError], None]


@dataclass(frozen=True)
class InputFile:
    """Where a sample came from."""

    path: Path
    name: Path  # Below the folder that was named.
    size: tuple[int, int] | None = None
    place: Json = field(default_factory=dict)  # `frame` and `position_s`, or `sample`.

    @property
    def number(self) -> int | None:
        """The sample's number within a video or an array file."""
        number: int | None = self.place.get("frame", self.place.get("sample"))
        return number

    def __str__(self) -> str:
        return f"{self.path}, {next(iter(self.place))} {self.number}" if self.place else str(self.path)


Inputs = Iterator[tuple[InputFile, arrays.Sample]]


def read_inputs(paths: Sequence[Path], model: Model, on_error: OnError, skip: Path | None = None) -> Inputs:
    """Reads the samples one at a time, each with where it came from. `skip` is a folder to stay out of."""
    for file in _files(paths, model, on_error, skip):
        try:
            yield from _read(file, model)
        except (InputError, SourceError) as error:
            on_error(error)


def count_samples(paths: Sequence[Path], model: Model, skip: Path | None = None) -> int | None:
    """The number of samples, or None unless every file is a picture."""
    count = 0
    for file in _files(paths, model, lambda _: None, skip):
        if file.path.suffix.lower() not in pictures.SUFFIXES:
            return None
        count += 1
    return count


def _files(paths: Sequence[Path], model: Model, on_error: OnError, skip: Path | None) -> Iterator[InputFile]:
    """Folders give their pictures, or their arrays if the model takes no picture."""
    kind, suffixes = ("pictures", pictures.SUFFIXES) if model.input_size else ("arrays", arrays.SUFFIXES)
    skipped = frozenset([os.path.realpath(skip)] if skip else [])
    for path in paths:
        if not is_folder(path):
            yield InputFile(path, Path(path.name))
            continue
        found = None
        for found in walk(path, suffixes, on_error, skipped):
            yield InputFile(found, found.relative_to(path))
        if found is None:
            on_error(InputError(f"{path} holds no {kind}; name files of any other kind one by one"))


def _read(file: InputFile, model: Model) -> Inputs:
    suffix = file.path.suffix.lower()
    if suffix in arrays.SUFFIXES:
        return _read_arrays(file, model)
    if model.input_size is None:
        raise InputError(f"{file.path}: {model.name} takes numbers, not pictures; give a .npy, .json or .csv")
    return _read_frames(file) if suffix in VIDEO_SUFFIXES else _read_picture(file, model.input_size)


def _read_arrays(file: InputFile, model: Model) -> Inputs:
    samples = arrays.read_samples(file.path, sample_inputs(model), takes_picture=bool(model.input_size))
    for number, sample in enumerate(checked(samples, model, str(file.path))):
        size = sample.size if isinstance(sample, Picture) else None
        yield replace(file, size=size, place={"sample": number}), sample


def _read_frames(file: InputFile) -> Inputs:
    from edged.sources.reader import read_video

    for frame in read_video(file.path):
        place = {"frame": frame.index, "position_s": rounded(frame.position_s, 3)}
        yield replace(file, size=frame.picture.size, place=place), frame.picture


def _read_picture(file: InputFile, input_size: tuple[int, int]) -> Inputs:
    decoded = pictures.read_picture(file.path, pictures.size_for_model(input_size))
    yield replace(file, size=decoded.size), decoded.picture
