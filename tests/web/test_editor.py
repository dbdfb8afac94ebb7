"""The page's editor in real Chromium. What it hands over is run in a shell, on the daemon's config."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from tests.support.daemon import conveyor_config
from tests.web.client import PHONE, serving

ODD_LABEL = "it's a $(nut), ${REALLY}"
PORCH = [[0.1, 0.2], [0.4, 0.2], [0.4, 0.8], [0.1, 0.8]]
CORNER = [[0.7, 0.1], [0.9, 0.1], [0.9, 0.3]]
ZONE = {"points": PORCH, "objects": [ODD_LABEL.replace("${", "$${")]}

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
            self.page.locator(".sketch").scroll_into_view_if_needed()
            self.page.mouse.click(*self.at(*point))

    def drag(self, start, end):
        self.page.locator(".sketch").scroll_into_view_if_needed()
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
        return yaml.safe_load(self.device.path.read_text())["cameras"]["belt"]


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


def test_a_rename_keeps_the_other_keys_and_a_second_round_hands_over_only_itself(device, open_page):
    editor = Editor(device, open_page, permissions=["clipboard-read", "clipboard-write"])
    page = editor.page
    editor.click([0.25, 0.5])
    page.get_by_label("Name", exact=True).fill("front door")
    editor.click([0.5, 0.5])
    editor.press("Delete shape")
    editor.press("Ignore area")
    editor.click(*(first := [[0.6, 0.6], [0.9, 0.6], [0.9, 0.9]]))
    editor.press("Copy command")
    camera = editor.paste(page.evaluate("navigator.clipboard.readText()"))
    assert (camera["zones"], camera.get("lines") or {}) == ({"front_door": ZONE}, {})
    assert camera["ignore"] == [CORNER, near(first)]

    editor.press("Ignore area")
    editor.click(*(second := [[0.5, 0.1], [0.6, 0.1], [0.6, 0.4]]))
    editor.drag(first[0], [0.7, 0.7])  # An earlier shape's corner moves, even while another is drawn.
    expected = [CORNER, near([[0.7, 0.7], *first[1:]]), near(second)]
    assert editor.change() == {"ignore": expected}
    assert yaml.safe_load(page.locator(".yaml").text_content()) == {"cameras": {"belt": {"ignore": expected}}}


def test_a_config_that_changes_while_drawing_loses_nothing(device, open_page):
    editor = Editor(device, open_page)
    editor.press("Draw line")
    editor.drag([0.6, 0.5], [0.9, 0.6])
    editor.drag(CORNER[0], [0.6, 0.2])
    other = [[0, 0], [0.05, 0], [0, 0.1]]
    config = yaml.safe_load(device.path.read_text())
    config["cameras"]["belt"] |= {
        "ignore": [other, CORNER],
        "zones": {"porch": ZONE, "path": {"points": other}},
    }
    device.write(config)
    device.reload()
    expect(editor.page.locator(".sketch .zones")).to_have_count(2)
    assert editor.change() == {
        "ignore": [other, near([[0.6, 0.2], *CORNER[1:]])],
        "lines.line_1": {"points": near([[0.6, 0.5], [0.9, 0.6]])},
    }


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
    camera = editor.paste()
    assert [camera["region"]] == near([[0.05, 0.5, 0.8, 0.9]])
    assert camera["zones"] == {"porch": {"points": near(points)}}


def test_a_line_keeps_its_keys_when_renamed_and_needs_a_new_way_in_when_turned(device, open_page):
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
    lines = editor.paste()["lines"]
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


def test_each_box_shows_its_anchor_point(box, open_page):
    expect(open_page(box.http.link).locator(".anchors circle").first).to_be_visible()
