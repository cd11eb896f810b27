"""When an instrument trades: its hours, its weekdays and its holidays, and so when the next bar is due.

The hours are read off the bars that a run was evaluated on. Times are nanoseconds since 1970, and days are counted
from then too.
"""

import bisect
import datetime
import functools
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from pandas.tseries import holiday

from foxhunt_jax.market.clock import DAY, SECOND, Exchange, Times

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
def _wall_time(time: int, zone: str) -> int:
    offset = datetime.datetime.fromtimestamp(time // SECOND, ZoneInfo(zone)).utcoffset()
    assert offset is not None
    return time + int(offset.total_seconds()) * SECOND


class Calendar(NamedTuple):
    """The times at which an instrument has bars."""

    exchange: Exchange
    lead: int  # `exchange.lead`, kept because it is slow to work out
    step: int  # the bar size, in nanoseconds
    opens: list[int]  # of a day's bars, in nanoseconds from its start
    weekdays: set[int]  # of the trading days; Monday is 0
    is_american: bool

    def locate(self, time: int) -> tuple[int, int]:
        """The trading day, and how far into it the time is on the exchange's wall clock."""
        return divmod(_wall_time(time, self.exchange.zone) + self.lead, DAY)

    def day_and_second(self, time: int) -> tuple[int, int]:
        """What `Exchange.day` and `Exchange.second_of_day` give for one bar, a hundred times faster."""
        day, into_day = self.locate(time)
        return day, (into_day - self.lead) % DAY // SECOND

    def after(self, time: int) -> int:
        """When the bar after the one that opens at `time` is due, on a day that is no holiday."""
        day, into_day = self.locate(time)
        following = bisect.bisect_left(self.opens, into_day + self.step)
        if following == len(self.opens):
            return self._first_bar_after(day)
        return time + self.opens[following] - into_day

    def first_missing(self, due: int, time: int) -> int | None:
        """The first bar skipped by one that opens at `time`. A holiday excuses the rest of its trading day."""
        while due < time:
            due_day, _ = self.locate(due)
            day, _ = self.locate(time)
            is_excused = self.is_american and due_day < day and _is_american_holiday(due_day)
            if not is_excused:
                return due
            due = self._first_bar_after(due_day)
        return None

    def _first_bar_after(self, day: int) -> int:
        next_day = next(later for later in range(day + 1, day + 8) if _weekday(later) in self.weekdays)
        return int(self.exchange.day_open(np.array([next_day]))[0]) + self.opens[0]


def usual_calendar(time: Times, bar_seconds: int, exchange: Exchange, zone: str) -> Calendar:
    """The calendar that bars opening at `time` keep. `zone` is the instrument's, which decides the holidays."""
    days = np.unique(exchange.day(time))
    step = bar_seconds * SECOND
    into_day = (exchange.second_of_day(time).astype(np.int64) * SECOND + exchange.lead) % DAY
    return Calendar(
        exchange=exchange,
        lead=exchange.lead,
        step=step,
        opens=_usual_opens(into_day, len(days), step),
        weekdays=_usual_weekdays(days),
        is_american=zone in _AMERICAN_ZONES,
    )


def _usual_opens(into_day: Times, day_count: int, step: int) -> list[int]:
    """A time of day is due if it has a bar on half of the days. Under three days show nothing, so then all are."""
    opens, counts = np.unique(into_day, return_counts=True)
    usual = opens[2 * counts >= day_count - 2]  # the first and the last day may be cut short
    if day_count > 2 and len(usual):
        return usual.tolist()
    return list(range(opens[0] % step, DAY, step))


def _usual_weekdays(days: Times) -> set[int]:
    """Monday to Friday, and a day of the weekend that has bars half as often as the commonest weekday."""
    counts = np.bincount([_weekday(day) for day in days.tolist()], minlength=7)
    return {*range(5), *np.flatnonzero(2 * counts >= counts.max()).tolist()}
