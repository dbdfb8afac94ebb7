"""The figures in `health`, and the log of problems."""

import logging

import pytest

from edged.core.problems import ProblemLog
from edged.daemon.system import System

FIRMWARE = "sys/devices/platform/soc/soc:firmware"


def figures(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    return System(root / "not/made/yet", root).measure()


def test_what_a_machine_cannot_give_is_null(tmp_path):
    given = figures(tmp_path, {})
    assert (given["temperature_c"], given["throttled"]) == (None, None)
    assert given["disk_free_mb"] > 0


def test_the_temperature_is_in_degrees(tmp_path):
    assert figures(tmp_path, {"sys/class/thermal/thermal_zone0/temp": "51540\n"})["temperature_c"] == 51.5


@pytest.mark.parametrize(
    ("file", "content", "throttled"),
    [
        ("get_throttled", "0\n", False),
        ("get_throttled", "50000\n", False),  # It has been, and is no longer.
        ("get_throttled", "50005\n", True),
        ("raspberrypi-hwmon/hwmon/hwmon1/in0_lcrit_alarm", "1\n", True),
    ],
)
def test_throttling_means_now(tmp_path, file, content, throttled):
    assert figures(tmp_path, {f"{FIRMWARE}/{file}": content})["throttled"] is throttled


def test_a_camera_that_stays_away_for_a_day_costs_a_line_an_hour(caplog):
    caplog.set_level(logging.INFO, "edged")
    problem_log = ProblemLog()
    for second in range(86400):
        problem_log.update({"cameras.door": "refused"}, second)
    problem_log.update({}, 86400)
    assert caplog.messages == [
        "cameras.door: refused",
        *["cameras.door: still: refused"] * 23,
        "cameras.door: working again",
    ]


def test_a_camera_that_flaps_costs_a_line_a_minute_and_the_log_ends_true(caplog):
    caplog.set_level(logging.INFO, "edged")
    problem_log = ProblemLog()
    for second in range(3700):
        problem_log.update({"cameras.door": "refused"} if second % 2 and second < 3600 else {}, second)
    assert len(caplog.messages) <= 20 + 62
    assert caplog.messages[-1] == "cameras.door: working again"
