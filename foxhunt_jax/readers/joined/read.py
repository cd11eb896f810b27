"""A joined source to named columns, whether it holds bars or a plain series."""

import dataclasses
import re

from foxhunt_jax.errors import InputError, nearest
from foxhunt_jax.market.clock import DAY, Exchange
from foxhunt_jax.market.config import DataConfig
from foxhunt_jax.readers.formats import vendors
from foxhunt_jax.readers.formats.files import read_tables, within_memory
from foxhunt_jax.readers.formats.table import Table
from foxhunt_jax.readers.joined.other import READING_KEYS, Other, span_nanoseconds
from foxhunt_jax.readers.joined.other_market import read_market
from foxhunt_jax.readers.joined.plain_series import read_plain_series, with_a_time_column
from foxhunt_jax.readers.joined.timed import OtherFile, TimedColumn, span_text, zone_of_dates

CLOSES = ("close", "closeprice", "closelast", "last", "lastprice", "settle", "settlement")
_SETTING = re.compile(rf"(?:data\.|--)({'|'.join(READING_KEYS.values())}|instrument)\b")


@within_memory()
def read_other(other: Other, bars_read_with: DataConfig, exchange: Exchange) -> OtherFile:
    """Of the bars' settings only the zone carries over: a stamp or a roll time that fits one file misplaces another."""
    config = other.reading.model_copy(update={"timezone": other.reading.timezone or bars_read_with.timezone})
    date_zone = zone_of_dates(other.reading.timezone, exchange)
    try:
        tables = [_with_all_prices(with_a_time_column(table)) for table in read_tables(other.source, config)]
        if all(map(_has_prices, tables)):
            file = read_market(tables, other.settings.instrument, config, date_zone)
        else:
            file = read_plain_series(tables, config, date_zone)
            file.warnings.extend(_publication_lag_warnings(other, file))
    except InputError as error:
        raise InputError(_with_its_own_setting(str(error), other)) from None

    columns = [_as_joined(column, other, _name(other, file)) for column in _chosen(other, file)]
    read_as = file.read_as + (f", and {other.settings.delay} more" if other.settings.delay else "")
    warnings = [_with_its_own_setting(_about(file, warning), other) for warning in file.warnings]
    return file._replace(columns=columns, spare_columns=[], read_as=read_as, warnings=warnings)


def as_typed(other: Other, assignment: str) -> str:
    """How one of a joined file's settings is given."""
    if other.file_stem is None:
        return f"the keyword {assignment}"
    return f"--with {other.source},{assignment}"


def _has_prices(table: Table) -> bool:
    return all(table.find(*aliases) for aliases in vendors.PRICES.values())


def _with_all_prices(table: Table) -> Table:
    """Closes alone are bars too: they are stamped and rolled as bars are, and would leak as a plain series."""
    close = table.find(*CLOSES)
    if close is None or _has_prices(table):
        return table
    others = [name for role in ("open", "high", "low") if (name := table.find(*vendors.PRICES[role]))]
    cells = table.cells.drop_columns(others)
    for role in ("open", "high", "low"):
        cells = cells.append_column(role, table.cells[close])
    return dataclasses.replace(table, cells=cells)


def _publication_lag_warnings(other: Other, file: OtherFile) -> list[str]:
    step = max(column.step for column in file.columns)
    if step <= DAY or other.settings.delay or other.reading.stamp:
        return []
    return [
        f"its rows are {span_text(step)} apart, and each is taken as known at its own date or time. If that is not "
        f"when it was published, the policy sees the future: give the lag, as in {as_typed(other, 'delay=5d')}"
    ]


def _about(file: OtherFile, warning: str) -> str:
    return warning if warning.startswith(file.files) else f"{file.files}: {warning}"


def _with_its_own_setting(message: str, other: Other) -> str:
    """The reader's cures name settings of the traded bars, which would do nothing for this file."""
    match = _SETTING.search(message)
    if match is None:
        return message
    assignment = "header=close:NAME,open:NAME" if match[1] == "columns" else f"{match[1]}=..."
    return f"{message.rstrip('.')}. For a joined file that setting is its own: {as_typed(other, assignment)}"


def _name(other: Other, file: OtherFile) -> str:
    name = other.settings.name or other.settings.instrument or other.file_stem or file.root
    if not name:
        raise InputError(f'{file.files} has no name for its columns to be called by. Give one, such as name="nq".')
    return name.lower()


def _chosen(other: Other, file: OtherFile) -> list[TimedColumn]:
    if not other.settings.columns:
        return file.columns
    offered = {column.name.strip().lower(): column for column in (*file.columns, *file.spare_columns)}
    wanted = dict.fromkeys(name.strip().lower() for name in other.settings.columns)
    for name in wanted:
        if name == "close" and "return" in offered and name not in offered:
            raise InputError(f"{file.files} has rolls, at which its close jumps. Join its return in place of close.")
        if name not in offered:
            raise InputError(
                f"{file.files} has no column {name!r} to join; the nearest is {nearest(name, offered)!r}. "
                "Correct its setting columns."
            )
    return [offered[name] for name in wanted]


def _as_joined(column: TimedColumn, other: Other, prefix: str) -> TimedColumn:
    """A delay is part of the name, so that a run which was trained with one cannot be served without it."""
    name = f"{prefix}.{column.name.strip().lower()}"
    delay = other.settings.delay
    if delay is None:
        return column._replace(name=name)
    return column._replace(name=f"{name}+{delay}", known=column.known + span_nanoseconds(delay))
