"""The zones' charts and the recorded commands in the page's History, with a made-up past."""

import pytest
from playwright.sync_api import expect

from tests.events.test_zones import stay
from tests.support.daemon import conveyor_config
from tests.support.history import Board, event
from tests.web.client import MARKUP, PHONE, serving
from tests.web.test_history import DAY, EVERYTHING, NINE

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def street(tmp_path_factory, quiet_broker, clip):
    """On DAY, three cars passed after 9:00, and someone stayed from 9:30 to 11:10."""
    folder = tmp_path_factory.mktemp("street")
    board, visitor = Board(folder / "state", NINE), stay(NINE + 1800, NINE + 7800, 9, label=MARKUP)
    for track, kmh in enumerate((30, 40, 60), 1):
        board.add(stay(NINE + track, NINE + track + 1.5, track, label="car", speed_kmh=kmh))
    board.add([event(board.now, "inferred", label="good", track=None, command_id=MARKUP)])
    for each in visitor:
        board.wait(each.time - board.now)
        board.add([each])
    board.stop()
    config = conveyor_config(quiet_broker, clip.path, fps=1, ignore=EVERYTHING)
    with serving(folder, config, env={"TZ": "Asia/Kolkata"}) as daemon:
        yield daemon


@pytest.mark.parametrize("screen", [PHONE, {}], ids=["phone", "desktop"])
def test_the_page_charts_each_zones_figures_and_lists_a_recorded_command(street, open_page, screen):
    page = open_page(street.http.link, **screen)
    page.get_by_role("link", name="History").click()
    expect(page.locator("#counts-card")).to_be_visible()
    expect(page.locator("#zones-card")).to_be_hidden()
    page.get_by_label("Day", exact=True).fill(str(DAY))
    charts = page.locator("#zone-charts .chart")
    expect(charts.locator("figcaption")).to_contain_text(
        [
            f"door · mat · {MARKUP}: entries1 entered1 at once",
            f"door · mat · {MARKUP}: stays100 min mean stay",
            "door · mat · car: entries3 entered2 at once",
            "door · mat · car: stays1.5 s mean stay",
            "door · mat · car: speeds40 km/h median54 km/h 85th percentile",
        ]
    )
    expect(charts.first.get_by_label("10:00")).to_have_accessible_name("10:00: 0 entered, 1 at once")
    expect(charts.last.locator(".readout")).to_contain_text("09:00: 40 km/h median, 54 km/h 85th")
    charts.last.get_by_label("10:00").focus()
    expect(charts.last.locator(".readout")).to_have_text("10:00: no median, no 85th percentile")
    expect(page.locator("#past li")).to_contain_text([f"good for {MARKUP}, score"])
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    with page.expect_download() as download:
        page.get_by_role("link", name="Download zones").click()
    assert ",door,mat,car,3,1.5,2," in download.value.path().read_text()

    page.get_by_label("Label", exact=True).select_option("car")
    page.get_by_label("Show").select_option("Stays in zones")
    expect(charts).to_have_count(3)
    expect(page.locator("#past li").first).to_contain_text("car #3 exited mat after 1.5 s at 60 km/h")
