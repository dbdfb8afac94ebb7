"""Damage costs only what is damaged, and is reported."""

import random
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from edged.events.database import Database
from edged.events.reader import Reader
from edged.events.salvage import salvage
from tests.events.looking import DAY, NOON, total
from tests.support.history import Board, listed

MQTT = {"outputs": ["mqtt"]}


def ids_in(data):
    return {found.decode() for found in re.findall(rb"[0-9a-f]{16}-\d+(?=shop)", data)}


def overwrite(path, offset, data):
    """Returns the ids of the events in the pages that it touches."""
    with path.open("r+b") as file:
        file.seek(max(0, offset - 1048))
        near = file.read(len(data) + 2 * 1048)
        file.seek(offset)
        file.write(data)
    return ids_in(near)


def filled(folder, end=Board.stop, batches=30):
    board, sent = Board(folder, NOON, **MQTT), []
    for _ in range(batches):
        sent += board.cross(10)
        board.wait(60)
    board.deliver(most=100), board.log.set_paused("door", True), board.log.maintain()
    end(board)
    return sent


def mended(folder):
    board = Board(folder, NOON + 3600, **MQTT)
    board.log.check(), board.log.maintain()
    return board


def test_a_flipped_bit_in_an_id_costs_that_event_alone_and_is_told_for_a_day(tmp_path):
    sent = filled(tmp_path)
    file = tmp_path / "events.sqlite3"
    place = file.read_bytes().index(f"{sent[150]['id']}shop".encode())
    overwrite(file, place, bytes([ord(sent[150]["id"][0]) | 0x80]))
    before = file.read_bytes()
    found = listed(Reader(tmp_path))
    assert (found[:150] + found[151:], file.read_bytes()) == (sent[:150] + sent[151:], before)
    assert (found[150]["damaged"], found[150]["time"], found[150]["type"]) == (
        True,
        sent[150]["time"],
        "crossed",
    )
    board = Board(tmp_path, NOON + 3600, **MQTT)
    assert listed(board.reader) == found  # The reader tells the writer.
    board.log.maintain()
    assert (listed(board.reader), total(board.reader)) == (found, 300)
    assert (board.waiting(), board.log.cursor("mqtt").dropped) == (sent[100:150] + sent[151:], 1)
    assert not list(tmp_path.glob("*corrupt*"))
    board.step_clock(30 * DAY)
    assert "history" in board.problems.current()
    board.step_clock(-30 * DAY)
    board.stop()
    board = mended(tmp_path)
    assert "1 of its rows could not be read" in board.problems.current()["history"]
    board.wait(DAY, step_s=3600), board.log.check(), board.log.maintain()
    assert board.problems.current() == {}


@pytest.mark.parametrize("filler", [b"\0", b"\xff"])
def test_any_page_that_is_overwritten_costs_only_its_own_events(tmp_path, filler):
    sent = filled(whole := tmp_path / "whole")
    for offset in range(0, (whole / "events.sqlite3").stat().st_size, 4096):
        folder = shutil.copytree(whole, tmp_path / str(offset))
        at_risk = overwrite(folder / "events.sqlite3", offset, filler * 4096)
        safe = [each for each in sent if each["id"] not in at_risk]
        assert [each for each in listed(Reader(folder)) if each in safe] == safe, offset
        board = mended(folder)
        found = listed(board.reader)
        assert [each for each in found if each in safe] == safe, offset
        assert [each for each in board.waiting() if each in safe] == [
            each for each in safe if each["seq"] > 100
        ]
        assert len(found) <= total(board.reader) <= 300
        assert (board.state["lines"]["step"]["left"], board.log.is_paused("door")) == (300, True)
        assert "the damaged file is set aside" in board.problems.current()["history"]
        assert board.cross()[0]["seq"] == 301
        board.stop()


def test_a_bad_byte_in_the_write_ahead_log_does_not_cost_all_that_follows_it(tmp_path):
    sent = filled(whole := tmp_path / "whole", Board.kill, batches=12)
    wal = (whole / "events.sqlite3-wal").read_bytes()
    offsets = 0, 17, 40, 1000, len(wal) // 3, len(wal) // 2
    bad_bytes = [(offset, bytes([wal[offset] ^ 0x55])) for offset in offsets]
    for offset, data in (*bad_bytes, (0, bytes(4096)), (8192, bytes(4096))):
        folder = shutil.copytree(whole, tmp_path / f"{offset}+{len(data)}")
        at_risk = overwrite(folder / "events.sqlite3-wal", offset, data)
        safe = [each for each in sent if each["id"] not in at_risk]
        for reader in (Reader(folder), (board := mended(folder)).reader):
            assert [each for each in listed(reader) if each in safe] == safe, offset
        assert "damaged" in board.problems.current()["history"]
        board.stop()


def test_a_last_write_that_the_power_cut_short_is_no_damage(tmp_path):
    board = Board(tmp_path, NOON)
    sent = board.cross(3)
    size = (wal := tmp_path / "events.sqlite3-wal").stat().st_size
    board.cross(30), board.kill()
    overwrite(wal, size + 2000, bytes(512))
    board = mended(tmp_path)
    assert (listed(board.reader), board.problems.current()) == (sent, {})


def test_deleted_and_moved_rows_do_not_come_back_with_a_rebuild(tmp_path):
    board = Board(tmp_path, NOON, synced=False, keep_days=0.1)
    for _ in range(60):
        board.cross(20), board.wait(600, step_s=300)
    board.step_clock(5000), board.stop()
    kept = listed(Reader(tmp_path))
    overwrite(tmp_path / "events.sqlite3", 0, b"no header")
    board = Board(tmp_path, board.clocks, keep_days=10)
    assert (listed(board.reader), total(board.reader)) == (kept, 1200)


def test_damage_under_the_running_daemon_is_found_by_the_check(tmp_path):
    sent = filled(tmp_path)
    board = Board(tmp_path, NOON + 3600, **MQTT)
    file = tmp_path / "events.sqlite3"
    at_risk = overwrite(
        file, file.read_bytes().index(f"{sent[50]['id']}shop".encode()) // 1024 * 1024, bytes(1024)
    )
    sent += board.cross()
    board.log.check(), board.log.maintain()
    sent += board.cross()
    assert [each for each in listed(board.reader) if each["id"] not in at_risk] == [
        each for each in sent if each["id"] not in at_risk
    ]
    assert (total(board.reader), "set aside" in board.problems.current()["history"]) == (302, True)


def test_a_file_that_is_all_garbage_costs_the_history_and_not_the_state(tmp_path):
    ids = {each["id"] for each in filled(tmp_path)}
    (tmp_path / "events.sqlite3").write_bytes(b"not a database " * 500)
    board = mended(tmp_path)
    (new,) = board.cross()
    assert (new["id"] in ids, new["seq"], board.state["lines"]["step"]["left"]) == (False, 301, 301)
    assert (tmp_path / "events.sqlite3.corrupt-1").read_bytes().startswith(b"not a database")


def test_the_page_reader_agrees_with_sqlite_and_survives_any_bytes(tmp_path):
    def rows(db):
        return [
            sorted(db.execute(f"SELECT * FROM {table}"))
            for table in ("events", "counts", "zones", "coverage", "state")
        ]

    def salvaged(path):
        with closing(Database.open(None)) as copy:
            copy.create(), salvage(path, copy)
            return rows(copy)

    board = Board(tmp_path / "whole", NOON)
    (
        board.log.remember("long", "é" * 3000),
        board.cross(40, label="x" * 990),
        board.cross(40),
        board.wait(1900),
    )
    board.kill()
    files = {path.name: path.read_bytes() for path in board.folder.glob("events.sqlite3*")}
    found = salvaged(board.folder / "events.sqlite3")
    with closing(sqlite3.connect(board.folder / "events.sqlite3")) as db:
        assert found == rows(db)
    chance = random.Random(1)
    for _ in range(60):
        for name, content in files.items():
            spoilt = bytearray(content[: chance.choice([len(content), chance.randrange(len(content))])])
            for _ in range(chance.choice([1, 30, 3000]) if spoilt else 0):
                spoilt[chance.randrange(len(spoilt))] = chance.randrange(256)
            (tmp_path / name).write_bytes(spoilt)
        assert set(salvaged(tmp_path / "events.sqlite3")[0]) <= set(found[0])


def test_a_damaged_count_is_restored_before_the_next_crossing_is_added_to_it(tmp_path):
    board = Board(tmp_path, NOON, **MQTT)
    board.cross(10)
    with closing(sqlite3.connect(tmp_path / "events.sqlite3")) as db, db:
        db.execute("UPDATE counts SET total = total + 64")
    board.cross(1)
    assert total(board.reader) == 11
    assert "damaged" in board.problems.current()["history"]
