"""A board's life from install to uninstall. Each step builds on the last, so they are one test."""

import json
import re
import shlex
import shutil
import time

import pytest

from scripts.conveyor.scene import LABELS, MODEL
from tests.device.board import LIFETIME_S, booted, copy_checkout, provided
from tests.support.edgetpu import FakeEdgeTpu
from tests.support.models import outline_model
from tests.support.waiting import wait_for

FILES = "/srv/files"
INSTALL = f"{FILES}/edged/scripts/install --wheels {FILES}/wheels"
CONFIG = "/etc/edged/edged.yaml"
DROP_IN = "/etc/systemd/system/edged.service.d/test.conf"
GOOD = f"""\
device: ${{BOARD_NAME}}
health_interval_s: 1
mqtt:
  host: localhost
models:
  parts:
    path: {FILES}/model.tflite
    labels: {list(LABELS)}
cameras:
  belt:
    source: /srv/belt.mp4
    loop: true
    motion: false
    objects: null
"""
BOLTS_ONLY = GOOD.replace("objects: null", "objects: [bolt]")
BAD = GOOD.replace("objects: null", "treshold: 0.4")
REFUSAL = "edged.yaml:14: cameras.belt.treshold"
GATE = [[["lines", "gate", "points"], [[0.5, 0], [0.5, 1]]]]
POST_TO_THE_PAGE = """
import http.client, sys
page = http.client.HTTPConnection("127.0.0.1", 8080)
page.request("POST", "/page/save", sys.argv[1], {"Authorization": "Bearer " + sys.argv[2]})
print(page.getresponse().read().decode())
"""
SEND_TO_THE_HELPER = """
import socket, sys
helper = socket.socket(socket.AF_UNIX)
helper.connect("/run/edged-save.socket")
helper.sendall(sys.argv[1].encode())
helper.shutdown(socket.SHUT_WR)
print(helper.makefile().read())
"""


@pytest.fixture
def board(tmp_path, clip):
    files = copy_checkout(tmp_path / "files/edged").parent
    shutil.copytree(provided("wheels"), files / "wheels")
    shutil.copy(clip.path, files / "belt.mp4")
    shutil.copy(MODEL, files / "model.tflite")
    shutil.copy(FakeEdgeTpu(tmp_path / "edgetpu").library, files)
    outline_model(files / "edgetpu.tflite", (1, 64, 64, 3), [(1, 3)], dtype="uint8", quantization=(0.004, 0))
    with booted(files) as board:
        yield board


@pytest.mark.timeout(LIFETIME_S)
@pytest.mark.slow
def test_life_of_a_board(board):
    for step in (
        unsuitable_systems_are_refused_untouched,
        installs_with_no_network,
        init_replaces_the_example_config,
        bad_first_config_is_not_retried,
        starts_with_camera_and_broker_away,
        results_come_once_they_are_there,
        sandbox_leaves_the_figures_readable,
        watchdog_replaces_a_frozen_daemon,
        saved_edit_is_applied_live,
        page_saves_though_the_service_cannot_write,
        helper_refuses_other_keys_and_other_users,
        save_can_be_turned_off,
        bad_edit_is_refused,
        restart_on_the_bad_file_runs_the_last_good_one,
        doctor_tries_as_the_service_user,
        upgrade_keeps_config_and_state,
        coral_environment_runs_in_the_sandbox,
        upgrade_that_cannot_be_built_changes_nothing,
        upgrade_cut_off_by_a_hangup_changes_nothing,
        upgrade_that_does_not_start_is_undone,
        stops_cleanly,
        uninstall_keeps_config_and_state,
    ):
        print(time.strftime("%X"), step.__name__)
        try:
            step(board)
        except BaseException:
            print(journal(board, "--lines=60"))
            raise


def unit(board, name):
    return board.run(f"systemctl show --value --property {name} edged")


def journal(board, options=""):
    return board.run(f"journalctl --sync; journalctl --unit edged --output cat {options}")


def status(board):
    return board.attempt("systemctl status --full --lines=0 edged")[1]


def wait_for_status(board, *texts):
    wait_for(lambda: all(text in status(board) for text in texts), lambda: f"{texts} in:\n{status(board)}")


def messages(board, topic, count=1):
    """The next ones; a retained one may be from an earlier run."""
    lines = board.run(f"mosquitto_sub -R -t edged/pole/{topic} -C {count} -W 60").splitlines()
    return [json.loads(line) for line in lines]


def wait_for_health(board, matches):
    def matching():
        seen.extend(messages(board, "health"))
        return matches(seen[-1]) and seen[-1]

    seen = []
    return wait_for(matching, lambda: f"another health than {seen[-1]}")


def wait_for_detections(board):
    def detections():
        return [
            found for result in messages(board, "camera/belt/result", 3) for found in result["detections"]
        ]

    return wait_for(detections, "a detection")


def installed(board):
    """All that an install decides."""
    unit_file = "/etc/systemd/system/edged.service"
    return board.run(f"readlink /opt/edged/c*; ls /opt/edged/releases; edged --version; cat {unit_file}")


def unsuitable_systems_are_refused_untouched(board):
    assert "sudo" in board.fail(f"runuser -u nobody -- {INSTALL}")
    assert "no wheels in /srv/typo" in board.fail(f"{INSTALL} --wheels /srv/typo")
    for disguise, refusal in {
        "sys.maxsize = 2**31 - 1": "is 32-bit",
        "sys.version_info = (3, 13, 0)": "--coral needs Python 3.11",
    }.items():
        board.write("/srv/python", f'#!/bin/sh\nexec python3 -c "import sys; {disguise}; $3"')
        assert refusal in board.fail(f"chmod +x /srv/python; {INSTALL} --coral --python /srv/python")
    board.fail("id edged || test -e /opt/edged || test -e /etc/edged")


def installs_with_no_network(board):
    listing = f"find {FILES}/edged | sort"
    before = board.run(listing)
    board.run(f"umask 077; {INSTALL}")
    assert board.run(listing) == before
    assert board.run(f"stat -c '%U:%G %a' {CONFIG}") == "root:edged 640"
    board.run(f"cmp {CONFIG} {FILES}/edged/config/edged.yaml")
    assert set(board.run("id -Gn edged").split()) == {"edged", "video", "render", "plugdev"}
    rules = board.run("cat /etc/udev/rules.d/*edged*")
    assert "18d1" in rules and "apex" not in rules
    assert board.run("systemd-analyze verify --recursive-errors=no edged.service") == ""
    assert (unit(board, "UnitFileState"), unit(board, "ActiveState")) == ("enabled", "inactive")
    assert "version" in board.run("runuser -u nobody -- edged --version")


def init_replaces_the_example_config(board):
    board.run(
        f"edged init --camera {FILES}/belt.mp4 --model {FILES}/model.tflite --broker localhost --keep-failed"
    )
    assert "belt.mp4" in board.run(f"cat {CONFIG}")
    assert board.run(f"stat -c '%U:%G %a' {CONFIG}") == "root:edged 640"
    board.run("runuser -u edged -- edged check")


def bad_first_config_is_not_retried(board):
    board.write("/etc/edged/environment", "BOARD_NAME=pole\n")
    board.write(CONFIG, BAD)
    board.fail("systemctl start edged")
    wait_for(lambda: unit(board, "SubState") == "failed", lambda: status(board))
    assert (unit(board, "ExecMainStatus"), unit(board, "NRestarts")) == ("78", "0")
    assert REFUSAL in journal(board)


def starts_with_camera_and_broker_away(board):
    board.write(CONFIG, GOOD.replace("/srv/belt.mp4", "rtsp://127.0.0.1:8554/belt").replace("loop: true", ""))
    board.run("systemctl start edged")
    wait_for_status(board, "active (running)", "cameras.belt", "mqtt")
    assert "127.0.0.1:8554" in journal(board) and "localhost:1883" in journal(board)
    assert board.run(f"stat -c %U /proc/{unit(board, 'MainPID')}") == "edged"


def results_come_once_they_are_there(board):
    board.run(f"systemctl start mosquitto; cp {FILES}/belt.mp4 /srv")
    board.write(CONFIG, GOOD)
    board.run("systemctl reload edged")
    assert {found["label"] for found in wait_for_detections(board)} <= set(LABELS)
    wait_for_health(board, lambda health: health["state"] == "ok")


def sandbox_leaves_the_figures_readable(board):
    assert re.search(r"Seccomp:\s+2", board.run(f"cat /proc/{unit(board, 'MainPID')}/status"))
    assert (unit(board, "DevicePolicy"), unit(board, "DeviceAllow")) == ("auto", "")
    health = wait_for_health(board, lambda health: health["system"]["cpu_percent"])
    assert health["system"]["memory_mb"] > 0 and health["system"]["disk_free_mb"] > 0
    # nspawn denies adjtimex to the whole board, so all that can be seen is that the unit allows it.
    assert {"adjtimex", "clock_adjtime", "memfd_create"} <= set(unit(board, "SystemCallFilter").split())
    assert health["models"]["parts"]["loads"] == 1


def watchdog_replaces_a_frozen_daemon(board):
    board.write(DROP_IN, "[Service]\nWatchdogSec=6\n")
    board.run("systemctl daemon-reload; systemctl restart edged")
    frozen = unit(board, "MainPID")
    assert frozen != "0"
    board.run(f"kill -STOP {frozen}; rm {DROP_IN}; systemctl daemon-reload")
    wait_for(lambda: (unit(board, "NRestarts"), unit(board, "SubState")) == ("1", "running"), "the restart")
    assert "Watchdog timeout" in journal(board)
    board.fail(f"test -e /proc/{frozen}")
    wait_for_detections(board)


def saved_edit_is_applied_live(board):
    process = unit(board, "MainPID")
    before = messages(board, "health")[0]["config"]["sha256"]
    board.write("/etc/edged/draft", BOLTS_ONLY)
    board.run(f"chmod 640 /etc/edged/draft; mv /etc/edged/draft {CONFIG}")
    health = wait_for_health(board, lambda health: health["config"]["sha256"] != before)
    assert (health["config"]["state"], health["models"]["parts"]["loads"]) == ("applied", 1)
    assert {found["label"] for found in wait_for_detections(board)} == {"bolt"}
    assert unit(board, "MainPID") == process


def saving(board, program, changes):
    """The command that runs this program with a request to save."""
    request = {"sha256": board.run(f"sha256sum {CONFIG}").split()[0], "camera": "belt", "changes": changes}
    return shlex.join(["python3", "-c", program, json.dumps(request)])


def page_saves_though_the_service_cannot_write(board):
    board.write(CONFIG, text := f"http: true # for the page\n{BOLTS_ONLY}")
    board.run("systemctl reload edged")
    process = unit(board, "MainPID")
    assert board.run(f"{saving(board, POST_TO_THE_PAGE, GATE)} $(edged page --token)") == "{}"
    assert (
        board.run(f"cat {CONFIG}") == text + "    lines:\n      gate:\n        points: [[0.5, 0], [0.5, 1]]"
    )
    assert board.run(f"stat -c '%U:%G %a' {CONFIG}") == "root:edged 640"
    wait_for(lambda: messages(board, "camera/belt/event")[0].get("line") == "gate", "a crossing")
    assert unit(board, "MainPID") == process
    assert "Read-only" in board.fail(f"nsenter --mount --target {process} touch {CONFIG}")

    board.run(f"chown nobody {CONFIG}")  # As a user does who wants to edit it without sudo.
    board.run(f"{saving(board, POST_TO_THE_PAGE, [[['lines', 'gate'], 'door']])} $(edged page --token)")
    assert board.run(f"grep -c door: {CONFIG}; stat -c %U {CONFIG}; chown root {CONFIG}") == "1\nnobody"


def helper_refuses_other_keys_and_other_users(board):
    before = board.run(f"cat {CONFIG}")
    for change in (["source"], "/srv/other.mp4"), (["zones", "a", "classify"], "parts"):
        answer = board.run(f"runuser -u edged -- {saving(board, SEND_TO_THE_HELPER, [*GATE, change])}")
        assert "cannot be saved from the page" in json.loads(answer)["refused"]
    assert "PermissionError" in board.fail(f"runuser -u nobody -- {saving(board, SEND_TO_THE_HELPER, GATE)}")
    assert board.run(f"cat {CONFIG}") == before


def save_can_be_turned_off(board):
    drop_in = "/etc/systemd/system/edged-save.socket.d/off.conf"
    board.write(drop_in, "[Socket]\nSocketUser=root\n")
    board.run("systemctl daemon-reload; systemctl restart edged")
    answer = board.run(f"{saving(board, POST_TO_THE_PAGE, GATE)} $(edged page --token)")
    assert "edged-save.socket gave no answer" in answer
    board.fail(f"grep gate {CONFIG}")
    board.run(f"rm {drop_in}; systemctl daemon-reload")


def bad_edit_is_refused(board):
    process = unit(board, "MainPID")
    board.write(CONFIG, BAD)
    board.fail("systemctl reload edged")
    wait_for_status(board, "active (running)", REFUSAL)
    wait_for_health(board, lambda health: health["config"]["state"] == "rejected")
    assert unit(board, "MainPID") == process


def restart_on_the_bad_file_runs_the_last_good_one(board):
    board.run("systemctl restart edged")
    wait_for_status(board, "active (running)", REFUSAL)
    assert {found["label"] for found in wait_for_detections(board)} == {"bolt"}
    board.write(CONFIG, GOOD)
    board.run("systemctl reload edged")


def doctor_tries_as_the_service_user(board):
    doctor = "edged doctor"
    assert "service's user" not in board.attempt(doctor)[1]
    board.run(f"chmod 600 {FILES}/model.tflite")
    assert "service's user" in board.fail(doctor)
    board.run(f"chmod 644 {FILES}/model.tflite; systemctl reload edged")


def upgrade_keeps_config_and_state(board):
    old = board.run("readlink /opt/edged/current")
    last_event = messages(board, "camera/belt/event")[0]
    board.run(f"""sed -i 's/^__version__ = .*/__version__ = "98.0"/' {FILES}/edged/edged/__init__.py""")
    assert "libedgetpu" in board.run(f"{INSTALL} --coral")
    assert messages(board, "health")[0]["version"] == "98.0"
    assert messages(board, "camera/belt/event")[0]["seq"] > last_event["seq"]
    assert board.run(f"cat {CONFIG}") == GOOD.strip()
    board.fail(f"test -e {old}")


def coral_environment_runs_in_the_sandbox(board):
    assert "apex" in board.run("id -Gn edged") and "apex" in board.run("cat /etc/udev/rules.d/*edged*")
    board.write("/srv/edgetpu", "fill 200")
    board.run(
        f"cp {FILES}/libedgetpu.so.1 /usr/lib; echo FAKE_EDGETPU_CTL=/srv/edgetpu >> /etc/edged/environment"
    )
    model = f"models:\n  tpu: {{path: {FILES}/edgetpu.tflite, python: /opt/edged/coral/bin/python}}\n"
    board.write(CONFIG, GOOD.replace("models:\n", model) + "    model: tpu\n")
    board.run("systemctl restart edged")
    tpu = wait_for_health(board, lambda health: health["models"]["tpu"]["inferences"])["models"]["tpu"]
    assert (tpu["runtime"], tpu["delegate"]) == ("tflite-runtime 2.14.0", "edgetpu")
    board.write(CONFIG, GOOD)
    board.run("systemctl reload edged")


def upgrade_that_cannot_be_built_changes_nothing(board):
    before = installed(board), unit(board, "MainPID")
    board.run(f"mkdir /srv/few; cp {FILES}/wheels/setuptools* /srv/few")
    assert "every wheel" in board.fail(f"{INSTALL} --wheels /srv/few")
    assert (installed(board), unit(board, "MainPID")) == before


def upgrade_cut_off_by_a_hangup_changes_nothing(board):
    before = installed(board), unit(board, "MainPID")
    board.run(f"systemd-run --unit upgrade {INSTALL}")
    wait_for(lambda: board.attempt("ls -d /opt/edged/releases/*/source")[0] == 0, "the build")
    assert "Another scripts/install" in board.fail(INSTALL)
    board.run("systemctl kill --signal HUP upgrade")
    wait_for(lambda: board.attempt("systemctl is-failed upgrade")[0] == 0, "the installer to end")
    assert (installed(board), unit(board, "MainPID")) == before


def upgrade_that_does_not_start_is_undone(board):
    before = installed(board)
    broken = 'import sys\n__version__ = "99.0"\nif "run" in sys.argv:\n    sys.exit("a planted fault")\n'
    board.write(f"{FILES}/edged/edged/__init__.py", broken)
    board.run(f"echo '# New.' >> {FILES}/edged/systemd/edged.service")
    output = board.fail(INSTALL)
    assert "a planted fault" in output and "still in place" in output
    assert (installed(board), unit(board, "SubState")) == (before, "running")
    assert messages(board, "health")[0]["version"] == "98.0"
    wait_for_detections(board)


def stops_cleanly(board):
    process = unit(board, "MainPID")
    run = unit(board, "InvocationID")
    board.run("systemctl stop edged")
    assert (unit(board, "Result"), unit(board, "ActiveState")) == ("success", "inactive")
    assert board.run("mosquitto_sub -t edged/pole/status -C 1 -W 60") == "offline"
    assert board.run("mosquitto_sub -t edged/pole/camera/belt/status -C 1 -W 60") == "offline"
    log = board.run(f"journalctl --sync; journalctl _SYSTEMD_INVOCATION_ID={run} + INVOCATION_ID={run}")
    assert process in log and "Traceback" not in log and "SIGKILL" not in log


def uninstall_keeps_config_and_state(board):
    kept = "find /etc/edged /var/lib/edged -type f ! -name '*-wal' ! -name '*-shm' ! -name '*.partial' | sort"
    board.run("systemctl start edged")
    before = board.run(kept)
    for _ in range(2):
        board.run(f"{INSTALL} --uninstall")
    assert board.run(kept) == before and "/var/lib/edged/" in before
    assert board.run("find /opt /usr/local/bin /etc/systemd /etc/udev -name '*edged*' ! -name '*.d'") == ""
    assert board.run("find /proc -maxdepth 1 -user edged") == ""
    board.fail("test -e /run/edged-save.socket")
    assert unit(board, "LoadState") == "not-found"
