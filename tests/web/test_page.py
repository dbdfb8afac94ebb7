"""The live view in real Chromium."""

import re
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from edged.outputs.web.camera_routes import MAX_VIEWERS
from scripts.conveyor.scene import Conveyor
from tests.support import needs
from tests.support.daemon import Daemon, conveyor_config
from tests.support.waiting import wait_for
from tests.web.client import MARKUP, PHONE, serving

STREAM = re.compile(r"/page/pictures\?")
CLASSIFIER = "data/models/mobilenet_v1_0.25_128_quant.tflite"


@contextmanager
def other_site(link):
    """The address of a page with one link. To a browser, localhost and 127.0.0.1 are different sites."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f'<a href="{link}">camera</a>'.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://localhost:{site.server_port}/"
        site.shutdown()


def wait_until_live(picture):
    """Blank, and then at least two different pictures."""
    seen = set()
    wait_for(lambda: seen.add(picture.evaluate("canvas => canvas.toDataURL('image/jpeg')")) or len(seen) > 2)


@pytest.mark.slow
def test_the_picture_is_live_and_a_hidden_tab_stops_it(box, open_page):
    page = open_page(box.http.link)
    wait_until_live(page.locator(".picture"))
    expect(page.locator("#health")).to_have_text("ok")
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


@pytest.mark.slow
def test_one_viewer_too_many_is_told_why_and_gets_the_picture_later(box, open_page):
    wait_for(lambda: box.http.metric("edged_http_viewers") == 0)
    with ExitStack() as others:
        for _ in range(MAX_VIEWERS):
            others.enter_context(box.http.stream("belt"))
        page = open_page(box.http.link)
        expect(page.locator(".absent")).to_contain_text(f"{MAX_VIEWERS} streams are open")
    expect(page.locator(".absent")).to_be_hidden()
    wait_until_live(page.locator(".picture"))


@pytest.mark.slow
def test_a_stalled_picture_says_so_and_connects_again(box, open_page):
    page = open_page("about:blank")
    stalled = []
    page.route(STREAM, lambda route: stalled.append(route))
    page.goto(box.http.link)
    expect(page.locator(".absent")).to_contain_text("The picture has stopped")
    page.unroute(STREAM)
    wait_until_live(page.locator(".picture"))
    expect(page.locator(".absent")).to_be_hidden()


@pytest.mark.slow
def test_a_scrolled_phone_is_told_that_the_daemon_is_gone_and_sees_past_events_on_its_return(
    tmp_path, quiet_broker, clip, open_page
):
    with serving(tmp_path, conveyor_config(quiet_broker, clip.path)) as daemon:
        page = open_page(daemon.http.link, **PHONE)
        expect(page.locator("#events")).to_contain_text("crossed middle")
        page.locator("#system").scroll_into_view_if_needed()
        daemon.stop()
        expect(page.locator("#lost")).to_be_in_viewport()
        expect(page.locator("#health")).to_have_text("unreachable")
        expect(page.locator("main .badge:visible")).to_have_text(["unknown", "unknown"])
    daemon.config["cameras"]["belt"]["ignore"] = [[0, 0], [1, 0], [1, 1], [0, 1]]
    with Daemon(tmp_path, daemon.config):
        expect(page.locator("#lost")).to_be_hidden()
        page.reload()
        expect(page.locator("#events")).to_contain_text("crossed middle")


@pytest.mark.slow
def test_a_classifier_has_its_label_as_text_and_only_the_tools_that_apply(
    tmp_path, quiet_broker, clip, open_page
):
    config = conveyor_config(quiet_broker, clip.path, lines={}, fps=2)
    config["models"]["parts"]["path"] = str(needs.shared(CLASSIFIER))
    config["cameras"]["belt"]["threshold"] = 0
    with serving(tmp_path, config) as daemon:
        page = open_page(daemon.http.link, **PHONE)
        expect(page.locator(".classes li").last).to_have_text(re.compile(r"This frame: .+ \d+%"))

        def leads():
            published = daemon.http.ask("/page/status").json["cameras"]["belt"]["state"]["label"]
            return published and page.locator(".classes li").first.inner_text() == published

        wait_for(leads)
        assert page.locator(".classes").evaluate("list => list.firstChild.offsetHeight") >= 20
        expect(page.locator("[data-kind]:visible")).to_have_text(["Ignore area", "Mask area", "Set region"])


@pytest.mark.slow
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
            picture.scroll_into_view_if_needed()
            wait_until_live(picture)
        assert (page.url, page.evaluate("document.cookie")) == (daemon.http.url, "")
        for place in ("#events", ".counts"):
            expect(page.locator(place).first).to_contain_text(MARKUP)
        expect(page.locator("main img[src]")).to_have_count(0)

        with other_site(daemon.http.url) as url:
            page.goto(url)
        page.get_by_role("link").click()
        page.get_by_role("button", name="Sign out").press("Enter")
        expect(page.get_by_label("token")).to_be_visible()
        assert page.context.cookies() == []


@pytest.mark.slow
def test_views_kinds_zone_labels_and_people_inside_are_shown(box, open_page):
    """The status is the daemon's own, with the entries that other configs would add."""

    def with_more(route):
        status = route.fetch().json()
        state = status["cameras"]["belt"]["state"]
        state["lines"]["middle"] |= {"in": 5, "out": 3, "inside": 2}
        state |= {"zone_labels": {"garage": "open"}, "kinds": {"bird": "robin"}}
        status["health"]["cameras"]["belt"] |= {"watching": False, "reason": "blurred"}
        route.fulfill(json=status)

    page = open_page("about:blank")
    page.route("**/page/status", with_more)
    page.goto(box.http.link)
    for words in ("middle5 in · 3 out · 2 inside", "garageopen", "last birdrobin"):
        expect(page.locator(".counts")).to_contain_text(words)
    expect(page.locator(".coverage")).to_have_text("not watching: blurred")
    page.unroute_all(behavior="ignoreErrors")


@pytest.mark.slow
def test_a_page_of_another_site_gets_no_picture_and_no_prediction(box, open_page):
    page = open_page(box.http.link)
    with other_site(box.http.url) as url:
        page.goto(url)
    shown = page.evaluate(
        """async url => {
            const body = JSON.stringify({instances: [[1, 2, 3]]});
            const options = {method: "POST", mode: "no-cors", credentials: "include", body};
            await fetch(`${url}v1/models/table:predict`, options).catch(() => {});
            await fetch(`${url}page/cameras/belt/pause`, options).catch(() => {});
            const picture = Object.assign(new Image(), {src: `${url}cameras/belt/snapshot.jpg`});
            return picture.decode().then(() => true, () => false);
        }""",
        box.http.url,
    )
    assert not shown
    assert box.http.metric("edged_http_requests_total", code="403") == 3
    assert box.health()["cameras"]["belt"]["state"] == "online"
    assert box.health()["models"]["table"]["inferences"] == 0
