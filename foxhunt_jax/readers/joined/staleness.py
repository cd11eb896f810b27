"""How long a joined value may stand. One that is carried on for too long looks like a quiet market."""

import numpy as np
import pandas as pd

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.clock import DAY, HOUR, SECOND, Exchange
from foxhunt_jax.market.hours.closures import Closures
from foxhunt_jax.market.hours.keys import hours_keys
from foxhunt_jax.market.hours.usual import kept_closures, usual_calendar
from foxhunt_jax.market.sampling.closes import Closes
from foxhunt_jax.readers.joined.other import Other, span_nanoseconds
from foxhunt_jax.readers.joined.read import as_typed
from foxhunt_jax.readers.joined.timed import OtherFile, TimedColumn, latest_rows, span_text
from foxhunt_jax.readers.series.data_warnings import LONGEST_HOLIDAY

RECENT = 28 * DAY  # of rows, which show the hours that a file keeps now


def check_overlap(file: OtherFile, column: TimedColumn, closes: Closes) -> None:
    """A value from before the first bar overlaps the bars for as long as it would usually stand."""
    has_ended = column.known[-1] + column.step + (LONGEST_HOLIDAY if column.step >= DAY else 0) < closes.time[0]
    if has_ended or column.known[0] > closes.time[-1]:
        raise InputError(
            f"{file.files} does not overlap the bars: {column.name} is known from {_text(column.known[0])} to "
            f"{_text(column.known[-1])}, and the bars close from {_text(closes.time[0])} to {_text(closes.time[-1])}. "
            "Check the files, and --start and --end."
        )


def check_ages(other: Other, file: OtherFile, column: TimedColumn, closes: Closes) -> None:
    """Unless the user says, a value may stand through one missing row, or through the longest holiday."""
    max_age = max(column.step + LONGEST_HOLIDAY, 5 * column.step // 2)
    if other.settings.max_age:
        max_age = span_nanoseconds(other.settings.max_age)
    rows = latest_rows(column, closes.time)
    age = np.where(rows >= 0, closes.time - column.known[rows], 0)
    is_stale = age > max_age
    if not is_stale.any():
        return
    row = rows[is_stale.argmax()]
    if row == len(column.known) - 1:
        raise _ends_early(other, file, column, closes)
    raise InputError(
        f"{file.files} has a hole: {column.name} has no value from {_text(column.known[row])} to "
        f"{_text(column.known[row + 1])}, and one may stand for {span_text(max_age)}. Fill the hole, or keep it out "
        f"of the bars with --start or --end. If the old value does hold, give {_max_age_cure(other, age.max())}"
    )


def check_end(other: Other, file: OtherFile, column: TimedColumn, closes: Closes) -> list[str]:
    """Refuses a file that ends well before the bars do, and gives a warning if it ends just before them."""
    due = first_missing(other, file, column, closes)
    if due is None:
        return []
    if closes.time[-1] - due > column.step + HOUR and not other.settings.max_age:
        raise _ends_early(other, file, column, closes)
    return [f"{file.files} ends at {_text(column.known[-1])}, and its last values stand until the bars end"]


def first_missing(other: Other, file: OtherFile, column: TimedColumn, closes: Closes) -> int | None:
    """When the row after the last would have been known, going by the file's usual hours, if a bar closed since.

    Rows that are irregular, or further apart than a day, have no such hours.
    """
    delay = span_nanoseconds(other.settings.delay) if other.settings.delay else 0
    recent = column.known[column.known > column.known[-1] - RECENT]
    is_regular = 2 * np.count_nonzero(np.diff(recent) == column.step) >= len(recent) - 1
    if recent[-1] >= closes.time[-1] or not is_regular or column.step > DAY or column.step % SECOND:
        return None

    # A row's last second is in its own session and on its own date, which the time at which it is known is not.
    last_seconds = (recent - delay - 1) // SECOND * SECOND
    offset = int(recent[-1] - last_seconds[-1])
    exchange = Exchange(file.zone, "00:00") if column.step == DAY else closes.exchange
    of_zone = Closures.of(hours_keys({}, {"timezone": exchange.zone}))
    kept = kept_closures(last_seconds, column.step, exchange, of_zone)
    calendar = usual_calendar(last_seconds, column.step, exchange, kept)
    # Other markets are shut altogether on most days on which futures close early.
    due = calendar.after(int(last_seconds[-1]))
    missing = calendar.first_missing(due, int(closes.time[-1]) - offset + 1, may_skip_short_days=True)
    return None if missing is None else missing + offset


def coverage_warnings(file: OtherFile, column: TimedColumn, closes: Closes) -> list[str]:
    """Of the bars before a column's first value, and of whole trading days without a new one."""
    warnings = []
    rows = latest_rows(column, closes.time)
    days_before = np.setdiff1d(closes.day[rows < 0], closes.day[rows >= 0])
    if len(days_before) > 1:
        warnings.append(
            f"{file.files} begins at {_text(column.known[0])}, so a policy cannot use the first "
            f"{np.count_nonzero(rows < 0):,} bars"
        )

    last_of_day = np.flatnonzero(np.diff(closes.day))
    row_by_day = rows[last_of_day]
    is_unchanged = (np.diff(row_by_day) == 0) & (row_by_day[1:] >= 0)
    if column.step <= DAY and is_unchanged.any():
        days = closes.day[last_of_day[1:]][is_unchanged].view("M8[D]")
        warnings.append(
            f"{file.files} has nothing new in {len(days):,} of the bars' trading days, of which the first is "
            f"{days[0]}. Its earlier values stand through them"
        )
    return warnings


def _ends_early(other: Other, file: OtherFile, column: TimedColumn, closes: Closes) -> InputError:
    cure = _max_age_cure(other, closes.time[-1] - column.known[-1])
    return InputError(
        f"{file.files} ends early: the last value of {column.name} is known at {_text(column.known[-1])}, and the "
        f"bars go on to {_text(closes.time[-1])}. Give its later rows, or end the bars there with --end. If the last "
        f"value does hold, give {cure}"
    )


def _max_age_cure(other: Other, age: int) -> str:
    return as_typed(other, f"max_age={age // DAY + 1}d")


def _text(time: int) -> str:
    return f"{pd.Timestamp(time):%Y-%m-%d %H:%M} UTC"
