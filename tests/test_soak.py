"""A short soak, and proof that each of its checks can fail."""

import random
import re
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import cv2
import pytest

from scripts.soaking.alerts import alert_faults
from scripts.soaking.clock import faketime_library
from scripts.soaking.disk import unshare_command
from scripts.soaking.faults import BY_PART, DEATHS
from scripts.soaking.flatness import Sample, trends
from scripts.soaking.history import History
from scripts.soaking.ledger import Death, Ledger, Silence, state_faults
from scripts.soaking.log_files import DATABASE, STATE, WAL, harm_of
from scripts.soaking.mqtt_wire import MqttWire
from scripts.soaking.plan import plan
from scripts.soaking.rtsp_wire import Damage, RtspWire
from scripts.soaking.saved import DEATH, FULL_DISK, Mishap, SavedFiles
from tests.support import needs


@pytest.mark.slow
def test_a_short_soak_keeps_every_promise(tmp_path):
    for program in ("mosquitto", "mediamtx", "gcc"):
        needs.program(program)
    faketime_library()
    if subprocess.run([*unshare_command(), "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace: run the tests with sudo, or allow user namespaces")
    # A busy machine may take any time to recover, so here it only has to happen.
    arguments = ["--seed", "1", "--minutes", "0.8", "--every", "2.5", "--recovery", "inf"]
    with subprocess.Popen(
        ["env", f"TMPDIR={tmp_path}", sys.executable, "-m", "scripts.soaking", *arguments],
        cwd=needs.ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as soak:
        try:
            output, _ = soak.communicate()
        finally:
            soak.terminate()  # Which lets it end its servers.
    assert soak.returncode == 0, output
    assert re.search("kill (edged|and damage)", output)
    assert "Every check passed." in output


def events(*kinds, first_seq=1, track=1, run="a"):
    more = {"entered": {"zone": "z"}, "exited": {"zone": "z"}, "crossed": {"direction": "right"}}
    return [
        {"id": f"{run}{seq}", "seq": seq, "type": kind, "track": track, "label": "nut", **more.get(kind, {})}
        for seq, kind in enumerate(kinds, first_seq)
    ]


VISIT = events("appeared", "entered", "crossed", "exited", "left")


def failures(arrivals, death=None, next_life=(), hooked=None, lost=(), silences=()):
    """Unless `hooked` is given, the hook has had what the broker has."""
    lives = [*((1, event) for event in arrivals), *((2, event) for event in next_life)]
    calls = lives if hooked is None else [(1, event) for event in hooked]
    return Ledger(lives, {1: death} if death else {}, calls, list(silences)).failures(lost)


def test_repeats_are_no_failure():
    assert failures(VISIT[:3] + VISIT[1:]) == []


@pytest.mark.parametrize(
    ("arrivals", "hooked", "fault"),
    [
        (VISIT[:2] + VISIT[3:], None, "event 3 is nowhere"),
        (VISIT[:2] + VISIT[3:], VISIT, "event 3 never reached the broker"),
        (VISIT, VISIT[:4], "event 5 never reached the hook"),
        ([VISIT[index] for index in (0, 2, 1, 3, 4)], VISIT, "event 2 reached the broker after event 3"),
        (VISIT, [VISIT[index] for index in (0, 2, 1, 3, 4)], "event 2 reached the hook after event 3"),
    ],
)
def test_a_lost_or_reordered_event_is_caught(arrivals, hooked, fault):
    assert failures(arrivals, hooked=hooked) == [fault]


@pytest.mark.parametrize(("lost", "faults"), [((), 2), (["a3"], 0), (["a2"], 2)])
def test_an_event_left_on_disk_by_a_kill_must_arrive_unless_damage_destroyed_it(lost, faults):
    assert len(failures(VISIT[:2] + VISIT[3:], Death(VISIT, False), lost=lost)) == faults


@pytest.mark.parametrize(
    ("arrived", "faults"),
    [
        ((0, 4), []),
        ((0, 1, 3, 4), []),
        ((0, 2, 4), ["event 3 was made while mqtt was off, and reached the broker"]),
        ((0,), ["event 5 never reached the broker"]),
    ],
)
def test_only_the_events_from_while_mqtt_was_off_stay_from_the_broker(arrived, faults):
    assert (
        failures([VISIT[index] for index in arrived], hooked=VISIT, silences=[Silence(1, 2, 3, 4)]) == faults
    )


@pytest.mark.parametrize("name", [DATABASE, WAL])
def test_the_events_at_risk_are_those_of_the_damaged_page(tmp_path, name):
    with closing(sqlite3.connect(tmp_path / DATABASE, isolation_level=None)) as db:
        db.executescript(
            "PRAGMA page_size = 1024; PRAGMA journal_mode = WAL; CREATE TABLE events (id, device, box)"
        )
        ids = [f"{'a' * 16}-{seq}" for seq in range(100)]
        db.executemany("INSERT INTO events VALUES (?, 'soak', zeroblob(150))", [(each,) for each in ids])
        db.execute(f"PRAGMA wal_checkpoint({'TRUNCATE' if name == DATABASE else 'PASSIVE'})")
        content = (tmp_path / name).read_bytes()
    at = content.rindex(f"{ids[50]}soak".encode())
    harm = harm_of(name, content, at, at + 1)
    assert ids[50] in harm.ids
    assert harm.ids < {*ids[45:56]}
    assert not (harm.is_torn or harm.has_counts or harm_of(STATE, content, at, at + 1).ids)
    assert harm_of(name, content, len(content) - 1, len(content)).is_torn == (name == WAL)


def test_an_id_that_is_used_twice_is_caught():
    assert failures([*VISIT, VISIT[0] | {"label": "bolt"}], hooked=VISIT) == [
        "two different events have the id a1"
    ]


@pytest.mark.parametrize(
    "story",
    [
        "appeared",
        "left",
        "appeared left left",
        "appeared left appeared left",
        "appeared left crossed",
        "appeared entered left",
        "appeared exited entered left",
        "appeared entered entered exited exited left",
    ],
)
def test_an_unpaired_track_is_caught(story):
    assert failures(events(*story.split())) == [f"track 1 does not pair up: {story.replace(' ', ', ')}"]


@pytest.mark.parametrize("disk_was_full", [True, False])
def test_only_a_full_disk_excuses_forgetting_events(disk_was_full):
    closing = events("left", first_seq=2, run="b")
    assert (failures(VISIT, Death(VISIT[:1], disk_was_full), closing) == []) == disk_was_full


@pytest.mark.parametrize(
    ("seen", "in_zone", "total", "by_label", "is_true"),
    [(0, 0, 1, 1, True), (1, 0, 1, 1, False), (0, 1, 1, 1, False), (0, 0, 2, 1, False), (0, 0, 1, 0, False)],
)
def test_a_false_state_is_caught(seen, in_zone, total, by_label, is_true):
    line = {"left": 0, "right": total, "by_label": {"nut": {"left": 0, "right": by_label}}}
    state = {"objects": {"nut": seen}, "zones": {"z": {"nut": in_zone}}, "lines": {"gate": line}}
    assert (list(state_faults(state, "gate", VISIT)) == []) == is_true


DATED = [event | {"time": "2026-01-01T00:00:00.000Z"} for event in VISIT]
ONE_NUT = Counter({("nut", "right"): 1})


@pytest.mark.parametrize(
    ("held", "counts", "fault"),
    [
        (DATED, ONE_NUT, None),
        ([event | {"time": "later", "published_time": event["time"]} for event in DATED], ONE_NUT, None),
        (DATED[1:], ONE_NUT, "event 1 reached the disk, and is not in the history"),
        ([*DATED[:4], DATED[4] | {"label": "bolt"}], ONE_NUT, "event 5 arrived as"),
        ([*DATED, DATED[0] | {"id": "b1"}], ONE_NUT, "the history has the event b1"),
        ([*DATED, DATED[0]], ONE_NUT, "the history lists 1 events as damaged or twice"),
        (DATED, Counter(), "the history counts"),
        (DATED, ONE_NUT + ONE_NUT, "the history counts"),
    ],
)
def test_a_history_that_is_not_whole_is_caught(held, counts, fault):
    found = list(History(held, counts).faults(DATED, []))
    assert [each[: len(fault)] for each in found] == ([fault] if fault else [])


@pytest.mark.parametrize(("nuts", "is_true"), [(0, True), (1, True), (2, False)])
def test_a_destroyed_crossing_is_counted_at_most_once(nuts, is_true):
    history = History(DATED[:2] + DATED[3:], Counter({("nut", "right"): nuts}))
    assert (not list(history.faults(DATED, [], lost=["a3"]))) == is_true


@pytest.mark.parametrize(("arrived_by_last_fill", "excused"), [(0, 0), (900, 0), (1100, 1100), (1500, 1200)])
def test_a_full_disk_excuses_only_the_oldest_events_of_a_large_history(arrived_by_last_fill, excused):
    stored = [event | {"time": "then"} for event in events(*["crossed"] * 2000)]
    history = History(stored[1200:1300] + stored[1301:], Counter())
    assert history.dropped(stored, arrived_by_last_fill) == stored[:excused]


@pytest.fixture
def saved(tmp_path, clip):
    """A visit from 100 s to 105 s, with a whole picture and a whole clip."""
    cv2.imwrite(str(tmp_path / "a.jpg"), clip.scene.picture(0))
    shutil.copy(clip.path, tmp_path / "a.mp4")
    files = SavedFiles(tmp_path)
    files.hear(VISIT[0], 100)
    files.hear(VISIT[-1] | {"picture": "a.jpg", "clip": "a.mp4"}, 105)
    return files


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize("name", ["a.jpg", "a.mp4"])
@pytest.mark.parametrize(("harm", "fate"), [(Path.unlink, "never saved"), (cut_in_half, "not whole")])
def test_a_missing_or_broken_file_is_caught_unless_a_mishap_was_near(saved, name, harm, fate):
    harm(saved.folder / name)
    saved.mishaps += [Mishap(DEATH, 10, 20), Mishap(FULL_DISK, 200, 210)]
    assert saved.audit(300)[0] == [f"{name}, which an event names, was {fate}"]
    saved.mishaps.append(Mishap(FULL_DISK, 103, 110))
    failures, fates = saved.audit(300)
    assert (failures, fates["opened, and still there"], fates.total()) == ([], 1, 2)


@pytest.mark.parametrize(
    ("mishap", "other_mb", "fate"),
    [
        (Mishap(FULL_DISK, 200, 210), 0, "opened, and later deleted for a full disk"),
        (Mishap(FULL_DISK, 103, 110), 0, "deleted for no reason"),
        (Mishap(DEATH, 200, 210), 0, "deleted for no reason"),
        (Mishap(DEATH, 200, 210), 19, "opened, and later deleted for keep_mb"),
    ],
)
def test_a_file_may_be_deleted_only_for_room(saved, mishap, other_mb, fate):
    saved.look(150)
    (saved.folder / "a.mp4").unlink()
    (saved.folder / "b.mp4").write_bytes(bytes(other_mb * 10**6))
    saved.mishaps.append(mishap)
    failures, fates = saved.audit(300)
    assert (fates[fate], len(failures)) == (1, fate == "deleted for no reason")


@pytest.mark.parametrize(
    ("sample", "grown"),
    [
        (lambda n: Sample(80 + min(n, 20) / 2 + n % 3, 20 + n % 2, 9 + n % 3, 300 * n), []),
        (lambda n: Sample(80 + n / 20, 20, 9, 300 * n), ["memory, MiB"]),
        (lambda n: Sample(80, 20 + n // 25, 9, 300 * n), ["descriptors"]),
        (lambda n: Sample(80, 20, 9 + n // 25, 300 * n), ["threads"]),
        (lambda n: Sample(80, 20, 9, n**3 // 20), ["log, bytes a fault"]),
        (lambda n: Sample(80, 20, 9, 5000 * n), ["log, bytes a fault"]),
    ],
)
def test_a_leak_is_caught_and_warming_up_is_none(sample, grown):
    assert [trend.name for trend in trends([sample(n) for n in range(160)]) if trend.grew] == grown


def test_the_usual_plan_is_repeatable_has_every_fault_and_ends_in_one_long_life():
    episodes = plan(5, 270, 12)
    assert episodes == plan(5, 270, 12) != plan(6, 270, 12)
    assert {fault for episode in episodes for fault in episode.faults} == {*sum(BY_PART + DEATHS, ())}
    assert not any(episode.faults in DEATHS for episode in episodes[100:])


@pytest.mark.parametrize(("answer", "accepted"), [(b"", 0), (b"\x40\3\0\7\x87", 0), (b"\x40\2\0\7", 1)])
def test_an_event_has_arrived_only_once_the_broker_accepts_it(answer, accepted):
    heard = []
    wire = MqttWire(heard.append)
    for byte in b"\x10\7\0\4MQTT\5" + b'\x32\x15\0\7c/event\0\7\0{"seq":1}':
        wire.to_server(bytes([byte]))
    wire.to_client(answer)
    assert heard == [{"seq": 1}] * accepted


def test_a_jump_changes_only_the_timestamp_of_video_packets():
    answer, header, rest = b"RTSP/1.0 200 OK\r\n\r\n", b"$\0\0\x10\x80\x60\0\1", b"ssrcdata"
    wire = RtspWire(Damage(random.Random(0), jump_s=-1))
    passed = b"".join(wire.to_client(bytes([byte])) for byte in answer + header + (90_001).to_bytes(4) + rest)
    assert passed == answer + header + (1).to_bytes(4) + rest


@pytest.mark.parametrize(
    ("arrived", "excused", "faults"),
    [("ab", "", 0), ("a", "", 1), ("a", "2", 0), ("a-", "", 0), ("abb", "", 1), ("-", "", 1)],
)
def test_an_alert_that_is_lost_or_repeated_is_caught(arrived, excused, faults):
    accepted = [{"attachments": [{"filename": name}] * (name != "-")} for name in arrived]
    assert len(list(alert_faults({"1": "belt/a", "2": "belt/b"}, accepted, excused, 0))) == faults
