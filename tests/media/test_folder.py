"""The media folder's limits."""

import os
import shutil
from types import SimpleNamespace

import pytest

from edged.config.schema import HistoryConfig
from edged.outputs.media import folder as folder_module
from edged.outputs.media.folder import Limits, MediaFolder

NOW, DAY = 1.9e9, 86400


def fill(state_dir, days_old, size=4096):
    for name, days in days_old.items():
        (file := state_dir / "media" / name).parent.mkdir(parents=True, exist_ok=True)
        file.touch()
        os.truncate(file, size)
        os.utime(file, (NOW - days * DAY,) * 2)
    return MediaFolder(state_dir)


def pretend_free(monkeypatch, state_dir, when_empty):
    def disk_usage(_):
        files = [file for file in state_dir.rglob("*") if file.is_file()]
        return SimpleNamespace(free=when_empty - sum(file.stat().st_size for file in files))

    monkeypatch.setattr(shutil, "disk_usage", disk_usage)


def room_for(files, now=NOW, knows_date=True):
    return Limits(
        1e9 - files * 4096, HistoryConfig(keep_mb=1000), now - 30 * DAY if knows_date else None, now
    )


def pruned(folder, limits):
    list(folder.scan(limits))
    list(folder.prune(limits))
    return sorted(file.name for file in folder.path.rglob("*") if file.is_file())


def test_past_the_size_the_oldest_of_any_camera_go_first_and_empty_folders_too(tmp_path):
    folder = fill(tmp_path, {"a/1/a9": 9, "a/1/a5": 5, "b/1/b7": 7, "b/2/b1": 1, "b/unsure/m/x/u6": 6})
    assert pruned(folder, room_for(3)) == ["a5", "b1", "u6"]
    assert not (folder.path / "b/1").exists()
    assert folder.kept_days == 7


def test_files_with_impossible_dates_get_their_days_from_when_they_are_found(tmp_path):
    folder = fill(tmp_path, {"u/old": 31, "u/new": 29, "u/1970": NOW / DAY - 1, "u/future": -3000})
    assert pruned(folder, room_for(9)) == ["1970", "future", "new"]
    assert folder.kept_days is None
    assert pruned(MediaFolder(tmp_path), room_for(9, NOW + 29 * DAY)) == ["1970", "future"]
    assert pruned(MediaFolder(tmp_path), room_for(9, NOW + 31 * DAY)) == []


@pytest.mark.parametrize("wrong", [0, NOW - 400 * DAY, NOW + 7000 * DAY])
def test_a_date_in_doubt_deletes_nothing_then_or_later(tmp_path, wrong):
    folder = fill(tmp_path, {"a/one": 1})
    assert pruned(folder, room_for(9, wrong, knows_date=False)) == ["one"]
    assert pruned(folder, room_for(9)) == ["one"]


def test_without_keep_mb_files_take_half_of_the_disks_room(tmp_path, monkeypatch):
    folder = fill(tmp_path, {f"a/{days}": days for days in range(9)}, size=100_000_000)
    pretend_free(monkeypatch, tmp_path, 1_050_000_000)
    assert pruned(folder, Limits(0, HistoryConfig(), None, NOW)) == list("01234")


def test_a_filling_disk_costs_the_oldest_files(tmp_path, monkeypatch):
    folder = fill(tmp_path, {"a/one": 1, "a/two": 2})
    pretend_free(monkeypatch, tmp_path, 64_000_000 + 5000)
    assert pruned(folder, room_for(9)) == ["one"]


def test_a_file_under_way_counts_and_stays_with_its_draft_and_a_crashs_draft_goes(tmp_path):
    folder = fill(
        tmp_path, {"a/car.jpg": 40, "a/car.jpg.partial": 40, "a/x.jpg.partial": 0, "a/b": 2, "a/c": 1}
    )
    folder.writing.add(folder.path / "a/car.jpg")
    assert pruned(folder, room_for(2)) == ["c", "car.jpg", "car.jpg.partial"]


def test_a_file_that_is_finished_during_a_scan_counts_once(tmp_path):
    folder = fill(tmp_path, {f"a/{n}": 1 for n in range(6)})
    folder.writing.update(files := list(folder.path.glob("a/*")))
    for _, file in zip(folder.scan(room_for(9)), reversed(files), strict=True):
        folder.finish(file, NOW)
    assert folder.finished_bytes == 6 * 4096


def test_at_its_limit_a_large_folder_is_read_once_for_many_deletions(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_module, "MAX_LISTED", 100)
    folder, reads = fill(tmp_path, {f"a/old{n:03}": 1 - n / 1000 for n in range(500)}), []
    pruned(folder, room_for(500))
    monkeypatch.setattr(os, "scandir", lambda path, real=os.scandir: reads.append(path) or real(path))
    for n in range(250):
        fill(tmp_path, {f"a/new{n}": 0})
        folder.finish(folder.path / f"a/new{n}", NOW)
        list(folder.prune(room_for(500)))
    assert reads.count(folder.path / "a") == 2
    assert sorted(file.name for file in folder.path.glob("a/old*")) == [f"old{n}" for n in range(250, 500)]
