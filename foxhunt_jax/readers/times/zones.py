"""Times on a zone's wall clock to UTC, through the nights on which the clocks change."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.clock import DAY, SECOND, Times, run_starts
from foxhunt_jax.readers.formats.table import Table

QUARTER_HOUR = 900 * SECOND


def to_utc(table: Table, wall: Times, zone: str, rows: NDArray[np.integer], contracts: NDArray[np.integer]) -> Times:
    """Times on `zone`'s clock as UTC. `rows` are their places in the table, and `contracts` has a code for each."""
    if zone == "UTC":
        return wall
    clock = pd.DatetimeIndex(wall.view("M8[ns]"), copy=False)
    utc, unsettled = _where_unambiguous(wall, clock, zone)
    if wall[0] > wall[-1]:  # the file has its newest row first
        unsettled = unsettled[::-1]
    nights = (wall[unsettled] + DAY // 2) // DAY
    for _, night in pd.Series(unsettled).groupby([contracts[unsettled], nights]):
        try:  # the hour that repeats in autumn is told apart by the order of its rows
            utc[night] = clock[night].tz_localize(zone, ambiguous="infer").asi8
        except Exception:  # its class depends on the version of pandas
            raise InputError(
                f"{table.place(int(rows[night.iloc[0]]))}: in {zone} the clocks skipped or repeated "
                f"{clock[night.iloc[0]]}. Check --timezone, or write the times with their offsets."
            ) from None
    return utc


def _where_unambiguous(wall: Times, clock: pd.DatetimeIndex, zone: str) -> tuple[Times, NDArray[np.intp]]:
    """The times in UTC, and the places of those left unsettled because the clocks skipped or repeated them.

    Clocks change on a quarter hour, so only the first row of each is converted, and the rest share its offset.
    """
    starts = np.flatnonzero(run_starts(wall // QUARTER_HOUR))
    lengths = np.diff(starts, append=len(wall))
    local = clock[starts].tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    offsets = np.where(local.isna(), 0, local.asi8) - wall[starts]
    utc = wall + np.repeat(offsets, lengths)
    return utc, np.flatnonzero(np.repeat(local.isna(), lengths))
