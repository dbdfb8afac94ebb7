import pytest

from edged.core.events import published
from edged.core.prediction import ClassScore, Prediction, Segment
from edged.events.tally import Tally
from edged.scene.scene import Scene
from tests.scene.watching import Watcher, camera, thing


def says(label, score=0.9):
    return Prediction("classify", classes=(ClassScore(label, 0, score),))


def changes(scene, predictions):
    events = [event for i, seen in enumerate(predictions) for event in scene.update(seen, i / 5, i / 5)[1]]
    return [(event.previous, event.label, event.position_s) for event in published(events)]


def test_a_label_is_announced_once_it_holds_and_timed_from_its_start():
    seen = [says("shut")] * 5 + [says("open"), says("shut")] * 5 + [says("open")] * 5
    assert changes(Scene("cam", camera()), seen) == [(None, "shut", 0), ("shut", "open", 3)]


def test_the_label_from_before_a_restart_is_not_announced_again():
    assert changes(Scene("cam", camera(), label="shut"), [says("shut")] * 5) == []


def test_an_unsure_answer_is_published_and_changes_nothing():
    scene = Scene("cam", camera())
    assert changes(scene, [says("open", 0.4)] * 9) == [] and not scene.undecided
    assert scene.update(says("open", 0.4), 2, 2)[0].classes == says("open", 0.4).classes


def test_a_classifier_that_never_settles_stops_asking_for_looks():
    scene = Scene("cam", camera())
    changes(scene, [says("open")])
    assert scene.undecided
    assert changes(scene, [says("shut"), says("open")] * 10) == [] and not scene.undecided


def test_the_label_is_null_while_a_class_outside_objects_is_on_top():
    config, tally, labels, sent = camera(objects=["cat"]), Tally(), [], []
    scene = Scene("cam", config)
    for index, label in enumerate(["cat"] * 4 + ["sofa", "cat"] + ["sofa"] * 4 + ["cat"] * 4):
        events = scene.update(says(label), index / 5, 0)[1]
        for event in events:
            tally.apply(event)
        sent += published(events)
        labels.append(tally.state(config, "classify")["label"])
    assert labels == [None] * 2 + ["cat"] * 6 + [None] * 4 + ["cat"] * 2
    assert [(event.type, event.previous, event.label) for event in sent] == [("changed", None, "cat")] * 2


def test_merged_classes_and_segments_add_up():
    scene = Scene("cam", camera(merge={"cat": ["tabby", "siamese"]}, objects=["cat", "dog"]))
    entries = [("dog", 1, 0.35), ("tabby", 2, 0.3), ("siamese", 3, 0.25), ("sofa", 4, 0.1)]
    classes = Prediction("classify", classes=tuple(ClassScore(*entry) for entry in entries))
    segments = Prediction("segment", segments=tuple(Segment(*entry) for entry in entries))
    expected = [("cat", pytest.approx(0.55)), ("dog", 0.35)]
    assert [(entry.label, entry.score) for entry in scene.update(classes, 0, 0)[0].classes] == expected
    assert [(entry.label, entry.share) for entry in scene.update(segments, 1, 1)[0].segments] == expected


@pytest.mark.parametrize("task", ["classify", "segment", "raw"])
def test_tracks_end_when_the_model_is_replaced_by_another_kind(task):
    watcher = Watcher()
    watcher.hold(1, thing(0.5))
    _, events = watcher.scene.update(Prediction(task), 2, 2)
    assert [(event.type, event.reason) for event in events] == [("left", "interrupted")]
