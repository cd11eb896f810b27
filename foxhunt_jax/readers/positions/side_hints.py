"""Columns that are not named for the side but may give it. Ignoring one would turn every short position long."""

import re

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError
from foxhunt_jax.readers.formats.numbers import is_text
from foxhunt_jax.readers.formats.table import Table, plain
from foxhunt_jax.readers.positions.sides import (
    FLAT,
    HELD,
    NUMBERS,
    ORDER_SIZES,
    SIZES,
    TRADED,
    follows_changes,
    read_signs,
    read_words,
    signed,
    words_where,
)

SHORT_WORDS = {"short", "shorts", "sell", "sld", "sold", "sellshort", "shortsell", "sto", "ss"}
BEARISH_WORDS = {"bear", "bearish", "down", "dn"}  # which give a side only in a column that is named for one
TRUE = {"true", "t", "yes", "y", "1", "1.0"}
FALSE = {"false", "f", "no", "n", "0", "0.0"}
SIDE_ENDINGS = ("side", "dir", "direction")
OPINIONS = ("signal", "stance", "bias", "view")
RESULTS = ("pnl", "profit", "return", "outcome", "result")
LONGEST_LABEL = 3  # words, as in "sell to open"; more are a note


def size_column(candidates: list[str]) -> str | None:
    """The one of two columns that is named for sizes, where the other is named as if it gave their side."""
    sizes = [name for name in candidates if plain(name) in (*SIZES, *ORDER_SIZES)]
    hints = [name for name in candidates if plain(name).endswith((*SIDE_ENDINGS, *OPINIONS, "isshort", "islong"))]
    return sizes[0] if len(candidates) == 2 and sizes and hints else None


def signed_by_record(table: Table, record: list[str], size: str, sizes: NDArray[np.float64]) -> NDArray[np.float64]:
    """`sizes` that are never negative, signed by any column of the `record` that plainly calls some of them short.

    A column that may do so, but not plainly, is refused.
    """
    if (sizes < 0).any():
        return sizes
    suspects = [name for name in record if _may_say_short(table, name, sizes)]
    readings = {name: _plain_reading(table, name, size, sizes) for name in suspects}
    positions = {name: reading for name, reading in readings.items() if reading is not None}
    if suspects and not positions:
        raise InputError(
            f"{table.source}: {size} is never negative, and {suspects[0]} may give its side. If it does, name it side "
            "and write long and short in it. If it does not, remove it."
        )
    first, *others = positions.values() or [sizes]
    if not all(np.array_equal(first, other, equal_nan=True) for other in others):
        raise InputError(f"{table.source}: {' and '.join(positions)} may each give the side, and differ. Keep one.")
    return first


def _may_say_short(table: Table, name: str, sizes: NDArray[np.float64]) -> bool:
    """Whether the column `name` could mean short in a row that holds a position."""
    cells = table.cells[name]
    if not is_text(cells) and len(cells.slice(0, 100).unique()) > 4:  # prices and the like, which are slow to spell
        return False
    words = words_where(table, name, sizes > 0)
    label = plain(name)
    if words <= {*TRUE, *FALSE, ""}:
        return _flag_may_say_short(label, words)
    if words <= {*NUMBERS, *FLAT}:
        signs = read_signs(table, name)
        is_record = any(result in label for result in RESULTS) or follows_changes(signs, sizes)
        return bool((signs * sizes < 0).any()) and not is_record
    telling = SHORT_WORDS | BEARISH_WORDS if label.endswith((*SIDE_ENDINGS, *OPINIONS)) else SHORT_WORDS
    phrases = [re.findall("[a-z]+", word) for word in words]
    return "s" in words or any(len(phrase) <= LONGEST_LABEL and telling & {*phrase} for phrase in phrases)


def _flag_may_say_short(label: str, words: set[str]) -> bool:
    if "short" in label or "sell" in label:
        return bool(words & TRUE)
    is_named_for_side = "long" in label or "buy" in label or label.endswith(SIDE_ENDINGS)
    return is_named_for_side and bool(words & FALSE)


def _plain_reading(table: Table, name: str, size: str, sizes: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """The positions, if the column `name` can have only one meaning."""
    words = words_where(table, name, sizes > 0)
    if plain(name) in ("isshort", "islong") and words <= TRUE | FALSE:
        codes, texts = read_words(table, name)
        is_true = np.array([text in TRUE for text in texts])[codes]
        is_short = is_true if plain(name) == "isshort" else ~is_true
        return np.where(is_short, -sizes, sizes)
    is_numbered_side = words <= {*NUMBERS} and plain(name).endswith(SIDE_ENDINGS)
    is_worded_side = words <= {*HELD, *TRADED} and words != {"s"}
    return signed(table, name, size, sizes) if is_numbered_side or is_worded_side else None
