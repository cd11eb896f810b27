"""Databento's binary format."""

import dataclasses

import numpy as np
import pandas as pd
import pyarrow as pa
from databento_dbn import DBNError, Metadata, SType

from foxhunt_jax.errors import InputError
from foxhunt_jax.readers.formats.table import Table, arrow_table, check_shape

PRELUDE_BYTES = 8  # "DBN", the version, and the length of the metadata
# The same in every version of the format. NumPy views millions of records where the decoder would build objects.
OHLCV_RECORD = [
    ("words", "u1"),
    ("rtype", "u1"),
    ("publisher_id", "<u2"),
    ("instrument_id", "<u4"),
    *[(name, "<i8") for name in ("ts_event", "open", "high", "low", "close", "volume")],
]


def dbn_table(source: str, data: bytes) -> Table:
    """The columns of Databento's raw CSV: nanoseconds, and prices in billionths."""
    start = PRELUDE_BYTES + int.from_bytes(data[4:PRELUDE_BYTES], "little")
    metadata = _metadata(source, data, start)
    record = np.dtype(OHLCV_RECORD + [("ts_out", "<i8")] * metadata.ts_out)
    count, left_over = divmod(len(data) - start, record.itemsize)
    check_shape(source, rows=count)
    records = np.frombuffer(data, record, count, start)
    is_foreign = records["words"] != record.itemsize // 4
    if left_over or is_foreign.any():
        row = np.append(is_foreign, True).argmax() + 1
        raise InputError(f"{source}, row {row}: the record is cut off or damaged. Download the file again.")
    columns = {name: records[name] for name, _ in OHLCV_RECORD[3:]}
    cells = pa.table(columns | {"symbol": _symbols(source, metadata, records)})
    return dataclasses.replace(arrow_table(source, cells), is_fixed_point=True)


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


def _spans(metadata: Metadata) -> dict[str, list]:
    """For each instrument id: its first day, the day after its last, and its symbol. Either may be the one asked by."""
    spans: dict[str, list] = {}
    gives_ids = metadata.stype_out == SType.INSTRUMENT_ID
    for asked, intervals in metadata.mappings.items():
        for interval in intervals:
            symbol, number = (asked, interval["symbol"]) if gives_ids else (interval["symbol"], asked)
            if symbol:
                spans.setdefault(number, []).append((interval["start_date"], interval["end_date"], symbol))
    return spans


def _symbols(source: str, metadata: Metadata, records: np.ndarray) -> pa.Array:
    """Instrument ids are reused, so a symbol is looked up by id and day."""
    spans, days = _spans(metadata), records["ts_event"].view("M8[ns]").astype("M8[D]")
    codes, _ = pd.factorize(days.view(np.int64) << 32 | records["instrument_id"])
    symbols = []
    for row in np.unique(codes, return_index=True)[1]:
        day, number = days[row].item(), records["instrument_id"][row]
        found = [symbol for first, end, symbol in spans.get(str(number), []) if day and first <= day < end]
        if not found:
            raise InputError(
                f"{source}, row {row + 1}: the metadata has no symbol for instrument {number} on {day}. "
                "Download it again by parent, continuous or raw symbol."
            )
        symbols.append(found[0])
    return pa.DictionaryArray.from_arrays(codes, pa.array(symbols, pa.string()))
