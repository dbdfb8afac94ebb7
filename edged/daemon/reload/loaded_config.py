"""A config that is ready to run: its models are loaded and tried, and its cameras fit them."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from edged.config.camera import CameraConfig
from edged.config.labels import respelled
from edged.config.loader import ConfigFile
from edged.config.model import ModelConfig
from edged.config.schema import Config
from edged.core.errors import EdgedError, KeyPath, ModelUnavailable
from edged.core.frame import Picture
from edged.daemon.reload.alert_fit import alert_mistakes
from edged.daemon.reload.camera_fit import camera_mistakes
from edged.decoders.custom import DecoderHung
from edged.decoders.raw import MAX_CAMERA_RAW_VALUES
from edged.model.model import Model, model_files
from edged.runtime.workers import Workers

Digests = dict[Path, str | None]  # None for a file that cannot be read.
Mistakes = list[tuple[KeyPath, str | EdgedError]]

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class LoadedConfig:
    """A config file together with its loaded models."""

    file: ConfigFile
    config: Config  # The file's, with labels spelt as the models spell them.
    models: dict[str, Model]
    digests: dict[str, Digests] = field(default_factory=dict)  # Of each model's files, as they were loaded.

    def close(self, but_for: "LoadedConfig | None" = None) -> None:
        """Closes the models that the other one does not share."""
        _close(self.models.values(), but_for)


def prepare(file: ConfigFile, workers: Workers, running: LoadedConfig | None = None) -> LoadedConfig:
    """Loads and tries a config's models, or raises ConfigError. Unchanged ones are shared with `running`."""
    models: dict[str, Model] = {}
    digests = {name: _digests(config) for name, config in file.config.models.items()}
    mistakes: Mistakes = []
    try:
        for name, config in file.config.models.items():
            old = running.models.get(name) if running else None
            if running and old and old.config == config and running.digests[name] == digests[name]:
                models[name] = old
                continue
            try:
                models[name] = Model(name, config, workers)
            except EdgedError as error:
                mistakes.append(_model_mistake(name, error))
        fitted = _fitted(file.config, models, running.config if running else None, mistakes)
        mistakes = mistakes or list(_failed_first_runs(models, running.models if running else {}))
        if mistakes:
            raise file.error(mistakes)
    except BaseException:
        _close(models.values(), running)
        raise
    if not (fitted.cameras or file.config.http or file.config.mqtt.predict):
        log.warning("%s: nothing uses the models; add a camera, or http: true, or mqtt.predict", file.path)
    return LoadedConfig(file, fitted, models, digests)


def check_cameras(file: ConfigFile, models: Mapping[str, Model]) -> None:
    """Raises ConfigError unless a config's cameras fit models that are loaded already, and its alerts."""
    mistakes: Mistakes = []
    _fitted(file.config, models, file.config, mistakes)
    if mistakes:
        raise file.error(mistakes)


def digest(path: Path) -> str | None:
    """The SHA-256 of a file, or None if it cannot be read."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def _digests(config: ModelConfig) -> Digests:
    return {path: digest(path) for path in model_files(config)}


def _close(models: Iterable[Model], but_for: LoadedConfig | None) -> None:
    for model in models:
        if not (but_for and model in but_for.models.values()):
            model.close()


def _model_mistake(name: str, error: EdgedError) -> tuple[KeyPath, EdgedError]:
    return ("models", name, *(error.key or ("path",))), error


def _failed_first_runs(
    models: Mapping[str, Model], old: Mapping[str, Model]
) -> Iterator[tuple[KeyPath, EdgedError]]:
    for name, model in models.items():
        if model is old.get(name):
            continue
        try:
            model.wait_ready()
            _try_decoder(model)
        except EdgedError as error:
            # An accelerator may turn up later, but that hope is not worth a model that works now.
            if not isinstance(error, ModelUnavailable) or (name in old and old[name].ready):
                yield _model_mistake(name, error)


def _try_decoder(model: Model) -> None:
    """Raises DecoderHung if a user's decoder never returns. It may fail otherwise on a blank picture."""
    if model.config.decoder_file and model.input_size:
        try:
            model.predict(Picture((np.zeros((64, 64, 3), np.uint8),)), threshold=1)
        except DecoderHung:
            raise
        except EdgedError as error:
            log.debug("models.%s: on a blank picture: %s", model.name, error)


def _fitted(
    config: Config, models: Mapping[str, Model], running: Config | None, mistakes: Mistakes
) -> Config:
    """The config with its labels respelt. What is wrong with cameras and alerts is added to `mistakes`."""
    cameras = {}
    for name, camera in config.cameras.items():
        if camera.models <= models.keys():
            model = models[camera.model or ""]
            zone_labels = [label for each in camera.zone_classifiers for label in models[each].labels]
            cameras[name], misfits = respelled(camera, model.labels, zone_labels)
            misfits += camera_mistakes(camera, models)
            misfits += _useless_keys(camera, model)
            mistakes += [(("cameras", name, *keys), message) for keys, message in misfits]
    fitted = config.model_copy(update={"cameras": cameras})
    if fitted.alerts and not mistakes:
        mistakes += alert_mistakes(fitted, models, running)
    return fitted


def _useless_keys(camera: CameraConfig, model: Model) -> Iterator[tuple[KeyPath, str]]:
    if model.input_size is None:
        yield ("model",), f"{model.name} takes no picture, so a camera cannot use it; see `edged inspect`"
    elif model.recipe.decoder == "raw" and model.output_values > MAX_CAMERA_RAW_VALUES:
        yield (
            ("model",),
            f"{model.name} gives {model.output_values:,} raw numbers a frame, past a camera's limit of "
            f"{MAX_CAMERA_RAW_VALUES:,}; set its `decoder` to a family (see `edged inspect`), or to a class "
            "of your own that keeps what you need",
        )
    elif model.task not in ("detect", "pose"):
        for key, shapes in (
            ("zones", [z for z in camera.zones.values() if not z.classify]),
            ("lines", camera.lines),
        ):
            if shapes:
                yield (key,), f"{key} need a model that finds objects, and {model.name} does {model.task}"
