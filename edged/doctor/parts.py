"""Checks of the runtime, a model, a camera and the broker, by the code that the daemon uses."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from edged.config.camera import CameraConfig
from edged.config.loader import ConfigFile
from edged.config.model import DelegateLibrary, ModelConfig
from edged.config.network import MqttConfig, TlsConfig
from edged.core.errors import ModelError, ModelUnavailable, SourceError
from edged.core.frame import Picture
from edged.daemon.reload.loaded_config import prepare
from edged.doctor.access import READ, RUN, TIMEOUT_S, USE, Need, denials, run_isolated
from edged.doctor.account import Account
from edged.doctor.finding import Finding, failure
from edged.model.model import Model, model_files
from edged.optimize.advice import advice
from edged.outputs.mqtt.client.probe import try_broker
from edged.runtime.explain import reason
from edged.runtime.process import RUNTIMES, WorkerFailure, WorkerProcess
from edged.runtime.workers import Workers
from edged.sources.probe import probe
from edged.tflite.model_file import read_model


def check_runtime(account: Account | None) -> list[Finding]:
    """Checks that a worker starts, with a TensorFlow Lite runtime."""
    return run_isolated("runtime", None, account, _try_runtime)


def check_model(
    name: str, config: ModelConfig, account: Account | None, file: ConfigFile | None
) -> list[Finding]:
    """Loads and runs a model. Given the whole file, it also checks the cameras that use only this model."""
    denied = model_denials(name, config, account)
    return denied or run_isolated("model", name, account, lambda: _try_model(name, config, file))


def check_camera_models(name: str, file: ConfigFile, account: Account | None) -> list[Finding]:
    """Checks that a camera's settings suit the several models that it uses. It gives only failures."""
    narrowed = file.narrowed(file.config.cameras[name].models, [name])

    def load() -> list[Finding]:
        with Workers() as workers:
            prepare(narrowed, workers)
        return []

    return run_isolated("model", file.config.cameras[name].model, account, load)


def check_speed(name: str, config: ModelConfig) -> list[Finding]:
    """Warns of a model that `edged optimize` is likely to speed up."""
    with suppress(ModelError):  # The check of the model tells of that.
        if not isinstance(config.delegate, DelegateLibrary) and (found := advice(read_model(config.path))):
            message = f"{config.path.name} {found.reason}, and can most likely be made faster"
            fix = f"run: edged optimize {shlex.quote(str(config.path))} -o faster.tflite{found.flags}"
            return [Finding("speed", name, "warn", message, fix)]
    return []


def model_denials(name: str, config: ModelConfig, account: Account | None) -> list[Finding]:
    """A failure for each of a model's files that the account may not use."""
    needs: list[Need] = [(path, READ) for path in model_files(config)]
    if config.python and "/" in config.python:
        needs.append((Path(config.python), RUN))
    if isinstance(config.delegate, DelegateLibrary) and "/" in config.delegate.library:
        needs.append((Path(config.delegate.library), READ))
    return denials("model", name, account, needs)


def check_camera(name: str, config: CameraConfig, account: Account | None) -> list[Finding]:
    """Reads one frame from a camera, and then from its `detail` stream if that is used."""
    needs: list[Need] = [(config.password_file, READ), (config.source.trust.ca, READ)]
    if config.source.kind in ("file", "v4l2"):
        needs.append((Path(config.source.address), READ if config.source.kind == "file" else USE))
    denied = denials("camera", name, account, needs)
    findings = denied or run_isolated("camera", name, account, lambda: _try_camera(name, config))
    # After a failure it is left alone: a second wrong login could lock the camera's account.
    if config.detail and config.uses_detail and findings[0].status == "pass":
        detail = config.model_copy(update={"source": config.detail})
        findings += run_isolated("camera", name, account, lambda: _try_camera(name, detail, "detail: "))
    return findings


def check_broker(config: MqttConfig, device: str, account: Account | None) -> list[Finding]:
    """Connects to the broker, and tries what the daemon needs of it."""
    tls = config.tls or TlsConfig()
    needs = [(path, READ) for path in (config.password_file, tls.ca, tls.cert, tls.key)]
    return denials("broker", None, account, needs) or run_isolated(
        "broker", None, account, lambda: [Finding("broker", None, "pass", try_broker(config, device))]
    )


def _try_runtime() -> Iterator[Finding]:
    try:
        with closing(WorkerProcess(None)) as worker:
            runtime = worker.call({"do": "start", "runtimes": RUNTIMES}, TIMEOUT_S)["runtime"]
    except OSError as error:
        fix = "install edged with the system's Python, outside the home folders"
        yield Finding("runtime", None, "fail", f"{sys.executable} does not start: {error.strerror}", fix)
    except WorkerFailure as error:
        message = f"no runtime starts in {sys.executable}: {reason(error) or 'none is installed'}"
        yield Finding("runtime", None, "fail", message, f"{sys.executable} -m pip install ai-edge-litert")
    else:
        yield Finding("runtime", None, "pass", f"{runtime} in {sys.executable}")


def _try_model(name: str, config: ModelConfig, file: ConfigFile | None) -> Iterator[Finding]:
    with Workers() as workers:
        if file:  # With only this model and its cameras, so that a broken model hides no other.
            cameras = [key for key, camera in file.config.cameras.items() if camera.models == {name}]
            model = prepare(file.narrowed([name], cameras), workers).models[name]
        else:
            model = Model(name, config, workers)
        try:
            model.wait_ready()
        except ModelUnavailable as error:
            yield failure("delegate", name, error)
            yield Finding("model", name, "skip", f"{config.path.name} can be read, and awaits its delegate")
            return
        if model.input_size:  # The decoder only shows its faults on real outputs.
            width, height = model.input_size
            model.predict(Picture((np.full((height, width, 3), 127, np.uint8),)), threshold=0.5)
        health = model.health()
        if model.problem:
            yield failure("delegate", name, model.problem)
        else:
            yield Finding("delegate", name, "pass", f"{health['delegate']}, with {health['runtime']}")
        running = config.fallback if config.fallback and health["state"] == "fallback" else config.path
        yield Finding("model", name, "pass", f"{running.name} runs: {model.task}, {len(model.labels)} labels")
        if model.guesses:
            yield Finding("model", name, "warn", model.guesses)


def _try_camera(name: str, config: CameraConfig, prefix: str = "") -> Iterator[Finding]:
    try:
        width, height = probe(config).size
    except SourceError as error:
        yield failure("camera", name, SourceError(f"{prefix}{config.source}: {error.problem}", fix=error.fix))
    else:
        yield Finding(
            "camera", name, "pass", f"{prefix}{config.source} gives {width}x{height}", size=(width, height)
        )
