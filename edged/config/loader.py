"""From a file to a Config, with every mistake given as FILE:LINE: key.path: what is wrong."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from edged.config.document import Document, parse
from edged.config.schema import Config
from edged.config.syntax import KeyPath, Mistake
from edged.core.errors import ConfigError, InputError, TooLarge, suggestion
from edged.core.text import decode_text, read_bytes

MAX_CONFIG_BYTES = 256 * 1024
MAX_MISTAKES_SHOWN = 20

_EXPECTED = {
    "bool": "expected true or false",
    "int": "expected a whole number",
    "float": "expected a number, with no unit",
    "finite": "expected a number",
    "string": "expected some text; if it starts with [ or {, put it in single quotes",
    "path": "expected a file name",
    "dict": "expected indented `name: value` lines below it",
    "model": "expected indented `key: value` lines below it",
    "tuple": "expected a list, as in [a, b]",
    "missing": "this key is required",
}


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    content: bytes
    document: Document
    config: Config

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def error(self, mistakes: Iterable[tuple[KeyPath, str]]) -> ConfigError:
        return _error(self.path, self.document, mistakes)


def load_config(path: Path) -> ConfigFile:
    try:
        content = read_bytes(path, MAX_CONFIG_BYTES)
    except TooLarge as error:
        raise ConfigError(str(error)) from None
    except InputError as error:
        raise ConfigError(f"{error}. Name the config with -c, or write one with `edged init`.") from None
    return parse_config(content, path)


def parse_config(content: bytes, path: Path) -> ConfigFile:
    try:
        document = parse(decode_text(content, str(path)))
    except InputError as error:
        raise ConfigError(str(error)) from None
    except Mistake as mistake:
        raise ConfigError(_located(path, mistake.line, mistake.path, mistake.message)) from None
    try:
        folder = Path(os.path.abspath(path)).parent  # noqa: PTH100 (a link's folder counts, not its target's)
        config = Config.model_validate(document.data, context={"folder": folder})
    except ValidationError as error:
        raise _error(path, document, explain(error)) from None
    if mistakes := list(_missing_models(config)):
        raise _error(path, document, mistakes)
    only_model = next(iter(config.models))
    cameras = {
        name: camera.model_copy(update={"model": camera.model or only_model})
        for name, camera in config.cameras.items()
    }
    return ConfigFile(path, content, document, config.model_copy(update={"cameras": cameras}))


def explain(error: ValidationError) -> list[tuple[KeyPath, str]]:
    """Pydantic's first findings in plain words."""
    findings = (d for d in error.errors(include_url=False) if d["type"] != "default_factory_not_called")
    return [
        (tuple(part for part in details["loc"] if part != "[key]"), _plain_words(details))
        for details in islice(findings, MAX_MISTAKES_SHOWN + 1)
    ]


def _plain_words(details: ErrorDetails) -> str:
    kind, context = details["type"], details.get("ctx", {})
    if kind == "extra_forbidden":  # Section has put the reason in the value's place.
        return str(details["input"])
    if kind == "value_error":
        return str(context["error"])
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
        if camera.model is None and len(config.models) > 1:
            yield ("cameras", name, "model"), f"there are several models, so name one of {names}"
        elif camera.model is not None and camera.model not in config.models:
            hint = suggestion(camera.model, config.models) or f"; the models are {names}"
            yield ("cameras", name, "model"), f"no model is named {camera.model}{hint}"


def _error(path: Path, document: Document, mistakes: Iterable[tuple[KeyPath, str]]) -> ConfigError:
    ordered = sorted(mistakes, key=lambda mistake: document.line_of(mistake[0]))
    lines = [_located(path, document.line_of(keys), keys, message) for keys, message in ordered]
    if len(lines) > MAX_MISTAKES_SHOWN:
        lines[MAX_MISTAKES_SHOWN:] = [f"{path}: and more"]
    return ConfigError("\n".join(lines))


def _located(path: Path, line: int, keys: KeyPath, message: str) -> str:
    where = "".join(f"[{key}]" if isinstance(key, int) else f".{key[:80]}" for key in keys).lstrip(".")
    located = f"{path}:{line}: {where}: {message}" if where else f"{path}:{line}: {message}"
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in located)
