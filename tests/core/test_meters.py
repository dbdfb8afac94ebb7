from types import SimpleNamespace

import pytest

from edged.core import meters


def test_percentiles_follow_the_latest_durations():
    durations = meters.Durations()
    assert durations.percentiles() == {"p50": None, "p95": None}
    for milliseconds in [9999] * 500 + list(range(200)):
        durations.add(milliseconds)
    assert durations.percentiles() == {"p50": 100, "p95": 190}


@pytest.mark.parametrize(("per_second", "seconds"), [(0.5, 60), (15, 1), (15, 60), (500, 20)])
def test_a_rate_is_right_from_the_start_and_falls_to_zero(monkeypatch, per_second, seconds):
    now, rate = 100.0, meters.Rate()
    monkeypatch.setattr(meters, "time", SimpleNamespace(monotonic=lambda: now))
    assert rate.per_second() == 0
    for _ in range(int(per_second * seconds)):
        now += 1 / per_second
        rate.tick()
    assert rate.per_second() == pytest.approx(per_second, rel=0.01)
    now += rate.WINDOW_S + 1
    assert rate.per_second() == 0
