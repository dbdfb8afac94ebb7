"""The Teach view in real Chromium, and its routes."""

import json
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from edged.offline.teaching.labelling import MAX_WAITING
from scripts.taught.clips import BASE
from tests.support import needs
from tests.support.daemon import conveyor_config
from tests.support.waiting import wait_for
from tests.web.client import MARKUP, PHONE, Client, decoded, serving

pytestmark = pytest.mark.slow

URL = "/page/teach/belt"


@pytest.fixture
def daemon(tmp_path, quiet_broker, clip):
    config = conveyor_config(quiet_broker, clip.path, merge={"thing": "*"}, objects=["thing"])
    config["cameras"]["other"] = {"source": str(clip.path), "loop": True, "private": True}
    with serving(tmp_path / "it's here", config) as daemon:
        daemon.folder = daemon.state_dir / "teach/belt"
        yield daemon


def post(daemon, action, body=()):
    return daemon.http.ask(f"{URL}/{action}", json.dumps(body).encode())


def reconfigure(daemon, **keys):
    daemon.config["cameras"]["belt"] |= keys
    daemon.write(daemon.config)
    assert daemon.reload() is None


def test_every_button_on_a_phone_and_then_the_command(daemon, open_page, tmp_path):
    page = open_page(daemon.http.link, **PHONE, permissions=["clipboard-read", "clipboard-write"])
    frames, dots = page.locator("#teach-frames button"), page.locator("#teach-marks circle")

    def press(name):
        page.get_by_role("button", name=name, exact=True).tap()

    def place(x, y):
        page.wait_for_function("() => document.getElementById('teach-frame').naturalWidth")
        (marks := page.locator("#teach-marks")).scroll_into_view_if_needed()
        box = marks.bounding_box()
        return {"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]}

    def save(labelled, name="Save and go on"):
        press(name)
        expect(page.locator("#teach-progress")).to_contain_text(f"{labelled} of ")

    page.get_by_role("link", name="Teach").tap()
    expect(page.locator("#teach-progress")).to_have_text("There are no frames yet.")
    assert not daemon.folder.parent.exists()
    press("Gather frames")
    expect(frames.nth(4)).to_be_visible()
    press("Stop gathering")
    expect(page.locator("#teach-gather")).to_have_text("Gather frames")
    count = frames.count()
    press("Take one now")
    expect(frames).to_have_count(count + 1)
    press("Delete frame")
    expect(frames).to_have_count(count)

    page.get_by_label("The object's name").fill("Päckchen")
    page.touchscreen.tap(**place(0.5, 0.5))  # It has no size yet.
    finger = page.context.new_cdp_session(page)
    for kind, points in (("Start", [place(0.1, 0.2)]), ("Move", [place(0.4, 0.7)]), ("End", [])):
        finger.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    expect(dots).to_have_count(1)
    for x, left in ((0.6, 2), (0.8, 3), (0.6, 2), (0.45, 3)):
        page.touchscreen.tap(**place(x, 0.5))
        expect(dots).to_have_count(left)
    press("Undo")
    page.once("dialog", lambda dialog: dialog.dismiss())
    with page.expect_event("dialog", lambda dialog: dialog.type == "beforeunload"):
        page.evaluate("setTimeout(() => location.reload())")
    save(1)
    (labels,) = (daemon.folder / "labels").iterdir()
    numbers = list(map(float, labels.read_text().split()))
    assert numbers == pytest.approx([0, 0.25, 0.45, 0.3, 0.5, 0, 0.8, 0.5, 0.3, 0.5], abs=0.01)
    save(2, "Save as empty")

    page.reload()  # The name and the size are still known.
    for labelled in (3, 4):
        expect(page.locator("#teach-handover")).to_be_hidden()
        page.touchscreen.tap(**place(0.5, 0.5))
        save(labelled)
    press("1 ✓")
    expect(dots).to_have_count(2)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]
    assert yaml.safe_load((daemon.folder / "data.yaml").read_text())["names"] == ["Päckchen"]
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in daemon.folder.parent.rglob("*"))
    page.screenshot(path=tmp_path / "teach.png", full_page=True)

    press("Copy command")
    expect(page.locator("#teach-copy-command")).to_have_text("Copied")
    (pulled := tmp_path / "mobilenet-embedding").mkdir()
    shutil.copy(needs.shared(BASE), pulled / "mobilenet-embedding.tflite")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = page.evaluate("navigator.clipboard.readText()")
    subprocess.run(command, shell=True, check=True, cwd=tmp_path, env=os.environ | {"PATH": path})
    assert daemon.reload() is None
    assert daemon.health()["models"]["belt-taught"]["task"] == "detect"
    cameras = yaml.safe_load(daemon.path.read_text())["cameras"]
    assert (cameras["belt"]["model"], cameras["belt"]["fps"], cameras["other"]["model"]) == (
        "belt-taught",
        10,
        "parts",
    )
    expect(page.locator("#teach-command")).not_to_contain_text("edged set")

    page.once("dialog", lambda dialog: dialog.accept())
    press("Delete all")
    expect(frames).to_have_count(0)
    assert not daemon.folder.exists()
    page.get_by_label("Camera to teach").select_option("other")
    press("Gather frames")
    expect(page.locator("#teach-mistake")).to_contain_text("the camera other is private")


def test_the_routes_keep_their_limits_the_token_a_mask_and_private(daemon):
    (frame,) = post(daemon, "take").json["frames"]
    first = f"frames/{frame['name']}"
    for path, body in ((URL, None), (f"{URL}/{first}", None), (f"{URL}/clear", b"{}")):
        assert Client(daemon.http.port).ask(path, body).status == 401
    assert daemon.http.ask(f"{URL}/frames/..%2Fdata.yaml").status == 404
    assert daemon.http.ask("/page/teach/..%2Fmedia/clear", b"{}").status == 404
    box = [0.5, 0.5, 0.1, 0.1]
    for name in (MARKUP, "", "a\nb", "a\n", "7", "a" * 33, None):
        assert post(daemon, f"{first}/label", [[name, *box]]).status == 400
    for wrong in ({}, [["a", 2, 0, 1, 1]], [["a", 0, 0, 0, 1]], [["a", float("nan"), 0, 1, 1]], [["a"]]):
        assert post(daemon, f"{first}/label", wrong).status == 400
    assert post(daemon, f"{first}/label", [["a", *box]] * 41).status == 413
    objects = [["no", *box], ["big dog", *box]]
    assert post(daemon, f"{first}/label", objects).json["frames"][0]["objects"] == objects

    reconfigure(daemon, mask=[[[0, 0], [0.5, 0], [0.5, 1], [0, 1]]], region=[0.25, 0, 1, 1])
    assert daemon.http.ask(f"{URL}/{first}").status == 403
    taken = wait_for(lambda: (answer := post(daemon, "take")).status == 200 and answer.json)
    assert (len(taken["frames"]), taken["withheld"]) == (1, 1)
    second = f"{URL}/frames/{taken['frames'][0]['name']}"
    pixels = decoded(daemon.http.ask(second).body)
    assert pixels.shape == (360, 480, 3)
    assert pixels[:, :140].std() < 1 < pixels[:, 180:].std()

    for _ in range(MAX_WAITING - 2):
        post(daemon, "take")
    assert post(daemon, "gather").json["gathering"]
    wait_for(lambda: not daemon.http.ask(URL).json["gathering"])
    assert len(list((daemon.folder / "new").iterdir())) == MAX_WAITING
    assert "no room" in post(daemon, "take").json["error"]

    reconfigure(daemon, private=True)
    assert (daemon.http.ask(second).status, daemon.http.ask(URL).json["frames"]) == (403, [])
    assert post(daemon, "clear").json["withheld"] == 0
    assert post(daemon, "take").status == 403
