"""Every check of `edged doctor`, in order."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from edged.config.camera import CameraConfig
from edged.config.installed import SERVICE_USER, is_for_service
from edged.config.loader import ConfigFile
from edged.config.model import DelegateLibrary, ModelConfig
from edged.core.errors import EdgedError
from edged.doctor import machine, parts
from edged.doctor.access import READ, denials
from edged.doctor.account import Account
from edged.doctor.finding import Finding
from edged.doctor.running import Running, find_running
from edged.doctor.settings import Settings, read_settings
from edged.tflite.model_file import read_model

_NOT_TRIED = "not tried, for a mistake in the config"
_MAYBE_HELD = "left alone, as it may be in use by the daemon"


def examine(path: Path, account: Account | None) -> Iterator[Finding]:
    """Checks the config, each part that it names, and the machine."""
    settings = read_settings(path, account)
    yield from _check_config(path, settings, account)
    running = find_running(path, settings.file.sha256 if settings.file else None)
    yield from running.own_findings()
    yield from parts.check_runtime(account)
    yield from _examine_models(settings, account, running)
    for name, camera in settings.cameras.items():
        yield from examine_camera(name, camera, account, running)
    if settings.mqtt and not settings.mqtt.enabled:
        yield Finding("broker", None, "skip", "the config uses none")
    elif settings.mqtt:
        yield from parts.check_broker(settings.mqtt, settings.device, account)
    else:
        yield Finding("broker", None, "skip", _NOT_TRIED)
    yield from machine.check_disk(settings.state_dir, settings.mqtt, account)
    yield from machine.check_clock_and_power(path, settings.state_dir)


def examine_model(
    name: str,
    config: ModelConfig | None,
    account: Account | None,
    running: Running,
    file: ConfigFile | None = None,
) -> list[Finding]:
    """Checks a model, or reports what the running daemon says of it."""
    if config is None:
        return [Finding("model", name, "skip", _NOT_TRIED)]
    if known := running.model(name):
        # The daemon has its own copy, but the next start has to read the files again.
        return parts.model_denials(name, config, account) or known
    if running.holds_devices and _needs_device(config):
        return [Finding("delegate", name, "in_use", _MAYBE_HELD)]
    return parts.check_model(name, config, account, file)


def examine_camera(
    name: str, config: CameraConfig | None, account: Account | None, running: Running
) -> list[Finding]:
    """Checks a camera, or reports what the running daemon says of it."""
    if config is None:
        return [Finding("camera", name, "skip", _NOT_TRIED)]
    if known := running.camera(name):  # Also a network camera, as some serve only one client.
        return known
    if running.holds_devices and config.source.kind in ("v4l2", "picamera"):
        return [Finding("camera", name, "in_use", _MAYBE_HELD)]
    return parts.check_camera(name, config, account)


def _examine_models(settings: Settings, account: Account | None, running: Running) -> Iterator[Finding]:
    """Tries each model alone, and then together those that one camera uses, if each has passed."""
    passed = set()
    for name, model in settings.models.items():
        findings = examine_model(name, model, account, running, settings.file)
        yield from findings
        if model and all(finding.status != "fail" for finding in findings):
            yield from parts.check_speed(name, model)
        if all(finding.status in ("pass", "warn") for finding in findings):
            passed.add(name)
    if file := settings.file:
        for name, camera in file.config.cameras.items():
            if len(camera.models) > 1 and camera.models <= passed:
                yield from parts.check_camera_models(name, file, account)


def _check_config(path: Path, settings: Settings, account: Account | None) -> Iterator[Finding]:
    faults = [*settings.mistakes, *denials("config", None, account, [(path, READ)])]
    yield from faults or [Finding("config", None, "pass", f"{path} is valid")]
    if account is None and os.geteuid() != 0 and is_for_service(path):
        message = f"everything is tried as you, and not as the service's user {SERVICE_USER}"
        yield Finding("config", None, "warn", message, "run: sudo edged doctor")


def _needs_device(config: ModelConfig) -> bool:
    with suppress(EdgedError):
        return isinstance(config.delegate, DelegateLibrary) or read_model(config.path).for_edgetpu
    return False
