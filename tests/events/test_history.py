"""The history: what its queries give, and what it keeps for how long."""

import csv
import io
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edged.config.camera import CameraConfig
from edged.core.errors import InputError
from edged.events import counts as counts_module
from edged.events.periods import Period, parse_period
from edged.events.queries import BATCH, to_csv
from edged.events.reader import Reader
from tests.events.looking import DAY, DOOR, NOON, counts, hours
from tests.support.history import STEP, Board, at, event, listed


def folder_bytes(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


def test_events_come_back_as_published_from_plain_columns(tmp_path):
    board = Board(tmp_path, NOON)
    fields = {"track": 7, "box": (0.1, 0.2, 0.3, 0.4), "kind": "postman", "kind_score": 0.5}
    sent = board.add(
        [event(NOON + 1.25, label="Fußgänger", **fields), event(NOON + 2, "changed", track=None)]
    )
    board.stop()
    assert listed(Reader(tmp_path)) == sent
    assert list(sent[0])[:6] == ["id", "device", "seq", "type", "camera", "time"]
    assert sent[0] | {"time": "2026-06-10T12:00:01.250Z", "box": [0.1, 0.2, 0.3, 0.4]} == sent[0]
    assert (sent[1]["previous"], "track" in sent[1]) == (None, False)
    with closing(sqlite3.connect(tmp_path / "events.sqlite3")) as db:
        select = "SELECT datetime(time, 'unixepoch'), camera, label, kind, line, direction FROM events"
        assert db.execute(select).fetchone() == (
            "2026-06-10 12:00:01",
            "door",
            "Fußgänger",
            "postman",
            "step",
            "left",
        )


def test_an_event_says_which_of_its_files_are_gone(tmp_path):
    (tmp_path / "media").mkdir()
    (tmp_path / "media/a.jpg").touch()
    board = Board(tmp_path, NOON)
    board.add([event(NOON, "left", picture="a.jpg"), event(NOON, "left", picture="a.jpg", clip="a.mp4")])
    assert [each.get("missing") for each in listed(board.reader)] == [None, ["clip"]]


def test_a_history_that_has_not_begun_is_empty_and_stays_so(tmp_path):
    assert listed(Reader(tmp_path)) == []
    assert set(hours(Reader(tmp_path), "today").values()) == {(0, 0)}
    assert not list(tmp_path.iterdir())


def test_filters_and_pages_agree_with_a_plain_list(tmp_path):
    kinds = [("door", "person", "left"), ("yard", "Cat", "left"), ("door", "cat", "crossed")]
    made = [
        event(NOON + n // 7, type, camera, label, **({"kind": "robin"} if n % 50 == 0 else {}))
        for n in range(2 * BATCH + 1)
        for camera, label, type in [kinds[n % 3]]
    ]
    board = Board(tmp_path, NOON)
    sent, history = board.add(made), board.reader
    assert listed(history) == sent
    assert listed(history, camera="yard") == sent[1::3]
    assert listed(history, label="cat", types=("crossed", "entered")) == sent[2::3]
    assert listed(history, label="robin") == sent[::50]
    assert listed(history, period=Period(NOON + 1, NOON + 3)) == sent[7:21]
    paged = listed(history, camera="door", limit=100)
    while older := listed(history, camera="door", limit=100, before=paged[0]["id"]):
        paged = older + paged
    assert paged == [each for each in sent if each["camera"] == "door"]


def test_watched_s_tells_a_quiet_hour_from_a_blind_one(tmp_path):
    board = Board(tmp_path, NOON)
    board.wait(1800)
    board.add([event(board.now), event(board.now, direction="right", label="dog")])
    board.wait(1800 + 3600 + 900)
    board.wait(2700 + 3600, watching=())
    board.wait(600)
    board.stop()
    rows = counts(Reader(tmp_path), "today", now=board.now, label="person")
    assert [(row["count"], row["watched_s"]) for row in rows if row["direction"] == "left"] == [
        *[(0, 0)] * 12,
        *[(1, 3600), (0, 3600), (0, 900), (0, 0), (0, 600)],
    ]
    assert [tuple(row.values())[3:] for row in counts(Reader(tmp_path), "today", by="day")] == [
        ("dog", "left", 0, 8700),
        ("dog", "right", 1, 8700),
        ("person", "left", 1, 8700),
        ("person", "right", 0, 8700),
    ]


def test_a_line_watched_for_days_on_end_has_every_second(tmp_path):
    board = Board(tmp_path, NOON - 1.6 * DAY)
    board.wait(2.2 * DAY, step_s=60)
    assert list(hours(board.reader, "2026-06-09..2026-06-10", by="day").values()) == [(0, DAY)] * 2


def test_counts_say_which_way_is_in(tmp_path):
    board = Board(tmp_path, NOON)
    board.add([event(NOON, direction="right")])
    door = CameraConfig(source="0", lines={"step": {"points": [[0.5, 0], [0.5, 1]], "in": "right"}})
    rows = counts(board.reader, "today", {"door": door}, by="day")
    assert [(row["way"], row["count"]) for row in rows] == [("out", 0), ("in", 1)]


def test_a_camera_without_a_line_counts_arrivals_and_one_with_a_line_does_not(tmp_path):
    board = Board(tmp_path, NOON)
    for camera in ("door", "yard"):
        board.add([event(NOON, "appeared", camera), event(NOON, "appeared", camera, already_there=True)])
    board.add([event(NOON)])
    rows = counts(board.reader, "today", DOOR | {"yard": CameraConfig(source="0")}, by="day")
    assert [(row["camera"], row["line"], row["count"]) for row in rows if row["count"]] == [
        ("door", "step", 1),
        ("yard", "", 1),
    ]


def test_a_new_line_does_not_hide_the_arrivals_of_earlier_days(tmp_path):
    board = Board(tmp_path, NOON - DAY)
    board.add([event(board.now, "appeared")])
    board.wait(DAY, watching=[("door", "")], step_s=60)
    board.wait(600)
    rows = counts(board.reader, "yesterday..today", by="day")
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
    board = Board(tmp_path, at(moment))
    board.cross()
    found = hours(board.reader, day, local=True)
    assert (len(found), [start for start, (count, _) in found.items() if count]) == (length, [hour])


def test_old_events_go_and_their_counts_stay_for_800_days(tmp_path):
    board = Board(tmp_path, NOON - 8 * DAY, keep_days=7)
    board.cross()
    board.wait(2 * DAY, watching=(), step_s=3600)
    younger = board.cross()
    board.wait(6 * DAY, watching=(), step_s=3600)
    assert listed(board.reader) == younger
    assert hours(board.reader, "2026-06-02")["2026-06-02T12:00:00Z"] == (1, 0)
    board.wait(790 * DAY, step_s=DAY)
    assert listed(board.reader) == []
    assert hours(board.reader, "2026-06-02")["2026-06-02T12:00:00Z"] == (1, 0)
    board.wait(12 * DAY, step_s=DAY)
    assert not any(row["count"] for row in counts(board.reader, "2026-06-02"))


def test_the_folder_stays_within_keep_mb_and_shrinks_when_that_is_lowered(tmp_path):
    board, sent = Board(tmp_path, NOON, keep_mb=1.5), []
    for _ in range(15):
        sent += board.cross(400)
        board.wait(360)
        assert folder_bytes(tmp_path) <= 1.5e6
    kept = listed(board.reader)
    assert 3000 < len(kept) < len(sent)
    assert kept == sent[-len(kept) :]
    board.log.configure(board.config(keep_mb=1))
    board.wait(600, watching=())
    assert 0.4e6 < board.log.used_bytes < folder_bytes(tmp_path) <= 1e6
    assert sum(count for count, _ in hours(board.reader, "today").values()) == 6000


def test_events_that_wait_for_an_output_outlast_every_limit_and_cost_no_counts(tmp_path):
    board = Board(tmp_path, NOON, outputs=["mqtt"], keep_mb=1, keep_days=1)
    sent = board.cross(6000)
    board.wait(3 * DAY, watching=(), step_s=3600)
    assert board.deliver() == sent
    board.wait(3600, watching=(), step_s=600)
    assert listed(board.reader) == []
    assert hours(board.reader, "today")["2026-06-10T12:00:00Z"] == (6000, 0)


def test_with_the_history_off_events_are_delivered_and_then_gone_and_the_old_limits_hold(tmp_path):
    board = Board(tmp_path, NOON, outputs=["mqtt"], keep_days=2)
    earlier = board.cross()
    board.log.configure(board.config(history=False))
    later = board.cross(2)
    board.kill()
    board = Board(tmp_path, board.clocks, history=False, outputs=["mqtt"])
    assert (listed(board.reader), board.deliver()) == (earlier, earlier + later)
    board.wait(60)
    assert board.reader.read(lambda db: db.execute("SELECT count(*) FROM events").fetchone()) == (1,)
    assert (hours(board.reader, "today")["2026-06-10T12:00:00Z"], board.state["lines"]["step"]["left"]) == (
        (1, 0),
        3,
    )
    board.wait(2.1 * DAY, step_s=3600)
    assert listed(board.reader) == []


def test_the_past_keeps_its_way_when_in_is_flipped(tmp_path):
    board = Board(tmp_path, NOON, lines={"step": STEP | {"in": "left"}})
    board.cross(9, way="in")
    board.log.configure(board.config({"step": STEP | {"in": "right"}}))
    board.cross(2, way="out")
    rows = counts(board.reader, "today", board.settings.cameras, by="day")
    assert [(row["direction"], row["way"], row["count"]) for row in rows] == [
        ("left", "in", 9),
        ("left", "out", 2),
        ("right", "in", 0),
    ]


@pytest.mark.parametrize("label", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", ' =HYPERLINK("a","b")\r\n'])
def test_a_label_that_looks_like_a_formula_stays_text(tmp_path, label):
    board = Board(tmp_path, NOON)
    board.add([event(NOON, label=label)])
    text = "".join(to_csv(counts_module.COLUMNS, [counts(board.reader, "today", by="day")]))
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
