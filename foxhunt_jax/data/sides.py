"""A column that says long or short, beside the sizes of positions."""

import re

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.data.numbers import is_text
from foxhunt_jax.data.table import Table, distinct_texts, plain
from foxhunt_jax.errors import InputError

NAMES = (
    *("side", "direction", "dir", "action", "longshort", "ls", "buysell", "bs", "sign"),
    *("positionside", "positiondirection", "positiontype", "marketposition", "marketpos"),
    *("tradeside", "tradedirection", "tradetype", "tradeaction", "orderside", "orderaction"),
)
HELD = {"long": 1, "l": 1, "short": -1, "s": -1}
TRADED = {"buy": 1, "b": 1, "bot": 1, "bought": 1, "sell": -1, "sld": -1, "sold": -1}
NUMBERS = {"1": 1, "+1": 1, "1.0": 1, "-1": -1, "−1": -1, "-1.0": -1}
FLAT = dict.fromkeys(["", "flat", "none", "neutral", "out", "0", "0.0", "-0.0"], 0)
SIGNS = HELD | TRADED | NUMBERS | FLAT
NEVER_SHORT = {"long", "buy", "hold", "enter", "entry", "exit", "open", "close", "rebalance"}
SIZES = ("size", "contracts", "lots", "units", "target", "exposure")
ORDER_SIZES = ("quantity", "qty", "filled", "filledqty", "amount", "volume")
SHORT_WORDS = {"short", "shorts", "sell", "sld", "sold", "sellshort", "shortsell", "sto", "ss"}
BEARISH_WORDS = {"bear", "bearish", "down", "dn"}  # which give a side only in a column that is named for one
TRUE = {"true", "t", "yes", "y", "1", "1.0"}
FALSE = {"false", "f", "no", "n", "0", "0.0"}
SIDE_ENDINGS = ("side", "dir", "direction")
OPINIONS = ("signal", "stance", "bias", "view")
RESULTS = ("pnl", "profit", "return", "outcome", "result")
LONGEST_LABEL = 3  # words, as in "sell to open"; more are a note
CURE = "Give the position held after each row, negative for short, and remove the column"


def side_column(table: Table, candidates: list[str]) -> str | None:
    """The one of `candidates` that is named for the side, or whose words are sides. Alone, a column is no side."""
    found = [name for name in candidates if plain(name) in NAMES or _holds_sides(table, name)]
    if len(candidates) < 2 or not found:
        return None
    # Beside long and short, buys and sells are only a record of how the position was reached.
    if any(_vocabulary(table, name) & {"long", "short"} for name in found):
        found = [name for name in found if _vocabulary(table, name) & {*HELD, *NUMBERS}]
    for other in found[1:]:
        if not np.array_equal(_signs(table, found[0]), _signs(table, other), equal_nan=True):
            raise InputError(f"{table.source}: {found[0]} and {other} may each give the side, and differ. Keep one.")
    return found[0]


def size_column(candidates: list[str]) -> str | None:
    """The one of two columns that is named for sizes, where the other is named as if it gave their side."""
    sizes = [name for name in candidates if plain(name) in (*SIZES, *ORDER_SIZES)]
    hints = [name for name in candidates if plain(name).endswith((*SIDE_ENDINGS, *OPINIONS, "isshort", "islong"))]
    return sizes[0] if len(candidates) == 2 and sizes and hints else None


def signed(table: Table, side: str, size: str, sizes: NDArray[np.float64]) -> NDArray[np.float64]:
    """The positions that the column `size` means, given the column `side`. Blank `sizes` are NaN."""
    signs = _signs(table, side)
    is_open = np.abs(sizes) > 0
    are_trades = _are_trades(table, side, size)
    if (sizes < 0).any():
        if not (are_trades and _follows_changes(signs, sizes)):
            table.refuse_any(side, signs * sizes < 0, f"but {size} has the other sign. {CURE} {side}.")
        return sizes
    if _words_where(table, side, is_open) <= NEVER_SHORT or not _vocabulary(table, side):
        return sizes
    table.refuse_any(side, is_open & np.isnan(signs), f"which is not long, short, 1 or -1. {CURE} {side}.")
    table.refuse_any(side, is_open & (signs == 0), f"but {size} is not 0. {CURE} {side}.")
    has_flat_row = (sizes == 0).any()  # which a log has not
    if are_trades and (signs * sizes < 0).any() and (_follows_changes(signs, sizes) or not has_flat_row):
        raise _may_be_a_log(table, side, size)
    return np.where(is_open, signs * sizes, sizes)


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
    words = _words_where(table, name, sizes > 0)
    label = plain(name)
    if words <= {*TRUE, *FALSE, ""}:
        is_named_for_side = "long" in label or "buy" in label or label.endswith(SIDE_ENDINGS)
        return bool(words & TRUE if "short" in label or "sell" in label else is_named_for_side and words & FALSE)
    if words <= {*NUMBERS, *FLAT}:
        signs = _signs(table, name)
        is_record = any(result in label for result in RESULTS) or _follows_changes(signs, sizes)
        return bool((signs * sizes < 0).any()) and not is_record
    telling = SHORT_WORDS | BEARISH_WORDS if label.endswith((*SIDE_ENDINGS, *OPINIONS)) else SHORT_WORDS
    phrases = [re.findall("[a-z]+", word) for word in words]
    return "s" in words or any(len(phrase) <= LONGEST_LABEL and telling & {*phrase} for phrase in phrases)


def _plain_reading(table: Table, name: str, size: str, sizes: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """The positions, if the column `name` can have only one meaning."""
    words = _words_where(table, name, sizes > 0)
    if plain(name) in ("isshort", "islong") and words <= TRUE | FALSE:
        codes, texts = _words(table, name)
        is_true = np.array([text in TRUE for text in texts])[codes]
        is_short = is_true if plain(name) == "isshort" else ~is_true
        return np.where(is_short, -sizes, sizes)
    is_numbered_side = words <= {*NUMBERS} and plain(name).endswith(SIDE_ENDINGS)
    is_worded_side = words <= {*HELD, *TRADED} and words != {"s"}
    return signed(table, name, size, sizes) if is_numbered_side or is_worded_side else None


def _words_where(table: Table, name: str, is_wanted: NDArray[np.bool_]) -> set[str]:
    codes, words = _words(table, name)
    return {words[code] for code in np.unique(codes[is_wanted])}


def _are_trades(table: Table, side: str, size: str) -> bool:
    """Whether `side` speaks of buying and selling. Only sizes that are called positions are then taken for them."""
    vocabulary = _vocabulary(table, side)
    is_numeric = vocabulary <= {*NUMBERS, *FLAT}
    is_named_for_trades = plain(side) in ("action", "buysell", "bs") or plain(size) in ORDER_SIZES
    are_trades = bool(vocabulary & {*TRADED}) or (is_numeric and is_named_for_trades)
    if plain(size).startswith("pos"):
        return are_trades
    if are_trades:
        raise _may_be_a_log(table, side, size)
    if is_numeric and plain(size) not in SIZES:
        raise InputError(
            f"{table.source}: {side} may be the side of {size}, or a strategy of its own. Name the sizes position, "
            f"or give {side} another name."
        )
    return False


def _may_be_a_log(table: Table, side: str, size: str) -> InputError:
    return InputError(
        f"{table.source}: {side} and {size} may be a log of buys and sells, where a sale closes a position, or "
        f"positions, where it is a short one. {CURE} {side}, or write long and short in it."
    )


def _follows_changes(signs: NDArray[np.float64], sizes: NDArray[np.float64]) -> bool:
    """Whether each buy raises the position and each sale lowers it, as in a record of how it was reached."""
    is_given = ~np.isnan(sizes)
    changes = np.sign(np.diff(sizes[is_given]))
    later = signs[is_given][1:]
    return bool((later < 0).any() and (changes == later)[np.abs(later) == 1].all())


def _words(table: Table, name: str) -> tuple[NDArray[np.int32], list[str]]:
    codes, texts = distinct_texts(table.cells[name])
    return codes, [text.casefold() for text in texts]


def _vocabulary(table: Table, name: str) -> set[str]:
    return set(_words(table, name)[1]) - {""}


def _signs(table: Table, name: str) -> NDArray[np.float64]:
    """1, −1 or 0 for each row, and NaN for a word that is no side."""
    codes, words = _words(table, name)
    return np.array([SIGNS.get(word, np.nan) for word in words], np.float64)[codes]


def _holds_sides(table: Table, name: str) -> bool:
    if not is_text(table.cells[name]):
        return False
    words = _vocabulary(table, name)
    return words <= {*SIGNS} and bool(words & {"short", "sell"})
