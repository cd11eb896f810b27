"""Which row of a positions table stands at each bar. A row never takes effect before its stamp."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.clock import DAY, SECOND, Exchange, Times, distinct_times
from foxhunt_jax.market.config import DataConfig, Stamp
from foxhunt_jax.market.panel import Panel
from foxhunt_jax.market.sampling.irregular import stamps_for_rows
from foxhunt_jax.readers.formats.table import Table
from foxhunt_jax.readers.times.stamps import read_stamps, time_columns
from foxhunt_jax.readers.times.zones import to_utc

# A last row is doubted if it stands for this many bars, this share of them, and this many times any earlier row.
SHORTEST_TAIL = 20
TAIL_SHARE = 0.2
TAIL_OVER_LONGEST = 5


class StandingRows(NamedTuple):
    by_bar: NDArray[np.intp]  # −1 before the first
    in_time_order: NDArray[np.intp]  # also those that stand at no bar, since a later one came before its close


def standing_rows(
    table: Table,
    columns: Iterable[NDArray],
    is_open: Callable[[int], bool],
    is_used: NDArray,
    bars: Bars,
    config: DataConfig,
) -> StandingRows:
    """The row that stands at each bar. Rows of one time must agree in all `columns`.

    `is_open` tells whether a row holds a position.
    """
    rows = np.flatnonzero(is_used)
    is_unstamped_frame = not time_columns(table) and table.first_line is None
    if is_unstamped_frame and len(rows) == len(is_used) == len(bars):
        return StandingRows(rows, rows)
    time = read_times(table, is_used, bars, config)
    order = np.argsort(time, kind="stable")
    rows = rows[order]
    time = time[order]
    check_ties(table, columns, rows, time)
    stamps = bar_stamps(bars, config.positions_stamp)
    if bars.end is not None:
        stamps = stamps_for_rows(bars.end if config.positions_stamp == "close" else stamps, time)
    if _are_stamped_after_their_days(bars):
        time, stamps = _by_date(time, bars)
    check_overlap(table, time, stamps, bars)
    bars_left = overlong_tail(time, stamps)
    if bars_left and is_open(rows[-1]):
        raise has_just_ended(table.place(rows[-1]), bars_left, bars)
    latest = np.searchsorted(time, stamps, side="right") - 1
    return StandingRows(np.append(rows, -1)[latest], rows)


def check_ties(table: Table, columns: Iterable[NDArray], rows: NDArray[np.intp], time: Times) -> None:
    ties = np.flatnonzero(np.diff(time) == 0)
    differs = np.zeros(len(ties), bool)
    for column in columns:
        differs |= column[rows[ties]] != column[rows[ties + 1]]
    if differs.any():
        at = ties[differs.argmax()]
        raise InputError(
            f"{table.place(rows[at + 1])}: a different position has the same time at {table.place(rows[at])}. "
            "Delete one."
        )


def check_overlap(table: Table, time: Times, stamps: Times, bars: Bars | Panel) -> None:
    if time[0] > stamps[-1] or time[-1] < stamps[0]:
        span = " to ".join(str(pd.Timestamp(moment, tz="UTC")) for moment in time[[0, -1]])
        raise InputError(
            f"{table.source}: the positions, {span}, are all outside the bars, {bars.time[0]} to {bars.time[-1]}. "
            "Check the files, --timezone, --start and --end."
        )


def has_just_ended(place: str, bars_left: int, bars: Bars | Panel) -> InputError:
    return InputError(
        f"{place}: the last row would leave a position open for {bars_left:,} of the {len(bars):,} "
        "bars, far longer than any row before it stood, so the file has probably just ended. End the bars there "
        f"with --end {bars.time[-bars_left].isoformat()}, or add a last row: 0 to go flat, or the same position "
        f"at {bars.time[-1].isoformat()} to hold it."
    )


def overlong_tail(time: Times, stamps: Times) -> int:
    """For how many bars the last row stands, if that is far longer than the rows before it did; else 0."""
    time = distinct_times(time)
    starts = np.searchsorted(stamps, time)
    tail = len(stamps) - int(starts[-1])
    if len(starts) < 2 or tail < max(SHORTEST_TAIL, TAIL_SHARE * (len(stamps) - starts[0])):
        return 0
    bars_early = np.maximum(stamps[0] - time, 0) / np.diff(stamps).mean()  # of rows before the bars
    longest = np.diff(starts - bars_early).max()
    return tail if tail > TAIL_OVER_LONGEST * longest else 0


def _are_stamped_after_their_days(bars: Bars) -> bool:
    if bars.bar_seconds * SECOND != DAY:
        return False
    exchange = Exchange.of(bars.instrument)
    return bool((bars.time.asi8 >= exchange.day_open(_day_numbers(bars) + 1)).any())


def _by_date(time: Times, bars: Bars) -> tuple[Times, Times]:
    """The rows' times and the bars' stamps, as if the bars had bare dates. A bar's own stamp still names it.

    The next session is under way by such a stamp, so a row from just before it could else trade in the past.
    """
    midnights = _day_numbers(bars) * DAY
    at = np.searchsorted(bars.time.asi8, time).clip(max=len(bars) - 1)
    moved = np.where(bars.time.asi8[at] == time, midnights[at], time)
    return np.maximum.accumulate(moved), midnights


def _day_numbers(bars: Bars | Panel) -> Times:
    return bars.trading_day.astype("M8[D]").view(np.int64)


def read_times(table: Table, is_used: NDArray[np.bool_], bars: Bars | Panel, config: DataConfig) -> Times:
    # Positions that were worked out from a file of epochs carry that file's numbers.
    epoch_zone = bars.epoch_zone if isinstance(bars, Bars) else None
    stamps = read_stamps(table, is_used, config.date_order, config.epoch_timezone or epoch_zone)
    wall = stamps.time[is_used]
    rows = np.flatnonzero(is_used)
    if stamps.zone is None and not (wall % DAY).any():
        if bars.bar_seconds * SECOND >= DAY:
            _check_days_are_known(table, bars)
            return _opens_of_days(wall // DAY, bars)
        if not stamps.has_clock or len(wall) > 1:  # a position worked out at a day's close would trade that day
            raise InputError(
                f"{table.place(rows[0])}: the positions have dates but no times, and the bars are intraday. "
                "Give the time at which each was known, with its offset if that is midnight."
            )
    zone = stamps.zone or config.positions_timezone or config.timezone
    if zone is None:
        raise InputError(
            f"{table.source}: the times have no time zone. Give it with --timezone, or with "
            "data.positions_timezone if the bars are in another."
        )
    return to_utc(table, wall, zone, rows, contracts=np.zeros(len(rows), np.int32))


def _check_days_are_known(table: Table, bars: Bars | Panel) -> None:
    if isinstance(bars, Bars) and bars.are_days_in_doubt:
        raise InputError(
            f"{table.source}: the positions have dates, and the daily bars are stamped in the evening, with "
            'no weekends to show of which day they are. Set data.stamp to "close" if each is of the day that '
            'is ending, or to "open" if it is of the next. Or give the bars bare dates.'
        )


def _opens_of_days(days: Times, bars: Bars | Panel) -> Times:
    """Against daily bars a date names a trading day, whenever that opens."""
    opens = bars.time.asi8
    named = _dates_of_stamps(bars) if _are_dates_of_stamps(days, bars) else _day_numbers(bars)
    # A day that begins with a stub of Sunday evening is known only at its last bar.
    at = np.maximum(np.searchsorted(named, days), np.searchsorted(named, days, "right") - 1).clip(max=len(bars) - 1)
    is_outside = (days < named[0]) | (days > named[-1])
    # A date with no bar goes just before the next bar, a nanosecond for each day, so that such rows keep their order.
    return opens[at] + (days - named[at]) * np.where(is_outside, DAY, 1)


def _dates_of_stamps(bars: Bars | Panel) -> Times:
    """The day before for a bar that opens in the evening, and the day after for one stamped at its closing midnight."""
    days = _day_numbers(bars)
    opens = bars.time.asi8
    if (opens == (days + 1) * DAY).all():
        return days + 1
    if (opens < days * DAY)[np.append(np.diff(days) > 0, False)].any():
        return days - 1
    return days


def _are_dates_of_stamps(days: Times, bars: Bars | Panel) -> bool:
    """Whether the dates were cut from the bars' stamps, as Sundays in place of Fridays show."""
    of_stamps = _dates_of_stamps(bars)
    named = _day_numbers(bars)
    inside = days[(days >= max(of_stamps[0], named[0])) & (days <= min(of_stamps[-1], named[-1]))]
    return bool(np.isin(inside, of_stamps).sum() > np.isin(inside, named).sum())


def bar_stamps(bars: Bars | Panel, stamp: Stamp) -> Times:
    opens = bars.time.asi8
    if stamp == "open" or bars.bar_seconds * SECOND >= DAY:
        return opens
    closes = opens + bars.bar_seconds * SECOND
    return np.minimum(closes, np.append(opens[1:], closes[-1]))
