"""How far a market usually moves in a bar, which is the yardstick for a bad print."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.market.rows import PRICES

NEARBY = 10  # bars on each side, whose moves are the usual ones
FEWEST_OTHER_BARS = 2  # of two bars that disagree, either may be the wrong one


class Prices(NamedTuple):
    open: NDArray[np.float64]
    high: NDArray[np.float64]
    low: NDArray[np.float64]
    close: NDArray[np.float64]

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Prices":
        return cls(*(rows[name].to_numpy() for name in PRICES))

    def moves(self, bars: slice | NDArray[np.intp]) -> NDArray[np.float64]:
        """The range of each of these bars, or its change from the one before among them if that is larger."""
        close = self.close[bars]
        return np.maximum(self.high[bars] - self.low[bars], np.abs(np.diff(close, prepend=close[..., :1])))


def usual_before(prices: Prices, at: int) -> float:
    return lower_median(prices.moves(slice(max(0, at - NEARBY), at)))


def usual_from(prices: Prices, at: int) -> float:
    return lower_median(prices.moves(slice(at, at + NEARBY)))


def usual_before_each(prices: Prices, bars: NDArray[np.intp]) -> NDArray[np.float64]:
    """`usual_before` for many bars at once, and 0 for those with few bars before them."""
    earlier = np.maximum(bars[:, None] - np.arange(NEARBY, 0, -1), 0)
    moves = np.sort(prices.moves(earlier), axis=1)
    return np.where(bars < NEARBY, 0, moves[:, (NEARBY - 1) // 2])


def lower_median(moves: NDArray[np.float64]) -> float:
    """The lower of the middle two, so that one spike cannot hide another. 0 if there are none."""
    return float(np.sort(moves)[(len(moves) - 1) // 2]) if len(moves) else 0.0
