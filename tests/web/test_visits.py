"""A daemon's own visits on the page: every button, a camera that becomes private, and clips in Firefox."""

import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pytest
from playwright.sync_api import expect

from edged.config.loader import load_config
from edged.core.view import HEIGHT, WIDTH, ReferenceView
from edged.daemon.views import CameraViews
from tests.support import needs
from tests.support.daemon import Daemon, conveyor_config
from tests.support.firefox import firefox
from tests.support.history import Board, event
from tests.support.process import free_port
from tests.support.waiting import wait_for
from tests.web.client import PHONE, client_of, encoded, serving

pytestmark = pytest.mark.slow

SAVE = {"pictures": True, "clips": True}
SCREENS = pytest.mark.parametrize("screen", [PHONE, {}], ids=["phone", "desktop"])

# It notes the name of each control that is ever in the page, hidden or not, and of each that is used.
# The editor and the other views have tests of their own.
NOTE_CONTROLS = """
    const controls = "button, a[href], summary, select, input";
    const notOurs = ".editor *, [data-kind], .shapes, main:not(#live-view, #history-view) *";
    const nameOf = (control) => (control.ariaLabel ?? control.textContent).split(":")[0].trim();
    const note = (key, control) => control?.matches(notOurs) === false && noted(key, nameOf(control));
    const seen = new Map();
    new MutationObserver(() => {
        if (document.readyState === "loading") return; // A button may have no text yet.
        for (const control of document.querySelectorAll(controls)) {
            if (seen.get(control) !== nameOf(control)) note("there", control);
            seen.set(control, nameOf(control));
        }
    }).observe(document, {childList: true, subtree: true});
    for (const type of ["click", "change"]) {
        addEventListener(type, ({target}) => note("used", target.closest(controls)), true);
    }
"""


def saved_visits(daemon, camera="belt"):
    """The newest first."""
    events = daemon.http.ask(f"/events?type=left&camera={camera}").json
    return [each for each in reversed(events) if {"picture", "clip"} <= each.keys() and "missing" not in each]


def remember_a_move(daemon, camera):
    """Leaves the file of a camera whose usual view was quite another, which saves a minute of video."""
    config, disk = load_config(daemon.path).config.cameras[camera], ThreadPoolExecutor(1)
    file = CameraViews(daemon.state_dir, disk)._entry(camera, config).file
    edges = np.random.default_rng(0).uniform(-1, 1, (HEIGHT, WIDTH, 2)).astype(np.float32)
    file.save(ReferenceView(edges, 0.0, 0.9, 1000), "moved")


def fill_a_page(daemon):
    """Leaves one visit more than a page holds, from two days ago, each with a picture and no clip."""
    board = Board(daemon.state_dir, time.time() - 2 * 86400)
    board.add(event(board.now + n, "left", "belt", "owl", picture="belt/owl.jpg") for n in range(25))
    board.stop()
    (daemon.state_dir / "media/belt").mkdir(parents=True)
    (daemon.state_dir / "media/belt/owl.jpg").write_bytes(encoded(np.full((90, 160, 3), 128, np.uint8)))


@SCREENS
def test_every_button_of_both_views_does_its_job(tmp_path, quiet_broker, clip, open_page, screen):
    zones = {"all": {"points": [[0, 0], [1, 0], [1, 1], [0, 1]]}}
    config = conveyor_config(quiet_broker, clip.path, save=SAVE, zones=zones)
    config |= {
        "http": {"listen": free_port()},
        "alerts": {"part": {"when": {"camera": "belt", "type": "crossed"}}},
    }
    config["cameras"]["knocked"] = {"source": str(clip.path), "loop": True, "fps": 1}
    daemon, controls = Daemon(tmp_path, config), {"there": set(), "used": set()}
    fill_a_page(daemon)
    remember_a_move(daemon, "knocked")
    with daemon:
        daemon.http = client_of(daemon)
        page = open_page(daemon.http.link, **screen)
        page.expose_function("noted", lambda key, name: controls[key].add(name))
        page.add_init_script(f"{{ {NOTE_CONTROLS} }}")
        page.reload()

        def press(name, within=page, role="button"):
            control = within.get_by_role(role, name=name).first
            control.tap() if screen else control.click()

        def download(name):
            with page.expect_download() as started:
                press(name, role="link")
            return started.value.path().read_bytes()

        belt, knocked = page.locator(".camera").first, page.locator(".camera").last
        press("Accept view", knocked)
        expect(knocked.locator(".changed-view")).to_be_hidden()
        assert daemon.health()["cameras"]["knocked"]["view"] == "ok"
        press("Pause", knocked)
        expect(knocked.locator(".absent")).to_have_text("The camera is paused")
        assert [each["state"] for each in daemon.health()["cameras"].values()] == ["online", "paused"]
        press("Resume", knocked)
        daemon.health(lambda health: health["cameras"]["knocked"]["state"] == "online")
        wait_for(lambda: saved_visits(daemon), timeout=180)
        press("Pause", belt)  # So that the history holds still.
        expect(belt.locator(".state")).to_have_text("paused")

        press("History", role="link")
        day, visits = page.get_by_label("Day", exact=True), page.locator("#past > li")
        assert download("Download CSV").decode("utf-8-sig").startswith("start,camera,")
        assert download("Download zones").decode("utf-8-sig").startswith("start,camera,zone,")
        today = day.input_value()
        press("The day before")
        expect(day).not_to_have_value(today)
        press("The day after")
        expect(day).to_have_value(today)
        day.fill("")
        expect(page.locator("#counts-card")).to_be_hidden()
        page.get_by_label("Camera", exact=True).select_option("belt")
        page.get_by_label("Label", exact=True).select_option("owl")
        expect(visits).to_have_text([re.compile("owl")] * 24)
        press("Show older")
        expect(visits).to_have_count(25)
        press("Show:")
        expect(page.locator("#media img")).to_have_js_property("naturalWidth", 160)
        page.keyboard.press("Escape")
        page.get_by_label("Label", exact=True).select_option("")
        page.get_by_label("Show", exact=True).select_option("crossed")
        expect(visits.first).to_contain_text("crossed middle")
        page.go_back()
        press("Play:")
        wait_for(lambda: page.locator("video").evaluate("video => video.currentTime") > 0)
        for key, attribute in (("picture", "poster"), ("clip", "src")):
            path = page.locator("video").get_attribute(attribute)
            assert download(f"Download {key}") == (daemon.state_dir / path).read_bytes()
        press("Close")
        expect(page.get_by_role("dialog")).to_be_hidden()
        expect(page.locator("video")).to_have_count(0)
        for undo_in in (visits, page.locator("#marks")):
            press("This is wrong")
            expect(page.locator("#marks li")).to_have_count(1)
            press("Undo", undo_in)
            expect(page.locator("#marks li")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]

        press("Teach", role="link")
        expect(page.locator("#teach-view")).to_be_visible()
        press("Live", role="link")
        press("Past alerts", role="link")
        expect(visits.first).to_contain_text("Alert part")
        there = set(controls["there"])
        press("Sign out")
        expect(page.get_by_label("token")).to_be_visible()
        assert there == controls["used"]
    assert "Traceback" not in daemon.log


@SCREENS
def test_a_camera_becomes_private_while_its_history_is_open(tmp_path, quiet_broker, clip, open_page, screen):
    config = conveyor_config(quiet_broker, clip.path, save=SAVE)
    with serving(tmp_path, config) as daemon:
        page = open_page(daemon.http.link, **screen)
        is_blank = "canvas => !canvas.getContext('2d').getImageData(0, 0, 99, 99).data.some(Boolean)"
        wait_for(lambda: not page.locator(".picture").evaluate(is_blank))
        wait_for(lambda: saved_visits(daemon), timeout=180)
        page.get_by_role("button", name="Pause").click()  # Now no new picture replaces the last.
        page.goto(f"{daemon.http.url}#history?day=")
        page.get_by_role("button", name="Play").first.click()
        expect(page.locator("video")).to_be_visible()

        config["cameras"]["belt"] |= {"private": True, "save": False}
        daemon.write(daemon.config)
        expect(page.locator("#past .thumbnail").first).to_have_text("The camera is private")
        expect(page.locator("main [src]")).to_have_count(0)
        expect(page.get_by_role("dialog")).to_be_hidden()
        page.get_by_role("link", name="Live").click()
        expect(page.locator(".private")).to_be_visible()
        assert page.locator(".picture").evaluate(is_blank)


def test_a_card_says_why_it_has_no_picture_and_the_history_why_it_is_empty(tmp_path, quiet_broker, open_page):
    config = conveyor_config(quiet_broker, f"http://127.0.0.1:{free_port()}/stream")
    opens = (datetime.now(UTC).hour + 12) % 24
    config["cameras"]["shut"] = config["cameras"]["belt"] | {"hours": f"{opens:02}:00-{opens:02}:30"}
    with Daemon(
        tmp_path, config | {"http": {"listen": free_port()}, "history": False}, {"TZ": "UTC"}
    ) as daemon:
        page = open_page(client_of(daemon).link)
        reasons = [
            re.compile("The camera is offline: .*connection refused"),
            "The camera is outside its hours",
        ]
        expect(page.locator(".absent")).to_have_text(reasons)
        for name in ("Pause", "Resume"):
            page.locator(".camera").last.get_by_role("button", name=name).click()
        expect(page.locator(".refusal").last).to_contain_text("will run when its hours: begin")
        page.get_by_role("link", name="History").click()
        expect(page.locator("#history-view .card:visible")).to_have_text([re.compile("keeps no history")])


def test_clips_that_were_copied_or_encoded_play_to_their_end_in_firefox(tmp_path, quiet_broker, clip):
    jpegs = tmp_path / "jpegs.avi"
    subprocess.run(
        [needs.program("ffmpeg"), "-v", "error", "-i", clip.path, "-c:v", "mjpeg", "-q:v", "3", jpegs],
        check=True,
    )
    config = conveyor_config(quiet_broker, clip.path, save=SAVE)
    config["cameras"]["jpegs"] = config["cameras"]["belt"] | {"source": str(jpegs)}
    with serving(tmp_path, config) as daemon:
        for camera in config["cameras"]:
            wait_for(partial(saved_visits, daemon, camera), timeout=180)
            assert daemon.http.ask(f"/page/cameras/{camera}/pause", {}).status == 200
        with firefox(tmp_path / "firefox") as send:

            def until(expression):
                return wait_for(
                    lambda: send("ExecuteScript", script=f"return {expression}", args=[])["value"], expression
                )

            send("Navigate", url=daemon.http.link)
            until("!!document.querySelector('.camera')")
            for camera in config["cameras"]:
                send("Navigate", url=f"{daemon.http.url}#history?day=&camera={camera}")
                button = until(f"document.querySelector('button:has(.play):has([src*={camera}])')")
                send("ElementClick", id=next(iter(button.values())))
                until("document.querySelector('video')?.ended")
                assert (
                    until("document.querySelector('video').getVideoPlaybackQuality().totalVideoFrames") > 10
                )
                assert until("document.querySelector('video').videoWidth") == clip.scene.size[0]
