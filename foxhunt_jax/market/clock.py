"""An exchange's trading days, and arithmetic on the times of bars. Times are int64 nanoseconds since 1970."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.market.hours.closures import Closures
from foxhunt_jax.market.hours.spans import DAY_SECONDS
from foxhunt_jax.market.instrument import Instrument

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 3600 * SECOND
DAY = DAY_SECONDS * SECOND
NO_ROW = -1
MOST_STEPS_SAMPLED = 100_003

Times = NDArray[np.int64]


class Exchange(NamedTuple):
    """When an exchange's trading days start. One that starts after noon is named for the date on which it ends."""

    zone: str
    day_start: str  # "HH:MM" on the clock of `zone`
    days_ahead: int = 0  # added to each day's name, for daily bars that are stamped outside their day
    closures: Closures | None = None  # the bars of a shut day belong to the next open one; None: days by the clock

    @classmethod
    def of(cls, instrument: Instrument) -> "Exchange":
        """With its days by the clock alone, whatever its holidays."""
        return cls(instrument.timezone, instrument.day_start)

    @property
    def clock(self) -> "Exchange":
        """The same, with every day a trading day."""
        return self._replace(closures=None)

    @property
    def lead(self) -> int:
        """How long before its date's midnight a trading day starts."""
        hour, minute = map(int, self.day_start.split(":"))
        start = hour * HOUR + minute * MINUTE
        lead = DAY - start if start > DAY // 2 else -start
        return lead + self.days_ahead * DAY

    def second_of_day(self, time: Times) -> NDArray[np.int32]:
        """On the exchange's wall clock."""
        return (wall_times(time, self.zone) // SECOND % DAY_SECONDS).astype(np.int32)

    def day(self, time: Times) -> Times:
        """The trading day of each of these rising times, in days since 1970. Friday's night session is Monday's."""
        days = np.arange(time[0] // DAY - 3, time[-1] // DAY + 4)
        first_of_day = np.searchsorted(time, self.day_open(days))
        trading_days = self.closures.next_open(days) if self.closures else days
        return np.repeat(trading_days, np.diff(first_of_day, append=len(time)))

    def clock_day(self, time: Times) -> Times:
        """The 24 hours from `day_start` in which each of these rising times falls."""
        return self.clock.day(time)

    def trading_day_open(self, day: int) -> int:
        """When a trading day starts, with the shut days before it."""
        days = np.array([day])
        return int(self.day_open(self.closures.previous_open(days) + 1 if self.closures else days)[0])

    def day_open(self, day: Times) -> Times:
        """When each of these days starts by the clock."""
        wall = pd.DatetimeIndex((day * DAY - self.lead).view("M8[ns]"))
        return wall.tz_localize(self.zone, ambiguous=np.ones(len(day), bool), nonexistent="shift_forward").asi8


DATES = Exchange("UTC", "00:00")  # bars that are named by a date alone sit at its midnight in UTC


def weekday(day: Any) -> Any:
    """Of a day since 1970, or an array of them. Monday is 0."""
    return (day + 3) % 7  # 1970 began on a Thursday


def index(time: Times) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(time, dtype="datetime64[ns, UTC]", copy=False)


def wall_times(time: Times, zone: str) -> Times:
    """What the clocks of `zone` show at these times."""
    return index(time).tz_convert(zone).tz_localize(None).asi8


@functools.lru_cache
def month_number(day: int) -> int:
    """Months since the year 0, which is how a contract's expiry is counted."""
    return int(np.datetime64(day, "D").astype("M8[M]").astype(int)) + 1970 * 12


def run_starts(values: NDArray) -> NDArray[np.bool_]:
    """Where a value differs from the one before; true for the first."""
    return np.append(True, values[1:] != values[:-1])[: len(values)]


def latest_index(is_marked: NDArray[np.bool_], before_first: int = NO_ROW) -> NDArray[np.int64]:
    """Along the first axis, the last marked index so far. Until there is one it is `before_first`, which may be 0."""
    index = np.arange(len(is_marked))
    return np.maximum.accumulate(np.where(is_marked.T, index, before_first).T, axis=0)


def distinct_times(time: Times) -> Times:
    """`np.unique`, without its sort and its copy where the times already rise."""
    rising = time if (time[1:] >= time[:-1]).all() else np.sort(time, kind="stable")
    is_new = run_starts(rising)
    return rising if is_new.all() else rising[is_new]


def usual_step(time: Times) -> int | None:
    """The most common step between distinct times, which is the bar size; None if there is only one time."""
    steps = np.diff(distinct_times(time))
    sizes, counts = np.unique(steps[:: 1 + len(steps) // MOST_STEPS_SAMPLED], return_counts=True)
    if not len(sizes):
        return None
    size = int(sizes[counts.argmax()])
    if size < DAY - HOUR:  # daylight saving makes some days an hour short
        return size
    if sizes[0] < 2 * DAY:  # the steps between a few daily bars may be mostly weekends
        size = int(sizes[0])
    return max(1, round(size / DAY)) * DAY


def opens_of(closes: Times, step: int) -> Times:
    """When bars that close at these times open. A session's last bar may be short, and opens as the one before ends."""
    closes = -(-closes // SECOND) * SECOND  # rounded up, since some write 09:30:59.999
    ends = distinct_times(closes)
    opens = np.maximum(ends - step, np.append(ends[0] - step, ends[:-1]))
    return opens[np.searchsorted(ends, closes)]


def instant(text: str, zone: str) -> int:
    """The time that a user wrote, on `zone`'s clock unless it gives its own."""
    moment = pd.Timestamp(text)
    if not moment.tz:
        moment = moment.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    earliest = pd.Timestamp("1800", tz="UTC")  # nanoseconds in an int64 reach little further
    latest = pd.Timestamp("2250", tz="UTC")
    return min(max(moment, earliest), latest).as_unit("ns").value


def is_bare_date(text: str) -> bool:
    return len(text) <= len("2024-03-08")
