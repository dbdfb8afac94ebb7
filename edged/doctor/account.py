"""The user that the service runs as, and the environment that systemd gives it."""

import os
import pwd
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from edged.config.installed import SERVICE_STATE, SERVICE_USER, is_for_service
from edged.core.errors import EdgedError
from edged.core.text import read_bytes

MAX_ENVIRONMENT_BYTES = 64 * 1024

_TEMPORARY = (Path("/tmp"), Path("/var/tmp"))  # PrivateTmp=
_SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?P<name>[A-Za-z_]\w*)[ \t]*=[ \t]*"""
    r"""(?:'(?P<single>[^']*)'|"(?P<double>(?:[^"\\]|\\.)*)"|(?P<bare>(?:[^\\\n]|\\.)*))""",
    re.M | re.S,
)


@dataclass(frozen=True)
class Account:
    """A user as whom the checks run, with the environment that the service would have."""

    name: str
    uid: int
    gid: int
    environment_file: Path
    environment: Mapping[str, str] = field(repr=False)

    @property
    def is_installed_service(self) -> bool:
        """Whether this is the user that the installer made, and so runs in the unit's sandbox."""
        return self.name == SERVICE_USER

    def hiding_place(self, path: Path) -> Path | None:
        """The folder around `path` that the unit hides, whatever its permissions are."""
        hidden = _TEMPORARY if self.is_installed_service else ()
        ways = (path, Path(os.path.realpath(path)))
        return next((folder for folder in hidden for way in ways if way.is_relative_to(folder)), None)

    def become(self) -> None:
        """Switches this process to the user. It cannot switch back, so fork first."""
        if os.geteuid() == 0:
            os.initgroups(self.name, self.gid)
            os.setgid(self.gid)
            os.setuid(self.uid)
        os.chdir("/")
        _set_environment(self.environment)


def find_account(config_path: Path, user: str | None) -> Account | None:
    """The account to run the checks as. None if the config is the caller's own, or they cannot switch."""
    if user is None and not is_for_service(config_path):
        return None
    try:
        entry = pwd.getpwnam(user or SERVICE_USER)
    except KeyError:
        raise EdgedError(f"there is no user named {user}", fix="check --user") from None
    if os.geteuid() not in (0, entry.pw_uid):
        if user is None:
            return None
        raise EdgedError(f"only root can try things as {user}", fix="run this with sudo")
    file = config_path.absolute().with_name("environment")
    environment = {"PATH": _SEARCH_PATH, "HOME": entry.pw_dir, "STATE_DIRECTORY": str(SERVICE_STATE)}
    return Account(entry.pw_name, entry.pw_uid, entry.pw_gid, file, environment | environment_beside(file))


def environment_beside(config_path: Path) -> dict[str, str]:
    """The variables in the file `environment` beside a config, if it can be read."""
    file = config_path.absolute().with_name("environment")
    # systemd reads the file as root, so the user itself may not be able to.
    if not os.access(file, os.R_OK):
        return {}
    return parse_environment(os.fsdecode(read_bytes(file, MAX_ENVIRONMENT_BYTES)))


def parse_environment(text: str) -> dict[str, str]:
    """Parses an EnvironmentFile= as systemd does. Like systemd, it passes over `export NAME=value`."""
    values = {}
    for match in _ASSIGNMENT.finditer(text.replace("\r\n", "\n").replace("\0", "")):
        if match["single"] is not None:
            values[match["name"]] = match["single"]
        elif match["double"] is not None:
            values[match["name"]] = re.sub(r'\\(?:\n|(["\\`$]))', r"\1", match["double"])
        else:
            values[match["name"]] = re.sub(r"\\(?:\n|(.))", r"\1", match["bare"].rstrip())
    return values


@contextmanager
def environment_of(account: Account | None) -> Iterator[None]:
    """Gives this process the account's environment for the length of the block."""
    own = dict(os.environ)
    _set_environment(account.environment if account else own)
    try:
        yield
    finally:
        _set_environment(own)


def _set_environment(values: Mapping[str, str]) -> None:
    os.environ.clear()
    os.environ.update(values)
