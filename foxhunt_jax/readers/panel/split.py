"""Files and frames to the rows of each instrument."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.config import DataConfig
from foxhunt_jax.market.panel import CARRY
from foxhunt_jax.market.portfolio.alignment import check_size
from foxhunt_jax.market.rows import EXTRA, with_columns
from foxhunt_jax.readers.formats import vendors
from foxhunt_jax.readers.formats.files import read_tables
from foxhunt_jax.readers.formats.numbers import read_numbers
from foxhunt_jax.readers.formats.table import FRAME_SOURCE, Table, plain
from foxhunt_jax.readers.panel.columns import RANGE_PRICES, has_only_closes, rows_by_code
from foxhunt_jax.readers.panel.symbols import UNNAMED, Naming, sole_symbol, symbols_of_rows
from foxhunt_jax.readers.rows.read import Source, read_rows


class InstrumentRows(NamedTuple):
    """One instrument's share of one file."""

    rows: pd.DataFrame  # as `read_rows` gives them
    file: Source
    has_opens: bool


def bar_tables(source: Any, config: DataConfig, other_files: list[Any]) -> Iterator[tuple[str | None, Table]]:
    """Each table, with its key if `source` is a dict. A folder of bars may also hold the `other_files`."""
    if isinstance(source, Mapping):
        for key, value in source.items():
            for table in read_tables(value, config):
                name = f"{FRAME_SOURCE} of {key}" if table.source == FRAME_SOURCE else table.source
                yield str(key).strip().upper(), dataclasses.replace(table, source=name)
        return
    given = source if isinstance(source, list | tuple) else [source]
    skipped = _paths(other_files) - _paths(given)  # one workbook may hold them all
    for table in read_tables(source, config):
        if Path(table.source).resolve() not in skipped:
            yield None, table


def _paths(sources: Iterable[Any]) -> set[Path]:
    return {Path(file).expanduser().resolve() for file in sources if isinstance(file, str | os.PathLike)}


def split_by_instrument(
    tables: Iterator[tuple[str | None, Table]], naming: Naming, config: DataConfig
) -> dict[str, list[InstrumentRows]]:
    shares: dict[str, list[InstrumentRows]] = {}
    for key, table in tables:
        for symbol, share in _split_table(table, key, naming, config):
            shares.setdefault(symbol, []).append(share)
        check_size(len(shares))
    if UNNAMED in shares:
        return {sole_symbol(shares[UNNAMED][0].file.name, len(shares) > 1, naming): shares[UNNAMED]}
    return {symbol: own for symbol, own in shares.items() if naming.wanted in (None, symbol)}


def _split_table(table: Table, key: str | None, naming: Naming, config: DataConfig) -> list[tuple[str, InstrumentRows]]:
    table = dataclasses.replace(table, decimal=table.decimal or config.decimal)
    filled, has_open = _with_all_prices(_with_carry(table))
    rows, file = read_rows(filled, config)
    rows = _without_level_columns(rows, config)
    codes, symbols = symbols_of_rows(table, rows.index.to_numpy(), key, naming)
    is_named = np.array([bool(symbol) for symbol in symbols])[codes]
    groups = rows_by_code(codes, is_named)
    check_size(len(groups))
    shares = []
    for code, places in groups.items():
        own = _with_own_labels(rows.iloc[places], symbols[code])
        shares.append((symbols[code], InstrumentRows(own, file, _has_opens(table, own, has_open))))
    return shares


def _with_carry(table: Table) -> Table:
    """Carry is read as numbers under its own name, however it is spelled."""
    name = table.find(CARRY)
    if name is None:
        return table
    carry = pa.array(read_numbers(table, name), from_pandas=True)
    return dataclasses.replace(table, cells=table.cells.set_column(table.names.index(name), CARRY, carry))


def _with_all_prices(table: Table) -> tuple[Table, NDArray[np.bool_]]:
    """The close stands in for the other prices of a row that has none of them. Also, which rows had their own."""
    close_name = table.find(*vendors.PRICES["close"])
    if close_name is None:
        raise InputError(f"{table.source} has no close column among {table.names[:12]}. Name them date,symbol,close.")
    cells = table.cells
    close = read_numbers(table, close_name)
    if has_only_closes(table):
        for role in RANGE_PRICES:
            cells = cells.append_column(role, pa.array(close))
        return dataclasses.replace(table, cells=cells), np.zeros(len(cells), bool)
    names = [name for role in RANGE_PRICES if (name := table.find(*vendors.PRICES[role]))]
    has_open = np.logical_or.reduce([cells[name].is_valid().to_numpy() for name in names])
    if (cells[close_name].is_valid().to_numpy() & ~has_open).any():
        for name in names:
            filled = np.where(has_open, read_numbers(table, name), close)
            cells = cells.set_column(table.names.index(name), name, pa.array(filled, from_pandas=True))
    return dataclasses.replace(table, cells=cells), has_open


def _has_opens(table: Table, rows: pd.DataFrame, has_open: NDArray[np.bool_]) -> bool:
    own = has_open[rows.index]
    if own.any() and not own.all():
        raise InputError(
            f"{table.place(rows.index[own.argmin()])}: the row has only a close, but others of its instrument have an "
            "open, a high and a low. Fill them in, or keep only the closes of that instrument."
        )
    return bool(own.any())


def _without_level_columns(rows: pd.DataFrame, config: DataConfig) -> pd.DataFrame:
    """The unadjusted close has a meaning of its own, so it is no column of the panel unless a key names it."""
    extras = [name.removeprefix(EXTRA) for name in rows.columns if name.startswith(EXTRA)]
    unwanted = [name for name in extras if plain(name) in vendors.UNADJUSTED and name not in config.file_columns]
    return rows.drop(columns=[EXTRA + name for name in unwanted])


def _with_own_labels(rows: pd.DataFrame, symbol: str) -> pd.DataFrame:
    """Only this instrument's labels. Its bare symbol is taken out of them, lest it be read as a contract."""
    labels = rows["label"].array
    codes, used = pd.factorize(labels.codes)
    cells = [label.partition("\t") for label in labels.categories[used].tolist()]
    texts = [("" if named.upper() == symbol else named) + tab + rest for named, tab, rest in cells]
    merged, categories = pd.factorize(pd.Index(texts))
    return with_columns(rows, label=pd.Categorical.from_codes(merged[codes], categories, validate=False))
