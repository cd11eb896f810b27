"""Gathered rows to one continuous series, for trading or only for a look."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from foxhunt_jax.errors import InputError
from foxhunt_jax.market import clock
from foxhunt_jax.market.clock import DAY, SECOND, Exchange
from foxhunt_jax.market.config import DataConfig, duration_seconds
from foxhunt_jax.market.instrument import CME, PRESETS, Instrument, InstrumentConfig, resolve_instrument
from foxhunt_jax.market.level import with_unadjusted_level
from foxhunt_jax.market.resample import resample
from foxhunt_jax.market.roll_detection import SEASONS, find_seams, jumps
from foxhunt_jax.market.rolls import roll, with_rolls
from foxhunt_jax.market.rows import PRICES, UNADJUSTED, with_columns
from foxhunt_jax.readers import checks
from foxhunt_jax.readers.formats.files import within_memory
from foxhunt_jax.readers.gather import Journal, ask_for_zone, gather
from foxhunt_jax.readers.spikes import spikes_between
from foxhunt_jax.readers.times.daily import name_days, name_midnights

UNFINISHED = "may be unfinished: the rows end before it does"

_IF_JUMPS_RECUR = (
    'Set data.rolls to the roll times, to "detect" to take these, or to "none" if the prices are adjusted.'
)
_IF_JUMPS_ARE_LONE = (
    "They do not recur, so they may be real moves. Only if the contract changed there, give those times in "
    'data.rolls; if it did not, set that to "none".'
)


@dataclass(frozen=True)
class TimeZones:
    """How to read and write the series' times."""

    exchange: Exchange
    user_zone: str  # of the times that the user types
    is_zoned: bool
    are_days_in_doubt: bool = False

    def iso(self, time: int) -> str:
        return pd.Timestamp(time, tz="UTC" if self.is_zoned else None).isoformat()


@dataclass(frozen=True)
class Series:
    rows: pd.DataFrame  # shifted prices, in ticks if there is an instrument and else in points
    root: str | None
    instrument: Instrument | None
    step: int  # nanoseconds
    calendar: TimeZones
    journal: Journal
    every_contract: pd.DataFrame  # the rows before any was chosen, cut, shifted or resampled; in points
    is_adjusted: bool  # the file's prices have no roll gaps

    def points(self, price: float) -> float:
        """A price of `rows` as the market quotes it, without the noise of the multiplication."""
        return float(f"{price * (self.instrument.tick_size if self.instrument else 1):.13g}")


@within_memory()
def read_series(
    source: Any, wanted: InstrumentConfig, config: DataConfig, *, to_trade: bool, known_step: int | None = None
) -> Series:
    """`to_trade` insists on a zone, an instrument and no hidden rolls; without it, their lack is a warning."""
    rows, root, step, journal = gather(source, wanted.symbol, config, known_step)
    instrument = _instrument(wanted, root, journal, to_trade)
    calendar = _calendar(wanted, config, journal, to_trade)
    calendar = _for_daily_bars(calendar, rows, config, journal) if step == DAY else calendar
    rows = every = with_columns(rows, day=calendar.exchange.day(rows["time"].to_numpy()))
    is_adjusted = config.rolls == "none" or _differs_from_unadjusted(rows)
    front = journal.kept(rows, roll(rows, is_adjusted, journal.where), "of contracts other than the front one")
    rows = journal.kept(front, _between(front, config, calendar, journal), "outside start and end")
    rows = rows.drop(columns=UNADJUSTED) if UNADJUSTED in rows and rows[UNADJUSTED].isna().all() else rows
    rows, widened = checks.widen_ranges(rows, step >= DAY, journal.where)
    _check_spikes(front, rows, step, instrument, config, journal)
    if widened:
        journal.warnings.append(f"{widened:,} bars had an open or close outside their range, which was widened")
    rows = checks.in_ticks(rows, instrument, journal.where) if instrument else rows
    series = Series(rows, root, instrument, step, calendar, journal, every, is_adjusted)
    rows = _shifted(_with_hidden_rolls(series, config, to_trade))
    if is_adjusted and UNADJUSTED in rows:
        rows = with_unadjusted_level(rows, instrument.tick_size if instrument else None, journal.where)
    if config.resample and (longer := duration_seconds(config.resample) * SECOND) != step:
        last_close = rows["time"].iloc[-1] + step
        rows, step = resample(rows, step, config.resample, calendar.exchange), longer
        if last_close < rows["time"].iloc[-1] + step:
            journal.warnings.append(f"The last bar of {config.resample} {UNFINISHED}")
    return replace(series, rows=rows, step=step)


def _instrument(wanted: InstrumentConfig, root: str | None, journal: Journal, to_trade: bool) -> Instrument | None:
    try:
        return resolve_instrument(wanted, root)
    except InputError as error:
        if to_trade or root in PRESETS:
            raise InputError(f"{journal.files}: {error}") from None
        journal.warnings.append(f"Prices were not checked against a tick size. {error}")
        return None


def _calendar(wanted: InstrumentConfig, config: DataConfig, journal: Journal, to_trade: bool) -> TimeZones:
    exchange = Exchange(wanted.timezone or CME["timezone"], wanted.day_start or CME["day_start"])
    if all(about.is_dates for about in journal.sources):
        return TimeZones(clock.DATES, "UTC", is_zoned=True)
    if journal.sources[0].zone is not None:
        return TimeZones(exchange, config.timezone or "UTC", is_zoned=True)
    if to_trade:
        raise ask_for_zone(journal)
    journal.warnings.append(f"{ask_for_zone(journal)} For this report they were taken as the exchange's.")
    return TimeZones(exchange._replace(zone="UTC"), "UTC", is_zoned=False)


def _for_daily_bars(calendar: TimeZones, rows: pd.DataFrame, config: DataConfig, journal: Journal) -> TimeZones:
    sources, time = journal.sources, rows["time"].to_numpy()
    if not any(about.has_clock for about in sources):
        return calendar
    if all(about.is_dates for about in sources):
        naming = name_midnights(time, calendar.exchange)
    else:
        stamp = "close" if all(about.stamp == "close" for about in sources) else config.stamp
        naming = name_days(time, calendar.exchange, stamp, config.timezone)
    return replace(calendar, exchange=naming.exchange, are_days_in_doubt=naming.is_in_doubt)


def _differs_from_unadjusted(rows: pd.DataFrame) -> bool:
    return UNADJUSTED in rows and bool(((rows[UNADJUSTED] - rows["close"]).abs() > 1e-6 * rows["close"].abs()).any())


def _check_spikes(
    front: pd.DataFrame,
    kept: pd.DataFrame,
    step: int,
    instrument: Instrument | None,
    config: DataConfig,
    journal: Journal,
) -> None:
    """The bars outside `start` and `end` show what is usual and what is undone, but their own spikes do no harm."""
    first, last = np.searchsorted(front["time"].to_numpy(), kept["time"].to_numpy()[[0, -1]])
    tick_size = instrument.tick_size if instrument else None
    for problem in spikes_between(front, range(first, last + 1), step // SECOND, tick_size, journal.where):
        if config.spikes != "keep":
            raise InputError(f'{problem} Correct or delete the rows; if they are real, set data.spikes to "keep".')
        journal.warnings.append(f"{problem} It was kept, by data.spikes.")


def _between(rows: pd.DataFrame, config: DataConfig, calendar: TimeZones, journal: Journal) -> pd.DataFrame:
    """Cut after the contracts are chosen, so that the first day kept still follows the day before it."""
    if not config.start and not config.end:
        return rows
    time, end = rows["time"].to_numpy(), config.end
    if end and clock.is_bare_date(end):
        end = f"{pd.Timestamp(end).date()} 23:59:59.999999"
    first = np.searchsorted(time, clock.instant(config.start, calendar.user_zone)) if config.start else 0
    last = np.searchsorted(time, clock.instant(end, calendar.user_zone), side="right") if end else len(time)
    if first >= last:
        raise InputError(
            f"{journal.files}: no bar is between --start and --end. "
            f"The bars run from {calendar.iso(time[0])} to {calendar.iso(time[-1])}."
        )
    kept = rows.iloc[first:last]
    return kept.assign(shift=kept["shift"] - kept["shift"].iloc[0], is_roll=np.append(False, kept["is_roll"].iloc[1:]))


def _with_hidden_rolls(series: Series, config: DataConfig, to_trade: bool) -> pd.DataFrame:
    rows = series.rows
    if series.is_adjusted and config.rolls not in (None, "none"):
        raise InputError(f"{series.journal.files} has unadjusted closes, which give the rolls. Remove data.rolls.")
    if isinstance(config.rolls, tuple):
        if rows["is_roll"].any():
            raise InputError(f"{series.journal.files} names its contracts, which give the rolls. Remove data.rolls.")
        at = _bars_at(series, config.rolls)
    elif series.is_adjusted or rows["is_roll"].any():
        return rows
    else:
        at = _detected(series, config.rolls == "detect", to_trade)
    return with_rolls(rows, at, jumps(rows)[at]) if len(at) else rows


def _bars_at(series: Series, moments: tuple[str, ...]) -> np.ndarray:
    """The first bar at or after each time, or of the trading day that a bare date names."""
    rows, zone = series.rows, series.calendar.user_zone
    found = [
        rows["day"].searchsorted(clock.instant(moment, "UTC") // DAY)
        if clock.is_bare_date(moment)
        else rows["time"].searchsorted(clock.instant(moment, zone))
        for moment in moments
    ]
    if outside := [moment for moment, at in zip(moments, found, strict=True) if at in (0, len(rows))]:
        series.journal.warnings.append(f"These times in data.rolls are outside the bars: {', '.join(outside)}")
    return np.setdiff1d(found, [0, len(rows)]).astype(np.intp)


def _detected(series: Series, accept: bool, to_trade: bool) -> np.ndarray:
    rows, journal, none = series.rows, series.journal, np.array([], np.intp)
    if series.instrument is None or series.root not in SEASONS:
        if accept:
            raise InputError(f"Rolls are detected only for {', '.join(SEASONS)}. Give their times in data.rolls.")
        if series.instrument and rows["contract"].isna().all():
            journal.warnings.append(f"{series.root}'s roll dates are not known, so hidden rolls were not looked for")
        return none
    seams = find_seams(rows, SEASONS[series.root], series.step)
    named = zip(rows["time"].to_numpy()[seams.at], jumps(rows)[seams.at] if len(seams.at) else none, strict=True)
    listing = ", ".join(f"{series.calendar.iso(time)} ({series.points(jump):+g})" for time, jump in named)
    if accept:
        taken = f". These jumps now make no P&L, even if they were real moves: {listing}" * bool(listing)
        journal.warnings.append(f"Rolls were detected in {len(seams.at)} of {seams.seasons} roll seasons{taken}")
        return seams.at
    if len(seams.at):
        cure = _IF_JUMPS_RECUR if seams.recur else _IF_JUMPS_ARE_LONE
        found = (
            f"{journal.files}: outsized jumps at {series.root}'s roll dates would be booked as P&L: {listing}. {cure}"
        )
        if seams.recur and to_trade:
            raise InputError(found)
        journal.warnings.append(found)
    elif seams.seasons and rows["contract"].isna().all() and rows["day"].iloc[-1] - rows["day"].iloc[0] > 30:
        journal.warnings.append(
            "The series names no contracts and spans roll dates. No roll gap stands out, but a small one would be "
            'booked as P&L: set data.rolls to the roll times, or to "none" if the prices are adjusted.'
        )
    return none


def _shifted(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(**{name: rows[name] - rows["shift"] for name in PRICES}) if rows["is_roll"].any() else rows
