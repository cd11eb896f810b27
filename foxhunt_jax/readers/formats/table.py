"""Columns as a source holds them, and where each row came from."""

import functools
import re
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError

MAX_ROWS = 100_000_000
MAX_COLUMNS = 10_000
FRAME_SOURCE = "the DataFrame"  # the `source` of a table that came from no file
# Brackets after time, date, timestamp or volume. "(UTC)" stays, because it gives the zone.
_UNIT_NOTE = r"(?<=time|date|tamp|lume)\W*\((?!utc\)).*\)"


@dataclass(frozen=True)
class Table:
    source: str  # the file, as a message names it
    cells: pa.Table
    first_line: int | None = None  # of the first row, in a text file
    headerless_row: tuple[str, ...] = ()  # the first row as spelled, where the names had to be supplied
    decimal: str | None = None  # the decimal mark, where the text has settled it
    notes: tuple[str, ...] = ()
    is_fixed_point: bool = False  # the format itself holds prices in billionths
    renamed: dict[str, str] = field(default_factory=dict)  # the file's own name of each column that was renamed
    is_quoted: bool = False  # its prices are those of the bid or the ask, for lack of trades
    rows_before: int = 0  # in the earlier pieces of a file that is read a piece at a time

    @property
    def names(self) -> list[str]:
        return self.cells.column_names

    def find(self, *aliases: str) -> str | None:
        """The column that has the earliest of `aliases`, whatever its case and punctuation."""
        for alias in aliases:
            found = [name for name in self.names if plain(name) == alias]
            if not found:
                continue
            if not all(self.cells[name].equals(self.cells[found[0]]) for name in found[1:]):
                raise InputError(
                    f"{self.source}: the columns {found} differ. Keep only one of them, or rename the other."
                )
            return found[0]
        return None

    def place(self, row: int) -> str:
        return place(self.source, self.first_line, self.rows_before + row)

    def refuse(self, name: str, row: int, problem: str) -> NoReturn:
        """Raises with the place and the value of one cell. `problem` ends the sentence."""
        cell = self.cells[name].slice(row, 1)
        value = cell.cast(pa.int64())[0].as_py() if pa.types.is_timestamp(cell.type) else cell[0].as_py()
        shown = "empty" if value is None else repr(str(value)[:60])
        raise InputError(f"{self.place(row)}: {name} is {shown}, {problem}")

    def refuse_any(self, name: str, is_bad: NDArray[np.bool_], problem: str) -> None:
        if is_bad.any():
            self.refuse(name, int(is_bad.argmax()), problem)


def place(source: str, first_line: int | None, row: int) -> str:
    return f"{source}, row {row + 1}" if first_line is None else f"{source}, line {first_line + row}"


@functools.lru_cache(maxsize=2**14)
def plain(name: str) -> str:
    """A column's name without case, spaces, punctuation or a note of its unit: `<Open Time> (EET)` is `opentime`."""
    return re.sub(rf"{_UNIT_NOTE}|[^\w%]|_", "", name.casefold())


def distinct(names: list[str]) -> list[str]:
    """`names` stripped, with repeats told apart by trailing blanks so that `find` still sees them as one name."""
    seen: dict[str, int] = {}
    unique = []
    for name in map(str.strip, names):
        seen[name] = seen.get(name, -1) + 1
        unique.append(name + " " * seen[name])
    return unique


def check_shape(source: str, rows: int = 0, columns: int = 0) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{source} has more than {MAX_ROWS:,} rows, the limit. Export a shorter span or longer bars.")
    if columns > MAX_COLUMNS:
        raise InputError(f"{source} has more than {MAX_COLUMNS:,} columns, the limit. Keep only those you need.")


def distinct_texts(column: pa.ChunkedArray) -> tuple[NDArray[np.int32], list[str]]:
    """Each row's code, and the stripped text of each code. Few values are distinct, so Python can parse them all."""
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    encoded = column.unify_dictionaries().combine_chunks()
    texts = ["" if value is None else str(value).strip() for value in encoded.dictionary.to_pylist()]
    codes = encoded.indices.cast(pa.int32()).fill_null(len(texts)).to_numpy()
    return codes, [*texts, ""]


def with_empty_columns(cells: pa.Table, names: list[str]) -> pa.Table:
    """Those of `names` that were not read keep their places, by which `data.columns` may count."""
    if cells.num_columns == len(names):
        return cells
    read = set(cells.column_names)
    return pa.table([cells[name] if name in read else pa.nulls(len(cells)) for name in names], names=names)


def arrow_table(source: str, cells: pa.Table) -> Table:
    """A table whose types are given. Text of any layout becomes plain strings."""
    check_shape(source, *cells.shape)
    columns = [
        column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column for column in cells.columns
    ]
    return Table(source, pa.table(columns, names=distinct(cells.column_names)))


def frame_table(frame: Any) -> Table:
    """A pandas frame, or any that speaks Arrow, such as polars'."""
    if not isinstance(frame, pd.DataFrame):
        return arrow_table(FRAME_SOURCE, pa.table(frame))
    check_shape(FRAME_SOURCE, *frame.shape)
    named = [*_index_columns(frame.index), *_data_columns(frame)]
    names = [name for name, _ in named]
    columns = [_arrow(values) for _, values in named]
    return arrow_table(FRAME_SOURCE, pa.table(columns, names=names))


def _index_columns(index: pd.Index) -> list[tuple[str, Any]]:
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    return [(str(level.name or ""), level) for level in levels if level.name or level.dtype.kind not in "iu"]


def _data_columns(frame: pd.DataFrame) -> list[tuple[str, Any]]:
    """yfinance puts the ticker in a second level of the column names."""
    if frame.columns.nlevels == 2 and len(frame.columns.unique(1)) == 1:
        symbol = pd.Series(frame.columns.unique(1)[0], frame.index)
        return [*_data_columns(frame.droplevel(1, axis=1)), ("symbol", symbol)]
    return [(str(name), column) for name, column in frame.items()]


def _arrow(values: Any) -> pa.Array:
    """Objects may be of mixed types, which their text shows and Arrow's guess would hide."""
    return pa.array(values.astype("string") if values.dtype == object else values, from_pandas=True)
