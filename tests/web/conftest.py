import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import needs
from tests.support.broker import Mosquitto
from tests.support.daemon import conveyor_config
from tests.web.client import MADE, serving

OWN = ("http://127.0.0.1:", "http://localhost:")

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def quiet_broker(tmp_path_factory):
    with Mosquitto(tmp_path_factory.mktemp("mosquitto")) as broker:
        yield broker


@pytest.fixture(scope="module")
def box(tmp_path_factory, quiet_broker, clip):
    """A daemon with no token in its config: the conveyor's camera and model, `table` and `invert`."""
    config = conveyor_config(quiet_broker, clip.path, model="parts", fps=15, motion=False)
    config["models"] |= {
        "table": {"path": str(MADE / "tabular.tflite"), "threads": 1},
        "invert": {
            "path": str(MADE / "image_to_image.tflite"),
            "threads": 1,
            "normalize": {"mean": 0, "std": 255},
        },
    }
    with serving(tmp_path_factory.mktemp("box"), config) as daemon:
        yield daemon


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
        page.set_default_timeout(120_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(OWN) or faults.append(request))
        page.goto(url)
        if "#token=" in url:
            page.wait_for_selector("#device")
        return page

    yield opened
    for page in pages:
        page.close()
    assert not faults
