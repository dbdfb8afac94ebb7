"""The scheduler on a made-up clock: one step of it is one inference."""

from collections import Counter
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from edged.pipeline.camera import InferenceRequest
from edged.pipeline.scheduler import Scheduler


class Source:
    """A camera whose frames are numbers, and which notes what the scheduler does with them."""

    def __init__(self, name, log, active=False, gated=True, regions=1):
        self.name, self.log, self.active, self.gated, self.regions = name, log, active, gated, regions
        self.slot, self.backlog, self.fails = None, False, False

    @property
    def has_frame(self):
        return self.slot is not None

    def prepare(self, _model):
        number, self.slot = self.slot, None
        self.log.append(("gate", self.name, number))
        frame = SimpleNamespace(index=number, backlog=self.backlog)
        return InferenceRequest(self, frame, SimpleNamespace(gated=self.gated), (), (), 0)

    def submit(self, request):
        if not (request.futures or self.fails):
            request.futures = [Future() for _ in range(self.regions)]

    def accept(self, request):
        self.log.append(("start", self.name, request.frame.index))

    def finish(self, request):
        self.log.append(("finish", self.name, request.frame.index))


def offer(scheduler, camera, number):
    camera.slot = number
    scheduler.advance()
    scheduler.queue_ahead()


def end_inference(scheduler):
    scheduler.finish(scheduler.running)
    scheduler.advance()
    scheduler.queue_ahead()


def steps(log):
    return " ".join(f"{what}{number}" for what, _, number in log)


def test_a_frame_is_gated_only_after_the_last_has_updated_the_tracks_and_the_newest_wins():
    camera = Source("a", log := [])
    scheduler = Scheduler(None, [camera])
    for number in (1, 2, 3):
        offer(scheduler, camera, number)
    end_inference(scheduler)
    assert steps(log) == "gate1 start1 finish1 gate3 start3"


def test_where_the_gate_has_nothing_to_decide_the_worker_goes_straight_on():
    camera = Source("a", log := [], gated=False)
    scheduler = Scheduler(None, [camera])
    for number in (1, 2, 3):
        offer(scheduler, camera, number)
    end_inference(scheduler)
    assert steps(log) == "gate1 start1 gate2 gate3 start3 finish1"


def test_a_frame_of_a_backlog_is_not_replaced_by_a_newer_one():
    other, camera = Source("a", log := []), Source("b", log)
    scheduler, camera.backlog = Scheduler(None, [other, camera]), True
    offer(scheduler, other, 0)
    offer(scheduler, camera, 1)
    offer(scheduler, camera, 2)
    end_inference(scheduler)
    end_inference(scheduler)
    assert [number for what, _, number in log if what == "start"] == [0, 1, 2]


def test_a_frame_whose_submit_fails_does_not_count_as_inferred():
    camera = Source("a", log := [])
    scheduler, camera.fails = Scheduler(None, [camera]), True
    offer(scheduler, camera, 1)
    camera.fails = False
    offer(scheduler, camera, 2)
    assert steps(log) == "gate1 gate2 start2"


@pytest.mark.parametrize("gated", [True, False])
@pytest.mark.parametrize(
    ("cameras", "shares"),
    [
        ([{}, {}, {}], [40, 40, 40]),
        ([{"active": True}, {}], [80, 40]),
        ([{}, {"active": True}, {}, {}], [24, 48, 24, 24]),
        ([{"regions": 2}, {}], [40, 80]),
    ],
)
def test_under_overload_inferences_are_shared_by_weight(cameras, shares, gated):
    log = []
    sources = [Source(name, log, gated=gated, **keys) for name, keys in enumerate(cameras)]
    scheduler = Scheduler(None, sources)
    for number in range(120):
        for source in sources:
            offer(scheduler, source, number)
        end_inference(scheduler)
    finished = Counter(name for what, name, _ in log if what == "finish")
    assert [finished[name] for name in range(len(sources))] == pytest.approx(shares, abs=2)
    started = [number for what, _, number in log if what == "start"]
    assert all(step - number <= 2 for step, number in enumerate(started))


def test_a_camera_that_was_idle_has_built_up_no_credit():
    busy, late = Source("busy", log := []), Source("late", log)
    scheduler = Scheduler(None, [busy, late])
    for number in range(60):
        for source in (busy, late) if number >= 50 else (busy,):
            offer(scheduler, source, number)
        end_inference(scheduler)
    assert Counter([name for what, name, _ in log if what == "finish"][-10:]) == {"busy": 5, "late": 5}
