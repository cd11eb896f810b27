"""What a vendor's file does not say outright: worked out where it shows, and else mentioned or asked."""

import dataclasses
import re
from pathlib import PurePath

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.clock import usual_step
from foxhunt_jax.market.config import DataConfig, Stamp
from foxhunt_jax.readers.formats import vendors
from foxhunt_jax.readers.formats.table import Table, distinct_texts
from foxhunt_jax.readers.times.stamps import Stamps, read_stamps


def stamp_by_close_times(table: Table, vendor: vendors.Vendor, stamps: Stamps, is_used: NDArray[np.bool_]) -> Stamp:
    """Stamps are closes if they equal the vendor's second column of times, and opens if they are a bar before it."""
    step = usual_step(stamps.time[is_used])
    if step and (name := vendor.close_time and table.find(vendor.close_time)):
        only_closes = dataclasses.replace(table, cells=pa.table({"timestamp": table.cells[name]}))
        closes = read_stamps(only_closes, is_used, date_order=None)
        bars_later = np.median((closes.time - stamps.time)[is_used]) / step
        if round(bars_later) in (0, 1):
            return "open" if round(bars_later) else "close"
    raise InputError(
        f"{table.source}: {vendor.name} stamps a bar by its open or by its close, and the file does not show which. "
        'Set data.stamp to "open" or "close".'
    )


def is_marked_adjusted(table: Table, vendor: vendors.Vendor) -> bool:
    if not vendor.adjusted:
        return False
    name = table.find(*vendors.SYMBOL)
    symbols = distinct_texts(table.cells[name])[1] if name else []
    return any(vendor.adjusted in text.upper() for text in (PurePath(table.source).name, *symbols))


def assumptions(table: Table, vendor: vendors.Vendor, stamps: Stamps, is_dates: bool, config: DataConfig) -> list[str]:
    """What was taken for granted that the file does not show, and that no setting has settled."""
    notes = []
    if vendor.stamp_warning and not config.stamp:
        notes.append(vendor.stamp_warning)
    if vendor.adjusted and not (is_marked_adjusted(table, vendor) or config.rolls or table.find(*vendors.UNADJUSTED)):
        notes.append(
            f"{table.find(*vendors.CONTRACT)!r} names each bar's contract, and the prices were taken as not adjusted, "
            'so the jump into a new contract makes no P&L. If they are back-adjusted, set data.rolls to "none".'
        )
    is_zone_unused = config.timezone not in (None, "UTC") and stamps.zone == "UTC" and not config.epoch_timezone
    if stamps.is_epoch and is_zone_unused and not is_dates and not vendor.name and not table.find(*vendors.UTC_TIME):
        notes.append(
            f"the times are epoch numbers, which were read as UTC, so --timezone {config.timezone} was not used for "
            'them. Set data.epoch_timezone to that zone if they count on its clock, or else to "UTC".'
        )
    if table.headerless_row and not config.columns and _count_unnamed(table) > vendor.spare_columns:
        notes.append(
            f"its {len(table.names)} columns have no names, and the first were read as the time, open, high, low, "
            "close and volume. If they are not, number the right ones in data.columns."
        )
    return [f"{table.source}: {note}" for note in notes]


def _count_unnamed(table: Table) -> int:
    """Of the columns with anything in them, those that the reader could only number."""
    numbered = [name for name in table.names if re.fullmatch(r"column_\d+", name)]
    return sum(table.cells[name].null_count < len(table.cells) for name in numbered)
