"""The zones' figures and the counts by kind, against plain sums of what happened."""

import random
import sqlite3
import statistics
from contextlib import closing

import pytest

from edged.events.counts import CountQuery, count_columns
from edged.events.periods import parse_period
from edged.events.reader import Reader
from tests.events.looking import DAY, NOON, counts
from tests.support.history import Board, Clocks, event, listed

HOUR = 3600


def stay(start, end, track, **fields):
    ends = {key: fields.pop(key) for key in ("speed_kmh", "reason") if key in fields}
    return [
        event(start, "entered", track=track, zone="mat", **fields),
        event(end, "exited", track=track, zone="mat", duration_s=end - start, **fields, **ends),
    ]


def zone_rows(board, reader=None, day="today", **query):
    return counts(reader or board.reader, day, board.settings.cameras, zones=True, **query)


def by_hour(board, *keys, reader=None, day="today"):
    """Some figures of the hours in which anyone was in the zone."""
    rows = zone_rows(board, reader, day)
    return {int(row["start"][11:13]): tuple(row.get(key) for key in keys) for row in rows if row["peak"]}


def busy(board, seed, hours=2):
    """Plays random stays, whose events come late as the scene's do. Gives each hour's true figures."""
    chance, began = random.Random(seed), board.now
    starts = sorted(round(began + chance.uniform(1, hours * HOUR), 3) for _ in range(150))
    stays = [
        (start, start + round(chance.expovariate(1 / 90), 3), chance.randint(20, 70)) for start in starts
    ]
    pairs = [stay(start, end, n + 1, speed_kmh=kmh) for n, (start, end, kmh) in enumerate(stays)]
    arrivals = [
        (each.time + late_s, each) for pair in pairs for each, late_s in zip(pair, (0.4, 2), strict=True)
    ]
    for arrival, each in sorted(arrivals, key=lambda pair: pair[0]):
        board.wait(arrival - board.now, step_s=60)
        board.clocks.run(arrival - board.now)
        board.add([each])
    truth = {}
    for hour in range(int(began // HOUR * HOUR), int(max(end for _, end, _ in stays)), HOUR):
        entered = [start for start in starts if hour <= start < hour + HOUR]
        ended = [(end - start, kmh) for start, end, kmh in stays if hour <= end < hour + HOUR]
        speeds = [kmh for _, kmh in ended]
        truth[hour % DAY // HOUR] = (
            len(entered),
            pytest.approx(statistics.mean(seconds for seconds, _ in ended), abs=0.006),
            max(sum(start <= at < end for start, end, _ in stays) for at in [hour, *entered]),
            statistics.median(speeds),
            pytest.approx(
                statistics.quantiles(speeds * (1 + (len(speeds) == 1)), n=20, method="inclusive")[16],
                abs=0.051,
            ),
        )
    return truth


ALL = ("entries", "mean_stay_s", "peak", "median_kmh", "p85_kmh")


@pytest.mark.parametrize("seed", range(3))
def test_the_figures_are_those_of_the_stays_while_it_runs_and_once_the_events_are_gone(tmp_path, seed):
    board = Board(tmp_path, NOON, keep_days=1)
    truth = busy(board, seed)
    assert by_hour(board, *ALL) == truth
    board.wait(2 * DAY, step_s=HOUR)
    board.stop()
    assert listed(Reader(tmp_path)) == []
    assert by_hour(board, *ALL, reader=Reader(tmp_path)) == truth


def test_the_figures_go_with_the_counts_after_800_days(tmp_path):
    board = Board(tmp_path, NOON)
    board.add(stay(NOON + 1, NOON + 2, 1))
    board.wait(795 * DAY, step_s=DAY)
    assert by_hour(board, "entries") == {12: (1,)}
    board.wait(10 * DAY, step_s=DAY)
    assert by_hour(board, "entries") == {}


def test_a_track_that_is_replaced_before_it_is_given_up_is_one_object(tmp_path):
    board = Board(tmp_path, NOON)
    first, second = stay(NOON + 1, NOON + 60, 1), stay(NOON + 60.5, NOON + 90, 2)
    for each in (first[0], second[0], first[1], second[1]):
        board.add([each]), board.log.flush()
    assert by_hour(board, "entries", "peak") == {12: (2, 1)}


@pytest.mark.parametrize("end", [Board.kill, Board.stop, None])
def test_an_hour_in_which_they_only_stayed_has_their_peak(tmp_path, end):
    board = Board(tmp_path, NOON)
    board.add(stay(NOON + track, 0, track)[0] for track in (1, 2))
    board.wait(2.6 * HOUR)
    if end:
        end(board)
        board = Board(tmp_path, board.clocks)
        board.wait(HOUR)
    assert by_hour(board, "entries", "mean_stay_s", "peak") == {
        12: (2, None, 2),
        13: (0, None, 2),
        14: (0, None, 2),
    }
    assert by_hour(board, "watched_s")[13] == (HOUR,)


@pytest.mark.parametrize("reboots", [False, True])
def test_a_kill_loses_nothing_and_counts_nothing_twice(tmp_path, reboots):
    board = Board(tmp_path, NOON)
    board.wait(120)
    pairs = [stay(board.now + track, board.now + 10 + track, track, speed_kmh=30) for track in (1, 2, 3)]
    board.add([*(pair[0] for pair in pairs), pairs[0][1], pairs[1][1]])
    for _ in range(2):
        board.kill()
        board = Board(tmp_path, Clocks(board.now + 600, True) if reboots else board.clocks)
    board.stop()
    assert by_hour(board, *ALL, "speeds", reader=Reader(tmp_path)) == {12: (3, 10, 3, 30, 30, 2)}


def test_a_stay_whose_beginning_or_end_was_not_seen_has_no_length(tmp_path):
    board = Board(tmp_path, NOON)
    board.add(stay(NOON, NOON + 100, 1, already_there=True, found_inside=True))
    board.add(stay(NOON + 50, NOON + 110, 2, reason="interrupted"))
    board.add(stay(NOON + 120, NOON + 127, 3, already_there=True))
    assert by_hour(board, "entries", "mean_stay_s", "peak") == {12: (2, 7, 2)}


def test_the_figures_follow_a_clock_that_is_set(tmp_path):
    board = Board(tmp_path, NOON - 3 * DAY, synced=False)
    board.add([*stay(board.now + 10, board.now + 20, 1, speed_kmh=4.3), stay(board.now + 15, 0, 2)[0]])
    board.wait(600)
    board.clocks.synced = True
    board.step_clock(3 * DAY)
    board.wait(HOUR)
    assert by_hour(board, *ALL) == {12: (2, 10, 2, 4.3, 4.3), 13: (0, None, 1, None, None)}
    assert by_hour(board, day="2026-06-07") == {}


def test_a_trusted_clock_that_jumps_gives_no_peaks_for_the_time_between(tmp_path):
    board = Board(tmp_path, NOON)
    board.add(stay(NOON + 1, 0, 1)[:1])
    board.wait(600)
    board.step_clock(5 * HOUR)
    board.wait(600)
    assert by_hour(board, "entries", "peak") == {12: (1, 1), 17: (0, 1)}


@pytest.mark.parametrize("harm", ["UPDATE zones SET json = replace(json, '1', '7')", "DROP TABLE zones"])
def test_damaged_figures_are_restored_from_the_events(tmp_path, harm):
    board = Board(tmp_path, NOON)
    truth = busy(board, 5)
    board.stop()
    with closing(sqlite3.connect(tmp_path / "events.sqlite3")) as db, db:
        db.execute(harm)
    board = Board(tmp_path, board.clocks)
    board.log.check(), board.log.maintain()
    assert by_hour(board, *ALL) == truth
    assert "damaged" in board.problems.current()["history"]


def test_without_a_history_nothing_is_kept(tmp_path):
    board = Board(tmp_path, NOON, history=False)
    board.add([*stay(NOON + 1, NOON + 9, 1), stay(NOON + 2, 0, 2)[0]])
    board.wait(HOUR)
    assert by_hour(board) == {}


def test_the_csv_has_speed_columns_only_if_there_are_speeds(tmp_path):
    board, query = Board(tmp_path, NOON), CountQuery(parse_period("2h", None, NOON), zones=True)
    board.add(stay(NOON + 1, NOON + 9, 1))
    assert count_columns(board.reader, query, {})[-1] == "watched_s"
    board.add(stay(NOON + 11, NOON + 19, 2, speed_kmh=9))
    assert count_columns(board.reader, query, {})[-3:] == ("speeds", "median_kmh", "p85_kmh")


def birds(board, together):
    """A robin, a wren that is first taken for one, and one of no kind. Each crosses before it is named."""
    for track, kinds in enumerate([["robin"], ["robin", "Wren"], []], 1):
        bird = {"label": "bird", "track": track}
        entered, exited = stay(board.now + 1, board.now + 1 + track, track, label="bird")
        events = [event(board.now, "appeared", **bird), event(board.now, **bird), entered]
        events += [event(entered.time, "classified", kind=kind, **bird) for kind in kinds]
        events.append(type(exited)(**vars(exited) | {"kind": kinds[-1] if kinds else None}))
        for batch in [events] if together else [[each] for each in events]:
            board.add(batch)


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("then", ["nothing", "restore", "redate"])
def test_each_object_counts_once_under_its_last_kind(tmp_path, together, then):
    board = Board(tmp_path, NOON - DAY * (then == "redate"), synced=False)
    birds(board, together)
    if then == "redate":
        board.step_clock(DAY), board.wait(60)
    if then == "restore":
        with closing(sqlite3.connect(tmp_path / "events.sqlite3")) as db, db:
            db.execute("UPDATE counts SET total = 9 WHERE kind = 'Wren'")
        board.log.check(), board.log.maintain()

    def crossed(**query):
        rows = counts(board.reader, "yesterday..today", by="day", **query)
        return [(row["label"], row.get("kind"), row["count"]) for row in rows if row["count"]]

    assert crossed() == crossed(label="bird") == [("bird", None, 3)]
    assert crossed(kinds=True) == [("bird", "", 1), ("bird", "Wren", 1), ("bird", "robin", 1)]
    assert crossed(label="wren") == [("bird", None, 1)]
    assert crossed(label="robin", kinds=True) == [("bird", "robin", 1)]
    rows = zone_rows(board, by="day", kinds=True)
    assert [(row["kind"], row["entries"], row["mean_stay_s"], row["peak"]) for row in rows] == [
        ("", 1, 3, None),
        ("Wren", 1, 2, 1),
        ("robin", 1, 1, 1),
    ]


def test_the_arrivals_at_a_camera_without_a_line_have_their_kinds(tmp_path):
    board = Board(tmp_path, NOON, lines={})
    board.add([event(NOON, "appeared", label="bird", track=1)])
    board.add([event(NOON + 1, "classified", label="bird", track=1, kind="robin")])
    rows = counts(board.reader, "today", board.settings.cameras, by="day", kinds=True)
    assert [(row["line"], row["kind"], row["count"]) for row in rows] == [("", "robin", 1)]
