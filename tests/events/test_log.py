"""What the event log keeps across stops, kills and failing disks."""

import hashlib
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from edged.core.errors import EdgedError
from edged.events import database, log
from edged.events.reader import Reader
from tests.events.looking import NOON, busy_hours, failing_writes, fill, on_own_disk, remount, total
from tests.support import needs
from tests.support.history import Board, event, listed

MQTT = {"outputs": ["mqtt"]}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "state"


def numbers(payloads):
    return [payload["seq"] for payload in payloads]


def crossed(board):
    return board.state["lines"]["step"]["left"]


def files(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


@pytest.mark.parametrize("end", [Board.stop, Board.kill])
def test_events_cursors_counts_and_pauses_outlive_the_process(folder, end):
    board = Board(folder, NOON, outputs=["mqtt", "hook"])
    sent = board.cross(3)
    board.deliver("mqtt", 1), board.deliver("hook", 2)
    board.log.set_paused("door", True)
    board.log.maintain()
    sent += board.cross()
    end(board)
    board = Board(folder, NOON, outputs=["mqtt", "hook"])
    assert (board.deliver("mqtt"), board.deliver("hook"), listed(board.reader)) == (sent[1:], sent[2:], sent)
    assert (crossed(board), board.log.tally("door").last_track) == (4, sent[-1]["track"])
    assert (board.log.is_paused("door"), board.log.is_paused("yard"), board.problems.current()) == (
        True,
        False,
        {},
    )
    board.log.reset_counts("door")
    end(board)
    board = Board(folder, NOON, **MQTT)
    assert (board.waiting(), crossed(board), numbers(board.cross())) == ([], 0, [5])


def test_kill_9_loses_nothing_that_was_stored_and_what_was_open_is_closed(folder):
    script = """
import sys, pathlib
from tests.support.history import Board
board = Board(pathlib.Path(sys.argv[1]), 1.8e9, outputs=["mqtt"])
board.cross(type="appeared", track=1, picture="a.jpg"), board.cross(type="entered", track=1, zone="table")
while True:
    print(board.cross()[0]["seq"], flush=True)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script, folder], cwd=needs.ROOT, stdout=subprocess.PIPE
    ) as child:
        told = [int(child.stdout.readline()) for _ in range(30)]
        child.kill()
    board = Board(folder, 1.8e9, **MQTT)
    found = board.waiting()
    assert numbers(found) == list(range(1, len(found) + 1))
    assert len(found) >= told[-1] + 2
    assert [(last["type"], last["reason"]) for last in found[-2:]] == [
        ("exited", "interrupted"),
        ("left", "interrupted"),
    ]
    assert ("picture" in found[0], found[-1]["picture"]) == (False, "a.jpg")
    assert crossed(board) == total(board.reader) == len(found) - 4


def test_an_idle_log_writes_only_the_time_watched_and_that_twice_an_hour(folder):
    board = Board(folder, NOON, **MQTT)
    board.cross(), board.deliver(), board.log.remember("note", {"a": 1})
    board.wait(60)
    before = files(folder)
    board.log.remember("note", {"a": 1}), board.log.set_paused("door", False)
    board.wait(1500)
    assert {name: files(folder)[name] for name in before if "shm" not in name}.items() <= before.items()
    board.wait(300)
    board.kill()
    assert busy_hours(Reader(folder)) == {"12": (1, 1830)}


def test_past_its_limit_an_output_loses_the_oldest_and_the_history_none(folder):
    board = Board(folder, NOON)
    cursor = board.log.cursor("mqtt")
    cursor.open(limit=700)
    sent = [payload for _ in range(10) for payload in board.cross(100)]
    assert (board.waiting(), cursor.dropped, cursor.is_overflowing) == (sent[300:], 300, True)
    board.deliver(most=1)
    assert (cursor.waiting, cursor.is_overflowing, listed(board.reader)) == (699, False, sent)


@pytest.mark.parametrize("end", [Board.stop, Board.kill])
def test_while_an_output_is_off_only_the_earlier_events_wait_and_the_history_has_all(folder, end):
    board = Board(folder, NOON, **MQTT)
    earlier = board.cross(6)
    board.log.cursor("mqtt").suspend()
    meanwhile = board.cross(6)
    end(board)
    for _ in range(40):  # Restarts with the broker away do not use up the ranges.
        end(Board(folder, NOON, **MQTT))
    board = Board(folder, NOON, **MQTT)
    later = board.cross()
    assert (board.deliver(), listed(board.reader)) == (earlier + later, earlier + meanwhile + later)


def test_a_failing_disk_means_memory_until_it_works_again(folder):
    board = Board(folder, NOON, **MQTT)
    sent = board.cross(3)
    with failing_writes():
        sent += board.cross(3)
        board.log.set_paused("door", True)
        given = board.deliver(most=4)
        board.log.flush()
        problems = board.problems.current()
    assert (given, "kept in memory only" in problems["outbox"]) == (sent[:4], True)
    board.log.flush()
    assert board.problems.current() == {}
    board.kill()
    board = Board(folder, NOON, **MQTT)
    assert (board.waiting(), listed(board.reader), crossed(board)) == (sent[4:], sent, 6)
    assert board.log.is_paused("door")


def test_memory_is_bounded_without_a_disk(folder, monkeypatch):
    monkeypatch.setattr(log, "MAX_MEMORY_EVENTS", 120)
    folder.write_text("a file where the folder should be")
    board = Board(folder, NOON, **MQTT)
    sent = board.cross(1000)
    assert (board.deliver(), board.log.cursor("mqtt").dropped, crossed(board)) == (sent[880:], 880, 1000)


def test_when_the_disk_comes_back_to_a_full_memory_the_newest_events_are_written_too(folder, monkeypatch):
    monkeypatch.setattr(log, "MAX_MEMORY_EVENTS", 120)
    board = Board(folder, NOON)
    with failing_writes():
        sent = board.cross(120)
    board.log._retry.reset()
    sent += board.cross(30)
    assert (listed(board.reader), total(board.reader)) == (sent, 150)


def test_a_log_that_comes_into_reach_late_goes_before_what_happened_since(tmp_path, folder):
    board = Board(folder, NOON, **MQTT)
    earlier = board.add([event(NOON, "appeared", track=10**6), event(NOON, track=10**6)])
    board.stop()
    folder.rename(tmp_path / "away")
    folder.write_text("in the way")
    board = Board(folder, NOON, **MQTT)
    later = board.cross(3)
    board.deliver(most=1)
    in_flight = board.log.cursor("mqtt").read(0, 1)[0][0]
    folder.unlink()
    (tmp_path / "away").rename(folder)
    board.log.flush()
    board.log.cursor("mqtt").acknowledge(in_flight)
    assert board.log.cursor("mqtt").read(in_flight, 1)[0][1].published() == earlier[0]
    board.kill()
    board = Board(folder, NOON, **MQTT)
    found = board.waiting()
    assert [each["type"] for each in found] == ["appeared", "crossed", "left", "crossed", "crossed"]
    assert [each["id"] for each in found[:2] + found[3:]] == [each["id"] for each in earlier + later[1:]]
    assert (numbers(found), numbers(listed(board.reader, types=("crossed",)))) == (
        [1, 2, 3, 5, 6],
        [2, 4, 5, 6],
    )
    assert (crossed(board), total(board.reader), board.log.tally("door").last_track) == (4, 4, 10**6)


def read_only_and_then_full(folder, end):
    board = Board(folder, NOON, **MQTT)
    sent = board.cross(200)
    getattr(board, end)()
    fill(folder), remount(folder, "ro")
    board = Board(folder, NOON, **MQTT)
    assert listed(Reader(folder)) == sent
    sent += board.cross()
    assert (board.waiting(), crossed(board)) == (sent, 201)
    assert "Read-only" in board.problems.current()["outbox"]
    remount(folder, "rw")
    board.log.flush()
    assert "cannot write" in board.problems.current()["outbox"]
    assert board.waiting() == sent
    (folder / "filler").unlink()
    board.log.flush()
    assert board.problems.current() == {}
    board.kill()
    board = Board(folder, NOON, **MQTT)
    assert (board.waiting(), listed(board.reader), crossed(board)) == (sent, sent, 201)


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_disk_that_is_read_only_and_then_full_is_read_and_later_written(tmp_path, end):
    on_own_disk(read_only_and_then_full, tmp_path, "40m", end)


def full_of_history(folder):
    board = Board(folder, NOON)
    sent = board.cross(7000)
    board.wait(60)
    board.stop()
    fill(folder)
    assert listed(Reader(folder)) == sent
    board = Board(folder, NOON)
    sent += board.cross()
    for _ in range(60):
        board.wait(5, step_s=5)
        board.log.flush()
    assert "drops its oldest events" in board.problems.current()["history"]
    assert shutil.disk_usage(folder).free > 0.8e6
    left = listed(Reader(folder))
    assert 1500 < len(left) < 3000
    assert (left, total(board.reader)) == (sent[-len(left) :], 7001)
    (folder / "filler").unlink()
    board.wait(30)
    assert board.problems.current() == {}


@pytest.mark.slow
def test_on_a_full_disk_the_history_gives_up_its_oldest_events_and_keeps_the_counts(tmp_path):
    on_own_disk(full_of_history, tmp_path, "48m")


def test_a_folder_that_is_deleted_while_running_is_made_again(folder):
    board = Board(folder, NOON, **MQTT)
    sent = board.cross()
    shutil.rmtree(folder)
    sent += board.cross()
    board.kill()
    board = Board(folder, NOON, **MQTT)
    assert (board.waiting(), crossed(board)) == (sent, 2)


def test_deleting_the_file_clears_the_history_and_keeps_the_state(folder):
    board = Board(folder, NOON)
    board.cross(2), board.log.set_paused("door", True), board.stop()
    (folder / "events.sqlite3").unlink()
    board = Board(folder, NOON)
    assert (listed(board.reader), crossed(board), board.log.is_paused("door")) == ([], 2, True)
    assert numbers(board.cross()) == [3]


@pytest.mark.parametrize("name", ["events.sqlite3", "outbox.sqlite3", "history.sqlite3"])
def test_a_newer_versions_file_is_left_untouched(folder, name):
    folder.mkdir()
    with closing(sqlite3.connect(folder / name)) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA user_version = 3; CREATE TABLE future (x)")
    before = files(folder)
    board = Board(folder, NOON, **MQTT)
    assert board.cross() == board.waiting()
    board.stop()
    assert "from a newer edged" in board.problems.current()["outbox"]
    assert files(folder) == before
    with pytest.raises(EdgedError, match="a newer edged"):
        listed(Reader(folder))


def test_a_second_edged_never_takes_the_first_ones_events(folder):
    first, second = Board(folder, NOON, **MQTT), Board(folder, NOON, **MQTT)
    first.cross(), first.stop(), second.log.flush()
    assert "another edged is using" in second.problems.current()["outbox"]
    assert second.waiting() == []


def test_another_program_cannot_take_the_wal_away_after_a_reconnection_during_a_query(folder):
    """Closing any descriptor of a file drops all the process's locks on it, and SQLite would not know."""
    board = Board(folder, NOON)
    sent = board.cross()
    board.reader.read(lambda _: (board.reader.on_damage(), board.log.maintain()))
    visit = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); "
    visit += "db.execute('PRAGMA user_version'); db.close()"
    subprocess.run([sys.executable, "-c", visit, folder / "events.sqlite3"], check=True)
    sent += board.cross()
    board.kill()
    assert listed(Reader(folder)) == sent


def test_the_check_shows_progress_however_large_the_log_is(folder, monkeypatch):
    board, beats = Board(folder, NOON), []
    board.cross(1000)
    monkeypatch.setattr(database, "heartbeat", beats.append)
    board.log.check()
    assert len(beats) > 1


def test_a_change_of_the_stored_format_raises_its_version(folder):
    """If this fails, raise FORMAT_VERSION, add a migration, and add the new version's fingerprint here."""
    board = Board(folder, NOON)
    board.add([event(NOON, "appeared"), event(NOON)]), board.stop()
    with closing(sqlite3.connect(folder / "events.sqlite3")) as db:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        schema = db.execute("SELECT sql FROM sqlite_master").fetchall()
        state = json.loads(db.execute("SELECT json FROM state WHERE name = 'checkpoint'").fetchone()[0])
    tally = state["tallies"]["door"]
    shape = schema, [*state, *tally, *tally["lines"]["step"]], len(state["epochs"][0])
    assert hashlib.sha256(repr(shape).encode()).hexdigest()[:12] == {2: "b6a686ddcef2"}[version]
