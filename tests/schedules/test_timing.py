import random
import re
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest

from durable_admin import Cron, Every
from executions.functions import registry
from executions.schedules import timing
from tests.schedules.world import utc


def read(expression, tz="UTC"):
    declared = Cron(expression, tz).declared
    return timing.read(declared["cron"], declared["tz"])


def upcoming(expression, after, count, tz="UTC"):
    return [f"{tick:%Y-%m-%d %H:%M}" for tick in islice(read(expression, tz).after(utc(after)), count)]


@pytest.mark.parametrize("expression", ["30 2 * * *", "0 30 2 * * *", "cron(30 2 * * ? *)"])
def test_a_daily_time_runs_once_on_the_days_that_the_clocks_change(expression):
    forward = upcoming(expression, "2027-03-27 00:00", 3, "Europe/Paris")
    assert forward == ["2027-03-27 01:30", "2027-03-28 01:00", "2027-03-29 00:30"]
    back = upcoming(expression, "2027-10-30 00:00", 3, "Europe/Paris")
    assert back == ["2027-10-30 00:30", "2027-10-31 00:30", "2027-11-01 01:30"]
    # Asked at 02:10 for the second time that night, when 02:30 has run.
    assert upcoming(expression, "2027-10-31 01:10", 1, "Europe/Paris") == ["2027-11-01 01:30"]


@pytest.mark.parametrize("night", ["2027-03-27 22:00", "2027-10-30 22:00"])
@pytest.mark.parametrize(
    ("expression", "minutes"),
    [
        ("*/20 * * * *", 20),
        ("0 * * * *", 60),
        ("cron(0/20 * * * ? *)", 20),
        ("every 90 min", 90),
        ("rate(1 day)", 1440),
    ],
)
def test_an_interval_keeps_its_pace_when_the_clocks_change(expression, minutes, night):
    ticks = islice(read(expression, "Europe/Paris").after(utc(night) - timedelta(days=1)), 100)
    assert {later - earlier for earlier, later in pairwise(ticks)} == {timedelta(minutes=minutes)}


@pytest.mark.parametrize(
    ("expression", "days"),
    [
        # 1 January 2027 is a Friday.
        ("cron(0 9 ? * 1 *)", "01-03 01-10"),
        ("cron(0 9 ? * 2-6 *)", "01-01 01-04 01-05"),
        ("cron(0 9 ? * FRI-MON *)", "01-01 01-02 01-03 01-04 01-08"),
        ("cron(0 9 ? * */3 *)", "01-02 01-03 01-06 01-09"),
        ("cron(0 9 ? * 2/2 *)", "01-01 01-04 01-06 01-08"),
        ("cron(0 9 ? * L *)", "01-02 01-09"),
        ("cron(0 9 ? * 6L *)", "01-29 02-26"),
        ("cron(0 9 ? * 3#2 *)", "01-12 02-09"),
        ("cron(0 9 ? * sun#1 *)", "01-03 02-07"),
        ("cron(0 9 L * ? *)", "01-31 02-28"),
        ("cron(0 9 LW * ? *)", "01-29 02-26"),
        ("cron(0 9 3W * ? *)", "01-04 02-03 03-03 04-02"),
        ("cron(0 9 1W MAY ? *)", "05-03"),
        ("cron(0 9 31W * ? *)", "01-29 03-31 05-31 07-30"),
        ("cron(0 9 1/10 NOV-JAN ? *)", "01-01 01-11 01-21 01-31 11-01"),
        ("0 9 * * 1", "01-04 01-11"),
        ("@weekly", "01-03"),
    ],
)
def test_days(expression, days):
    found = upcoming(expression, "2027-01-01 00:00", len(days.split()))
    assert " ".join(tick[5:10] for tick in found) == days


def test_years_and_hours_that_wrap_around():
    assert upcoming("cron(0 0 1 1 ? 2029,2150)", "2027-01-01", 5) == ["2029-01-01 00:00", "2150-01-01 00:00"]
    assert upcoming("cron(* * * * ? 2030)", "2027-01-01", 1, "Asia/Tokyo") == ["2029-12-31 15:00"]
    assert upcoming("at(2027-06-01T12:15:00)", "2027-01-01", 5, "Europe/Paris") == ["2027-06-01 10:15"]
    hours = [tick[11:] for tick in upcoming("cron(0 22-1 * * ? *)", "2027-01-01 12:00", 5)]
    assert hours == ["22:00", "23:00", "00:00", "01:00", "22:00"]


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("30 2 * * MON-FRI", "At 02:30 on Monday through Friday"),
        ("cron(30 2 ? * 2-6 *)", "At 02:30 on Monday through Friday"),
        ("cron(0 8 15W * ? 2027-2030)", "At 08:00 on the 15th day of every month, or the nearest weekday, from 2027"),
        ("rate(120 minutes)", "Every 2 hours"),
        ("every hour", "Every hour"),
    ],
)
def test_words(expression, words):
    assert read(expression).words.startswith(words)


def test_what_people_type_means_the_same_as_the_clean_form():
    typed = Cron("\ufeff 0  9, 17 * *\tmon-fri\r\n", " america/new york ", overlap=" Queue")
    assert typed.declared == Cron("0 9,17 * * mon-fri", ZoneInfo("America/New_York"), overlap="queue").declared
    assert {Every(length).declared["cron"] for length in (timedelta(minutes=15), 900, "15 minutes")} == {
        "every 15 minutes"
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"expression": "61 * * * *"}, "'61 * * * *' is not a schedule: its minute field"),
        ({"expression": "0 0 30 2 *"}, "its day-of-month field"),
        ({"expression": "nightly"}, "'nightly' is not a schedule: write five fields"),
        ({"expression": "0 12 * * ? *"}, "it is written cron("),
        ({"expression": "cron(0 12 * * *)"}, "takes six fields"),
        ({"expression": "cron(0 12 * * * *)"}, "needs a ?"),
        ({"expression": "cron(0 12 ? * 0 *)"}, "day-of-week field takes 1 to 7, not '0'"),
        ({"expression": "cron(0/0 12 ? * 1 *)"}, "the step '0'"),
        ({"expression": "cron(0 0 29 2 ? 2027)"}, "a date that does not exist"),
        ({"expression": "rate(0 minutes)"}, "an interval is"),
        ({"expression": "every 15"}, "with a unit"),
        ({"expression": "every 1.5 s"}, "whole number of seconds"),
        ({"expression": "* * * * *\x00"}, "printable"),
        ({"tz": "Europe/Pariss"}, "'Europe/Pariss' is not a time zone"),
        ({"overlap": "replace"}, "not 'replace'"),
        ({"name": "every night"}, "'every night'"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        Cron(**{"expression": "@daily"} | arguments)


@pytest.mark.parametrize(
    ("schedule", "message"), [("@daily", "takes Cron"), ([Cron("@daily"), Cron("@daily")], "declared twice")]
)
def test_a_wrong_option_stops_start_up(schedule, message):
    with pytest.raises(registry.FunctionError, match=f"'report'.*{message}"):
        registry.declare("report", schedule=schedule)


@pytest.mark.parametrize(
    ("tz", "changes"),
    [
        ("Europe/Paris", ["2027-03-28", "2027-10-31"]),
        ("America/Santiago", ["2027-04-04", "2027-09-05"]),  # at midnight
        ("America/Havana", ["2027-03-14", "2027-11-07"]),  # midnight comes twice
        ("Australia/Lord_Howe", ["2027-04-03", "2027-10-02"]),  # by half an hour
    ],
)
def test_the_ticks_are_the_same_from_whatever_moment_they_are_asked_for(tz, changes):
    """A scheduler asks afresh after each tick, a resume asks at any moment, and a backfill asks for a range."""
    chance = random.Random(tz)
    for day in changes * 20:
        minute, hour = chance.choice(["0", "30", "15,45", "*/30"]), chance.choice(["0", "2", "1-3", "23", "*", "*/2"])
        rule = read(f"{minute} {hour} * * *", tz)
        since = datetime.fromisoformat(day).replace(tzinfo=UTC) - timedelta(days=1)
        ticks = list(rule.between(since, since + timedelta(days=3)))
        assert [rule.first_after(tick) for tick in ticks[:-1]] == ticks[1:] == sorted(set(ticks))[1:], (minute, hour)
        for _ in range(30):
            moment = ticks[0] + (ticks[-1] - ticks[0]) * chance.random()
            assert rule.first_after(moment) == min(tick for tick in ticks if tick > moment), (minute, hour, moment)
            assert rule.latest(since, moment) == max(tick for tick in ticks if tick <= moment), (minute, hour, moment)
