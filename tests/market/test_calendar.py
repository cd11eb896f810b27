import numpy as np
import pandas as pd
import pytest

from foxhunt_jax.market.calendar import usual_calendar
from foxhunt_jax.market.clock import DATES, Exchange

CME = Exchange("America/Chicago", "17:00")


def chicago(text):
    return pd.Timestamp(text, tz=CME.zone)


@pytest.fixture(scope="module")
def rows():
    """The times of CME's 15-minute bars across a weekend and a change of clocks."""
    time = pd.date_range(chicago("2024-03-04 17:00"), chicago("2024-03-13 15:45"), freq="15min")
    day = time.tz_localize(None) + pd.Timedelta(hours=7)
    is_open = (time.hour != 16) & (day.day_of_week < 5)
    return pd.DataFrame({"timestamp": time[is_open].tz_convert("UTC")})


def hours_of(rows):
    return usual_calendar(np.unique(pd.DatetimeIndex(rows["timestamp"]).as_unit("ns").asi8), 900, CME, CME.zone)


def missing(hours, last, time):
    found = hours.first_missing(hours.after(chicago(last).value), chicago(time).value)
    return found and f"{pd.Timestamp(found, tz=CME.zone):%Y-%m-%d %H:%M}"


@pytest.mark.parametrize(
    ("last", "time", "expected"),
    [
        ("2024-04-02 15:45", "2024-04-02 17:00", None),  # the daily break
        ("2024-04-05 15:45", "2024-04-07 17:00", None),  # a weekend
        ("2024-03-28 15:45", "2024-03-31 17:00", None),  # Good Friday
        ("2024-11-28 11:45", "2024-11-28 17:00", None),  # Thanksgiving
        ("2024-11-29 12:00", "2024-12-01 17:00", None),
        ("2024-12-24 12:00", "2024-12-25 17:00", None),
        ("2024-04-02 15:30", "2024-04-02 17:00", "2024-04-02 15:45"),
        ("2024-04-05 15:45", "2024-04-07 17:15", "2024-04-07 17:00"),
        ("2024-04-02 15:45", "2024-04-03 17:00", "2024-04-02 17:00"),
        ("2024-11-28 08:00", "2024-11-28 09:00", "2024-11-28 08:15"),
    ],
)
def test_only_the_times_when_the_market_is_shut_may_be_skipped(rows, last, time, expected):
    assert missing(hours_of(rows), last, time) == expected


def test_a_run_on_day_sessions_expects_no_night_bars(rows):
    hours = hours_of(rows[rows["timestamp"].dt.tz_convert(CME.zone).dt.hour.between(9, 14)])
    assert hours.after(chicago("2024-04-05 14:45").value) == chicago("2024-04-08 09:00").value


def test_the_daily_bar_after_friday_is_mondays():
    hours = usual_calendar(pd.bdate_range("2024-01-01", "2024-03-01", unit="ns").asi8, 86_400, DATES, CME.zone)
    assert hours.after(pd.Timestamp("2024-04-05").value) == pd.Timestamp("2024-04-08").value


def test_the_clock_for_one_bar_agrees_with_the_loaders_all_year(rows):
    hours = hours_of(rows)
    time = pd.date_range("2024-01-01", "2025-01-01", freq="53min", unit="ns").asi8
    assert list(map(hours.day_and_second, time.tolist())) == list(
        zip(CME.day(time), CME.second_of_day(time), strict=True)
    )
