"""Alerts on the page, in real Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.daemon import conveyor_config
from tests.support.receiver import SECRET, Receiver
from tests.web.client import MARKUP, serving


@pytest.mark.slow
def test_an_alert_shows_live_and_in_the_history_as_text_with_its_picture(tmp_path, broker, clip, open_page):
    with Receiver(503) as service:
        part = {"when": {"line": "middle"}, "cooldown_s": 600, "picture": True, "send": service.address}
        alerts = {"part": part, "odd": {"when": {"over": 0}, "message": MARKUP}, "jam": {"when": {"over": 9}}}
        with serving(tmp_path, conveyor_config(broker, clip.path) | {"alerts": alerts}) as daemon:
            page = open_page(daemon.http.link)
            for words in ("crossed middle going right", MARKUP, "jamNothing lately."):
                expect(page.locator("#alerts")).to_contain_text(words)
            expect(page.locator("#problems")).to_contain_text("send[0] (json): it answered 503")
            assert SECRET not in page.content() + page.evaluate("fetch('page/status').then(r => r.text())")
            page.get_by_role("link", name="Past alerts").click()
            expect(page.locator("#past")).to_contain_text(f"Alert odd {MARKUP}")
            expect(page.locator("#past img")).to_have_js_property("naturalWidth", 640)
