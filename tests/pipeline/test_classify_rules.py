"""When a zone or a track is classified, and when the answers are believed."""

import numpy as np
import pytest

from edged.config.camera import CameraConfig
from edged.core.events import published
from edged.core.frame import Frame, Picture
from edged.core.prediction import ClassScore, Detection
from edged.pipeline.classify.kinds import MAX_INFERENCES, KindVote, crop_around
from edged.pipeline.classify.zones import ZoneClassifier, settled_labels
from edged.scene.debounce import LabelDebounce

LEFT_HALF = {"points": [[0, 0], [0.5, 0], [0.5, 1], [0, 1]], "classify": "door"}
CONFIG = CameraConfig.model_validate({"source": "0", "zones": {"garage": LEFT_HALF}})


def watch(paint, label_at, seconds, label="shut"):
    """The changes, and the positions that were classified, at 5 fps."""
    zone, changes, asked = (
        ZoneClassifier("garage", CONFIG, None, LabelDebounce("yard", "garage", label)),
        [],
        [],
    )
    for index in range(seconds * 5):
        pixels, t = np.full((64, 128, 3), 100, np.uint8), index / 5
        paint(pixels, t)
        frame = Frame(index, t, t, t, lambda pixels=pixels: Picture((pixels,)))
        if zone.ask(frame):
            asked.append(t)
            zone.answer(frame, [ClassScore(label_at(t), 0, 0.9)])
            events = published(settled_labels([zone], t))
            changes += [(event.previous, event.label, event.position_s, t) for event in events]
    return changes, asked


def walker(pixels, t, start_s=10, lasts_s=5):
    if 0 <= (share := (t - start_s) / lasts_s) < 1:
        left = int(share * 80) - 16
        pixels[:, max(0, left) : left + 16] = 250


def test_a_still_zone_is_classified_once_a_minute_whatever_moves_beside_it():
    def paint(pixels, t):
        pixels[:, 70:] = int(t * 200) % 255

    assert watch(paint, lambda t: "shut", 130) == ([], [0, 0.6, 1.2, 1.8, 2.4, 62.4, 122.4])


def test_a_new_label_is_told_once_it_has_settled_and_dated_to_when_it_began():
    def paint(pixels, t):
        pixels[:40, :64] = 20 if t >= 10 else 100

    changes, _ = watch(paint, lambda t: "open" if t >= 10 else "shut", 30, label=None)
    assert changes == [(None, "shut", 0, 2.4), ("shut", "open", 10, 12.4)]


def test_someone_who_takes_five_seconds_to_walk_past_changes_nothing():
    changes, asked = watch(walker, lambda t: "open" if 10 <= t < 15 else "shut", 30)
    assert changes == []
    assert any(10 <= t < 15 for t in asked)


def test_a_zone_that_never_rests_still_gets_its_label():
    def paint(pixels, t):
        pixels[:] = np.random.default_rng(int(t * 5)).integers(0, 255, pixels.shape)

    assert watch(paint, lambda t: "open", 12)[0] == [("shut", "open", 0, 8.4)]


def test_a_small_lamp_that_changes_only_its_colour_is_noticed():
    def paint(pixels, t):
        pixels[10:14, 10:14] = (0, 130, 0) if t >= 5 else (255, 0, 0)

    assert watch(paint, lambda t: "shut", 10)[1][-2:] == [2.4, 5]


def bird(side=0.2, left=0.3):
    return Detection("bird", 0, 0.9, (left, 0.3, left + side, 0.3 + side), track=1)


def scores(**by_label):
    return [ClassScore(label, 0, score) for label, score in by_label.items()]


def test_one_sure_and_whole_view_settles_a_kind_and_a_doubtful_one_needs_a_second():
    sure, cut_off, doubtful = KindVote(), KindVote(), KindVote()
    assert sure.answer(bird(), scores(robin=0.9))
    assert not cut_off.answer(bird(left=0), scores(robin=0.9))
    assert [doubtful.answer(bird(), scores(robin=score)) for score in (0.4, 0.6, 0.5)] == [False, True, False]
    assert (doubtful.kind.label, doubtful.kind.score) == ("robin", pytest.approx(0.5))


def test_a_near_view_outvotes_two_far_ones():
    vote = KindVote()
    for _ in range(2):
        vote.answer(bird(0.05), scores(wren=0.6))
    assert vote.answer(bird(0.4), scores(robin=0.7))
    assert vote.kind.label == "robin"


@pytest.mark.parametrize("answer", [{"background": 0.99}, {"robin": 0.2}, {"robin": 0.45, "wren": 0.4}])
def test_no_kind_is_given_without_a_clear_winner(answer):
    vote = KindVote()
    assert not any(vote.answer(bird(), scores(**answer)) for _ in range(5))


@pytest.mark.parametrize(("score", "inferences"), [(0.9, 1), (0.5, 2), (0.1, MAX_INFERENCES)])
def test_a_bird_that_stays_an_hour_costs_a_bounded_number_of_inferences(score, inferences):
    vote, asked = KindVote(), 0
    for index in range(5 * 3600):
        if vote.wants(bird(), index / 5):
            vote.ask(bird(), index / 5)
            vote.answer(bird(), scores(robin=score))
            asked += 1
    assert asked == inferences


def test_the_crop_has_the_models_proportions_and_stays_in_the_frame():
    # 100×300 pixels in the corner of a frame of 2000×1000 become 360×360.
    assert crop_around((0, 0, 0.05, 0.3), (2000, 1000), (224, 224)) == pytest.approx((0, 0, 0.18, 0.36))
