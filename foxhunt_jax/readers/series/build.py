"""Gathered rows to one continuous series, for trading or only for inspection."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from foxhunt_jax.errors import InputError
from foxhunt_jax.market import clock
from foxhunt_jax.market.bars import FOLLOWS_ROLL
from foxhunt_jax.market.clock import DAY, SECOND, Exchange
from foxhunt_jax.market.config import DataConfig, bar_count, duration_seconds
from foxhunt_jax.market.hours.closures import Closures
from foxhunt_jax.market.hours.keys import CME_SESSION
from foxhunt_jax.market.hours.usual import with_whole_sessions
from foxhunt_jax.market.instrument import Instrument, InstrumentConfig, instrument_keys, resolve_instrument
from foxhunt_jax.market.presets.table import PRESETS
from foxhunt_jax.market.rolls.level import with_unadjusted_level
from foxhunt_jax.market.rolls.rule import roll
from foxhunt_jax.market.rows import END, EXTRA, MADE_FROM, PRICES, UNADJUSTED, with_columns
from foxhunt_jax.market.sampling.closes import CME_EXCHANGE
from foxhunt_jax.market.sampling.irregular import with_distinct_opens
from foxhunt_jax.market.sampling.resample import changes_bars, resample
from foxhunt_jax.readers.contracts import preset_in_name
from foxhunt_jax.readers.formats.files import within_memory
from foxhunt_jax.readers.journal import Journal, ask_for_zone
from foxhunt_jax.readers.prices.grid import in_ticks, is_on_grid
from foxhunt_jax.readers.prices.sizes import check_prices_fit, with_its_lot
from foxhunt_jax.readers.prices.spikes import spikes_between
from foxhunt_jax.readers.rows import checks
from foxhunt_jax.readers.rows.gather import gather
from foxhunt_jax.readers.series.continuous import ContinuousSeries, TimeZones
from foxhunt_jax.readers.series.hidden_rolls import with_hidden_rolls
from foxhunt_jax.readers.times.days import clock_of_dates, with_days
from foxhunt_jax.readers.times.nights import check_nights_join

UNFINISHED = "may be unfinished: the rows end before it does"  # ends a warning that live trading looks for


class NoBarsError(InputError):
    """None is between `start` and `end`, which a portfolio allows of some of its instruments."""


@within_memory()
def read_series(
    source: Any, wanted: InstrumentConfig, config: DataConfig, *, to_trade: bool, known_step: int | None = None
) -> ContinuousSeries:
    """`to_trade` insists on a zone, an instrument and no hidden rolls; without it, their lack is a warning."""
    rows, root, step, journal = gather(source, wanted, config, known_step)
    instrument = _instrument(wanted, root, journal, to_trade)
    if root in PRESETS and wanted.multiplier is None:
        check_prices_fit(rows, PRESETS[root], journal.files)
    zones = time_zones(instrument_keys(wanted, root), config, journal, to_trade)
    return with_its_lot(
        continuous_series(rows, root, instrument, step, zones, journal, config, to_trade), wanted, to_trade
    )


@within_memory()
def read_untraded_series(source: Any, wanted: InstrumentConfig, config: DataConfig) -> ContinuousSeries:
    """A market that is only watched. It needs a zone and no hidden rolls, but no instrument and no grid of ticks."""
    rows, root, step, journal = gather(source, wanted, config)
    instrument = _preset_that_fits(root or preset_in_name(journal.sources[0].name), rows)
    zones = time_zones(instrument_keys(wanted, root), config, journal, to_trade=True)
    root = instrument.symbol if instrument else root
    return continuous_series(rows, root, instrument, step, zones, journal, config, to_trade=True)


def _preset_that_fits(root: str | None, rows: pd.DataFrame) -> Instrument | None:
    """A preset's roll dates let hidden rolls be looked for. Prices off its grid are adjusted, or another market's."""
    if root not in PRESETS:
        return None
    instrument = resolve_instrument(InstrumentConfig(symbol=root))
    return instrument if is_on_grid(rows, instrument.tick_size) else None


def continuous_series(
    rows: pd.DataFrame,
    root: str | None,
    instrument: Instrument | None,
    step: int,
    zones: TimeZones,
    journal: Journal,
    config: DataConfig,
    to_trade: bool,
) -> ContinuousSeries:
    """Gathered rows, checked, rolled, cut and resampled."""
    rows, zones = with_days(rows, step, zones, config, journal)
    is_said_adjusted = config.rolls == "none" or all(file.is_adjusted for file in journal.sources)
    series = ContinuousSeries(
        rows=rows,
        root=root,
        instrument=instrument,
        step=step,
        zones=zones,
        journal=journal,
        every_contract=rows,
        is_adjusted=is_said_adjusted or FOLLOWS_ROLL in rows or _differs_from_unadjusted(rows),
    )
    series = replace(series, rows=_checked_front_rows(series, config))
    series = replace(series, rows=with_hidden_rolls(series, config, to_trade))
    series = replace(series, rows=_shifted(series))
    if step < DAY and config.trading_days == "calendar":
        check_nights_join(series.rows, clock_of_dates(zones, config), journal)
    _check_columns_have_numbers(series, config)
    return _resampled(series, config.resample) if config.resample else series


def _instrument(wanted: InstrumentConfig, root: str | None, journal: Journal, to_trade: bool) -> Instrument | None:
    try:
        return resolve_instrument(wanted, root)
    except InputError as error:
        if to_trade or root in PRESETS:
            raise InputError(f"{journal.files}: {error}") from None
        journal.warnings.append(f"Prices were not checked against a tick size. {error}")
        return None


def time_zones(hours: dict[str, Any], config: DataConfig, journal: Journal, to_trade: bool) -> TimeZones:
    """`hours` are as `instrument_keys` gives them."""
    exchange = Exchange(hours["timezone"], hours["day_start"])
    closures = Closures.of(hours)
    if all(file.is_dates for file in journal.sources):
        return TimeZones(clock.DATES, "UTC", is_zoned=True, closures=closures)
    if journal.sources[0].zone is not None:
        return TimeZones(exchange, config.timezone or "UTC", is_zoned=True, closures=closures)
    if to_trade:
        raise ask_for_zone(journal)
    journal.warnings.append(f"{ask_for_zone(journal)} For this report they were taken as the exchange's.")
    return TimeZones(exchange._replace(zone="UTC"), "UTC", is_zoned=False, closures=closures)


def _differs_from_unadjusted(rows: pd.DataFrame) -> bool:
    if UNADJUSTED not in rows:
        return False
    difference = (rows[UNADJUSTED] - rows["close"]).abs()
    return bool((difference > 1e-6 * rows["close"].abs()).any())


def _checked_front_rows(series: ContinuousSeries, config: DataConfig) -> pd.DataFrame:
    """The front contract's rows from `start` to `end`, in ticks if there is an instrument."""
    journal = series.journal
    front = roll(series.rows, series.is_adjusted, journal.where)
    front = journal.kept(series.rows, front, "of contracts other than the front one")
    if END in front:
        are_closes = journal.sources[0].stamp == "close"
        front = with_distinct_opens(front, series.zones.exchange, are_closes)
    rows = journal.kept(front, rows_between(front, config, series.zones, journal), "outside start and end")
    if UNADJUSTED in rows and rows[UNADJUSTED].isna().all():
        rows = rows.drop(columns=UNADJUSTED)
    rows, widened = checks.widen_ranges(rows, series.step >= DAY, journal.where)
    _check_spikes(series, front, rows, config)
    if widened:
        journal.warnings.append(f"{widened:,} bars had an open or close outside their range, which was widened")
    return in_ticks(rows, series.instrument, journal.where) if series.instrument else rows


def _check_spikes(series: ContinuousSeries, front: pd.DataFrame, kept: pd.DataFrame, config: DataConfig) -> None:
    """The bars outside `start` and `end` show what is usual and what is undone, but their own spikes do no harm."""
    first, last = np.searchsorted(front["time"].to_numpy(), kept["time"].to_numpy()[[0, -1]])
    bar_seconds = series.step // SECOND
    for problem in spikes_between(front, range(first, last + 1), bar_seconds, series.tick_size, series.journal.where):
        if config.spikes != "keep":
            raise InputError(f'{problem} Correct or delete the rows; if they are real, set data.spikes to "keep".')
        series.journal.warnings.append(f"{problem} It was kept, by data.spikes.")


def rows_between(rows: pd.DataFrame, config: DataConfig, zones: TimeZones, journal: Journal) -> pd.DataFrame:
    """Cut after the contracts are chosen, so that the first day kept still follows the day before it."""
    if not config.start and not config.end:
        return rows
    time = rows["time"].to_numpy()
    end = config.end
    if end and clock.is_bare_date(end):
        end = f"{pd.Timestamp(end).date()} 23:59:59.999999"
    first = np.searchsorted(time, clock.instant(config.start, zones.user_zone)) if config.start else 0
    last = np.searchsorted(time, clock.instant(end, zones.user_zone), side="right") if end else len(time)
    if first >= last:
        raise NoBarsError(
            f"{journal.files}: no bar is between --start and --end. "
            f"The bars run from {zones.iso(time[0])} to {zones.iso(time[-1])}."
        )
    kept = rows.iloc[first:last]
    shift = kept["shift"] - kept["shift"].iloc[0]
    is_roll = np.append(False, kept["is_roll"].iloc[1:])
    return kept.assign(shift=shift, is_roll=is_roll)


def _shifted(series: ContinuousSeries) -> pd.DataFrame:
    """Prices without their roll gaps, and the `shift` that gives back the traded price."""
    rows = series.rows
    if rows["is_roll"].any():
        rows = rows.assign(**{name: rows[name] - rows["shift"] for name in PRICES})
    if series.is_adjusted and UNADJUSTED in rows:
        rows = with_unadjusted_level(rows, series.tick_size, series.journal.where)
    if FOLLOWS_ROLL in rows:
        rows = with_columns(rows, is_roll=np.append(False, rows[FOLLOWS_ROLL].iloc[1:]))
    return rows


def _check_columns_have_numbers(series: ContinuousSeries, config: DataConfig) -> None:
    for name in config.file_columns:
        if series.rows[EXTRA + name].isna().all():
            raise InputError(
                f"{series.journal.files}: the column {name!r} is empty in all of the bars. Fill it in, or take it out "
                f"of {config.key_of(name)}."
            )


def _check_irregular(series: ContinuousSeries, size: str) -> None:
    """Bars of a count have been built already. Others cannot be cut at the times that they straddle."""
    count = bar_count(size)
    if count is None:
        raise InputError(
            f"{series.journal.files}: the bars are by volume, ticks or range, so they do not nest in bars of {size}. "
            "Leave data.resample out, or give the trades."
        )
    if series.rows["volume" if count.is_volume else MADE_FROM].iloc[-1] < count.amount:
        series.journal.warnings.append(f"The last bar of {size} {UNFINISHED}")


def _is_bar_due_before(series: ContinuousSeries, end: int) -> bool:
    """After the last row. A few days' rows may not show all the hours, so each session counts in full."""
    last = int(series.rows["time"].iloc[-1])
    if last + series.step >= end:
        return False
    if series.instrument is None or series.zones.closures is None or series.step >= DAY:
        return True
    return with_whole_sessions(series.usual_calendar, _sessions(series.instrument)).expected_after(last) < end


def _sessions(instrument: Instrument) -> tuple[str, ...]:
    is_on_cme = Exchange.of(instrument) == CME_EXCHANGE
    return instrument.sessions or ((CME_SESSION,) if is_on_cme else ())


def _resampled(series: ContinuousSeries, size: str) -> ContinuousSeries:
    if END in series.rows:
        _check_irregular(series, size)
        return series
    if not changes_bars(series.rows, series.step, size, series.zones.exchange):
        return series
    step = duration_seconds(size) * SECOND
    rows = resample(series.rows, series.step, size, series.zones.exchange)
    if _is_bar_due_before(series, int(rows["time"].iloc[-1]) + step):
        series.journal.warnings.append(f"The last bar of {size} {UNFINISHED}")
    return replace(series, rows=rows, step=step, finer_rows=series.rows)
