"""A user's own positions, lined up with the bars."""

import dataclasses
import difflib
import itertools
import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.data import sides, vendors
from foxhunt_jax.data.bars import Bars
from foxhunt_jax.data.config import DataConfig, Stamp
from foxhunt_jax.data.contracts import parse_symbol
from foxhunt_jax.data.files import read_tables, within_memory
from foxhunt_jax.data.load import data_config
from foxhunt_jax.data.numbers import read_numbers
from foxhunt_jax.data.stamps import time_columns
from foxhunt_jax.data.standing import standing_rows
from foxhunt_jax.data.table import Table, distinct_texts, plain
from foxhunt_jax.errors import InputError

ORDER_TYPES = ("market", "limit", "ioc")
URGENCIES = ("patient", "normal", "aggressive")
ORDER_COLUMNS = {"ordertype": (ORDER_TYPES, 0), "urgency": (URGENCIES, 1)}  # the choices, and the default's place
NOT_STRATEGIES = {*ORDER_COLUMNS, *vendors.SYMBOL, *vendors.BOOKKEEPING}
NOT_WHOLE = "which is not a whole number of contracts. Round it, and write 0 for flat."
CHUNK = 2**16  # numbers at a time, to stay in the processor's cache
MOST_AT_ONCE = 2**26  # requests that are laid out in memory together


@dataclasses.dataclass(frozen=True)
class LazyRequests:
    """Stands for `[bars, strategies]` that are too many to lay out, and makes `[:, strategies]` when it is asked."""

    strategies: range
    read: Callable[[slice], NDArray[np.integer]]

    def __getitem__(self, key: tuple[slice, int | slice]) -> NDArray[np.integer]:
        if isinstance(chosen := self.strategies[key[1]], int):
            return self.read(slice(chosen, chosen + 1))[key[0], 0]
        return self.read(slice(chosen.start, chosen.stop))[key[0]]


def _requests(bars: Bars, count: int, read: Callable[[slice], NDArray[np.integer]]) -> NDArray | LazyRequests:
    return read(slice(0, count)) if len(bars) * count <= MOST_AT_ONCE else LazyRequests(range(count), read)


class Positions(NamedTuple):
    """What is requested at the close of each bar."""

    names: tuple[str, ...]
    request: NDArray[np.integer] | LazyRequests  # [bars, strategies], contracts
    order_type: NDArray[np.int8]  # [bars], a place in ORDER_TYPES
    urgency: NDArray[np.int8]  # [bars], a place in URGENCIES
    first: int = 0  # the first bar at which a row of the positions stands


@within_memory()
def load_positions(source: Any, bars: Bars, *, timezone: str | None = None, stamp: Stamp | None = None) -> Positions:
    """Positions from a file, a frame, a Series, or an array [bars] or [bars, strategies].

    A stamped row takes effect at the close of the first bar stamped at or after it, and stands until the next row.
    Bars are stamped by their opens, however their own file was, unless `stamp` is "close". Times with no zone are in
    `timezone`, or else in the one given for the bars. An integer array is neither copied nor scanned.
    """
    config = data_config(bars.read_with, {"positions_timezone": timezone, "positions_stamp": stamp})
    if isinstance(source, pd.Series):
        source = source.to_frame("position")
    if isinstance(source, pd.DataFrame) and _is_lined_up(source, bars, config):
        request = _requests(bars, source.shape[1], lambda part: _whole(source.iloc[:, part].to_numpy(), part.start))
        return _at_the_market(tuple(map(str, source.columns)), request, bars)
    if not isinstance(source, str | os.PathLike) and not hasattr(source, "columns"):
        return _from_array(np.asarray(source), bars)
    table, *others = read_tables(source, config.decimal)
    if others:
        raise InputError(f"{source} holds several files. Give one file of positions.")
    return _from_table(dataclasses.replace(table, decimal=table.decimal or config.decimal), bars, config)


def _is_lined_up(frame: pd.DataFrame, bars: Bars, config: DataConfig) -> bool:
    """Whether a frame is only strategies, on the bars' own index: a sweep's usual input, and too wide to copy."""
    names = {plain(str(name)) for name in frame.columns}
    has_record = len(names) > 1 and bool(names & {"position", *sides.NAMES} or sides.size_column([*names]))
    is_plain = bool(names) and not names & {*NOT_STRATEGIES, *vendors.TIME} and not has_record
    is_numeric = all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in frame.dtypes)
    on_bars = config.positions_stamp == "open" and frame.index.equals(bars.time)
    return is_plain and is_numeric and (on_bars or frame.index.equals(pd.RangeIndex(len(bars))))


def _from_array(array: np.ndarray, bars: Bars) -> Positions:
    if array.ndim not in (1, 2) or len(array) != len(bars) or not array.size or array.dtype.kind not in "iufb":
        raise InputError(
            f"The positions are {array.dtype} of shape {array.shape}, and there are {len(bars):,} bars. "
            "Give numbers with one row for each bar, or rows with timestamps."
        )
    names = ("position",) if array.ndim == 1 else tuple(map(str, range(array.shape[1])))
    numbers = array[:, None] if array.ndim == 1 else array
    if numbers.dtype.kind in "iu":
        return _at_the_market(names, numbers, bars)
    return _at_the_market(names, _requests(bars, len(names), lambda part: _whole(numbers[:, part], part.start)), bars)


def _at_the_market(names: tuple[str, ...], request: NDArray | LazyRequests, bars: Bars) -> Positions:
    order_type, urgency = (np.full(len(bars), default, np.int8) for _, default in ORDER_COLUMNS.values())
    return Positions(names, request, order_type, urgency)


def _whole(numbers: np.ndarray, first_strategy: int = 0) -> NDArray[np.integer]:
    """Floats in the smallest integer type that holds them, laid out in memory as they were."""
    if numbers.dtype.kind in "iu":
        return numbers
    if _copy_exactly(numbers, small := np.empty_like(numbers, np.int8)) is None:
        return small
    if (bad := _copy_exactly(numbers, large := np.empty_like(numbers, np.int32))) is None:
        return large
    raise InputError(
        f"The positions, row {bad[0] + 1}, strategy {first_strategy + bad[1]}: {numbers[bad]}, {NOT_WHOLE}"
    )


def _copy_exactly(numbers: np.ndarray, whole: np.ndarray) -> tuple[int, int] | None:
    """Copies in chunks, and stops with the place of a number that does not survive the copy."""
    if numbers.flags.f_contiguous and not numbers.flags.c_contiguous:
        bad = _copy_exactly(numbers.T, whole.T)
        return bad and (bad[1], bad[0])
    rows = max(1, CHUNK // numbers.shape[1])
    for start in range(0, len(numbers), rows):
        chunk = slice(start, start + rows)
        with np.errstate(invalid="ignore"):
            whole[chunk] = numbers[chunk]
        if (differs := whole[chunk] != numbers[chunk]).any():
            row, column = np.argwhere(differs)[0]
            return start + row, column
    return None


def _from_table(table: Table, bars: Bars, config: DataConfig) -> Positions:
    _check_root(table, bars.instrument.symbol)
    names, side = _strategy_columns(table)
    used = {*names, side}
    record = [name for name in _candidate_columns(table) if name not in used]
    is_used = ~np.isnan(read_numbers(table, names[0]))
    for name in [*names[1:], *time_columns(table)]:
        is_used |= table.cells[name].is_valid().to_numpy()
    if not is_used.any():
        raise InputError(f"{table.source} is empty. Give rows of timestamp and position.")
    orders = [_read_choices(table, name, *options) for name, options in ORDER_COLUMNS.items()]
    contracts = partial(_read_contracts, table, is_used, side, record)

    def is_open(row: int) -> bool:
        return any(contracts(name)[row] for name in names)

    standing = standing_rows(table, itertools.chain(map(contracts, names), orders), is_open, is_used, bars, config)

    def read(part: slice) -> NDArray[np.integer]:
        return np.column_stack([contracts(name) for name in names[part]])[standing]

    order_type, urgency = (choices[standing] for choices in orders)
    request = _requests(bars, len(names), read)
    return Positions(tuple(map(str.strip, names)), request, order_type, urgency, first=int((standing >= 0).argmax()))


def _read_contracts(
    table: Table, is_used: NDArray[np.bool_], side: str | None, record: list[str], name: str
) -> NDArray[np.integer]:
    """A row for each of the table's, and last a 0 for the bars before the first."""
    column = read_numbers(table, name)
    table.refuse_any(name, is_used & ((column != np.rint(column)) | (np.abs(column) >= 2**31)), NOT_WHOLE)
    column = sides.signed(table, side, name, column) if side else column
    column = sides.signed_by_record(table, record, name, column) if record else column
    return _whole(np.append(np.nan_to_num(column), 0)[:, None])[:, 0]


def _check_root(table: Table, root: str) -> None:
    if name := table.find(*vendors.SYMBOL):
        codes, texts = distinct_texts(table.cells[name])
        is_other = np.array([parse_symbol(text, 0).root not in ("", root) for text in texts])[codes]
        table.refuse_any(name, is_other, f"but the bars are of {root}. Keep only the positions in {root}.")


def _candidate_columns(table: Table) -> list[str]:
    stamps = time_columns(table)
    return [name for name in table.names if plain(name) not in NOT_STRATEGIES and name not in stamps]


def _strategy_columns(table: Table) -> tuple[list[str], str | None]:
    """The columns of positions, and the one that gives their side, if any."""
    names = _candidate_columns(table)
    for name in names:
        if near := difflib.get_close_matches(plain(name), ORDER_COLUMNS, cutoff=0.7):
            raise InputError(f"{table.source}: the column {name!r} is nearly {near[0]}. Name it order_type or urgency.")
    side = sides.side_column(table, names)
    if table.find("position"):  # beside it, other columns are a record of prices, signals and the like
        if side and plain(side) == "position":
            raise InputError(f"{table.source}: position holds words. Name it side, and name the sizes position.")
        sizes = [name for name in names if plain(name).startswith("position") and name != side]
        return [name for name in sizes if plain(name) not in sides.NAMES], side
    if not names or table.headerless_row:
        raise InputError(f"{table.source} has no position column. Give it the header timestamp,position.")
    if not side and (size := sides.size_column(names)):
        return [size], None
    if side and len(names) > 2:
        raise InputError(
            f"{table.source}: {side} gives a side, but no column is named position. Name the sizes so; or, if {side} "
            "is a strategy like the others, give it another name."
        )
    return [name for name in names if name != side], side


def _read_choices(table: Table, alias: str, choices: tuple[str, ...], default: int) -> NDArray[np.int8]:
    """A row for each of the table's, and last the default for the bars before the first."""
    if (name := table.find(alias)) is None:
        return np.full(len(table.cells) + 1, default, np.int8)
    codes, texts = distinct_texts(table.cells[name])
    known = {"": default} | {choice: place for place, choice in enumerate(choices)}
    places = np.array([known.get(text.lower(), -1) for text in texts], np.int8)[codes]
    table.refuse_any(name, places < 0, f"which is not one of {', '.join(choices)}. Correct the row.")
    return np.append(places, np.int8(default))
