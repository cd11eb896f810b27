"""Bar sizes and trading days. Times are int64 nanoseconds since 1970."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

SECOND = 10**9
DAY = 86_400 * SECOND

Times = NDArray[np.int64]


class Exchange(NamedTuple):
    """An exchange's clock. A day that starts after noon is named for the date on which it ends."""

    zone: str
    day_start: str
    days_ahead: int = 0  # added to each day's name, for daily bars that are stamped outside their day

    @property
    def lead(self) -> int:
        """How long before its date's midnight a trading day starts."""
        start = pd.Timedelta(f"{self.day_start}:00").value
        return (DAY - start if start > DAY // 2 else -start) + self.days_ahead * DAY

    def second_of_day(self, time: Times) -> NDArray[np.int32]:
        wall = index(time).tz_convert(self.zone).tz_localize(None).asi8
        return (wall // SECOND % 86_400).astype(np.int32)

    def day(self, time: Times) -> Times:
        """The trading day of each of these rising times, in days since 1970."""
        days = np.arange(time[0] // DAY - 3, time[-1] // DAY + 4)
        return np.repeat(days, np.diff(np.searchsorted(time, self.day_open(days)), append=len(time)))

    def day_open(self, day: Times) -> Times:
        wall = pd.DatetimeIndex((day * DAY - self.lead).view("M8[ns]"))
        return wall.tz_localize(self.zone, ambiguous=np.ones(len(day), bool), nonexistent="shift_forward").asi8


DATES = Exchange("UTC", "00:00")  # bars that are named by a date alone sit at its midnight in UTC


def index(time: Times) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(time, dtype="datetime64[ns, UTC]", copy=False)


def run_starts(values: NDArray) -> NDArray[np.bool_]:
    """Where a value differs from the one before; true for the first."""
    return np.append(True, values[1:] != values[:-1])[: len(values)]


def distinct_times(time: Times) -> Times:
    rising = time if (time[1:] >= time[:-1]).all() else np.sort(time, kind="stable")
    is_new = run_starts(rising)
    return rising if is_new.all() else rising[is_new]


def usual_step(time: Times) -> int | None:
    """The most common step between distinct times, which is the bar size; None if there is only one time."""
    steps = np.diff(distinct_times(time))
    sizes, counts = np.unique(steps[:: 1 + len(steps) // 100_003], return_counts=True)
    if not len(sizes):
        return None
    size = int(sizes[counts.argmax()])
    if size >= DAY - 3600 * SECOND:  # days vary with daylight saving, and a few of them may be mostly weekends
        return max(1, round(int(sizes[0] if sizes[0] < 2 * DAY else size) / DAY)) * DAY
    return size


def opens_of(closes: Times, step: int) -> Times:
    """When bars that close at these times open. A session's last bar may be short, and opens as the one before ends."""
    closes = -(-closes // SECOND) * SECOND  # some write 09:30:59.999
    ends = distinct_times(closes)
    opens = np.maximum(ends - step, np.append(ends[0] - step, ends[:-1]))
    return opens[np.searchsorted(ends, closes)]


def instant(text: str, zone: str) -> int:
    """The time that a user wrote, on `zone`'s clock unless it gives its own."""
    moment = pd.Timestamp(text)
    moment = moment if moment.tz else moment.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    return min(max(moment, pd.Timestamp("1800", tz="UTC")), pd.Timestamp("2250", tz="UTC")).as_unit("ns").value


def is_bare_date(text: str) -> bool:
    return len(text) <= len("2024-03-08")
