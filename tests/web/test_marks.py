"""The page's "This is wrong", and `edged mark` with a running daemon."""

import tarfile

import pytest
from playwright.sync_api import expect

from scripts.conveyor.scene import Conveyor
from tests.pipeline.test_marks import with_sticker
from tests.support.commands import run, run_json
from tests.support.daemon import Daemon, conveyor_config
from tests.support.waiting import wait_for
from tests.web.client import Client, serving

pytestmark = pytest.mark.slow


class Sticker(Conveyor):
    def picture(self, t):
        return with_sticker()


def test_a_press_ends_a_false_object_for_good_until_it_is_undone(tmp_path, quiet_broker, open_page):
    def types():
        return [event["type"] for event in run_json("events", "-c", daemon.path)]

    def suppressed(least):
        daemon.health(lambda health: health["cameras"]["belt"]["suppressed"] >= least)

    clip = Sticker(seconds=8, fps=5).write(tmp_path / "belt.mp4")
    config = conveyor_config(quiet_broker, clip, private=True, motion=False)
    with serving(tmp_path, config) as daemon:
        (appeared,) = wait_for(lambda: daemon.http.ask("/events").json)
        assert not {"look", "look_box"} & set(appeared)
        for path, body in (("/page/marks", None), (f"/page/marks/{appeared['id']}/mark", b"{}")):
            assert Client(daemon.http.port).ask(path, body).status == 401
        assert "has no event" in daemon.http.ask("/page/marks/none/mark", b"{}").json["error"]

        page = open_page(daemon.http.link)
        page.get_by_role("link", name="History").click()
        page.get_by_label("Show").select_option(label="All events")
        page.get_by_role("button", name="This is wrong").click()
        expect(page.locator("#marks li")).to_contain_text("nut #1 · belt · detections suppressed")
        page.get_by_role("button", name="Marked wrong · Undo").first.click()
        expect(page.locator("#marks-card")).to_be_hidden()
        page.get_by_role("button", name="This is wrong").first.click()
        wait_for(lambda: types()[-1] == "left")
        suppressed(1)
        assert daemon.http.metric("edged_camera_suppressed_total", camera="belt") >= 1
        assert run("backup", "-c", daemon.path, tmp_path / "backup.tar").exit_code == 0
        with tarfile.open(tmp_path / "backup.tar") as archive:
            assert "state/marks.json" in archive.getnames()
        so_far = types()

    with Daemon(tmp_path, daemon.config) as daemon:
        suppressed(20)
        (mark,) = run_json("mark", "-c", daemon.path, "--list")
        assert mark["suppressed"] >= 20 and types() == so_far
        page.reload()
        page.locator("#marks").get_by_role("button", name="Undo").click()
        wait_for(lambda: types() == [*so_far, "appeared"])
        (daemon.state_dir / "marks.json").write_text("{")
        assert "is damaged" in run("mark", "-c", daemon.path, "--list").stderr
        assert "is damaged" in daemon.problem("marks")
