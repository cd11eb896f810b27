"""Delimited text to a table: finds the separator, the header, the body and the decimal mark."""

import csv
import functools
import json
import re
from collections import Counter
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from foxhunt_jax.errors import InputError
from foxhunt_jax.readers import vendors
from foxhunt_jax.readers.formats.numbers import BLANKS, is_number, settle_decimal
from foxhunt_jax.readers.formats.table import Table, check_shape, distinct, plain
from foxhunt_jax.readers.times.spellings import is_stamp

SEPARATORS = ",;\t|"
HEAD_LINES, TAIL_LINES, SAMPLE_CELLS = 200, 30, 60
TEXT = pa.dictionary(pa.int32(), pa.string())
Cells = list[str]


class Layout(NamedTuple):
    separator: str
    header: int | None  # lines count from 0
    body: int
    names: list[str]
    ticker: str | None  # yfinance writes it under the header


def text_table(source: str, data: bytes, decimal: str | None) -> Table:
    data = _one_form(data)
    lines = _head(data)
    separator = _separator(lines[: HEAD_LINES // 3])
    check_shape(source, columns=max(line.count(separator) + 1 for line in lines))
    rows = [_cells(line, separator) for line in lines]
    layout = _layout(source, rows, separator)
    start = sum(len(line.encode()) + 1 for line in lines[: layout.body])
    end, footer, tail = _footer(data, start, rows[layout.body], separator)
    sample = [cell for cells in rows[layout.body :] + tail for cell in cells[:SAMPLE_CELLS]]
    decimal = decimal or settle_decimal(source, sample, doubted=".," if separator == ";" else ",")
    body = _without_repeats(data, start, end, b"" if layout.header is None else lines[layout.header].encode())
    cells = _read_body(source, body, layout, decimal)
    if layout.ticker:
        cells = cells.append_column("ticker", pa.repeat(layout.ticker, len(cells)))
    skipped = [line for i, line in enumerate(lines[: layout.body]) if i != layout.header and not layout.ticker]
    notes = tuple(f"{source}: skipped {x.strip()[:60]!r}, which is not a row" for x in skipped + footer if plain(x))
    first_row = tuple(rows[layout.body]) if layout.header is None else ()
    return Table(source, cells, layout.body + 1, first_row, decimal, notes)


def _one_form(data: bytes) -> bytes:
    """UTF-8 whose lines end in line feeds. The standard library keeps its reader of byte order marks in `json`."""
    if not data.isascii() or b"\0" in data[:2]:  # plain ASCII is in that form already, and may be gigabytes
        data = data.decode(json.detect_encoding(data), errors="replace").encode()
    return data if b"\n" in data else data.replace(b"\r", b"\n")


def _head(data: bytes) -> list[str]:
    first_lines = re.match(rb"(?:.*\n?){1,%d}" % HEAD_LINES, data)
    return (first_lines[0] if first_lines else b"").decode().split("\n")


def _cells(line: str, separator: str) -> Cells:
    try:
        return [
            cell.strip()
            for cell in next(csv.reader([line.rstrip("\r")], delimiter=separator, skipinitialspace=True), [])
        ]
    except csv.Error:  # a cell too long to be a name or a number
        return []


def _values(cells: Cells) -> int:
    return sum(map(_is_value, cells[:SAMPLE_CELLS]))


@functools.lru_cache(maxsize=2**12)
def _is_value(cell: str) -> bool:
    return is_number(cell) or is_stamp(cell)


def _known_names(cells: Cells) -> int:
    return sum(plain(cell) in vendors.KNOWN_NAMES for cell in cells[:SAMPLE_CELLS] if len(cell) < 30)


def _meaningful(cells: Cells) -> int:
    return _values(cells) + _known_names(cells) if len(cells) > 1 else 0


def _separator(lines: list[str]) -> str:
    """The one that makes the most sense of the lines. Spaces also pad cells and part stamps, so they come last."""
    scores = {mark: sum(_meaningful(_cells(line, mark)) for line in lines) for mark in SEPARATORS}
    return max(scores, key=scores.__getitem__) if any(scores.values()) else " "


def _has_stamp(cells: Cells) -> bool:
    return any(map(is_stamp, cells[:SAMPLE_CELLS]))


def _layout(source: str, rows: list[Cells], separator: str) -> Layout:
    dated = [cells for cells in rows if len(cells) > 1 and _has_stamp(cells)] or [x for x in rows if _values(x) > 1]
    if not dated:
        raise InputError(
            f"{source} is empty, or has no row with a time and numbers. "
            "Give rows separated by commas, semicolons, tabs, bars or spaces, or a parquet or DBN file."
        )
    width, values = (Counter(map(measure, dated)).most_common(1)[0][0] for measure in (len, _values))
    first = rows.index(next(cells for cells in dated if _values(cells) > values / 2))
    header = _find_header(rows[:first], width)
    if header is None:
        # A damaged first row must stay in the body, where it is refused, and not pass for a title.
        could_be_rows = (len(cells) == width and (_values(cells) > 2 or is_stamp(cells[0])) for cells in rows[:first])
        typical = next(cells for cells in dated if _values(cells) == values)
        return Layout(separator, None, [*could_be_rows, True].index(True), _supplied_names(typical, width), None)
    body = next(i for i in range(header + 1, len(rows)) if _values(rows[i]))
    return _under_header(Layout(separator, header, body, rows[header], None), rows, width, source)


def _find_header(above: list[Cells], width: int) -> int | None:
    """Any line of labels as wide as the rows is a header: taking unknown names for a title would misplace columns."""
    labels = [
        (_known_names(cells), line)
        for line, cells in enumerate(above)
        if len(cells) > 1 and not _has_stamp(cells) and (2 * sum(map(bool, cells)) >= width or _known_names(cells) > 3)
    ]
    return max(labels)[1] if labels else None


def _under_header(layout: Layout, rows: list[Cells], width: int, source: str) -> Layout:
    """yfinance writes two more lines, with the ticker and the name of the time column."""
    names, ticker = list(layout.names), None
    for cells in rows[(layout.header or 0) + 1 : layout.body]:
        keys = list(map(plain, cells[: len(names)]))
        if "ticker" in keys:
            ticker = next((cell for cell in cells if plain(cell) not in ("", "ticker")), None)
        elif dated := [column for column, key in enumerate(keys) if key in ("date", "datetime")]:
            names[dated[0]] = cells[dated[0]]
    if any(names[width:]) or any(rows[layout.body][len(names) :]):
        raise InputError(
            f"{source}, line {layout.body + 1}: the rows have {width} cells, but the header has {len(names)} names. "
            "Name every column, and quote numbers that hold the separator."
        )
    return layout._replace(names=distinct((names + [""] * width)[:width]), ticker=ticker)


def _supplied_names(cells: Cells, width: int) -> list[str]:
    """Every vendor that writes no header writes the time, then open, high, low, close and volume."""
    first = next((i for i, cell in enumerate(cells) if is_stamp(cell)), 0)
    after = cells[first + 1] if len(cells) > first + 1 else ""
    has_clock = ":" in after or (after.isdigit() and len(after) == 6 and len(cells[first]) == 8 and _values(cells) > 6)
    names = dict(enumerate(["date", "time"] if has_clock else ["timestamp"], first))
    rest = [i for i, cell in enumerate(cells) if i not in names and cell not in BLANKS]
    names |= dict(zip([i for i in rest if re.fullmatch(r"\W?\d?[A-Za-z].*", cells[i])], ["symbol"], strict=False))
    places = [i for i in range(first, width) if i not in names]
    roles = ["position"] if sum(i in rest for i in places) == 1 else [*vendors.PRICES, "volume"]
    names |= dict(zip(places, roles, strict=False))
    return [names.get(i, f"column_{i + 1}") for i in range(width)]


def _footer(data: bytes, start: int, first_row: Cells, separator: str) -> tuple[int, list[str], list[Cells]]:
    """Where the body ends, the lines after it, and the cells of its last rows."""
    end, footer = len(data), list[str]()
    tail = data[max(start, end - 2**21) :].rsplit(b"\n", TAIL_LINES)
    rows = [_cells(line.decode(errors="replace"), separator) for line in tail]
    while len(rows) > 1 and not _is_row(rows[-1], first_row):
        rows.pop()
        footer.insert(0, tail[-1].decode())
        end -= len(tail.pop()) + 1
    return end, footer, rows[1:]


def _is_row(cells: Cells, first_row: Cells) -> bool:
    """A damaged last row must stay in the body, where it is refused, and not pass for a footer."""
    column = next((i for i, cell in enumerate(first_row) if is_stamp(cell)), 0)
    when = cells[column] if column < len(cells) else ""
    if is_stamp(when) or re.fullmatch(r"\d[-\d/.,:+ T]*", when):
        return True
    is_summary = any(plain(cell).startswith(("total", "sum", "average")) for cell in cells[:2])
    return len(cells) == len(first_row) and _values(cells) >= max(1, _values(first_row) - 1) and not is_summary


def _without_repeats(data: bytes, start: int, end: int, header: bytes) -> memoryview:
    """The body, with a blank line for each header that downloads joined end to end have left in it."""
    if header and data.find(header, start, end) >= 0:
        return memoryview(data[start:end].replace(b"\n" + header, b"\n"))
    return memoryview(data)[start:end]


def _read_body(source: str, body: memoryview, layout: Layout, decimal: str) -> pa.Table:
    """One row for each line, blank ones too, so that a row's number gives its line."""
    try:
        return _read_csv(body, layout, decimal)
    except pa.ArrowInvalid:
        return _read_ragged(source, body, layout, decimal)


def _read_ragged(source: str, body: memoryview, layout: Layout, decimal: str) -> pa.Table:
    """Blanks out comments and lines of mere spaces and separators; any other row of the wrong width is refused."""
    tidied = re.sub(rb'(?m)^(?:#.*|[ \t\r,;|"]+)$', b"", body)
    try:
        return _read_csv(tidied, layout, decimal)
    except pa.ArrowInvalid:
        widths = (len(_cells(line.decode(), layout.separator)) for line in tidied.split(b"\n"))
        line = next((i for i, width in enumerate(widths) if width not in (0, len(layout.names))), 0)
        raise InputError(
            f"{source}, line {layout.body + line + 1}: the row does not have the {len(layout.names)} cells of the "
            "others. Correct it or delete it; if it is the last, the file is cut off."
        ) from None


def _read_csv(body: bytes | memoryview, layout: Layout, decimal: str) -> pa.Table:
    has_date = any(plain(name) in vendors.DATE for name in layout.names)
    labels = (*vendors.SYMBOL, *vendors.CONTRACT, *(vendors.CLOCK if has_date else ()))
    return pyarrow.csv.read_csv(
        pa.BufferReader(body),
        pyarrow.csv.ReadOptions(column_names=layout.names, block_size=2**22),
        pyarrow.csv.ParseOptions(delimiter=layout.separator, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types={name: TEXT for name in layout.names if plain(name) in labels},
            null_values=BLANKS,
            strings_can_be_null=True,
            decimal_point=decimal,
        ),
    )
