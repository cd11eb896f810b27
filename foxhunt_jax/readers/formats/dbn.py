"""Databento's binary format, and its ways of writing prices in any format."""

import dataclasses
import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from databento_dbn import DBNError, Metadata, SType
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError
from foxhunt_jax.readers.formats.numbers import is_numeric
from foxhunt_jax.readers.formats.table import Table, arrow_table, check_shape

LEAST_RAW_PRICE = 1e6  # the yen's is near 7 million billionths
NO_PRICE = np.iinfo(np.int64).max / 1e9  # Databento's, as its pretty form writes it
PRELUDE_BYTES = 8  # "DBN", the version, and the length of the metadata
# The same in every version of the format. NumPy views millions of records where the decoder would build objects.
OHLCV_RECORD = [
    ("words", "u1"),
    ("rtype", "u1"),
    ("publisher_id", "<u2"),
    ("instrument_id", "<u4"),
    *[(name, "<i8") for name in ("ts_event", "open", "high", "low", "close", "volume")],
]


class SymbolSpan(NamedTuple):
    """The days on which an instrument id stands for a symbol."""

    first: datetime.date
    end: datetime.date  # the day after the last
    symbol: str


def dbn_table(source: str, data: bytes) -> Table:
    """The columns of Databento's raw CSV: nanoseconds, and prices in billionths."""
    start = PRELUDE_BYTES + int.from_bytes(data[4:PRELUDE_BYTES], "little")
    metadata = _metadata(source, data, start)
    records = _records(source, data, start, metadata)
    columns = {name: records[name] for name, _ in OHLCV_RECORD[3:]}
    cells = pa.table(columns | {"symbol": _symbols(source, metadata, records)})
    return dataclasses.replace(arrow_table(source, cells), is_fixed_point=True)


def _records(source: str, data: bytes, start: int, metadata: Metadata) -> np.ndarray:
    fields = [*OHLCV_RECORD, ("ts_out", "<i8")] if metadata.ts_out else OHLCV_RECORD
    record = np.dtype(fields)
    count, left_over = divmod(len(data) - start, record.itemsize)
    check_shape(source, rows=count)
    records = np.frombuffer(data, record, count, start)
    has_wrong_length = records["words"] != record.itemsize // 4
    if left_over or has_wrong_length.any():
        row = has_wrong_length.argmax() if has_wrong_length.any() else count
        raise InputError(f"{source}, row {row + 1}: the record is cut off or damaged. Download the file again.")
    return records


def _metadata(source: str, data: bytes, length: int) -> Metadata:
    if length > len(data):
        raise InputError(f"{source} is cut off inside its metadata. Download it again.")
    try:
        metadata = Metadata.decode(data[:length])
    except DBNError as error:
        raise InputError(f"{source} has damaged metadata ({error}). Download it again.") from None
    if not str(metadata.schema).startswith("ohlcv"):
        raise InputError(f"{source} holds the schema {metadata.schema}, not bars. Download ohlcv-1m or the like.")
    return metadata


def _spans(metadata: Metadata) -> dict[str, list[SymbolSpan]]:
    """The symbols of each instrument id. The download may have been asked for by either."""
    spans: dict[str, list[SymbolSpan]] = {}
    gives_ids = metadata.stype_out == SType.INSTRUMENT_ID
    for asked, intervals in metadata.mappings.items():
        for interval in intervals:
            symbol, number = (asked, interval["symbol"]) if gives_ids else (interval["symbol"], asked)
            if symbol:
                spans.setdefault(number, []).append(SymbolSpan(interval["start_date"], interval["end_date"], symbol))
    return spans


def _symbols(source: str, metadata: Metadata, records: np.ndarray) -> pa.Array:
    """Instrument ids are reused, so a symbol is looked up by id and day."""
    spans = _spans(metadata)
    days = records["ts_event"].view("M8[ns]").astype("M8[D]")
    codes, _ = pd.factorize(days.view(np.int64) << 32 | records["instrument_id"])
    symbols = []
    _, first_rows = np.unique(codes, return_index=True)
    for row in first_rows:
        day = days[row].item()
        number = records["instrument_id"][row]
        found = [span.symbol for span in spans.get(str(number), []) if day and span.first <= day < span.end]
        if not found:
            raise InputError(
                f"{source}, row {row + 1}: the metadata has no symbol for instrument {number} on {day}. "
                "Download it again by parent, continuous or raw symbol."
            )
        symbols.append(found[0])
    return pa.DictionaryArray.from_arrays(codes, pa.array(symbols, pa.string()))


def is_in_billionths(table: Table, name: str, closes: NDArray[np.float64]) -> bool:
    """Databento's raw form writes prices and times as integers, and its pretty form writes prices with decimals.

    A program that saves either again may change the types. Then whole numbers are raw if no market has such prices.
    """
    stamps = table.find("tsevent")
    if stamps is None or (closes[:1000] % 1 > 0).any():
        return False
    closes = np.abs(closes[closes < 0.999e9 * NO_PRICE])
    closes = closes[~np.isclose(closes, NO_PRICE, rtol=1e-12)]
    if not len(closes) or (np.rint(closes) != closes).any():
        return False
    largest = float(closes.max())
    is_integer = pa.types.is_integer(table.cells[name].type)
    has_raw_times = is_numeric(table.cells[stamps])
    is_large = largest >= LEAST_RAW_PRICE
    if is_integer:
        return is_large or (has_raw_times and not (closes % 10).any())  # every tick is a multiple of 10 billionths
    return largest >= 1e9 or (is_large and has_raw_times)


def without_no_price(price: NDArray[np.float64]) -> NDArray[np.float64]:
    """NaN in place of Databento's "no price", in either form."""
    if not (price > 0.999 * NO_PRICE).any():
        return price
    return np.where(np.isclose(price, NO_PRICE) | np.isclose(price, NO_PRICE * 1e9), np.nan, price)
