"""A column that says long or short, beside the sizes of positions."""

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError
from foxhunt_jax.readers.formats.numbers import is_text
from foxhunt_jax.readers.formats.table import Table, distinct_texts, plain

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
        if not np.array_equal(read_signs(table, found[0]), read_signs(table, other), equal_nan=True):
            raise InputError(f"{table.source}: {found[0]} and {other} may each give the side, and differ. Keep one.")
    return found[0]


def signed(table: Table, side: str, size: str, sizes: NDArray[np.float64]) -> NDArray[np.float64]:
    """The positions that the column `size` means, given the column `side`. Blank `sizes` are NaN."""
    signs = read_signs(table, side)
    is_open = np.abs(sizes) > 0
    are_trades = _are_trades(table, side, size)
    if (sizes < 0).any():
        is_only_a_record = are_trades and follows_changes(signs, sizes)
        if not is_only_a_record:
            table.refuse_any(side, signs * sizes < 0, f"but {size} has the other sign. {CURE} {side}.")
        return sizes
    if words_where(table, side, is_open) <= NEVER_SHORT or not _vocabulary(table, side):
        return sizes
    table.refuse_any(side, is_open & np.isnan(signs), f"which is not long, short, 1 or -1. {CURE} {side}.")
    table.refuse_any(side, is_open & (signs == 0), f"but {size} is not 0. {CURE} {side}.")
    if are_trades and (signs * sizes < 0).any():
        has_flat_row = (sizes == 0).any()  # which a log of trades never has
        if follows_changes(signs, sizes) or not has_flat_row:
            raise _may_be_a_log(table, side, size)
    return np.where(is_open, signs * sizes, sizes)


def words_where(table: Table, name: str, is_wanted: NDArray[np.bool_]) -> set[str]:
    codes, words = read_words(table, name)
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


def follows_changes(signs: NDArray[np.float64], sizes: NDArray[np.float64]) -> bool:
    """Whether each buy raises the position and each sale lowers it, as in a record of how it was reached."""
    is_given = ~np.isnan(sizes)
    changes = np.sign(np.diff(sizes[is_given]))
    later = signs[is_given][1:]
    return bool((later < 0).any() and (changes == later)[np.abs(later) == 1].all())


def read_words(table: Table, name: str) -> tuple[NDArray[np.int32], list[str]]:
    """Each row's code, and the text of each code in lower case."""
    codes, texts = distinct_texts(table.cells[name])
    return codes, [text.casefold() for text in texts]


def _vocabulary(table: Table, name: str) -> set[str]:
    return set(read_words(table, name)[1]) - {""}


def read_signs(table: Table, name: str) -> NDArray[np.float64]:
    """1, −1 or 0 for each row, and NaN for a word that is no side."""
    codes, words = read_words(table, name)
    return np.array([SIGNS.get(word, np.nan) for word in words], np.float64)[codes]


def _holds_sides(table: Table, name: str) -> bool:
    if not is_text(table.cells[name]):
        return False
    words = _vocabulary(table, name)
    return words <= {*SIGNS} and bool(words & {"short", "sell"})
