"""`edged set` on files as they are saved."""

import os
import stat
import subprocess
import sys

import pytest
import yaml

from scripts.conveyor.scene import MODEL
from tests.support import needs
from tests.support.commands import run

TEXT = f"""\
# The café's belt
models:
  parts: {{path: {MODEL}, threads: 1}}
cameras:
  belt:
    source: belt.mp4  # a recording
    zones:
      old: {{points: [[0, 0], [1, 0], [1, 1]]}}
"""


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "edged.yaml").write_text(TEXT)
    return path


def test_several_changes_are_made_as_one(path):
    zone = "{points: [[0, 0], [1, 0], [0, 1]]}"
    zones = "cameras.belt.zones"
    done = run(
        "set", "-c", path, f"{zones}.new", zone, "--remove", f"{zones}.old", "cameras.belt.rotate", "-90"
    )
    assert (done.exit_code, done.stdout) == (0, f"changed {path}\n")
    assert path.read_text() == TEXT[: TEXT.index("old:")] + f"new: {zone}\n    rotate: -90\n"


def test_a_part_that_an_alert_needs_is_not_turned_off(path):
    path.write_text(text := TEXT + "http: true\nalerts:\n  down: {when: {problem: http}}\n")
    done = run("set", "-c", path, "http", "false")
    assert (done.exit_code, path.read_text()) == (78, text)
    assert "could never fire" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "reason"),
    [
        (["device", "a", "cameras.belt.fps", "0"], 78, "cameras.belt.fps: must be greater than 0"),
        (["cameras.belt.objects", "[blot]"], 78, "no label blot; did you mean bolt?"),
        (["models.parts.path", "gone.tflite"], 78, "models.parts.path: cannot read"),
        (["cameras.blet.fps", "1"], 78, "cameras.blet.source: this key is required"),
        (["on_event", "gone.py:handle"], 78, "on_event: cannot read"),
        (["cameras.belt.objects", "[a"], 78, "the value for cameras.belt.objects: not valid YAML"),
        (["mqtt.password", ""], 78, "is empty"),
        (["mqtt", "password: Shed #secret"], 78, "would end at its #"),
        (["mqtt.password", "'a' #'secret'"], 78, "would end at its #"),
        (["mqtt.username", "${NOT_SET}"], 78, "has no variable NOT_SET"),
        (["--remove", "models"], 78, "models: this key is required"),
        (["--remove", "http"], 78, "no key http"),
        (["cameras.belt.ignore[0]", "1"], 2, "set a list as a whole"),
        (["--delete", "http"], 2, "No such option"),
        (["device"], 2, "give a KEY and a VALUE"),
    ],
)
def test_a_refused_change_leaves_the_file_untouched(path, arguments, status, reason):
    before = path.stat()
    done = run("set", "-c", path, *arguments)
    assert (done.exit_code, reason in done.stderr, "secret" in done.stderr) == (status, True, False), (
        done.stderr
    )
    assert (path.read_text(), path.stat().st_ino) == (TEXT, before.st_ino)
    assert [each.name for each in path.parent.glob("*.*")] == ["edged.yaml"]


TYPED = [
    "Shed #12",
    "#12",
    "a: b",
    "[a]",
    "{a",
    "*a",
    "&a b",
    "!a",
    "- a",
    " a ",
    "|",
    "%a",
    "'a",
    "a\nb",
    "---",
]


@pytest.mark.parametrize(
    ("typed", "stored"), [*zip(TYPED, TYPED, strict=True), ("'a b'", "a b"), ("null", None)]
)
def test_a_text_is_written_whole(path, typed, stored):
    done = run("set", "-c", path, "--", "mqtt.username", "me", "mqtt.password", typed)
    assert done.exit_code == 0, done.stderr
    assert yaml.safe_load(path.read_text())["mqtt"]["password"] == stored


def test_a_key_that_also_takes_a_list_keeps_a_text_whole(path):
    labels = "[bolt, 'Nut #2', washer]"
    done = run("set", "-c", path, "models.parts.labels", labels, "cameras.belt.objects", "Nut #2")
    assert done.exit_code == 0, done.stderr
    assert yaml.safe_load(path.read_text())["cameras"]["belt"]["objects"] == "Nut #2"


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace(str(MODEL), '"${NOT_SET}"'),
        TEXT.replace("belt.mp4", "${NOT_SET}"),
        TEXT + "mqtt:\n  port: ${NOT_SET}\n",
        TEXT + "http:\n  token: ${NOT_SET}\n",
    ],
)
def test_no_variable_is_needed_that_the_change_does_not_touch(path, text):
    path.write_text(text)
    assert run("set", "-c", path, "cameras.belt.fps", "0").exit_code == 78
    done = run("set", "-c", path, "cameras.belt.zones.old.linger_s", "2")
    assert done.exit_code == 0, done.stderr
    assert path.read_text() == text.replace("]]}", "]], linger_s: 2}")


@pytest.mark.slow
@pytest.mark.parametrize("folder_is", ["rw", "ro"])
def test_a_file_that_is_mounted_by_itself_is_changed(path, folder_is):
    needs.root()
    (inside := path.with_name("inside")).mkdir()
    (inside / path.name).touch()
    script = f"""mount --bind -o {folder_is} inside inside && mount --bind edged.yaml inside/edged.yaml &&
        {sys.executable} -m edged set -c inside/edged.yaml --remove cameras.belt.zones"""
    subprocess.run(["unshare", "--mount", "sh", "-c", script], cwd=path.parent, check=True)
    assert path.read_text() == TEXT[: TEXT.index("    zones")]
    assert [each.name for each in inside.iterdir()] == [path.name]


def test_a_fault_that_was_there_before_is_only_a_warning(path):
    path.write_text(TEXT.replace(str(MODEL), "later.tflite"))
    done = run("set", "-c", path, "cameras.belt.fps", "2")
    assert (done.exit_code, "warning: " in done.stdout, "fps: 2" in path.read_text()) == (0, True, True)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be"), ("", "cp1252")],
)
def test_the_encoding_and_the_line_ends_stay(path, mark, encoding, line_end):
    def saved(text):
        return (mark + text).replace("\n", line_end).encode(encoding)

    path.write_bytes(saved(TEXT))
    assert run("set", "-c", path, "mqtt.username", "René").exit_code == 0
    assert path.read_bytes() == saved(TEXT + "mqtt:\n  username: René\n")


def test_a_link_the_owner_and_the_mode_stay(path):
    needs.root()
    os.chown(path, 65534, 65533)
    path.chmod(0o640)
    (link := path.with_name("link.yaml")).symlink_to(path)
    assert run("set", "-c", link, "device", "box").exit_code == 0
    status = path.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (65534, 65533, 0o640)
    assert link.is_symlink() and path.read_text() == TEXT + "device: box\n"


def test_commands_that_run_together_lose_no_change(path):
    changes = {"device": "box", "log_level": "debug", "http": "true"}
    command = [sys.executable, "-m", "edged", "set", "-c", path]
    assert [each.wait() for each in [subprocess.Popen([*command, *pair]) for pair in changes.items()]] == [
        0
    ] * 3
    assert all(f"{key}: {value}\n" in path.read_text() for key, value in changes.items())


@pytest.mark.parametrize("arguments", [["a." * 2000 + "a", "1"], ["--remove", "a." * 2000 + "a"]])
def test_a_key_that_is_too_deep_gets_a_message(path, arguments):
    done = run("set", "-c", path, *arguments)
    assert (done.exit_code, "at most 16 names" in done.stderr, path.read_text()) == (2, True, TEXT)
