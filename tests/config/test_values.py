import codecs
import unicodedata
from pathlib import Path

import pytest

from edged.config.camera import CameraConfig
from edged.config.loader import load_config
from tests.config.files import HEAD, SMALLEST, door, load

TYPED = """\
device: porch
mqtt:
  username: 'René'
  password: "it is #1"
models:
  detector:
    path: ssd.tflite
cameras:
  door:
    source: rtsp://camera.local/stream
    threshold: 0.25
    motion: false
    anchor: center
    objects: ['café', "traffic light"]
"""
SAVED = {
    "mark": codecs.BOM_UTF8 + TYPED.encode(),
    **{name: TYPED.encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")},
    "crlf": TYPED.replace("\n", "\r\n"),
    "cr": TYPED.replace("\n", "\r"),
    "no last line end": TYPED.rstrip(),
    "dos end mark": TYPED + "\x1a",
    "trailing blanks": TYPED.replace("\n", " \t\n\n"),
    "tabs": TYPED.replace("  ", "\t"),
    "tab after colon": TYPED.replace(": ", ":\t"),
    "no-break spaces": TYPED.replace("  ", "\xa0\xa0").replace(": ", ":\xa0"),
    "curly": TYPED.replace(" '", " ‘")
    .replace("['", "[‘")
    .replace("'", "’")
    .replace(' "', " “")
    .replace('"', "”"),
    "german quotes": TYPED.replace(' "', " „").replace('"', "“"),
    "decomposed": unicodedata.normalize("NFD", TYPED),
    "capitals": TYPED.replace("mqtt", "MQTT")
    .replace("source: rtsp", "Source: RTSP")
    .replace("center", "Center"),
    "spreadsheet words": TYPED.replace("false", "FALSE").replace("0.25", "0,25"),
    "document marks": f"---\n{TYPED}...\n---\n",
    "indented": "".join(f"  {line}\n" for line in TYPED.splitlines()),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_means_the_same_however_it_was_saved(form):
    config = load(SAVED[form])
    assert config == load(TYPED)
    assert config.mqtt.password.get_secret_value() == "it is #1"
    assert config.cameras["door"].objects == ("café", "traffic light")


@pytest.mark.parametrize(
    "text", ["no", "on", "0123", "10:00", "1e3", "1_000", "2026-01-01", "0x1F", "1.10", "a#b"]
)
def test_text_stays_as_it_was_typed(text):
    camera = door(f"username: {text}", f"password: {text}", f"objects: [{text}]")
    assert (camera.source.username, camera.source.passwords, camera.objects) == (text, (text,), (text,))


def test_names_that_yaml_would_take_for_other_things_stay_names():
    config = load("device: 007\n" + SMALLEST.replace("door", "no").replace("detector", "1"))
    assert (config.device, config.cameras["no"].model) == ("007", "1")


@pytest.mark.parametrize(
    ("line", "key", "value"),
    [
        ("fps: MAX", "fps", None),
        ("fps:", "fps", 5),
        ("rotate: -90", "rotate", 270),
        ("loop: Yes", "loop", True),
        ("objects: person", "objects", ("person",)),
        ("objects: [null]", "objects", ("null",)),
        ("threshold: {cat: .7}", "threshold", {"default": 0.5, "cat": 0.7}),
        ("threshold: {Default: 0.3}", "threshold", {"default": 0.3}),
        ("ignore: [[0, 0], [1, 0], [1, 1]]", "ignore", (((0, 0), (1, 0), (1, 1)),)),
        ("mask: [[0, 0], [1, 0], [1, 1]]", "mask", (((0, 0), (1, 0), (1, 1)),)),
    ],
)
def test_short_forms(line, key, value):
    assert getattr(door(line), key) == value


@pytest.mark.parametrize("size", ["[1280, 720]", "1280x720", "1280 × 720"])
def test_sizes(size):
    assert load(f"{HEAD}    source: 0\n    size: {size}\n").cameras["door"].size == (1280, 720)


def test_none_in_code_is_the_default_as_in_the_file():
    assert CameraConfig(source="0", fps=None).fps == 5


def test_switches_stand_for_sections():
    config = load(SMALLEST + "http: true\nmqtt: {tls: yes, home_assistant: off}")
    assert (config.http.port, config.mqtt.port, config.mqtt.home_assistant) == (8080, 8883, None)


def test_values_come_from_the_environment_and_stay_text(monkeypatch):
    monkeypatch.setenv("SECRET", "a: [b #${c}")
    assert door("username: $${USER}", "password: x${SECRET}").source.passwords == ("xa: [b #${c}",)
    assert door("username: $${USER}").source.username == "${USER}"


def test_cameras_can_share_settings_through_anchors():
    config = load(
        HEAD.replace("door:", "a: &a {source: 0, fps: 1, rotate: 90}")
        + "  b: &b {source: 1, fps: 2, loop: true}\n  c: {<<: [*a, *b], rotate: 180}"
    )
    shared = config.cameras["c"]
    assert (shared.fps, shared.loop, shared.rotate) == (1, True, 180)


def test_paths_start_at_the_files_folder(tmp_path, monkeypatch):
    (tmp_path / "secret").write_bytes(" pass word\r\n".encode("utf-16"))
    text = f"{HEAD}    source: clips/a.mp4\nmqtt: {{username: me, password_file: secret}}\nstate_dir: ~/state"
    (tmp_path / "edged.yaml").write_text(text)
    monkeypatch.chdir(tmp_path.parent)
    config = load_config(Path(tmp_path.name, "edged.yaml")).config
    assert config.models["detector"].path == tmp_path / "ssd.tflite"
    assert config.cameras["door"].source.address == str(tmp_path / "clips/a.mp4")
    assert config.mqtt.password.get_secret_value() == " pass word"
    assert config.state_dir == Path.home() / "state"


@pytest.mark.parametrize(
    "text", ["cafe\u0301", "\u212b", "a\u00a0b", "1\u202fPM", "a\tb", "a “b” c", "hW`SVy"]
)
@pytest.mark.parametrize("quote", ["", "'"])
@pytest.mark.parametrize("indent", ["  ", "\t"])
def test_secrets_and_paths_are_used_as_they_are_typed(tmp_path, text, quote, indent):
    (tmp_path / text).write_bytes(f"{text}\r\n".encode())
    typed = f"{quote}{text}{quote}"
    config = load(
        f"mqtt:\n  username: ‘it’s me’\n  password: {typed}\n"
        f"models:\n  a:\n    path: {typed}\n    decoder: {quote}{text}.py:A{quote}\n"
        f"cameras:\n  a: {{source: {typed}, username: a, password_file: {typed}}}\n".replace("  ", indent),
        tmp_path / "edged.yaml",
    )
    source = config.cameras["a"].source
    assert (config.mqtt.password.get_secret_value(), *source.passwords) == (text, text)
    assert [config.models["a"].path, Path(source.address)] == [tmp_path / text] * 2
    assert config.models["a"].decoder_file == tmp_path / f"{text}.py"


def test_a_label_matches_however_its_accents_and_spaces_are_typed():
    typed = "cafe\u0301\u00a0cup"
    camera = door(f"objects: [{typed}]", f"threshold: {{{typed}: 0.1}}", f"merge: {{{typed}: [a]}}")
    assert camera.objects == tuple(camera.merge) == ("café cup",)
    assert camera.threshold_for("café cup") == 0.1
