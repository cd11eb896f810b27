"""The bars, specifications and exchange rates of many instruments to one checked `Panel`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from foxhunt_jax.errors import InputError, listed
from foxhunt_jax.market import clock
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.config import DataConfig
from foxhunt_jax.market.panel import Panel
from foxhunt_jax.market.portfolio.alignment import align
from foxhunt_jax.market.portfolio.history import InstrumentHistory, history_of, specification_of
from foxhunt_jax.market.portfolio.rates import stale_rate_warnings
from foxhunt_jax.readers.formats.files import within_memory
from foxhunt_jax.readers.load import AnyInstrument, data_config, instrument_config
from foxhunt_jax.readers.panel.data_warnings import portfolio_warnings
from foxhunt_jax.readers.panel.fx import read_rates
from foxhunt_jax.readers.panel.series import read_history
from foxhunt_jax.readers.panel.specifications import InstrumentsFile, Listing, read_instruments, resolve_listings
from foxhunt_jax.readers.panel.split import InstrumentRows, bar_tables, split_by_instrument
from foxhunt_jax.readers.panel.symbols import Naming
from foxhunt_jax.readers.series.build import NoBarsError

Shares = dict[str, list[InstrumentRows]]  # by symbol
APPLIED_IN_READING = ("start", "end", "resample")


@within_memory()
def load_panel(
    source: Any,
    instruments: Any = None,
    fx: Any = None,
    *,
    config: DataConfig | None = None,
    instrument: AnyInstrument = None,
    **keys: Any,
) -> Panel:
    """Many instruments on one clock, from a long table, a folder, or a dict of frames or of `Bars` by symbol.

    `instruments` and `fx` are paths or frames. The costs and the margin of `instrument` are laid over those of every
    instrument, and its symbol keeps only that one. `keys` are those of `DataConfig`, and override `config`.
    """
    config = data_config(config, keys)
    wanted = instrument_config(instrument)
    file = read_instruments(instruments, config.decimal)
    rates = read_rates(fx, config)
    loaded, unread = _loaded_and_unread(source, wanted.symbol)
    tables = bar_tables(unread, config, other_files=[instruments, fx])
    shares = split_by_instrument(tables, Naming(file.rows.keys(), wanted.symbol), config)
    symbols = sorted({*shares, *loaded})
    if not symbols:
        raise InputError(f"There are no bars of {wanted.symbol or 'any instrument'}. Check the files and --instrument.")
    listings = resolve_listings(symbols, _with_rows_of(loaded, file), wanted)
    histories = [_of_loaded(bars, listings[symbol], config) for symbol, bars in loaded.items()]
    read, left_out = _read_histories(shares, listings, config)
    histories += read
    _check_columns_have_numbers(histories, config)
    panel = align(histories, rates, config)
    notes = [*file.notes, *_file_notes(shares), *left_out, *panel.warnings, *portfolio_warnings(histories)]
    notes += stale_rate_warnings(histories, rates)
    return dataclasses.replace(panel, warnings=tuple(notes))


def _loaded_and_unread(source: Any, wanted: str | None) -> tuple[dict[str, Bars], Any]:
    """The `Bars` in `source` by symbol, and all the rest of it."""
    if isinstance(source, Bars):
        source = [source]
    if isinstance(source, list | tuple) and source and all(isinstance(each, Bars) for each in source):
        pairs = [(bars.instrument.symbol, bars) for bars in source]
    elif isinstance(source, Mapping):
        pairs = [(str(key).strip().upper(), value) for key, value in source.items()]
    else:
        return {}, source
    symbols = [symbol for symbol, _ in pairs]
    if repeated := sorted({symbol for symbol in symbols if symbols.count(symbol) > 1}):
        raise InputError(f"The bars of {listed(repeated)} are given twice. Give each instrument once.")
    kept = {symbol: value for symbol, value in pairs if wanted in (None, symbol)}
    loaded = {symbol: value for symbol, value in kept.items() if isinstance(value, Bars)}
    return loaded, {symbol: value for symbol, value in kept.items() if symbol not in loaded}


def _with_rows_of(loaded: dict[str, Bars], file: InstrumentsFile) -> InstrumentsFile:
    """`Bars` bring their own specification, which the file may change."""
    rows = dict(file.rows)
    for symbol, bars in loaded.items():
        own = bars.instrument.model_dump() | {"symbol": symbol}
        rows[symbol] = own | {"asset_class": specification_of(bars.instrument).asset_class} | rows.get(symbol, {})
    return file._replace(rows=rows)


def _of_loaded(bars: Bars, listing: Listing, config: DataConfig) -> InstrumentHistory:
    symbol = listing.specification.symbol
    if not len(bars):
        raise InputError(f"{symbol} has no bars. Leave it out.")
    for key in APPLIED_IN_READING:
        if getattr(config, key) not in (None, getattr(bars.read_with, key)):
            raise InputError(f"The bars of {symbol} are already loaded, so give data.{key} to load_bars instead.")
    for name in config.file_columns:
        if name not in bars.columns:
            raise InputError(f"The bars of {symbol} have no column {name!r}. Correct {config.key_of(name)}.")
    return history_of(bars, listing.specification)


def _read_histories(
    shares: Shares, listings: dict[str, Listing], config: DataConfig
) -> tuple[list[InstrumentHistory], list[str]]:
    """Also a warning of the instruments that have no bar between `start` and `end`."""
    known_step = _usual_step(shares)
    histories = []
    outside = {}
    for symbol in sorted(shares):
        try:
            histories.append(read_history(shares[symbol], listings[symbol], config, known_step))
        except NoBarsError as error:
            outside[symbol] = error
    if outside and not histories:
        raise next(iter(outside.values()))
    return histories, [f"{listed(list(outside))}: left out, with no bar between start and end"] if outside else []


def _usual_step(shares: Shares) -> int | None:
    """That of the instrument with the most rows."""
    if not shares:
        return None
    longest = max(shares.values(), key=lambda own: sum(len(share.rows) for share in own))
    return clock.usual_step(np.concatenate([share.rows["time"].to_numpy() for share in longest]))


def _check_columns_have_numbers(histories: list[InstrumentHistory], config: DataConfig) -> None:
    for name in config.file_columns:
        if all(np.isnan(history.columns[name]).all() for history in histories):
            raise InputError(
                f"The column {name!r} is empty in all of the bars. Fill it in, or take it out of {config.key_of(name)}."
            )


def _file_notes(shares: Shares) -> list[str]:
    """Once for each file, however many instruments it holds."""
    files = {id(share.file): share.file for own in shares.values() for share in own}
    notes: list[str] = []
    for file in files.values():
        notes += file.notes
        notes += [f"{file.name}: dropped {count:,} rows {reason}" for reason, count in file.dropped.items() if count]
    return notes
