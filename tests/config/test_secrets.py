"""A password is read exactly as it was typed, or refused. It is never guessed."""

import random
import string
from pathlib import Path

import pytest

from edged.config.loader import parse_config
from edged.config.values import read_secret
from edged.core.errors import ConfigError, InputError

CONFIG = "# Küche und Gästezimmer\nmodels: {a: {path: a.tflite}}\ncameras:\n  door:\n    %s\n"
LOGIN = "source: rtsp://camera.local/\n    username: me\n    password: %s"


def password(line, encoding):
    config = parse_config((CONFIG % line).encode(encoding), Path("edged.yaml")).config
    return config.cameras["door"].source.passwords[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_password_file_in_unicode_is_read_exactly(tmp_path, encoding):
    chance, letters = random.Random(1), string.printable[:94] + "éüñß"
    made = ["".join(chance.choices(letters, k=chance.randint(1, 24))) for _ in range(100)]
    for secret in ["ä", "°", "ID3x", "e\u0301", " a ", *made]:
        (tmp_path / "secret").write_bytes(f"{secret}\r\n".encode(encoding))
        assert read_secret(tmp_path / "secret") == secret


def test_blank_lines_after_a_password_are_no_part_of_it(tmp_path):
    (tmp_path / "secret").write_text("a b \n  \n\t\n")
    assert read_secret(tmp_path / "secret") == "a b "


@pytest.mark.parametrize("data", ["pässword".encode("cp1252"), "пароль".encode("cp1251"), bytes(8)])
def test_any_other_password_file_is_refused(tmp_path, data):
    (tmp_path / "secret").write_bytes(data)
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_secret(tmp_path / "secret")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("secret", ["ä", "°", "e\u0301", "пароль"])
def test_a_password_in_a_config_in_unicode_is_read_exactly(secret, encoding):
    assert password(LOGIN % secret, encoding) == secret


def test_a_password_in_ascii_is_read_whatever_the_encoding():
    assert password(LOGIN % '"p\\xe4ss"', "cp1252") == "päss"


@pytest.mark.parametrize("line", [LOGIN % "hünter", "source: rtsp://me:hünter@camera.local/"])
def test_a_password_that_would_be_a_guess_is_refused_unshown(line):
    with pytest.raises(ConfigError, match=r"yaml:[57]: cameras.door.*save the file as UTF-8") as raised:
        password(line, "cp1252")
    assert "nter" not in str(raised.value)
