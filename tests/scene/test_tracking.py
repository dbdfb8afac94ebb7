from dataclasses import replace
from math import inf, nan
from random import Random

import pytest

from edged.core.prediction import Detection, Prediction
from edged.scene.scene import Scene
from edged.scene.tracker import MAX_TRACKS
from tests.scene.watching import BLUE, EPOCH, RED, Watcher, camera, painted, steps, thing

RATES = [2, 3, 5, 10, 30]


@pytest.mark.parametrize("fps", RATES)
def test_a_visit_is_timed_from_first_to_last_sighting_and_ends_5_s_later(fps):
    watcher = Watcher(fps, tracking={})
    watcher.hold(1)
    watcher.hold(5, thing(0.5))
    watcher.hold(4.4)
    assert watcher.story == ["appeared"]
    watcher.hold(0.7)
    appeared, left = watcher.events
    assert (appeared.position_s, appeared.time) == pytest.approx((1, EPOCH + 1), abs=1e-3)
    assert (left.position_s, left.duration_s) == pytest.approx((6 - 1 / fps, 5 - 1 / fps))
    assert (left.type, left.reason, left.track, left.camera) == ("left", "gone", 1, "cam")
    assert watcher.scene.tracks == ()


@pytest.mark.parametrize("fps", RATES)
def test_one_stray_box_is_published_but_not_announced(fps):
    watcher = Watcher(fps)
    assert [found.track for found in watcher.look(thing(0.5))] == [None]
    assert watcher.scene.undecided
    watcher.hold(1.5)
    assert not watcher.events and not watcher.scene.undecided


def test_stray_boxes_in_different_places_make_no_track():
    watcher = Watcher(2)
    watcher.walk([0.3, 0.6, 0.2, 0.5, 0.9], height=0.1)
    assert not watcher.events


def test_confirm_s_of_zero_announces_at_once():
    assert Watcher(tracking={"confirm_s": 0}).look(thing(0.5))[0].track == 1


def test_a_long_confirm_s_holds_the_announcement_back_but_not_its_time():
    watcher = Watcher(30, tracking={"confirm_s": 10})
    watcher.hold(8, thing(0.5))
    assert not watcher.events
    watcher.hold(3, thing(0.5))
    assert [event.position_s for event in watcher.events] == [0]


def test_track_numbers_go_on_from_before_a_restart():
    watcher = Watcher()
    watcher.scene = Scene("cam", camera(), first_track=42)
    assert watcher.hold(1, thing(0.5))[0].track == 42


def test_a_step_of_the_wall_clock_changes_no_duration():
    scene, events = Scene("cam", camera()), []
    for second in range(10):
        seen = Prediction("detect", (thing(0.5),) if second <= 5 else ())
        events += scene.update(seen, second, second + (EPOCH if second > 2 else 0))[1]
    assert [event.duration_s for event in events] == [None, 5]


def test_weak_detections_carry_a_track_but_are_not_published():
    watcher = Watcher()
    watcher.hold(1, thing(0.5))
    assert watcher.scene.floor <= 0.3
    assert watcher.hold(10, thing(0.5, score=0.3)) == ()
    assert watcher.story == ["appeared"] and not watcher.scene.undecided


def test_weak_detections_start_no_track():
    watcher = Watcher()
    watcher.hold(5, thing(0.5, score=0.45))
    assert watcher.scene.tracks == ()


@pytest.mark.parametrize("remains", [thing(0.5, score=0.3), thing(0.5, label="chair")])
def test_what_stays_behind_does_not_keep_a_track_for_ever(remains):
    watcher = Watcher()
    watcher.hold(1, thing(0.5))
    watcher.hold(35, remains)
    assert [event.label for event in watcher.of("left")] == ["person"]


@pytest.mark.parametrize("between", [(), (thing(0.5, score=0.3),)])
def test_a_false_detection_that_flickers_is_not_announced_and_lets_the_camera_rest(between):
    watcher, busy = Watcher(), []
    for _ in range(20):
        for detections in [(thing(0.5, score=0.52),), between, between, between]:
            watcher.look(*detections)
            busy.append(watcher.scene.undecided)
    assert not watcher.events and not any(busy[15:])


@pytest.mark.parametrize("gone_s", [0.1, 2])
def test_one_miss_after_a_long_gap_ends_no_track(gone_s):
    watcher = Watcher(tracking={"gone_s": gone_s})
    watcher.hold(1, thing(0.5))
    watcher.look(after_s=10)
    assert watcher.scene.undecided
    assert watcher.look(thing(0.5))[0].track == 1
    assert watcher.story == ["appeared"] and not watcher.scene.undecided


def test_velocity_is_not_carried_over_a_long_gap():
    watcher = Watcher()
    watcher.walk(steps(0.1, 0.4, 6))
    shown = watcher.look(thing(0.4), thing(0.55, score=0.7), after_s=8)
    assert [found.track for found in shown] == [1, None]


def test_an_object_is_followed_behind_a_pillar():
    watcher = Watcher()
    for x in steps(0.1, 0.9, 21):
        watcher.look(*([] if 0.4 < x < 0.65 else [thing(x)]))
    assert watcher.story == ["appeared"]


@pytest.mark.parametrize("then", [[0.6] * 6, steps(0.52, 0.12, 6)], ids=["stops", "bounces"])
def test_a_fast_object_keeps_its_track_through_a_sudden_change(then):
    watcher = Watcher()
    watcher.walk([*steps(0.2, 0.6, 6), *then], width=0.05, height=0.05)
    assert watcher.story == ["appeared"]


def test_parts_keep_their_tracks_on_a_belt_that_starts_and_stops():
    watcher = Watcher()
    for shift in [0] * 8 + steps(0.05, 0.25, 5) + [0.25] * 8 + steps(0.3, 0.45, 4):
        shown = watcher.look(*(thing(x + shift, width=0.05, height=0.06) for x in (0.1, 0.25, 0.45)))
    assert [found.track for found in shown] == [1, 2, 3]


@pytest.mark.parametrize("fps", RATES)
def test_an_object_that_jumps_three_times_its_size_from_the_start_is_one_track(fps):
    watcher = Watcher(fps)
    watcher.walk(steps(0.05, 0.95, 16), width=0.02, height=0.02)
    assert [(event.type, event.position_s) for event in watcher.events] == [("appeared", 0)]


@pytest.mark.parametrize("fps", RATES)
def test_two_that_pass_each_other_keep_their_numbers(fps):
    watcher = Watcher(fps)
    for x in steps(0.1, 0.9, 4 * fps + 1):
        shown = watcher.look(thing(x), thing(1 - x, score=0.7))
    assert [found.track for found in shown] == [1, 2]
    assert watcher.story == ["appeared"] * 2


def test_one_who_comes_in_where_another_just_went_out_is_another():
    watcher = Watcher()
    watcher.walk(steps(0.5, 1.02, 10))
    watcher.hold(0.4)
    watcher.walk(steps(1.0, 0.5, 10))
    assert [event.track for event in watcher.of("appeared")] == [1, 2]


def test_a_label_that_flickers_does_not_split_the_track():
    watcher = Watcher()
    labels = ["bus", "car", "car", "train", "train", "cell phone", "bus", "car"] * 2
    for x, label in zip(steps(0.1, 0.9, 16), labels, strict=True):
        watcher.look(thing(x, label=label))
    watcher.hold(3)
    assert [(event.type, event.label) for event in watcher.events] == [("appeared", "car"), ("left", "car")]


@pytest.mark.parametrize(
    ("other", "count"),
    [
        (thing(0.5, y=0.65, height=0.15, score=0.7), 1),
        (thing(0.505, label="statue", score=0.7), 1),
        (thing(0.5, y=0.9, width=0.16, height=0.22, label="bicycle"), 2),
        (thing(0.56), 2),
        (thing(0.5, y=0.6, width=0.03, height=0.04, label="cell phone"), 2),
    ],
    ids=["upper body", "other label", "bicycle", "side by side", "held"],
)
def test_a_second_box_is_a_second_object_only_if_it_can_be(other, count):
    watcher = Watcher()
    assert len(watcher.hold(2, thing(0.5), other)) == count
    assert watcher.story == ["appeared"] * count


def test_a_box_that_alternates_between_whole_and_part_is_one_track():
    watcher, rng = Watcher(), Random(1)
    whole, part = thing(0.5), thing(0.5, y=0.65, height=0.15, score=0.9)
    for _ in range(100):
        watcher.look(*rng.choice([[whole], [part], [whole, part]]))
    assert watcher.story == ["appeared"]


def test_a_child_who_walks_in_front_of_an_adult_stays_a_track():
    watcher = Watcher()
    for x in steps(0.2, 0.5, 10) + [0.5] * 25:
        shown = watcher.look(thing(0.5, width=0.2, height=0.6), thing(x, score=0.7))
    assert [found.track for found in shown] == [1, 2]


def test_poses_are_tracked_and_keep_their_keypoints():
    scene, pose = Scene("cam", camera()), replace(thing(0.5), keypoints={"nose": (0.5, 0.55, 0.9)})
    for second in range(2):
        shown, events = scene.update(Prediction("pose", (pose,)), second, second)
    assert shown.detections == (replace(pose, track=1),)
    assert [event.type for event in events] == ["appeared"]


@pytest.mark.parametrize(
    ("settings", "labels"),
    [
        ({}, ["cat", "car", "person"]),
        ({"objects": ["cat"]}, ["cat"]),
        ({"merge": {"vehicle": ["car", "bus"]}, "objects": ["vehicle"]}, ["vehicle"]),
        ({"threshold": {"default": 0.65, "cat": 0.95}}, ["car"]),
        ({"min_size": 0.02}, ["car", "person"]),
        ({"ignore": [[[0.4, 0], [1, 0], [1, 1], [0.4, 1]]]}, ["cat"]),
    ],
)
def test_settings_choose_what_counts(settings, labels):
    watcher = Watcher(**settings)
    cat, car = thing(0.2, height=0.1, label="cat", score=0.9), thing(0.5, label="car", score=0.7)
    shown = watcher.hold(1, thing(0.8, score=0.6), cat, car)
    assert [found.label for found in shown] == labels == [event.label for event in watcher.events]


@pytest.mark.parametrize(
    "box", [(nan, 0, 1, 1), (0, 0, nan, 1), (0.5, 0.5, 0.5, 0.6), (1, 1, 0, 0), (2, 2, inf, 3)]
)
def test_a_box_that_is_no_box_is_dropped(box):
    assert Watcher().hold(1, Detection("person", 0, 0.9, box)) == ()


def test_a_hundred_objects_each_keep_their_track():
    watcher = Watcher()
    for shift in steps(0, 0.1, 10):
        grid = (thing(0.05 + i % 10 * 0.08 + shift, 0.9 - i // 10 * 0.08, 0.04, 0.05) for i in range(100))
        shown = watcher.look(*grid)
    assert [found.track for found in shown] == list(range(1, 101))


@pytest.mark.slow
def test_a_flood_of_boxes_makes_a_bounded_number_of_tracks():
    watcher, rng = Watcher(), Random(1)
    for _ in range(4):
        watcher.look(*(thing(rng.random(), rng.random(), 0.01, 0.01, str(rng.random())) for _ in range(1000)))
    assert len(watcher.scene.tracks) == MAX_TRACKS


def test_timeouts_count_stream_time_however_seldom_a_frame_is_inferred():
    watcher = Watcher()
    watcher.hold(1, thing(0.5))
    while not watcher.of("left"):
        watcher.look(thing(0.5, score=0.3), after_s=9)
    assert 30 < watcher.now_s < 50


def test_a_skipped_frame_counts_as_a_sighting_unless_the_object_was_missed():
    watcher = Watcher()
    watcher.hold(1, thing(0.2), thing(0.7))
    watcher.look(thing(0.2))
    watcher.scene.unchanged(7, EPOCH + 7)
    assert [event.duration_s for event in watcher.scene.interrupt()] == pytest.approx([7, 0.8])


def test_a_low_score_that_comes_and_goes_in_one_place_is_not_announced():
    watcher = Watcher()
    for _ in range(10):
        watcher.hold(0.8, thing(0.5, score=0.55))
        watcher.hold(1, thing(0.5, score=0.4))
    assert not watcher.events


@pytest.mark.parametrize("xs", [[0.5] * 10, steps(0.2, 0.4, 4)], ids=["steady", "moving"])
def test_a_low_score_is_announced_if_it_is_steady_or_moves(xs):
    watcher = Watcher()
    watcher.walk(xs, score=0.55)
    assert watcher.story == ["appeared"]


def test_the_frame_that_announces_a_track_shows_it():
    watcher = Watcher()
    for score in (0.8, 0.8, 0.3, 0.8):
        shown = watcher.look(thing(0.5, score=score))
        assert len(watcher.events) == sum(found.track == 1 for found in shown)
    assert watcher.events


def test_labels_outside_objects_carry_a_moving_track_on_but_start_none():
    watcher = Watcher(objects=["person"], lines={"door": {"points": [[0.6, 0], [0.6, 1]]}})
    for step, x in enumerate(steps(0.1, 0.9, 30)):
        own = thing(x, label="person" if step < 5 else "banana")
        shown = watcher.look(own, thing(1 - x, y=0.35, label="kite"))
    assert watcher.story == ["appeared", "crossed right"]
    assert shown == () and watcher.scene.dropped == ("banana", "kite")


def test_a_chair_that_someone_stood_before_does_not_keep_their_track():
    watcher = Watcher(objects=["person"])
    watcher.walk(steps(0.2, 0.5, 10) + [0.5] * 15)
    watcher.hold(2.2, thing(0.5, label="chair"))
    assert watcher.story == ["appeared", "left"]


def test_a_star_in_merge_takes_every_label_that_no_other_entry_names():
    watcher = Watcher(merge={"thing": "*", "pet": ["cat"]})
    shown = watcher.hold(1, thing(0.2, label="banana"), thing(0.5, label="cat"), thing(0.8, label="kite"))
    assert [found.label for found in shown] == ["thing", "pet", "thing"]


def watch_painted(watcher, *things):
    """One frame with these things drawn in it. Those with a score of 0 are not detected."""
    return watcher.look(*(found for found, _ in things if found.score), rgb=painted(*things))


def test_two_who_meet_out_of_sight_and_turn_back_keep_their_tracks_by_colour():
    watcher = Watcher()
    for x in steps(0.3, 0.46, 12) + [0.5] * 2 + steps(0.46, 0.3, 12):
        score = 0 if x == 0.5 else 0.8
        shown = watch_painted(watcher, (thing(x, score=score), RED), (thing(1 - x, score=0.9 * score), BLUE))
    assert [found.track for found in shown] == [1, 2]


def test_a_weak_object_that_moves_is_counted_once_it_has_had_one_strong_score():
    for best, story in [(0.55, ["appeared", "crossed right"]), (0.45, [])]:
        watcher = Watcher(lines={"door": {"points": [[0.3, 0], [0.3, 1]]}})
        for step, x in enumerate(steps(0.1, 0.9, 16)):
            watch_painted(watcher, (thing(x, score=best if step == 10 else 0.35), RED))
        assert watcher.story == story


def test_a_track_that_is_announced_on_a_weak_detection_is_shown_in_that_frame_alone():
    watcher = Watcher()
    watch_painted(watcher)
    shown = [
        watch_painted(watcher, (thing(x, score=0.55 if x == 0.1 else 0.3), RED))
        for x in (0.1, 0.14, 0.18, 0.22)
    ]
    assert [[found.track for found in frame] for frame in shown] == [[None], [], [1], []]
    assert shown[2][0].box == thing(0.18).box


def test_a_low_score_on_what_was_always_there_is_not_announced_but_on_what_has_come_it_is():
    for before, story in [([(thing(0.5, score=0), RED)], []), ([], ["appeared"])]:
        watcher = Watcher()
        for _ in range(5):
            watch_painted(watcher, *before)
        for score in [0.55, 0.55] + [0.4] * 5 if story else [0.55] * 20:
            watch_painted(watcher, (thing(0.5, score=score), RED))
        assert watcher.story == story


def test_a_double_that_overlaps_its_object_by_half_starts_no_track():
    watcher = Watcher()
    for x in steps(0.2, 0.8, 20):
        watcher.look(thing(x, score=0.7), thing(x + 0.035, score=0.58))
    assert watcher.story == ["appeared"]


def test_classes_that_are_merged_add_their_evidence():
    car, truck = thing(0.5, label="car", score=0.4), replace(thing(0.5, label="truck", score=0.4), class_id=7)
    (shown,) = Watcher(merge={"vehicle": ["car", "truck"]}).look(car, truck)
    assert shown.score == pytest.approx(1 - 0.6 * 0.6)


def test_a_car_that_comes_straight_at_the_camera_is_one_track_at_a_low_rate():
    watcher = Watcher(2.5)
    for distance in (10, 8, 6, 4, 2.2):
        watcher.look(thing(0.5, 2 / distance, 0.5 / distance, 0.7 / distance, "car"))
    assert [(track.number, track.undecided) for track in watcher.scene.tracks] == [(1, False)]


def test_a_track_that_is_lost_in_the_distance_is_not_handed_to_oncoming_traffic():
    watcher, size = Watcher(), {"width": 0.05, "height": 0.07}
    for y in steps(0.9, 0.5, 12):
        watcher.look(thing(0.4, y, **size))
    watcher.hold(1.4)
    for y in steps(0.45, 0.9, 8):
        shown = watcher.look(thing(0.6, y, **size))
    assert shown[0].track == 2


def test_one_who_edges_out_slowly_does_not_hand_their_track_to_the_next():
    watcher = Watcher()
    watcher.walk(steps(0.94, 1.02, 16))
    watcher.hold(0.4)
    watcher.walk(steps(0.99, 0.7, 10))
    assert [event.track for event in watcher.of("appeared")] == [1, 2]
