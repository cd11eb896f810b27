"""When an instrument's next bar is due, by its usual hours and its exchange's closures.

Times are nanoseconds since 1970, and days are counted from then too.
"""

import bisect
import datetime
import functools
from collections.abc import Iterator
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from foxhunt_jax.market.clock import DAY, HOUR, SECOND, Exchange, Times, wall_times, weekday
from foxhunt_jax.market.hours.closures import Closures

DAWN = 7 * HOUR  # night sessions have ended by then, and day sessions have not begun
FOR_EVER = np.iinfo(np.int64).max
FEW_BARS = 16  # for which plain Python is quicker than arrays


class Calendar(NamedTuple):
    """The times at which an instrument has bars."""

    exchange: Exchange
    step: int  # the bar size
    opens: list[int]  # of a day's bars, from its start
    weekdays: frozenset[int]  # that have bars; Monday is 0
    has_friday_night: bool  # a night session is held after each open date, and not before it as at CME
    closures: Closures | None  # None for a market that keeps no holidays

    def locate(self, time: int) -> tuple[int, int]:
        """The day by the clock, and how far into it the time is on the exchange's wall clock."""
        return _locate(time, self.exchange)

    def trading_day(self, time: int) -> int:
        return self.day_and_second(time)[0]

    def day_and_second(self, time: int) -> tuple[int, int]:
        """What `Exchange.day` and `Exchange.second_of_day` give for one bar, a hundred times faster."""
        return _day_and_second(time, self.exchange)

    def after(self, time: int) -> int:
        """When the bar after the one that opens at `time` is due."""
        return self._first_due(time, self.step)

    def expected_after(self, time: int) -> int:
        """As `after`, unless this bar shows that the market is trading through a closure."""
        usual = self._replace(closures=None)
        is_in_closure = self._first_due(time, 0) > usual._first_due(time, 0) == time
        return (usual if is_in_closure else self).after(time)

    def after_each(self, time: Times) -> Times:
        """`after` for many bars. Most are followed by another of the same day."""
        if len(time) <= FEW_BARS:
            return np.array([self.after(each) for each in time.tolist()], np.int64)
        day, into_day = np.divmod(wall_times(time, self.exchange.zone) + self.exchange.lead, DAY)
        opens = np.array([*self.opens, DAY])
        following = opens[np.searchsorted(opens[:-1], into_day + self.step)]
        date = day - (following < self._night_end)
        first, last = int(date.min()), int(date.max())
        starts, ends = np.array([self._open_between(each) for each in range(first, last + 1)]).T
        due = time + following - into_day
        is_settled = (following < DAY) & (starts[date - first] <= due) & (due < ends[date - first])
        due[~is_settled] = [self.after(each) for each in time[~is_settled].tolist()]
        return due

    def count_due(self, start: Times, end: Times) -> Times:
        """How many bars are due from each `start` until its `end`."""
        day, into_day = np.divmod(wall_times(np.append(start, end), self.exchange.zone) + self.exchange.lead, DAY)
        days = range(day.min(), day.max() + 1)
        firsts = np.array([[places.start for places in self._due_on(each)] for each in days])
        counts = np.array([[len(places) for places in self._due_on(each)] for each in days])
        on_earlier_days = np.append(0, counts.sum(axis=1).cumsum())[day - days.start]
        place = np.searchsorted(self.opens, into_day)[:, None]
        on_its_day = np.clip(place - firsts[day - days.start], 0, counts[day - days.start]).sum(axis=1)
        before_start, before_end = np.split(on_earlier_days + on_its_day, 2)
        return before_end - before_start

    def first_missing(self, earliest: int, time: int, may_skip_short_days: bool = False) -> int | None:
        """The first bar that was due from `earliest` on, if it is before the one that opens at `time`.

        A day that closes early often has no settlement, so daily bars may always skip it.
        """
        if earliest >= time:
            return None
        due = self._first_due(earliest, 0)
        while due < time and (may_skip_short_days or self.step >= DAY):
            day, _ = self.locate(due)
            if not self._closes_early(day) or day == self.locate(time)[0]:
                break
            due = self._first_due(due, DAY)
        return due if due < time else None

    @property
    def _night_end(self) -> int:
        """The bars before this point of a day are held if the date before is open."""
        return self.exchange.lead + DAWN if self.has_friday_night else 0

    def _is_open(self, date: int) -> bool:
        return weekday(date) in self.weekdays and not (self.closures and date in self.closures.table.holidays)

    def _closes_early(self, date: int) -> bool:
        return self.closures is not None and date in self.closures.table.early_closes

    def _open_between(self, date: int) -> tuple[int, int]:
        """The instants between which `date` keeps its usual hours."""
        if not self._is_open(date):
            return FOR_EVER, FOR_EVER
        if self.closures is None:
            return -FOR_EVER, FOR_EVER
        table = self.closures.table
        return table.late_opens.get(date, -FOR_EVER), table.early_closes.get(date, FOR_EVER)

    def _first_due(self, time: int, wait: int) -> int:
        """The first bar that is due at least `wait` after `time`, or else on a later day."""
        today, into_today = self.locate(time)
        day, earliest = today, into_today + wait
        while True:
            for places in self._due_on(day, earliest):
                if places:
                    into_day = self.opens[places[0]]
                    return time + into_day - into_today if day == today else self._instant(day, into_day)
            day, earliest = day + 1, 0

    def _due_on(self, day: int, earliest: int = 0) -> Iterator[range]:
        """The places in `opens` of the bars that are due in the night of `day`, and then in the rest of it."""
        yield self._due_between(day, day - 1, earliest, self._night_end)
        yield self._due_between(day, day, max(earliest, self._night_end), DAY)

    def _due_between(self, day: int, date: int, start: int, end: int) -> range:
        """Between two points of `day`, which keep the hours of `date`."""
        if start >= end or not self._is_open(date):
            return range(0)
        if self.closures and self.step < DAY:
            table = self.closures.table
            if date in table.late_opens:
                start = max(start, self._into(day, table.late_opens[date]) - self.step + 1)
            if date in table.early_closes:
                end = min(end, self._into(day, table.early_closes[date]))
        return range(bisect.bisect_left(self.opens, start), bisect.bisect_left(self.opens, end))

    def _into(self, day: int, time: int) -> int:
        return _wall_time(time, self.exchange.zone) + self.exchange.lead - day * DAY

    def _instant(self, day: int, into_day: int) -> int:
        wall = day * DAY + into_day - self.exchange.lead
        moment = datetime.datetime(1970, 1, 1, tzinfo=ZoneInfo(self.exchange.zone))
        return int((moment + datetime.timedelta(seconds=wall // SECOND)).timestamp()) * SECOND


@functools.lru_cache  # a live account asks about each bar's time some ten times
def _locate(time: int, exchange: Exchange) -> tuple[int, int]:
    return divmod(_wall_time(time, exchange.zone) + exchange.lead, DAY)


@functools.lru_cache
def _day_and_second(time: int, exchange: Exchange) -> tuple[int, int]:
    day, into_day = _locate(time, exchange)
    return _trading_day(exchange.closures, day), (into_day - exchange.lead) % DAY // SECOND


@functools.lru_cache
def _wall_time(time: int, zone: str) -> int:
    offset = datetime.datetime.fromtimestamp(time // SECOND, ZoneInfo(zone)).utcoffset()
    assert offset is not None
    return time + int(offset.total_seconds()) * SECOND


@functools.lru_cache
def _trading_day(closures: Closures | None, day: int) -> int:
    return day if closures is None else int(closures.next_open(np.array([day]))[0])
