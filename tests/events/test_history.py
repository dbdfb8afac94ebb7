"""The history's store: what it keeps, for how long, and under which clocks and disks."""

import csv
import gzip
import io
import sqlite3
import time
from contextlib import closing

import pytest
from edged.store.history import counts as counts_module
from edged.store.history.counts import CountQuery, find_counts
from edged.store.history.events import BATCH, EventQuery, find_events
from edged.store.history.periods import Period, parse_period
from edged.store.history.reader import FileReader
from edged.store.history.spreadsheet import to_csv
from hypothesis import given, settings
from hypothesis import strategies as st

from edged.config.camera import CameraConfig
from edged.core.errors import EdgedError, InputError
from tests.support.history import Board, at, event
from tests.support.needs import ROOT

NOON = at("2026-06-10T12:00Z")
DAY = 86400
FORMAT_1 = ROOT / "tests/data/history-1.sqlite3.gz"
DOOR = {"door": CameraConfig(source="0", lines={"step": {"points": [[0.5, 0], [0.5, 1]]}})}


@pytest.fixture(autouse=True)
def time_zone():
    """UTC, unless the test calls this with another."""
    with pytest.MonkeyPatch.context() as patch:

        def set_zone(name):
            patch.setenv("TZ", name)
            time.tzset()

        set_zone("UTC")
        yield set_zone
    time.tzset()


def events(history, **query):
    return [each for batch in find_events(history, EventQuery(**query)) for each in batch]


def counts(history, day, cameras=DOOR, now=float("inf"), **query):
    period = parse_period(None, day, NOON)
    return [row for batch in find_counts(history, CountQuery(period, **query), cameras, now) for row in batch]


def hours(history, day, **query):
    """The count to the left and the seconds watched, by the hour's start."""
    rows = counts(history, day, **query)
    return {row["start"]: (row["count"], row["watched_s"]) for row in rows if row["direction"] == "left"}


def folder_bytes(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


def test_events_come_back_as_published_and_adding_one_again_changes_nothing(tmp_path):
    sent = [event(NOON + n, picture="door/a.jpg", kind="postman") for n in range(5)]
    first = Board(tmp_path, NOON)
    first.history.add(sent[:3] + sent[:1])
    first.stop()
    second = Board(tmp_path, NOON)
    second.history.add(sent)
    second.stop()
    assert events(FileReader(tmp_path)) == sent
    assert hours(FileReader(tmp_path), "today")["2026-06-10T12:00:00Z"] == (5, 0)


def test_the_daemon_reads_what_is_not_yet_committed_without_writing_it(tmp_path):
    history = Board(tmp_path, NOON).history
    history.add(sent := [event(NOON)])
    assert events(history) == events(history) == sent
    assert events(FileReader(tmp_path)) == []
    assert history.commit()
    assert events(history) == events(FileReader(tmp_path)) == sent


def test_a_history_that_has_not_begun_is_empty_and_stays_so(tmp_path):
    assert events(FileReader(tmp_path)) == []
    assert set(hours(FileReader(tmp_path), "today").values()) == {(0, 0)}
    assert not list(tmp_path.iterdir())


def test_filters_and_pages_agree_with_a_plain_list(tmp_path):
    kinds = [("door", "person", "left"), ("yard", "Cat", "left"), ("door", "cat", "crossed")]
    sent = [
        event(NOON + n // 7, type, camera, label, **({"kind": "robin"} if n % 50 == 0 else {}))
        for n in range(2 * BATCH + 1)
        for camera, label, type in [kinds[n % 3]]
    ]
    history = Board(tmp_path, NOON).history
    history.add(sent)
    history.commit()
    assert events(history) == sent
    assert events(history, camera="yard") == sent[1::3]
    assert events(history, label="cat", types=("crossed", "entered")) == sent[2::3]
    assert events(history, label="robin") == sent[::50]
    assert events(history, period=Period(NOON + 1, NOON + 3)) == sent[7:21]
    paged = events(history, camera="door", limit=100)
    while older := events(history, camera="door", limit=100, before=paged[0]["id"]):
        paged = older + paged
    assert paged == [each for each in sent if each["camera"] == "door"]


def test_watched_s_tells_a_quiet_hour_from_a_blind_one(tmp_path):
    board = Board(tmp_path, NOON)
    board.wait(1800)
    board.history.add([event(board.now), event(board.now, direction="right", label="dog")])
    board.wait(1800 + 3600 + 900)
    board.wait(2700 + 3600, watching=())
    board.wait(600)
    board.stop()
    rows = counts(FileReader(tmp_path), "today", now=board.now, label="person")
    assert [(row["count"], row["watched_s"]) for row in rows if row["direction"] == "left"] == [
        *[(0, 0)] * 12,
        *[(1, 3600), (0, 3600), (0, 900), (0, 0), (0, 600)],
    ]
    assert [tuple(row.values())[3:] for row in counts(FileReader(tmp_path), "today", by="day")] == [
        ("dog", "left", 0, 8700),
        ("dog", "right", 1, 8700),
        ("person", "left", 1, 8700),
        ("person", "right", 0, 8700),
    ]


def test_a_line_watched_for_days_on_end_has_every_second(tmp_path):
    board = Board(tmp_path, NOON - 1.6 * DAY)
    board.wait(2.2 * DAY, step_s=60)
    assert list(hours(board.history, "2026-06-09..2026-06-10", by="day").values()) == [(0, DAY)] * 2


def test_counts_say_which_way_is_in(tmp_path):
    history = Board(tmp_path, NOON).history
    history.add([event(NOON, direction="right")])
    door = CameraConfig(source="0", lines={"step": {"points": [[0.5, 0], [0.5, 1]], "in": "right"}})
    rows = counts(history, "today", {"door": door}, by="day")
    assert [(row["way"], row["count"]) for row in rows] == [("out", 0), ("in", 1)]


def test_a_camera_without_a_line_counts_arrivals_and_one_with_a_line_does_not(tmp_path):
    history = Board(tmp_path, NOON).history
    for camera in ("door", "yard"):
        history.add([event(NOON, "appeared", camera), event(NOON, "appeared", camera, already_there=True)])
    history.add([event(NOON)])
    rows = counts(history, "today", DOOR | {"yard": CameraConfig(source="0")}, by="day")
    assert [(row["camera"], row["line"], row["count"]) for row in rows if row["count"]] == [
        ("door", "step", 1),
        ("yard", "", 1),
    ]


def test_a_new_line_does_not_hide_the_arrivals_of_earlier_days(tmp_path):
    board = Board(tmp_path, NOON - DAY)
    board.history.add([event(board.now, "appeared")])
    board.wait(DAY, watching=[("door", "")], step_s=60)
    board.wait(600)
    rows = counts(board.history, "yesterday..today", by="day")
    assert [(row["line"], row["count"], row["watched_s"]) for row in rows] == [
        ("", 1, DAY / 2),
        *[("step", 0, 600)] * 2,
    ]


@pytest.mark.parametrize(
    ("zone", "day", "length", "moment", "hour"),
    [
        ("Europe/Berlin", "2026-03-29", 23, "2026-03-29T01:30Z", "2026-03-29T03:00:00+02:00"),
        ("Europe/Berlin", "2026-10-25", 25, "2026-10-25T00:30Z", "2026-10-25T02:00:00+02:00"),
        ("Europe/Berlin", "2026-10-25", 25, "2026-10-25T01:30Z", "2026-10-25T02:00:00+01:00"),
        ("Asia/Kathmandu", "2026-06-10", 24, "2026-06-09T18:15Z", "2026-06-10T00:00:00+05:45"),
        ("America/Santiago", "2026-09-06", 23, "2026-09-06T04:00Z", "2026-09-06T01:00:00-03:00"),
    ],
)
def test_days_and_hours_are_local_through_daylight_saving(
    tmp_path, time_zone, zone, day, length, moment, hour
):
    time_zone(zone)
    history = Board(tmp_path, NOON).history
    history.add([event(at(moment))])
    found = hours(history, day, local=True)
    assert (len(found), [start for start, (count, _) in found.items() if count]) == (length, [hour])


@pytest.mark.parametrize("wrong", [20.0, NOON - 5 * 3600, NOON + 600, NOON + 400 * DAY])
def test_what_happened_before_the_clock_was_set_moves_to_its_true_time(tmp_path, wrong):
    earlier = Board(tmp_path, NOON - DAY)
    earlier.history.add(kept := [event(earlier.now)])
    earlier.stop()
    board = Board(tmp_path, wrong, synced=False, keep_days=1000)
    board.history.add(stored := [event(board.now)])
    board.wait(3600)
    board.history.add([event(board.now)])
    board.now = NOON + 3600
    board.wait(1800)
    board.stop()
    listed = events(FileReader(tmp_path))
    assert listed[:2] == [
        kept[0],
        stored[0] | {"time": "2026-06-10T12:00:00.000Z", "published_time": stored[0]["time"]},
    ]
    assert listed[2]["time"] == "2026-06-10T13:00:00.000Z"
    assert {start: hour for start, hour in hours(FileReader(tmp_path), "today").items() if any(hour)} == {
        "2026-06-10T12:00:00Z": (1, 3600),
        "2026-06-10T13:00:00Z": (1, 1800),
    }


def test_events_from_before_a_power_cut_keep_their_times_when_the_clock_is_set(tmp_path):
    board = Board(tmp_path, NOON, synced=False)  # It starts at the time that it last saved, before the cut.
    board.history.add_recovered(sent := [event(NOON + 60)])
    board.wait(120)
    board.now += 5 * 3600
    board.wait(30)
    board.stop()
    assert events(FileReader(tmp_path)) == sent
    assert hours(FileReader(tmp_path), "today")["2026-06-10T12:00:00Z"] == (1, 0)


def test_a_set_clock_that_leaps_and_returns_loses_and_moves_nothing(tmp_path):
    board = Board(tmp_path, NOON)
    board.history.add(sent := [event(NOON)])
    board.wait(3600)
    board.now += 3650 * DAY
    board.wait(3600)
    board.now = NOON + 1800
    board.wait(3600)
    assert events(board.history) == sent
    assert [hour for hour in hours(board.history, "today").values() if any(hour)] == [(1, 3600), (0, 1800)]


def test_a_clock_that_starts_unset_and_years_ahead_has_an_hour_to_be_set(tmp_path):
    earlier = Board(tmp_path, NOON)
    earlier.history.add(sent := [event(NOON)])
    earlier.stop()
    board = Board(tmp_path, NOON + 3650 * DAY, synced=False)
    board.wait(3000)
    assert events(board.history) == sent
    assert hours(board.history, "today")["2026-06-10T12:00:00Z"] == (1, 0)
    board.wait(3000)  # With no time server, keep_days must still hold.
    assert events(board.history) == []


def test_old_events_go_and_their_counts_stay(tmp_path):
    board = Board(tmp_path, NOON, keep_days=7)
    sent = [event(30), event(NOON - 8 * DAY), event(40), event(NOON - 6 * DAY)]
    board.history.add(sent)
    board.wait(30)
    assert events(board.history) == sent[2:]  # One of unknown age waits for a later arrival to go.
    assert hours(board.history, "2026-06-02")["2026-06-02T12:00:00Z"] == (1, 0)
    board.stop()
    years_later = Board(tmp_path, NOON + 900 * DAY, keep_days=7)
    years_later.prune()
    assert events(years_later.history) == []
    assert not any(row["count"] for row in counts(years_later.history, "2026-06-02"))


def test_the_folder_stays_within_keep_mb_and_shrinks_when_that_is_lowered(tmp_path):
    board, sent = Board(tmp_path, NOON, keep_mb=1.5), []
    for _ in range(15):
        sent += (batch := [event(board.now) for _ in range(400)])
        board.history.add(batch)
        board.wait(120)
        assert folder_bytes(tmp_path) <= 1.5e6
    kept = events(board.history)
    assert 3000 < len(kept) < len(sent)
    assert kept == sent[-len(kept) :]
    board.history.config = board.history.config.model_copy(update={"keep_mb": 1})
    board.prune()
    assert 0.4e6 < board.history.size_bytes < folder_bytes(tmp_path) <= 1e6
    assert hours(board.history, "today")["2026-06-10T12:00:00Z"] == (6000, 1800)


def test_commits_are_rare(tmp_path, monkeypatch):
    board, commits = Board(tmp_path, NOON), []
    commit = board.history.commit
    monkeypatch.setattr(board.history, "commit", lambda: commits.append(commit()))
    board.wait(DAY)
    assert len(commits) == 48
    for _ in range(600):
        board.history.add([event(board.now) for _ in range(3)])
        board.wait(1, step_s=1)
    assert len(commits) == 48 + 5


def test_events_wait_in_memory_while_the_folder_is_out_of_reach(tmp_path):
    (folder := tmp_path / "state").write_text("in the way")
    history = Board(folder, NOON).history
    history.add(sent := [event(NOON)])
    assert not history.commit()
    assert "cannot write" in history.problem
    folder.unlink()
    assert history.commit()
    assert (events(FileReader(folder)), history.problem) == (sent, None)


def test_a_damaged_file_is_set_aside_and_a_deleted_one_begins_again(tmp_path):
    (file := tmp_path / "history.sqlite3").write_bytes(b"not a database" * 500)
    with pytest.raises(EdgedError, match="cannot read"):
        events(FileReader(tmp_path))
    history = Board(tmp_path, NOON).history
    history.add(sent := [event(NOON)])
    assert history.commit() or history.commit()
    assert events(FileReader(tmp_path)) == sent
    assert (tmp_path / "history.sqlite3.corrupt").read_bytes().startswith(b"not a database")
    file.unlink()
    history.add(sent := [event(NOON)])
    assert history.commit()
    assert events(FileReader(tmp_path)) == sent


def test_a_file_of_format_1_is_read_and_a_spoilt_row_hides_no_other(tmp_path):
    (file := tmp_path / "history.sqlite3").write_bytes(gzip.decompress(FORMAT_1.read_bytes()))
    crossing = {"id": "a-1", "time": "2026-06-10T12:00:00.123Z", "type": "crossed", "camera": "door"}
    crossing |= {"label": "café", "line": "step", "direction": "left", "box": [0.1, 0.2, 0.3, 0.4]}
    assert events(FileReader(tmp_path))[0] == crossing
    assert hours(FileReader(tmp_path), "today")["2026-06-10T12:00:00Z"] == (1, 600)
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("UPDATE events SET rest = x'ffff' WHERE id = 'a-2'")
    first, spoilt = events(FileReader(tmp_path))
    assert (first, spoilt["type"], spoilt["damaged"]) == (crossing, "left", True)


def test_a_newer_file_is_left_as_it_is(tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "history.sqlite3")) as db:
        db.execute("PRAGMA user_version = 2")
    before, history = file.read_bytes(), Board(tmp_path, NOON).history
    assert not history.commit()
    assert "a newer edged" in history.problem
    with pytest.raises(EdgedError, match="a newer edged"):
        events(FileReader(tmp_path))
    assert file.read_bytes() == before


@pytest.mark.parametrize("label", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", ' =HYPERLINK("a","b")\r\n'])
def test_a_label_that_looks_like_a_formula_stays_text(tmp_path, label):
    history = Board(tmp_path, NOON).history
    history.add([event(NOON, label=label)])
    text = "".join(to_csv(counts_module.COLUMNS, [counts(history, "today", by="day")]))
    row, _ = csv.DictReader(io.StringIO(text))
    assert (row["label"][0], row["label"][1:].strip(), row["count"]) == ("'", label.strip(), "1")


@pytest.mark.parametrize(
    ("typed", "moment"),
    [
        *((typed, "2026-06-10T10:00Z") for typed in ("2h", "2H", " 2 hours ago", "120m", "120min", "12:00")),
        *(
            (typed, "2026-06-10T10:30Z")
            for typed in ("1.5h", "1,5 h", "2026-06-10 12:30", "2026-06-10t10:30z")
        ),
        *((typed, "2026-06-08T22:00Z") for typed in ("Yesterday", "2026-06-09", "2026/6/9")),
        ("1w", "2026-06-03T12:00Z"),
        ("2026-06-10T12:00:00 01:00", "2026-06-10T11:00Z"),
    ],
)
def test_since_is_read_as_people_type_it(time_zone, typed, moment):
    time_zone("Europe/Berlin")
    assert parse_period(typed, None, NOON).start == at(moment)


@pytest.mark.parametrize("typed", ["2", "", "-2h", "5ms", "03/04/2026", "2026-02-30", "25:00", "0001-01-01"])
def test_an_unclear_time_is_refused_with_examples(typed):
    for options in ((typed, None), (None, typed)):
        with pytest.raises(InputError, match="; write "):
            parse_period(*options, NOON)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text("0123456789-:.,/ +TZhdwé٣", max_size=26) | st.datetimes().map(str) | st.dates().map(str))
def test_any_text_gives_a_period_or_a_refusal(typed):
    for options in ((typed, None), (None, typed)):
        try:
            start, end = parse_period(*options, NOON)
        except InputError:
            continue
        assert start < end
