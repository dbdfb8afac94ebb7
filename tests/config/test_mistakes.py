import os

import pytest

from edged.config.loader import load_config
from edged.core.errors import ConfigError
from tests.config.files import HEAD, SMALLEST, load, refusal

CAMERA = {
    "treshold: 0.5": "treshold: unknown key; did you mean threshold?",
    "qqq:": "qqq: unknown key; the keys here are",
    "record: true": "record: unknown key; the keys here are",
    "fsp: 1": "fsp: unknown key; did you mean fps?",
    "user: a": "user: unknown key; did you mean username?",
    "model: [a, b]": "model: expected one value, not a list",
    "password: [a]": "password: expected some text; if it starts with [ or {, put the value in single",
    "source: 0": "source: repeated key, first on line 6",
    "SOURCE: 0": "SOURCE: repeated key",
    "threshold: 50": "threshold: 50 is not between 0 and 1; write 50% as 0.5",
    "threshold: {cat: 70}": "threshold.cat: 70 is not between 0 and 1",
    "threshold: 50%": "threshold: expected a number",
    "threshold: nan": "threshold: ",
    "min_size: 1": "min_size: 1 is the whole frame",
    "fps: 0": "fps: must be greater than 0",
    "fps: inf": "fps: expected a number",
    "fps: 1,000": "fps: expected a number",
    "rotate: 45": "rotate: use 0, 90",
    "size: [640, 480]": "size: only a local camera",
    "motion: maybe": "motion: expected true or false",
    "objects: []": "objects: an empty list would keep nothing",
    "model: detecter": "model: no model is named detecter; did you mean detector?",
    "eco: true\n    motion: false": "eco: eco wakes on motion",
    "anchor: top": "anchor: must be 'bottom' or 'center'",
    "password_file: /nowhere/secret": "password_file: cannot read /nowhere/secret",
    "zones: {a: {points: [[0, 0], [640, 0], [1, 1]]}}": "zones.a.points[1][0]: 640 is not between 0 and 1",
    "zones: {a: {points: [[0, 0], [1, 1]]}}": "zones.a.points: an area needs 3 to 100",
    "zones: {a: {points: [[0, 0], [0.5, 0.5], [1, 1]]}}": "zones.a.points: these points lie on one",
    "zones: {a/b: {points: [[0, 0], [1, 0], [1, 1]]}}": "zones.a/b: a name is part of MQTT topics",
    "zones: {a: {points: [[0, 0], [1, 0], [1, 1]], size_m: [2, 6]}}": "zones.a.size_m: a size is that of a",
    **{
        f"zones: {{a: {{points: [[0, 0], [1, 0], {rest}], size_m: {size}}}}}": f"zones.a.size_m{message}"
        for rest, size, message in [
            ("[0, 1], [1, 1]", "[20, 6]", ": no rectangle on the ground looks like this zone"),
            ("[0.2, 0.2], [0, 1]", "[20, 6]", ": no rectangle"),
            ("[0.5, 0.5], [0, 1]", "[20, 6]", ": no rectangle"),
            ("[1, 0], [0, 1]", "[20, 6]", ": no rectangle"),
            ("[1, 1], [0, 1]", "20", ": expected the metres of the zone's first side and its second"),
            ("[1, 1], [0, 1]", "[20,5, 6]", ": expected the metres"),
            ("[1, 1], [0, 1]", "[20, 0]", "[1]: must be greater than or equal to 0.01"),
            ("[1, 1], [0, 1]", "[20m, 6]", "[0]: expected a number"),
        ]
    },
    "lines: {a: {points: [[0, 0], [0, 0]]}}": "lines.a.points: a line is two different points",
    "lines: {a: {points: [[0,5, 0], [1, 1]]}}": "lines.a.points[0]: a point is two numbers",
    "username: ${NO_SUCH_NAME}": "username: the environment has no variable NO_SUCH_NAME",
    '"\\e[2J": 1': "\\x1b[2J: unknown key",
}
TOP = {
    "version: 2": "version: this edged reads version 1",
    "device: front door": "device: a name is part of MQTT topics",
    "device: a+#": "device: a name is part of MQTT topics",
    "device: predict": "device: the topic predict is shared",
    "state_dir: ''": "state_dir: expected a file name",
    "mqtt: {transport: tcp}": "mqtt.transport: unknown key; the keys here are",
    "mqtt: {tsl: true}": "mqtt.tsl: unknown key; did you mean tls?",
    "mqtt: broker": "mqtt: expected indented `key: value` lines",
    "mqtt: {host: 'broker:1883'}": "mqtt.host: give only the broker's name",
    "mqtt: {Username: a, username: b}": "mqtt.USERNAME: repeated key",
    "mqtt: {prefix: a/#}": "mqtt.prefix: a prefix has",
    "mqtt: {port: 70000}": "mqtt.port: must be less than or equal to 65535",
    "mqtt: {password: a}": "mqtt.password: a password needs a username",
    "mqtt: {outbox_mb: 0,5}": "mqtt: a comma here cuts a value in two",
    "mqtt: {tls: {ca: /nowhere/ca.crt}}": "mqtt.tls.ca: cannot read",
    "http: [a,": "not valid YAML: a bracket opened here",
    "device: 'porch": "not valid YAML: a quote opened here",
    'state_dir: "C:\\state"': "not valid YAML: a backslash",
    "```": "not valid YAML: remove the ``` lines",
    "\tdevice: a": "this line is indented with a tab",
    "device: a\x07": "this line has an invisible control character",
}


@pytest.mark.parametrize("line", CAMERA)
def test_a_mistake_in_a_camera_is_given_with_its_line_and_key(line):
    message = refusal(f"{SMALLEST}    {line}\n")
    assert message.startswith(f"7: cameras.door.{CAMERA[line]}") and "\n" not in message


@pytest.mark.parametrize("line", TOP)
def test_a_mistake_elsewhere_is_given_with_its_line_and_key(line):
    message = refusal(f"{SMALLEST}{line}\n")
    assert message.startswith(f"7: {TOP[line]}") and "\n" not in message


@pytest.mark.parametrize(
    "line",
    [
        "decoder: yollo",
        "delegate: gpu",
        "delegate: {}",
        "threads: 0",
        "labels: []",
        "normalize: {std: 0}",
        "fit: x",
    ],
)
def test_a_mistake_in_a_model_is_given_with_its_line_and_key(line):
    text = SMALLEST.replace("cameras:", f"    {line}\ncameras:")
    assert refusal(text).startswith(f"4: models.detector.{line.partition(':')[0]}")


def test_all_mistakes_come_at_once_in_the_files_order():
    lines = refusal(f"{SMALLEST}    zoom: 3\n    fps: x\nlog_level: loud\n").splitlines()
    assert [line.partition(":")[0] for line in lines] == ["7", "8", "9"]


def test_with_several_models_a_camera_must_name_one():
    assert "name one of other, detector" in refusal(
        SMALLEST.replace("models:", "models:\n  other: {path: b}")
    )


@pytest.mark.parametrize("text", ["", "# nothing\n", "words", "- a", b"\x89PNG\0\0\x81", 'a: "\\UFFFFFFFF"'])
def test_what_is_no_config_is_refused(text):
    assert refusal(text)


def test_a_missing_file_a_folder_and_a_pipe_are_named(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, message in {"absent": "edged init", ".": "Is a directory", "pipe": "is a pipe"}.items():
        with pytest.raises(ConfigError, match=message):
            load_config(tmp_path / name)
    assert "is a pipe" in refusal(f"{SMALLEST}mqtt: {{tls: {{ca: {tmp_path}/pipe}}}}")


def test_an_empty_password_file_is_refused(tmp_path):
    (tmp_path / "secret").write_text("\n")
    assert "is empty" in refusal(f"{SMALLEST}mqtt: {{username: a, password_file: {tmp_path}/secret}}")


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"{SMALLEST}mqtt:\n  username: me\n  {line}\n"
            for line in (
                *(f"password: {start}hunter2" for start in "*&!@%[{'\"#`|>"),
                "password:hunter2",
                "password hunter2",
                "password=hunter2",
                "pasword: hunter2",
                "password: a: hunter2",
                "password: [hunter2]",
                "password: {hunter2}",
                "password: hunter2\n  password_file: /dev/null",
                "host: mqtt://me:hunter2@broker",
            )
        ),
        *(
            f"{HEAD}    source: {source}\n"
            for source in (
                "rtps://me:hunter2@camera/",
                "rtsp:/me:hunter2@camera/",
                "me:hunter2@camera/",
                "camera.local/video?pwd=hunter2",
                "rtsp://me:hunter2",
                "rtsp://me:hunter2@a/b@c/",
                "[rtsp://me:hunter2@camera/]",
            )
        ),
        HEAD + "    rtsp://me:hunter2@camera/\n",
        SMALLEST + "mqtt: {username: me, password: a,hunter2}",
        SMALLEST + "http: {token: hunter2 é}",
    ],
)
def test_no_mistake_shows_a_secret(text):
    assert "hunter2" not in refusal(text)


def test_a_loaded_config_does_not_print_its_secrets():
    config = load(
        f"{HEAD}    source: http://me:hunter2@camera/hunter2?key=hunter2\n"
        "mqtt: {username: me, password: hunter2}\nhttp: {token: hunter2}"
    )
    assert "hunter2" not in f"{config} {config!r} {config.cameras['door'].source}"


@pytest.mark.parametrize("key", ["path", "fallback", "labels"])
def test_an_address_in_place_of_a_file_is_refused_and_not_shown(key):
    keys = {"path": "a.tflite", key: "'https://me:secret@models.test/a'"}
    message = refusal(f"models:\n  a: {{{', '.join(f'{k}: {v}' for k, v in keys.items())}}}")
    assert message == f"2: models.a.{key}: this is an address; download the file, and give its path"


def test_each_mistake_has_its_key_and_the_file_at_fault(tmp_path):
    with pytest.raises(ConfigError) as caught:
        load(f"{SMALLEST}    fps: 0\nmqtt: {{tls: {{ca: ca.crt}}}}\n", tmp_path / "edged.yaml")
    assert [(each.key, each.file.name) for each in caught.value.mistakes] == [
        (("cameras", "door", "fps"), "edged.yaml"),
        (("mqtt", "tls", "ca"), "ca.crt"),
    ]


@pytest.mark.parametrize("source", ["http://camera/a", "rtmp://camera/a", "tcp://camera:8888"])
def test_no_network_camera_can_be_asked_for_a_size(source):
    assert "size: only a local camera" in refusal(f"{HEAD}    source: {source}\n    size: [640, 480]\n")
