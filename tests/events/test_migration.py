"""State folders of format 1 open whole, wherever the power fails meanwhile."""

import gzip
import itertools
import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from edged.events.reader import Reader
from tests.events.looking import NOON, busy_hours, total
from tests.support.history import STEP, Board, at, listed
from tests.support.needs import ROOT

DATA = ROOT / "tests/data"
LATER = at("2028-01-01T00:00Z")  # Long past keep_days, by a clock that nothing bears out.
# The events that were waiting, with the two that end the open tracks, and the crossings among them.
RELEASES = {"state-0.1.0": (6, 2), "state-with-history": (16, 4)}


def check_whole(folder, release):
    events, crossings = RELEASES[release]
    board = Board(folder, LATER, outputs=["mqtt"])
    board.wait(60)
    assert [each["seq"] for each in board.waiting()] == list(range(1, events + 1))
    assert sorted(each["seq"] for each in listed(board.reader)) == list(range(1, events + 1))
    assert total(board.reader) == board.log.tally("belt").lines["middle"].directions["right"] == crossings
    assert (board.log.is_paused("spare"), board.problems.current()) == (True, {})
    board.stop()
    assert not [*folder.glob("outbox*"), *folder.glob("history*")]


@pytest.mark.parametrize("release", RELEASES)
def test_the_migration_may_be_cut_short_at_any_step(tmp_path, release):
    def migrate_and_die_at(folder, step):
        steps = itertools.count()

        def counted(function):
            return lambda *arguments, **keys: (
                os._exit(9) if next(steps) == step else function(*arguments, **keys)
            )

        os.fsync, Path.replace, Path.unlink = map(counted, (os.fsync, Path.replace, Path.unlink))
        Board(folder, LATER, outputs=["mqtt"])
        os._exit(0)

    for step in itertools.count():
        folder = shutil.copytree(DATA / release, tmp_path / str(step))
        if not (child := os.fork()):
            migrate_and_die_at(folder, step)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert len(listed(Reader(folder))) >= RELEASES[release][0] - 2
        check_whole(folder, release)
        if status == 0:
            break
    assert step > 10


def test_what_the_older_version_stored_after_a_failed_upgrade_is_added_at_the_next(tmp_path):
    folder = shutil.copytree(DATA / "state-with-history", tmp_path / "state")
    Board(folder, LATER, outputs=["mqtt"]).kill()
    shutil.copytree(DATA / "state-0.1.0", folder, dirs_exist_ok=True)
    board = Board(folder, LATER, outputs=["mqtt"])
    board.wait(60)
    assert len(board.waiting()) == len(listed(board.reader)) == 16 + 6
    assert total(board.reader) == board.log.tally("belt").lines["middle"].directions["right"] == 4 + 2


def test_in_and_out_are_taken_from_the_config_once(tmp_path):
    folder = shutil.copytree(DATA / "state-with-history", tmp_path / "state")
    tally = Board(folder, LATER).log.tally("belt").copy()
    for way_in in ("right", "left"):
        camera = Board(tmp_path / way_in, LATER, lines={"middle": STEP | {"in": way_in}}).settings.cameras[
            "door"
        ]
        tally.follow_lines(camera.lines, 0)
        counts = tally.state(camera, "detect")["lines"]["middle"]
        assert (counts["in"], counts["out"], counts["inside"]) == (4, 0, 4)


def test_a_history_alone_is_read_and_a_spoilt_row_hides_no_other(tmp_path):
    (file := tmp_path / "history.sqlite3").write_bytes(
        gzip.decompress((DATA / "history-1.sqlite3.gz").read_bytes())
    )
    crossing = {"id": "a-1", "time": "2026-06-10T12:00:00.123Z", "type": "crossed", "camera": "door"}
    crossing |= {"label": "café", "line": "step", "direction": "left", "box": [0.1, 0.2, 0.3, 0.4]}
    assert (listed(Reader(tmp_path))[0], busy_hours(Reader(tmp_path))) == (crossing, {"12": (1, 600)})
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("UPDATE events SET rest = x'ffff' WHERE id = 'a-2'")
    board = Board(tmp_path, NOON + 3600, outputs=["mqtt"])
    first, spoilt = listed(board.reader)
    assert (first, spoilt["type"], spoilt["damaged"], board.waiting()) == (crossing, "left", True, [])
    assert "history.sqlite3.corrupt-1" in board.problems.current()["history"]


def test_a_history_that_is_garbage_costs_nothing_that_the_outbox_has(tmp_path):
    folder = shutil.copytree(DATA / "state-with-history", tmp_path / "state")
    for file in folder.glob("history.sqlite3*"):
        file.write_bytes(b"not a database " * 500)
    board = Board(folder, LATER, outputs=["mqtt"])
    assert (len(board.waiting()), board.log.is_paused("spare")) == (16, True)
    assert "damaged" in board.problems.current()["history"]


def test_reading_leaves_the_empty_write_ahead_log_of_a_running_daemon(tmp_path):
    folder = shutil.copytree(DATA / "state-with-history", tmp_path / "state")
    with closing(sqlite3.connect(folder / "history.sqlite3")) as daemon:
        daemon.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        assert len(listed(Reader(folder))) == 14
        assert (folder / "history.sqlite3-wal").exists()


@pytest.mark.parametrize(
    ("name", "damage", "waiting"),
    [
        ("outbox", """UPDATE events SET payload = replace(payload, '"time"', '"tile"') WHERE seq = 9""", 15),
        ("outbox", "UPDATE events SET payload = replace(payload, 'camera', 'camesa') WHERE seq = 9", 15),
        ("outbox", "REPLACE INTO state VALUES ('seq', '[]')", 16),
        (
            "history",
            "INSERT INTO counts SELECT start, camera, line, 'x', direction, 'y' FROM counts LIMIT 1",
            16,
        ),
        ("history", "UPDATE events SET time = 1e18 WHERE number = 1", 16),
        ("history", "UPDATE spans SET start = 'x' || start", 16),
    ],
)
def test_a_value_that_damage_has_changed_costs_only_its_row(tmp_path, name, damage, waiting):
    """Format 1 had no checksums, so SQLite hands over whatever a flipped bit has made of a row."""
    folder = shutil.copytree(DATA / "state-with-history", tmp_path / "state")
    with closing(sqlite3.connect(folder / f"{name}.sqlite3")) as db, db:
        assert db.execute(damage).rowcount
    board = Board(folder, LATER, outputs=["mqtt"])
    assert (len(board.waiting()), board.log.is_paused("spare")) == (waiting, True)
    assert "damaged" in board.problems.current()["history"]


def test_events_that_wait_beyond_a_damaged_page_of_the_outbox_are_sent_in_order(tmp_path):
    folder = shutil.copytree(DATA / "state-with-history", tmp_path / "state")
    with closing(sqlite3.connect(file := folder / "outbox.sqlite3")) as db, db:
        first = json.loads(db.execute("SELECT payload FROM events").fetchone()[0])
        for seq in range(15, 401):
            payload = json.dumps(first | {"id": f"later-{seq}", "seq": seq, "type": "lingered"})
            db.execute("INSERT INTO events VALUES (?, 'belt', ?)", (seq, payload.encode()))
        db.execute("REPLACE INTO state VALUES ('sent', '350')")
    content = bytearray(file.read_bytes())
    page = content.index(b'"later-200"') // 1024 * 1024
    content[page : page + 1024] = bytes(1024)
    file.write_bytes(content)
    board = Board(folder, LATER, outputs=["mqtt"])
    # The last two end the open tracks.
    assert [each["seq"] for each in board.waiting()] == list(range(351, 403))
    assert "damaged" in board.problems.current()["history"]
