"""The live page in real Chromium."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from playwright.sync_api import expect, sync_playwright

from scripts.conveyor.scene import Conveyor
from tests.support import needs
from tests.support.daemon import conveyor_config
from tests.support.process import edged
from tests.support.waiting import wait_for
from tests.web.client import serving

MARKUP = "<img src=x onerror=alert(1)><b>bolt</b>"
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        arguments = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=needs.program("chromium"), args=arguments)


@pytest.fixture
def open_page(browser):
    """Script errors, blocked content and requests to any other host fail the test."""
    pages, faults = [], []

    def opened(url, **options):
        pages.append(page := browser.new_page(**options))
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on(
            "request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request)
        )
        page.goto(url)
        return page

    yield opened
    for page in pages:
        page.close()
    assert not faults


def wait_until_live(picture):
    """Blank, and then at least two different pictures."""
    seen = set()
    wait_for(lambda: seen.add(picture.evaluate("canvas => canvas.toDataURL('image/jpeg')")) or len(seen) > 2)


def spot(page, x, y):
    area = page.locator(".sketch").bounding_box()
    return area["x"] + x * area["width"], area["y"] + y * area["height"]


def checked(box, snippet, folder):
    """The camera's keys once the page's YAML is pasted into its config, which `edged check` must accept."""
    camera = {key: box.config["cameras"]["belt"][key] for key in ("source", "model")}
    text = yaml.safe_dump({"models": box.config["models"], "cameras": {"belt": camera}}, sort_keys=False)
    (path := folder / "pasted.yaml").write_text(text + snippet)
    verdict = edged("check", "-c", path)
    assert verdict.returncode == 0, verdict.stderr
    return yaml.safe_load(path.read_text())["cameras"]["belt"]


def near(points):
    return [pytest.approx(point, abs=0.01) for point in points]


def test_the_picture_is_live_and_a_hidden_tab_stops_it(box, open_page):
    page = open_page(box.http.url)
    wait_until_live(page.locator(".picture"))
    expect(page.locator("#verdict")).to_have_text("ok")
    expect(page.locator("#events")).to_contain_text("crossed middle →")

    def hide(hidden):  # A headless tab is never hidden by itself.
        page.evaluate(
            """value => {
                Object.defineProperty(document, "hidden", {value, configurable: true});
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    def frames():
        return box.http.metric("edged_camera_frames_total")

    hide(True)
    wait_for(lambda: box.http.metric("edged_http_viewers") == 0)
    polls, then = box.http.metric("edged_http_requests_total", route="/page/status"), frames()
    wait_for(lambda: frames() > then + 45)
    assert box.http.metric("edged_http_requests_total", route="/page/status") <= polls + 1
    hide(False)
    wait_until_live(page.locator(".picture"))


def test_shapes_drawn_by_finger_give_yaml_that_check_accepts(box, open_page, tmp_path):
    page = open_page(box.http.url, **PHONE)
    zone, line = [[0.1, 0.2], [0.6, 0.2], [0.4, 0.9]], [[0.8, 0.1], [0.7, 0.9]]
    ignored = [[0.005, 0.01], [0.3, 0.01], [0.005, 0.4]]
    for button, points in (("Draw line", line), ("Ignore area", ignored), ("Draw zone", zone)):
        page.get_by_role("button", name=button).tap()
        for point in points:
            page.touchscreen.tap(*spot(page, *point))
    page.get_by_label("Name").fill("no")
    camera = checked(box, page.locator(".yaml").text_content(), tmp_path)
    assert camera["zones"] == {"no": {"points": near(zone)}}
    assert camera["lines"] == {"middle": {"points": [[0.5, 0], [0.5, 1]]}, "line_1": {"points": near(line)}}
    assert camera["ignore"] == [
        [[0, 0], pytest.approx([0.3, 0], abs=0.01), pytest.approx([0, 0.4], abs=0.01)]
    ]
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_mouse_drags_a_line_undoes_and_copies(box, open_page):
    page = open_page(box.http.url, permissions=["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Draw line").click()
    page.mouse.move(*spot(page, 0.2, 0.3))
    page.mouse.down()
    page.mouse.move(*spot(page, 0.7, 0.4), steps=20)
    page.mouse.up()
    page.get_by_label("Name").fill("front door")
    page.get_by_role("button", name="Copy YAML").click()
    expect(page.locator(".hint")).to_contain_text("Copied")
    copied = yaml.safe_load(page.evaluate("navigator.clipboard.readText()"))
    assert copied["lines"]["front_door"]["points"] == near([[0.2, 0.3], [0.7, 0.4]])
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("button", name="Copy YAML")).to_be_disabled()


def test_after_signing_in_eight_cameras_are_live_and_markup_is_text(tmp_path, quiet_broker, open_page):
    config = conveyor_config(
        quiet_broker, Conveyor(seconds=8, size=(256, 144), fps=5).write(tmp_path / "a.mp4")
    )
    config["models"]["parts"]["labels"] = [f"{MARKUP}{number}" for number in range(3)]
    config["cameras"] = {f"belt{number}": dict(config["cameras"]["belt"]) for number in range(8)}
    with serving(tmp_path, config, "open-sesame") as daemon:
        page = open_page(daemon.http.url, viewport={"width": 1700, "height": 1400})
        for token in ("wrong", "open-sesame"):
            expect(page.get_by_role("alert")).to_have_count(int(token != "wrong"))
            page.get_by_label("token").fill(token)
            page.get_by_role("button").click()
        expect(page.locator(".picture")).to_have_count(8)
        for picture in page.locator(".picture").all():
            wait_until_live(picture)
        assert (page.url, page.evaluate("document.cookie")) == (daemon.http.url, "")
        for place in ("#events", ".counts"):
            expect(page.locator(place).first).to_contain_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)
        daemon.stop()
        expect(page.locator("#verdict")).to_have_text("unreachable")


class OtherSite(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()


def test_a_page_of_another_site_gets_no_picture_and_no_prediction(box, open_page):
    with ThreadingHTTPServer(("127.0.0.1", 0), OtherSite) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page = open_page(f"http://127.0.0.1:{site.server_port}/")
        site.shutdown()
    shown = page.evaluate(
        """async url => {
            const body = JSON.stringify({instances: [[1, 2, 3]]});
            const options = {method: "POST", mode: "no-cors", body};
            await fetch(`${url}v1/models/table:predict`, options).catch(() => {});
            const picture = Object.assign(new Image(), {src: `${url}cameras/belt/snapshot.jpg`});
            return picture.decode().then(() => true, () => false);
        }""",
        box.http.url,
    )
    assert not shown
    assert box.http.metric("edged_http_requests_total", code="403") == 2
    assert box.health()["models"]["table"]["inferences"] == 0
