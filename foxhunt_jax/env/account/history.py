"""What one account did with many instruments."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.env.money import UNITS_PER_DOLLAR
from foxhunt_jax.market.panel import Panel


@dataclass(frozen=True, eq=False, repr=False)
class Book:
    """Arrays are `[rows, instruments]` unless they say otherwise. Money is in units of $0.0001, and is exact.

    The account starts flat at the close of the first row. Each position is closed in its instrument's last bar.
    """

    panel: Panel
    capital: int
    backend: str
    requests: NDArray[np.int32]
    """The position that was asked for at each row's close."""
    position: NDArray[np.int32]
    """Held from the row's fill to its close, before any liquidation there."""
    traded: NDArray[np.int32]
    """The contracts that paid costs in the row: its order, both sides of a roll, and any liquidation."""
    pnl: NDArray[np.int64]
    """After costs."""
    costs: NDArray[np.int64]
    margin_usd: NDArray[np.float64]
    """`[rows]`, of the positions at the close. NaN if margin is off."""
    is_cut: NDArray[np.bool_]
    """`[rows]`, whether margin cut the orders that were placed at this close."""
    is_halted: NDArray[np.bool_]
    """`[rows]`, whether a daily limit was reached in this row."""
    is_breached: NDArray[np.bool_]
    """`[rows]`, whether the floor or the drawdown limit was broken in this row."""

    @property
    def equity_usd(self) -> NDArray[np.float64]:
        """`[rows]`, at each close."""
        return (self.capital + self.pnl.sum(axis=1).cumsum()) / UNITS_PER_DOLLAR
