"""Which row of a positions table stands at each bar. A row never takes effect before its stamp."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.data.bars import Bars
from foxhunt_jax.data.config import DataConfig, Stamp
from foxhunt_jax.data.spellings import DAY, SECOND
from foxhunt_jax.data.stamps import read_stamps, time_columns, to_utc
from foxhunt_jax.data.table import Table
from foxhunt_jax.errors import InputError


def standing_rows(
    table: Table, columns: Iterable[NDArray], is_used: NDArray, bars: Bars, config: DataConfig
) -> NDArray[np.intp]:
    """The row that stands at each bar; −1 before the first. Rows of one time must agree in all `columns`."""
    rows = np.flatnonzero(is_used)
    if not time_columns(table) and table.first_line is None and len(rows) == len(is_used) == len(bars):
        return rows
    time = _read_times(table, is_used, bars, config)
    order = np.argsort(time, kind="stable")
    rows, time = rows[order], time[order]
    ties = np.flatnonzero(np.diff(time) == 0)
    if len(clashes := ties[sum(column[rows[ties]] != column[rows[ties + 1]] for column in columns) > 0]):
        first, second = (table.place(row) for row in rows[clashes[0] : clashes[0] + 2])
        raise InputError(f"{second}: a different position has the same time at {first}. Delete one.")
    stamps = _bar_stamps(bars, config.positions_stamp)
    if time[0] > stamps[-1] or time[-1] < stamps[0]:
        span = " to ".join(str(pd.Timestamp(moment, tz="UTC")) for moment in time[[0, -1]])
        raise InputError(
            f"{table.source}: the positions, {span}, are all outside the bars, {bars.time[0]} to {bars.time[-1]}. "
            "Check the files, --timezone, --start and --end."
        )
    return np.append(rows, -1)[np.searchsorted(time, stamps, side="right") - 1]


def _read_times(table: Table, is_used: NDArray[np.bool_], bars: Bars, config: DataConfig) -> NDArray[np.int64]:
    stamps = read_stamps(table, is_used, config.date_order)
    wall, rows = stamps.time[is_used], np.flatnonzero(is_used)
    if stamps.zone is None and not (wall % DAY).any():
        if bars.bar_seconds * SECOND >= DAY:
            return _opens_of_days(wall // DAY, bars)
        if not stamps.has_clock or len(wall) > 1:  # a position worked out at a day's close would trade that day
            raise InputError(
                f"{table.place(rows[0])}: the positions have dates but no times, and the bars are intraday. "
                "Give the time at which each was known, with its offset if that is midnight."
            )
    if (zone := stamps.zone or config.positions_timezone or config.timezone) is None:
        raise InputError(
            f"{table.source}: the times have no time zone. Give it with --timezone, or with "
            "data.positions_timezone if the bars are in another."
        )
    return to_utc(table, wall, zone, rows, np.zeros(len(rows), np.int32))


def _opens_of_days(days: NDArray[np.int64], bars: Bars) -> NDArray[np.int64]:
    """Against daily bars a date names a trading day, whenever that opens."""
    named, opens = bars.trading_day.astype("M8[D]").view(np.int64), bars.time.asi8
    at = np.searchsorted(named, days).clip(max=len(bars) - 1)
    return opens[at] + (days - named[at]) * np.where((days < named[0]) | (days > named[-1]), DAY, 1)


def _bar_stamps(bars: Bars, stamp: Stamp) -> NDArray[np.int64]:
    opens = bars.time.asi8
    if stamp == "open" or bars.bar_seconds * SECOND >= DAY:
        return opens
    closes = opens + bars.bar_seconds * SECOND
    return np.minimum(closes, np.append(opens[1:], closes[-1]))
