"""Numbers, however they are spelled."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError
from foxhunt_jax.readers.formats.table import Table

Numbers = NDArray[np.float64]

BLANKS = ("", "-", ".", "nan", "NaN", "NAN", "null", "NULL", "Null", "None", "NA", "N/A", "n/a", "#N/A")
SPACES = " \u00a0\u202f"
ACCOUNTING_MINUS = (r"^\((.+)\)$|^(.+)-$", r"-\1\2")
SUFFIXES = {"K": "e3", "M": "e6", "B": "e9"}


def _spelling(decimal: str) -> str:
    """An apostrophe groups digits only before a decimal mark, because 112'275 is a Treasury price in 32nds."""
    mark = re.escape(decimal)
    group = "," if decimal == "." else "."
    whole = rf"\d+|[1-9]\d?\d?(?:[{group}{SPACES}]\d\d\d)+"
    usual = rf"(?:{whole})(?:{mark}\d*)?"
    only_a_fraction = rf"{mark}\d+"
    with_apostrophes = rf"\d+(?:['’]\d\d\d)+{mark}\d+"
    return rf"[-+−]?[$€£]?(?:{usual}|{only_a_fraction}|{with_apostrophes})(?:[eE][-+]?\d+)?"


SPELLINGS = {decimal: re.compile(_spelling(decimal)) for decimal in ".,"}


def is_number(text: str) -> bool:
    return any(spelling.fullmatch(re.sub(*ACCOUNTING_MINUS, text)) for spelling in SPELLINGS.values())


def settle_decimal(source: str, cells: Iterable[str], doubted: str = ",") -> str:
    """The decimal mark that `cells` prove. Where none does, one like 1,234 with a `doubted` mark is asked about."""
    votes = {".": 0, ",": 0}
    ambiguous = None
    for cell in cells:
        marks = [mark for mark, spelling in SPELLINGS.items() if spelling.fullmatch(cell)]
        if len(marks) == 1:
            votes[marks[0]] += 1
        elif marks and any(mark in cell for mark in doubted):
            ambiguous = ambiguous or cell
    if ambiguous and not any(votes.values()):
        raise InputError(f'{source}: {ambiguous!r} may be a fraction or thousands. Set data.decimal to "." or ",".')
    return max(votes, key=votes.__getitem__)


def is_text(column: pa.ChunkedArray) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return kind in (pa.string(), pa.large_string())


def is_dated(column: pa.ChunkedArray) -> bool:
    """Whether its type is that of timestamps or of dates."""
    return pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)


def is_numeric(column: pa.ChunkedArray) -> bool:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null)
    return any(is_kind(column.type) for is_kind in kinds)


def read_numbers(table: Table, name: str, *, is_count: bool = False) -> NDArray[np.float64]:
    """A column's finite numbers, with NaN for blanks. A count may be written like 1.5K."""
    column = table.cells[name]
    if is_text(column):
        column = _parse(table, name, is_count)
    elif not is_numeric(column):
        table.refuse(name, 0, "which is not a number. Check that the header matches the columns.")
    values = column.cast(pa.float64(), safe=False).to_numpy()
    table.refuse_any(name, np.isinf(values), "which is infinite. Correct the row or delete it.")
    return values


def _parse(table: Table, name: str, is_count: bool) -> pa.ChunkedArray:
    """Prices repeat, so only the distinct spellings are parsed."""
    column = table.cells[name].cast(pa.large_string())
    spellings = column.unique()
    text = _normalised(spellings, is_count)
    decimal = table.decimal or settle_decimal(table.source, text.drop_null()[:1000].to_pylist())
    rows = pc.index_in(column, spellings)
    is_valid = pc.match_substring_regex(text, f"^{_spelling(decimal)}$").fill_null(True)
    problem = f'which is not a number with "{decimal}" as its decimal mark. Correct the row or delete it.'
    table.refuse_any(name, ~is_valid.take(rows).to_numpy(), problem)
    bare = pc.replace_substring_regex(pc.replace_substring(text, "−", "-"), rf"[^-\deE{decimal}]", "")
    return pc.replace_substring(bare, ",", ".").cast(pa.float64()).take(rows)


def _normalised(spellings: pa.Array, is_count: bool) -> pa.Array:
    """Blanks as nulls, (5) and 5- as -5, and in a count 1.5K as 1.5e3."""
    text = pc.replace_substring_regex(pc.utf8_trim_whitespace(spellings), *ACCOUNTING_MINUS)
    text = pc.if_else(pc.is_in(text, pa.array(BLANKS)), None, text)
    if is_count:
        text = pc.replace_substring_regex(pc.utf8_upper(text), "['’]", "")
        for suffix, exponent in SUFFIXES.items():
            text = pc.replace_substring_regex(text, f" ?{suffix}$", exponent)
    return text


def read_optional_numbers(table: Table, *aliases: str) -> Numbers:
    """The column that has one of `aliases`, or all NaN if there is none."""
    name = table.find(*aliases)
    return read_numbers(table, name) if name else np.full(len(table.cells), np.nan)
