"""What the tables of a portfolio have in common: one to a file, with named columns and perhaps blank rows."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.config import DataConfig
from foxhunt_jax.market.rows import PRICES
from foxhunt_jax.readers.formats import vendors
from foxhunt_jax.readers.formats.files import read_tables, whole_file
from foxhunt_jax.readers.formats.table import FRAME_SOURCE, Table, distinct_texts

RANGE_PRICES = PRICES[:3]  # which a bar with only a close lacks


def read_one_table(source: Any, decimal: str | None, holding: str) -> Table:
    """`holding` says what the table is of, since a frame has no name of its own for a message."""
    config = DataConfig.checked({"decimal": decimal})
    table, *others = read_tables(source, config, partial(whole_file, holding=holding))
    if others:
        raise InputError(f"{source} holds several files. Give one file of {holding}.")
    name = f"{FRAME_SOURCE} of {holding}" if table.source == FRAME_SOURCE else table.source
    return dataclasses.replace(table, source=name, decimal=table.decimal or decimal)


def required_column(table: Table, aliases: tuple[str, ...], header: str) -> str:
    if name := table.find(*aliases):
        return name
    raise InputError(
        f"{table.source} has no {aliases[0]} column among {table.names[:12]}. Give it the header {header}."
    )


def has_only_closes(table: Table) -> bool:
    return not any(table.find(*vendors.PRICES[role]) for role in RANGE_PRICES)


def read_texts(table: Table, name: str) -> NDArray[np.object_]:
    """Stripped, and "" for a blank."""
    codes, texts = distinct_texts(table.cells[name])
    return np.array(texts, object)[codes]


def read_keys(table: Table, name: str) -> tuple[NDArray[np.intp], list[str]]:
    """Each row's code, and the text of each code in capitals. One code stands for all spellings of its text."""
    codes, texts = distinct_texts(table.cells[name])
    merged, keys = pd.factorize(pd.Index([text.upper() for text in texts]))
    return merged[codes], keys.tolist()


def rows_by_code(codes: NDArray[np.integer], is_used: NDArray[np.bool_]) -> dict[int, NDArray[np.intp]]:
    """The used rows that have each code, in their order."""
    rows = np.flatnonzero(is_used)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    starts = np.flatnonzero(np.diff(codes[rows])) + 1
    return {int(codes[part[0]]): part for part in np.split(rows, starts) if len(part)}
