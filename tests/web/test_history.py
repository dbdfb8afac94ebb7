"""The history's routes and its view on the page, with a made-up past."""

import csv
import io
import re
import subprocess
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import expect

from tests.support import needs
from tests.support.commands import run, run_json
from tests.support.daemon import conveyor_config
from tests.support.history import Board, event
from tests.web.client import MARKUP, PHONE, encoded, serving

DAY = (datetime.now(UTC) - timedelta(days=3)).date()
NINE = datetime(DAY.year, DAY.month, DAY.day, 9, tzinfo=UTC).timestamp() - 5.5 * 3600  # In Kolkata.
PICTURE, CLIP = "belt/a day/1.jpg", "belt/1.mp4"
EVERYTHING = [[0, 0], [1, 0], [1, 1], [0, 1]]


@pytest.fixture(scope="module")
def shop(tmp_path_factory, quiet_broker, clip):
    """A daemon in Kolkata that sees nothing now. On DAY it watched from 9:00 to 11:30."""
    folder = tmp_path_factory.mktemp("shop")
    board, line = Board(folder / "state", NINE), {"camera": "belt", "line": "middle"}
    past = [
        *(event(NINE + n, **line, direction="right") for n in range(4)),
        event(NINE + 3600, **line, label="=1+1"),
        *(event(NINE + 3700 + n, "left", "belt", duration_s=5) for n in range(30)),
        event(NINE + 4000, "left", "yard", MARKUP, picture="yard/pruned.jpg"),
        event(
            NINE + 5000,
            "left",
            "belt",
            "bird",
            kind="robin",
            picture=PICTURE,
            clip=CLIP,
            picture_box=(0.25, 0, 1, 1),
        ),
    ]
    board.wait(2.5 * 3600, [("belt", "middle")])
    past = board.add(past)
    past[-2]["missing"] = ["picture"]
    board.stop()
    (media := folder / "state/media").joinpath(PICTURE).parent.mkdir(parents=True)
    (media / PICTURE).write_bytes(encoded(np.full((90, 160, 3), 128, np.uint8)))
    making = ["-v", "error", "-f", "lavfi", "-i", "testsrc=d=2:s=160x90:r=5", "-pix_fmt", "yuv420p"]
    subprocess.run([needs.program("ffmpeg"), *making, media / CLIP], check=True)
    config = conveyor_config(quiet_broker, clip.path, fps=1, ignore=EVERYTHING)
    with serving(folder, config, env={"TZ": "Asia/Kolkata"}) as daemon:
        daemon.past, daemon.media = past, media
        yield daemon


def test_the_routes_give_what_the_commands_give(shop):
    assert shop.http.ask("/events").json == run_json("events", "-c", shop.path) == shop.past
    assert shop.http.ask("/events?since=1h").json == []
    assert shop.http.ask("/events?camera=yard&since=7d").json == [shop.past[-2]]
    assert shop.http.ask(f"/events?type=crossed&limit=2&before={shop.past[3]['id']}").json == shop.past[1:3]
    table = run("events", "-c", shop.path, "--csv", "--type", "crossed").stdout
    assert shop.http.ask("/events?csv&type=crossed").body.decode() == table
    assert [row["label"] for row in csv.DictReader(io.StringIO(table))] == ["person"] * 4 + ["'=1+1"]
    words = run("events", "-c", shop.path, "--label", "robin").stdout
    assert words.endswith(f"left robin  media/{PICTURE}  media/{CLIP}\n")

    answer = shop.http.ask(f"/counts.csv?day={DAY}&label=person&local=true")
    lines = answer.body.decode().splitlines()
    assert (answer.headers["Content-Type"], len(lines)) == ("text/csv; charset=utf-8", 1 + 24 * 2)
    assert lines[0] == "start,camera,line,label,direction,count,watched_s,way"
    assert f"{DAY}T09:00:00+05:30,belt,middle,person,right,4,3600," in lines
    assert f"{DAY}T11:00:00+05:30,belt,middle,person,right,0,1800," in lines


@pytest.mark.parametrize(
    ("route", "words"),
    [
        ("/events?camera=blet", "did you mean belt"),
        ("/events?lable=cat", "did you mean label"),
        ("/events?type=cross", "did you mean crossed"),
        ("/events?limit=many", "from 1 to 10000"),
        ("/events?since=2h&day=today", "not both"),
        ("/counts.csv?day=03/04/2026", "write today"),
        ("/counts.csv?by=week", "15min, hour, day"),
        ("/counts.csv?since=1980-01-01", "at most 3700 days"),
    ],
)
def test_a_bad_query_is_refused_with_the_way_out(shop, route, words):
    answer = shop.http.ask(route)
    assert answer.status == 400
    assert words in answer.json["error"]


def test_media_is_served_in_ranges_and_only_from_its_folder(shop):
    whole = (shop.media / CLIP).read_bytes()
    assert shop.http.ask(f"/media/{CLIP}").body == whole
    part = shop.http.ask(f"/media/{CLIP}", headers={"Range": "bytes=10-19"})
    assert (part.status, part.body, part.headers["Content-Type"]) == (206, whole[10:20], "video/mp4")
    assert shop.http.ask(f"/media/{CLIP}", headers={"Range": "bytes=999999999-"}).status == 416

    (outside := shop.state_dir / "outside.jpg").write_bytes(b"private")
    (shop.media / "link.jpg").symlink_to(outside)
    (shop.media / "page.html").write_text("<p>")
    ways_out = ["../outside.jpg", "%2e%2e%2foutside.jpg", str(outside), "link.jpg", "../events.sqlite3"]
    for path in [*ways_out, "page.html", "belt", "a%00.jpg", "x" * 300 + ".jpg"]:
        assert shop.http.ask(f"/media/{path}").status == 404, path


@pytest.mark.slow
@pytest.mark.parametrize("screen", [PHONE, {}], ids=["phone", "desktop"])
def test_the_page_shows_a_days_chart_visits_and_clips(shop, open_page, screen):
    page = open_page(shop.http.link, timezone_id="America/Lima", **screen)
    page.get_by_role("link", name="History").click()
    expect(page.locator("#past-note")).to_contain_text("holds nothing")
    page.get_by_label("Day", exact=True).fill(str(DAY))
    visits = page.locator("#past li")
    expect(visits).to_have_count(24)
    expect(visits.first).to_contain_text("10:23:20robin")
    expect(visits.nth(1)).to_contain_text(f"No longer saved10:06:40{MARKUP}")
    expect(page.locator(".chart figcaption")).to_contain_text("1 left ←4 right →")
    for hour in ("08:00: 0 left ←, 0 right →, not watched", "09:00: 0 left ←, 4 right →"):
        expect(page.get_by_label(hour, exact=True)).to_be_attached()
    expect(page.get_by_label("11:00")).to_have_accessible_name(
        "11:00: 0 left ←, 0 right →, watched for 30 min"
    )
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    page.get_by_role("button", name="Show older").click()
    expect(visits).to_have_count(32)

    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert download.value.path().read_bytes().startswith(b"\xef\xbb\xbfstart,camera,")  # As Excel needs.
    assert f"{DAY}T09:00:00+05:30,belt,middle,person,right,4,3600" in download.value.path().read_text()

    page.get_by_label("Label", exact=True).select_option("robin")
    expect(visits).to_have_count(1)
    page.reload()
    expect(page.locator("#past img")).to_have_js_property("naturalWidth", 160)
    expect(page.locator("#past rect")).to_have_attribute("x", "40")
    page.get_by_role("button", name="Play").click()
    expect(page.locator("video")).to_have_js_property("videoWidth", 160)
    page.keyboard.press("Escape")
    expect(page.locator("video")).to_have_count(0)


def history_page(shop, open_page, filters, **options):
    page = open_page(shop.http.link, **options)
    page.goto(f"{shop.http.url}#history?{filters}")
    return page


def change_status(page):
    """Returns entries that, once set, replace those of the daemon's status."""
    entries = {}

    def answer(route):
        with suppress(PlaywrightError):  # The page has closed.
            route.fulfill(json=route.fetch().json() | entries)

    page.route("**/page/status", answer)
    return entries


@pytest.mark.slow
def test_filters_hold_and_their_lists_are_whole(shop, open_page):
    page = history_page(shop, open_page, "day=yesterday")
    day, label, visits = (
        page.get_by_label("Day", exact=True),
        page.get_by_label("Label", exact=True),
        page.locator("#past li"),
    )
    today = date.fromisoformat(shop.http.ask("/page/status").json["today"])
    expect(day).to_have_value(str(today - timedelta(days=1)))
    expect(page.locator("#past-note")).to_contain_text("holds nothing")
    expect(page.get_by_label("Camera", exact=True).locator("option")).to_have_text(
        ["All cameras", "belt", "yard"]
    )
    assert set(label.locator("option").all_inner_texts()) == {
        "All labels",
        MARKUP,
        "=1+1",
        "bird",
        "person",
        "robin",
    }

    day.fill(str(DAY))
    label.select_option("robin")
    expect(visits).to_have_count(1)
    for way_back in (page.go_back, page.get_by_role("link", name="History").click):
        page.get_by_role("link", name="Live").click()
        expect(label).to_be_hidden()
        way_back()
        expect(visits).to_be_visible()
        assert (day.input_value(), label.input_value()) == (str(DAY), "robin")
    label.select_option("person")
    expect(visits).to_have_count(24)
    page.go_back()
    expect(label).to_have_value("robin")


@pytest.mark.slow
def test_a_slow_day_shows_nothing_of_the_last_and_an_empty_one_says_why(shop, open_page):
    page, held = history_page(shop, open_page, f"day={DAY}"), []
    note, day = page.locator("#history-note"), page.get_by_label("Day", exact=True)
    expect(page.locator(".chart")).to_be_visible()
    page.route(re.compile("counts.csv"), lambda route: held.append(route))
    page.get_by_label("The day before").click()
    expect(note).to_have_text("Loading…")
    expect(page.locator(".chart:visible, #counts-csv:visible, #past li:visible")).to_have_count(0)
    page.unroute_all()
    expect(note).to_be_hidden()
    expect(page.locator("#counts-csv")).to_have_attribute(
        "href", re.compile(f"day={DAY - timedelta(days=1)}")
    )

    day.fill(str(DAY - timedelta(days=40)))
    expect(page.locator("#past-note")).to_have_text("Events are kept for 30 days, so this day’s are gone.")
    day.fill("2999-01-01")
    expect(note).to_have_text("This day is still to come.")
    page.goto(f"{shop.http.url}#history?day=<b>soon")
    expect(note).to_contain_text("asks for the day “<b>soon”")


@pytest.mark.slow
def test_an_hours_numbers_stay_and_hours_to_come_say_so(shop, open_page):
    page = open_page(shop.http.link)
    status, last = change_status(page), ["23"]

    def up_to_now(route):
        route.fulfill(json=[row for row in route.fetch().json() if row["start"][11:13] <= last[0]])

    page.route(re.compile("counts.csv"), up_to_now)
    page.goto(f"{shop.http.url}#history?day={DAY}")
    readout = page.locator(".readout")
    expect(readout).to_have_text("09:00: 0 left ←, 4 right →")
    page.get_by_role("link", name="Download CSV").focus()
    for key in ("Tab", "ArrowRight"):
        page.keyboard.press(key)
    expect(readout).to_have_text("10:00: 1 left ←, 0 right →")
    last[0], status["events"] = "11", shop.past[:1]  # Any new event makes it load again.
    expect(page.locator(".chart figcaption")).to_contain_text("still to come")
    expect(readout).to_have_text("10:00: 1 left ←, 0 right →")
    for _ in range(2):
        page.keyboard.press("ArrowRight")
    expect(readout).to_have_text("12:00: still to come")


@pytest.mark.slow
def test_new_visits_go_on_after_show_older_and_after_midnight(shop, open_page):
    """The page is shown the history as it was: first up to an earlier event, and on an earlier day."""
    page = open_page(shop.http.link)
    status, upto = change_status(page), [f"&before={shop.past[30]['id']}"]
    status["today"] = str(DAY)
    page.route(
        re.compile(r"/events\?day"),
        lambda route: route.continue_(
            url=route.request.url + ("" if "before" in route.request.url else upto[0])
        ),
    )
    page.get_by_role("link", name="History").click()
    visits = page.locator("#past li")
    page.get_by_role("button", name="Show older").click()
    expect(visits).to_have_count(25)
    upto[0], status["events"] = "", shop.past[:1]
    expect(visits).to_have_count(32)
    expect(visits.first).to_contain_text("robin")
    status["today"] = str(DAY + timedelta(days=1))
    expect(page.get_by_label("Day", exact=True)).to_have_value(status["today"])
    expect(visits).to_have_count(0)
