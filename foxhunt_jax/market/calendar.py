"""When the next bar is due. A market's hours are read off the bars that a run was evaluated on."""

import bisect
import datetime
import functools
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from pandas.tseries import holiday

from foxhunt_jax.market.clock import DAY, SECOND, Exchange

# The days on which American futures close early or never open.
_HOLIDAYS = [
    holiday.Holiday("New Year", month=1, day=1, observance=holiday.sunday_to_monday),
    holiday.USMartinLutherKingJr,
    holiday.USPresidentsDay,
    holiday.GoodFriday,
    holiday.USMemorialDay,
    holiday.Holiday("Juneteenth", month=6, day=19, start_date="2022-01-01", observance=holiday.nearest_workday),
    holiday.Holiday("Independence Eve", month=7, day=3),
    holiday.Holiday("Independence Day", month=7, day=4, observance=holiday.nearest_workday),
    holiday.USLaborDay,
    holiday.USThanksgivingDay,
    holiday.Holiday("Black Friday", month=11, day=23, offset=pd.DateOffset(weekday=4)),
    holiday.Holiday("Christmas Eve", month=12, day=24),
    holiday.Holiday("Christmas", month=12, day=25, observance=holiday.nearest_workday),
]
_AMERICAN_ZONES = ("America/Chicago", "America/New_York")


def _weekday(day: int) -> int:
    return (day + 3) % 7  # 1970 began on a Thursday


@functools.lru_cache
def _is_american_holiday(day: int) -> bool:
    date = pd.Timestamp(day * DAY)
    return any(len(rule.dates(date, date)) for rule in _HOLIDAYS)


@functools.lru_cache
def _on_the_wall(time: int, zone: str) -> int:
    offset = datetime.datetime.fromtimestamp(time // SECOND, ZoneInfo(zone)).utcoffset()
    assert offset is not None
    return time + int(offset.total_seconds()) * SECOND


class Calendar(NamedTuple):
    exchange: Exchange
    lead: int  # the exchange's, which is slow to work out
    step: int  # the bar size, in nanoseconds
    opens: list[int]  # of a day's bars, in nanoseconds from its start
    weekdays: set[int]  # of the trading days; Monday is 0
    is_american: bool

    def locate(self, time: int) -> tuple[int, int]:
        """The trading day, and how far into it the time is on the exchange's wall clock."""
        return divmod(_on_the_wall(time, self.exchange.zone) + self.lead, DAY)

    def day_and_second(self, time: int) -> tuple[int, int]:
        """As `Exchange` gives them, in a hundredth of its time for one bar."""
        day, since = self.locate(time)
        return day, (since - self.lead) % DAY // SECOND

    def after(self, time: int) -> int:
        """When the bar after the one that opens at `time` is due, on a day that is no holiday."""
        day, since = self.locate(time)
        following = bisect.bisect_left(self.opens, since + self.step)
        return time + self.opens[following] - since if following < len(self.opens) else self._first_after(day)

    def first_missing(self, due: int, time: int) -> int | None:
        """The first bar skipped by one that opens at `time`. A holiday excuses the rest of its trading day."""
        while due < time:
            day = self.locate(due)[0]
            if not (self.is_american and day < self.locate(time)[0] and _is_american_holiday(day)):
                return due
            due = self._first_after(day)
        return None

    def _first_after(self, day: int) -> int:
        day = next(later for later in range(day + 1, day + 8) if _weekday(later) in self.weekdays)
        return int(self.exchange.day_open(np.array([day]))[0]) + self.opens[0]


def usual_calendar(time: np.ndarray, bar_seconds: int, exchange: Exchange, zone: str) -> Calendar:
    """A time of day is due if it has a bar on half of the days. Under three days show nothing, so then all are."""
    days, step = np.unique(exchange.day(time)), bar_seconds * SECOND
    since = (exchange.second_of_day(time).astype(np.int64) * SECOND + exchange.lead) % DAY
    opens, counts = np.unique(since, return_counts=True)
    usual = opens[2 * counts >= len(days) - 2]  # the first and the last day may be cut short
    opens = usual if len(days) > 2 and len(usual) else np.arange(opens[0] % step, DAY, step)
    by_weekday = np.bincount(_weekday(days), minlength=7)  # type: ignore[arg-type]
    weekdays = {*range(5), *np.flatnonzero(2 * by_weekday >= by_weekday.max()).tolist()}
    return Calendar(exchange, exchange.lead, step, opens.tolist(), weekdays, zone in _AMERICAN_ZONES)
