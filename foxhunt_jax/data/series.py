"""Gathered rows to one continuous series, for trading or only for a look."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from foxhunt_jax.data import checks, clock
from foxhunt_jax.data.clock import Exchange
from foxhunt_jax.data.config import DataConfig, duration_seconds
from foxhunt_jax.data.gather import Journal, ask_for_zone, gather
from foxhunt_jax.data.instruments import CME, PRESETS, Instrument, InstrumentConfig, resolve_instrument
from foxhunt_jax.data.resample import resample
from foxhunt_jax.data.rolls import roll, with_rolls
from foxhunt_jax.data.rows import PRICES, with_columns
from foxhunt_jax.data.seams import SEASONS, find_seams, jumps
from foxhunt_jax.data.spellings import DAY, SECOND
from foxhunt_jax.errors import InputError

UNFINISHED = "may be unfinished: the rows end before it does"

_IF_JUMPS_RECUR = (
    'Set data.rolls to the roll times, to "detect" to take these, or to "none" if the prices are adjusted.'
)
_IF_JUMPS_ARE_LONE = (
    "They do not recur, so they may be real moves. Only if the contract changed there, give those times in "
    'data.rolls; if it did not, set that to "none".'
)


@dataclass(frozen=True)
class Calendar:
    """How to read and write the series' times."""

    exchange: Exchange
    user_zone: str  # of the times that the user types
    is_zoned: bool

    def iso(self, time: int) -> str:
        return pd.Timestamp(time, tz="UTC" if self.is_zoned else None).isoformat()


@dataclass(frozen=True)
class Series:
    rows: pd.DataFrame  # shifted prices, in ticks if there is an instrument and else in points
    root: str | None
    instrument: Instrument | None
    step: int  # nanoseconds
    calendar: Calendar
    journal: Journal
    every_contract: pd.DataFrame  # the rows before any was chosen, cut, shifted or resampled; in points

    def points(self, price: float) -> float:
        """A price of `rows` as the market quotes it, without the noise of the multiplication."""
        return float(f"{price * (self.instrument.tick_size if self.instrument else 1):.13g}")


def read_series(
    source: Any, wanted: InstrumentConfig, config: DataConfig, *, to_trade: bool, known_step: int | None = None
) -> Series:
    """`to_trade` insists on a zone, an instrument and no hidden rolls; without it, their lack is a warning."""
    rows, root, step, journal = gather(source, wanted.symbol, config, known_step)
    instrument = _instrument(wanted, root, journal, to_trade)
    calendar = _calendar(wanted, config, journal, to_trade)
    rows = every = with_columns(rows, day=calendar.exchange.day(rows["time"].to_numpy()))
    rows = journal.kept(rows, roll(rows, journal.where), "of contracts other than the front one")
    rows = journal.kept(rows, _between(rows, config, calendar, journal), "outside start and end")
    rows, widened = checks.widen_ranges(rows, step >= DAY, journal.where)
    if widened:
        journal.warnings.append(f"{widened:,} bars had an open or close outside their range, which was widened")
    rows = checks.in_ticks(rows, instrument, journal.where) if instrument else rows
    series = Series(rows, root, instrument, step, calendar, journal, every)
    rows = _shifted(_with_hidden_rolls(series, config, to_trade))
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


def _calendar(wanted: InstrumentConfig, config: DataConfig, journal: Journal, to_trade: bool) -> Calendar:
    exchange = Exchange(wanted.timezone or CME["timezone"], wanted.day_start or CME["day_start"])
    if all(about.is_dates for about in journal.sources):
        return Calendar(clock.DATES, "UTC", is_zoned=True)
    if journal.sources[0].zone is not None:
        return Calendar(exchange, config.timezone or "UTC", is_zoned=True)
    if to_trade:
        raise ask_for_zone(journal)
    journal.warnings.append(f"{ask_for_zone(journal)} For this report they were taken as the exchange's.")
    return Calendar(exchange._replace(zone="UTC"), "UTC", is_zoned=False)


def _between(rows: pd.DataFrame, config: DataConfig, calendar: Calendar, journal: Journal) -> pd.DataFrame:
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
    if isinstance(config.rolls, tuple):
        if rows["is_roll"].any():
            raise InputError(f"{series.journal.files} names its contracts, which give the rolls. Remove data.rolls.")
        at = _bars_at(series, config.rolls)
    elif config.rolls == "none" or rows["is_roll"].any():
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
