"""From a file to a Config, with every mistake given as FILE:LINE: key.path: what is wrong."""

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from edged.config.camera import CameraConfig
from edged.config.installed import default_state_dir
from edged.config.schema import Config
from edged.config.syntax import QUOTE_IT, Document, Mistake
from edged.config.values import Section
from edged.core.errors import ConfigError, EdgedError, InputError, KeyPath, TooLarge, suggestion
from edged.core.text import decode_text, encoding_of, printable, read_bytes, read_text

MAX_CONFIG_BYTES = 256 * 1024
MAX_MISTAKES_SHOWN = 20

AnySection = TypeVar("AnySection", bound=Section)
Mistakes = Iterable[tuple[KeyPath, str | EdgedError]]  # Each key, and what is wrong with it.

_EXPECTED = {
    "bool": "expected true or false",
    "int": "expected a whole number",
    "float": "expected a number, with no unit",
    "finite": "expected a number",
    "string": "expected some text",
    "path": "expected a file name",
    "dict": "expected indented `name: value` lines below it",
    "model": "expected indented `key: value` lines below it",
    "tuple": "expected a list, as in [a, b]",
    "missing": "this key is required",
}


@dataclass(frozen=True)
class ConfigFile:
    """A valid config, with the bytes and the lines that it was read from."""

    path: Path
    content: bytes
    document: Document
    config: Config

    @property
    def sha256(self) -> str:
        """The hash of the file's bytes."""
        return hashlib.sha256(self.content).hexdigest()

    @property
    def state_dir(self) -> Path:
        """Where this config's daemon keeps its state. The service's folder is not this user's."""
        return _state_dir(self.config, self.path)

    def error(self, mistakes: Mistakes) -> ConfigError:
        """An error that gives each mistake at the line of its key."""
        return _error(self.path, self.document, mistakes)

    def narrowed(self, models: Collection[str], cameras: Collection[str]) -> "ConfigFile":
        """The same file with only these models and cameras. Alerts go if anything else does."""
        kept = {
            "models": {name: each for name, each in self.config.models.items() if name in models},
            "cameras": {name: each for name, each in self.config.cameras.items() if name in cameras},
        }
        is_whole = kept == {"models": self.config.models, "cameras": self.config.cameras}
        return replace(
            self, config=self.config.model_copy(update=kept | ({} if is_whole else {"alerts": {}}))
        )


def load_config(path: Path) -> ConfigFile:
    """Reads and validates a config file. Raises ConfigError."""
    try:
        content = read_bytes(path, MAX_CONFIG_BYTES)
    except TooLarge as error:
        raise ConfigError(error.problem, fix=error.fix, file=path) from None
    except InputError as error:
        fix = "Name the config with -c, or write one with `edged init`."
        raise ConfigError(error, fix=fix, file=path) from None
    file = parse_config(content, path)
    # Not in parse_config: the last good config must run even when its hook no longer does.
    if (hook := file.config.on_event) and (mistake := hook.mistake()):
        raise file.error([(("on_event",), mistake)])
    return file


def parse_config(content: bytes, path: Path) -> ConfigFile:
    """Validates these bytes as if they were the file at `path`. Raises ConfigError."""
    from edged.config.document import parse  # The daemon has this done by a child, so it needs no YAML.

    try:
        is_guess = not encoding_of(content, str(path)).startswith("utf")
        document = parse(decode_text(content, str(path)), guessed_encoding=is_guess)
    except InputError as error:
        raise ConfigError(error.problem, fix=error.fix, file=path) from None
    except Mistake as mistake:
        problem = _located(path, mistake.line, mistake.path, mistake.problem)
        raise mistake.kind(problem, fix=mistake.fix, key=mistake.path, file=path) from None
    try:
        folder = Path(os.path.abspath(path)).parent  # noqa: PTH100 (a link's folder counts, not its target's)
        config = Config.model_validate(document.data, context={"folder": folder})
    except ValidationError as error:
        raise _error(path, document, mistakes_of(error)) from None
    if mistakes := [*_missing_models(config), *_saving_without_history(config), *_missing_location(config)]:
        raise _error(path, document, mistakes)
    cameras = {name: _with_defaults(config, camera, path) for name, camera in config.cameras.items()}
    return ConfigFile(path, content, document, config.model_copy(update={"cameras": cameras}))


def named_state_dir(path: Path) -> Path | None:
    """The `state_dir` of a config that may be broken, for which that line is parsed alone."""
    from edged.config.document import parse

    try:
        line = re.search(r"(?im)^state_dir\s*:.*", read_text(path, MAX_CONFIG_BYTES))
        named = next(iter(parse(line[0]).data.values())) if line else None
        return path.absolute().parent / Path(named).expanduser() if named else None
    except (EdgedError, Mistake, AttributeError, TypeError, RuntimeError):
        return None


def state_dir_of(path: Path) -> Path:
    """Where the daemon of a config keeps its state, even if that config is broken or still to be written."""
    return named_state_dir(path) or default_state_dir(path)


def section_from(kind: type[AnySection], keys: Mapping[str, object]) -> AnySection:
    """The section that keys from outside a file describe, such as keywords. Raises ConfigError."""
    try:
        return kind.model_validate(dict(keys))
    except ValidationError as error:
        raise keyword_error(mistakes_of(error)) from None


def keyword_error(mistakes: Mistakes) -> ConfigError:
    """One error with a line for each key and what is wrong with it."""
    return ConfigError.of([ConfigError(f"{dotted(key)}: {reason}", key=key) for key, reason in mistakes])


def mistakes_of(error: ValidationError) -> list[tuple[KeyPath, str | EdgedError]]:
    """The first mistakes that validation found. One in a file that a key names is that file's own error."""
    findings = (d for d in error.errors(include_url=False) if d["type"] != "default_factory_not_called")
    return [
        (tuple(part for part in details["loc"] if part != "[key]"), _plain_words(details))
        for details in islice(findings, MAX_MISTAKES_SHOWN + 1)
    ]


def _plain_words(details: ErrorDetails) -> str | EdgedError:
    kind, context = details["type"], details.get("ctx", {})
    if kind == "extra_forbidden":  # Section has put the reason in the value's place.
        return str(details["input"])
    if kind == "value_error":
        cause = context["error"].__cause__
        return cause if isinstance(cause, EdgedError) else str(context["error"])
    if kind == "string_type" and isinstance(details["input"], list | dict):
        if {"password", "token", "username"} & set(details["loc"][-1:]):
            return f"expected some text; if it starts with [ or {{, {QUOTE_IT}"
        return "expected one value, not " + ("a list" if isinstance(details["input"], list) else "more keys")
    if kind == "too_long":
        return f"has more than the limit of {context['max_length']} entries"
    if kind == "too_short":
        return "needs at least one entry"
    if kind == "string_too_long":
        return f"is longer than the limit of {context['max_length']} characters"
    return _EXPECTED.get(kind.split("_")[0]) or details["msg"].replace("Input should", "must")


def _missing_models(config: Config) -> Iterable[tuple[KeyPath, str]]:
    names = ", ".join(config.models)
    for name, camera in config.cameras.items():
        if not (camera.model or _default_model(config, camera)):
            yield ("cameras", name, "model"), f"there are several models, so name one of {names}"
        named: dict[KeyPath, str | None] = {("model",): camera.model}
        named |= {("classify", label): model for label, model in camera.classify.items()}
        named |= {("zones", zone, "classify"): keys.classify for zone, keys in camera.zones.items()}
        for key, model in named.items():
            if model is not None and model not in config.models:
                hint = suggestion(model, config.models) or f"; the models are {names}"
                yield ("cameras", name, *key), f"no model is named {model}{hint}"


def _saving_without_history(config: Config) -> Iterable[tuple[KeyPath, str]]:
    for name, camera in config.cameras.items():
        if camera.save.anything and not config.history:
            yield ("cameras", name, "save"), "saved files are part of the history; remove history: false"
        if camera.record_commands and not config.history:
            yield ("cameras", name, "record_commands"), "they are kept in the history; remove history: false"


def _missing_location(config: Config) -> Iterable[tuple[KeyPath, str]]:
    for section in ("cameras", "alerts"):
        for name, each in getattr(config, section).items():
            if each.hours and each.hours.follows_sun and not config.location:
                fix = "add its latitude and longitude at the top level, as in location: [52.5, 13.4]"
                yield (section, name, "hours"), f"sunrise and sunset depend on the device's place; {fix}"


def _state_dir(config: Config, path: Path) -> Path:
    return config.state_dir if "state_dir" in config.model_fields_set else default_state_dir(path)


def _with_defaults(config: Config, camera: CameraConfig, path: Path) -> CameraConfig:
    """The camera with the defaults that depend on the rest of the config."""
    update: dict[str, object] = {"model": camera.model or _default_model(config, camera)}
    if "snapshots" not in camera.model_fields_set:
        update["snapshots"] = bool(config.mqtt.home_assistant) and not camera.private
    return camera.remembering_in(_state_dir(config, path)).model_copy(update=update)


def _default_model(config: Config, camera: CameraConfig) -> str | None:
    """The model of a camera that names none, or None if there are several to choose from.

    It is the model that no `classify` names. If all are named, it is the classifier of the camera's first
    zone, or else the config's only model.
    """
    classifiers = {
        name for each in config.cameras.values() for name in (*each.zone_classifiers, *each.classify.values())
    }
    others = [name for name in config.models if name not in classifiers]
    choices = others or camera.zone_classifiers[:1] or list(config.models)
    return choices[0] if len(choices) == 1 else None


def _error(path: Path, document: Document, mistakes: Mistakes) -> ConfigError:
    errors = []
    for key, reason in sorted(mistakes, key=lambda mistake: document.line_of(mistake[0])):
        cause = reason if isinstance(reason, EdgedError) else EdgedError(reason)
        problem = _located(path, document.line_of(key), key, cause.problem)
        fix = cause.fix and printable(cause.fix)
        errors.append(ConfigError(problem, fix=fix, key=key, file=cause.file or path))
    if len(errors) > MAX_MISTAKES_SHOWN:
        errors[MAX_MISTAKES_SHOWN:] = [ConfigError(f"{path}: and more", file=path)]
    return ConfigError.of(errors)


def dotted(key: KeyPath) -> str:
    """A key as messages write it: cameras.door.ignore[0]."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part[:80]}" for part in key).lstrip(".")


def _located(path: Path, line: int, key: KeyPath, message: str) -> str:
    return printable(f"{path}:{line}: {dotted(key)}: {message}" if key else f"{path}:{line}: {message}")
