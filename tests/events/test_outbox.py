import json
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from edged.store import backlog
from edged.store import outbox as outbox_module
from edged.store.outbox import Outbox
from hypothesis import given, settings
from hypothesis import strategies as st

from edged.config.camera import CameraConfig
from tests.mqtt.device import LINE, crossing, event
from tests.support import needs

CAMERA = CameraConfig.model_validate({"source": "rtsp://127.0.0.1/x", "lines": {"exit": LINE}})


@pytest.fixture(autouse=True)
def retry_at_once(monkeypatch):
    monkeypatch.setattr(outbox_module, "RETRY_S", 0)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "state"


def opened(folder, limit_mb=50):
    return closing(Outbox(folder, limit_mb))


def waiting(outbox):
    return [json.loads(row.payload) for _, row in outbox.after(0, 10**6)]


def numbers(outbox):
    return [payload["seq"] for payload in waiting(outbox)]


def count(outbox):
    return outbox.tally("door").state(CAMERA, "detect")["lines"]["exit"]["right"]


def files(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


@contextmanager
def full_disk(full=True):
    """The kernel refuses every write to a file."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0 if full else limits[0], limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def python(script, *arguments, prefix=(), **options):
    preamble = "import sys\nfrom tests.store.test_outbox import *\nfolder = Path(sys.argv[1])\n"
    return subprocess.Popen(
        [*prefix, sys.executable, "-c", preamble + script, *arguments], cwd=needs.ROOT, **options
    )


def test_events_counts_and_pauses_outlive_the_process(folder):
    with opened(folder) as outbox:
        recorded = outbox.record("porch", [crossing(), crossing(2), crossing(3)])
        outbox.settle(1)
        outbox.set_paused("door", True)
    with opened(folder) as outbox:
        assert waiting(outbox) == recorded[1:]
        assert (outbox.waiting, count(outbox), outbox.tally("door").last_track) == (2, 3, 3)
        assert (outbox.paused("door"), outbox.paused("yard"), outbox.problem) == (True, False, None)
        outbox.settle(3)
        outbox.reset_counts("door")
    with opened(folder) as outbox:
        assert (outbox.waiting, count(outbox)) == (0, 0)
        assert outbox.record("porch", [event()])[0]["seq"] == 4


def test_kill_9_loses_nothing_that_was_recorded_and_what_was_open_is_closed(folder):
    script = """
outbox = Outbox(folder, 50)
outbox.record("porch", [event(), event("entered", zone="table")])
while True:
    print(outbox.record("porch", [crossing()])[0]["seq"], flush=True)
"""
    with python(script, folder, stdout=subprocess.PIPE) as writer:
        told = [int(writer.stdout.readline()) for _ in range(30)]
        writer.send_signal(signal.SIGKILL)
    with opened(folder) as outbox:
        outbox.recover("porch")
        found = waiting(outbox)
        assert len(found) >= told[-1] + 2
        assert numbers(outbox) == list(range(1, len(found) + 1))
        assert [(last["type"], last["reason"]) for last in found[-2:]] == [
            ("exited", "interrupted"),
            ("left", "interrupted"),
        ]
        assert count(outbox) == len(found) - 4


def test_an_idle_outbox_writes_nothing(folder):
    with opened(folder) as outbox:
        outbox.record("porch", [crossing()])
        outbox.remember("note", {"a": 1})
        outbox.settle(1)
        before = files(folder)
        outbox.record("porch", [])
        outbox.recover("porch")
        outbox.remember("note", {"a": 1})
        outbox.set_paused("door", False)
        outbox.mend()
        outbox.settle(1)
        assert waiting(outbox) == []
        assert files(folder) == before


def test_past_its_limit_the_oldest_go_and_the_file_stays_about_that_size(folder):
    with opened(folder, limit_mb=0.2) as outbox:
        for _ in range(50):
            outbox.record("porch", [crossing()] * 100)
        assert numbers(outbox) == list(range(outbox.dropped + 1, 5001))
        assert 600 < outbox.waiting < 900
        assert "raise mqtt.outbox_mb" in outbox.problem
        outbox.delivers = False  # With `mqtt: false`, nothing more is dropped.
        assert outbox.problem is None
        outbox.delivers = True
        outbox.settle(5000)
        assert outbox.problem is None
        outbox.record("porch", [crossing()] * 1000)
    assert (folder / "outbox.sqlite3").stat().st_size < 0.27e6


def test_a_full_disk_means_memory_until_there_is_room_again(folder):
    with opened(folder) as outbox:
        outbox.record("porch", [crossing()] * 3)
        with full_disk():
            outbox.record("porch", [crossing()] * 3)
            outbox.set_paused("door", True)
            outbox.settle(1)
            outbox.mend()
            during = outbox.persistent, outbox.problem, numbers(outbox)
        assert during[0::2] == (False, [2, 3, 4, 5, 6])
        assert "kept in memory only" in during[1]
        outbox.mend()
        assert (outbox.persistent, outbox.problem) == (True, None)
    with opened(folder) as outbox:
        assert (numbers(outbox), count(outbox), outbox.paused("door")) == ([2, 3, 4, 5, 6], 6, True)


def test_memory_is_bounded_without_a_disk(folder, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_MEMORY_BYTES", 30_000)
    folder.write_text("a file where the folder should be")
    with opened(folder) as outbox:
        outbox.record("porch", [crossing()] * 1000)
        assert 90 < outbox.waiting < 130
        assert numbers(outbox) == list(range(outbox.dropped + 1, 1001))


def test_a_store_that_comes_into_reach_late_goes_before_what_happened_since(tmp_path, folder):
    with opened(folder) as outbox:
        earlier = outbox.record("porch", [event(track=7), crossing(7)])
    folder.rename(tmp_path / "away")
    folder.write_text("in the way")
    with opened(folder) as outbox:
        later = outbox.record("porch", [crossing(), crossing(), crossing()])
        outbox.settle(1)
        in_flight = outbox.after(0, 1)[0][0]
        folder.unlink()
        (tmp_path / "away").rename(folder)
        assert outbox.mend()
        outbox.settle(in_flight)
        assert len(outbox.after(in_flight, 100)) == 5
    with opened(folder) as outbox:
        found = waiting(outbox)
        assert [each["type"] for each in found] == ["appeared", "crossed", "left", "crossed", "crossed"]
        assert [each["id"] for each in found[:2] + found[3:]] == [each["id"] for each in earlier + later[1:]]
        assert numbers(outbox) == [1, 2, 3, 5, 6]
        assert (count(outbox), outbox.tally("door").last_track) == (4, 7)


@pytest.mark.parametrize("crashed", [False, True])
def test_a_disk_that_is_read_only_and_then_full_is_read_and_later_written(folder, crashed):
    needs.root()
    folder.mkdir()
    script = f"""
outbox_module.RETRY_S = 0
def mount(options):
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder], check=True)
mount("size=1m")
with opened(elsewhere := folder.with_name("elsewhere")) as outbox:
    outbox.record("porch", [crossing()] * 2)
    if not {crashed}:
        outbox.close()
    shutil.copytree(elsewhere, folder, dirs_exist_ok=True)
subprocess.run(["cp", "/dev/zero", folder / "filler"], capture_output=True)
mount("remount,ro")
with opened(folder) as outbox:
    outbox.record("porch", [crossing()])
    assert (numbers(outbox), count(outbox)) == ([1, 2, 3], 3)
    assert "read-only" in outbox.problem, outbox.problem
    mount("remount,rw")
    outbox.mend()
    assert "full" in outbox.problem, outbox.problem
    assert numbers(outbox) == [1, 2, 3]
    (folder / "filler").unlink()
    outbox.mend()
    assert outbox.problem is None
with opened(folder) as outbox:
    assert (numbers(outbox), count(outbox)) == ([1, 2, 3], 3)
"""
    assert python(script, folder, prefix=[needs.program("unshare", "util-linux"), "--mount"]).wait() == 0


def spoil_the_header(path):
    path.write_bytes(b"not a database " * 500)


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def spoil_a_tally(path):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE state SET json = '[1]' WHERE name LIKE 'tally%'")


@pytest.mark.parametrize("spoil", [spoil_the_header, cut_in_half, spoil_a_tally])
def test_a_corrupt_file_is_set_aside_and_ids_stay_unique(folder, spoil):
    with opened(folder) as outbox:
        ids = {each["id"] for each in outbox.record("porch", [crossing()] * 200)}
    spoil(folder / "outbox.sqlite3")
    spoilt = (folder / "outbox.sqlite3").read_bytes()
    with opened(folder) as outbox:
        assert outbox.record("porch", [crossing()])[0]["id"] not in ids
        assert "corrupt and is set aside as" in outbox.problem
        assert outbox.persistent
    assert (folder / "outbox.sqlite3.corrupt-1").read_bytes() == spoilt


def test_damage_while_running_keeps_the_counts_and_what_can_be_read(folder):
    with opened(folder) as outbox:
        outbox.record("porch", [crossing()] * 5000)
    with opened(folder) as outbox:
        with (folder / "outbox.sqlite3").open("r+b") as file:
            file.seek(4096 * 150)
            file.write(b"\xff" * 4096)
        saved = numbers(outbox)
        outbox.mend()
        outbox.record("porch", [crossing()])
        assert "corrupt" in outbox.problem
        assert 1000 < len(saved) == 5000 - outbox.dropped < 5000
    with opened(folder) as outbox:
        assert (numbers(outbox), count(outbox)) == ([*saved, 5001], 5001)


def test_a_folder_that_is_deleted_while_running_is_made_again(folder):
    with opened(folder) as outbox:
        outbox.record("porch", [crossing()])
        shutil.rmtree(folder)
        outbox.record("porch", [crossing()])
        outbox.mend()
        assert outbox.persistent
    with opened(folder) as outbox:
        assert (numbers(outbox), count(outbox)) == ([1, 2], 2)


def test_a_newer_versions_file_is_left_untouched(folder):
    folder.mkdir()
    with closing(sqlite3.connect(folder / "outbox.sqlite3")) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA user_version = 2; CREATE TABLE future (x)")
    before = files(folder)
    with opened(folder) as outbox:
        outbox.record("porch", [crossing()])
        outbox.mend()
        assert numbers(outbox) == [1]
        assert "from a newer edged" in outbox.problem
    assert files(folder) == before


def test_a_second_edged_never_takes_the_first_ones_events(folder):
    with opened(folder) as first, opened(folder) as second:
        first.record("porch", [crossing()])
        first.close()
        second.mend()
        assert "another edged is using" in second.problem
        assert (second.waiting, second.persistent) == (0, False)


STEPS = st.lists(
    st.tuples(
        st.sampled_from(["record"] * 3 + ["deliver", "mend", "restart", "crash"]),
        st.integers(1, 9),
        st.booleans(),
    ),
    max_size=25,
)


@settings(max_examples=60)
@given(STEPS, st.sampled_from([0.002, 50]))
def test_every_event_is_delivered_in_order_or_counted_as_dropped(steps, limit_mb):
    with tempfile.TemporaryDirectory() as root:
        folder = Path(root, "0")
        outbox = Outbox(folder, limit_mb)
        recorded, delivered, dropped = [], [], 0
        for number, (step, size, disk_is_full) in enumerate([*steps, ("deliver", 1000, False)], 1):
            if step in ("restart", "crash"):
                outbox.mend()  # Without a disk, nothing is promised across a restart.
                if step == "crash":
                    folder = shutil.copytree(folder, Path(root, str(number)))
                dropped += outbox.dropped
                outbox.close()
            with full_disk(disk_is_full):
                if step == "record":
                    recorded += outbox.record("porch", [crossing()] * size)
                elif step == "mend":
                    outbox.mend()
                elif step == "deliver":
                    for position, row in outbox.after(0, size):
                        delivered.append(json.loads(row.payload))
                        outbox.settle(position)
                else:
                    outbox = Outbox(folder, limit_mb)
            assert outbox.waiting == len(waiting(outbox))
            assert (
                len(delivered) + outbox.waiting + dropped + outbox.dropped == len(recorded) == count(outbox)
            )
        outbox.close()

    assert [each["seq"] for each in recorded] == list(range(1, len(recorded) + 1))
    assert len({each["id"] for each in recorded}) == len(recorded)
    assert delivered == [each for each in recorded if limit_mb == 50 or each in delivered]


def test_the_released_versions_file_gets_small_pages_and_keeps_its_events(folder):
    shutil.copytree(needs.ROOT / "tests/data/state-0.1.0", folder)
    for _ in range(2):
        with opened(folder) as outbox:
            assert (numbers(outbox), outbox.paused("spare"), outbox.problem) == ([1, 2, 3, 4], True, None)
    with closing(sqlite3.connect(folder / "outbox.sqlite3")) as db:
        assert db.execute("SELECT * FROM pragma_page_size, pragma_user_version").fetchone() == (1024, 1)


def test_delivered_events_stay_on_disk_for_the_history_and_are_not_sent_again(tmp_path, folder):
    with opened(folder) as outbox:
        outbox.keep_after(1)
        recorded = outbox.record("porch", [crossing()] * 4)
        outbox.settle(3)
        shutil.copytree(folder, tmp_path / "crashed")
        outbox.keep_after(4)
    with opened(tmp_path / "crashed") as outbox:
        assert (numbers(outbox), outbox.kept()) == ([4], recorded[1:])
    with opened(folder) as outbox:
        assert (numbers(outbox), outbox.kept()) == ([4], [])


@pytest.mark.parametrize("delivers", [True, False])
def test_events_that_were_delivered_while_the_disk_was_full_are_kept_for_the_history_too(
    tmp_path, folder, delivers
):
    with opened(folder) as outbox:
        outbox.keep_after(0)
        outbox.delivers = delivers
        recorded = outbox.record("porch", [crossing()])
        with full_disk():
            recorded += outbox.record("porch", [crossing()] * 3)
            outbox.settle(3)
            assert not outbox.persistent
        outbox.mend()
        shutil.copytree(folder, tmp_path / "crashed")
    with opened(tmp_path / "crashed") as outbox:
        assert (numbers(outbox), outbox.kept()) == ([4] if delivers else [], recorded)


def test_without_a_broker_events_are_counted_and_only_earlier_ones_wait(folder):
    with opened(folder) as outbox:
        outbox.record("porch", [crossing()])
        outbox.delivers = False
        outbox.record("porch", [crossing()] * 2)
    with opened(folder) as outbox:
        assert (numbers(outbox), count(outbox)) == ([1], 3)
        outbox.settle(1)
        outbox.delivers = False
        assert outbox.record("porch", [crossing()])[0]["seq"] == 4
    with opened(folder) as outbox:
        assert (outbox.waiting, numbers(outbox), count(outbox)) == (0, [], 4)
