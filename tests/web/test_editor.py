"""The page's editor in real Chromium. What it saves, and its command, change the daemon's config."""

import hashlib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from tests.support.daemon import conveyor_config
from tests.support.waiting import wait_for
from tests.test_demo import demo
from tests.web.client import PHONE, Client, serving

ODD_LABEL = "it's a $(nut), ${REALLY}"
PORCH = [[0.1, 0.2], [0.4, 0.2], [0.4, 0.8], [0.1, 0.8]]
CORNER = [[0.7, 0.1], [0.9, 0.1], [0.9, 0.3]]
ZONE = {"points": PORCH, "objects": [ODD_LABEL.replace("${", "$${")]}
DESKTOP = {"viewport": {"width": 1280, "height": 720}}
PLACE_OF_UNDO = "document.querySelector('.undo').offsetLeft + ' ' + document.querySelector('.undo').offsetTop"

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def device(tmp_path_factory, quiet_broker, clip):
    config = conveyor_config(quiet_broker, clip.path, fps=2, zones={"porch": ZONE}, ignore=[CORNER])
    config["models"]["parts"]["labels"] = ["bolt", ODD_LABEL.replace("${", "$${"), "washer"]
    with serving(tmp_path_factory.mktemp("it's here"), config) as daemon:
        yield daemon


class Editor:
    """The page of a daemon that runs its first config again."""

    def __init__(self, device, open_page, **options):
        device.write(device.config)
        assert device.reload() is None
        self.device, self.page = device, open_page(device.http.link, **options)
        expect(self.page.locator(".sketch .zones")).to_have_count(1)
        # On a busy machine a problem comes and goes, which would move the picture in mid-drag.
        self.page.locator("#problems").evaluate("list => { list.hidden = true }")

    def at(self, x, y):
        area = self.page.locator(".sketch").bounding_box()
        return area["x"] + x * area["width"], area["y"] + y * area["height"]

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def click(self, *points):
        for point in points:
            self.page.evaluate("scrollTo(0, 0)")
            self.page.mouse.click(*self.at(*point))

    def drag(self, start, end):
        self.page.evaluate("scrollTo(0, 0)")
        self.page.mouse.move(*self.at(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.at(*end), steps=4)
        self.page.mouse.up()

    def touch(self, *moments):
        """Each moment is the points of all fingers."""
        browser = self.page.context.new_cdp_session(self.page)
        places = [[dict(zip("xy", self.at(*point), strict=True)) for point in each] for each in moments]
        for kind, fingers in zip(["Start", *["Move"] * (len(places) - 1), "End"], [*places, []], strict=True):
            browser.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers})

    def change(self):
        """What the command would set, by its key below the camera. A key that it removes is None."""
        words = shlex.split(self.page.locator(".command").text_content())
        assert words[:4] in ([], ["edged", "set", "-c", str(self.device.path)])
        pairs = zip(words[4::2], words[5::2], strict=True)
        found = dict((b, None) if a == "--remove" else (a, yaml.safe_load(b)) for a, b in pairs)
        return {key.removeprefix("cameras.belt."): value for key, value in found.items()}

    def paste(self, command=None):
        """Runs the command, waits until the page has nothing to hand over, and gives the camera's keys."""
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        command = command or self.page.locator(".command").text_content()
        subprocess.run(["sh", "-c", command], check=True, env=os.environ | {"PATH": path})
        assert self.device.reload() is None
        expect(self.page.locator(".handover")).to_be_hidden()
        return self.camera()

    def save(self):
        """Presses Save, waits until it is in force, and gives the camera's keys."""
        self.press("Save")
        expect(self.page.locator(".outcome")).to_have_text("Saved, and in force.")
        expect(self.page.locator(".sketch .changed")).to_have_count(0)
        return self.camera()

    def camera(self):
        return yaml.safe_load(self.device.path.read_text())["cameras"]["belt"]

    def edit_config(self, **keys):
        config = yaml.safe_load(self.device.path.read_text())
        config["cameras"]["belt"] |= keys
        self.device.write(config)
        return self.device.reload()


def near(points):
    return [pytest.approx(point, abs=0.012) for point in points]


def test_a_configured_corner_moves_and_undo_and_redo_take_the_whole_move(device, open_page):
    editor = Editor(device, open_page)
    editor.drag(PORCH[2], [0.45, 0.9])
    moved = {"zones.porch.points": near([*PORCH[:2], [0.45, 0.9], PORCH[3]])}
    assert editor.change() == moved
    editor.press("Undo")
    assert editor.change() == {}
    editor.keys("Control+Shift+Z")
    assert editor.change() == moved
    editor.keys("Control+z")
    editor.drag([0.25, 0.5], [0.05, 0.6])  # The whole shape stops at the picture's edge.
    assert editor.change() == {"zones.porch.points": near([[0, 0.3], [0.3, 0.3], [0.3, 0.9], [0, 0.9]])}
    editor.press("Undo")
    editor.drag([0.25, 0.2], [0.25, 0.1])  # The middle of an edge becomes a corner.
    editor.click(PORCH[3])
    editor.keys("Delete")
    assert editor.change() == {"zones.porch.points": near([PORCH[0], [0.25, 0.1], *PORCH[1:3]])}


def test_a_problem_that_comes_while_a_shape_is_selected_does_not_move_the_picture(device, open_page):
    editor = Editor(device, open_page)
    editor.click([0.25, 0.5])
    editor.page.locator("#problems").evaluate("list => { list.hidden = false }")
    before = editor.at(0, 0)
    device.write("broken: [")
    expect(editor.page.locator("#problems")).to_contain_text("not valid YAML")
    assert editor.at(0, 0) == before
    editor.keys("Escape")
    wait_for(lambda: editor.at(0, 0) != before)


def test_a_rename_keeps_the_other_keys_and_a_second_round_hands_over_only_itself(device, open_page):
    editor = Editor(device, open_page, permissions=["clipboard-read", "clipboard-write"])
    page = editor.page
    editor.click([0.25, 0.5])
    page.get_by_label("Name", exact=True).fill("front door")
    editor.click([0.5, 0.5])
    editor.press("Delete shape")
    editor.press("Ignore area")
    editor.click(*(first := [[0.6, 0.6], [0.9, 0.6], [0.9, 0.9]]))
    page.get_by_text("The same change as a command").click()
    editor.press("Copy command")
    camera = editor.paste(page.evaluate("navigator.clipboard.readText()"))
    assert (camera["zones"], camera.get("lines") or {}) == ({"front_door": ZONE}, {})
    assert camera["ignore"] == [CORNER, near(first)]

    editor.press("Ignore area")
    editor.click(*(second := [[0.5, 0.1], [0.6, 0.1], [0.6, 0.4]]))
    editor.drag(first[0], [0.7, 0.7])  # While a shape is drawn, no other moves.
    expected = [CORNER, near(first), near([*second, [0.7, 0.7]])]
    assert editor.change() == {"ignore": expected}
    assert yaml.safe_load(page.locator(".yaml").text_content()) == {"cameras": {"belt": {"ignore": expected}}}


def test_a_config_that_changes_while_drawing_loses_nothing(device, open_page):
    editor = Editor(device, open_page)
    editor.press("Draw line")
    editor.drag([0.6, 0.5], [0.9, 0.6])
    editor.drag(CORNER[0], [0.6, 0.2])
    other = [[0, 0], [0.05, 0], [0, 0.1]]
    editor.edit_config(ignore=[other, CORNER], zones={"porch": ZONE, "path": {"points": other}})
    expect(editor.page.locator(".sketch .zones")).to_have_count(2)
    assert editor.change() == {
        "ignore": [other, near([[0.6, 0.2], *CORNER[1:]])],
        "lines.line_1": {"points": near([[0.6, 0.5], [0.9, 0.6]])},
    }
    camera = editor.save()
    assert (list(camera["zones"]), list(camera["lines"])) == (["porch", "path"], ["middle", "line_1"])


def test_a_region_stays_a_box_and_a_zone_can_take_the_name_of_a_deleted_one(device, open_page):
    editor = Editor(device, open_page)
    editor.press("Set region")
    editor.drag([0.95, 0.9], [0.05, 0.05])
    editor.drag([0.95, 0.05], [0.8, 0.5])
    editor.click([0.25, 0.35])
    editor.press("Delete shape")
    editor.press("Draw zone")
    editor.click(*(points := [[0.6, 0.6], [0.7, 0.6], [0.7, 0.8]]))
    editor.page.get_by_label("Name", exact=True).fill("porch")
    camera = editor.save()
    assert [camera["region"]] == near([[0.05, 0.5, 0.8, 0.9]])
    assert camera["zones"] == {"porch": {"points": near(points)}}


@pytest.mark.parametrize("apply", [Editor.save, Editor.paste])
def test_a_line_keeps_its_keys_when_renamed_and_needs_a_new_way_in_when_turned(device, open_page, apply):
    editor = Editor(device, open_page)
    page, config = editor.page, yaml.safe_load(device.path.read_text())
    config["cameras"]["belt"]["lines"]["middle"] |= {"in": "left", "reset_at": "03:00"}
    device.write(config)
    device.reload()
    expect(page.locator(".sketch .lines")).to_contain_text("middle (in ←)")
    editor.drag([0.5, 0.01], [0.95, 0.9])
    expect(page.locator(".mistake")).to_contain_text("Choose its way in again")
    page.get_by_label("Way in").select_option("down")
    page.get_by_label("Name", exact=True).fill("gate")
    lines = apply(editor)["lines"]
    assert lines == {"gate": {"points": near([[0.95, 0.89], [0.5, 1]]), "in": "down", "reset_at": "03:00"}}


def test_a_name_that_the_daemon_would_refuse_is_explained_and_not_handed_over(device, open_page):
    editor = Editor(device, open_page)
    name, mistake = editor.page.get_by_label("Name", exact=True), editor.page.locator(".mistake")
    editor.press("Draw zone")
    expect(editor.page.locator(".hint")).to_contain_text("white dot")
    editor.click([0.6, 0.5], [0.9, 0.5], [0.9, 0.9])
    for typed, words in (("вход", "A–Z, a–z, 0–9, _ and -"), ("porch", "Two zones are named porch")):
        name.fill(typed)
        expect(mistake).to_contain_text(words)
        assert (name.input_value(), editor.change()) == (typed, {})
    name.fill("no")
    assert list(yaml.safe_load(editor.page.locator(".yaml").text_content())["cameras"]["belt"]["zones"]) == [
        "no"
    ]


def test_the_keyboard_alone_draws_moves_and_cancels(device, open_page):
    editor = Editor(device, open_page)
    editor.page.get_by_role("button", name="Draw zone").press("Enter")
    editor.keys("Space", *["Shift+ArrowRight"] * 2, "Space", *["Shift+ArrowDown"] * 2, "Space", "Enter")
    editor.keys("ArrowLeft", "n", "ArrowUp")
    drawn = {"zones.zone_1": {"points": [[0.49, 0.49], [0.59, 0.5], [0.59, 0.6]]}}
    assert editor.change() == drawn
    editor.page.get_by_role("button", name="Ignore area").press("Enter")
    editor.keys("Space", "ArrowUp", "Space", "ArrowLeft", "Space")
    assert "ignore" in editor.change()
    editor.keys("Escape")
    assert editor.change() == drawn


def test_on_a_phone_a_tap_adds_a_drag_moves_and_a_pinch_only_zooms(device, open_page):
    editor = Editor(device, open_page, **PHONE)
    page = editor.page
    page.touchscreen.tap(*editor.at(0.25, 0.5))
    editor.touch(*([[0.4, 0.8 - step / 10]] for step in range(4)))
    moved = {"zones.porch.points": near([*PORCH[:2], [0.4, 0.5], PORCH[3]])}
    assert (editor.change(), page.evaluate("scrollY")) == (moved, 0)
    page.get_by_role("button", name="Draw zone").tap()
    zone = [[0.6, 0.5], [0.64, 0.5], [0.995, 0.99], [0.52, 0.9]]  # The second is 13 pixels from the first.
    for point in zone:
        page.touchscreen.tap(*editor.at(*point))
    drawn = moved | {"zones.zone_1": {"points": near([*zone[:2], [1, 1], zone[3]])}}
    assert editor.change() == drawn
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    editor.touch(*([[0.3 - step / 40, 0.65], [0.7 + step / 40, 0.65]] for step in range(9)))
    assert editor.change() == drawn
    assert page.evaluate("visualViewport.scale") > 1


def test_a_finger_moves_no_shape_that_is_not_selected(device, open_page):
    editor = Editor(device, open_page, **PHONE | {"viewport": {"width": 360, "height": 500}})
    editor.touch(*([[0.4, 0.8 - step / 10]] for step in range(7)))
    wait_for(lambda: editor.page.evaluate("scrollY") > 0)
    assert editor.change() == {}
    editor.page.reload()
    editor.page.get_by_role("button", name="Draw zone").tap()
    for x, y in PORCH[1:]:
        editor.touch([[x, y]], [[x + 0.03, y]], [[x + 0.06, y]])
    assert editor.change() == {"zones.zone_1": {"points": near([[x + 0.06, y] for x, y in PORCH[1:]])}}


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_every_button_does_its_job_and_stays_in_its_place(device, open_page, screen):
    editor = Editor(device, open_page, permissions=["clipboard-read", "clipboard-write"], **screen)
    page, pressed, places = editor.page, set(), set()
    buttons = page.locator("[data-kind], .editor button")

    def press(name):
        button = page.get_by_role("button", name=name, exact=True)
        button.scroll_into_view_if_needed()
        before = button.bounding_box()
        button.click()
        assert "Copy" in name or button.bounding_box() == before, name
        pressed.add(name)
        places.add(page.evaluate(PLACE_OF_UNDO))

    road, window = [[0.55, 0.5], [0.8, 0.5], [0.9, 0.9], [0.55, 0.9]], [[0, 0], [0.2, 0], [0, 0.2]]
    press("Draw line")
    editor.click([0.3, 0.1], [0.3, 0.9])
    press("Discard all")
    assert editor.change() == {}
    press("Ignore area")
    editor.click(*window)
    assert list(editor.change()) == ["ignore"]
    press("Delete shape")
    press("Mask area")
    editor.click(*window)
    press("Done")
    press("Set region")
    editor.drag([0.05, 0.05], [0.95, 0.95])
    press("Draw zone")
    editor.click(*road, [0.53, 0.7])
    press("Done")
    page.get_by_label("Shape to edit").select_option(label="zone_1 (zone)")
    editor.click([0.53, 0.7])
    press("Delete corner")
    page.get_by_label("Side 1").fill("20")
    expect(page.locator(".mistake")).to_contain_text("needs both of its sides")
    page.get_by_label("Side 2").fill("6,5")
    drawn = editor.change()

    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    for name in ("Undo", "Redo"):
        while page.get_by_role("button", name=name).is_enabled():
            press(name)
        assert editor.change() == ({} if name == "Undo" else drawn)
    page.get_by_text("The same change as a command").click()
    for name, text in (("Copy command", ".command"), ("Copy YAML", ".yaml")):
        press(name)
        assert page.evaluate("navigator.clipboard.readText()") == page.locator(text).text_content()
    camera = editor.save()
    assert camera["zones"] == {"porch": ZONE, "zone_1": {"points": near(road), "size_m": [20, 6.5]}}
    assert (camera["mask"], [camera["region"]]) == ([near(window)], near([[0.05, 0.05, 0.95, 0.95]]))
    assert (buttons.count(), len(places)) == (len(pressed | {"Save"}), 1)
    assert page.evaluate("document.documentElement.scrollWidth") == screen["viewport"]["width"]


def test_two_zones_swap_their_names_and_keep_their_keys(device, open_page):
    editor = Editor(device, open_page)
    editor.edit_config(zones={"porch": ZONE, "path": (path := {"points": CORNER, "linger_s": 5})})
    shapes = editor.page.get_by_label("Shape to edit")
    for old, new in (("path", "porch"), ("porch", "path")):
        shapes.select_option(f"zones/{old}")
        editor.page.get_by_label("Name", exact=True).fill(new)
    assert editor.save()["zones"] == {"path": ZONE, "porch": path}


def test_an_edit_of_the_config_is_not_overwritten(device, open_page):
    editor = Editor(device, open_page)
    mistake = editor.page.locator(".mistake")
    editor.drag(PORCH[2], [0.45, 0.9])
    assert "did you mean fps" in editor.edit_config(fsp=1)
    editor.press("Save")
    expect(mistake).to_contain_text("was edited meanwhile")
    assert (editor.camera()["fsp"], editor.camera()["zones"]) == (1, {"porch": ZONE})

    device.write(device.config)
    editor.edit_config(zones=(theirs := {"porch": {"points": CORNER}, "path": ZONE}))
    expect(editor.page.locator(".sketch .zones")).to_have_count(2)
    editor.press("Save")
    expect(mistake).to_contain_text("the zone porch was changed in the config meanwhile")
    assert editor.camera()["zones"] == theirs
    assert editor.save()["zones"] == theirs | {"porch": {"points": near([*PORCH[:2], [0.45, 0.9], PORCH[3]])}}


def test_a_region_that_leaves_out_a_line_is_named_and_cannot_be_saved(device, open_page):
    editor = Editor(device, open_page)
    editor.press("Set region")
    editor.drag([0.05, 0.05], [0.45, 0.9])
    expect(editor.page.locator(".mistake")).to_contain_text("The line middle lies outside the region")
    expect(editor.page.get_by_role("button", name="Save")).to_be_disabled()


def test_the_device_refuses_what_it_could_not_run_and_a_stranger(device):
    before = device.path.read_bytes()
    sha256 = hashlib.sha256(before).hexdigest()
    asked = {"sha256": sha256, "camera": "belt", "changes": [[["region"], [0, 0, 0.45, 1]]]}
    assert "outside the camera's region" in device.http.ask("/page/save", asked).json["error"]
    asked["changes"] = [[["mask"], [CORNER]]]
    assert Client(device.http.port).ask("/page/save", asked).status == 401
    assert device.http.ask("/page/save", asked, {"Sec-Fetch-Site": "cross-site"}).status == 403
    assert device.http.ask("/page/save", b" " * 300_000).status == 413
    assert device.path.read_bytes() == before


@pytest.mark.parametrize("change", [[["zones", "porch"], None], [["zones", "porch"], "steps"]], ids=str)
def test_a_save_that_would_break_an_alert_leaves_the_file_as_it_is(device, change):
    device.write(device.config | {"alerts": {"visitor": {"when": {"zone": "porch"}}}})
    assert device.reload() is None
    before = device.path.read_bytes()
    asked = {"sha256": hashlib.sha256(before).hexdigest(), "camera": "belt", "changes": [change]}
    assert "alerts.visitor.when.zone" in device.http.ask("/page/save", asked).json["error"]
    assert device.path.read_bytes() == before


def test_leaving_asks_first_only_while_something_is_unsaved(device, open_page):
    editor, questions = Editor(device, open_page), []
    editor.page.on("dialog", lambda dialog: (questions.append(dialog.type), dialog.dismiss()))
    editor.drag(PORCH[2], [0.45, 0.9])
    with editor.page.expect_event("dialog"):
        editor.page.evaluate("setTimeout(() => location.reload())")
    editor.save()
    editor.page.reload()
    assert questions == ["beforeunload"]


def test_the_editor_leaves_no_gap_after_the_window_was_narrow(device, open_page):
    editor = Editor(device, open_page)
    page, height = editor.page, "document.querySelector('.editor').offsetHeight"
    editor.drag(PORCH[2], [0.45, 0.9])
    wide, before = page.viewport_size, page.evaluate(height)
    page.set_viewport_size({"width": 320, "height": 700})
    page.wait_for_function(
        f"() => parseFloat(document.querySelector('.editor').style.minHeight) > {before + 50}"
    )
    page.set_viewport_size(wide)
    page.wait_for_function(f"() => {height} <= {before}")


def test_each_box_shows_its_anchor_point(box, open_page):
    expect(open_page(box.http.link).locator(".anchors circle").first).to_be_visible()


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_from_the_demos_link_a_line_is_drawn_and_saved_and_counts(tmp_path, open_page, screen):
    with demo(tmp_path) as running:
        link = running.wait_for(r"http://\S+")[0]
        running.wait_for("camera/main/result")
        page = open_page(link, **screen)
        page.get_by_role("button", name="Draw line").click()
        sketch = page.locator(".sketch")
        area = sketch.bounding_box()
        for y in (0.1, 0.9):
            position = {"x": 0.7 * area["width"], "y": y * area["height"]}
            (sketch.tap if screen is PHONE else sketch.click)(position=position)
        page.get_by_role("button", name="Save").click()
        expect(page.locator(".counts li", has_text="line_1").locator("b")).to_contain_text(
            re.compile("[1-9]")
        )
        running.wait_for("crossed line_1 going right")
        running.process.terminate()
        assert re.search(r"The counts (are exact|agree)", running.ends_with(0)), running.output
