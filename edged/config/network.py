"""The `mqtt` and `http` sections."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from edged.config.values import (
    OFF,
    ON,
    ComposedText,
    Lower,
    Number,
    PasswordFile,
    ReadableFile,
    Section,
    Switch,
    Text,
    as_list,
    composed,
    lower,
    read_password,
)


def _topic_prefix(prefix: str) -> str:
    prefix = composed(prefix)
    if not re.fullmatch(r"[^$+#/\s\x00-\x1f][^+#\x00-\x1f\x7f]{0,127}", prefix):
        raise ValueError("a prefix has at most 128 characters, no + or #, and does not start with $ or /")
    return prefix.rstrip("/")


Prefix = Annotated[str, AfterValidator(_topic_prefix)]


def _websocket_path(path: object) -> str | None:
    if path is None or lower(path) in OFF:
        return None
    if lower(path) in ON:
        return "/mqtt"
    if not isinstance(path, str) or not re.fullmatch(r"(?!\w+://|\d+$)[!-~]{1,4096}", path):
        raise ValueError("give only the path, such as /mqtt; host, port and tls have their own keys")
    return path if path.startswith("/") else f"/{path}"


def _default_port(given: dict[str, object]) -> int:
    plain, encrypted = (80, 443) if given.get("websocket") else (1883, 8883)
    return encrypted if given.get("tls") else plain


class TlsConfig(Section):
    """The certificates for an encrypted connection to the broker."""

    ca: ReadableFile | None = None
    cert: ReadableFile | None = None
    key: ReadableFile | None = None
    alpn: Text | None = None

    @field_validator("alpn")
    @classmethod
    def _one_protocol(cls, name: str) -> str:
        if not re.fullmatch(r"[!-~]{1,255}", name):
            raise ValueError("expected the name of one protocol, such as x-amzn-mqtt-ca")
        return name

    @model_validator(mode="after")
    def _key_has_cert(self) -> Self:
        if self.key and not self.cert:
            raise ValueError("a key needs its certificate; add cert:")
        return self


def _fingerprint(text: str) -> str:
    """Takes a SHA-256 as browsers and openssl show it."""
    digits = re.sub(r"[:\s-]", "", text.rpartition("=")[2])
    if not re.fullmatch(r"[0-9A-Fa-f]{64}", digits):
        raise ValueError("expected the certificate's SHA-256, which is 32 pairs such as AB:CD")
    return bytes.fromhex(digits).hex(":").upper()


class CameraTlsConfig(Section):
    """The certificate that a camera must show, or the authority that must have signed it."""

    fingerprint: Annotated[
        tuple[Annotated[str, AfterValidator(_fingerprint)], ...], BeforeValidator(as_list)
    ] = ()
    ca: ReadableFile | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_no_switch(cls, given: object) -> object:
        if isinstance(given, str | bool):
            raise ValueError("the address switches TLS on; give {fingerprint: ...} or {ca: FILE}")
        return given

    @model_validator(mode="after")
    def _only_one(self) -> Self:
        if self.fingerprint and self.ca:
            raise ValueError("give fingerprint or ca, not both")
        return self


class HomeAssistantConfig(Section):
    """Where Home Assistant looks for devices."""

    prefix: Prefix = "homeassistant"


class MqttConfig(Section):
    """The broker, and what is sent to it. `mqtt: false` is short for `enabled: false`."""

    enabled: bool = True
    host: Text = "localhost"
    tls: Annotated[TlsConfig | None, Switch] = None
    websocket: Annotated[str | None, BeforeValidator(_websocket_path)] = None
    port: Annotated[int, Field(ge=1, le=65535)] = Field(default_factory=_default_port)
    username: ComposedText | None = None
    password_file: PasswordFile | None = None
    password: SecretStr | None = Field(default=None, validate_default=True)  # Also that of password_file.
    prefix: Prefix = "edged"
    client_id: ComposedText | None = None
    keepalive_s: Annotated[int, Field(ge=1, le=65535)] = 15
    results: Annotated[Literal["all", "changes", "none"], Lower] = "all"
    commands: bool = True
    predict: bool = False
    home_assistant: Annotated[HomeAssistantConfig | None, Switch] = None
    outbox_mb: Annotated[Number, Field(gt=0, le=100_000)] = 50.0
    retain: bool = True
    qos: Annotated[int, Field(ge=0, le=1)] = 1

    @property
    def certificates(self) -> list[Path]:
        """The files of the `tls` section."""
        return [path for path in (self.tls.ca, self.tls.cert, self.tls.key) if path] if self.tls else []

    @field_validator("host")
    @classmethod
    def _bare_host(cls, host: str) -> str:
        if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|\[?[0-9A-Fa-f.]*(:[0-9A-Fa-f.]*){2,}\]?", host):
            raise ValueError(
                "give only the broker's name or IP address; port, tls and the login have own keys"
            )
        return host.strip("[]")

    @field_validator("password")
    @classmethod
    def _from_file(cls, password: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        password = read_password(password, info.data.get("password_file"))
        if password is not None and not info.data.get("username"):
            raise ValueError("a password needs a username; add username:")
        return password


class HttpConfig(Section):
    """Where the HTTP server listens, and the token that it asks for."""

    listen: Text = "127.0.0.1:8080"
    token: SecretStr | None = None

    @field_validator("listen")
    @classmethod
    def _host_and_port(cls, listen: str) -> str:
        listen = f"127.0.0.1:{listen}" if listen.isdecimal() else listen
        parts = re.fullmatch(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\]):(\d{1,5})", listen)
        if not parts or not 0 < int(parts[1]) < 65536:
            raise ValueError("expected HOST:PORT, as in 127.0.0.1:8080")
        return listen

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr) -> SecretStr:
        if not re.fullmatch(r"[!-~]{1,512}", token.get_secret_value()):
            raise ValueError("a token is ASCII without spaces; make one with: openssl rand -hex 16")
        return token

    @property
    def host(self) -> str:
        """The address part of `listen`."""
        return self.listen.rpartition(":")[0].strip("[]")

    @property
    def port(self) -> int:
        """The port part of `listen`."""
        return int(self.listen.rpartition(":")[2])


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach the host."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
