"""One instrument's rows to its history. Bars with opens pass through the same reader as those of `load_bars`."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.clock import DAY, SECOND
from foxhunt_jax.market.config import DataConfig, duration_seconds
from foxhunt_jax.market.instrument import instrument_keys
from foxhunt_jax.market.panel import Specification
from foxhunt_jax.market.portfolio.history import InstrumentHistory, gains_in_units, history_of
from foxhunt_jax.market.prices.liquidity import Sides, sides_of
from foxhunt_jax.market.rows import EXTRA, PRICES, UNADJUSTED, with_columns
from foxhunt_jax.market.sampling.resample import changes_bars, resample
from foxhunt_jax.readers.journal import Journal, ask_for_zone
from foxhunt_jax.readers.load import to_bars
from foxhunt_jax.readers.panel.closes import NO_LEVEL, NO_ROLLS, TRADED, rolled_closes
from foxhunt_jax.readers.panel.specifications import Listing
from foxhunt_jax.readers.panel.split import InstrumentRows
from foxhunt_jax.readers.prices.sizes import check_prices_fit
from foxhunt_jax.readers.rows.gather import merge_parts
from foxhunt_jax.readers.series.build import UNFINISHED, continuous_series, rows_between, time_zones
from foxhunt_jax.readers.series.continuous import ContinuousSeries, TimeZones
from foxhunt_jax.readers.series.data_warnings import series_warnings
from foxhunt_jax.readers.times.days import with_days


def read_history(
    shares: list[InstrumentRows], listing: Listing, config: DataConfig, known_step: int | None
) -> InstrumentHistory:
    """`known_step` is the bar size of an instrument that has too few bars to show its own."""
    specification = listing.specification
    has_opens = shares[0].has_opens
    parts, journal = _numbered(shares, specification.symbol)
    rows, root, step = merge_parts(parts, journal, None, config, known_step, has_ranges=has_opens)
    if listing.sized_by:
        check_prices_fit(rows, listing.sized_by, journal.files)
    if step < DAY and all(file.is_dates for file in journal.sources):
        raise InputError(f"{journal.files}: its bars are daily, and the others are not. Give bars of one size.")
    zones = time_zones(instrument_keys(listing.clock, None), config, journal, to_trade=True)
    if step == DAY and not config.resample:  # a panel has one row a day, so a Sunday stub joins its Monday
        config = config.model_copy(update={"resample": "1d"})
    if not has_opens:
        return _of_closes(rows, step, zones, specification, config, journal)
    root = specification.symbol.upper() if listing.grid else root
    series = continuous_series(rows, root, listing.grid, step, zones, journal, config, to_trade=True)
    if listing.grid is None:
        return _off_grid(series, specification)
    history = history_of(to_bars(series, config), specification)
    if config.rolls == "none" and UNADJUSTED not in series.rows:
        unknown = np.full(len(series.rows), np.nan)
        return dataclasses.replace(history, notional=unknown, warnings=(*history.warnings, NO_LEVEL))
    return history


def _numbered(shares: list[InstrumentRows], symbol: str) -> tuple[list[pd.DataFrame], Journal]:
    """The rows of each file, numbered on from those of the file before."""
    journal = Journal(sources=[share.file for share in shares])
    if len({share.file.zone is None for share in shares}) > 1:
        raise ask_for_zone(journal)
    if len({share.has_opens for share in shares}) > 1:
        raise InputError(f"{journal.files}: some bars of {symbol} have only a close. Give all of them opens, or none.")
    parts = []
    length = 0
    for share in shares:
        parts.append(share.rows.set_axis(share.rows.index + length))
        length += share.file.length
    return parts, journal


def _of_closes(
    rows: pd.DataFrame, step: int, zones: TimeZones, specification: Specification, config: DataConfig, journal: Journal
) -> InstrumentHistory:
    rows, zones = with_days(rows, step, zones, config, journal)
    rows = rows_between(rolled_closes(rows, config, journal), config, zones, journal)
    longer = duration_seconds(config.resample) * SECOND if config.resample else step
    if config.resample and changes_bars(rows, step, config.resample, zones.exchange):
        last_close = rows["time"].iloc[-1] + step
        rows = resample(rows, step, config.resample, zones.exchange)
        if last_close < rows["time"].iloc[-1] + longer:
            journal.warnings.append(f"The last bar of {config.resample} {UNFINISHED}")
    return _in_units(rows, longer, specification, journal.warnings, has_opens=False)


def _off_grid(series: ContinuousSeries, specification: Specification) -> InstrumentHistory:
    """Of bars whose tick size is not known, which are therefore still in points."""
    rows = series.rows
    notes = series_warnings(series)
    has_level = UNADJUSTED in rows or (rows["contract"].notna().any() and not series.is_adjusted)
    if not has_level:
        notes.append(NO_LEVEL)
    if not has_level and rows["contract"].isna().all() and not rows["is_roll"].any():
        notes.append(NO_ROLLS)
    traded = rows[UNADJUSTED].ffill() if UNADJUSTED in rows else rows["close"] + rows["shift"]
    rows = with_columns(rows, **{TRADED: traded if has_level else np.nan})
    history = _in_units(rows, series.step, specification, notes, has_opens=True)
    sides = _sides(history)
    return dataclasses.replace(history, can_buy=sides.can_buy, can_sell=sides.can_sell)


def _sides(history: InstrumentHistory) -> Sides:
    sides, _ = sides_of(history.day, history.high, history.low, history.close, history.volume)
    return sides


def _in_units(
    rows: pd.DataFrame, step: int, specification: Specification, notes: list[str], *, has_opens: bool
) -> InstrumentHistory:
    """A bar can be traded unless its volume is 0 where an earlier one's was not, as in a forward-filled holiday."""
    volume = rows["volume"].to_numpy(np.float32)
    can_trade = ~((volume == 0) & np.logical_or.accumulate(volume > 0))
    first_close = rows["close"].iloc[0]

    def gains(name: str) -> Any:
        return gains_in_units(rows[name].to_numpy(), first_close, specification.multiplier, specification.symbol)

    prices = {name: gains(name) for name in PRICES} if has_opens else dict.fromkeys(PRICES, gains("close"))
    extras = [name for name in rows.columns if name.startswith(EXTRA)]
    return InstrumentHistory(
        specification=specification,
        bar_seconds=step // SECOND,
        opens=rows["time"].to_numpy(),
        day=rows["day"].to_numpy(),
        **prices,
        has_opens=has_opens,
        can_buy=can_trade,
        can_sell=can_trade,
        is_roll=rows["is_roll"].to_numpy(),
        notional=np.abs(rows[TRADED].to_numpy()) * specification.multiplier,
        volume=volume,
        columns={name.removeprefix(EXTRA): rows[name].to_numpy() for name in extras},
        warnings=tuple(notes),
    )
