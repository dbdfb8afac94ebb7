"""The `models` section."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from edged.config.values import (
    FilePath,
    Lower,
    Number,
    Section,
    Text,
    as_list,
    composed,
    file_name,
    or_word,
    resolve_path,
)
from edged.core.errors import suggestion

DECODERS = (
    "auto",
    *("ssd", "yolo", "yolox", "swift_yolo", "rtdetr", "mediapipe", "blazeface", "fomo", "centres"),
    "custom_vision",
    *("yolo_pose", "yolo_segment", "yolo_obb", "classify", "segment", "pose", "image", "raw"),
)

PerChannel = Annotated[tuple[Number, ...], BeforeValidator(as_list)]


class Normalization(Section):
    """How pixels of 0..255 are scaled for the model: (pixel - mean) / std."""

    mean: PerChannel = (0.0,)
    std: PerChannel = (1.0,)

    @field_validator("mean", "std")
    @classmethod
    def _one_or_three(cls, values: tuple[float, ...], info: ValidationInfo) -> tuple[float, ...]:
        if len(values) not in (1, 3):
            raise ValueError("give one number, or three: one for each channel")
        if info.field_name == "std" and not all(values):
            raise ValueError("pixels are divided by std, so it cannot be 0")
        return values


class DelegateLibrary(Section):
    """An external delegate, and the options to load it with."""

    library: Text
    options: dict[Text, str] = {}

    @field_validator("library")
    @classmethod
    def _locate(cls, library: str, info: ValidationInfo) -> str:
        # A bare name that is not beside the config is left to the system's library search.
        path = resolve_path(Path(library), info)
        return str(path) if "/" in library or os.path.isfile(path) else library  # noqa: PTH113 (never raises)


class ModelConfig(Section):
    """One model: its file, where it runs, and how its input and output are read."""

    path: FilePath
    labels: Path | tuple[str, ...] | None = None
    decoder: Text = "auto"  # One of DECODERS, or /whole/path/file.py:Class.
    delegate: str | DelegateLibrary = "auto"
    fallback: FilePath | None = None
    python: Text | None = None
    threads: Annotated[Annotated[int, Field(ge=1, le=64)] | None, or_word("auto")] = None
    fit: Annotated[Literal["auto", "stretch", "letterbox", "crop"], Lower] = "auto"
    normalize: Annotated[Normalization | None, or_word("auto")] = None
    channels: Annotated[Literal["auto", "rgb", "bgr"], Lower] = "auto"

    @field_validator("labels", mode="plain")
    @classmethod
    def _file_or_list(cls, labels: Any, info: ValidationInfo) -> Path | tuple[str, ...]:
        if isinstance(labels, str | Path):
            return resolve_path(Path(file_name(labels)), info)
        if isinstance(labels, list | tuple) and labels and all(isinstance(name, str) for name in labels):
            return tuple(map(composed, labels))
        raise ValueError("give a file, or a list of names as in [cat, dog]")

    @field_validator("decoder")
    @classmethod
    def _known_decoder(cls, decoder: str, info: ValidationInfo) -> str:
        if custom := re.fullmatch(r"(.+\.py):(\w+)", decoder):
            return f"{resolve_path(Path(custom[1]), info)}:{custom[2]}"
        if decoder.lower() not in DECODERS:
            hint = suggestion(decoder, DECODERS) or f"; use {', '.join(DECODERS)} or file.py:Class"
            raise ValueError(f"unknown decoder{hint}")
        return decoder.lower()

    @field_validator("delegate", mode="plain")
    @classmethod
    def _known_delegate(cls, delegate: Any, info: ValidationInfo) -> str | DelegateLibrary:
        if not isinstance(delegate, str):
            return DelegateLibrary.model_validate(delegate, context=info.context)
        if not re.fullmatch(r"auto|cpu|flex|edgetpu(:(usb|pci))?(:\d+)?", delegate.lower()):
            raise ValueError("use auto, cpu, flex, edgetpu, edgetpu:usb:N, edgetpu:pci:N or {library: x.so}")
        return delegate.lower()

    @field_validator("python")
    @classmethod
    def _locate_python(cls, python: str, info: ValidationInfo) -> str:
        return str(resolve_path(Path(python), info)) if "/" in python else python

    @property
    def decoder_file(self) -> Path | None:
        """The Python file of the user's own decoder, if there is one."""
        return None if self.decoder in DECODERS else Path(self.decoder.rpartition(":")[0])
