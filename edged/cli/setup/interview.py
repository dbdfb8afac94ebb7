"""Settles each section of the config: asks, tries the answer, and asks again."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import click

from edged.cli.findings import print_finding
from edged.cli.printing import print_line
from edged.cli.setup import questions
from edged.cli.setup.answers import (
    NO_BROKER,
    TypedAddress,
    broker_keys,
    camera_keys,
    object_labels,
    validated,
)
from edged.cli.setup.camera_search import with_stream
from edged.cli.setup.folder import ConfigFolder
from edged.cli.setup.text import Keys
from edged.config.camera import CameraConfig
from edged.config.model import ModelConfig
from edged.config.network import MqttConfig
from edged.core.errors import EdgedError, InputError, ModelError
from edged.core.geometry import Size
from edged.decoders.recognition import recognise
from edged.doctor.account import Account
from edged.doctor.examination import examine_camera, examine_model
from edged.doctor.finding import Finding, failure
from edged.doctor.parts import check_broker, check_speed
from edged.doctor.running import Running
from edged.model.catalog import CATALOG, size_for, unknown_model
from edged.tflite.model_file import read_model

MODEL_NAME = "main"
_ENVIRONMENTS = Path("/opt/edged")  # Where the installer puts those for the Coral and for Flex.

Tried = tuple[Keys, list[Finding]]


@dataclass
class Interview:
    """Settles the sections of a config one by one, from flags or from questions."""

    folder: ConfigFolder
    account: Account | None
    running: Running
    may_ask: bool
    keep_failed: bool
    _camera_size: Size | None = None

    def camera(self, name: str, given: TypedAddress | None) -> Keys:
        """Settles the camera, and gives its keys."""

        def attempt(answer: TypedAddress) -> Tried:
            keys = camera_keys(with_stream(answer, self.may_ask))
            camera = validated(CameraConfig, keys).remembering_in(self.folder.state_dir)
            findings = examine_camera(name, camera, self.account, self.running)
            self._camera_size = findings[0].size
            return keys, findings

        return self._settle("camera", given, questions.ask_camera, attempt)

    def broker(self, device: str, given: TypedAddress | None) -> Keys:
        """Settles the broker, and gives its keys. There are none if the user wants no broker."""

        def attempt(answer: TypedAddress) -> Tried:
            if answer.address.lower() == NO_BROKER:
                return {}, [Finding("broker", None, "skip", "the config uses none")]
            keys = broker_keys(answer)
            return keys, check_broker(validated(MqttConfig, keys), device, self.account)

        return self._settle("broker", given, questions.ask_broker, attempt)

    def model(self, given: TypedAddress | None) -> Keys:
        """Settles the model, puts its files beside the config, and gives its keys."""
        return self._settle("model", given, questions.ask_model, self._attempt_model)

    def objects(self, model: Keys, given: str | None) -> list[str]:
        """Settles which of the model's labels the camera keeps. An empty list keeps them all."""
        labels, has_choice = None, True
        with suppress(EdgedError):  # A model that was kept though it failed.
            path = self.folder.path / model["path"]
            recipe = recognise(read_model(path), ModelConfig(path=path))
            labels, has_choice = recipe.labels, recipe.task == "detect" and bool(recipe.labels)
        while True:
            if given is None and self.may_ask and has_choice:
                given = questions.ask_objects([label for label in labels or () if not label.isdecimal()])
            try:
                return object_labels(given or "", labels)
            except InputError as error:
                if not self.may_ask:
                    raise
                print_line(str(error))
                given = None

    def _settle(
        self,
        kind: str,
        answer: TypedAddress | None,
        ask: Callable[[], TypedAddress],
        attempt: Callable[[TypedAddress], Tried],
    ) -> Keys:
        while True:
            answer = answer or ask()
            print_line(f"Trying the {kind}...")
            try:
                keys, findings = attempt(answer)
            except EdgedError as error:  # It could never work, so it cannot be kept.
                if not self.may_ask:
                    raise
                print_finding(failure(kind, None, error), sys.stdout)
                answer = None
                continue
            for finding in findings:
                print_finding(finding, sys.stdout)
            if self.keep_failed or all(finding.status != "fail" for finding in findings):
                return keys
            if not self.may_ask:
                raise EdgedError(f"the {kind} failed, so no config was written; fix it, or add --keep-failed")
            match questions.ask_after_failure():
                case "k":
                    return keys
                case "c":
                    answer = None

    def _attempt_model(self, answer: TypedAddress) -> Tried:
        name = answer.address.lower()
        if name in CATALOG:
            size = size_for(name, self._camera_size)
            try:
                path = self.folder.pull_model(name, size)
            except ModelError as error:
                later = f"once that is mended, run: edged models pull {name} --dir {self.folder.models}"
                later += f" --size {size[0]}x{size[1]}" if size else ""
                finding = Finding("model", MODEL_NAME, "fail", str(error), later)
                return {"path": f"models/{name}/{name}.tflite"}, [finding]
        else:
            path = self.folder.copy_model(_picture_model(answer.address))
        keys = {"path": str(path), "python": _own_python(path)}
        config = validated(ModelConfig, keys)
        findings = examine_model(MODEL_NAME, config, self.account, self.running) + check_speed(
            MODEL_NAME, config
        )
        return keys | {"path": str(path.relative_to(self.folder.path))}, findings


def _picture_model(text: str) -> Path:
    path = Path(os.path.expanduser(text)).absolute()  # noqa: PTH111 (Path's raises for an unknown user)
    if not os.path.lexists(path):
        raise unknown_model(click.format_filename(text))
    if recognise(read_model(path), ModelConfig(path=path)).picture is None:
        raise ModelError(f"{path.name} takes no picture, so a camera cannot use it; see `edged inspect`")
    return path


def _own_python(model: Path) -> str | None:
    info = read_model(model)
    python = _ENVIRONMENTS / ("coral" if info.for_edgetpu else "flex") / "bin/python"
    return str(python) if (info.for_edgetpu or info.flex_ops) and python.exists() else None
