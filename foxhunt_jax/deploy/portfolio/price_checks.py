"""Refuses a portfolio's new close that may be a bad print, since no later bar can yet show it to be a spike."""

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.deploy.feed import jumps
from foxhunt_jax.deploy.portfolio.history import SeenHistory
from foxhunt_jax.deploy.portfolio.orders import time_text
from foxhunt_jax.errors import InputError
from foxhunt_jax.market.clock import SECOND
from foxhunt_jax.market.panel import UNITS, Panel

USUAL_BARS = 256  # over which an instrument's usual move is measured
RECENT_BARS = 16  # likewise, where that gives more


def usual_moves(close: NDArray[np.int64]) -> NDArray[np.float64]:
    """The root mean square of a bar's move, at the end of `[rows, ...]` closes."""

    def over(rows: int) -> NDArray[np.float64]:
        moves = np.diff(close[-rows - 1 :], axis=0).astype(np.float64)
        return np.sqrt((moves**2).sum(axis=0) / np.maximum(np.count_nonzero(moves, axis=0), 1))

    return np.maximum(over(USUAL_BARS), over(RECENT_BARS))


def find_bad_print(panel: Panel, is_new: NDArray[np.bool_]) -> str | None:
    """A sentence on the first of the new bars that is suspect. `is_new` is `[rows, instruments]`."""
    for row, instrument in np.argwhere(is_new[1:]) + np.array([1, 0]):
        close = panel.close[:, instrument]
        usual = float(usual_moves(close[:row]))
        move = close[row] - close[row - 1]
        level = np.nan_to_num(panel.notional[row - 1, instrument]) * UNITS
        if usual and jumps.is_extreme(move, level, usual, panel.bar_seconds * SECOND):
            return (
                f"The bar of {panel.symbols[instrument]} at {time_text(panel.time[row])} looks like a bad print: it "
                f"closes {abs(move) / usual:,.0f} usual moves from the one before."
            )
    return None


def new_bars(panel: Panel, seen: SeenHistory | None = None) -> NDArray[np.bool_]:
    """`[rows, instruments]`. With none `seen`, they are each instrument's latest."""
    bars_so_far = panel.has_bar.cumsum(axis=0)
    if seen is None:
        return panel.has_bar & (bars_so_far == bars_so_far[-1])
    bars_seen = [seen.by_symbol[symbol].bars if symbol in seen.by_symbol else 0 for symbol in panel.symbols]
    return panel.has_bar & (bars_so_far > bars_seen) & (panel.time >= seen.last)[:, None]


def check_no_bad_print(panel: Panel, seen: SeenHistory | None) -> None:
    if bad_print := find_bad_print(panel, new_bars(panel, seen)):
        raise InputError(f"{bad_print} Give the right bar. If the price is real, pass --accept move.")
