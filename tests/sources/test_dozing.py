"""An idle feed reads its stream twice a second, and still knows when each packet came."""

import math
from types import SimpleNamespace

import pytest

from edged.sources import arrivals
from edged.sources.arrivals import Arrival, dozing, keeping_up


class Link:
    """A camera's 30 s at 25 frames a second, on a made-up clock. Its buffer holds `room_s` of them.

    They are delivered `bunch` at a time, as over Wi-Fi.
    """

    def __init__(self, monkeypatch, speed=1.0, room_s=60.0, pts=0, idle=True, bunch=1, group=math.inf):
        self.group, self.pauses = group, 0
        self.now, self.wake_ups, self.lags_s = 0.0, 0, []
        monkeypatch.setattr(arrivals, "time", SimpleNamespace(monotonic=lambda: self.now))
        packets = dozing(self._packets(speed, room_s, pts, bunch), lambda: idle, self)
        self.read = list(keeping_up(packets, lambda: None))

    def wait(self, seconds):
        self.now, self.wake_ups = self.now + seconds, self.wake_ups + 1
        self.pauses += seconds == arrivals.GATE_S

    def _packets(self, speed, room_s, pts, bunch):
        packet = SimpleNamespace(pts=pts, is_keyframe=False)
        for index in range(750):
            if (lag_s := self.now - math.ceil(index / bunch) * bunch / 25 / speed) < 0:
                self.wait(-lag_s)
            if lag_s <= room_s:
                self.lags_s.append(lag_s)
                yield Arrival(packet, index, index / 25, 1000 + self.now, self.now, index % self.group == 0)


@pytest.mark.parametrize("speed", [0.98, 1, 1.02])
def test_it_wakes_seldom_and_dates_each_packet_to_when_it_came(monkeypatch, speed):
    link = Link(monkeypatch, speed)
    assert (link.wake_ups < 4 * 30, max(link.lags_s) < 0.65) == (True, True)
    came = [index / 25 / speed for index in range(750)]
    assert [each.arrived for each in link.read] == pytest.approx(came, abs=0.1)
    assert [each.time - 1000 for each in link.read] == pytest.approx(came, abs=0.1)


@pytest.mark.parametrize("bunch", [2, 3, 4])
def test_it_dozes_although_packets_come_in_bunches(monkeypatch, bunch):
    link = Link(monkeypatch, bunch=bunch)
    assert (link.wake_ups < 4 * 30, max(link.lags_s) < 0.65) == (True, True)
    assert [each.arrived for each in link.read] == pytest.approx([n / 25 for n in range(750)], abs=0.15)


def test_it_pauses_for_the_gate_after_keyframes_and_keeps_up_however_many_there_are(monkeypatch):
    assert 10 < Link(monkeypatch, group=50).pauses <= 15
    assert max(Link(monkeypatch, group=1, speed=1.02).lags_s) < 0.65


@pytest.mark.parametrize("keys", [{"idle": False}, {"pts": None}])
def test_a_busy_stream_and_one_without_timestamps_are_read_at_once(monkeypatch, keys):
    assert max(Link(monkeypatch, **keys).lags_s) <= 0


def test_it_dozes_less_once_a_small_buffer_has_lost_frames(monkeypatch):
    assert len(Link(monkeypatch, room_s=0.3).read) > 740
