"""Another market's bars as columns. A bar is known once it has closed."""

import numpy as np
import pandas as pd

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.clock import DAY, Times
from foxhunt_jax.market.config import DataConfig
from foxhunt_jax.market.instrument import InstrumentConfig
from foxhunt_jax.market.rolls.rule import have_overlap
from foxhunt_jax.market.rows import END, EXTRA
from foxhunt_jax.market.sampling.irregular import known_by
from foxhunt_jax.readers.formats import vendors
from foxhunt_jax.readers.formats.table import Table, plain
from foxhunt_jax.readers.joined.timed import OtherFile, TimedColumn, ends_of_dates, longest_length, span_text
from foxhunt_jax.readers.series.build import read_untraded_series
from foxhunt_jax.readers.series.continuous import ContinuousSeries
from foxhunt_jax.readers.series.data_warnings import warnings_for_joining

# One jumps at each roll, and the other is written anew at each later dividend.
NOT_FEATURES = (*vendors.UNADJUSTED, "adjclose")
MOST_UNEVEN = 0.3  # of the bars; the night's gap makes a quarter of a day session's two-hour bars uneven
ENOUGH_TO_TELL = 100  # bars


def read_market(tables: list[Table], symbol: str | None, config: DataConfig, date_zone: str) -> OtherFile:
    """Its columns are `return`, `volume` and the file's own. An index has `close` in place of a volume."""
    series = read_untraded_series(tables, InstrumentConfig(symbol=symbol), config)
    if config.stamp is None and END not in series.rows:
        _check_are_time_bars(series)
    rows = _rows_of_a_settled_contract(series)
    if END in rows:
        rows, known = known_by(rows, has_closes=series.journal.sources[0].stamp == "close")
    else:
        known = _known_times(series, rows["time"].to_numpy(), date_zone)

    def column(name: str, values: np.ndarray, is_change: bool = False) -> TimedColumn:
        has_value = ~np.isnan(values)
        return TimedColumn(name, known[has_value], values[has_value], series.step, is_change)

    close = rows["close"].to_numpy(np.float64) * (series.tick_size or 1)
    volume = np.nan_to_num(rows["volume"].to_numpy())
    columns = [column("return", close, is_change=True)]
    spare_columns: list[TimedColumn] = []
    if volume.any():
        columns.append(column("volume", volume.cumsum(), is_change=True))

    # The level of a rolled series depends on how many rolls the file holds, so a live feed could not repeat it.
    if not rows["is_roll"].any():
        is_index = not volume.any() and rows["contract"].isna().all()
        (columns if is_index else spare_columns).append(column("close", close))

    taken = {*NOT_FEATURES, "return"}
    for name in rows.columns:
        own_name = name.removeprefix(EXTRA)
        if name.startswith(EXTRA) and plain(own_name) not in taken and rows[name].notna().any():
            columns.append(column(own_name, rows[name].to_numpy()))
    return OtherFile(
        files=series.journal.files,
        root=series.root,
        read_as=_describe(series, date_zone),
        columns=columns,
        spare_columns=spare_columns,
        zone=date_zone,
        warnings=warnings_for_joining(series),
    )


def _check_are_time_bars(series: ContinuousSeries) -> None:
    """A bar that lasts longer than the usual one would have its close read before it happened."""
    steps = np.diff(series.rows["time"].to_numpy())
    is_stamped_at_open = any(source.stamp == "open" for source in series.journal.sources)
    if series.step >= DAY or not is_stamped_at_open or len(steps) < ENOUGH_TO_TELL:
        return
    if (uneven := np.mean(steps != series.step)) > MOST_UNEVEN:
        raise InputError(
            f"{series.journal.files}: {uneven:.0%} of the bars are not {span_text(series.step)} from the next, so "
            "when each closed is not known. If all last that long and quiet ones are left out, add stamp=open to "
            "--with. Bars by volume, ticks or range must be stamped at their closes, and given with stamp=close."
        )


def _rows_of_a_settled_contract(series: ContinuousSeries) -> pd.DataFrame:
    """Where contracts overlap, the first day's is chosen by that day's own volume, which is known only at its end."""
    rows = series.rows
    every_contract = series.every_contract
    first_day = rows["day"].iloc[0]
    if not have_overlap(every_contract[every_contract["day"] == first_day]):
        return rows
    first_day_bars = int((rows["day"] == first_day).sum())
    if first_day_bars == len(rows):
        raise InputError(
            f"{series.journal.files}: several contracts overlap, and the day before decides which of them counts. "
            "Give bars from the whole trading day before, too."
        )
    return rows.iloc[first_day_bars - 1 :]


def _known_times(series: ContinuousSeries, opens: Times, date_zone: str) -> Times:
    """The end of each bar's usual length. A session's short last bar is thus known late, and never early."""
    length = longest_length(series.step)
    if not _are_dates(series):
        return opens + length
    date_ends = ends_of_dates(opens + max(length - DAY, 0), date_zone)
    # A stamp of midnight may be meant as it is, as by Databento, whose days are UTC's in every market.
    has_clock = any(source.has_clock for source in series.journal.sources)
    return np.maximum(date_ends, opens + length) if has_clock else date_ends


def _are_dates(series: ContinuousSeries) -> bool:
    return any(source.is_dates for source in series.journal.sources)


def _describe(series: ContinuousSeries, date_zone: str) -> str:
    bars = f"{len(series.rows):,} bars of {span_text(series.step)}"
    if _are_dates(series):
        return f"{bars}, each known once its last date has ended in {date_zone}"
    source = series.journal.sources[0]
    if END in series.rows:
        known = "at its stamp" if source.stamp == "close" else "once the next has opened"
        return f"{len(series.rows):,} irregular bars, stamped in {source.zone}, each known {known}"
    return f"{bars}, stamped at their {source.stamp} in {source.zone}, each known once it has closed"
