"""A flag for each key of a model in the configuration, and opening the model that they describe."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click
from pydantic import ValidationError

from edged.cli.logs import setup_logging
from edged.cli.options import NumberRange
from edged.cli.printing import progress
from edged.config.camera import DEFAULT_THRESHOLD
from edged.config.document import parse
from edged.config.loader import mistakes_of
from edged.config.model import DECODERS, ModelConfig
from edged.config.syntax import Mistake
from edged.core.geometry import Size
from edged.model.catalog import find_model
from edged.model.model import Model
from edged.runtime.workers import Workers

MAX_BATCH = 1024

log = logging.getLogger(__name__)

Command = TypeVar("Command", bound=Callable[..., Any])


class _AnyPath(click.Path):
    """A path that is left for its reader to check. An address is refused unshown: it may hold a password."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        if "://" in str(value):
            self.fail("name a file, not an address; `edged run` reads cameras", param, ctx)
        return Path(value)


ANY_PATH = _AnyPath()

_FLAGS = {
    "labels": ("FILE|A,B", "A label file, or the names themselves."),
    "decoder": ("NAME", f"{', '.join(DECODERS)} or file.py:Class."),
    "delegate": ("NAME", "cpu, edgetpu, edgetpu:usb:1, flex, x.so or '{library: x.so, options: {a: b}}'."),
    "fallback": ("MODEL", "A CPU model to run while the accelerator is away."),
    "python": ("FILE", "The interpreter of another environment to run the model in."),
    "threads": ("N", "Threads for one inference."),
    "fit": ("HOW", "stretch, letterbox or crop."),
    "normalize": ("MEAN,STD", "For 0..255 pixels: 127.5,127.5 or '{mean: [r, g, b], std: [r, g, b]}'."),
    "channels": ("ORDER", "auto, rgb or bgr."),
}


def model_flag(key: str) -> Callable[[Command], Command]:
    """The flag for one key of a model."""
    metavar, text = _FLAGS[key]
    return click.option(f"--{key}", metavar=metavar, help=text)


def model_options(command: Command) -> Command:
    """Adds a flag for each key of a model."""
    for key in reversed(_FLAGS):
        command = model_flag(key)(command)
    return command


def number_option(name: str, default: float, least: float, most: float, text: str) -> Callable[[Any], Any]:
    """A flag that takes a number from `least` to `most`."""
    kind = NumberRange(least, most)
    return click.option(name, type=kind, default=default, metavar="X", show_default=True, help=text)


threshold_option = number_option(
    "--threshold", DEFAULT_THRESHOLD, 0, 1, "The least score of a detection or pose."
)
missing_is_empty_option = click.option(
    "--missing-is-empty", is_flag=True, help="A picture without a label file shows no objects."
)
batch_option = click.option(
    "--batch",
    type=click.IntRange(1, MAX_BATCH),
    default=1,
    metavar="N",
    help="Samples in each inference, where the model allows it.",
)


def model_config(path: Path, flags: Mapping[str, str | None]) -> ModelConfig:
    """The config of a model that is named by its file or its catalog name, with the flags' settings."""
    given = {key: _value(key, text) for key, text in flags.items() if text is not None}
    try:
        return ModelConfig.model_validate({"path": model_file(path), **given})
    except ValidationError as error:
        keys, message = mistakes_of(error)[0]
        inner = "".join(f"{key}: " for key in keys[1:] if isinstance(key, str))
        raise click.BadParameter(f"{inner}{message}", param_hint=f"--{keys[0]}") from None


def model_file(path_or_name: Path | str, camera: Size | None = None) -> Path:
    """The file of a model, with a progress bar while one from the catalog is downloaded."""
    setup_logging()
    with progress("bytes") as show:
        return find_model(path_or_name, show, camera)


def _value(key: str, text: str) -> Any:
    """What the configuration file would hold."""
    if key in ("labels", "delegate", "normalize") and text.startswith(("{", "[")):
        try:
            return parse(f"{key}: {text}").data[key]
        except Mistake as mistake:
            raise click.BadParameter(mistake.message, param_hint=f"--{key}") from None
    if key == "labels" and "," in text and not text.lower().endswith((".txt", ".csv", ".json", ".yaml")):
        return [name.strip() for name in text.split(",")]
    if key == "fallback":
        return model_file(text)
    if key == "delegate" and ".so" in text:
        return {"library": text}
    if key == "normalize" and text.lower() != "auto":
        if text.count(",") != 1:
            raise click.BadParameter("give MEAN,STD, as in 127.5,127.5", param_hint="--normalize")
        return dict(zip(("mean", "std"), text.split(","), strict=True))
    return text


@contextmanager
def opened(*configs: ModelConfig) -> Iterator[list[Model]]:
    """Loads the models. They share their workers, since an Edge TPU serves one process."""
    setup_logging()
    with Workers() as workers:
        models = [Model(config.path.stem, config, workers) for config in configs]
        for model in models:
            model.wait_ready()
            if model.problem:  # Its fallback runs in its place.
                log.warning("%s", model.problem)
        yield models
