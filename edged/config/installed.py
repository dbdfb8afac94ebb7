"""The installed service's user and folders, and the state folder of a config that names none."""

import os
import pwd
from contextlib import suppress
from pathlib import Path

SERVICE_USER = "edged"
SERVICE_CONFIG = Path("/etc/edged/edged.yaml")
SERVICE_STATE = Path("/var/lib/edged")


def is_for_service(config_path: Path) -> bool:
    """Whether the service is installed, and this config is in its folder."""
    with suppress(KeyError):
        pwd.getpwnam(SERVICE_USER)
        return config_path.absolute().parent == SERVICE_CONFIG.parent
    return False


def default_state_dir(config_path: Path | None = None) -> Path:
    """The folder that systemd gives, else the service's if the config is, else the user's own."""
    if from_systemd := os.environ.get("STATE_DIRECTORY"):
        return Path(from_systemd.split(":")[0])
    if config_path and is_for_service(config_path):
        return SERVICE_STATE
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "edged"
