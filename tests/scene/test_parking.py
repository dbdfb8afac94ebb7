"""Parked objects, and those that were there from the start."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests.scene.watching import BLUE, RED, Watcher, camera, painted, steps, thing

GATE = {"gate": {"points": [[0.53, 0], [0.53, 1]]}}


def car(x=0.5, **shape):
    return thing(x, **{"width": 0.2, "height": 0.25, "label": "car", **shape})


EMPTY, TAKEN = painted(), painted((car(), RED))


def parked(rgb=TAKEN, **settings):
    """A watcher that has seen a car drive in and stand for 15 s."""
    watcher = Watcher(2, **settings)
    watcher.hold(1, rgb=None if rgb is None else EMPTY)
    for x in steps(0.1, 0.5, 6):
        watcher.look(car(x), rgb=None if rgb is None else painted((car(x), RED)))
    watcher.hold(15, car(), rgb=rgb)
    return watcher


@pytest.mark.parametrize("rgb", [TAKEN, None], ids=["with pictures", "boxes alone"])
def test_a_parked_car_outlasts_an_occlusion_and_its_left_is_dated_to_when_it_went(rgb):
    watcher, empty = parked(rgb), None if rgb is None else EMPTY
    watcher.hold(10, rgb=empty)
    assert watcher.hold(1, car(), rgb=rgb)[0].track == 1
    went_s = watcher.now_s
    watcher.hold(20, rgb=empty)
    assert watcher.story == ["appeared", "left"]
    assert watcher.events[1].position_s == went_s


def test_a_parked_car_that_drives_away_ends_in_two_seconds():
    watcher = parked()
    for x in steps(0.52, 0.95, 6):
        watcher.look(car(x), rgb=painted((car(x), RED)))
    watcher.hold(2.5, rgb=EMPTY)
    assert watcher.story == ["appeared", "left"]


@pytest.mark.parametrize(
    "first", [[replace(car(), box=(0.41, 0.55, 0.72, 0.8))], []], ids=["smeared", "missed"]
)
def test_a_parked_object_keeps_its_track_however_its_first_move_is_seen(first):
    watcher = parked()
    watcher.look(*first, after_s=0.2, rgb=painted((car(0.56), RED)))
    for x in steps(0.64, 0.9, 5):
        watcher.look(car(x), after_s=0.2, rgb=painted((car(x), RED)))
    watcher.hold(2.5, rgb=EMPTY)
    assert watcher.story == ["appeared", "left"]


@pytest.mark.parametrize(
    "night",
    [
        cv2.cvtColor(cv2.cvtColor(TAKEN, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB) // 2,
        np.full_like(TAKEN, 5),
        np.full_like(TAKEN, 250),
    ],
    ids=["infrared", "darkness", "glare"],
)
def test_a_parked_car_outlasts_a_night_in_which_the_detector_sees_nothing(night):
    watcher = parked()
    for _ in range(100):
        watcher.look(after_s=9, rgb=night)
        assert not watcher.scene.undecided
    assert watcher.look(car(), rgb=TAKEN)[0].track == 1
    assert watcher.story == ["appeared"]


def test_a_car_that_went_in_the_dark_leaves_at_dawn_dated_to_when_it_was_last_seen():
    watcher = parked()
    dusk_s = watcher.now_s
    watcher.hold(60, rgb=np.full_like(TAKEN, 5))
    watcher.hold(20, rgb=EMPTY)
    assert [event.position_s for event in watcher.of("left")] == [dusk_s]


@pytest.mark.parametrize(
    "edit",
    [
        {"ignore": [[[0.3, 0.5], [0.7, 0.5], [0.7, 1], [0.3, 1]]]},
        {"min_size": 0.2},
        {"threshold": 0.9},
        {"region": [0, 0, 0.3, 1]},
    ],
    ids=lambda edit: next(iter(edit)),
)
def test_a_parked_object_ends_after_an_edit_by_which_it_no_longer_counts(edit):
    watcher = parked()
    watcher.scene.configure(camera(**edit))
    watcher.hold(35, *([] if "region" in edit else [car()]), rgb=TAKEN)
    assert watcher.story == ["appeared", "left"]


@pytest.mark.parametrize(("edit", "seen"), [({"threshold": 0.6}, [car()]), ({"lines": GATE}, [])])
def test_a_parked_object_that_still_counts_outlasts_an_edit(edit, seen):
    watcher = parked()
    watcher.scene.configure(camera(**edit))
    watcher.look(*seen, rgb=TAKEN)
    watcher.hold(20, rgb=TAKEN)
    assert watcher.story == ["appeared"]


def test_a_parked_car_outlasts_a_lorry_that_stands_before_it():
    watcher, lorry = parked(objects=["car"]), thing(0.5, 0.9, 0.6, 0.6, "truck")
    watcher.hold(60, lorry, rgb=painted((lorry, BLUE)))
    assert watcher.look(car(), rgb=TAKEN)[0].track == 1


def test_what_always_lay_under_a_parked_object_does_not_hide_it():
    watcher, table = Watcher(2, objects=["car"]), thing(0.5, 0.9, 0.6, 0.6, "table")
    watcher.hold(15, car(), table)
    watcher.hold(20, table)
    assert watcher.story == ["appeared", "left"]


def test_the_part_of_a_parked_car_that_shows_crosses_no_line():
    watcher = parked(lines=GATE)
    watcher.hold(3, replace(car(), box=(0.54, 0.55, 0.6, 0.8)), rgb=EMPTY)
    watcher.hold(3, car(), rgb=TAKEN)
    assert watcher.story == ["appeared"]


def test_a_car_that_passes_before_a_parked_one_does_not_take_its_track():
    watcher = parked()
    for x in steps(0.05, 0.95, 13):
        passing = car(x, y=0.82)
        behind = [car()] if abs(x - 0.5) > 0.15 else []
        shown = watcher.look(*behind, replace(passing, score=0.7), rgb=painted((car(), RED), (passing, BLUE)))
    assert [found.track for found in shown] == [1, 2]


def test_only_what_stands_there_after_a_start_or_a_lost_camera_was_already_there():
    watcher = Watcher()
    for _ in range(2):
        for x in steps(0.7, 0.9, 5):
            watcher.look(car(0.2), thing(x, score=0.7))
        watcher.hold(1, car(0.2), car(0.5))
        watcher.scene.interrupt()
    assert [event.already_there for event in watcher.events] == [True, False, False] * 2


@pytest.mark.parametrize(("first", "already_there"), [(TAKEN, True), (EMPTY, False)])
def test_the_first_picture_tells_whether_a_car_that_is_detected_late_was_there(first, already_there):
    watcher = Watcher()
    watcher.hold(3, rgb=first)
    watcher.hold(1, car(), rgb=TAKEN)
    assert [event.already_there for event in watcher.events] == [already_there]


AROUND_CAR = [[[0.3, 0.4], [0.7, 0.4], [0.7, 1], [0.3, 1]]]
HIDING = [
    {"objects": ["person"]},
    {"threshold": 0.9},
    {"min_size": 0.1},
    {"ignore": AROUND_CAR},
    {"mask": AROUND_CAR},
    {"region": [0, 0, 0.3, 1]},
    {"zoom": False},
]


@pytest.mark.parametrize("hiding", HIDING, ids=lambda keys: next(iter(keys)))
def test_an_edit_reveals_a_standing_car_as_already_there_but_not_someone_who_comes_just_then(hiding):
    watcher, person = Watcher(**hiding), thing(0.15)
    watcher.hold(2, rgb=EMPTY)
    watcher.hold(65, rgb=EMPTY if "mask" in hiding else TAKEN)
    watcher.scene.configure(camera())
    watcher.hold(2, car(), person, rgb=painted((car(), RED), (person, BLUE)))
    assert {event.label: event.already_there for event in watcher.events} == {"car": True, "person": False}


def test_a_car_that_came_a_few_seconds_before_an_edit_revealed_it_was_already_there():
    watcher = Watcher(objects=["person"])
    watcher.hold(30, rgb=EMPTY)
    watcher.hold(3, car(), rgb=TAKEN)
    watcher.scene.configure(camera())
    watcher.hold(2, car(), rgb=TAKEN)
    assert [event.already_there for event in watcher.events] == [True]


@pytest.mark.parametrize("frames_before", [0, 1])
def test_a_car_that_comes_at_an_edit_is_an_arrival_beside_a_mask_too(frames_before):
    along_two_edges = [[[0, 0], [1, 0], [1, 0.1], [0.1, 0.1], [0.1, 1], [0, 1]]]
    watcher = Watcher(mask=along_two_edges)
    watcher.hold(5, rgb=EMPTY)
    for _ in range(frames_before):
        watcher.look(car(), rgb=TAKEN)
    assert watcher.events == []
    watcher.scene.configure(camera(mask=along_two_edges, threshold=0.45))
    watcher.hold(2, car(), rgb=TAKEN)
    assert [event.already_there for event in watcher.events] == [False]


@pytest.mark.parametrize("is_edited", [False, True])
@pytest.mark.parametrize(
    ("between", "already_there"), [(EMPTY, False), (TAKEN, True)], ids=["gone", "missed"]
)
def test_a_car_that_was_seen_to_go_is_an_arrival_when_it_is_back(is_edited, between, already_there):
    watcher = Watcher()
    watcher.hold(1, car(), rgb=TAKEN)
    if is_edited:
        watcher.scene.configure(camera(threshold=0.45))
    watcher.hold(1, car(), rgb=TAKEN)
    watcher.hold(25, rgb=between)
    watcher.hold(2, car(), rgb=TAKEN)
    assert [event.already_there for event in watcher.of("appeared")] == [True, already_there]


def test_a_car_that_a_new_model_calls_otherwise_has_not_gone():
    watcher = parked()
    watcher.scene.detection_changed()
    watcher.hold(30, car(label="automobile"), rgb=TAKEN)
    assert [event.reason for event in watcher.of("left")] == ["interrupted"]
    assert [event.already_there for event in watcher.of("appeared")] == [False, True]


def test_a_standing_object_that_a_new_model_sees_was_already_there_however_small():
    watcher, far = Watcher(), car(width=0.02, height=0.03)
    watcher.hold(2, rgb=EMPTY)
    watcher.hold(65, rgb=painted((far, RED)))
    watcher.scene.detection_changed()
    watcher.hold(2, far, rgb=painted((far, RED)))
    assert [event.already_there for event in watcher.events] == [True]


@pytest.mark.parametrize("hiding", HIDING, ids=lambda keys: next(iter(keys)))
def test_a_car_that_an_edit_hides_has_not_gone(hiding):
    zones = {"drive": {"points": [[0.2, 0.5], [0.8, 0.5], [0.8, 1], [0.2, 1]]}}
    watcher = parked(zones=zones)
    watcher.events[:] = watcher.scene.configure(camera(zones=zones, **hiding))
    watcher.hold(20, rgb=TAKEN)
    assert [(event.type, event.reason) for event in watcher.events] == [
        ("exited", "interrupted"),
        ("left", "interrupted"),
    ]


@pytest.mark.parametrize("goes", ["before", "after"])
def test_a_car_that_goes_before_an_edit_or_is_seen_after_it_has_gone(goes):
    watcher = parked()
    if goes == "before":
        watcher.hold(1, rgb=EMPTY)
    watcher.scene.configure(camera(threshold=0.6))
    if goes == "after":
        watcher.hold(1, car(), rgb=TAKEN)
    watcher.hold(20, rgb=EMPTY)
    assert [event.reason for event in watcher.of("left")] == ["gone"]


@pytest.mark.parametrize("from_the_start", [True, False])
def test_every_event_of_a_track_says_whether_it_was_already_there(from_the_start):
    watcher = Watcher(zones={"drive": {"points": [[0, 0], [1, 0], [1, 1], [0, 1]], "linger_s": 2}})
    if not from_the_start:
        watcher.hold(2)
    watcher.hold(4, thing(0.5))
    watcher.hold(20)
    told = [(event.type, event.already_there) for event in watcher.events]
    assert told == [(kind, from_the_start) for kind in ("appeared", "entered", "lingered", "exited", "left")]
