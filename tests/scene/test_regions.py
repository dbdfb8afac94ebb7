import pytest

from edged.core.geometry import WHOLE
from edged.core.prediction import Detection
from tests.scene.watching import Watcher, thing

LEFT, RIGHT = (0.0, 0.4, 0.5, 0.9), (0.5, 0.4, 1.0, 0.9)


def test_a_track_outside_the_regions_is_not_missed_until_it_is_looked_for():
    watcher = Watcher()
    watcher.hold(1, thing(0.8))
    watcher.hold(20, regions=[LEFT])
    assert watcher.story == ["appeared"] and not watcher.scene.undecided
    watcher.hold(2.2, regions=[RIGHT])
    assert watcher.story == ["appeared", "left"]


def test_a_track_outside_the_regions_does_not_take_a_newcomer_inside():
    watcher = Watcher()
    watcher.hold(1, thing(0.58))
    watcher.hold(3, regions=[LEFT])
    assert watcher.hold(1, thing(0.42), regions=[LEFT])[0].track == 2


@pytest.mark.parametrize("regions", [[LEFT], [LEFT, RIGHT], [WHOLE, LEFT]])
def test_a_box_cut_by_a_region_neither_moves_nor_splits_its_track(regions):
    watcher = Watcher(lines={"gate": {"points": [[0.5, 0], [0.5, 1]]}})
    whole = thing(0.55, width=0.3)
    halves = {LEFT: (0.4, 0.5, 0.5, 0.8), RIGHT: (0.5, 0.5, 0.7, 0.8)}
    watcher.hold(1, whole)
    parts = [Detection("person", 0, 0.9, halves[region]) for region in regions if region in halves]
    (shown,) = watcher.hold(3, *parts, regions=regions)
    assert shown.box == pytest.approx(whole.box, abs=0.01)
    watcher.hold(1, whole)
    assert watcher.story == ["appeared"]


def test_an_object_seen_in_two_regions_is_published_once():
    assert len(Watcher().hold(1, thing(0.3), thing(0.305), regions=[WHOLE, LEFT])) == 1
