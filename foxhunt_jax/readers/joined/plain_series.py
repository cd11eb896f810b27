"""A series that is no market's bars, such as weekly inventories: a date or a time, and columns of numbers."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError
from foxhunt_jax.market import clock
from foxhunt_jax.market.clock import DAY, HOUR, Times
from foxhunt_jax.market.config import DataConfig, Stamp
from foxhunt_jax.readers.formats import vendors
from foxhunt_jax.readers.formats.numbers import is_dated, is_number, is_numeric, is_text, read_numbers
from foxhunt_jax.readers.formats.table import Table, plain
from foxhunt_jax.readers.joined.timed import OtherFile, TimedColumn, ends_of_dates, longest_length, span_text
from foxhunt_jax.readers.times.spellings import is_stamp
from foxhunt_jax.readers.times.stamps import read_stamps, time_columns
from foxhunt_jax.readers.times.zones import to_utc

CELLS_SAMPLED = 1000
# Libraries write a date as its midnight in the exchange's zone, and only the instant survives the reading.
EXCHANGE_ZONES = (
    *("UTC", "America/New_York", "America/Chicago", "America/Sao_Paulo", "Europe/London", "Europe/Berlin"),
    *("Asia/Kolkata", "Asia/Shanghai", "Asia/Tokyo", "Australia/Sydney"),
)


class SeriesPart(NamedTuple):
    """One file's rows."""

    rows: pd.DataFrame  # indexed by UTC time; a date is held as its midnight
    zone: str | None  # that the times were read in; None for dates
    notes: list[str]


def read_plain_series(tables: list[Table], config: DataConfig, date_zone: str) -> OtherFile:
    """A blank cell is no new value, so each column keeps its own times."""
    files = tables[0].source + (f" and {len(tables) - 1} more" if len(tables) > 1 else "")
    parts = [_read_part(table, config) for table in tables]
    are_dates = parts[0].zone is None
    if any((part.zone is None) != are_dates for part in parts):
        raise InputError(f"{files}: some files have dates and others times. Give files of one kind.")
    rows = pd.concat([part.rows for part in parts]).sort_index(kind="stable")

    columns = []
    for name in rows.columns:
        values = _without_repeats(files, rows[name].dropna())
        time = values.index.to_numpy()
        step = _usual_step(files, name, time)
        known = _known_times(time, step, config.stamp, date_zone if are_dates else None)
        columns.append(TimedColumn(name, known, values.to_numpy(), step))

    step = min(column.step for column in columns)
    when = f"its date has ended in {date_zone}" if are_dates else f"its time in {parts[0].zone} has passed"
    if config.stamp == "open":
        when = "the period that it opens has ended"
    read_as = f"{len(rows):,} rows about {span_text(step)} apart, each known once {when}"
    notes = [note for part in parts for note in part.notes]
    return OtherFile(files, None, read_as, columns, spare_columns=[], zone=date_zone, warnings=notes)


def with_a_time_column(table: Table) -> Table:
    """Publishers call it "observation_date" or "Week ending", so the first column of dates stands in."""
    if time_columns(table):
        return table
    found = next((name for name in table.names if _holds_stamps(table.cells[name])), None)
    names = ["timestamp" if name == found else name for name in table.names]
    return dataclasses.replace(table, cells=table.cells.rename_columns(names))


def _holds_stamps(column: pa.ChunkedArray) -> bool:
    if is_dated(column):
        return True
    sample = _sample(column)
    return is_text(column) and bool(sample) and is_stamp(sample[0])


def _sample(column: pa.ChunkedArray) -> list[str]:
    return [str(cell).strip() for cell in column.drop_null()[:CELLS_SAMPLED].to_pylist()]


def _read_part(table: Table, config: DataConfig) -> SeriesPart:
    table = dataclasses.replace(table, decimal=table.decimal or config.decimal)
    numbers, skipped = _read_columns(table)
    is_used = np.logical_or.reduce([~np.isnan(values) for values in numbers.values()])
    time, zone = _read_times(table, is_used, config)
    rows = pd.DataFrame({name: values[is_used] for name, values in numbers.items()}, index=time)
    notes = [f"{table.source}: the column {name!r} holds no numbers, and is left out" for name in skipped]
    return SeriesPart(rows, zone, [*table.notes, *notes])


def _read_columns(table: Table) -> tuple[dict[str, NDArray[np.float64]], list[str]]:
    """The columns of numbers by name, and the names of the rest."""
    ours = {*vendors.BOOKKEEPING, *vendors.SYMBOL, *vendors.CONTRACT}
    stamps = time_columns(table)
    names = [name for name in table.names if name not in stamps and plain(name) not in ours]
    numbers = {name: read_numbers(table, name) for name in names if _holds_numbers(table.cells[name])}
    numbers = {name: values for name, values in numbers.items() if not np.isnan(values).all()}
    if not numbers:
        raise InputError(
            f"{table.source} has no column of numbers to join among {table.names[:12]}. "
            "Give bars, or a date or a time with columns of numbers."
        )
    skipped = [name for name in names if name not in numbers]
    if not table.headerless_row:
        return numbers, skipped
    if len(numbers) > 1:
        raise InputError(f"{table.source} has no header, so its columns have no names. Add a line that names them.")
    return {"value": next(iter(numbers.values()))}, []


def _holds_numbers(column: pa.ChunkedArray) -> bool:
    """Mostly, so that a stray word among numbers is refused by its line and does not cost the column."""
    if not is_text(column):
        return is_numeric(column)
    sample = _sample(column)
    return 2 * sum(map(is_number, sample)) > len(sample)


def _read_times(table: Table, is_used: NDArray[np.bool_], config: DataConfig) -> tuple[Times, str | None]:
    """UTC times and the zone that they were written in; or dates and None."""
    stamps = read_stamps(table, is_used, config.date_order, config.epoch_timezone)
    wall = stamps.time[is_used]
    for zone in EXCHANGE_ZONES if stamps.zone == "UTC" else ("UTC",):
        local = clock.wall_times(wall, zone)
        if not (local % DAY).any():
            return local, None
    written_in = stamps.zone or config.timezone
    if written_in is None:
        raise InputError(f"{table.source}: the times have no time zone. Give it with --timezone.")
    rows = np.flatnonzero(is_used)
    return to_utc(table, wall, written_in, rows, contracts=np.zeros(len(rows), np.int32)), written_in


def _without_repeats(files: str, values: pd.Series) -> pd.Series:
    is_repeat = values.index.duplicated()
    differs = is_repeat & (values != values.shift()).to_numpy()
    if differs.any():
        time = pd.Timestamp(values.index[differs.argmax()], tz="UTC")
        raise InputError(
            f"{files}: {values.name} has two different values at {time}. Keep one row for each time, and give each "
            "series a column of its own."
        )
    return values[~is_repeat]


def _usual_step(files: str, name: str, time: Times) -> int:
    if len(time) < 2:
        raise InputError(f"{files}: {name} has only one value, so how often it comes is unknown. Give more rows.")
    step = int(np.quantile(np.diff(time), 0.5, method="lower"))
    return step if step < DAY - HOUR else round(step / DAY) * DAY  # daylight saving moves a day by an hour


def _known_times(time: Times, step: int, stamp: Stamp | None, date_zone: str | None) -> Times:
    """`date_zone` is None unless the times are dates."""
    length = longest_length(step) if stamp == "open" else 0
    if date_zone:
        return ends_of_dates(time + max(length - DAY, 0), date_zone)
    if stamp is None:
        # A figure that is released at 10:30 is not in the bar that closes then. Nor may a signal that is stamped
        # with its bar's open, as positions are, reach the bar before.
        return time + 1
    return time + length
