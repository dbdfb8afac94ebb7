from random import Random

import pytest

from tests.scene.watching import EPOCH, Watcher, camera, steps, thing

GATE = {"gate": {"points": [[0.5, 0.5], [0.5, 1]]}}
MAT = {"mat": {"points": [[0.4, 0.6], [0.6, 0.6], [0.6, 1], [0.4, 1]]}}
VISIT = ["appeared", "entered", "exited", "left"]


def story(xs, fps=5, empty_s=3, shape=None, **settings):
    watcher = Watcher(fps, **settings)
    watcher.walk(xs, **(shape or {}))
    watcher.hold(empty_s)
    return watcher.story


def fidgeting(x, count):
    rng = Random(1)
    return [x + rng.uniform(-0.012, 0.012) for _ in range(count)]


@pytest.mark.parametrize("fps", [2, 5, 30])
def test_a_stay_in_a_zone_gives_its_duration(fps):
    watcher = Watcher(fps, zones=MAT)
    watcher.walk(steps(0.1, 0.9, 8 * fps + 1))
    assert watcher.story == VISIT[:3]
    assert watcher.of("entered")[0].position_s == pytest.approx(3)
    assert watcher.of("exited")[0].duration_s == pytest.approx(2)
    assert watcher.of("exited")[0].zone == "mat" and not watcher.scene.undecided


@pytest.mark.parametrize("ends", [[[0.5, 0.5], [0.5, 1]], [[0.5, 1], [0.5, 0.5]], [[0.4, 1], [0.6, 0.5]]])
def test_direction_is_as_seen_whichever_way_the_line_is_drawn(ends):
    there_and_back = steps(0.2, 0.8, 15) + steps(0.8, 0.2, 15)
    told = story(there_and_back, lines={"gate": {"points": ends}})
    assert told == ["appeared", "crossed right", "crossed left", "left"]


@pytest.mark.parametrize("ends", [[[0, 0.6], [1, 0.6]], [[1, 0.7], [0, 0.5]]])
def test_a_level_line_is_crossed_down_and_up(ends):
    watcher = Watcher(lines={"gate": {"points": ends}})
    for y in steps(0.4, 0.8, 15) + steps(0.8, 0.4, 15):
        watcher.look(thing(0.5, y))
    assert watcher.story == ["appeared", "crossed down", "crossed up"]


def test_passing_beyond_the_end_of_a_line_is_no_crossing():
    assert story(steps(0.2, 0.8, 15), shape={"y": 0.45}, lines=GATE) == ["appeared", "left"]


def test_feet_on_the_bottom_edge_are_inside_the_zone_and_on_the_line():
    told = story(steps(0.2, 0.8, 15), shape={"y": 1.0}, lines=GATE, zones=MAT)
    assert sorted(told) == sorted([*VISIT, "crossed right"])


@pytest.mark.parametrize("fps", [2, 5, 30])
def test_person_standing_on_the_line_is_counted_once(fps):
    xs = steps(0.2, 0.5, 3 * fps) + fidgeting(0.5, 20 * fps) + steps(0.5, 0.8, 3 * fps)
    assert story(xs, fps, lines=GATE) == ["appeared", "crossed right", "left"]


def test_person_who_turns_back_on_the_line_is_not_counted():
    xs = steps(0.2, 0.5, 10) + fidgeting(0.5, 50) + steps(0.5, 0.2, 10)
    assert story(xs, lines=GATE) == ["appeared", "left"]


@pytest.mark.parametrize("fps", [2, 5, 30])
def test_standing_on_the_border_of_a_zone_is_one_visit(fps):
    assert story(steps(0.2, 0.4, 2 * fps) + fidgeting(0.4, 30 * fps), fps, 16, zones=MAT) == VISIT


@pytest.mark.parametrize("x", [0.39, 0.41, 0.51, 0.61])
def test_resting_just_past_a_border_lets_the_camera_rest(x):
    watcher = Watcher(zones=MAT, lines=GATE)
    watcher.walk(steps(0.2, x, 10) + [x] * 5)
    assert not watcher.scene.undecided


def test_a_box_that_jumps_for_one_frame_enters_and_crosses_nothing():
    watcher = Watcher(zones=MAT, lines={"step": {"points": [[0, 0.6], [1, 0.6]]}})
    for y in [0.55] * 5 + [0.68] + [0.55] * 5:
        watcher.look(thing(0.5, y, height=y - 0.2))
    assert watcher.story == ["appeared"]


@pytest.mark.parametrize("xs", [[0.2, 0.35, 0.5, 0.65, 0.8], [0.14, 0.38, 0.62, 0.86]], ids=["once", "never"])
def test_a_fast_pass_counts_however_seldom_it_was_seen_inside(xs):
    assert sorted(story(xs, zones=MAT, lines=GATE)) == sorted([*VISIT, "crossed right"])


@pytest.mark.parametrize("stride", [0.037, 0.11, 0.26])
def test_entries_exits_and_crossings_are_dated_between_the_frames(stride):
    watcher = Watcher(zones=MAT, lines=GATE)
    watcher.walk(0.12 + stride * frame for frame in range(int(0.8 / stride) + 1))
    watcher.hold(3)
    for kind, x in (("entered", 0.4), ("crossed", 0.5), ("exited", 0.6)):
        (event,) = watcher.of(kind)
        assert [event.position_s, event.time - EPOCH] == pytest.approx(
            [(x - 0.12) / stride / 5] * 2, abs=1e-4
        )


def test_a_crossing_before_confirmation_counts_at_its_own_time():
    watcher = Watcher(lines=GATE, tracking={"confirm_s": 2})
    watcher.walk(steps(0.48, 0.9, 15))
    assert watcher.story == ["appeared", "crossed right"]
    assert watcher.events[1].position_s == pytest.approx(0.2 * 0.02 / 0.03)


def test_a_line_close_to_the_edge_counts_those_who_vanish_just_past_it():
    told = story(steps(0.6, 1.02, 10), lines={"door": {"points": [[0.97, 0], [0.97, 1]]}})
    assert told == ["appeared", "crossed right", "left"]


def test_a_stray_box_long_before_does_not_start_the_path():
    watcher = Watcher(10, lines=GATE)
    watcher.look(thing(0.4))
    watcher.hold(0.7)
    watcher.walk(steps(0.7, 0.9, 10))
    assert watcher.story == ["appeared"]


def test_the_hollow_of_a_zone_is_outside():
    cup = [[0.2, 0.2], [0.3, 0.2], [0.3, 0.9], [0.7, 0.9], [0.7, 0.2], [0.8, 0.2], [0.8, 1], [0.2, 1]]
    assert story(steps(0.4, 0.6, 10), zones={"cup": {"points": cup}}) == ["appeared", "left"]


@pytest.mark.parametrize(("anchor", "told"), [("bottom", VISIT), ("center", ["appeared", "left"])])
def test_anchor_chooses_the_point_that_is_tested(anchor, told):
    assert story([0.5] * 10, shape={"y": 0.7}, zones=MAT, anchor=anchor) == told


def test_zones_and_lines_take_only_their_own_objects():
    only_cats = {"objects": ["cat"]}
    shapes = {"zones": {"mat": MAT["mat"] | only_cats}, "lines": {"gate": GATE["gate"] | only_cats}}
    assert story(steps(0.2, 0.8, 15), **shapes) == ["appeared", "left"]


def standing_on_the_mat():
    watcher = Watcher(zones=MAT, lines=GATE)
    watcher.hold(2, thing(0.45))
    assert watcher.story == VISIT[:2]
    return watcher


def test_an_interruption_closes_all_and_the_next_track_has_a_new_number():
    watcher = standing_on_the_mat()
    closed = [(event.type, event.reason) for event in watcher.scene.interrupt()]
    assert closed == [("exited", "interrupted"), ("left", "interrupted")]
    assert watcher.scene.tracks == watcher.scene.interrupt() == ()
    assert watcher.hold(1, thing(0.45))[0].track == 2


@pytest.mark.parametrize(
    ("settings", "closed"),
    [
        ({"zones": MAT, "threshold": 0.6}, []),
        ({}, ["exited"]),
        ({"zones": {"mat": MAT["mat"] | {"objects": ["cat"]}}}, ["exited"]),
        ({"zones": MAT, "objects": ["cat"]}, ["exited", "left"]),
        ({"zones": MAT, "merge": {"visitor": ["person"]}}, ["exited", "left"]),
    ],
)
def test_an_edit_closes_only_what_no_longer_applies(settings, closed):
    scene = standing_on_the_mat().scene
    assert [event.type for event in scene.configure(camera(**settings))] == closed
    assert len(scene.tracks) == ("left" not in closed)


def test_moving_a_zone_away_is_an_exit_and_moving_a_line_past_is_no_crossing():
    watcher = standing_on_the_mat()
    zones = {"mat": {"points": [[0.7, 0.6], [0.9, 0.6], [0.9, 1]]}}
    watcher.scene.configure(camera(zones=zones, lines={"gate": {"points": [[0.3, 0.5], [0.3, 1]]}}))
    watcher.hold(2, thing(0.45))
    assert watcher.story == VISIT[:3]


@pytest.mark.parametrize("fps", [1, 5, 30])
def test_each_stay_that_reaches_linger_s_is_told_once(fps):
    watcher = Watcher(fps, zones={"mat": MAT["mat"] | {"linger_s": 4}})
    way_in = steps(0.25, 0.5, 2 * fps + 1)
    for stay_s in (6, 1, 6):
        watcher.walk(way_in + [0.5] * stay_s * fps + way_in[::-1] + [0.25] * fps)
    long_stay = ["entered", "lingered", "exited"]
    assert watcher.story == ["appeared", *long_stay, "entered", "exited", *long_stay]
    entered, lingered = watcher.events[1:3]
    assert (lingered.zone, lingered.track) == ("mat", 1)
    assert lingered.duration_s == pytest.approx(4) == lingered.position_s - entered.position_s


AWAY = {"mat": {"points": [[0.7, 0.6], [0.9, 0.6], [0.9, 1]]}}
WAITING = {"mat": MAT["mat"] | {"linger_s": 20}}


def parked_later(zones):
    """It came after the start, so its track was not `already_there`."""
    watcher = Watcher(zones=zones)
    watcher.hold(2)
    watcher.walk(steps(0.1, 0.5, 15) + fidgeting(0.5, 60))
    watcher.events.clear()
    return watcher


@pytest.mark.parametrize(
    ("before", "after", "told"),
    [
        ({}, WAITING, [("entered", True), ("lingered", True), ("exited", False)]),
        (AWAY, WAITING, [("entered", True), ("lingered", True), ("exited", False)]),
        (MAT, AWAY, [("exited", True)]),
        (
            MAT,
            {"mat": {"points": [[0.3, 0.6], [0.6, 0.6], [0.6, 1], [0.3, 1]], "linger_s": 20}},
            [("lingered", False), ("exited", False)],
        ),
    ],
)
def test_what_an_edit_causes_for_a_standing_object_says_that_it_was_already_there(before, after, told):
    watcher = parked_later(before)
    watcher.scene.configure(camera(zones=after))
    watcher.walk(fidgeting(0.5, 125) + steps(0.5, 0.1, 15))
    assert [(event.type, event.already_there) for event in watcher.events] == told


def test_a_zone_that_is_drawn_around_an_object_counts_no_entry_and_no_stay_for_it():
    watcher = parked_later({})
    watcher.scene.configure(camera(zones=MAT))
    watcher.walk(fidgeting(0.5, 20) + steps(0.5, 0.1, 15) + steps(0.1, 0.5, 15) + steps(0.5, 0.1, 15))
    counted = [event.is_entry or event.whole_stay_s is not None for event in watcher.events]
    assert counted == [False, False, True, True]


def test_an_object_that_walks_into_a_new_zone_was_not_already_there():
    watcher = parked_later({})
    watcher.scene.configure(camera(zones=AWAY))
    watcher.walk(steps(0.5, 0.85, 15) + [0.85] * 5)
    assert [(event.type, event.already_there) for event in watcher.events] == [("entered", False)]
