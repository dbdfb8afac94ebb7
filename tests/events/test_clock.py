"""A wall clock that is wrong, or steps, deletes, resets and moves nothing for good."""

import tracemalloc

import pytest

from edged.events import log
from edged.events.periods import local_timestamp
from edged.events.reader import Reader
from tests.events.looking import DAY, NOON, busy_hours, total
from tests.support.history import STEP, Board, event, listed

YEAR = 365 * DAY
SHOP = {"step": STEP | {"in": "left", "reset_at": "03:00"}}


def inside(board):
    return board.state["lines"]["step"]["inside"]


@pytest.mark.parametrize("wrong", [20.0, NOON - 5 * 3600, NOON + 600, NOON + 400 * DAY])
def test_what_happened_before_the_clock_was_set_moves_to_its_true_time(tmp_path, wrong):
    earlier = Board(tmp_path, NOON - DAY)
    kept = earlier.cross()
    earlier.stop()
    board = Board(tmp_path, wrong, synced=False, outputs=["mqtt"])
    sent = board.cross()
    board.wait(3600)
    sent += board.cross()
    board.step_clock(NOON + 3600 - board.now)
    sent += board.cross(type="left")
    board.wait(1800)
    assert board.waiting() == sent  # A repeat is the same as what was first sent.
    board.stop()
    found = listed(Reader(tmp_path))
    assert found[:2] == [
        kept[0],
        sent[0] | {"time": "2026-06-10T12:00:00.000Z", "published_time": sent[0]["time"]},
    ]
    assert [each["time"][11:19] for each in found[2:]] == ["13:00:00", "13:00:00"]
    assert busy_hours(Reader(tmp_path)) == {"12": (1, 3600), "13": (1, 1800)}


@pytest.mark.parametrize("step_s", [-DAY, DAY])
def test_a_departure_that_is_told_after_the_clock_was_set_gets_its_true_time(tmp_path, step_s):
    board = Board(tmp_path, NOON - step_s, synced=False)
    board.wait(60)
    last_seen = board.now - 2
    board.step_clock(step_s)
    board.log.append([event(last_seen, "left")])
    board.stop()
    assert listed(Reader(tmp_path))[0]["time"] == "2026-06-10T12:00:58.000Z"


def test_events_from_before_a_power_cut_keep_their_times_when_the_clock_is_set(tmp_path):
    board = Board(tmp_path, NOON)
    sent = board.add([event(NOON + 60, "appeared"), event(NOON + 60)])
    board.kill()
    board = Board(tmp_path, NOON, synced=False)  # It starts at the time that it last saved, before the cut.
    board.wait(120, watching=())
    board.step_clock(5 * 3600)
    board.stop()
    *found, left = listed(Reader(tmp_path))
    assert (found, left["time"], busy_hours(Reader(tmp_path))) == (sent, sent[0]["time"], {"12": (1, 0)})


@pytest.mark.parametrize("synced", [True, False])
@pytest.mark.parametrize("for_s", [3, 1800])
@pytest.mark.parametrize("step_s", [30 * DAY, 19 * YEAR, -400 * DAY])
def test_a_clock_that_leaps_and_returns_loses_and_moves_nothing(tmp_path, synced, for_s, step_s):
    board = Board(tmp_path, NOON, synced, keep_days=1)
    before = board.cross(12)
    board.wait(600)
    board.step_clock(step_s)
    board.log.flush()  # As when the owner looks.
    board.wait(for_s, step_s=3)
    (meanwhile,) = board.cross()
    board.step_clock(-step_s)
    board.wait(60)
    *found, last = listed(board.reader)
    assert (found, last["published_time"], last["time"][:13]) == (before, meanwhile["time"], "2026-06-10T12")
    assert busy_hours(board.reader) == {"12": (13, 660 + for_s)}


@pytest.mark.parametrize("reboots", [False, True])
def test_a_clock_that_stays_19_years_ahead_deletes_only_as_time_really_passes(tmp_path, reboots):
    board = Board(tmp_path, NOON, keep_days=7)
    sent = board.cross(3)
    board.step_clock(19 * YEAR)
    for _ in range(3):
        board.wait(2 * DAY, step_s=3600)
        board.kill()
        board = Board(tmp_path, board.now if reboots else board.clocks, keep_days=7)
        board.wait(60)
        assert listed(board.reader) == sent
    board.wait(1.2 * DAY, step_s=3600)
    assert (listed(board.reader), total(board.reader)) == ([], 3)


def test_one_boot_with_a_date_that_is_days_ahead_deletes_nothing(tmp_path):
    board = Board(tmp_path, NOON, keep_days=2)
    sent = board.cross()
    board.stop()
    for now in (NOON + 5 * DAY, NOON + 4 * 3600, NOON + 8 * 3600):
        board = Board(tmp_path, now, keep_days=2)
        board.wait(3 * 3600, step_s=600)
        assert listed(board.reader) == sent
        board.stop()


def test_keep_days_holds_on_a_board_that_is_off_every_night(tmp_path):
    stopped = NOON - DAY
    for day in range(12):
        board = Board(tmp_path, stopped, synced=False, keep_days=5)  # It has no clock battery.
        board.wait(30)
        board.clocks.synced = True
        board.step_clock(NOON + day * DAY - board.now)
        board.cross()
        board.wait(8 * 3600, step_s=600)
        board.kill()
        stopped = board.now
    # The last night does not count until the next boot has borne it out.
    assert [each["time"][8:10] for each in listed(Reader(tmp_path))] == ["16", "17", "18", "19", "20", "21"]


def test_counts_are_reset_once_a_day_even_if_edged_was_off_then(tmp_path):
    board = Board(tmp_path, NOON, lines=SHOP)
    board.wait(30), board.cross(5, way="in")
    board.wait(14.9 * 3600, step_s=60)
    assert inside(board) == 5
    board.wait(600)
    assert inside(board) == 0
    board.cross(2, way="in"), board.wait(3600), board.kill()
    board = Board(tmp_path, board.now - 2 * 3600, synced=False, lines=SHOP)  # It starts before the reset.
    board.wait(60), board.step_clock(2 * 3600), board.wait(60)
    assert inside(board) == 2
    board.stop()
    board = Board(tmp_path, NOON + 5 * DAY, lines=SHOP)
    board.log.maintain()
    assert (inside(board), total(board.reader)) == (0, 7)


@pytest.mark.parametrize("synced", [True, False])
def test_who_came_in_before_the_clock_was_set_past_the_reset_is_still_inside(tmp_path, synced):
    board = Board(tmp_path, NOON - DAY, lines=SHOP)
    board.wait(30), board.cross(3, way="in"), board.wait(3600), board.stop()
    board = Board(tmp_path, board.now, synced, lines=SHOP)
    board.wait(60), board.cross(12, way="in")
    board.step_clock(NOON - board.now)
    board.wait(60)
    assert inside(board) == 12


@pytest.mark.parametrize("synced", [True, False])
@pytest.mark.parametrize("for_s", [3, 600])
@pytest.mark.parametrize("step_s", [DAY, 16 * 3600, -400 * DAY])
def test_a_leap_of_the_clock_neither_wipes_the_counts_nor_skips_the_next_reset(
    tmp_path, synced, for_s, step_s
):
    board = Board(tmp_path, NOON - DAY, synced, lines=SHOP)
    board.wait(30), board.cross(3, way="in"), board.wait(DAY, step_s=3600)
    board.cross(4, way="in"), board.stop()
    board = Board(tmp_path, board.now + 60, synced, lines=SHOP)
    board.cross(8, way="in"), board.step_clock(step_s), board.wait(for_s, step_s=3)
    assert for_s > 3 or inside(board) == 12
    board.kill()
    board = Board(tmp_path, board.clocks, lines=SHOP)
    board.step_clock(-step_s), board.wait(60)
    assert inside(board) == 12
    board.wait(15 * 3600, step_s=600)
    assert inside(board) == 0


def test_a_reset_holds_few_of_the_past_crossings_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "READ_BATCH", 50)
    board = Board(tmp_path, NOON, lines={"step": STEP | {"reset_at": "13:00"}})
    board.log.maintain(), board.cross(1500), board.wait(30)
    board.clocks.run(3600), board.cross(120)
    assert total(board.reader) == 1620
    tracemalloc.start()
    board.log.maintain()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert board.state["lines"]["step"]["left"] == 120
    assert peak < 400_000  # A row takes about 1,000 bytes.


def test_a_new_time_zone_applies_to_the_days_of_a_camera_without_lines(tmp_path, monkeypatch):
    board = Board(tmp_path, NOON, lines={})
    monkeypatch.setenv("TZ", "JST-9")
    board.wait(30)
    assert local_timestamp(NOON, "seconds").endswith("T21:00:00+09:00")


def test_a_new_time_zone_applies_to_the_reset_at_once(tmp_path, time_zone):
    board = Board(tmp_path, NOON, lines=SHOP)
    board.wait(30), board.cross(5, way="in")
    time_zone("Asia/Tokyo")
    board.wait(6 * 3600, step_s=600)  # It is 18:00 in UTC, and 03:00 there.
    assert inside(board) == 0
