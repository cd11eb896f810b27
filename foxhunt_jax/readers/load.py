"""Files or frames to checked bars."""

import dataclasses
from typing import Any

import numpy as np

from foxhunt_jax.market import clock
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.clock import SECOND, Exchange
from foxhunt_jax.market.config import DataConfig
from foxhunt_jax.market.instrument import Instrument, InstrumentConfig, instrument_keys
from foxhunt_jax.market.rolls.level import false_levels
from foxhunt_jax.market.rows import END, EXTRA, PRICES
from foxhunt_jax.market.sampling.closes import closes_of
from foxhunt_jax.market.sampling.finer import finer_bars
from foxhunt_jax.readers.formats.files import within_memory
from foxhunt_jax.readers.joined.join import check_names_differ, read_joined
from foxhunt_jax.readers.joined.other import Other, as_others
from foxhunt_jax.readers.journal import ask_for_zone
from foxhunt_jax.readers.report import JoinedFile, Report, describe
from foxhunt_jax.readers.series.build import read_series
from foxhunt_jax.readers.series.continuous import ContinuousSeries
from foxhunt_jax.readers.series.data_warnings import series_warnings

AnyInstrument = str | InstrumentConfig | Instrument | dict[str, Any] | None


def load_bars(source: Any, instrument: AnyInstrument = None, *, config: DataConfig | None = None, **keys: Any) -> Bars:
    """One continuous series from a path, several paths, a folder, or a pandas or polars frame.

    `instrument` may be left out if the file has symbols. `keys` are those of `DataConfig`, and override `config`.
    """
    config = data_config(config, keys)
    series = read_series(source, instrument_config(instrument), config, to_trade=True)
    return to_bars(series, config)


@within_memory()
def to_bars(series: ContinuousSeries, config: DataConfig) -> Bars:
    """A series that was read `to_trade`, as arrays."""
    assert series.instrument is not None
    rows = series.rows
    time = rows["time"].to_numpy()
    extras = [name for name in rows.columns if name.startswith(EXTRA)]  # copied, as they may be views of a user's frame
    finer, finer_rows = (None, None) if series.finer_rows is None else finer_bars(series.finer_rows, time)
    return Bars(
        instrument=series.instrument,
        bar_seconds=series.step // SECOND,
        time=clock.index(time),
        **{name: rows[name].to_numpy() for name in (*PRICES, "shift", "is_roll")},
        volume=rows["volume"].to_numpy(np.float32),
        contract=rows["contract"].array.remove_unused_categories(),
        trading_day=rows["day"].to_numpy().view("M8[D]"),
        second_of_day=series.zones.exchange.second_of_day(time),
        columns={name.removeprefix(EXTRA): rows[name].to_numpy(copy=True) for name in extras},
        read_with=config.model_copy(update={"irregular": True}) if END in rows else config,
        warnings=tuple(series_warnings(series)),
        inner_gap=rows["inner_gap"].to_numpy() if "inner_gap" in rows else None,
        finer=finer,
        finer_rows=finer_rows,
        is_adjusted=series.is_adjusted,
        end=_ends(series),
        is_from_ticks=series.journal.sources[0].has_ticks,
        epoch_zone=series.journal.sources[0].epoch_zone,
        is_level_false=false_levels(rows, series.is_adjusted),
        are_days_in_doubt=series.zones.are_days_in_doubt,
        calendar=series.usual_calendar,
    )


@within_memory()
def inspect_bars(
    source: Any, instrument: AnyInstrument = None, *, config: DataConfig | None = None, others: Any = None, **keys: Any
) -> Report:
    """What `load_bars` would read. It needs no zone and no instrument, and warns of hidden rolls without stopping.

    `others` are sources to join, as a list or by name. Joining does need the zone.
    """
    wanted = instrument_config(instrument)
    config = data_config(config, keys)
    series = read_series(source, wanted, config, to_trade=False)
    report = describe(series)
    to_join = as_others(others)
    return _with_joined(report, series, to_join, wanted, config) if to_join else report


def _with_joined(
    report: Report, series: ContinuousSeries, others: list[Other], wanted: InstrumentConfig, config: DataConfig
) -> Report:
    if not series.zones.is_zoned:
        raise ask_for_zone(series.journal)
    hours = instrument_keys(wanted, series.root)
    exchange = Exchange(hours["timezone"], hours["day_start"])
    closes = closes_of(
        series.rows["time"].to_numpy(), series.rows["day"].to_numpy(), series.step, exchange, _ends(series)
    )
    files = read_joined(others, closes, config)
    check_names_differ(report.columns, [(each.other, each.file) for each in files])
    return dataclasses.replace(
        report,
        joined=[JoinedFile(each.file.files, each.file.read_as, each.features) for each in files],
        warnings=[*report.warnings, *(warning for each in files for warning in each.warnings)],
    )


def _ends(series: ContinuousSeries) -> clock.Times | None:
    return series.rows[END].to_numpy() if END in series.rows else None


def data_config(config: DataConfig | None, keys: dict[str, Any]) -> DataConfig:
    """`config` with those of `keys` that are not None laid over it."""
    given = {key: value for key, value in keys.items() if value is not None}
    return DataConfig.checked((config or DataConfig()).model_dump() | given)


def instrument_config(instrument: AnyInstrument) -> InstrumentConfig:
    if isinstance(instrument, dict):
        return InstrumentConfig.checked(instrument)
    if isinstance(instrument, Instrument | InstrumentConfig):
        return InstrumentConfig(**instrument.model_dump())
    return InstrumentConfig(symbol=(instrument or "").strip() or None)
