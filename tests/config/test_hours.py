"""`hours`: entries that overlap, spans that could mean two things, and the sun."""

import random
import time
from datetime import UTC, date, datetime, timedelta

import pytest
from astral import Observer, sun

from tests.config.files import SMALLEST, load, refusal

BERLIN, TROMSO = (52.5, 13.4), (69.65, 18.96)


@pytest.fixture
def zone(monkeypatch):
    with monkeypatch.context() as board:
        yield lambda name: (board.setenv("TZ", name), time.tzset())
    time.tzset()


def hours(text):
    return load(f"{SMALLEST}    hours: {text}\nlocation: [1, 2]").cameras["door"].hours


def open_hours(text, day, location=None):
    parsed, midnight = hours(text), datetime.fromisoformat(day)
    return [hour for hour in range(24) if parsed.hold(midnight.replace(hour=hour).timestamp(), location)]


@pytest.mark.parametrize(
    ("text", "thursday"),
    [
        ('{mon-sun: "00:00-24:00", thu: closed}', []),
        ('{Thursday: Closed, daily: "00:00-24:00"}', []),
        ('{weekdays: "09:00-18:00", thu: "10:00-12:00"}', [10, 11]),
        ('{daily: closed, "tue, thu": "10:00-12:00"}', [10, 11]),
        ('{daily: "01:00-02:00", thu-fri: "05:00-06:00", mon-fri: "03:00-04:00"}', [5]),
        ('{mon-thu: "01:00-02:00", thu-sun: "03:00-04:00", thu: "05:00-06:00"}', [5]),
        ('{mon-thu: "01:00-02:00", thu-sun: "01:00-02:00"}', [1]),
        ('{daily: "22:00-2:00", thu: off}', [0, 1]),
        ('"9:00-11:00, 23:00-0:00"', [9, 10, 23]),
    ],
)
def test_the_narrower_entry_wins(text, thursday):
    assert open_hours(text, "2026-03-05") == thursday


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("9:00-5:00", "write 05:00 or 17:00"),
        ('"9:00-12:00, 1:30-5:00"', "write 01:30 or 13:30"),
        ("sunrise-5:00", "write 05:00 or 17:00"),
        ("sunset-9:30", "write 09:30 or 21:30"),
        ("9:00-sunrise", "write 09:00 or 21:00"),
        ("Mon-Fri 09:00-17:00", "{mon-fri: "),
        ("09:00-09:00", "no time or a whole day"),
        ("00:00-00:00", "no time or a whole day"),
        ("sunset-sunset", "no time or a whole day"),
        ('"closed, 09:00-12:00"', "expected a start and an end"),
        ("{mon-mon: 09:00-12:00}", "one day or the whole week"),
        ("{mon-fri: 09:00-18:00, fri-sun: closed}", "give Friday different hours"),
        ("{weekend: 09:00-18:00, sat-sun: 10:00-12:00}", "give Saturday different hours"),
        ("{thu: closed}", "no hour of the week"),
        ("sunset-sunrise", "location: [52.5, 13.4]"),
    ],
)
def test_hours_that_could_mean_two_things_are_refused(text, words):
    assert (error := refusal(f"{SMALLEST}    hours: {text}")).startswith("7: cameras.door.hours: ")
    assert words in error


@pytest.mark.parametrize("time_zone", ["UTC0", "XXX-14", "XXX8"])
def test_sunrise_and_sunset_agree_with_astral_in_any_time_zone(zone, time_zone):
    zone(time_zone)
    chance, day, night = random.Random(1), hours("sunrise-sunset"), hours("sunset-sunrise")
    for _ in range(200):
        place = chance.uniform(-62, 62), chance.uniform(-180, 180)
        noon = sun.noon(Observer(*place), date(2026, 1, 1) + timedelta(chance.randrange(7000)))
        for minutes in range(0, 1440, 37):
            moment = noon.astimezone(UTC) + timedelta(minutes=minutes)
            above = sun.elevation(Observer(*place), moment, with_refraction=False) + 0.833
            if abs(above) > 0.3:  # About two minutes.
                found = day.hold(moment.timestamp(), place), night.hold(moment.timestamp(), place)
                assert found == (above > 0, above < 0)


def test_a_span_that_ends_at_23_59_leaves_no_gap_before_midnight():
    assert hours("00:00-23:59").hold(datetime.fromisoformat("2026-03-05 23:59:30").timestamp(), None)


def test_polar_days_and_nights(zone):
    zone("CET-1CEST")
    for day, lit, unlit in (("2026-06-21", 1440, 0), ("2026-12-21", 0, 1440)):
        minutes = [datetime.fromisoformat(day).timestamp() + 60 * minute for minute in range(1440)]
        for parsed, expected in ((hours("sunrise-sunset"), lit), (hours("sunset-sunrise"), unlit)):
            assert sum(parsed.hold(now, TROMSO) for now in minutes) == expected


def test_a_span_between_the_sun_and_the_clock_can_be_empty(zone):
    zone("CET-1CEST")  # In Berlin the sun is up from 04:43 to 21:33, and from 08:15 to 15:54.
    spans = ("sunset-21:00", "06:00-sunrise", "22:00-sunrise", "Sunset – 01:00")
    assert [open_hours(span, "2026-06-21", BERLIN) for span in spans] == [
        [],
        [],
        [0, 1, 2, 3, 4, 22, 23],
        [0, 22, 23],
    ]
    assert [open_hours(span, "2026-12-21", BERLIN) for span in spans[:2]] == [[16, 17, 18, 19, 20], [6, 7, 8]]
