"""The config as far as it can be read, so that one mistake does not stop the other checks."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from edged.config.camera import CameraConfig
from edged.config.document import parse
from edged.config.installed import default_state_dir
from edged.config.loader import MAX_CONFIG_BYTES, AnySection, ConfigFile, load_config
from edged.config.model import ModelConfig
from edged.config.network import MqttConfig
from edged.config.schema import MAX_CAMERAS, MAX_MODELS, default_device
from edged.config.syntax import Mistake
from edged.config.values import FilePath, Name, Section
from edged.core.errors import ConfigError, InputError, UnsetVariable
from edged.core.text import read_text
from edged.doctor.account import Account, environment_of
from edged.doctor.finding import Finding, failure


@dataclass(frozen=True)
class Settings:
    """The sections of a config. One with a mistake in it is None."""

    device: str
    state_dir: Path
    mqtt: MqttConfig | None = None
    models: Mapping[str, ModelConfig | None] = field(default_factory=dict)
    cameras: Mapping[str, CameraConfig | None] = field(default_factory=dict)
    file: ConfigFile | None = None  # When all of it is valid.
    mistakes: tuple[Finding, ...] = ()


class _Identity(Section):
    device: Name | None = None
    state_dir: FilePath | None = None


def read_settings(path: Path, account: Account | None) -> Settings:
    """Reads a config with the account's environment, keeping the sections that are sound."""
    with environment_of(account):
        try:
            file = load_config(path)
        except ConfigError as error:
            return replace(_salvage(path), mistakes=tuple(_mistakes(error, account)))
        config = file.config
        return Settings(config.device, file.state_dir, config.mqtt, config.models, config.cameras, file)


def _mistakes(error: ConfigError, account: Account | None) -> Iterator[Finding]:
    for mistake in error.mistakes:
        finding = failure("config", None, mistake)
        if account and isinstance(mistake, UnsetVariable):
            fix = f"the service does not get your shell's variables, so set it in {account.environment_file}"
            finding = replace(finding, fix=fix)
        yield finding


def _salvage(path: Path) -> Settings:
    defaults = Settings(default_device(), default_state_dir(path))
    try:
        data = parse(read_text(path, MAX_CONFIG_BYTES)).data
    except (InputError, Mistake):
        return defaults
    if not isinstance(data, dict):
        return defaults
    top = {key.lower(): value for key, value in data.items()}

    def section(kind: type[AnySection], given: Any) -> AnySection | None:
        with suppress(ValidationError):
            return kind.model_validate(given, context={"folder": path.absolute().parent})
        return None

    def sections(kind: type[AnySection], given: Any, limit: int) -> dict[str, AnySection | None]:
        named = list(given.items())[:limit] if isinstance(given, dict) else []
        # A key that is not a name may be a stray line with a password in it.
        return {name: section(kind, each) for name, each in named if section(_Identity, {"device": name})}

    identity = section(_Identity, {key: top.get(key) for key in _Identity.model_fields}) or _Identity()
    state_dir = identity.state_dir or defaults.state_dir
    cameras = sections(CameraConfig, top.get("cameras"), MAX_CAMERAS)
    return Settings(
        identity.device or defaults.device,
        state_dir,
        # A broker that nobody named is not tried: the section's own key may be the mistake.
        section(MqttConfig, top["mqtt"]) if "mqtt" in top else None,
        sections(ModelConfig, top.get("models"), MAX_MODELS),
        {name: camera and camera.remembering_in(state_dir) for name, camera in cameras.items()},
    )
