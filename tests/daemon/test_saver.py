"""Keeping the last good config on a card that has no room for it."""

import errno
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from edged.core import backoff
from edged.core.problems import Problems
from edged.daemon.reload import last_good
from edged.daemon.reload.loaded_config import LoadedConfig


def test_a_full_card_is_tried_ever_more_rarely_and_a_new_config_at_once(tmp_path, monkeypatch):
    now, tries = 0, []

    def save(*_):
        tries.append(now)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(last_good, "save", save)
    monkeypatch.setattr(backoff, "time", SimpleNamespace(monotonic=lambda: now))
    problems = Problems()
    keeping = last_good.LastGoodSaver(ThreadPoolExecutor(1), problems)
    for day in range(2):
        keeping.loaded = LoadedConfig(None, SimpleNamespace(state_dir=tmp_path), {})
        for now in range(day * 86400, (day + 1) * 86400, 5):  # noqa: B007
            keeping.keep(broker_worked=True)
            keeping.finish()
    assert 48 <= len(tries) <= 80
    assert 86400 in tries
    assert "No space left" in problems.current()["state_dir"]
